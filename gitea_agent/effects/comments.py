"""Posting a comment exactly once, however often it is tried."""

import hashlib
from contextlib import suppress
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from gitea_agent.forge.objects import Comment
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Task

RECHECK_AFTER = timedelta(minutes=5)
#: A task has one final comment, so all of these carry the same marker.
FINAL = (Effect.Kind.ENDING, Effect.Kind.REPLY, Effect.Kind.REPLY_RETRY, Effect.Kind.FALLBACK)


def marker_start(task: Task, role: str) -> str:
    return f"<!-- samovar:{role} task={task.uuid} "


def marker(task: Task, role: str) -> str:
    turn_id = task.turns.filter(kind="main").exclude(turn_id="").values_list("turn_id", flat=True).last()
    return f"{marker_start(task, role)}turn={turn_id or '-'} resource={task.resource} -->"


def marked(forge: Forge, number: int, start: str) -> list[Comment]:
    """Oldest first. Anyone can copy a marker, so it counts only in a comment by the bot."""
    comments = [comment for comment in forge.comments(number) if forge.is_bot(comment.user) and start in comment.body]
    return sorted(comments, key=lambda comment: comment.id)


def begin(effect: Effect) -> bool:
    """Count a try. True if it is the first, when there is nothing to look for yet."""
    rows = Effect.objects.filter(pk=effect.pk)
    if rows.filter(tries=0).update(tries=1):
        return True
    can_double = effect.kind not in (Effect.Kind.PUSH, Effect.Kind.PULL_REQUEST)
    rows.update(tries=F("tries") + 1, recheck_at=timezone.now() + RECHECK_AFTER if can_double else None)
    return False


def conclude(effect: Effect, state: Effect.State, remote_id: object = "", url: str = "") -> None:
    effect.state, effect.remote_id, effect.url = state, str(remote_id), url
    effect.holder, effect.held_until = "", None
    effect.save(update_fields=["state", "remote_id", "url", "holder", "held_until"])


def post(forge: Forge, effect: Effect) -> bool:
    """Post the comment unless it is there, read it back, and tell whether Gitea has it."""
    if effect.state != Effect.State.INTENDED:
        return effect.state == Effect.State.CONFIRMED
    begin(effect)
    # Even on the first try: the database may be from a backup that is older than the comment.
    if not (found := copies_of(forge, effect)):
        body = f"{effect.body}\n\n{_markers(effect)[1]}"
        forge.send("POST", f"{forge.path}/issues/{effect.number}/comments", {"body": body})
        found = copies_of(forge, effect)
    with suppress(Failure):
        delete_doubles(forge, found)
    if found:
        conclude(effect, Effect.State.CONFIRMED, found[0].id, found[0].html_url)
    else:
        conclude(effect, Effect.State.MISSING)
    return bool(found)


def copies_of(forge: Forge, effect: Effect) -> list[Comment]:
    return marked(forge, effect.number, _markers(effect)[0])


def delete_doubles(forge: Forge, found: list[Comment]) -> None:
    """A request that timed out, or that a frozen worker had ready, can land after its repeat. The first one stands."""
    for double in found[1:]:
        forge.send("DELETE", f"{forge.path}/issues/comments/{double.id}")


def _markers(effect: Effect) -> tuple[str, str]:
    if effect.task and effect.kind != Effect.Kind.NOTICE:
        role = "final" if effect.kind in FINAL else effect.kind
        return marker_start(effect.task, role), marker(effect.task, role)
    digest = hashlib.sha256(f"{effect.repository.instance.hook_key}:{effect.key}".encode()).hexdigest()[:32]
    return (f"<!-- samovar:notice {digest} -->",) * 2
