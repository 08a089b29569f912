"""The one comment that sums up a pull request's automatic reviews. Each write has its whole text."""

import hashlib
from contextlib import suppress

from gitea_agent.effects.comments import delete_duplicates
from gitea_agent.effects.markers import marked
from gitea_agent.effects.records import begin, conclude, was_repeated
from gitea_agent.forge.objects import Comment
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Task
from gitea_agent.triggers import trigger_from


def put(forge: Forge, effect: Effect) -> None:
    """Edit the summary, or post it if Gitea has none."""
    begin(effect)
    if not (summary := bring_up_to_date(forge, effect)):
        summary = forge.post_comment(effect.number, _newest_text(effect))
        if was_repeated(effect):
            summary = bring_up_to_date(forge, effect) or summary
    conclude(effect, Effect.State.CONFIRMED, summary.id, summary.html_url)


def bring_up_to_date(forge: Forge, effect: Effect) -> Comment | None:
    """Leave one summary with the newest text, if there is any. This also undoes a try that has landed late."""
    if not (found := marked(forge, forge.comments(effect.number), _marker(effect))):
        return None
    with suppress(Failure):
        delete_duplicates(forge, found)
    if found[0].body != (text := _newest_text(effect)):
        try:
            forge.edit_comment(found[0].id, text)
        except Failure as failure:
            if failure.code != "gitea_not_found":
                raise
            return None
    return found[0]


def with_setback(task: Task, said: str) -> str:
    """The last summary, and as one line what another task would have ``said`` in a comment of its own."""
    record = task.repository.review_records.filter(number=task.number).first()
    asked_for = trigger_from(task.trigger).subject.head
    commit = (task.target or {}).get("head") or (asked_for.sha if asked_for else "")
    cause_and_hint = " ".join(said.removeprefix("giteabot: ").split("\n\n")[:2])
    line = notices.say(task.language, "review_setback", commit=link(task, commit), why=" ".join(cause_and_hint.split()))
    return f"{line}\n\n{record.summary}" if record else line


def link(task: Task, commit: str) -> str:
    return f"[`{commit[:10]}`]({task.repository.url}/commit/{commit})"


def _newest_text(effect: Effect) -> str:
    written = Effect.objects.filter(repository=effect.repository_id, number=effect.number, kind=Effect.Kind.SUMMARY)
    return f"{(written.last() or effect).body}\n\n{_marker(effect)}"


def _marker(effect: Effect) -> str:
    """It is made of what Gitea knows, so a restored or a new installation finds the same comment."""
    digest = hashlib.sha256(f"{effect.repository.gitea_id}:{effect.number}".encode()).hexdigest()[:32]
    return f"<!-- samovar:summary {digest} -->"
