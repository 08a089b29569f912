"""What an admin can do. REST, the commands and the console all come through ``control``."""

from collections.abc import Callable
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from gitea_agent import wake
from gitea_agent.intake.admission import judge, settle
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Control, Delivery, Effect, Repository, Task
from gitea_agent.queue import stopping
from gitea_agent.queue.entry import follow
from gitea_agent.queue.transitions import TaskChanged, move
from gitea_agent.states import PENDING, RETRYABLE, State
from gitea_agent.triggers import trigger_from
from samovar.core import scopes
from samovar.core.audit import audit, label_of
from samovar.core.errors import Conflict, NotFound, SamovarError
from samovar.core.identity import Caller

Target = Repository | Task | Delivery
Verb = Callable[[Any, Caller, str], Task | None]

LONGEST_REASON = 1000
LONGEST_KEY = 200


def control(action: str, target: Target, *, by: Caller, reason: str, key: str) -> Task | None:
    """Carry out ``action`` once for each ``key``, and return the task that it started, if it started one."""
    by.require(scopes.ADMIN)
    if target.tenant_id != by.tenant_id or action not in VERBS[type(target)]:
        raise NotFound("not_found", _("There is no such thing to act on."))
    reason = _required(reason, "reason", LONGEST_REASON)
    request = {"tenant_id": by.tenant_id, "key": f"admin:{_required(key, 'idempotency key', LONGEST_KEY)}"}
    what = {"action": action, "target": label_of(target)}
    try:
        with transaction.atomic():
            record, is_new = Control.objects.get_or_create(**request, defaults=what)
            if is_new:
                target.refresh_from_db()
                audit(f"control.{action}", target, by=by, reason=reason)
                record.task = VERBS[type(target)][action](target, by, reason)
                record.save(update_fields=["task"])
    except (TaskChanged, IntegrityError):
        raise Conflict("changed_meanwhile", _("It has just changed."), hint=_("Look again."), retryable=True) from None
    except Failure as spent:
        refusal = spent.explained()
        raise Conflict(refusal.code, refusal.message, hint=refusal.hint) from None
    if (record.action, record.target) != (action, what["target"]):
        raise Conflict("idempotency_conflict", _("That idempotency key was used for another request."))
    target.refresh_from_db()
    return record.task


def applicable(target: Target) -> list[str]:
    """The actions that would change it now."""
    if isinstance(target, Repository):
        return [] if target.replaced_by_id else _OFFERED[Repository.Status(target.status)]
    if isinstance(target, Delivery):
        return list(VERBS[Delivery]) if target.outcome == Delivery.Outcome.HELD else []
    possible = {
        "cancel": stopping.can_cancel(target),
        "abort": stopping.can_abort(target),
        "retry": target.state in (*RETRYABLE, State.RETRY_WAIT),
        "unblock": target.state == State.BLOCKED_WORKSPACE,
        "release": _held_push(target).exists(),
    }
    return [action for action, applies in possible.items() if applies]


def state_of(target: Target) -> str:
    if isinstance(target, Repository):
        return target.status
    return target.outcome if isinstance(target, Delivery) else target.state


def _required(value: str, name: str, longest: int) -> str:
    if not 0 < len(value.strip()) <= longest or "\0" in value:
        raise SamovarError("invalid_argument", f"The {name} must have 1 to {longest} characters.")
    return value.strip()


def _wrong_state(task: Task, hint: str) -> Conflict:
    message = _("Task %(id)s is %(state)s.") % {"id": task.pk, "state": task.state}
    return Conflict("wrong_state", message, hint=hint)


def _pause(repository: Repository, by: Caller, reason: str) -> None:
    """A disabled repository stays so, also through the resume that ends this pause."""
    if repository.status == Repository.Status.DISABLED:
        _set(repository, paused_while_disabled=True)
    else:
        _set(repository, status=Repository.Status.PAUSED)


def _resume(repository: Repository, by: Caller, reason: str) -> None:
    if repository.replaced_by_id:
        message = _("It was connected twice, and is served as repository %(id)s.") % {"id": repository.replaced_by_id}
        raise Conflict("replaced", message)
    if repository.paused_while_disabled:
        _set(repository, paused_while_disabled=False)
    elif repository.status == Repository.Status.DISABLED:
        _set(repository, status=Repository.Status.ACTIVE, connected_at=timezone.now())  # nothing said meanwhile runs
    else:
        _set(repository, status=Repository.Status.ACTIVE)
    wake.run_next()


def _disable(repository: Repository, by: Caller, reason: str) -> None:
    _set(repository, status=Repository.Status.DISABLED)
    for task in repository.tasks.filter(state__in=PENDING):
        stopping.cancel(task, by=by, reason=reason)


