from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from samovar.core.web.probes import healthz, metrics

admin.autodiscover()

handler400 = "samovar.core.console.errors.bad_request"
handler403 = "samovar.core.console.errors.forbidden"
handler404 = "samovar.core.console.errors.not_found"
handler500 = "samovar.core.console.errors.server_error"

_console = [
    path("", include("capabilities.admin.urls")),
    path("", include("gitea_agent.admin.urls")),
    path("", include("samovar.core.admin.urls")),
    path("", admin.site.urls),
]
urlpatterns = [
    path("", include("capabilities.urls")),
    path("", include("gitea_agent.urls")),
    path("", include("memory_search.urls")),
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("api/v1/", include("samovar.core.api.urls")),
    path("", include("samovar.core.urls")),
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", include(_console)),
]
