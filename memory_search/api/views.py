"""Search, the index, sessions, log folders and wider recall."""

from typing import Any

import msgspec
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from memory_search.api import serializers
from memory_search.archive import access, sharing
from memory_search.archive.sources import add_source
from memory_search.models import Session, Source, Widening
from memory_search.search.local import LocalRemote
from memory_search.tasks import wake_indexer
from samovar.core import scopes
from samovar.core.api.base import CallerMixin, TenantViewSet, validated
from samovar.core.api.pagination import NewestFirst


class HitsRenderer(JSONRenderer):
    """A page of hits is a few hundred kilobytes, which msgspec writes several times faster."""

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        if "hits" in data:
            return msgspec.json.encode(data)
        return super().render(data, accepted_media_type, renderer_context)


class MemoryView(CallerMixin, APIView):
    read_scope = scopes.MEMORY_READ


class SearchView(MemoryView):
    renderer_classes = [HitsRenderer]

    @extend_schema(parameters=[serializers.QuestionSerializer], responses=serializers.SearchResultSerializer)
    def get(self, request: Request) -> Response:
        """Search the sessions that the caller may see."""
        asked = validated(serializers.QuestionSerializer, request.query_params)
        return Response(LocalRemote(self.caller).search(asked))


class StatusView(MemoryView):
    @extend_schema(responses=serializers.IndexStatusSerializer)
    def get(self, request: Request) -> Response:
        """The state of this host's index, and what keeps it from being complete."""
        return Response(LocalRemote(self.caller).status())


class ReindexView(MemoryView):
    @extend_schema(request=None, responses={202: serializers.IndexStatusSerializer})
    def post(self, request: Request) -> Response:
        """Have every host index the tenant's archive again. Search goes on meanwhile."""
        return Response(LocalRemote(self.caller).reindex(), status=202)


class DbPathView(MemoryView):
    write_scope = scopes.OPERATOR

    @extend_schema(request=serializers.DbPathSerializer, responses=serializers.IndexStatusSerializer)
    def post(self, request: Request) -> Response:
        """Move the tenant's index on this host. For the operator."""
        return Response(LocalRemote(self.caller).set_db_path(validated(serializers.DbPathSerializer, request.data)))


class LatestFirst(NewestFirst):
    ordering = ("-last_time", "-pk")  # type: ignore[assignment]


_BY_ID = OpenApiParameter("id", str, "path", description="A session's id, the start of it, or tool:id.")


@extend_schema_view(list=extend_schema(parameters=[serializers.SessionFilterSerializer]))
class SessionViewSet(mixins.ListModelMixin, TenantViewSet):
    """The sessions that the caller may see."""

    queryset = Session.objects.all()
    serializer_class = serializers.SessionSerializer
    read_scope = scopes.MEMORY_READ
    write_scope = scopes.MEMORY_WRITE
    pagination_class = LatestFirst
    lookup_url_kwarg = "id"
    lookup_value_regex = "[^/]+"

    def get_queryset(self) -> QuerySet:
        if getattr(self, "swagger_fake_view", False):
            return Session.objects.none()
        filters = validated(serializers.SessionFilterSerializer, self.request.query_params)
        return access.listed_for(self.caller, **filters)

    @extend_schema(parameters=[_BY_ID, serializers.WindowSerializer], responses=serializers.TranscriptSerializer)
    def retrieve(self, request: Request, id: str) -> Response:
        """The conversation around an event, and the command that resumes it."""
        window = validated(serializers.WindowSerializer, request.query_params)
        return Response(LocalRemote(self.caller).transcript(id, window))

    @extend_schema(parameters=[_BY_ID])
    def destroy(self, request: Request, id: str) -> Response:
        """Forget a session. For its owner or an admin."""
        LocalRemote(self.caller).remove(id)
        return Response(status=204)

    @extend_schema(parameters=[_BY_ID], request=serializers.ShareSerializer)
    @action(detail=True, methods=["post"])
    def share(self, request: Request, id: str) -> Response:
        """Say who sees a session, with effect at once on every host."""
        asked = validated(serializers.ShareSerializer, request.data)
        return Response(LocalRemote(self.caller).share(id, asked["shared_with"], asked["repository"]))


class SourceViewSet(mixins.ListModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, TenantViewSet):
    """Log folders. The operator adds one on the host that answers; removing one forgets its sessions."""

    queryset = Source.objects.all()
    serializer_class = serializers.SourceSerializer
    write_scope = scopes.OPERATOR

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = add_source(**serializer.validated_data, by=self.caller)
        wake_indexer()

    def perform_destroy(self, instance: Source) -> None:
        sharing.remove_source(instance, by=self.caller)


class WideningViewSet(mixins.ListModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, TenantViewSet):
    """What a repository's agents may recall beyond its own sessions."""

    queryset = Widening.objects.select_related("project", "reaches")
    serializer_class = serializers.WideningSerializer

    def perform_create(self, serializer: Any) -> None:
        names, tenant_id = serializer.validated_data, self.caller.tenant_id
        reaches = access.find_project(names["reaches"], tenant_id) if names["reaches"] else None
        serializer.instance = sharing.widen(access.find_project(names["project"], tenant_id), reaches, by=self.caller)

    def perform_destroy(self, instance: Widening) -> None:
        sharing.narrow(instance, by=self.caller)