def _set(repository: Repository, **fields: object) -> None:
    Repository.objects.filter(pk=repository.pk).update(**fields)


def _cancel(task: Task, by: Caller, reason: str) -> None:
    if not stopping.cancel(task, by=by, reason=reason) and task.state != State.CANCELLED:
        raise _wrong_state(task, _("Only a task that is waiting can be cancelled. Abort one that is at work."))


def _abort(task: Task, by: Caller, reason: str) -> None:
    stopped = (State.ABORTING, State.ABORTED, State.CANCELLED)
    if not stopping.stop(task, by=by, reason=reason) and task.state not in stopped:
        raise _wrong_state(task, _("A task cannot be aborted once it has ended, or during its first try to publish."))


def _retry(task: Task, by: Caller, reason: str) -> Task | None:
    if task.state == State.RETRY_WAIT:
        move(task, State.RETRY_WAIT, by=by, reason=reason, run_at=timezone.now())
        return None
    if task.state not in RETRYABLE:
        raise _wrong_state(task, _("Only a task that failed or was stopped can be retried."))
    _require_enabled(task)
    return task.sequels.filter(sequel=Task.Sequel.RETRY).first() or follow(
        task, Task.Sequel.RETRY, f"retry:{task.pk}", by=by
    )


def _unblock(task: Task, by: Caller, reason: str) -> None:
    if task.state != State.BLOCKED_WORKSPACE:
        raise _wrong_state(task, _("Only a task in blocked_workspace can be unblocked."))
    move(task, State.QUEUED, by=by, reason=reason, unblocked=True, error_code="")


def _held_push(task: Task) -> Any:
    return task.effects.filter(kind=Effect.Kind.PUSH, state=Effect.State.HELD)


def _release(task: Task, by: Caller, reason: str) -> Task:
    _require_enabled(task)
    if not _held_push(task).update(state=Effect.State.RELEASED):
        raise Conflict("nothing_held", _("Task %(id)s has no held change.") % {"id": task.pk})
    work = {name: getattr(task, name) for name in ("target", "commit", "commit_host", "proposal", "diff")}
    earlier = task.sequels.filter(sequel=Task.Sequel.RELEASE).count()
    key = f"release:{task.pk}:{earlier}" if earlier else f"release:{task.pk}"
    return follow(task, Task.Sequel.RELEASE, key, by=by, reply=notices.say(task.language, "released"), **work)


def _require_enabled(task: Task) -> None:
    if task.repository.status == Repository.Status.DISABLED:
        raise Conflict(
            "repository_disabled", _("%(name)s is disabled.") % {"name": task.repository}, hint=_("Resume it first.")
        )


def _require_held(delivery: Delivery) -> Repository:
    if delivery.outcome != Delivery.Outcome.HELD or delivery.repository is None:
        raise Conflict("not_held", _("Delivery %(id)s is not held.") % {"id": delivery.pk})
    return delivery.repository


def _admit(delivery: Delivery, by: Caller, reason: str) -> Task | None:
    judge(delivery, _require_held(delivery), trigger_from(delivery.waiting), refusal=None)
    return delivery.task


def _dismiss(delivery: Delivery, by: Caller, reason: str) -> None:
    _require_held(delivery)
    settle(delivery, Delivery.Outcome.REJECTED, Delivery.Reason.DISMISSED, by=by)


_OFFERED = {
    Repository.Status.ACTIVE: ["pause", "disable"],
    Repository.Status.PAUSED: ["resume", "disable"],
    Repository.Status.DISABLED: ["resume"],
}
VERBS: dict[type, dict[str, Verb]] = {
    Repository: {"pause": _pause, "resume": _resume, "disable": _disable},
    Task: {"cancel": _cancel, "abort": _abort, "retry": _retry, "unblock": _unblock, "release": _release},
    Delivery: {"admit": _admit, "dismiss": _dismiss},
}
DESCRIPTIONS = {
    "pause": gettext_lazy("Start no more tasks. Requests still queue, and what runs goes on."),
    "resume": gettext_lazy("End a pause. If there is none, switch a disabled repository on again."),
    "disable": gettext_lazy("Take no more requests, and cancel those that have not started."),
    "cancel": gettext_lazy("Cancel a task that has not started, or that waits to try again."),
    "abort": gettext_lazy("Stop a task and its commands. Nothing more is pushed."),
    "retry": gettext_lazy("Run a failed or stopped request again, as a new task; or end a task's pause."),
    "unblock": gettext_lazy("Save the changes that blocked the workspace, and queue the task again."),
    "release": gettext_lazy("Push a change that was held because it touches CI or Samovar configuration."),
    "admit": gettext_lazy("Run a request whose sender's rights could not be checked."),
    "dismiss": gettext_lazy("Turn down a held request."),
}
