"""The hidden line by which Samovar finds a comment, review or pull request of its own again."""

import hashlib
import re

from gitea_agent.forge.objects import Comment
from gitea_agent.forge.repository import Forge
from gitea_agent.models import Effect, Task
from gitea_agent.states import State

MARKER = re.compile(r"<!-- samovar:[^<>]*>")
#: A task has one final comment, so all of these carry the same marker.
FINAL = (Effect.Kind.ENDING, Effect.Kind.REPLY, Effect.Kind.REPLY_RETRY, Effect.Kind.FALLBACK)


def marker_start(task: Task, role: str) -> str:
    return f"<!-- samovar:{role} task={task.uuid} "


def marker(task: Task, role: str) -> str:
    turn_id = task.turns.filter(kind="main").exclude(turn_id="").values_list("turn_id", flat=True).last()
    return f"{marker_start(task, role)}turn={turn_id or '-'} resource={task.resource} -->"


def marked(forge: Forge, comments: list[Comment], start: str) -> list[Comment]:
    """Oldest first. Anyone can copy a marker, so it counts only in a comment by the bot."""
    found = [comment for comment in comments if forge.is_bot(comment.user) and start in comment.body]
    return sorted(found, key=lambda comment: comment.id)


def markers_of(effect: Effect) -> tuple[str, str]:
    """What to look for, and what to write."""
    if effect.task and effect.kind != Effect.Kind.NOTICE:
        role = "final" if effect.kind in FINAL else effect.kind
        return marker_start(effect.task, role), "\n".join(
            marker(task, role) for task in _served_by(effect, effect.task)
        )
    digest = hashlib.sha256(f"{effect.repository.instance.hook_key}:{effect.key}".encode()).hexdigest()[:32]
    return (f"<!-- samovar:notice {digest} -->",) * 2


def _served_by(effect: Effect, task: Task) -> list[Task]:
    """A reply is also the final comment of the mentions that it answers. So a restored backup runs none again."""
    if effect.kind not in (Effect.Kind.REPLY, Effect.Kind.REPLY_RETRY):
        return [task]
    return [task, *task.joined.filter(number=task.number, state=State.QUEUED, hearing=Task.Hearing.ANSWERED)]
