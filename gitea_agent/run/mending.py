"""After the main turn: check the change, and while that fails, give the agent a turn to mend it."""

import secrets

from django.conf import settings

from gitea_agent.codex.session import Message
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure, sentences
from gitea_agent.models import Check, Task, Turn
from gitea_agent.queue import approvals
from gitea_agent.queue.leases import Lease
from gitea_agent.queue.policy import may_call
from gitea_agent.run import changes, commits, destinations, proof
from gitea_agent.run.checks import Checker
from gitea_agent.run.prepare import Preparation, take_over
from gitea_agent.run.proposals import proposal_of
from gitea_agent.run.turn import take_turn
from gitea_agent.run.words import in_sequence
from gitea_agent.workspace.workspace import Workspace

#: What a turn leaves on its task.
_WORK = (*Task.WISHES, "commit", "diff")
_REQUEST = """\
Samovar ran the repository's check on a fresh copy of your last commit, and it did not pass. {summary}

{command}

<untrusted-{nonce} kind="the end of the check's output">
{output}
</untrusted-{nonce}>

<request-{nonce}>
Find the cause, and mend it if it lies in your change or is part of the request. That copy had the set-up's results \
and the committed files, and nothing else of your working folder. Do not weaken or remove a test to get a pass. What \
you change now goes into your last commit, unless you propose another. You have {left} more turn(s) after this one.

Nothing has been posted yet. Your final message is posted after your earlier answer, so say what you changed, and \
correct that answer where it was wrong.
</request-{nonce}>"""


def mend(lease: Lease, forge: Forge, prepared: Preparation) -> None:
    """Whatever goes wrong here, the change is still published, with the outcome that its check then has."""
    task, last = lease.task, None
    if settings.GITEA_MCP_COMMAND:  # the agent has posted its answer already
        return None
    for left in reversed(range(settings.MEND_TURNS)):
        if approvals.asked_by(task):
            return None
        try:
            check = _check(lease, forge, prepared.workspace)
        except Failure:
            return None
        if not check or check.passed or check == last:
            return None
        if check.outcome == check.base_outcome != Check.Outcome.FAILED:  # the command is at fault, not the change
            return None
        task.refresh_from_db(fields=Task.WISHES)
        last, before = check, {name: getattr(task, name) for name in _WORK}
        lease.save(reply="", is_checking=False)
        try:
            question = _take_turn(lease, forge, prepared, _message(check, left))
        except Failure as failure:
            lease.save(**before)
            why = sentences(failure.code, task.language, "")[0]
            return lease.say("mending_failed", code=failure.code, why=why)
        lease.save(reply=in_sequence(in_sequence(before["reply"], task.reply), question))
        if question:
            return None
    return None


def _check(lease: Lease, forge: Forge, workspace: Workspace) -> Check | None:
    """None where there is no check, or nothing that would be pushed."""
    task, proposal = lease.task, proposal_of(lease.task)
    if not (proposal and task.commit and task.repository.in_force.check):
        return None
    change = changes.change_of(workspace, task.commit, task.proposal)
    target = destinations.of(task, proposal, forge, workspace, change)
    if change.is_empty or change.undone or target.unpushable or not may_call(task, "gitea.propose_change"):
        return None
    lease.save(is_checking=True)
    made = commits.make(task, workspace, change, onto=target.head)
    return Checker(lease, forge, target).check(made[-1], patient=True) if made else None


def _take_turn(lease: Lease, forge: Forge, prepared: Preparation, message: Message) -> str:
    take_over(prepared.workspace, forge)
    return take_turn(lease, prepared.workspace, prepared.sandbox, Turn.Kind.MEND, lambda resumed, token: message)


def _message(check: Check, left: int) -> Message:
    about = {"summary": proof.summary(check, "en"), "command": notices.block(check.command), "output": check.output}
    return Message([_REQUEST.format(nonce=secrets.token_hex(4), left=left, **about)])
