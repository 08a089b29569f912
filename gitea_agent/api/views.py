from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from gitea_agent import controls
from gitea_agent.api import serializers
from gitea_agent.api.schedules import ScheduleSerializer
from gitea_agent.models import Delivery, Instance, Repository, Step, Task, TenantBudget
from gitea_agent.reports.change import with_fates
from gitea_agent.reports.cost import spent_today
from gitea_agent.reports.schedules import schedules_of
from gitea_agent.reports.search import search
from gitea_agent.reports.task import report_of
from gitea_agent.repositories import settings
from gitea_agent.repositories.connect import connect
from samovar.core import scopes
from samovar.core.api.base import TenantViewSet, validated


def control_route(name: str) -> Callable[..., Response]:
    def route(self: TenantViewSet, request: Request, pk: str) -> Response:
        target, header = self.get_object(), request.headers.get("Idempotency-Key")
        data = {"idempotencyKey": header, **request.data} if header and isinstance(request.data, dict) else request.data
        given = validated(serializers.ControlSerializer, data)
        outcome = controls.control(name, target, by=self.caller, reason=given["reason"], key=given["idempotency_key"])
        return Response(serializers.OutcomeSerializer.of(outcome, target).data)

    route.__name__, route.__doc__ = name, str(controls.DESCRIPTIONS[name])
    described = extend_schema(request=serializers.ControlSerializer, responses=serializers.OutcomeSerializer)
    return described(action(detail=True, methods=["post"], filter_backends=[])(route))


class Readable(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet):
    #: For one row, if that shows more than a list does.
    detail_serializer_class: Any = None

    def get_serializer_class(self) -> Any:
        return (self.action == "retrieve" and self.detail_serializer_class) or self.serializer_class


class Searchable(filters.FilterSet):
    q = filters.CharFilter(method="search", label="#12, task 7, a link, or words in the newest 5,000 rows.")

    def search(self, rows: QuerySet, name: str, term: str) -> QuerySet:
        return search(rows, term, tenant_id=self.request.auth.tenant_id)


class TaskFilter(Searchable):
    repository = filters.CharFilter("repository__name", "iexact")

    class Meta:
        model = Task
        fields = ["state", "number"]


class TaskViewSet(Readable):
    """Requests to the bot, newest first."""

    queryset = with_fates(Task.objects.select_related("repository", "conversation").defer("context", "diff", "trigger"))
    serializer_class = serializers.TaskSerializer
    filterset_class = TaskFilter

    cancel = control_route("cancel")
    abort = control_route("abort")
    retry = control_route("retry")
    unblock = control_route("unblock")
    release = control_route("release")
    reject = control_route("reject")

    @extend_schema(responses=serializers.ReportSerializer)
    @action(detail=True, filter_backends=[])
    def report(self, request: Request, pk: str) -> Response:
        """The chain of delivery, task, thread, turn and comment."""
        return Response(serializers.ReportSerializer(report_of(self.get_object())).data)

    @extend_schema(responses=serializers.StepSerializer(many=True))
    @action(detail=True, filter_backends=[])
    def steps(self, request: Request, pk: str) -> Response:
        """The messages, commands and edits of the task's turns, newest first."""
        page = self.paginate_queryset(Step.objects.filter(turn__task=self.get_object()))
        return self.get_paginated_response(serializers.StepSerializer(page, many=True).data)


class DeliveryFilter(Searchable):
    repository = filters.CharFilter("repository_name", "iexact")

    class Meta:
        model = Delivery
        fields = ["outcome", "number"]


class DeliveryViewSet(Readable):
    """What came from Gitea, and why it did or did not start a task."""

    queryset = Delivery.objects.all()
    serializer_class = serializers.DeliverySerializer
    detail_serializer_class = serializers.DeliveryDetailSerializer
    filterset_class = DeliveryFilter

    admit = control_route("admit")
    dismiss = control_route("dismiss")


class RepositoryViewSet(Readable):
    """Connected repositories. Their set-up, paths, domains and environment are the operator's to change."""

    queryset = Repository.objects.select_related("profile")
    serializer_class = serializers.RepositorySerializer

    pause = control_route("pause")
    resume = control_route("resume")
    disable = control_route("disable")

    def partial_update(self, request: Request, pk: str) -> Response:
        repository = self.get_object()
        changes = validated(self.serializer_class, request.data, partial=True, context=self.get_serializer_context())
        settings.configure(repository, changes, by=self.caller)
        return Response(self.get_serializer(repository).data)

    @extend_schema(responses=ScheduleSerializer(many=True))
    @action(detail=True, filter_backends=[], pagination_class=None)
    def schedules(self, request: Request, pk: str) -> Response:
        """The schedules of the repository's file, each with its next run, its owner and its state."""
        return Response(ScheduleSerializer(schedules_of(self.get_object()), many=True).data)

    @extend_schema(responses=serializers.SpendingSerializer)
    @action(detail=True, filter_backends=[])
    def spending(self, request: Request, pk: str) -> Response:
        """What the repository has used today, as its daily budgets count it."""
        return Response(serializers.SpendingSerializer(spent_today(self.get_object())).data)

    @extend_schema(request=serializers.ConnectSerializer, responses=serializers.ConnectionSerializer)
    @action(detail=False, methods=["post"])
    def connect(self, request: Request) -> Response:
        """Connect repositories of a Gitea. For the operator."""
        connection = connect(**validated(serializers.ConnectSerializer, request.data), by=self.caller)
        return Response(serializers.ConnectionSerializer(connection).data)

    @extend_schema(request=serializers.BudgetSerializer, responses=serializers.BudgetSerializer)
    @action(detail=False, methods=["get", "patch"], pagination_class=None)
    def budget(self, request: Request) -> Response:
        """The caps on all of the tenant's repositories together. Only the operator changes them."""
        if request.method == "PATCH":
            settings.set_tenant_budget(validated(serializers.BudgetSerializer, request.data), by=self.caller)
        budget = TenantBudget.objects.filter(tenant=self.caller.tenant_id).first() or TenantBudget()
        return Response(serializers.BudgetSerializer(budget).data)


class ServerViewSet(Readable):
    """Connected Gitea servers, each with its webhook. For the operator."""

    read_scope = scopes.OPERATOR
    queryset = Instance.objects.all()
    serializer_class = serializers.ServerSerializer
    detail_serializer_class = serializers.ServerDetailSerializer


router = SimpleRouter()
router.register("servers", ServerViewSet)
router.register("tasks", TaskViewSet)
router.register("deliveries", DeliveryViewSet)
router.register("repositories", RepositoryViewSet)
