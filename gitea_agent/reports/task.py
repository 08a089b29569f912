"""Explaining a task to a person: why it waits, and the chain from its delivery to its comments."""

from typing import Any

from django.conf import settings
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from gitea_agent.messages.failures import CATALOGUE, readers_language, sentences
from gitea_agent.models import Repository, Task
from gitea_agent.queue import approvals, capacity, order
from gitea_agent.reports.cost import usage_of
from gitea_agent.states import ACTIVE, CLAIMABLE, OPEN, State
from samovar.core.audit import label_of
from samovar.core.models import AuditEvent, Worker


def why_waiting(task: Task) -> str:
    """Empty for a task that does not wait."""
    if task.state == State.BLOCKED_WORKSPACE:
        return _("Something other than a turn changed its workspace. An admin must unblock it.")
    if task.state == State.WAITING_USER:
        if task.error_code == approvals.NEEDED:
            return _("A tool call needs an approval. The decision starts the next task, once the budget allows.")
        return _("The agent asked a question. The next mention goes on from here.")
    if task.lease or task.state not in (*CLAIMABLE, State.VERIFYING_REPLY):
        return ""
    if task.run_at > timezone.now():
        return _("It is tried again at %(time)s UTC.") % {"time": f"{task.run_at:%F %T}"}
    if task.joins and task.joins.state in ACTIVE:
        return _("It joins task %(id)s, and runs by itself only if that does not answer it.") % {"id": task.joins_id}
    repository = task.repository
    if repository.status != Repository.Status.ACTIVE:
        return _("The repository is %(status)s.") % {"status": repository.get_status_display()}
    others = repository.tasks.exclude(pk=task.pk).order_by("pk")
    before_it = order.ahead_of(task.pk, automatic=task.is_automatic) | Q(state__in=ACTIVE)
    earlier = others.filter(before_it, conversation=task.conversation_id, state__in=OPEN).first()
    active = list(others.filter(state__in=ACTIVE))
    if ahead := earlier or (active[0] if len(active) >= repository.parallel else None):
        return _("It waits for task %(id)s.") % {"id": ahead.pk}
    if not Worker.objects.alive().filter(queue="turns").exists():
        return _("No worker is running.")
    if settings.MAX_TURNS and Task.objects.filter(state__in=ACTIVE).count() >= settings.MAX_TURNS:
        return _("As many tasks are running as SAMOVAR_MAX_TURNS allows.")
    if capacity.lacks_disk():
        return _("The disk is nearly full, so no task starts.")
    if capacity.lacks_memory():
        return _("It waits until the machine has free memory for it.")
    return _("A worker is about to take it.")


def error_of(task: Task) -> tuple[str, str]:
    """The sentence and the hint that go with the task's error code."""
    if task.error_code not in CATALOGUE:
        return "", ""
    return sentences(task.error_code, readers_language(), task.error_detail)


def audit_events(task: Task) -> list[AuditEvent]:
    return list(AuditEvent.objects.filter(tenant=task.tenant_id, target=label_of(task)).order_by("pk"))


def report_of(task: Task) -> dict[str, Any]:
    return {
        "task": task,
        "usage": usage_of(task),
        "why_waiting": why_waiting(task),
        "deliveries": task.deliveries.order_by("pk"),
        "turns": task.turns.all(),
        "checks": task.checks.all(),
        "effects": task.effects.all(),
        "timeline": audit_events(task),
    }
