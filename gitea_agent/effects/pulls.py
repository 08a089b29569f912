"""Opening a pull request, and posting a review, each exactly once."""

from contextlib import suppress
from typing import Any

from gitea_agent.effects.comments import begin, conclude, marker, marker_start
from gitea_agent.failures import Failure
from gitea_agent.gitea.forge import Forge
from gitea_agent.gitea.objects import Pull, Review
from gitea_agent.models import Effect, Task


def open_pull(forge: Forge, effect: Effect, task: Task, *, title: str, head: str, base: str) -> None:
    if effect.state != Effect.State.INTENDED:
        return
    pull = None if begin(effect) else _opened(forge, task, head)
    if pull is None:
        body = f"{effect.body}\n\n{marker(task, 'pull')}"
        try:
            fields = {"title": title, "head": head, "base": base, "body": body}
            pull = forge.call("POST", f"{forge.path}/pulls", Pull, json=fields)
        except Failure as failure:
            # Gitea allows one open pull request for a pair of branches.
            if failure.code != "gitea_refused" or (pull := _opened(forge, task, head)) is None:
                raise
    with suppress(Failure):  # a guest from the allow-list cannot be asked
        forge.send("POST", f"{forge.path}/pulls/{pull.number}/requested_reviewers", {"reviewers": [task.requester]})
    conclude(effect, Effect.State.CONFIRMED, pull.number, pull.html_url)


def _opened(forge: Forge, task: Task, head: str) -> Pull | None:
    """Among closed ones too: someone may have merged it while Samovar was down."""
    poster = forge.repository.instance.bot_login
    for pull in forge.pages(f"{forge.path}/pulls", Pull, state="all", poster=poster):
        if marker_start(task, "pull") in pull.body or (pull.state == "open" and pull.head.ref == head):
            return pull
        if pull.created_at and pull.created_at < task.requested_at and pull.number < task.number:
            break
    return None


def post_review(forge: Forge, effect: Effect, task: Task, *, commit: str, comments: list[dict[str, Any]]) -> None:
    """Always as a comment: the bot neither approves nor blocks."""
    if effect.state != Effect.State.INTENDED:
        return
    path = f"{forge.path}/pulls/{task.number}/reviews"
    begin(effect)
    if not (found := _reviews(forge, task)):
        body = f"{effect.body}\n\n{marker(task, 'review')}"
        forge.send("POST", path, {"event": "COMMENT", "commit_id": commit, "body": body, "comments": comments})
        found = _reviews(forge, task)
    for double in found[1:]:
        forge.send("DELETE", f"{path}/{double.id}")
    if found:
        conclude(effect, Effect.State.CONFIRMED, found[0].id, found[0].html_url)
    else:
        conclude(effect, Effect.State.MISSING)


def _reviews(forge: Forge, task: Task) -> list[Review]:
    own = [review for review in forge.reviews(task.number) if forge.is_bot(review.user)]
    for review in own:
        # A request that broke off leaves its inline comments as a draft, which the next review would take in.
        if review.state == "PENDING":
            forge.send("DELETE", f"{forge.path}/pulls/{task.number}/reviews/{review.id}")
    return [review for review in own if marker_start(task, "review") in review.body]
