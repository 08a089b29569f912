"""How a task enters the queue: with its receipt, in one transaction."""

from typing import Any
from uuid import UUID, uuid5

from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from gitea_agent import wake
from gitea_agent.models import AUTOMATIC, Conversation, Repository, Task, TriggerKind
from gitea_agent.queue import budgets, receipts
from gitea_agent.triggers import Trigger, as_json, opening_key, trigger_from
from samovar.core.audit import audit
from samovar.core.identity import Caller


def conversation_for(repository: Repository, number: int) -> Conversation:
    """A pull request that the bot opened belongs to the conversation that made it."""
    made_it = repository.conversations.filter(pull_number=number).first()
    return made_it or repository.conversations.get_or_create(number=number)[0]


@transaction.atomic
def enqueue(conversation: Conversation, trigger: Trigger, *, by: Caller | str = "", **fields: Any) -> Task:
    """Every task starts here. If a budget leaves no room for it, this raises that budget's failure."""
    budgets.admit(conversation, automatic=trigger.way in AUTOMATIC)
    repository, subject = conversation.repository, trigger.subject
    fields = {"trigger_key": trigger.key, "requested_at": trigger.at, **fields}
    task = Task.objects.create(
        uuid=uuid_for(repository, fields["trigger_key"], fields.get("follows")),
        tenant_id=repository.tenant_id,
        repository=repository,
        conversation=conversation,
        way=trigger.way,
        schedule=trigger.schedule,
        # A request that comes with the opening of a pull request is one with its mention, label or assignment.
        review_requested=trigger.way == TriggerKind.REVIEW_REQUEST
        or (subject.is_pull and trigger.key == opening_key(subject.number)),
        number=subject.number,
        is_pull=subject.is_pull,
        title=subject.title,
        requester=trigger.sender.login,
        trigger=as_json(trigger),
        **fields,
    )
    audit("task.queued", task, by=by or f"gitea:{trigger.sender.login}", way=task.sequel or task.way)
    if not (task.is_quiet or task.is_a_ci_try):
        receipts.acknowledge(task)
    wake.run_next(conversation.host)
    return task


def follow(task: Task, sequel: Task.Sequel, key: str, *, by: Caller | str, **fields: Any) -> Task:
    """A new task for the same request, on the same thread."""
    earlier = {"follows": task, "sequel": sequel, "context": task.context, "requested_at": timezone.now(), **fields}
    trigger = trigger_from(task.trigger)
    if sequel != Task.Sequel.APPROVAL:  # whoever asks for it has the right to, under today's owner
        trigger = replace(trigger, owner_id=0)
    return enqueue(task.conversation, trigger, by=by, trigger_key=key, **earlier)


def uuid_for(repository: Repository, trigger_key: str, follows: Task | None = None) -> UUID:
    """A request that is found again, once an older backup is restored, gets the same markers as the first time."""
    return uuid5(follows.uuid if follows else repository.instance.hook_key, f"{repository.gitea_id}:{trigger_key}")
