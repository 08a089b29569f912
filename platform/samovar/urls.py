from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from samovar.core.views import healthz, metrics

urlpatterns = [
    path("", include("capabilities.urls")),
    path("", include("gitea_agent.urls")),
    path("", include("memory_search.urls")),
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("api/v1/", include("samovar.core.api.urls")),
    path("admin/", admin.site.urls),
    path("", RedirectView.as_view(pattern_name="admin:index")),
]
handler500 = "samovar.core.views.server_error"
