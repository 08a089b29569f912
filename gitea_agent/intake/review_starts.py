"""Whether a pull request gets an automatic review now.

A webhook or a poll only marks it for a look, and the look asks Gitea. So deliveries may come late, twice or not at all.
"""

import logging
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.functional import cached_property

from gitea_agent import alerts
from gitea_agent.effects import outbox
from gitea_agent.forge.objects import User
from gitea_agent.forge.repository import Forge
from gitea_agent.intake import excerpts, occasions, rights
from gitea_agent.intake.admission import settle
from gitea_agent.intake.lookup import consider, unjudged
from gitea_agent.intake.occasions import Occasion
from gitea_agent.intake.timeline import triggers_since
from gitea_agent.intake.watching import settle_time
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Delivery, Instance, Repository, Task, TriggerKind, WatchedPull
from gitea_agent.queue import budgets, order, reviews
from gitea_agent.queue.entry import conversation_for, enqueue
from gitea_agent.states import OPEN, RETRYABLE
from gitea_agent.triggers import Subject, Trigger, opening_key, trigger_from

logger = logging.getLogger(__name__)

Outcome = Delivery.Outcome
Reason = Delivery.Reason
AGAIN_AFTER = timedelta(minutes=1)
WHILE_BUSY = timedelta(seconds=2)
#: A mention whose sender cannot be looked up holds a review back no longer than this.
LONGEST_LOOKUP = timedelta(minutes=5)
MOST_AT_ONCE = 16
#: Then the bot pauses by itself. This ends a loop with a bot that passes for a person.
MOST_REVIEWS = 20
_ASKS_FOR_A_REVIEW = (TriggerKind.OPENED, TriggerKind.REVIEW_REQUEST)


def due() -> list[int]:
    return list(_due().order_by("look_at").values_list("pk", flat=True)[:MOST_AT_ONCE])


def look(watch_id: int) -> None:
    row = WatchedPull.objects.filter(pk=watch_id)
    if not _due().filter(pk=watch_id).update(look_at=timezone.now() + AGAIN_AFTER):
        return
    watch = row.select_related("repository__instance").get()
    try:
        wait = _look(watch)
    except Failure as failure:
        logger.warning("could not look at %s#%s: %s", watch.repository, watch.number, failure.code)
        if failure.retryable:
            return
        wait = None
        settle(_delivery(watch, f"refused:{watch.marks}"), Outcome.REJECTED, Reason.GITEA_REFUSED, detail=failure.code)
    row.filter(marks=watch.marks).update(look_at=None if wait is None else timezone.now() + wait)
    row.exclude(marks=watch.marks).update(look_at=timezone.now())


def _due() -> QuerySet[WatchedPull]:
    marked = WatchedPull.objects.filter(look_at__lte=timezone.now())
    return marked.exclude(repository__status=Repository.Status.DISABLED)


def _look(watch: WatchedPull) -> timedelta | None:
    """How long to wait for another look, if it needs one."""
    repository = watch.repository
    if not repository.reviews_since:
        return None
    recent = excerpts.about(repository, watch.number).filter(created_at__gt=timezone.now() - LONGEST_LOOKUP)
    if recent.filter(outcome=Outcome.PENDING).exists():  # it may become a task
        return WHILE_BUSY
    if _asked(watch).filter(state__in=OPEN).exists():  # it goes first anyway, and may turn out to be a review
        return WHILE_BUSY
    forge = Forge(repository)
    case = _Case(forge, watch, max(repository.reviews_since, repository.connected_at).replace(microsecond=0))
    if not case.resume:
        if not case.fresh:
            WatchedPull.objects.filter(pk=watch.pk).update(was_draft=case.pull.draft)
            return None
        if (wait := occasions.settled_at(case.fresh, settle_time()) - forge.now) > timedelta():
            return wait
    case.admit_requests()
    return None if _decide(case, case.obstacle()) else timedelta()


def _asked(watch: WatchedPull) -> QuerySet[Task]:
    return watch.repository.tasks.filter(order.ASKED, number=watch.number)


