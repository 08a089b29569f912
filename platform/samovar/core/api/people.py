from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from samovar.core import people, scopes
from samovar.core.api.base import CallerMixin, CamelCase, CamelCaseModel, TenantViewSet, validated
from samovar.core.models import Membership, Role, SignInServer, Tenant, Token, User
from samovar.core.signin.gitea import redirect_uri, remove_server, set_server


class RoleSerializer(CamelCase):
    role = serializers.ChoiceField(Role.choices)


class NewMemberSerializer(RoleSerializer):
    username = serializers.CharField(max_length=150)
    password = serializers.CharField(
        max_length=4096, required=False, trim_whitespace=False, help_text="Makes a new user."
    )


class MemberSerializer(CamelCaseModel):
    username = serializers.CharField(source="user.username")
    is_active = serializers.BooleanField(source="user.is_active", help_text="False for a user who is switched off.")

    class Meta:
        model = Membership
        fields = ["id", "username", "role", "is_active"]


class KeepSerializer(CamelCase):
    keep_token = serializers.ListField(
        source="keep",
        child=serializers.IntegerField(),
        required=False,
        help_text="The id of a token that they made for others, to keep although they lose the right to make it.",
    )


class MadeTokenSerializer(CamelCaseModel):
    class Meta:
        model = Token
        fields = read_only_fields = ["id", "name", "scopes", "revoked_at"]


class MadeTokensSerializer(CamelCase):
    made_tokens = MadeTokenSerializer(many=True, help_text="What they made for others, now revoked or kept.")


def _kept(request: Request) -> list[int]:
    return validated(KeepSerializer, request.query_params).get("keep", [])


def _listing(made: list[Token]) -> dict[str, Any]:
    return dict(MadeTokensSerializer({"made_tokens": made}).data) if made else {}


class MemberViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet):
    """The people of the tenant, and their roles."""

    queryset = Membership.objects.select_related("user")
    serializer_class = MemberSerializer

    @extend_schema(request=NewMemberSerializer, responses={201: MemberSerializer})
    def create(self, request: Request) -> Response:
        membership = people.add_member(**validated(NewMemberSerializer, request.data), by=self.caller)
        return Response(MemberSerializer(membership).data, status=201)

    @extend_schema(request=RoleSerializer, parameters=[KeepSerializer])
    def update(self, request: Request, pk: str) -> Response:
        """Making an admin a member revokes the tokens that they made for others, and lists them as `madeTokens`."""
        membership = self.get_object()
        membership.role = validated(RoleSerializer, request.data)["role"]
        made = people.change_role(membership.user, membership.role, by=self.caller, keep=_kept(request))
        return Response({**MemberSerializer(membership).data, **_listing(made)})

    @extend_schema(parameters=[KeepSerializer], responses={200: MadeTokensSerializer, 204: None})
    def destroy(self, request: Request, pk: str) -> Response:
        """Revokes their own tokens, and those that they made for others. If they made any, the answer lists them."""
        made = people.remove_member(self.get_object().user, by=self.caller, keep=_kept(request))
        return Response(_listing(made)) if made else Response(status=204)


class UserSerializer(CamelCaseModel):
    password = serializers.CharField(max_length=4096, required=False, write_only=True, trim_whitespace=False)
    is_operator = serializers.BooleanField(source="is_superuser", required=False)
    gitea_accounts = serializers.SerializerMethodField()

    class Meta:
        model = User
        read_only_fields = ["id", "username", "last_login"]
        fields = [*read_only_fields, "email", "password", "is_active", "is_operator", "gitea_accounts"]

    def get_gitea_accounts(self, user: Any) -> list[str]:
        return [f"{each.extra_data.get('login')} {each.provider}" for each in user.socialaccount_set.all()]


class NewUserSerializer(CamelCase):
    username = serializers.CharField(max_length=150)
    password = serializers.CharField(max_length=4096, required=False, trim_whitespace=False)


class UserViewSet(CallerMixin, mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet):
    """Everyone who can sign in. For the operator."""

    read_scope = write_scope = scopes.OPERATOR
    queryset = User.objects.prefetch_related("socialaccount_set")
    serializer_class = UserSerializer
    lookup_value_regex = TenantViewSet.lookup_value_regex

    @extend_schema(request=NewUserSerializer, responses={201: UserSerializer})
    def create(self, request: Request) -> Response:
        user = people.add_user(**validated(NewUserSerializer, request.data), by=self.caller)
        return Response(UserSerializer(user).data, status=201)

    @extend_schema(parameters=[KeepSerializer])
    def partial_update(self, request: Request, pk: str) -> Response:
        """Tokens that they made for others, and now could not, are revoked and listed as `madeTokens`."""
        user, changes = self.get_object(), validated(UserSerializer, request.data, partial=True)
        made = people.change_user(user, changes, by=self.caller, keep=_kept(request))
        return Response({**UserSerializer(user).data, **_listing(made)})

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def unlink(self, request: Request, pk: str) -> Response:
        """Take the user's Gitea accounts from them."""
        people.unlink_gitea(self.get_object(), by=self.caller)
        return Response(status=204)


class TenantSerializer(CamelCase):
    slug = serializers.SlugField(max_length=50)
    created_at = serializers.DateTimeField(read_only=True)


class AllTenantsViewSet(CallerMixin, mixins.ListModelMixin, viewsets.GenericViewSet):
    """Every tenant. For the operator."""

    read_scope = write_scope = scopes.OPERATOR
    queryset = Tenant.objects.all()
    serializer_class = TenantSerializer

    @extend_schema(responses={201: TenantSerializer})
    def create(self, request: Request) -> Response:
        tenant = people.add_tenant(**validated(TenantSerializer, request.data), by=self.caller)
        return Response(TenantSerializer(tenant).data, status=201)


class SignInServerSerializer(CamelCase):
    url = serializers.CharField(max_length=200, help_text="Empty in an answer, while there is none.")
    client_id = serializers.CharField(max_length=191)
    client_secret = serializers.CharField(max_length=4096, write_only=True, default="")
    redirect_uri = serializers.SerializerMethodField()

    def get_redirect_uri(self, server: SignInServer) -> str:
        return redirect_uri()


class SignInServerView(CallerMixin, APIView):
    """The Gitea whose accounts can sign in. For the operator."""

    read_scope = write_scope = scopes.OPERATOR
    serializer_class = SignInServerSerializer

    def get(self, request: Request) -> Response:
        return Response(SignInServerSerializer(SignInServer.objects.first() or SignInServer()).data)

    def put(self, request: Request) -> Response:
        set_server(**validated(SignInServerSerializer, request.data), by=self.caller)
        return self.get(request)

    def delete(self, request: Request) -> Response:
        remove_server(by=self.caller)
        return Response(status=204)
