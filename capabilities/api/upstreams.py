from typing import Any

from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from capabilities.models import Upstream, UpstreamTool
from capabilities.upstreams import actions
from capabilities.upstreams.refresh import refresh
from samovar.core.api.base import CamelCase, CamelCaseModel, TenantViewSet, validated


class UpstreamSerializer(CamelCaseModel):
    address = serializers.CharField(read_only=True, help_text="The URL or command, without what may hold a key.")
    url = serializers.CharField(write_only=True, required=False, max_length=2000)
    command = serializers.CharField(write_only=True, required=False, max_length=10_000, help_text="Operator only.")
    credentials = serializers.DictField(
        source="secrets",
        child=serializers.CharField(max_length=10_000),
        write_only=True,
        required=False,
        help_text="Headers for a URL, or variables for a command. They are dropped when the address changes.",
    )
    personal_names = serializers.ListField(
        child=serializers.CharField(max_length=200),
        required=False,
        help_text="The headers or variables that each user gives on the Connections page.",
    )
    client_secret = serializers.CharField(write_only=True, required=False, max_length=4096)
    credential_names = serializers.SerializerMethodField()

    class Meta:
        model = Upstream
        fields = [
            "id",
            "name",
            "address",
            "url",
            "command",
            "credentials",
            "credential_names",
            "personal_names",
            "oauth",
            "oauth_scopes",
            "client_id",
            "client_secret",
            "timeout",
            "shared",
            "folder",
            "enabled",
            "refreshed_at",
            "error",
        ]
        read_only_fields = ["enabled"]

    def get_credential_names(self, upstream: Upstream) -> list[str]:
        return list(upstream.secrets)


class AcceptanceSerializer(CamelCase):
    offered_digest = serializers.CharField(help_text="Of the version that was reviewed.")


class ReviewedToolSerializer(AcceptanceSerializer):
    id = serializers.IntegerField()


class ReviewSerializer(CamelCase):
    tools = ReviewedToolSerializer(many=True)


class EnablingSerializer(CamelCase):
    tools = ReviewedToolSerializer(many=True, required=False, help_text="By default, as you last listed them.")


def _digests(tools: list[dict[str, Any]]) -> dict[int, str]:
    return {each["id"]: each["offered_digest"] for each in tools}


class UpstreamViewSet(TenantViewSet, viewsets.ModelViewSet):
    """Other MCP servers. Saving one reads its tools; nothing is served until it is enabled."""

    queryset = Upstream.objects.all()
    serializer_class = UpstreamSerializer
    http_method_names = ["get", "post", "patch", "delete", "head", "options"]

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = actions.new_upstream(serializer.validated_data["name"], by=self.caller)
        self.perform_update(serializer)

    def perform_update(self, serializer: Any) -> None:
        upstream, given = serializer.instance, serializer.validated_data
        if given.pop("name", upstream.name) != upstream.name:
            raise serializers.ValidationError({"name": ["It cannot be changed: its tools are named after it."]})
        actions.prepare(upstream, by=self.caller, **given)
        actions.save(upstream, by=self.caller)

    def perform_destroy(self, instance: Any) -> None:
        actions.remove(instance, by=self.caller)

    @extend_schema(request=EnablingSerializer)
    @action(["POST"], detail=True)
    def enable(self, request: Request, pk: str) -> Response:
        """Serve it. The first time, that accepts its tools as they were shown. 409 if one has changed since."""
        upstream, tools = self.get_object(), validated(EnablingSerializer, request.data).get("tools")
        actions.enable(upstream, by=self.caller, shown=None if tools is None else _digests(tools))
        return Response(UpstreamSerializer(upstream).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def disable(self, request: Request, pk: str) -> Response:
        """Stop serving its tools."""
        actions.disable(upstream := self.get_object(), by=self.caller)
        return Response(UpstreamSerializer(upstream).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def refresh(self, request: Request, pk: str) -> Response:
        """Read its tools now. A failure is in `error`."""
        return Response(UpstreamSerializer(refresh(self.get_object())).data)

    @extend_schema(request=ReviewSerializer)
    @action(["POST"], detail=True)
    def accept(self, request: Request, pk: str) -> Response:
        """Accept many of its tools, as upstream-tools/ lists them. 409, and none is, if one has changed since."""
        upstream, tools = self.get_object(), validated(ReviewSerializer, request.data)["tools"]
        actions.accept_reviewed(upstream, _digests(tools), by=self.caller)
        return Response(UpstreamSerializer(upstream).data)


class UpstreamToolSerializer(CamelCaseModel):
    upstream = serializers.CharField(read_only=True)
    description = serializers.CharField(read_only=True, help_text="As it is offered now.")
    state = serializers.ChoiceField(UpstreamTool.State.choices, read_only=True)
    diff = serializers.CharField(read_only=True, help_text="What accepting would change.")

    class Meta:
        model = UpstreamTool
        fields = [
            "id",
            "upstream",
            "code",
            "kind",
            "remote_name",
            "description",
            "state",
            "problem",
            "enabled",
            "risk",
            "offered_digest",
            "diff",
        ]
        read_only_fields = ["code", "kind", "remote_name", "problem", "offered_digest"]


class UpstreamToolFilter(filters.FilterSet):
    upstream = filters.CharFilter("upstream__name")


class UpstreamToolViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.UpdateModelMixin, TenantViewSet):
    """Every tool that an upstream offers, served or not."""

    queryset = UpstreamTool.objects.prefetch_related("upstream")
    serializer_class = UpstreamToolSerializer
    filterset_class = UpstreamToolFilter
    http_method_names = ["get", "post", "patch", "head", "options"]

    def get_serializer(self, *args: Any, **kwargs: Any) -> Any:
        if args and self.request.method == "GET":
            tools = args[0] if kwargs.get("many") else [args[0]]
            actions.note_shown({tool.upstream_id for tool in tools}, tools, by=self.caller)
        return super().get_serializer(*args, **kwargs)

    def perform_update(self, serializer: Any) -> None:
        actions.adjust(serializer.instance, by=self.caller, **serializer.validated_data)

    @extend_schema(request=AcceptanceSerializer)
    @action(["POST"], detail=True)
    def accept(self, request: Request, pk: str) -> Response:
        """Serve a new or changed tool. 409 if it has changed again since."""
        tool = self.get_object()
        tool.offered_digest = validated(AcceptanceSerializer, request.data)["offered_digest"]
        actions.accept([tool], by=self.caller)
        return Response(UpstreamToolSerializer(self.get_object()).data)
