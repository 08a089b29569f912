from django.urls import path
from drf_spectacular.views import SpectacularJSONAPIView
from rest_framework.routers import SimpleRouter

from samovar.core.api import audit, notifications, overview, people

router = SimpleRouter()
router.register("audit", audit.AuditViewSet)
router.register("members", people.MemberViewSet)
router.register("notification-channels", notifications.ChannelViewSet)
router.register("users", people.UserViewSet)
router.register("tenants", people.AllTenantsViewSet)

urlpatterns = [
    path("schema/", SpectacularJSONAPIView.as_view(), name="schema"),
    path("overview/", overview.OverviewView.as_view(), name="overview"),
    path("checks/", overview.ChecksView.as_view(), name="api-checks"),
    path("sign-in/", people.SignInServerView.as_view(), name="api-sign-in"),
    *router.urls,
]
