from decimal import Decimal
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from capabilities.models import AgentProfile
from gitea_agent import controls
from gitea_agent.models import (
    WAYS,
    Check,
    Delivery,
    Effect,
    Instance,
    Repository,
    Step,
    Task,
    TenantBudget,
    Turn,
    money,
)
from gitea_agent.reports.change import Fate, fate_of
from gitea_agent.reports.delivery import explain
from gitea_agent.reports.file import Source, values_of
from gitea_agent.reports.task import error_of
from gitea_agent.repositories.file_check import Problem
from gitea_agent.repositories.file_status import problems_of
from samovar.core.api.audit import AuditEventSerializer
from samovar.core.api.base import CamelCase, CamelCaseModel
from samovar.core.web.address import public_url


class Money(serializers.DecimalField):
    """A number in JSON. A float prints the same digits, up to 15 of them."""

    def __init__(self, **options: Any) -> None:
        super().__init__(18, money.PLACES, coerce_to_string=False, min_value=Decimal(0), **options)

    def to_representation(self, value: Any) -> Any:
        return float(value)


class TaskSerializer(CamelCaseModel):
    cost = Money(allow_null=True, help_text="Null where a price is unknown, or the task paid in several currencies.")
    currency = serializers.CharField(allow_null=True)
    costs = serializers.DictField(child=Money(), help_text="What the requests with a price cost, by currency.")
    repository = serializers.CharField(source="repository.name")
    thread_id = serializers.CharField(source="conversation.thread_id")
    url = serializers.CharField()
    started_by = serializers.CharField(help_text="Why it started, in words. `way` has the kind.")
    error_code = serializers.SerializerMethodField()
    message = serializers.SerializerMethodField()
    hint = serializers.SerializerMethodField()
    change = serializers.SerializerMethodField(help_text="What became of its change. Null if it has none to publish.")

    class Meta:
        model = Task
        fields = [
            *("id", "state", "repository", "number", "is_pull", "title", "url", "way", "requester", "follows"),
            *("thread_id", "error_code", "message", "hint", "error_detail", "pull_request_url", "tokens", "retries"),
            *("cost", "currency", "costs", "joins", "schedule", "started_by", "created_at", "finished_at"),
            "change",
        ]

    @extend_schema_field(serializers.ChoiceField(Fate.choices, allow_null=True))
    def get_change(self, task: Task) -> str | None:
        return fate_of(task)

    def get_error_code(self, task: Task) -> str | None:
        return task.error_code or None

    def get_message(self, task: Task) -> str:
        return error_of(task)[0]

    def get_hint(self, task: Task) -> str:
        return error_of(task)[1]


class DeliverySerializer(CamelCaseModel):
    delivery_id = serializers.CharField(source="key")
    repository = serializers.CharField(source="repository_name")
    explanation = serializers.SerializerMethodField()
    hint = serializers.SerializerMethodField()

    class Meta:
        model = Delivery
        fields = [
            *("id", "delivery_id", "event", "action", "repository", "number", "sender"),
            *("outcome", "reason", "detail", "explanation", "hint", "comment_id", "task", "created_at"),
        ]

    def get_explanation(self, delivery: Delivery) -> str:
        return explain(delivery)[0]

    def get_hint(self, delivery: Delivery) -> str:
        return explain(delivery)[1]


class DeliveryDetailSerializer(DeliverySerializer):
    text = serializers.CharField(source="request_text", help_text="The comment or description, masked and cut short.")

    class Meta(DeliverySerializer.Meta):
        fields = [*DeliverySerializer.Meta.fields, "text"]


class ServerSerializer(CamelCaseModel):
    bot = serializers.CharField(source="bot_login")
    organisations = serializers.ListField(child=serializers.CharField())
    webhook_url = serializers.SerializerMethodField()

    class Meta:
        model = Instance
        fields = ["id", "url", "bot", "language", "organisations", "webhook_url"]

    def get_webhook_url(self, instance: Instance) -> str:
        return public_url() + instance.hook_path


class ServerDetailSerializer(ServerSerializer):
    secret = serializers.CharField(source="hook_secret")

    class Meta(ServerSerializer.Meta):
        fields = [*ServerSerializer.Meta.fields, "secret"]


class TurnSerializer(CamelCaseModel):
    class Meta:
        model = Turn
        fields = ["kind", "thread_id", "turn_id", "status", "tokens", "started_at", "ended_at"]
        fields += ["profile", "provider", "model"]


class StepSerializer(CamelCaseModel):
    class Meta:
        model = Step
        fields = ["id", "kind", "title", "text", "failed", "created_at"]


class EffectSerializer(CamelCaseModel):
    class Meta:
        model = Effect
        fields = ["kind", "state", "tries", "remote_id", "url", "created_at"]


class CheckSerializer(CamelCaseModel):
    class Meta:
        model = Check
        fields = ["commit", "command", "outcome", "exit_status", "seconds", "output", "base_outcome", "created_at"]


class UsageSerializer(CamelCase):
    provider = serializers.CharField()
    model = serializers.CharField()
    requests = serializers.IntegerField()
    estimated_requests = serializers.IntegerField(help_text="Those whose tokens the provider did not tell.")
    input_tokens = serializers.IntegerField(help_text="Neither read from the cache nor written to it.")
    cached_tokens = serializers.IntegerField()
    cache_write_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    cost = Money(allow_null=True)
    currency = serializers.CharField(allow_null=True)


