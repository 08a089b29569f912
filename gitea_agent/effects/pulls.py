"""Opening a pull request, and posting a review, each exactly once."""

from contextlib import suppress
from typing import Any

from gitea_agent.effects.comments import begin, conclude, marker, marker_start
from gitea_agent.forge.objects import Pull, Review
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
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
    begin(effect)
    _drop_drafts(forge, task)
    if not (review := sole_review(forge, task)):
        body = f"{effect.body}\n\n{marker(task, 'review')}"
        fields = {"event": "COMMENT", "commit_id": commit, "body": body, "comments": comments}
        forge.send("POST", f"{forge.path}/pulls/{task.number}/reviews", fields)
        _drop_drafts(forge, task)
        review = sole_review(forge, task)
    if review:
        conclude(effect, Effect.State.CONFIRMED, review.id, review.html_url)
    else:
        conclude(effect, Effect.State.MISSING)


def sole_review(forge: Forge, task: Task) -> Review | None:
    """The task's first review. Any other is deleted."""
    found = [review for review in _by_the_bot(forge, task) if marker_start(task, "review") in review.body]
    for double in found[1:]:
        _delete(forge, task, double)
    return next(iter(found), None)


def _drop_drafts(forge: Forge, task: Task) -> None:
    """A request that broke off leaves its inline comments as a draft, which the next review would take in."""
    for review in _by_the_bot(forge, task):
        if review.state == "PENDING":
            _delete(forge, task, review)


def _by_the_bot(forge: Forge, task: Task) -> list[Review]:
    return [review for review in forge.reviews(task.number) if forge.is_bot(review.user)]


def _delete(forge: Forge, task: Task, review: Review) -> None:
    forge.send("DELETE", f"{forge.path}/pulls/{task.number}/reviews/{review.id}")
