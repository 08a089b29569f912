"""What a task's receipt says. A worker only records its progress here, and ``receipt_edits`` takes it to Gitea."""

import re
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from gitea_agent.codex.events import PlanStep
from gitea_agent.effects import outbox
from gitea_agent.messages import notices
from gitea_agent.messages.sanitize import ZERO_WIDTH_SPACE, safe_comment
from gitea_agent.models import LiveReceipt, Repository, Task
from gitea_agent.queue import order
from gitea_agent.states import ACTIVE, FINAL, OPEN, State
from samovar.core.masking import mask
from samovar.core.text import storable

MOST_STEPS = 20
LONGEST_STEP = 160
#: Further back the place is not counted, or the end of each task would edit every receipt of a long queue.
FURTHEST_PLACE = 20
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$]")
#: Where a mention, a reference to an issue, a hidden marker or an address begins.
_ACTIVE = re.compile(r"[@#!](?=\S)|:(?=//)|(?<=www)(?=\.)", re.IGNORECASE)
_BY_STATE: dict[str, str] = {
    State.PREPARING: "progress_preparing",
    State.RUNNING: "progress_running",
    State.VERIFYING_REPLY: "progress_publishing",
    State.ABORTING: "progress_aborting",
    State.RETRY_WAIT: "progress_retry_wait",
    State.BLOCKED_WORKSPACE: "progress_blocked",
}


def acknowledge(task: Task, words: str = "") -> None:
    text = words or "\n\n".join(filter(None, [notices.say(task.language, "received"), _place(task)]))
    due_at = timezone.now() + timedelta(seconds=settings.RECEIPT_SECONDS)
    LiveReceipt.objects.create(effect=outbox.acknowledge(task, text), shown=text, due_at=due_at)


def show_phase(task: Task, notice: str, **values: object) -> None:
    """Have the receipt name this sentence of ``notices.toml`` as what is going on, until the next phase or turn.

    It asks nothing of Gitea, and does nothing for a task that has no receipt.
    """
    LiveReceipt.objects.filter(effect__task=task).update(phase=notices.say(task.language, notice, **values))


def begin_turn(task: Task, *, keep_plan: bool) -> None:
    LiveReceipt.objects.filter(effect__task=task).update(phase="", **({} if keep_plan else {"plan": ""}))


def show_plan(task: Task, steps: Sequence[PlanStep]) -> None:
    secrets = task.repository.instance.known_secrets
    lines = [_item(step, _plain(step.text, secrets)) for step in steps[:MOST_STEPS]]
    if len(steps) > MOST_STEPS:
        lines.append(f"- … (+{len(steps) - MOST_STEPS})")
    LiveReceipt.objects.filter(effect__task=task).update(plan=safe_comment("\n".join(lines), secrets=secrets))


def text_of(task: Task, receipt: LiveReceipt) -> str:
    first = receipt.effect.body.partition("\n")[0] or notices.say(task.language, "received")
    if task.state in FINAL:
        return first
    if task.state == State.QUEUED:
        place = _place(task) or notices.say(task.language, "progress_queued")
        return "\n\n".join(filter(None, [first, place, _link(task)]))
    doing = (task.state == State.RUNNING and receipt.phase) or notices.say(task.language, _BY_STATE[task.state])
    facts = [doing, _time(task) if task.state in ACTIVE else "", _link(task)]
    return "\n\n".join(filter(None, [first, " · ".join(filter(None, facts)), receipt.plan]))


def _place(task: Task) -> str:
    repository, language = task.repository, task.language
    if task.joins and task.joins.state in ACTIVE:
        return notices.say(language, "joins")
    if repository.status == Repository.Status.PAUSED:
        return notices.say(language, "paused")
    before_it = order.ahead_of(task.pk, automatic=task.is_automatic) | Q(state__in=ACTIVE)
    ahead = repository.tasks.filter(before_it, state__in=OPEN).exclude(joins__state__in=ACTIVE)
    stuck = ahead.filter(state__in=(State.BLOCKED_WORKSPACE, State.RETRY_WAIT)).values("conversation")
    count = ahead.exclude(conversation__in=stuck).count()
    if count < repository.parallel:
        count = ahead.filter(conversation=task.conversation_id).count()
    shown = f"{FURTHEST_PLACE}+" if count > FURTHEST_PLACE else count
    return notices.say(language, "behind_others", count=shown) if count else ""


def _time(task: Task) -> str:
    """In whole minutes, so that the time alone causes few edits."""
    minutes = (timezone.now() - task.created_at) // timedelta(minutes=1)
    return notices.say(task.language, "progress_minutes" if minutes > 0 else "progress_just_now", minutes=minutes)


def _link(task: Task) -> str:
    return task.page_url and notices.say(task.language, "progress_link", task=task.pk, url=task.page_url)


def _plain(text: str, secrets: Sequence[str]) -> str:
    """One short line on which Gitea acts in no way. It is masked before it is cut, so no part of a secret is left."""
    line = " ".join(mask(storable(text), secrets).split()) or "…"
    line = line if len(line) <= LONGEST_STEP else f"{line[:LONGEST_STEP]}…"
    return _MARKUP.sub(r"\\\g<0>", _ACTIVE.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", line))


def _item(step: PlanStep, text: str) -> str:
    return f"- [x] {text}" if step.is_done else f"- [ ] **{text}**" if step.is_current else f"- [ ] {text}"
