"""What an admin can do. REST, the commands and the console all come through ``control``."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from gitea_agent import wake
from gitea_agent.intake import held
from gitea_agent.intake.admission import judge, settle
from gitea_agent.intake.mentions import Command, command_in
from gitea_agent.intake.reasons import budget_in_words, explain
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Control, Delivery, Effect, Repository, Task
from gitea_agent.queue import budgets, holds, stopping
from gitea_agent.queue.entry import conversation_for, follow
from gitea_agent.queue.transitions import TaskChanged, move
from gitea_agent.states import PENDING, RETRYABLE, State
from gitea_agent.triggers import trigger_from
from samovar.core import scopes
from samovar.core.audit import audit, label_of
from samovar.core.errors import Conflict, NotFound, SamovarError
from samovar.core.identity import Caller


class Outcome(NamedTuple):
    """What a control did. One that cannot be carried out raises instead."""

    message: str
    #: The task that it started, or that the same control had started before.
    task: Task | None = None
    changed: bool = True
    #: Its key was used before, and this is the answer of that time.
    repeated: bool = False

    def __str__(self) -> str:
        return f"{_('This request was sent before.')} {self.message}".strip() if self.repeated else self.message


Target = Repository | Task | Delivery
Verb = Callable[[Any, Caller, str], Outcome]

LONGEST_REASON = 1000
LONGEST_KEY = 200


def control(action: str, target: Target, *, by: Caller, reason: str, key: str) -> Outcome:
    """Carry out ``action`` once for each ``key``. Only what changes something is audited."""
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
                outcome = _carry_out(action, target, by, reason)
                record.message, record.task, record.changed = outcome.message, outcome.task, outcome.changed
                record.save(update_fields=["message", "task", "changed"])
    except (TaskChanged, IntegrityError):
        raise Conflict("changed_meanwhile", _("It has just changed."), hint=_("Look again."), retryable=True) from None
    except Failure as spent:
        refusal = spent.explained()
        message = budget_in_words(budgets.name_of(spent)) or refusal.message
        raise Conflict(refusal.code, message, hint=refusal.hint) from None
    finally:
        target.refresh_from_db()  # also after a refusal, whose changes were rolled back
    if (record.action, record.target) != (action, what["target"]):
        raise Conflict("idempotency_conflict", _("That idempotency key was used for another request."))
    return Outcome(record.message, record.task, record.changed, repeated=not is_new)


@transaction.atomic
def _carry_out(action: str, target: Target, by: Caller, reason: str) -> Outcome:
    if not isinstance(target, Task):  # which has its version to tell of a change made meanwhile
        repository_id = target.pk if isinstance(target, Repository) else target.repository_id
        Repository.objects.locked().filter(pk=repository_id or 0).first()
    target.refresh_from_db()
    # First, so that the trail has the cause before its effects.
    audit(f"control.{action}", target, by=by, reason=reason)
    outcome = VERBS[type(target)][action](target, by, reason)
    if not outcome.changed:
        transaction.set_rollback(True)
    return outcome


def applicable(target: Target) -> list[str]:
    """The actions that would change it now."""
    if isinstance(target, Repository):
        return [] if target.replaced_by_id else _OFFERED[Repository.Status(target.status)]
    if isinstance(target, Delivery):
        return list(VERBS[Delivery]) if target.outcome == Delivery.Outcome.HELD else []
    possible = {
        "cancel": stopping.can_cancel(target),
        "abort": stopping.can_abort(target),
        "retry": _can_retry(target),
        "unblock": target.state == State.BLOCKED_WORKSPACE,
        **dict.fromkeys(["release", "reject"], holds.held_push(target).exists()),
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
    message = _("Task %(id)s has the state “%(state)s”.") % {"id": task.pk, "state": task.get_state_display()}
    return Conflict("wrong_state", message, hint=hint)


def _unchanged(why: str, task: Task | None = None) -> Outcome:
    return Outcome(_("Nothing was changed. %(why)s") % {"why": why}, task, changed=False)


def _as_it_is(target: Repository | Task) -> Outcome:
    state = target.get_status_display() if isinstance(target, Repository) else target.get_state_display()
    name = target.name if isinstance(target, Repository) else capfirst(str(target))
    return _unchanged(_("%(name)s is already %(state)s.") % {"name": name, "state": state})


def _pause(repository: Repository, by: Caller, reason: str) -> Outcome:
    """A disabled repository stays so, also through the resume that ends this pause."""
    if repository.status == Repository.Status.PAUSED or repository.paused_while_disabled:
        return _as_it_is(repository)
    if repository.status == Repository.Status.DISABLED:
        _set(repository, paused_while_disabled=True)
        return Outcome(_("%(name)s stays disabled. The next resume only ends this pause.") % {"name": repository})
    _set(repository, status=Repository.Status.PAUSED)
    return Outcome(_("%(name)s is now paused.") % {"name": repository})


def _resume(repository: Repository, by: Caller, reason: str) -> Outcome:
    if repository.replaced_by_id:
        message = _("It was connected twice, and is served as repository %(id)s.") % {"id": repository.replaced_by_id}
        raise Conflict("replaced", message)
    if repository.paused_while_disabled:
        _set(repository, paused_while_disabled=False)
        return Outcome(_("The pause is over, but %(name)s is still disabled. Resume it again.") % {"name": repository})
    if repository.status == Repository.Status.ACTIVE:
        return _as_it_is(repository)
    if repository.status == Repository.Status.DISABLED:
        _set(repository, status=Repository.Status.ACTIVE, connected_at=timezone.now())  # nothing said meanwhile runs
    else:
        _set(repository, status=Repository.Status.ACTIVE)
    wake.run_next()
    return Outcome(_("%(name)s is now active.") % {"name": repository})


def _disable(repository: Repository, by: Caller, reason: str) -> Outcome:
    _set(repository, status=Repository.Status.DISABLED)
    count = sum(stopping.cancel(task, by=by, reason=reason) for task in repository.tasks.filter(state__in=PENDING))
    if repository.status == Repository.Status.DISABLED and not count:
        return _as_it_is(repository)
    return Outcome(_("%(name)s is now disabled. Tasks cancelled: %(count)s.") % {"name": repository, "count": count})


def _set(repository: Repository, **fields: object) -> None:
    Repository.objects.filter(pk=repository.pk).update(**fields)


def _moved(task: Task) -> Outcome:
    return Outcome(_("Task %(id)s is now %(state)s.") % {"id": task.pk, "state": task.get_state_display()})


def _cancel(task: Task, by: Caller, reason: str) -> Outcome:
    if stopping.cancel(task, by=by, reason=reason):
        return _moved(task)
    if task.state == State.CANCELLED:
        return _as_it_is(task)
    raise _wrong_state(task, _("Only a task that is waiting can be cancelled. Abort one that is at work."))


def _abort(task: Task, by: Caller, reason: str) -> Outcome:
    if stopping.stop(task, by=by, reason=reason):
        return _moved(task)
    if task.state in (State.ABORTING, State.ABORTED, State.CANCELLED):
        return _as_it_is(task)
    raise _wrong_state(task, _("A task cannot be aborted once it has ended, or during its first try to publish."))


def _can_retry(task: Task) -> bool:
    if task.state not in RETRYABLE:
        return task.state == State.RETRY_WAIT and task.run_at > timezone.now()
    if task.sequel == Task.Sequel.RELEASE:
        return bool(task.follows and holds.held_push(task.follows).exists())
    return not task.sequels.filter(sequel=Task.Sequel.RETRY).exists()


def _retry(task: Task, by: Caller, reason: str) -> Outcome:
    if task.state == State.RETRY_WAIT:
        if not _can_retry(task):
            return _unchanged(_("The pause of task %(id)s is already over.") % {"id": task.pk})
        move(task, State.RETRY_WAIT, by=by, reason=reason, run_at=timezone.now())
        return Outcome(_("The pause of task %(id)s is over.") % {"id": task.pk})
    if task.state not in RETRYABLE:
        raise _wrong_state(task, _("Only a task that failed or was stopped can be retried."))
    _require_enabled(task.repository)
    if task.sequel == Task.Sequel.RELEASE and (origin := task.follows):
        later = origin.sequels.filter(sequel=Task.Sequel.RELEASE, pk__gt=task.pk).order_by("pk").last()
        return _retried(task, later) if later and not _can_retry(task) else _release(origin, by, reason)
    if later := task.sequels.filter(sequel=Task.Sequel.RETRY).first():
        return _retried(task, later)
    return _queued(follow(task, Task.Sequel.RETRY, f"retry:{task.pk}", by=by))


def _retried(task: Task, later: Task) -> Outcome:
    return _unchanged(_("Task %(id)s was already retried, as task %(new)s.") % {"id": task.pk, "new": later.pk}, later)


def _queued(task: Task) -> Outcome:
    return Outcome(_("Queued task %(id)s.") % {"id": task.pk}, task)


def _unblock(task: Task, by: Caller, reason: str) -> Outcome:
    if task.state != State.BLOCKED_WORKSPACE:
        raise _wrong_state(task, _("Only a task whose workspace is blocked can be unblocked."))
    move(task, State.QUEUED, by=by, reason=reason, unblocked=True, error_code="")
    return _moved(task)


def _nothing_held(task: Task) -> Conflict:
    return Conflict("nothing_held", _("Task %(id)s has no held change.") % {"id": task.pk})


def _release(task: Task, by: Caller, reason: str) -> Outcome:
    _require_enabled(task.repository)
    # Before the push's row, as a comment that rejects it does. In the other order, the two could deadlock.
    Repository.objects.locked().get(pk=task.repository_id)
    if not holds.held_push(task).update(state=Effect.State.RELEASED):
        raise _nothing_held(task)
    work = {name: getattr(task, name) for name in ("target", "commit", "commit_host", "proposal", "diff")}
    earlier = task.sequels.filter(sequel=Task.Sequel.RELEASE).count()
    key = f"release:{task.pk}:{earlier}" if earlier else f"release:{task.pk}"
    return _queued(follow(task, Task.Sequel.RELEASE, key, by=by, reply=notices.say(task.language, "released"), **work))


def _reject(task: Task, by: Caller, reason: str) -> Outcome:
    """The reason is for the audit trail. Everyone who can read the issue would read it there."""
    if task.effects.filter(kind=Effect.Kind.PUSH, state=Effect.State.REJECTED).exists():
        return _unchanged(_("The change of task %(id)s was already rejected.") % {"id": task.pk})
    if not holds.reject(task):
        raise _nothing_held(task)
    return Outcome(_("The change of task %(id)s is rejected. The bot will say so on the issue.") % {"id": task.pk})


def _require_enabled(repository: Repository) -> None:
    if repository.status == Repository.Status.DISABLED:
        raise Conflict(
            "repository_disabled", _("%(name)s is disabled.") % {"name": repository}, hint=_("Resume it first.")
        )


def _require_held(delivery: Delivery) -> Repository:
    if delivery.outcome != Delivery.Outcome.HELD or delivery.repository is None:
        facts = {"id": delivery.pk, "outcome": delivery.get_outcome_display(), "why": explain(delivery)[0]}
        raise Conflict("not_held", (_("Delivery %(id)s is not held, but %(outcome)s. %(why)s") % facts).strip())
    return delivery.repository


def _admit(delivery: Delivery, by: Caller, reason: str) -> Outcome:
    """A refusal rolls the judgement back, so the request stays held."""
    repository = _require_held(delivery)
    _require_enabled(repository)
    trigger = trigger_from(delivery.waiting)
    if command_in(trigger.text, repository.instance.bot_login) in (None, Command.RETRY):
        budgets.admit(conversation_for(repository, trigger.subject.number))
    judge(delivery, repository, trigger, refusal=None)
    if delivery.outcome != Delivery.Outcome.ACCEPTED:
        raise Conflict(delivery.reason, explain(delivery)[0], hint=_("The request is still held."))
    if delivery.task and delivery.detail != Command.REJECT:
        return _queued(delivery.task)
    return Outcome(explain(delivery)[0])


def _dismiss(delivery: Delivery, by: Caller, reason: str) -> Outcome:
    repository = _require_held(delivery)
    is_told = held.tell(repository, trigger_from(delivery.waiting), held.TURNED_DOWN)
    settle(delivery, Delivery.Outcome.REJECTED, Delivery.Reason.DISMISSED, by=by)
    if is_told:
        return Outcome(_("The request is turned down. The bot will say so on the issue."))
    return Outcome(_("The request is turned down. The bot has said that often enough today, and stays silent."))


_OFFERED = {
    Repository.Status.ACTIVE: ["pause", "disable"],
    Repository.Status.PAUSED: ["resume", "disable"],
    Repository.Status.DISABLED: ["resume"],
}
VERBS: dict[type, dict[str, Verb]] = {
    Repository: {"pause": _pause, "resume": _resume, "disable": _disable},
    Task: {
        "cancel": _cancel,
        "abort": _abort,
        "retry": _retry,
        "unblock": _unblock,
        "release": _release,
        "reject": _reject,
    },
    Delivery: {"admit": _admit, "dismiss": _dismiss},
}
DESCRIPTIONS = {
    "pause": gettext_lazy("Start no more tasks. New requests wait in the queue, and running tasks continue."),
    "resume": gettext_lazy("End a pause. If the repository is disabled and not paused, switch it on again."),
    "disable": gettext_lazy("Refuse new requests, and cancel the tasks that have not started."),
    "cancel": gettext_lazy("Cancel a task that has not started, or that waits to try again."),
    "abort": gettext_lazy("Stop a task and its commands. Nothing more is pushed."),
    "retry": gettext_lazy(
        "Run a failed or stopped request again as a new task, or let a task that is waiting to retry start now."
    ),
    "unblock": gettext_lazy("Save the changes that blocked the workspace, and queue the task again."),
    "release": gettext_lazy("Push a change that was held because it touches CI or Samovar configuration."),
    "reject": gettext_lazy("Turn down a held change, and say so on the issue. It is never pushed."),
    "admit": gettext_lazy("Run a request whose sender's rights could not be checked."),
    "dismiss": gettext_lazy("Turn down a held request, and tell its asker."),
}
