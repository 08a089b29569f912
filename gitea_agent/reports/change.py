"""What became of a task's change. A task succeeds by answering, so its state does not tell."""

from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, TextChoices
from django.utils.translation import gettext_lazy as _

from gitea_agent.models import Effect, Task
from gitea_agent.states import OPEN, State

_ANSWERED = (State.SUCCEEDED, State.SUCCEEDED_WITH_REST_FALLBACK)


class Fate(TextChoices):
    PUSHED = "pushed", _("change pushed")
    HELD = "held", _("change held")
    RELEASED = "released", _("change released")
    REJECTED = "rejected", _("change rejected")
    UNPUSHED = "unpushed", _("change not pushed")


_OF_A_PUSH: dict[str, Fate] = {
    Effect.State.CONFIRMED: Fate.PUSHED,
    Effect.State.HELD: Fate.HELD,
    Effect.State.REJECTED: Fate.REJECTED,
    Effect.State.REFUSED: Fate.UNPUSHED,
}
_SENTENCES = {
    Fate.HELD: _("Its change touches CI or Samovar configuration, and waits for an admin to release or reject it."),
    Fate.RELEASED: _("An admin released its change to a later task, which tells what became of it."),
    Fate.REJECTED: _("An admin rejected its change, so nothing was pushed."),
    Fate.UNPUSHED: _("Its change was not pushed."),
}


def with_fates(tasks: QuerySet[Task]) -> QuerySet[Task]:
    """For a list: ``fate_of`` makes no query for these."""
    own = Effect.objects.filter(task=OuterRef("pk"))
    releases = Task.objects.filter(follows=OuterRef("pk"), sequel=Task.Sequel.RELEASE).order_by("-pk")
    its_push = Subquery(own.filter(kind=Effect.Kind.PUSH).values("state")[:1])
    patch = Exists(own.filter(kind=Effect.Kind.ATTACHMENT))  # it outlasts the diff, which goes with the transcript
    return tasks.annotate(
        push_state=its_push,
        release_state=Subquery(releases.values("state")[:1]),
        release_push_state=Subquery(releases.annotate(pushed=its_push).values("pushed")[:1]),
        has_change=Q(sequel=Task.Sequel.RELEASE) | (~Q(commit="") & ~Q(diff="")) | Q(patch),
    )


def fate_of(task: Task) -> Fate | None:
    """None for a task that made no change, or has not come to publishing it."""
    row: Any = task if hasattr(task, "push_state") else with_fates(Task.objects.only("state")).get(pk=task.pk)
    if row.push_state == Effect.State.RELEASED:
        if row.release_push_state in (Effect.State.CONFIRMED, Effect.State.REJECTED):
            return _OF_A_PUSH[row.release_push_state]
        goes_on = row.release_state in OPEN or row.release_push_state in (Effect.State.HELD, Effect.State.RELEASED)
        return Fate.RELEASED if goes_on else Fate.UNPUSHED
    if row.push_state in _OF_A_PUSH:
        return _OF_A_PUSH[row.push_state]
    return Fate.UNPUSHED if row.has_change and row.state in _ANSWERED else None


def shortfall(task: Task) -> Fate | None:
    """The fate of its change, if its state alone would pass for a success."""
    fate = fate_of(task) if task.state in _ANSWERED else None
    return None if fate == Fate.PUSHED else fate


def shortfall_in_words(task: Task) -> str:
    return str(_SENTENCES[fate]) if (fate := shortfall(task)) else ""
