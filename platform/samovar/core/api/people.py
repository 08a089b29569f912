from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from samovar.core import people, scopes
from samovar.core.api.base import CallerMixin, CamelCase, CamelCaseModel, TenantViewSet, validated
from samovar.core.models import Membership, Role, SignInServer, Tenant, User
from samovar.core.signin.server import redirect_uri, remove_server, set_server


class RoleSerializer(CamelCase):
    role = serializers.ChoiceField(Role.choices)


class NewMemberSerializer(RoleSerializer):
    username = serializers.CharField(max_length=150)
    password = serializers.CharField(
        max_length=4096, required=False, trim_whitespace=False, help_text="Makes a new user."
    )


class MemberSerializer(CamelCaseModel):
    username = serializers.CharField(source="user.username")

    class Meta:
        model = Membership
        fields = ["id", "username", "role"]


class MemberViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet):
    """The people of the tenant, and their roles."""

    queryset = Membership.objects.select_related("user")
    serializer_class = MemberSerializer

    @extend_schema(request=NewMemberSerializer, responses={201: MemberSerializer})
    def create(self, request: Request) -> Response:
        membership = people.add_member(**validated(NewMemberSerializer, request.data), by=self.caller)
        return Response(MemberSerializer(membership).data, status=201)

    @extend_schema(request=RoleSerializer)
    def update(self, request: Request, pk: str) -> Response:
        user = self.get_object().user
        return Response(
            MemberSerializer(people.set_role(user, **validated(RoleSerializer, request.data), by=self.caller)).data
        )

    def destroy(self, request: Request, pk: str) -> Response:
        people.remove_member(self.get_object().user, by=self.caller)
        return Response(status=204)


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

    def partial_update(self, request: Request, pk: str) -> Response:
        user = self.get_object()
        people.change_user(user, validated(UserSerializer, request.data, partial=True), by=self.caller)
        return Response(UserSerializer(user).data)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def unlink(self, request: Request, pk: str) -> Response:
        """Take the user's Gitea accounts from them."""
        people.unlink_gitea(self.get_object(), by=self.caller)
        return Response(status=204)


class TenantSerializer(CamelCase):
    slug = serializers.SlugField(max_length=50)
    created_at = serializers.DateTimeField(read_only=True)


class TenantsViewSet(CallerMixin, mixins.ListModelMixin, viewsets.GenericViewSet):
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
