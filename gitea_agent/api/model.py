from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.views import APIView

from gitea_agent.models import Provider
from gitea_agent.providers import choice
from gitea_agent.providers.changes import SETTINGS
from gitea_agent.providers.presets import PRESETS
from samovar.core import scopes
from samovar.core.api.base import CallerMixin, CamelCase, CamelCaseModel, validated

_TOKENS: dict[str, Any] = {"min_value": 1, "max_value": 2**31 - 1, "required": False, "allow_null": True}
_FORCE = "Even if it is in use. Those tasks then fail."


class ModelSerializer(CamelCaseModel):
    preset = serializers.CharField(max_length=32, required=False, allow_blank=True, help_text=", ".join(PRESETS))
    key = serializers.CharField(max_length=4096, write_only=True, required=False, allow_blank=True)
    has_key = serializers.BooleanField(read_only=True)
    context_window = serializers.IntegerField(**_TOKENS)
    output_limit = serializers.IntegerField(**_TOKENS)

    class Meta:
        model = Provider
        fields = [*SETTINGS, "key", "has_key"]


class ProviderSerializer(ModelSerializer):
    name = serializers.SlugField(max_length=50, help_text="It cannot be changed.")
    tenants = serializers.ListField(
        child=serializers.SlugField(), source="open_to", required=False, help_text="At first the tenant default."
    )
    preferred_by = serializers.ListField(
        child=serializers.SlugField(), required=False, help_text="The tenants that use it where no profile names one."
    )
    force = serializers.BooleanField(write_only=True, required=False, help_text=f"Close it to a tenant. {_FORCE}")

    class Meta:
        model = Provider
        fields = ["id", "name", *ModelSerializer.Meta.fields, "tenants", "preferred_by", "force"]

    def validate_name(self, name: str) -> str:
        if isinstance(self.instance, Provider) and name != self.instance.name:
            raise serializers.ValidationError("Profiles choose a provider by its name, so that cannot be changed.")
        return name

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        return {"tenants" if name == "open_to" else name: value for name, value in given.items()}


class RemovalSerializer(CamelCase):
    force = serializers.BooleanField(default=False, help_text=_FORCE)


class OpenProviderSerializer(CamelCase):
    name = serializers.CharField()
    model = serializers.CharField(allow_blank=True)


class ModelView(CallerMixin, APIView):
    """The default provider. For the operator. A new address drops the key, and a new address or model the prices."""

    read_scope = write_scope = scopes.OPERATOR
    serializer_class = ModelSerializer

    def get(self, request: Request) -> Response:
        return Response(ModelSerializer(Provider.default()).data)

    def patch(self, request: Request) -> Response:
        changes = validated(ModelSerializer, request.data, partial=True)
        return Response(ModelSerializer(choice.change_provider(Provider.DEFAULT, changes, by=self.caller)).data)


class ProviderViewSet(CallerMixin, viewsets.ModelViewSet):
    """Named providers. For the operator. A new address drops the key, and a new address or model the prices."""

    read_scope = write_scope = scopes.OPERATOR
    queryset = Provider.objects.exclude(name=Provider.DEFAULT).prefetch_related("tenants")
    serializer_class = ProviderSerializer
    http_method_names = ["get", "post", "patch", "delete", "head", "options"]
    lookup_value_regex = r"[0-9]{1,18}"

    def paginate_queryset(self, queryset: Any) -> Any:
        page, preferences = super().paginate_queryset(queryset), Provider.preferences()
        for provider in page or []:
            provider.preferred_by = preferences.get(provider.name, [])
        return page

    def perform_create(self, serializer: Any) -> None:
        given = serializer.validated_data
        serializer.instance = choice.add_provider(given["name"], given, by=self.caller)

    def perform_update(self, serializer: Any) -> None:
        name, given = serializer.instance.name, serializer.validated_data
        serializer.instance = choice.change_provider(name, given, by=self.caller, force=given.get("force", False))

    @extend_schema(parameters=[RemovalSerializer])
    def destroy(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        force = validated(RemovalSerializer, request.query_params)["force"]
        choice.remove_provider(self.get_object().name, by=self.caller, force=force)
        return Response(status=204)


class OpenProviderViewSet(CallerMixin, viewsets.GenericViewSet):
    """The providers that the tenant's profiles may name."""

    serializer_class = OpenProviderSerializer
    pagination_class = None

    def list(self, request: Request) -> Response:
        return Response(OpenProviderSerializer(Provider.serving(self.caller.tenant_id), many=True).data)


router = SimpleRouter()
router.register("model/providers", ProviderViewSet)
router.register("providers", OpenProviderViewSet, basename="open-provider")
