from django.urls import URLPattern, URLResolver, include, path
from rest_framework.routers import SimpleRouter

from memory_search.api import push, views

router = SimpleRouter()
router.register("sessions", views.SessionViewSet, basename="memory-session")
router.register("sources", views.SourceViewSet, basename="memory-source")
router.register("widenings", views.WideningViewSet, basename="memory-widening")

api = [
    path("search/", views.SearchView.as_view(), name="memory-search"),
    path("status/", views.StatusView.as_view(), name="memory-status"),
    path("reindex/", views.ReindexView.as_view(), name="memory-reindex"),
    path("db-path/", views.DbPathView.as_view(), name="memory-db-path"),
    path("push/", push.PushView.as_view(), name="memory-push"),
    path("push/cursors/", push.CursorsView.as_view(), name="memory-push-cursors"),
    path("push/shares/", push.SharesView.as_view(), name="memory-push-shares"),
    *router.urls,
]

urlpatterns: list[URLPattern | URLResolver] = [path("api/v1/memory/", include(api))]
