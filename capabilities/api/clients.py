"""Registered OAuth clients over REST."""

from typing import Any

from oauth2_provider.models import Application
from rest_framework import mixins, serializers, viewsets

from capabilities.oauth.registration import remove_client
from samovar.core import scopes
from samovar.core.api.base import CallerMixin, CamelCase


class OAuthClientSerializer(CamelCase):
    id = serializers.IntegerField()
    name = serializers.CharField()
    client_id = serializers.CharField()
    client_type = serializers.CharField(help_text="public, or confidential if it has a secret.")
    redirect_uris = serializers.SerializerMethodField()
    registration_source = serializers.CharField(help_text="dcr if it registered itself.")
    created_at = serializers.DateTimeField(source="created")

    def get_redirect_uris(self, client: Application) -> list[str]:
        return client.redirect_uris.split()


class OAuthClientViewSet(
    CallerMixin, mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet
):
    """MCP clients that have registered for sign-in. Deleting one ends every consent to it. For the operator."""

    read_scope = write_scope = scopes.OPERATOR
    queryset = Application.objects.all()
    serializer_class = OAuthClientSerializer
    lookup_value_regex = r"[0-9]{1,18}"

    def perform_destroy(self, instance: Any) -> None:
        remove_client(instance, by=self.caller)
