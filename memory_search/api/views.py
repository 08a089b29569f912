"""Search, the index, sessions, log folders and wider recall."""

from typing import Any

import msgspec
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from memory_search.api import serializers
from memory_search.api.schema import StructRenderer
from memory_search.archive import access, sharing
from memory_search.archive.sources import add_source
from memory_search.archive.transcripts import describe_session
from memory_search.archive.wake import wake_indexer
from memory_search.models import Session, Source, Widening
from memory_search.results import IndexStatus, SearchResult, SessionInfo, Transcript
from memory_search.search.local import LocalRemote
from samovar.core import scopes
from samovar.core.api.base import CallerMixin, TenantViewSet, validated
from samovar.core.api.pagination import NewestFirst


class MemoryView(CallerMixin, APIView):
    read_scope = scopes.MEMORY_READ
    renderer_classes = [StructRenderer]


class SearchView(MemoryView):
    @extend_schema(parameters=[serializers.QuestionSerializer], responses=SearchResult)
    def get(self, request: Request) -> Response:
        """Search the sessions that the caller may see."""
        asked = validated(serializers.QuestionSerializer, request.query_params)
        return Response(LocalRemote(self.caller).search(asked))


class StatusView(MemoryView):
    @extend_schema(responses=IndexStatus)
    def get(self, request: Request) -> Response:
        """The state of this host's index, and what keeps it from being complete."""
        return Response(LocalRemote(self.caller).status())


class ReindexView(MemoryView):
    @extend_schema(request=None, responses={202: IndexStatus})
    def post(self, request: Request) -> Response:
        """Have every host index the tenant's archive again. Search goes on meanwhile."""
        return Response(LocalRemote(self.caller).reindex(), status=202)


class DbPathView(MemoryView):
    write_scope = scopes.OPERATOR

    @extend_schema(request=serializers.DbPathSerializer, responses=IndexStatus)
    def post(self, request: Request) -> Response:
        """Move the tenant's index on this host. For the operator."""
        return Response(LocalRemote(self.caller).set_db_path(validated(serializers.DbPathSerializer, request.data)))


class LatestFirst(NewestFirst):
    ordering = ("-last_time", "-pk")  # type: ignore[assignment]


_BY_ID = OpenApiParameter("id", str, "path", description="A session's id, the start of it, or tool:id.")


class SessionViewSet(TenantViewSet):
    """The sessions that the caller may see."""

    queryset = Session.objects.all()
    read_scope = scopes.MEMORY_READ
    renderer_classes = [StructRenderer]
    write_scope = scopes.MEMORY_WRITE
    pagination_class = LatestFirst
    lookup_url_kwarg = "id"
    lookup_value_regex = "[^/]+"

    @extend_schema(parameters=[serializers.SessionFilterSerializer], responses=SessionInfo)
    def list(self, request: Request) -> Response:
        filters = validated(serializers.SessionFilterSerializer, request.query_params)
        page = self.paginate_queryset(access.listed_for(self.caller, **filters)) or ()
        return self.get_paginated_response(msgspec.to_builtins([describe_session(session) for session in page]))

    @extend_schema(parameters=[_BY_ID, serializers.WindowSerializer], responses=Transcript)
    def retrieve(self, request: Request, id: str) -> Response:
        """The conversation around an event, and the command that resumes it."""
        window = validated(serializers.WindowSerializer, request.query_params)
        return Response(LocalRemote(self.caller).transcript(id, window))

    @extend_schema(parameters=[_BY_ID], responses={204: None})
    def destroy(self, request: Request, id: str) -> Response:
        """Forget a session. For its owner or an admin."""
        LocalRemote(self.caller).remove(id)
        return Response(status=204)

    @extend_schema(parameters=[_BY_ID], request=serializers.ShareSerializer, responses=SessionInfo)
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
