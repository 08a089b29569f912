"""Search, the index, sessions, log folders and wider recall."""

from typing import Any

import msgspec
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins
from rest_framework import serializers as s
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from memory_search.api.schema import StructRenderer
from memory_search.archive import access, sharing
from memory_search.archive.sources import add_source
from memory_search.archive.store import Sharing
from memory_search.archive.transcripts import describe_session
from memory_search.archive.wake import wake_indexer
from memory_search.client.protocol import LONGEST_QUERY, MOST_EVENTS
from memory_search.events import AUDIENCES, LAST_SEQ, ROLES, SURFACE_FILTERS
from memory_search.models import Session, Source, ToolName, Widening
from memory_search.results import IndexStatus, SearchResult, SessionInfo, Transcript
from memory_search.search.local import LocalRemote
from samovar.core import scopes
from samovar.core.api.base import CallerMixin, CamelCase, CamelCaseModel, TenantViewSet, validated
from samovar.core.api.pagination import NewestFirst

_DATE = "A day, an ISO 8601 time, or a while ago such as 7d. UTC unless it says otherwise."


def _text(**options: Any) -> s.CharField:
    return s.CharField(allow_blank=True, **options)


def _filter(help_text: str) -> s.CharField:
    return _text(required=False, max_length=4096, help_text=help_text)


class SessionFilterSerializer(s.Serializer):
    tool = s.ChoiceField(ToolName.values, required=False)
    project = _filter("A repository as owner/name, or a working folder by its path or last name.")


class QuestionSerializer(SessionFilterSerializer):
    query = _text(
        required=False,
        trim_whitespace=False,
        help_text=f"Words, and phrases between quotes. At most {LONGEST_QUERY:,} characters.",
    )
    mode = s.ChoiceField(["literal", "ranked"], required=False)
    limit = s.IntegerField(required=False, min_value=1, help_text="100, or 30 when ranked. More than 200 gives 200.")
    role = s.ChoiceField(ROLES, required=False)
    session = _filter("A session's id, or the start of it.")
    since = _filter(_DATE)
    until = _filter(_DATE)
    surface = s.ChoiceField(SURFACE_FILTERS, required=False)
    file = _filter("Only sessions that edited this path. Without a query, the hits are their last edits of it.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "query" not in attrs and not attrs.get("file"):
            raise s.ValidationError({"query": "Give a query, or a file."})
        return attrs


class DbPathSerializer(s.Serializer):
    path = _text(max_length=4096, help_text="A new file, or a folder. Empty for the default.")


class WindowSerializer(s.Serializer):
    seq = s.IntegerField(default=0, min_value=0, max_value=LAST_SEQ, help_text="A hit's seq.")
    before = s.IntegerField(default=5, min_value=0, max_value=MOST_EVENTS)
    after = s.IntegerField(default=20, min_value=0, max_value=MOST_EVENTS)
    find = _text(required=False, max_length=LONGEST_QUERY, help_text="Give long events around these words.")
    offset = s.IntegerField(required=False, min_value=0, help_text="Give the event at seq from this character on.")


class ShareSerializer(CamelCase):
    shared_with = s.ListField(child=s.ChoiceField(AUDIENCES), max_length=3, help_text="Empty withdraws every share.")
    repository = _text(default="", max_length=512, help_text="owner/name, if not the one that it was found to be of.")


class SharingField(s.ListField):
    child = s.ChoiceField(AUDIENCES)

    def get_attribute(self, source: Source) -> list[str]:
        return Sharing.on(source).audiences

    def run_validation(self, *args: Any, **kwargs: Any) -> Sharing:
        return Sharing.of(super().run_validation(*args, **kwargs))


class SourceSerializer(CamelCaseModel):
    shared_with = SharingField(source="sharing", required=False, help_text="Besides the admins. At first, nobody.")
    path = s.CharField(max_length=4096)
    keep_shadowed = s.BooleanField(required=False)

    class Meta:
        model = Source
        fields = ["id", "path", "host", "keep_shadowed", "shared_with"]
        read_only_fields = ["host"]
        validators: list[Any] = []


class WideningSerializer(CamelCaseModel):
    project = s.CharField(max_length=512, help_text="The repository whose agents recall more, as owner/name.")
    reaches = s.CharField(max_length=512, allow_null=True, help_text="Another, or null for all shared with the tenant.")

    class Meta:
        model = Widening
        fields = ["id", "project", "reaches"]
        validators: list[Any] = []


class MemoryView(CallerMixin, APIView):
    read_scope = scopes.MEMORY_READ
    renderer_classes = [StructRenderer]


class SearchView(MemoryView):
    @extend_schema(parameters=[QuestionSerializer], responses=SearchResult)
    def get(self, request: Request) -> Response:
        """Search the sessions that the caller may see."""
        asked = validated(QuestionSerializer, request.query_params)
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

    @extend_schema(request=DbPathSerializer, responses=IndexStatus)
    def post(self, request: Request) -> Response:
        """Move the tenant's index on this host. For the operator."""
        return Response(LocalRemote(self.caller).set_db_path(validated(DbPathSerializer, request.data)))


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

    @extend_schema(parameters=[SessionFilterSerializer], responses=SessionInfo)
    def list(self, request: Request) -> Response:
        filters = validated(SessionFilterSerializer, request.query_params)
        page = self.paginate_queryset(access.listed_for(self.caller, **filters)) or ()
        return self.get_paginated_response(msgspec.to_builtins([describe_session(session) for session in page]))

    @extend_schema(parameters=[_BY_ID, WindowSerializer], responses=Transcript)
    def retrieve(self, request: Request, id: str) -> Response:
        """The conversation around an event, and the command that resumes it."""
        window = validated(WindowSerializer, request.query_params)
        return Response(LocalRemote(self.caller).transcript(id, window))

    @extend_schema(parameters=[_BY_ID], responses={204: None})
    def destroy(self, request: Request, id: str) -> Response:
        """Forget a session. For its owner or an admin."""
        LocalRemote(self.caller).remove(id)
        return Response(status=204)

    @extend_schema(parameters=[_BY_ID], request=ShareSerializer, responses=SessionInfo)
    @action(detail=True, methods=["post"])
    def share(self, request: Request, id: str) -> Response:
        """Say who sees a session, with effect at once on every host."""
        asked = validated(ShareSerializer, request.data)
        return Response(LocalRemote(self.caller).share(id, asked["shared_with"], asked["repository"]))


class SourceViewSet(mixins.ListModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, TenantViewSet):
    """Log folders. The operator adds one on the host that answers; removing one forgets its sessions."""

    queryset = Source.objects.all()
    serializer_class = SourceSerializer
    write_scope = scopes.OPERATOR

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = add_source(**serializer.validated_data, by=self.caller)
        wake_indexer()

    def perform_destroy(self, instance: Source) -> None:
        sharing.remove_source(instance, by=self.caller)


class WideningViewSet(mixins.ListModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, TenantViewSet):
    """What a repository's agents may recall beyond its own sessions."""

    queryset = Widening.objects.select_related("project", "reaches")
    serializer_class = WideningSerializer

    def perform_create(self, serializer: Any) -> None:
        names, tenant_id = serializer.validated_data, self.caller.tenant_id
        reaches = access.find_project(names["reaches"], tenant_id) if names["reaches"] else None
        serializer.instance = sharing.widen(access.find_project(names["project"], tenant_id), reaches, by=self.caller)

    def perform_destroy(self, instance: Widening) -> None:
        sharing.narrow(instance, by=self.caller)
