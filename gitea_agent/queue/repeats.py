"""A schedule that fails in the same way at each run says so once."""

from gitea_agent.models import Task, TriggerKind
from gitea_agent.states import State


def is_a_known_failure(task: Task) -> bool:
    """Whether a run has had this failure since the last one that worked. A retry that someone asked for is told."""
    if task.way != TriggerKind.SCHEDULE or task.state != State.FAILED or task.sequel or task.effects.exists():
        return False
    runs = Task.objects.filter(conversation=task.conversation_id, way=TriggerKind.SCHEDULE, pk__lt=task.pk)
    worked = runs.filter(state__in=(State.SUCCEEDED, State.SUCCEEDED_WITH_REST_FALLBACK)).order_by("pk")
    since = worked.values_list("pk", flat=True).last() or 0
    return runs.filter(pk__gt=since, state=State.FAILED, error_code=task.error_code).exists()
