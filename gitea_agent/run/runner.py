"""Carrying a claimed task to its next resting state."""

import logging
import time
from contextlib import suppress

from django.conf import settings
from django.db import transaction

from gitea_agent import wake
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Conversation, Effect, Task, Turn
from gitea_agent.queue import approvals, dead_ends, joins
from gitea_agent.queue.leases import Draining, Lease
from gitea_agent.queue.recovery import recover
from gitea_agent.queue.stopping import finish_abort
from gitea_agent.queue.transitions import ANSWERED, TaskChanged, fail, move
from gitea_agent.run import auto_review, chores, red_ci, scheduled
from gitea_agent.run.mending import mend
from gitea_agent.run.prepare import Withdrawn, WorkspaceChanged, await_receipt, prepare, require_unanswered
from gitea_agent.run.prompts import Prompt
from gitea_agent.run.publish import Publisher
from gitea_agent.run.reply import compose, reply
from gitea_agent.run.turn import take_turn
from gitea_agent.states import State
from gitea_agent.workspace import spare, waiting
from gitea_agent.workspace.workspace import Workspace
from samovar.core.lib.outages import DATABASE_OUTAGES
from samovar.logs import log_context

logger = logging.getLogger(__name__)

_NO_ERROR = {"error_code": "", "error_detail": ""}
#: For this long, what was fetched to prepare a task is proof enough that it has met no dead end.
FRESH_SECONDS = 3


def run(task: Task) -> None:
    """An outage of the database ends this with its error: the lease then runs out, and the sweep takes over."""
    lease = Lease(task)
    with lease.kept(), log_context(taskId=task.pk):
        try:
            _attempt(lease)
        except TaskChanged:
            task.refresh_from_db()
            if task.lease == lease.id and task.state == State.ABORTING:
                with suppress(TaskChanged):
                    finish_abort(task)
        logger.info("task %s is %s %s", task.pk, task.state, task.error_code)


def _attempt(lease: Lease) -> None:
    task, forge = lease.task, Forge(lease.task.repository)
    try:
        _advance(lease, forge)
    except Draining:
        recover(task, counted=False)
    except Withdrawn as why:
        say = "" if str(why) == ANSWERED or task.is_auto_review else notices.say(task.language, "cancelled")
        move(task, State.CANCELLED, reason=str(why), say=say, **_NO_ERROR)
    except WorkspaceChanged:
        say = notices.say(task.language, "blocked", task=task.pk)
        move(task, State.BLOCKED_WORKSPACE, say=say, error_code="blocked_workspace")
    except Failure as failure:
        by_gitea = failure.code.startswith("gitea_")
        in_an_outage = by_gitea and failure.retryable and forge.is_down()
        if by_gitea and not in_an_outage:
            dead_ends.require_none(forge, task)
        fail(task, failure, in_an_outage=in_an_outage, answer=_untried_answer(task))
    except (TaskChanged, *DATABASE_OUTAGES):
        raise
    except Exception as error:
        lease.confirm()  # an error that comes of having lost the task is none
        logger.exception("task %s met an unexpected error", task.pk)
        fail(task, Failure("workspace_error" if isinstance(error, OSError) else "internal_error", repr(error)))


def _untried_answer(task: Task) -> str:
    """One that was tried may be the very text that Gitea, or a firewall, turns away."""
    if task.state != State.VERIFYING_REPLY or task.effects.filter(kind=Effect.Kind.REPLY).exists():
        return ""
    return compose(task, task.reply)


def _advance(lease: Lease, forge: Forge) -> None:
    task, fresh_until = lease.task, 0.0
    if from_the_start := task.state == State.PREPARING:
        if not task.trigger.get("owner_id"):
            lease.save(trigger=task.trigger | {"owner_id": forge.repo.owner_id})
        if task.sequel == Task.Sequel.RELEASE:
            await_receipt(lease, forge)
            require_unanswered(forge, task, forge.comments(task.number))
            move(task, State.VERIFYING_REPLY, **_NO_ERROR)
        else:
            fresh_until = time.monotonic() + FRESH_SECONDS
            with dead_ends.watched(task):
                _work(lease, forge)
    if task.state == State.VERIFYING_REPLY and task.is_auto_review:
        auto_review.publish(lease, forge)
    if task.state == State.VERIFYING_REPLY:
        if (task.commit or task.review) and time.monotonic() > fresh_until:
            dead_ends.require_none(forge, task)
        with waiting.watched_by(lease.check):
            Publisher(lease, forge).publish()
        chores.carry_out(lease, forge)
        outcome = reply(lease, forge, checked=from_the_start)
        with transaction.atomic():
            move(task, outcome, error_code=outcome if outcome == State.FAILED_REPLY else "", error_detail="")
            joins.close_answered(task)
    if spare.is_wanted(Workspace.of(task.conversation)):
        wake.stock_spare(task.repository_id)


def _work(lease: Lease, forge: Forge) -> None:
    task = lease.task
    red_ci.begin(lease, forge)
    was_here = task.conversation.host == settings.HOST_ID
    Conversation.objects.filter(pk=task.conversation_id).update(host=settings.HOST_ID)
    task.conversation.host = settings.HOST_ID
    # What a turn that was cut off asked for is void: this one may leave other files.
    left = (*Task.WISHES, "last_message", "commit", "commit_host", "notes", "is_checking")
    lease.save(**{name: getattr(Task(), name) for name in left})
    await_receipt(lease, forge)
    with waiting.watched_by(lease.check):
        prepared = prepare(lease, forge, was_here=was_here)
    lease.check()
    if task.is_auto_review:
        auto_review.work(lease, forge, prepared)
        return
    move(task, State.RUNNING, **_NO_ERROR)
    question = take_turn(
        lease,
        prepared.workspace,
        prepared.sandbox,
        Turn.Kind.MAIN,
        lambda resumed, token: Prompt(task, prepared, resumed=resumed, token=token).message(),
    )
    if not question:
        mend(lease, forge, prepared)
    words = "\n\n".join(filter(None, [task.reply, question]))
    if asked := list(approvals.asked_by(task)):
        calls = notices.codes(each.capability for each in asked)
        say = "\n\n".join([notices.say(task.language, "approval", calls=calls), compose(task, words)])
        with transaction.atomic():
            move(task, State.WAITING_USER, say=say.strip(), error_code=approvals.NEEDED)
            joins.close_answered(task)
            wake.resume_decided()
    elif question:
        bot = task.repository.instance.bot_login
        move(
            task,
            State.WAITING_USER,
            say=notices.say(task.language, "question", question=compose(task, words), bot=bot),
        )
    else:
        scheduled.drop_scratch_files(lease)
        move(task, State.VERIFYING_REPLY, retries=0)
