"""Opening a pull request, and posting a review, each exactly once."""

from contextlib import suppress

from msgspec.structs import replace

from gitea_agent.effects import review_requests
from gitea_agent.effects.markers import marker, marker_start
from gitea_agent.effects.records import begin, conclude
from gitea_agent.forge.objects import LineComment, Pull, Review
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Task, TriggerKind


def open_pull(forge: Forge, effect: Effect, task: Task, *, title: str, above: str, head: str, base: str) -> None:
    """``above`` is what the host says, before the agent's words."""
    if effect.state != Effect.State.INTENDED:
        return
    pull = None if begin(effect) else _opened(forge, task, head)
    if pull is None:
        body = f"{above}\n\n{effect.body}\n\n{marker(task, 'pull')}"
        try:
            pull = forge.open_pull(title=title, body=body, head=head, base=base)
        except Failure as failure:
            # Gitea allows one open pull request for a pair of branches.
            if failure.code != "gitea_refused" or (pull := _opened(forge, task, head)) is None:
                raise
    with suppress(Failure):  # a guest from the allow-list cannot be asked
        if task.way != TriggerKind.ASK:  # that asker has no account
            forge.request_review(pull, task.requester)
    conclude(effect, Effect.State.CONFIRMED, pull.number, pull.html_url)


def _opened(forge: Forge, task: Task, head: str) -> Pull | None:
    """Among closed ones too: someone may have merged it while Samovar was down."""
    for pull in forge.own_pulls():
        fits = marker_start(task, "pull") in pull.body or (pull.state == "open" and pull.head.ref == head)
        if fits and forge.is_bot(pull.user):
            return pull
        if pull.created_at and pull.created_at < task.requested_at and pull.number < task.number:
            break
    return None


def post_review(forge: Forge, effect: Effect, task: Task, *, commit: str, comments: list[LineComment]) -> None:
    if effect.state != Effect.State.INTENDED:
        return
    begin(effect)
    _drop_drafts(forge, task)
    if not (review := sole_review(forge, task)):
        body = f"{effect.body}\n\n{marker(task, 'review')}"
        if task.is_auto_review:  # without a body, Gitea shows the comments and no box above them
            body, comments = "", [replace(each, body=f"{each.body}\n{marker(task, 'review')}") for each in comments]
        forge.post_review(task.number, commit=commit, body=body, comments=comments)
        _drop_drafts(forge, task)
        review = sole_review(forge, task)
    if review:
        if (comments or task.review_requested) and not task.is_auto_review:
            with suppress(Failure):  # the review stands, whatever becomes of this
                review_requests.close(forge, task, forge.reviews(task.number))
        conclude(effect, Effect.State.CONFIRMED, review.id, review.html_url)
    else:
        conclude(effect, Effect.State.MISSING)


def sole_review(forge: Forge, task: Task) -> Review | None:
    """The task's first review. Any other is deleted."""
    found = [review for review in _by_the_bot(forge, task) if _is_of(forge, task, review)]
    for duplicate in found[1:]:
        forge.delete_review(task.number, duplicate)
    return next(iter(found), None)


def _is_of(forge: Forge, task: Task, review: Review) -> bool:
    in_comments = task.is_auto_review and review.is_submitted and not review.body
    texts = [each.body for each in forge.inline_comments(task.number, review)] if in_comments else [review.body]
    return any(marker_start(task, "review") in text for text in texts)


def _drop_drafts(forge: Forge, task: Task) -> None:
    """A request that broke off leaves its inline comments as a draft, which the next review would take in."""
    for review in _by_the_bot(forge, task):
        if review.is_draft:
            forge.delete_review(task.number, review)


def _by_the_bot(forge: Forge, task: Task) -> list[Review]:
    return [review for review in forge.reviews(task.number) if forge.is_bot(review.user)]
