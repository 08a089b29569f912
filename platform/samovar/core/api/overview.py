"""The home page and the checks, as JSON."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from samovar.core import dashboard, scopes
from samovar.core.api.base import CallerMixin, CamelCase, validated
from samovar.core.checkup import run_checks


class FirstStepSerializer(CamelCase):
    check = serializers.CharField()
    done = serializers.BooleanField()
    title = serializers.CharField()
    text = serializers.CharField()
    command = serializers.CharField()


class ItemSerializer(CamelCase):
    title = serializers.CharField()
    kind = serializers.CharField(source="label")
    detail = serializers.CharField()
    url = serializers.CharField(help_text="Its page in the console.")
    since = serializers.DateTimeField(allow_null=True)


class MoreSerializer(CamelCase):
    kind = serializers.CharField(source="label")
    url = serializers.CharField(help_text="The console's list of them.")


class SeriesSerializer(CamelCase):
    name = serializers.CharField(source="label")
    by_day = serializers.DictField(source="values", child=serializers.FloatField())


class ChartSerializer(CamelCase):
    key = serializers.CharField()
    title = serializers.CharField()
    series = SeriesSerializer(many=True)


class TableSerializer(CamelCase):
    title = serializers.CharField()
    headings = serializers.ListField(child=serializers.CharField())
    rows = serializers.ListField(child=serializers.ListField(child=serializers.CharField()))
    note = serializers.CharField(allow_blank=True)


class OverviewSerializer(CamelCase):
    steps = FirstStepSerializer(many=True)
    needs = ItemSerializer(many=True)
    more = MoreSerializer(many=True, help_text="The kinds of which `needs` has only the first five.")
    activities = ItemSerializer(many=True)
    charts = ChartSerializer(many=True)
    tables = TableSerializer(many=True)


class OverviewView(CallerMixin, APIView):
    """What is left to set up, what needs a person, what runs, and the figures of the last 14 days."""

    read_scope = ""
    serializer_class = OverviewSerializer

    def get(self, request: Request) -> Response:
        self.caller.require_sign_in_or_admin()
        return Response(OverviewSerializer(dashboard.overview(self.caller)).data)


class ChecksSerializer(CamelCase):
    only = serializers.ListField(child=serializers.CharField(max_length=64), max_length=64, default=list)


class FindingSerializer(CamelCase):
    check = serializers.CharField()
    level = serializers.CharField(help_text="ok, todo, warning or failed")
    message = serializers.CharField()
    hint = serializers.CharField()


class ChecksView(CallerMixin, APIView):
    """Run `doctor`'s checks, or only those named. That of the model costs a turn. For the operator."""

    write_scope = scopes.OPERATOR

    @extend_schema(request=ChecksSerializer, responses=FindingSerializer(many=True))
    def post(self, request: Request) -> Response:
        only = validated(ChecksSerializer, request.data)["only"]
        findings = [{"check": name, **vars(finding)} for name, finding in run_checks(only)]
        return Response(FindingSerializer(findings, many=True).data)