class SpendingSerializer(CamelCase):
    day = serializers.DateField(help_text="Today, in UTC.")
    tasks = serializers.IntegerField()
    tokens = serializers.IntegerField()
    costs = serializers.DictField(child=Money(), help_text="What the requests with a price cost, by currency.")
    unpriced_requests = serializers.IntegerField()


class ReportSerializer(CamelCase):
    task = TaskSerializer()
    usage = UsageSerializer(many=True)
    why_waiting = serializers.CharField()
    deliveries = DeliverySerializer(many=True)
    turns = TurnSerializer(many=True)
    checks = CheckSerializer(many=True)
    effects = EffectSerializer(many=True)
    timeline = AuditEventSerializer(many=True)
    request = serializers.CharField(source="task.request_text")
    reply = serializers.CharField(source="task.reply_text")
    notes = serializers.ListField(
        source="task.notes_text", child=serializers.CharField(), help_text="What Samovar added to the final comment."
    )
    diff = serializers.CharField(source="task.diff")


class OwnProfile(serializers.SlugRelatedField):
    def get_queryset(self) -> Any:
        request = self.context.get("request")
        return AgentProfile.objects.filter(tenant=getattr(getattr(request, "auth", None), "tenant_id", 0))


def _words(**options: Any) -> serializers.ListField:
    return serializers.ListField(
        child=serializers.CharField(max_length=4096), max_length=500, required=False, **options
    )


class ValueInForceSerializer(CamelCase):
    key = serializers.CharField(help_text="As in the repository's file, such as review.auto.")
    value = serializers.JSONField()
    source = serializers.ChoiceField(Source.choices)  # type: ignore[assignment]


class FileProblemSerializer(CamelCase):
    key = serializers.CharField(allow_blank=True)
    line = serializers.IntegerField(allow_null=True)
    message = serializers.SerializerMethodField()

    def get_message(self, problem: Problem) -> str:
        return problem.message("en")


class RepositorySerializer(CamelCaseModel):
    profile = OwnProfile(slug_field="name", allow_null=True, required=False)
    ways = serializers.ListField(
        child=serializers.ChoiceField([(way.value, way.label) for way in WAYS]), max_length=50, required=False
    )
    allowed_users = _words()
    setup_inputs = _words()
    readable_paths = _words()
    domains = _words()
    environment = _words()
    task_cost = Money(allow_null=True, required=False)
    daily_cost = Money(allow_null=True, required=False)
    in_force = serializers.SerializerMethodField()
    file_problems = serializers.SerializerMethodField()

    class Meta:
        model = Repository
        read_only_fields = [
            "id",
            "name",
            "url",
            "status",
            "connected_at",
            "polled_at",
            "file_commit",
            "file_bad_commit",
        ]
        fields = [*read_only_fields, *Repository.ADMIN_SETTINGS, *Repository.OPERATOR_SETTINGS]
        fields += ["in_force", "file_problems"]

    @extend_schema_field(ValueInForceSerializer(many=True))
    def get_in_force(self, repository: Repository) -> Any:
        return ValueInForceSerializer(values_of(repository), many=True).data

    @extend_schema_field(FileProblemSerializer(many=True))
    def get_file_problems(self, repository: Repository) -> Any:
        return FileProblemSerializer(problems_of(repository), many=True).data


class BudgetSerializer(CamelCaseModel):
    monthly_cost = Money(allow_null=True, required=False)

    class Meta:
        model = TenantBudget
        fields = TenantBudget.SETTINGS


class ControlSerializer(CamelCase):
    reason = serializers.CharField(max_length=controls.LONGEST_REASON)
    idempotency_key = serializers.CharField(
        max_length=controls.LONGEST_KEY, help_text="Or the Idempotency-Key header. A repeat does nothing more."
    )


class OutcomeSerializer(CamelCase):
    ok = serializers.BooleanField()
    state = serializers.CharField(help_text="The state, status or outcome that the target has now.")
    new_task_id = serializers.IntegerField(allow_null=True)
    changed = serializers.BooleanField(help_text="False if it was so already. A repeated key gets its first answer.")
    message = serializers.CharField(help_text="What happened, in words.")

    @classmethod
    def of(cls, outcome: controls.Outcome, target: controls.Target) -> "OutcomeSerializer":
        now = {"ok": True, "state": controls.state_of(target), "new_task_id": outcome.task and outcome.task.pk}
        return cls(now | {"changed": outcome.changed, "message": outcome.message})


class ConnectSerializer(CamelCase):
    url = serializers.CharField(max_length=500)
    token = serializers.CharField(max_length=512, default="", write_only=True)
    repositories = serializers.ListField(child=serializers.CharField(max_length=255), max_length=100, default=list)
    organisation = serializers.CharField(max_length=255, default="")
    public_url = serializers.CharField(max_length=500, default="", source="address")
    language = serializers.ChoiceField(Instance.Language.choices, required=False)
    webhooks = serializers.BooleanField(default=True)


class ConnectionSerializer(CamelCase):
    webhook_url = serializers.CharField()
    secret = serializers.CharField(source="instance.hook_secret")
    hook_created = serializers.BooleanField()
    test_delivery = serializers.CharField(help_text="arrived, lost, no_server or untested")
    bot = serializers.CharField(source="instance.bot_login")
    repositories = serializers.ListField(child=serializers.CharField())
