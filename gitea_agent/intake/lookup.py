"""Finishing a pending delivery, with what only Gitea's API can tell."""

from datetime import timedelta

import msgspec
from django.utils import timezone

from gitea_agent.forge.repository import Forge
from gitea_agent.intake import excerpts, rights
from gitea_agent.intake.admission import judge, settle
from gitea_agent.intake.timeline import triggers_since
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Delivery
from gitea_agent.triggers import PossibleTrigger, Trigger, as_json

Outcome, Reason = Delivery.Outcome, Delivery.Reason
AGAIN_AFTER = timedelta(seconds=15)
GIVE_UP_AFTER = timedelta(days=7)


def due() -> list[int]:
    pending = Delivery.objects.filter(outcome=Outcome.PENDING, retry_at__lte=timezone.now())
    return list(pending.order_by("pk").values_list("pk", flat=True))


def look_up(delivery_id: int) -> None:
    now = timezone.now()
    pending = Delivery.objects.filter(pk=delivery_id, outcome=Outcome.PENDING)
    if not pending.filter(retry_at__lte=now).update(retry_at=now + AGAIN_AFTER):
        return
    delivery = Delivery.objects.select_related("repository__instance").get(pk=delivery_id)
    assert delivery.repository
    try:
        _finish(delivery, Forge(delivery.repository))
    except Failure as failure:
        if not failure.retryable or now - delivery.created_at > GIVE_UP_AFTER:
            settle(delivery, Outcome.REJECTED, Reason.GITEA_REFUSED, detail=failure.code)


def consider(forge: Forge, trigger: Trigger, event: str) -> None:
    """Judge a trigger that has no delivery of its own."""
    repository = forge.repository
    trigger = msgspec.structs.replace(trigger, owner_id=forge.repo.owner_id)
    refusal = rights.refusal(repository, trigger, forge)
    delivery, _ = Delivery.objects.get_or_create(
        instance=repository.instance,
        key=f"{repository.pk}:{trigger.key}:{trigger.way}",
        defaults={
            "tenant_id": repository.tenant_id,
            "event": event,
            "action": trigger.way,
            "repository": repository,
            "repository_name": repository.name,
            "number": trigger.subject.number,
            "sender": trigger.sender.login,
            "waiting": as_json(trigger),
            **excerpts.of_trigger(trigger, repository.instance),
        },
    )
    judge(delivery, repository, trigger, refusal)


def unjudged(forge: Forge, triggers: list[Trigger]) -> list[Trigger]:
    keys = [trigger.key for trigger in triggers]
    repository = forge.repository
    # Two ways can share a key, and one that is switched off says nothing of the other.
    judged = {
        *repository.deliveries.filter(trigger_key__in=keys)
        .exclude(reason=Reason.WAY_OFF)
        .values_list("trigger_key", flat=True),
        *repository.tasks.filter(trigger_key__in=keys).values_list("trigger_key", flat=True),
    }
    return [trigger for trigger in triggers if trigger.key not in judged]


def _finish(delivery: Delivery, forge: Forge) -> None:
    waiting = msgspec.convert(delivery.waiting, Trigger | PossibleTrigger)
    triggers = [waiting]
    if isinstance(waiting, PossibleTrigger):
        found = triggers_since(forge, forge.issue(waiting.number), waiting.at)
        found = [
            each for each in found if each.way in waiting.ways and (waiting.sender or each.sender).id == each.sender.id
        ]
        if not found:
            detail = waiting.ways[0] if len(waiting.ways) == 1 else ""
            return settle(delivery, Outcome.IGNORED, Reason.NOT_FOR_THE_BOT, detail=detail)
        if not (triggers := unjudged(forge, found)):
            return settle(delivery, Outcome.DUPLICATE, Reason.ALREADY_SEEN)
    *earlier, last = triggers
    last = msgspec.structs.replace(last, owner_id=forge.repo.owner_id)
    if isinstance(waiting, PossibleTrigger) and not delivery.comment_id:
        vars(delivery).update(excerpts.of_trigger(last, forge.repository.instance))
    for trigger in earlier:
        consider(forge, trigger, delivery.event)
    return judge(delivery, forge.repository, last, rights.refusal(forge.repository, last, forge))
