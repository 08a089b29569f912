"""What a task's page tells: its timeline, its steps and its diff."""

from datetime import datetime
from typing import Any, NamedTuple

from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from gitea_agent.admin.controls import WORDING
from gitea_agent.admin.wording import tone_of
from gitea_agent.effects.chores import chores_of
from gitea_agent.messages.failures import CATALOGUE, readers_language, sentences
from gitea_agent.models import Delivery, Effect, Step, Task
from gitea_agent.reports.delivery import event_of
from gitea_agent.reports.task import audit_events
from gitea_agent.run.chores import in_words
from gitea_agent.states import OPEN, State
from samovar.core.models import AuditEvent

MOST_STEPS = 300

_ACTIONS = {
    **{f"task.{state}": state.label for state in State},
    **{f"control.{action}": wording.label for action, wording in WORDING.items()},
    "task.setup_ran": _("set-up ran"),
    "task.setup_cached": _("set-up reused"),
    "task.transcript_removed": _("transcript removed"),
    "comment.refused": _("Gitea refused a comment"),
}
_EFFECTS: dict[str, Any] = {
    Effect.Kind.RECEIPT: _("receipt"),
    Effect.Kind.NOTICE: _("notice"),
    Effect.Kind.ENDING: _("final comment"),
    Effect.Kind.PUSH: _("push"),
    Effect.Kind.PULL_REQUEST: _("pull request"),
    Effect.Kind.STATUS: _("commit status"),
    Effect.Kind.DESCRIPTION: _("edit of the pull request"),
    Effect.Kind.REVIEW: _("review"),
    Effect.Kind.SUMMARY: _("review summary"),
    Effect.Kind.ATTACHMENT: _("attached patch"),
    Effect.Kind.NEW_ISSUE: _("new issue"),
    Effect.Kind.ISSUE_UPDATE: _("issue update"),
    Effect.Kind.REPLY: _("reply"),
    Effect.Kind.REPLY_RETRY: _("reply, again"),
    Effect.Kind.FALLBACK: _("fallback reply"),
}
_FATES: dict[str, tuple[Any, str]] = {
    Effect.State.INTENDED: (_("not yet on Gitea"), "info"),
    Effect.State.CONFIRMED: (_("on Gitea"), "good"),
    Effect.State.MISSING: (_("Gitea lost it"), "bad"),
    Effect.State.REFUSED: (_("Gitea refused it"), "bad"),
    Effect.State.HELD: (_("held for an admin"), "wary"),
    Effect.State.RELEASED: (_("released"), "plain"),
    Effect.State.REJECTED: (_("rejected"), "bad"),
}
#: The reasons that Samovar itself records. Any other was typed by a person.
_REASONS: dict[str, Any] = {
    **dict(Delivery.Reason.choices),
    "stop": _("the command “stop”"),
    "retry": _("the command “retry”"),
    "the mention was deleted": _("the mention was deleted"),
    "the issue was closed": _("the issue was closed"),
    "a newer commit is reviewed": _("a newer commit is reviewed"),
}
_ACTORS: dict[str, Any] = {"gitea": _("%(name)s on Gitea"), "token": _("the token %(name)s"), "user": "%(name)s"}
_MARKS = {"diff ": "g-file", "+++": "c-subtle", "---": "c-subtle", "@@": "c-info", "+": "g-added", "-": "g-removed"}


class Moment(NamedTuple):
    time: datetime
    title: Any
    tone: str
    detail: Any = ""
    url: str = ""
    code: str = ""


def timeline(task: Task) -> list[Moment]:
    moments = [
        *map(_of_delivery, task.deliveries.order_by("pk")),
        *map(_of_event, audit_events(task)),
        *map(_of_effect, task.effects.defer("body")),
    ]
    return sorted(moments, key=lambda moment: moment.time)


def _of_delivery(delivery: Delivery) -> Moment:
    url = reverse("admin:gitea_agent_delivery_change", args=[delivery.pk])
    return Moment(
        delivery.created_at, _("delivery"), "plain", f"{event_of(delivery)} · {delivery.get_outcome_display()}", url
    )


def _of_event(event: AuditEvent) -> Moment:
    code = event.error_code
    error = sentences(code, readers_language(), "")[0] if code in CATALOGUE else ""
    said = [_actor(event.actor), error, str(_REASONS.get(event.reason, event.reason))]
    tone = tone_of(event.action.removeprefix("task."))
    if event.action not in _ACTIONS:
        code = f"{event.action} {code}".strip()
    title = _ACTIONS.get(event.action, _("another kind of event"))
    return Moment(event.created_at, title, tone, " · ".join(filter(None, said)), code=code)


def _actor(actor: str) -> str:
    kind, _colon, name = actor.partition(":")
    if kind in _ACTORS:
        return _ACTORS[kind] % {"name": name}
    return "" if actor == "system" else actor


def _of_effect(effect: Effect) -> Moment:
    fate, tone = _FATES.get(effect.state, (effect.state, "plain"))
    if effect.kind in Effect.CHORES and effect.state == Effect.State.REFUSED:  # Samovar may have, not Gitea
        fate = _("not carried out")
    return Moment(effect.created_at, _EFFECTS.get(effect.kind, effect.kind), tone, fate, effect.url)


def chores(task: Task) -> list[dict[str, Any]]:
    """What the agent asked for, and what became of it."""
    effects = {effect.key: effect for effect in task.effects.filter(kind__in=Effect.CHORES)}
    rows = []
    for chore in chores_of(task):
        effect = effects.get(chore.key(task)) or Effect()
        row = {"what": in_words(chore, readers_language()), "text": chore.body, "url": effect.url}
        if effect.state == Effect.State.REFUSED or (effect.state == Effect.State.INTENDED and task.state not in OPEN):
            rows.append(row | {"fate": _("not carried out"), "tone": "wary", "why": effect.body})
        else:
            rows.append(row | dict(zip(("fate", "tone"), _FATES[effect.state], strict=True)))
    return rows


def steps(task: Task, *, after: int) -> tuple[list[Step], bool]:
    """The newest of those that the reader has not seen, oldest first, and whether some were left out."""
    found: list[Any] = list(Step.objects.filter(turn__task=task, pk__gt=after).order_by("-pk")[: MOST_STEPS + 1])
    for step in found:
        step.lines = diff_lines(step.text) if step.kind == "edit" else None
    return found[:MOST_STEPS][::-1], len(found) > MOST_STEPS


def diff_lines(diff: str) -> list[tuple[str, str]]:
    """Each line, with its CSS class."""
    lines = diff.removesuffix("\n").split("\n") if diff else []
    return [(next((style for mark, style in _MARKS.items() if line.startswith(mark)), ""), line) for line in lines]
