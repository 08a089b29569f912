from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from samovar.core import people, scopes
from samovar.core.api.base import CallerMixin, CamelCase, CamelCaseModel, TenantViewSet, validated
from samovar.core.models import Membership, Role, SignInServer, Tenant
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
