"""Who gets which tools: profiles, groups and grants."""

from typing import Any

from django.db import transaction
from rest_framework import mixins, serializers, viewsets

from capabilities.access import actions
from capabilities.models import AgentProfile, Grant, Group
from samovar.core.api.base import CamelCaseModel, TenantViewSet
from samovar.core.audit import audit


class ProfileSerializer(CamelCaseModel):
    capabilities = serializers.ListField(child=serializers.CharField(), required=False, help_text="Codes, or NAME.*.")
    denied = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="The built-in tools that are off: codes, or NAME.*."
    )
    extra_config = serializers.DictField(required=False)

    class Meta:
        model = AgentProfile
        fields = ["id", "name", "provider", "model", "effort", "instructions", "capabilities", "denied", "extra_config"]


class GroupSerializer(CamelCaseModel):
    members = serializers.ListField(child=serializers.CharField(), source="usernames", help_text="Usernames.")

    class Meta:
        model = Group
        fields = ["id", "name", "members"]


class GrantSerializer(CamelCaseModel):
    token = serializers.CharField(required=False, allow_null=True, help_text="By name, like the other holders.")
    token_user = serializers.CharField(
        source="token.user", read_only=True, allow_null=True, help_text="Whose token it is."
    )
    group = serializers.CharField(required=False, allow_null=True)
    profile = serializers.CharField(required=False, allow_null=True)

    class Meta:
        model = Grant
        fields = ["id", "capability", "token", "token_user", "group", "profile", "everyone", "created_at", "expires_at"]

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        if sum(bool(given.get(holder)) for holder in ("token", "group", "profile", "everyone")) != 1:
            raise serializers.ValidationError("Name one holder: token, group, profile or everyone.")
        return given


class _EditableViewSet(TenantViewSet, viewsets.ModelViewSet):
    http_method_names = ["get", "post", "patch", "delete", "head", "options"]

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = serializer.Meta.model(tenant_id=self.caller.tenant_id)
        self.perform_update(serializer)

    @transaction.atomic
    def perform_destroy(self, instance: Any) -> None:
        audit(f"{instance._meta.model_name}.deleted", instance, by=self.caller)
        instance.delete()


class ProfileViewSet(_EditableViewSet):
    """How an agent works and which tools it gets."""

    queryset = AgentProfile.objects.all()
    serializer_class = ProfileSerializer

    def perform_update(self, serializer: Any) -> None:
        for name, value in serializer.validated_data.items():
            setattr(serializer.instance, name, value)
        actions.save_profile(serializer.instance, by=self.caller)


class GroupViewSet(_EditableViewSet):
    """Members who are granted tools together."""

    queryset = Group.objects.prefetch_related("members")
    serializer_class = GroupSerializer

    def perform_update(self, serializer: Any) -> None:
        group, given = serializer.instance, serializer.validated_data
        group.name = given.get("name", group.name)
        members = group.usernames if group.pk else []
        actions.save_group(group, given.get("usernames", members), by=self.caller)


class GrantViewSet(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, TenantViewSet
):
    """The right to call a tool, or all of an upstream. Granting the same again sets the new expiry."""

    queryset = Grant.objects.select_related("token__user", "group", "profile")
    serializer_class = GrantSerializer
    filterset_fields = ["capability"]

    def perform_create(self, serializer: Any) -> None:
        given = serializer.validated_data
        holder = actions.find_holder(given.get("token"), given.get("group"), given.get("profile"), by=self.caller)
        serializer.instance = actions.grant(
            given["capability"], holder, by=self.caller, expires_at=given.get("expires_at")
        )

    def perform_destroy(self, instance: Any) -> None:
        actions.withdraw(instance, by=self.caller)
