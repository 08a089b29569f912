"""When failing CI on one of the bot's pull requests starts a try to mend it, and when it goes to a person.

A webhook or a poll only marks a pull request for a look, and the look asks Gitea. The tries are the tasks themselves,
which are counted and added under the repository's lock.
"""

import logging
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from gitea_agent import alerts
from gitea_agent.effects import outbox
from gitea_agent.effects.markers import MARKER
from gitea_agent.forge import verdicts
from gitea_agent.forge.objects import Pull
from gitea_agent.forge.repository import Forge
from gitea_agent.forge.verdicts import Verdict
from gitea_agent.intake import rights
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import BotPull, Effect, Instance, Repository, Task, TriggerKind
from gitea_agent.queue import approvals
from gitea_agent.queue.entry import conversation_for, enqueue
from gitea_agent.states import OPEN, State
from gitea_agent.triggers import Subject, Trigger, trigger_from
from samovar.core.audit import audit
from samovar.core.masking import mask

logger = logging.getLogger(__name__)

End = BotPull.CiEnd
MOST_TRIES = 3
#: So that a burst of events brings one look.
AFTER_AN_EVENT = timedelta(seconds=2)
#: From the first failure, for the jobs that still run.
LONGEST_WAIT = timedelta(minutes=30)
WHILE_WAITING = timedelta(minutes=1)
AGAIN_AFTER = timedelta(minutes=5)
LONGEST_PAUSE = timedelta(days=1)
#: For each sweep.
MOST_AT_ONCE = 8


def note_event(repository: Repository, commit: str) -> None:
    repository.pulls.filter(head=commit, ci_end="").update(ci_look_at=timezone.now() + AFTER_AN_EVENT)


def due() -> list[int]:
    marked = _watched().filter(ci_look_at__lte=timezone.now())
    return list(marked.order_by("ci_look_at").values_list("pk", flat=True)[:MOST_AT_ONCE])


def poll(instance: Instance, *, everything: bool) -> None:
    """A status changes no issue, so the survey cannot see it."""
    pulls = _watched().filter(repository__instance=instance)
    pulls = pulls if everything else pulls.filter(ci_poll_at__lte=timezone.now())
    for pull_id in list(pulls.values_list("pk", flat=True)):
        BotPull.objects.filter(pk=pull_id).update(ci_look_at=timezone.now())
        look(pull_id)


def look(pull_id: int) -> None:
    now, row = timezone.now(), BotPull.objects.filter(pk=pull_id)
    if not _watched().filter(pk=pull_id).exists():
        return
    if not row.filter(ci_look_at__lte=now).update(ci_look_at=now + AGAIN_AFTER, ci_poll_at=now + AGAIN_AFTER):
        return
    # A mark that comes during the look makes its answer stale, and brings another.
    unmarked = row.filter(ci_look_at=now + AGAIN_AFTER)
    record = BotPull.objects.select_related("repository__instance").get(pk=pull_id)
    try:
        look_at, quiet_for = _look(Forge(record.repository), record)
    except Failure as failure:
        logger.warning("could not read the CI of %s#%s: %s", record.repository, record.number, failure.code)
        if not failure.retryable:
            unmarked.update(ci_look_at=None, ci_poll_at=now + LONGEST_PAUSE)
        return
    unmarked.update(ci_look_at=look_at)
    row.filter(head=record.head).update(ci_poll_at=now + min(quiet_for / 10, LONGEST_PAUSE))


def tries(repository: Repository, number: int) -> QuerySet[Task]:
    """One that was cancelled without a word has cost nothing, and is none."""
    said = Effect.objects.filter(task=OuterRef("pk"))
    return _started(repository, number).filter(~Q(state=State.CANCELLED) | Exists(said)).order_by("pk")


def takes_a_try(forge: Forge, pull: Pull) -> bool:
    return pull.state == "open" and pull.head.exists and not forge.repo.archived


def was_pushed_to_by_another(forge: Forge, pull: Pull) -> bool:
    """At any time, so a later push by the bot does not undo it."""
    entries = forge.timeline(pull.number, pull.created_at or forge.now)
    return any(each.is_push and not forge.is_bot(each.user) for each in entries)


def opening_request(repository: Repository, number: int) -> Trigger | None:
    """The request for which the bot opened the pull request."""
    opened = Effect.objects.filter(repository__in=_rows(repository), kind=Effect.Kind.PULL_REQUEST, remote_id=number)
    stored = opened.values_list("task__trigger", flat=True).first()
    return trigger_from(stored) if stored else None


def may_still_ask(forge: Forge, request: Trigger) -> bool:
    """What the request itself told of its sender's rights is too old. One made in Samovar rests on none in Gitea."""
    anew = Trigger(request.key, request.way, request.subject, request.sender, request.at)
    return request.way == TriggerKind.ASK or rights.refusal(forge.repository, anew, forge) is None


def awaits_a_person(repository: Repository, number: int) -> bool:
    """A try would put aside the unfinished files of a task that has asked them something."""
    tasks = conversation_for(repository, number).tasks.exclude(way=TriggerKind.AUTO_REVIEW)
    last = tasks.exclude(state__in=[*OPEN, State.CANCELLED]).order_by("pk").last()
    if last is None or last.state != State.WAITING_USER:
        return False
    return last.way != TriggerKind.RED_CI or last.error_code == approvals.NEEDED


def names_of(verdict: Verdict, repository: Repository) -> str:
    return notices.codes(sorted(mask(each.context, repository.instance.known_secrets) for each in verdict.failed))


