from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from gitea_agent.api.serializers import Money
from gitea_agent.reports.worth import worth_for
from samovar.core.api.base import CallerMixin, CamelCase


class PullOutcomesSerializer(CamelCase):
    merged_unchanged = serializers.IntegerField()
    merged_changed = serializers.IntegerField()
    closed = serializers.IntegerField(help_text="Without a merge.")
    open = serializers.IntegerField()
    unknown = serializers.IntegerField(help_text="From before an upgrade, until Gitea has been asked.")


class TallySerializer(CamelCase):
    repository = serializers.CharField()
    model = serializers.CharField(allow_null=True, help_text="Null where it was not recorded.")
    outcomes = PullOutcomesSerializer()
    cost_per_merged = Money(
        allow_null=True, help_text="Null where none was merged, a price is unknown, or several currencies were paid."
    )
    currency = serializers.CharField(allow_null=True)
    costs_per_merged = serializers.DictField(child=Money(), help_text="`costs`, divided by the number of merged ones.")
    costs = serializers.DictField(child=Money(), help_text="Of the merged and the closed ones, by currency.")
    unpriced = serializers.IntegerField(help_text="How many of those had a request without a price.")


class WorthSerializer(CamelCase):
    rows = TallySerializer(many=True)
    incomplete = serializers.BooleanField(help_text="Gitea did not say whether the caller may read some repository.")


class WorthView(CallerMixin, APIView):
    """What became of the bot's pull requests, and what a merged one cost, for each repository and model."""

    read_scope = ""
    serializer_class = WorthSerializer

    def get(self, request: Request) -> Response:
        self.caller.require_sign_in_or_admin()
        return Response(WorthSerializer(worth_for(self.caller)).data)