class _Case:
    """A pull request as Gitea has it, with what has happened to it since the last decision."""

    def __init__(self, forge: Forge, watch: WatchedPull, since: datetime) -> None:
        self.forge, self.watch = forge, watch
        # In this order, so that no push is judged whose commit the pull request does not show yet.
        self.timeline = forge.whole_timeline(watch.number)
        self.pull = pull = forge.pull(watch.number)
        found = occasions.occasions_in(pull, self.timeline, was_draft=watch.was_draft and not pull.draft)
        self.fresh = [each for each in found if each.id > watch.judged and each.at >= since]
        self.judged = max([watch.judged, 0, *(each.id for each in self.timeline)])
        self.resume = trigger_from(watch.resume) if watch.resume else None
        self.by_people = [each for each in self.fresh if not self._is_a_bot(each.by)]
        if self.resume:
            self.by_people.append(Occasion(self.resume.comment_id, "resumed", self.resume.sender, self.resume.at))

    @property
    def occasion(self) -> Occasion:
        return (self.by_people or self.fresh)[-1]

    @cached_property
    def _known_bots(self) -> set[int]:
        return set(Instance.objects.filter(url=self.forge.repository.instance.url).values_list("bot_id", flat=True))

    def admit_requests(self) -> None:
        """A request for a review whose webhook is still on its way must not find the review done."""
        forge = self.forge
        news = [each for each in self.timeline if each.id > self.watch.judged]
        if self.fresh and any(forge.is_bot(each.added_reviewer) for each in news):
            for trigger in unjudged(forge, triggers_since(forge, self.pull, self.fresh[0].at)):
                if trigger.way in _ASKS_FOR_A_REVIEW:
                    consider(forge, trigger, Delivery.POLLED)

    def obstacle(self) -> Reason | None:
        pull = self.pull
        if pull.state != "open":
            return Reason.REVIEW_CLOSED
        if self._is_a_bot(pull.author) or not self.by_people:
            return Reason.REVIEW_BOT
        if pull.draft:
            return Reason.REVIEW_DRAFT
        if self.watch.is_paused:
            return Reason.REVIEW_PAUSED
        if self.resume and self.resume.subject.head and self.resume.subject.head.sha == pull.head.sha:
            return None  # someone who may ask has asked for this very commit
        is_welcome = self.watch.told_at or _asked(self.watch).exists()
        people = [] if is_welcome else [pull.author]
        pusher = occasions.pusher_of(pull, self.timeline)
        if pusher and not self.forge.is_bot(pusher):
            people.append(pusher)
        if not self.resume:  # whose right is known
            people.append(self.occasion.by)
        for user in dict.fromkeys(people):
            if refusal := rights.refusal(self.forge.repository, self.trigger(user), self.forge):
                return Reason.REVIEW_RIGHTS_UNKNOWN if refusal == Reason.RIGHTS_UNKNOWN else Reason.REVIEW_OUTSIDER
        only_writers_push = pull.head.repo_id == pull.base.repo_id and pull.head.exists
        is_vouched_for = pusher or (only_writers_push and self.forge.repository.writers_allowed)
        return None if is_vouched_for else Reason.REVIEW_PUSHER_UNKNOWN

    def trigger(self, sender: User) -> Trigger:
        pull, owner_id = self.pull, self.forge.repo.owner_id
        key, subject = f"auto_review:{pull.number}:{pull.head.sha}", Subject.of(pull, pull)
        return Trigger(key, TriggerKind.AUTO_REVIEW, subject, sender, self.occasion.at, owner_id=owner_id)

    def _is_a_bot(self, user: User) -> bool:
        return occasions.is_a_bot(user, self.pull, self.timeline, self._known_bots)


