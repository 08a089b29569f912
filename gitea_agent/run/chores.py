"""Carrying out the chores that a turn recorded, and saying under the reply what became of each."""

from typing import NamedTuple

from gitea_agent.effects import chores, records
from gitea_agent.effects.chores import Action, Chore
from gitea_agent.forge import issues
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Task
from gitea_agent.queue import dead_ends
from gitea_agent.queue.leases import Lease
from gitea_agent.queue.policy import may_call
from gitea_agent.run.asker import Asker


class Outcome(NamedTuple):
    #: The notice that says why it was not done. Empty if it was.
    obstacle: str = ""
    number: int | str = ""
    url: str = ""


def carry_out(lease: Lease, forge: Forge) -> None:
    """Safe to repeat from any point. A chore that cannot be done never costs the task its reply."""
    task = lease.task
    task.refresh_from_db(fields=["chores"])
    if not task.chores:
        return
    dead_ends.require_none(forge, task)
    asker = Asker(forge, task)
    for chore in chores.chores_of(task):
        lease.confirm()
        effect = records.intend(task, chore.kind, key=chore.key(task))
        if effect.state == Effect.State.INTENDED:
            _conclude(task, asker, effect, chore, _attempt(lease, asker, effect, chore))
        lease.note(effect.body)


def in_words(chore: Chore, language: str) -> str:
    names = notices.codes(sorted(chore.names), most=len(chore.names))
    return notices.say(language, f"chore_{chore.action}", names=names, title=notices.code(chore.title))


def _attempt(lease: Lease, asker: Asker, effect: Effect, chore: Chore) -> Outcome:
    try:
        return (_file if chore.action == Action.FILE else _update)(lease, asker, effect, chore)
    except Failure as failure:
        if failure.retryable and (lease.task.retries < failure.retries or asker.forge.is_down()):
            raise
        dead_ends.require_none(asker.forge, lease.task)
        return Outcome("chore_errors" if failure.retryable else "chore_refused")


def _file(lease: Lease, asker: Asker, effect: Effect, chore: Chore) -> Outcome:
    """Even a first try looks for the issue: an earlier task may have filed it, or the database be from a backup."""
    records.begin(effect)
    if why := asker.obstacle_to_filing():
        return Outcome(why)
    if not (issue := chores.find_filed(asker.forge, effect)):
        if not may_call(lease.task, "gitea.create_issue"):
            return Outcome("chore_denied")
        lease.confirm()
        issue = chores.file(asker.forge, effect, chore)
    return Outcome("", issue.number, issue.html_url)


def _update(lease: Lease, asker: Asker, effect: Effect, chore: Chore) -> Outcome:
    task, forge = lease.task, asker.forge
    issue = issues.details(forge, task.number)
    if left := chores.remainder(forge, effect, chore, issue):
        if why := asker.obstacle_to(chore.action, issue):
            return Outcome(why)
        if not may_call(task, "gitea.update_issue"):
            return Outcome("chore_denied")
        if chores.is_outdated(chore, issue):
            return Outcome("chore_edited")
        lease.confirm()
        chores.update(forge, left, issue)
        # Gitea passes over a label or an assignee that it will not take, and answers as if it had.
        if left.names and chores.unmet(left, issues.details(forge, task.number)):
            return Outcome("chore_not_kept")
    return Outcome("", task.number)


def _conclude(task: Task, asker: Asker, effect: Effect, chore: Chore, outcome: Outcome) -> None:
    """The first verdict stands, with its sentence, whatever a worker that wakes late makes of it."""
    language, what = task.language, in_words(chore, task.language)
    if outcome.obstacle:
        why = notices.say(language, outcome.obstacle, requester=notices.code(asker.lacking))
        state, said = Effect.State.REFUSED, notices.say(language, "chore_not_done", what=what, why=why)
    else:
        notice = "chore_done_at" if outcome.url else "chore_done"
        state, said = Effect.State.CONFIRMED, notices.say(language, notice, what=what, url=outcome.url)
    undecided = Effect.objects.filter(pk=effect.pk, state=Effect.State.INTENDED)
    undecided.update(state=state, body=said, remote_id=str(outcome.number), url=outcome.url)
    effect.refresh_from_db()
