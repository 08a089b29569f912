"""What is different about the run of a schedule."""

import re

from gitea_agent.forge.repository import Forge
from gitea_agent.intake.schedule_owners import require_rights
from gitea_agent.messages import notices
from gitea_agent.models import Effect, Task, TriggerKind
from gitea_agent.queue.leases import Lease
from gitea_agent.queue.transitions import TaskChanged, move
from gitea_agent.states import State
from gitea_agent.triggers import trigger_from

NOTHING = "NOTHING_TO_DO"
ASKS = (
    "set up a schedule, whose standing issue is {it}. This is one of its runs, and nobody is waiting for it. "
    "If you are on the branch of an earlier run's pull request, bring that up to date instead of opening another. "
    f"If there is nothing to change and nothing new to report, post nothing, and answer only {NOTHING}. "
    "The schedule asks:"
)
#: Models dress it up, or give their reason first.
_SAYS_NOTHING = re.compile(rf"\A\W*{NOTHING}\b|\b{NOTHING}\W*\Z")


def require_standing(forge: Forge, task: Task) -> None:
    """A run may have waited long. One that somebody retries or releases is theirs to answer for."""
    if task.way != TriggerKind.SCHEDULE or task.sequel:
        return
    if not task.repository.schedules.filter(name=task.schedule, changed_at__lte=task.created_at).exists():
        move(task, State.CANCELLED, reason="its schedule was changed or removed")
        raise TaskChanged(task.pk)
    require_rights(forge, trigger_from(task.trigger).sender)


def drop_scratch_files(lease: Lease) -> None:
    """What a run leaves unproposed, while it says that there is nothing to do, is no change."""
    task = lease.task
    if task.way == TriggerKind.SCHEDULE and not task.proposal and _SAYS_NOTHING.search(task.reply or task.last_message):
        lease.save(commit="", diff="")


def stays_silent(lease: Lease) -> bool:
    """Whether it has done nothing, and has nothing to say that the last comment did not."""
    task = lease.task
    if task.way != TriggerKind.SCHEDULE:
        return False
    says_nothing = bool(_SAYS_NOTHING.search(task.reply or task.last_message))
    if task.sequel or task.diff or task.review or task.effects.exists():
        if says_nothing:
            lease.save(reply=notices.say(task.language, "schedule_ran"))
        return False
    answers = Effect.objects.filter(task__conversation=task.conversation_id, state=Effect.State.CONFIRMED)
    last = answers.filter(kind__in=(Effect.Kind.REPLY, Effect.Kind.ENDING)).values_list("kind", "task__reply").last()
    return says_nothing or (bool(task.reply) and last == (Effect.Kind.REPLY, task.reply))
