"""Keeping the record of the bot's own pull requests. Both functions are safe to repeat, and ask Gitea nothing."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from gitea_agent.models import BotPull, Charge, Task

#: It may have been closed before it had a row, as when a worker died in between. One look settles that.
FIRST_LOOK_AFTER = timedelta(minutes=5)


@transaction.atomic
def opened(task: Task, number: int, head: str) -> None:
    """The task has opened this pull request, with ``head`` as its last commit."""
    charges = Charge.objects.filter(turn__task__conversation=task.conversation_id)  # a release has none of its own
    latest = charges.order_by("-pk").values_list("model", flat=True).first()
    pull, _ = BotPull.objects.update_or_create(
        repository_id=task.repository_id,
        number=number,
        defaults={"head": head},
        create_defaults={
            "tenant_id": task.tenant_id,
            "conversation_id": task.conversation_id,
            "model": latest or "",
            "first_head": head,
            "head": head,
            "look_at": timezone.now() + FIRST_LOOK_AFTER,
        },
    )
    for task_id in [task.pk, *_led_up_to(task)]:
        pull.charge(task_id)


@transaction.atomic
def pushed(task: Task, number: int, head: str) -> None:
    """The task has pushed ``head`` to this pull request. If that is somebody else's, nothing is recorded."""
    if pull := BotPull.objects.filter(repository=task.repository_id, number=number).first():
        BotPull.objects.filter(pk=pull.pk).update(head=head, ci_look_at=timezone.now(), ci_poll_at=timezone.now())
        pull.charge(task.pk)


def _led_up_to(task: Task) -> list[int]:
    """The earlier tasks on its issue, and those that it follows, unless they count for another pull request."""
    uncounted = Task.objects.filter(conversation=task.conversation_id, pk__lt=task.pk, pull_costs=None)
    followed = []
    while task.follows:
        task = task.follows
        followed.append(task.pk)
    return list(uncounted.filter(Q(is_pull=False) | Q(pk__in=followed)).values_list("pk", flat=True))
