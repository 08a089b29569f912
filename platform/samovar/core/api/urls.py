from django.urls import path
from drf_spectacular.views import SpectacularJSONAPIView
from rest_framework.routers import SimpleRouter

from samovar.core.api.audit import AuditViewSet

router = SimpleRouter()
router.register("audit", AuditViewSet)

urlpatterns = [path("schema/", SpectacularJSONAPIView.as_view(), name="schema"), *router.urls]