@transaction.atomic
def _decide(case: _Case, obstacle: Reason | None) -> bool:
    """False if a command, a setting or another look came between, so that the case is stale."""
    watch, pull, occasion = case.watch, case.pull, case.occasion
    repository = Repository.objects.locked().get(pk=watch.repository_id)
    row = WatchedPull.objects.filter(pk=watch.pk)
    if row.values_list("judged", "is_paused", "resume").first() != (watch.judged, watch.is_paused, watch.resume):
        return False
    if not repository.reviews_since or repository.status == Repository.Status.DISABLED:
        return False
    row.update(judged=case.judged, resume=None, was_draft=pull.draft, closed_at=pull.closed_at)
    action = "opened" if case.fresh and case.fresh[0].id == 0 and not case.resume else occasion.action
    delivery = _delivery(watch, f"{occasion.id}", action=action, sender=occasion.by.login)
    if obstacle in (Reason.REVIEW_CLOSED, Reason.REVIEW_DRAFT):
        reviews.drop(repository.tasks.filter(number=pull.number), str(obstacle))
    if obstacle:
        settle(delivery, Outcome.IGNORED, obstacle)
    else:
        _start(delivery, watch, case.trigger(occasion.by), pull.head.sha)
    return True


def _start(delivery: Delivery, watch: WatchedPull, trigger: Trigger, head: str) -> None:
    repository, row = watch.repository, WatchedPull.objects.filter(pk=watch.pk)
    conversation, here = conversation_for(repository, watch.number), repository.tasks.filter(number=watch.number)
    if conversation.stopped_at and trigger.at < conversation.stopped_at:
        return settle(delivery, Outcome.IGNORED, Reason.STOPPED)
    reviews.drop(here.exclude(trigger__subject__head__sha=head), "a newer commit is reviewed")
    if task := _review_of(watch, head):
        return settle(delivery, Outcome.DUPLICATE, Reason.REVIEW_DONE, task=task)
    if watch.reviews >= MOST_REVIEWS:
        row.update(is_paused=True)
        words = {"count": MOST_REVIEWS, "bot": repository.instance.bot_login}
        outbox.notify(repository, watch.number, delivery.key, notices.say(repository.language, "reviews_many", **words))
        return settle(delivery, Outcome.IGNORED, Reason.REVIEW_PAUSED)
    # A commit comes up again if its review was cancelled, or if a forced push has gone back to it.
    again = here.filter(trigger_key__startswith=trigger.key).count()
    delivery.trigger_key = f"{trigger.key}:{again}" if again else trigger.key
    try:
        task = enqueue(conversation, trigger, by="system", trigger_key=delivery.trigger_key)
    except Failure as spent:
        alerts.budget_spent(spent.code, conversation)
        return settle(delivery, Outcome.REJECTED, Reason.OVER_BUDGET, detail=budgets.name_of(spent))
    row.update(reviews=F("reviews") + 1)
    return settle(delivery, Outcome.ACCEPTED, Reason.REVIEW_STARTED, task=task)


def _review_of(watch: WatchedPull, head: str) -> Task | None:
    """The task that has reviewed this commit, or will."""
    standing = watch.repository.tasks.filter(number=watch.number).exclude(state__in=RETRYABLE).order_by("-pk")
    if (last := standing.filter(way=TriggerKind.AUTO_REVIEW).first()) and reviews.head_of(last) == head:
        return last
    for task in standing.filter(order.ASKED):
        is_a_review = task.review or task.way in _ASKS_FOR_A_REVIEW or task.trigger_key == opening_key(watch.number)
        if is_a_review and reviews.head_of(task) == head:
            return task
    return None


def _delivery(watch: WatchedPull, name: str, **more: str) -> Delivery:
    repository = watch.repository
    about = {"repository": repository, "repository_name": repository.name, "number": watch.number}
    return Delivery.objects.get_or_create(
        instance=repository.instance,
        key=f"{repository.pk}:auto_review:{watch.number}:{name}",
        defaults={
            "tenant_id": repository.tenant_id,
            "event": TriggerKind.AUTO_REVIEW,
            "outcome": Outcome.IGNORED,
            **about,
            **more,
        },
    )[0]
