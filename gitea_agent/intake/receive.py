"""Taking in one verified webhook. It is one transaction, and never waits for Gitea."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from gitea_agent import wake
from gitea_agent.forge.objects import Repo, User
from gitea_agent.forge.payloads import Hook, Payload
from gitea_agent.intake import excerpts, outcomes, red_ci, rights, watching
from gitea_agent.intake.admission import drop_closed, drop_deleted, judge, settle
from gitea_agent.intake.comment_commands import withdraw
from gitea_agent.intake.schedule_owners import remember_push
from gitea_agent.intake.screen import Meaning, screen, signed_right
from gitea_agent.models import Delivery, Effect, Instance, Repository, SeenJob, SeenRun, TriggerKind
from gitea_agent.queue import dead_ends
from gitea_agent.repositories import file
from gitea_agent.repositories.connect import adopt
from gitea_agent.triggers import Ignored, PossibleTrigger, Trigger, Withdrawal, as_json
from samovar.core.text import storable

Outcome, Reason = Delivery.Outcome, Delivery.Reason


def receive(instance: Instance, hook: Hook) -> tuple[Delivery, bool]:
    """The delivery's record, and whether it is new."""
    payload = hook.payload
    meaning = screen(hook, User(instance.bot_login, instance.bot_id), timezone.now())
    issue = payload.issue or payload.pull_request
    if isinstance(meaning, Trigger) and payload.repository:
        meaning = replace(meaning, owner_id=payload.repository.owner_id)
    deleted = payload.action == "deleted" and (hook.is_about_an_issue or hook.event == "repository")
    with transaction.atomic():
        repository = _repository_of(instance, payload.repository, may_adopt=hook.event != "repository")
        delivery, created = Delivery.objects.get_or_create(
            instance=instance,
            key=hook.delivery,
            defaults={
                "tenant_id": instance.tenant_id,
                "event": hook.event,
                "action": payload.action[:64] if issue else "",
                "repository": repository,
                "repository_name": payload.repository.full_name[:255] if payload.repository else "",
                "number": issue.number if issue else None,
                "sender": payload.sender.login if payload.sender else "",
                **excerpts.of_hook(hook, repository),
            },
        )
        if created and repository and payload.action in ("edited", "deleted"):
            Repository.objects.locked().get(pk=repository.pk)  # before the rows of other deliveries
            excerpts.erase_earlier(delivery, hook, repository)
        if created and repository:
            outcomes.note_hook(repository, hook)
        if created and repository and (deleted or (delivery.comment_id and payload.action == "deleted")):
            gone = excerpts.about(repository, delivery.number, delivery.comment_id)
            excerpts.erase(gone)
            drop_deleted(gone, by=f"gitea:{delivery.sender}")
        if created and repository and deleted:
            cause = "issue_deleted" if issue else "repository_gone"
            dead_ends.end_all(repository, delivery.number, cause, by=f"gitea:{delivery.sender}")
            settle(delivery, Outcome.ACCEPTED, Reason.DELETED)
        elif created and repository:
            meaning = watching.note_hook(repository, hook, meaning)
            _act(delivery, repository, _with_history(meaning, hook, repository))
        elif created:
            testing = meaning == Ignored(Reason.TEST_DELIVERY)
            settle(delivery, Outcome.IGNORED, Reason.TEST_DELIVERY if testing else Reason.UNKNOWN_REPOSITORY)
    return delivery, created


def note_ci(instance: Instance, payload: Payload) -> None:
    """No delivery is recorded for it: a busy CI would bury those that people look for."""
    repository = _repository_of(instance, payload.run.repository if payload.run else payload.repository)
    if repository and (run := payload.run or payload.workflow_run):
        SeenRun.objects.get_or_create(repository=repository, run_id=run.id, defaults={"commit": run.commit})
        red_ci.note_event(repository, run.commit)
    elif repository and (job := payload.workflow_job):
        now = {"commit": job.head_sha, "name": storable(job.name)[:255], "state": storable(job.state)[:32]}
        SeenJob.objects.update_or_create(repository=repository, job_id=job.id, defaults=now)
        red_ci.note_event(repository, job.head_sha)
    elif repository and payload.state != "pending":
        red_ci.note_event(repository, payload.sha)


def is_own_progress(instance: Instance, hook: Hook) -> bool:
    """The bot's edit of a receipt. No delivery is recorded for it either."""
    sender, comment = hook.payload.sender, hook.payload.comment
    if not (hook.is_about_a_comment and hook.payload.action == "edited" and sender and comment):
        return False
    return sender.is_(instance.bot_id, instance.bot_login) and "<!-- samovar:receipt " in comment.body


def note_push(instance: Instance, payload: Payload) -> None:
    repository = _repository_of(instance, payload.repository)
    if repository and payload.repository and payload.ref == f"refs/heads/{payload.repository.default_branch}":
        remember_push(repository, payload)
        file.note_push(repository)


def _repository_of(instance: Instance, repo: Repo | None, *, may_adopt: bool = True) -> Repository | None:
    if repo is None:
        return None
    which = {"gitea_id": repo.id} if repo.id else {"name__iexact": repo.full_name}
    if repository := instance.repositories.filter(**which, replaced_by=None).first():
        return repository
    since = instance.organisations.get(repo.owner_login.lower())
    return adopt(instance, repo, datetime.fromisoformat(since)) if may_adopt and since and repo.id else None


def _with_history(meaning: Meaning, hook: Hook, repository: Repository) -> Meaning:
    """Note what a new comment tells of its sender. One without a mention may still answer the bot's review."""
    payload = hook.payload
    sender, comment, issue = payload.sender, payload.comment, payload.issue
    if not hook.is_about_a_comment or payload.action != "created":
        return meaning
    if not (sender and issue and comment and comment.created_at):
        return meaning
    if (may_write := signed_right(payload)) is not None:
        rights.remember(repository, sender, may_write, comment.created_at)
    reviews = repository.effects.filter(number=issue.number, kind=Effect.Kind.REVIEW)
    if meaning == Ignored(Reason.NO_MENTION) and issue.is_pull and reviews.exists():
        return PossibleTrigger([TriggerKind.CODE_REPLY], issue.number, sender, comment.created_at)
    return meaning


def _act(delivery: Delivery, repository: Repository, meaning: Meaning) -> None:
    match meaning:
        case Ignored(reason, detail):
            settle(delivery, Outcome.IGNORED, reason, detail=detail)
        case Withdrawal():
            if not meaning.comment_id:
                drop_closed(repository, meaning.number, meaning.at, by=f"gitea:{delivery.sender}")
            withdraw(repository, meaning, by=f"gitea:{delivery.sender}")
            detail = "mention_deleted" if meaning.comment_id else "issue_closed"
            settle(delivery, Outcome.ACCEPTED, Reason.WITHDRAWN, detail=detail)
        case _ if repository.status == Repository.Status.DISABLED:
            settle(delivery, Outcome.REJECTED, Reason.REPOSITORY_DISABLED)
        case PossibleTrigger(ways) if not set(ways) & set(repository.ways):
            settle(delivery, Outcome.IGNORED, Reason.WAY_OFF, detail=ways[0])
        case PossibleTrigger([TriggerKind.LABEL]) if not repository.label:
            settle(delivery, Outcome.IGNORED, Reason.WAY_OFF, detail="no_label")
        case Trigger() if (refusal := rights.refusal(repository, meaning)) != Reason.RIGHTS_UNKNOWN:
            judge(delivery, repository, meaning, refusal)
        case _:
            delivery.waiting = as_json(meaning)
            delivery.save(update_fields=["waiting"])
            wake.look_up(delivery.pk)