def _watched() -> QuerySet[BotPull]:
    """A mark waits while a task is open there, as that may push at any moment."""
    is_on = Q(repository__fix_ci=True) | Q(repository__fix_ci=None, repository__file__ci__fix=True)
    there = Q(number=OuterRef("number")) | Q(conversation=OuterRef("conversation"))
    at_work = Task.objects.filter(there, repository=OuterRef("repository"), state__in=OPEN)
    pulls = BotPull.objects.filter(is_on, ~Exists(at_work), outcome=BotPull.Outcome.OPEN, ci_end="")
    return pulls.exclude(repository__status=Repository.Status.DISABLED)


def _look(forge: Forge, record: BotPull) -> tuple[datetime | None, timedelta]:
    """When to look again without an event, and for how long nothing has happened."""
    pull = forge.pull(record.number)
    quiet_for = forge.now - (pull.updated_at or forge.now)
    if not takes_a_try(forge, pull) or awaits_a_person(record.repository, record.number):
        return None, quiet_for
    if pull.head.sha != record.head:
        if was_pushed_to_by_another(forge, pull):
            _end(record, End.PUSHED_TO)
        return None, quiet_for
    verdict = verdicts.of(forge, pull, record.head)
    quiet_for = min(quiet_for, forge.now - verdict.changed_at) if verdict.changed_at else quiet_for
    if not verdict.failed:
        return None, quiet_for
    red_since = min(each.created_at or forge.now for each in verdict.failed)
    if verdict.is_partial and forge.now - red_since < LONGEST_WAIT:
        return timezone.now() + WHILE_WAITING, quiet_for
    _decide(forge, record, pull, verdict)
    return None, quiet_for


def _decide(forge: Forge, record: BotPull, pull: Pull, verdict: Verdict) -> None:
    repository = record.repository
    is_anothers, request = was_pushed_to_by_another(forge, pull), opening_request(repository, pull.number)
    may_ask = request is not None and may_still_ask(forge, request)
    with transaction.atomic():
        Repository.objects.locked().get(pk=repository.pk)
        if not _watched().filter(pk=record.pk, head=record.head).exists():
            return
        made = list(tries(repository, pull.number))
        same = next((each for each in made if each.trigger["subject"]["head"]["sha"] == record.head), None)
        if is_anothers:
            _end(record, End.PUSHED_TO)
        elif same and same.state in (State.CANCELLED, State.ABORTED):
            _end(record, End.STOPPED)
        elif same:
            is_held = same.effects.filter(kind=Effect.Kind.PUSH, state=Effect.State.HELD).exists()
            _hand_over(record, End.HELD if is_held else End.NOTHING_PUSHED, verdict, request)
        elif len(made) >= MOST_TRIES:
            _hand_over(record, End.TRIES_USED, verdict, request)
        elif request and may_ask:
            _start(forge, record, pull, request)
        else:
            _hand_over(record, End.NO_RIGHT, verdict, None)


def _start(forge: Forge, record: BotPull, pull: Pull, request: Trigger) -> None:
    repository, key = record.repository, f"red_ci:{pull.number}:{record.head}"
    if needless := _started(repository, pull.number).filter(trigger_key__startswith=key).count():
        key = f"{key}:{needless}"
    subject, conversation = Subject.of(pull, pull), conversation_for(repository, pull.number)
    trigger = Trigger(key, TriggerKind.RED_CI, subject, request.sender, forge.now, owner_id=forge.repo.owner_id)
    try:
        enqueue(conversation, trigger, by="system")
    except Failure as spent:  # a later poll finds room
        text = notices.say(repository.language, "ci_over_budget", code=spent.code)
        outbox.notify(repository, pull.number, f"red_ci:{pull.number}:budget", text)
        alerts.budget_spent(spent.code, conversation)
    else:
        BotPull.objects.filter(pk=record.pk).update(ci_look_at=timezone.now())  # for when it has ended


def _hand_over(record: BotPull, end: BotPull.CiEnd, verdict: Verdict, request: Trigger | None) -> None:
    repository, language = record.repository, record.repository.language
    why = notices.say(language, f"ci_{end}", most=MOST_TRIES)
    about = {"commit": record.head[:10], "jobs": names_of(verdict, repository), "bot": repository.instance.bot_login}
    text = notices.say(language, "ci_handed_over", why=why, **about)
    if request and _is_by_a_person(request, repository):
        text += "\n\n" + notices.say(language, "ci_requester", requester=request.sender.login)
    outbox.notify(repository, record.number, f"red_ci:{record.number}:end", text)
    _end(record, end)


def _is_by_a_person(request: Trigger, repository: Repository) -> bool:
    """A mention would set another bot to work."""
    words = request.text or (request.subject.body if request.subject.author == request.sender.login else "")
    is_own = request.way == TriggerKind.ASK or request.sender.login == repository.instance.bot_login
    return not (is_own or MARKER.search(words))


@transaction.atomic
def _end(record: BotPull, end: BotPull.CiEnd) -> None:
    if BotPull.objects.filter(pk=record.pk, ci_end="").update(ci_end=end):
        audit("ci.left_to_a_person", record.repository, number=record.number, reason=end)


def _started(repository: Repository, number: int) -> QuerySet[Task]:
    return Task.objects.filter(repository__in=_rows(repository), number=number, way=TriggerKind.RED_CI, sequel="")


def _rows(repository: Repository) -> list[Repository]:
    return [repository, *repository.replaces.all()]
