from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from capabilities.access.actions import find_member
from capabilities.clients.snippets import CLIENTS, snippet_for
from samovar.core import tokens
from samovar.core.api.base import CamelCase, CamelCaseModel, TenantViewSet, validated
from samovar.core.models import Token
from samovar.core.scopes import ADMIN


class TokenSerializer(CamelCaseModel):
    user = serializers.CharField(required=False, allow_null=True, help_text="The username of whom it acts for.")
    made_by = serializers.CharField(read_only=True, allow_null=True, help_text="Who was given its present secret.")
    state = serializers.CharField(read_only=True, help_text="`active`, `expired` or `user_off`.")
    scopes = serializers.ListField(child=serializers.CharField(), min_length=1, max_length=1000)
    rate = serializers.IntegerField(required=False, allow_null=True, min_value=1, max_value=2**31 - 1)

    class Meta:
        model = Token
        fields = [
            "id",
            "name",
            "user",
            "org",
            "scopes",
            "rate",
            "portable_names",
            "oauth_client",
            "made_by",
            "created_at",
            "expires_at",
            "state",
        ]


class SnippetSerializer(CamelCase):
    client = serializers.CharField()
    file = serializers.CharField()
    text = serializers.CharField()


class IssuedTokenSerializer(TokenSerializer):
    secret = serializers.CharField(help_text="Shown this once.")
    notice = serializers.CharField(help_text="What to know of a token that acts for no user. Empty for any other.")
    snippets = SnippetSerializer(many=True)

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "secret", "notice", "snippets"]


class RotationSerializer(CamelCase):
    expires_at = serializers.DateTimeField(required=False)


class TokenViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, TenantViewSet):
    """Tokens that are not revoked: the tenant's for an admin, their own for a signed-in member."""

    queryset = Token.objects.all()
    serializer_class = TokenSerializer
    read_scope = write_scope = ""

    def restrict(self, rows: QuerySet) -> QuerySet:
        self.caller.require_sign_in_or_admin()
        return tokens.tokens_of(self.caller).select_related("user", "made_by")

    @extend_schema(responses={201: IssuedTokenSerializer})
    def create(self, request: Request) -> Response:
        self.caller.require_sign_in_or_admin()
        options = validated(TokenSerializer, request.data)
        if options.get("user"):
            options["user"] = find_member(options["user"], by=self.caller)
        elif not self.caller.has(ADMIN):
            options["user"] = request.user
        return _issued(*tokens.create_token(**options, by=self.caller), status=201)

    @extend_schema(request=RotationSerializer, responses=IssuedTokenSerializer)
    @action(["POST"], detail=True)
    def rotate(self, request: Request, pk: str) -> Response:
        """A new secret. The old one stops working; scopes and grants stay."""
        token, given = self.get_object(), validated(RotationSerializer, request.data)
        return _issued(*tokens.rotate_token(token, by=self.caller, **given), status=200)

    def perform_destroy(self, instance: Any) -> None:
        tokens.revoke_token(instance, by=self.caller)


def _issued(token: Token, secret: str, status: int) -> Response:
    snippets = [snippet_for(client)._asdict() for client in CLIENTS]
    body = {**TokenSerializer(token).data, "secret": secret, "notice": tokens.notice_for(token), "snippets": snippets}
    return Response(body, status, headers={"Cache-Control": "no-store"})
