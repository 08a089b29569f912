from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from samovar.core.views import healthz, metrics

admin.autodiscover()

handler400 = "samovar.core.admin.errors.bad_request"
handler403 = "samovar.core.admin.errors.forbidden"
handler404 = "samovar.core.admin.errors.not_found"
handler500 = "samovar.core.admin.errors.server_error"

urlpatterns = [
    path("", include("capabilities.urls")),
    path("", include("gitea_agent.urls")),
    path("", include("gitea_agent.admin.urls")),
    path("", include("memory_search.urls")),
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("api/v1/", include("samovar.core.api.urls")),
    path("", include("samovar.core.urls")),
    path("admin/", admin.site.urls),
    path("", RedirectView.as_view(pattern_name="admin:index")),
]
