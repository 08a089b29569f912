"""What webhooks, polls and commands do for automatic review. They only mark a pull request for ``review_starts``."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone

from gitea_agent import wake
from gitea_agent.forge.objects import Issue
from gitea_agent.forge.payloads import Hook
from gitea_agent.forge.repository import Forge
from gitea_agent.intake.screen import Meaning
from gitea_agent.messages import notices
from gitea_agent.models import Delivery, Repository, WatchedPull
from gitea_agent.queue import reviews
from gitea_agent.triggers import Ignored, Trigger, as_json

Reason = Delivery.Reason
_OCCASIONS = {("pull_request", "opened"), ("pull_request", "reopened"), ("pull_request_sync", "synchronized")}
_ASKS_NOTHING = [Ignored(Reason.NO_MENTION), Ignored(Reason.UNSUPPORTED_EVENT)]
#: Gitea stamps a repository with a push a moment after it has noted that push in a pull request's timeline.
STAMP_LAG = timedelta(seconds=2)


def settle_time() -> timedelta:
    return timedelta(seconds=settings.REVIEW_SETTLE_SECONDS)


def note_hook(repository: Repository, hook: Hook, meaning: Meaning) -> Meaning:
    """The delivery's meaning, with a better reason where it asks for nothing else."""
    payload, event = hook.payload, (hook.event, hook.payload.action)
    is_a_new_title = event == ("pull_request", "edited") and not (payload.changes and payload.changes.body)
    if not payload.pull_request or not (event in _OCCASIONS or is_a_new_title):
        return meaning
    if repository.status == Repository.Status.DISABLED:
        return Ignored(Reason.REPOSITORY_DISABLED) if meaning in _ASKS_NOTHING else meaning
    if repository.reviews_since:
        watch = _mark(repository, payload.pull_request.number, settle_time())
        if payload.pull_request.draft:
            WatchedPull.objects.filter(pk=watch.pk).update(was_draft=True)
    if is_a_new_title or meaning not in _ASKS_NOTHING:
        return meaning
    return Ignored(Reason.REVIEW_FOLLOWS if repository.reviews_since else Reason.REVIEW_OFF)


def note_changes(forge: Forge, changed: Iterable[Issue], started: datetime) -> None:
    """Of the issues that a poll's visit, which ``started`` then, has read anyway."""
    repository = forge.repository
    repository.refresh_from_db(fields=["reviews_since", "auto_review"])
    if not repository.reviews_since:
        return
    if repository.auto_review is None and repository.reviews_since >= started and (pushed_at := forge.repo.updated_at):
        # This visit found the file that switches it on, which was there by the time of the last push.
        since = pushed_at - STAMP_LAG
        Repository.objects.filter(pk=repository.pk, reviews_since__gt=since).update(reviews_since=since)
    for issue in changed:
        if issue.is_pull and issue.state == "open":
            _mark(repository, issue.number, timedelta())


def set_paused(repository: Repository, trigger: Trigger, *, paused: bool) -> str:
    """Obey ``pause`` or ``resume``, and return the answer."""
    number, words = trigger.subject.number, {"bot": repository.instance.bot_login}
    if not trigger.subject.is_pull:
        return notices.say(repository.language, "reviews_not_here")
    watch, _ = repository.watched_pulls.get_or_create(number=number)
    if watch.told_at and trigger.at < watch.told_at:  # a poll has found it after a later one
        return ""
    resume = as_json(trigger) if repository.reviews_since and not paused else None
    WatchedPull.objects.filter(pk=watch.pk).update(is_paused=paused, told_at=trigger.at, resume=resume, reviews=0)
    if paused:
        reviews.drop(repository.tasks.filter(number=number), "pause", by=f"gitea:{trigger.sender.login}")
        return notices.say(repository.language, "reviews_paused", **words)
    if resume:
        _mark(repository, number, timedelta())
    return notices.say(repository.language, "reviews_resumed" if resume else "reviews_off")


def pause_in(repository: Repository, number: int) -> str:
    """For ``status``: the sentence that says that reviews are paused, if they are."""
    is_paused = repository.watched_pulls.filter(number=number, is_paused=True).exists()
    return notices.say(repository.language, "reviews_are_paused") if is_paused else ""


def _mark(repository: Repository, number: int, wait: timedelta) -> WatchedPull:
    watch, _ = repository.watched_pulls.get_or_create(number=number)
    row, at = WatchedPull.objects.filter(pk=watch.pk), timezone.now() + wait
    row.update(marks=F("marks") + 1)
    row.filter(Q(look_at=None) | Q(look_at__gt=at)).update(look_at=at)
    if not wait:
        wake.look_for_review(watch.pk)
    return watch
