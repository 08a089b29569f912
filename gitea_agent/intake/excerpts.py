"""What a delivery keeps of the text that it was about, so that an admin can see why the bot kept silent."""

from typing import Any

from django.db.models import Q, QuerySet

from gitea_agent.forge.payloads import Hook
from gitea_agent.models import Delivery, Instance, Repository
from gitea_agent.triggers import Trigger, bounded, comment_key
from samovar.core.masking import mask
from samovar.core.text import shorten

LONGEST_EXCERPT = 2000
_RECOGNISABLE = 100


def of_trigger(trigger: Trigger, instance: Instance) -> dict[str, Any]:
    return {"comment_id": trigger.comment_id or None, "text": _excerpt(trigger.text, instance)}


def of_hook(hook: Hook, repository: Repository | None) -> dict[str, Any]:
    """No text is kept from a repository that is not connected, or that is disabled."""
    payload = hook.payload
    issue, comment = payload.issue or payload.pull_request, payload.comment if hook.is_about_a_comment else None
    fields: dict[str, Any] = {"comment_id": comment.id if comment and comment.id > 0 else None}
    if not (repository and issue) or repository.status == Repository.Status.DISABLED:
        return fields
    if not (comment or (hook.is_about_an_issue and payload.action in ("opened", "edited"))):
        return fields
    # Gitea's deliveries can overtake one another, and an admin can send an old one again.
    deletions = Q(reason=Delivery.Reason.DELETED) | (Q(comment_id=comment.id, action="deleted") if comment else Q())
    rows = about(repository, issue.number)
    if payload.action == "deleted" or rows.filter(deletions).exists():
        return fields | {"is_text_erased": True}
    original = comment or issue
    fields["text_written_at"] = original.updated_at
    later = Q(text_written_at__gt=original.updated_at) if original.updated_at else Q(pk=None)
    edits = _versions(rows, fields["comment_id"]).filter(action="edited")
    if (edits.filter(later) if payload.action == "edited" else edits).exists():
        return fields | {"is_text_outdated": True}
    return fields | {"text": _excerpt(original.body, repository.instance)}


def about(repository: Repository, number: int | None, comment_id: int | None = None) -> QuerySet[Delivery]:
    """The deliveries of a comment, of an issue, or, without a number, of the whole repository."""
    rows = Delivery.objects.filter(tenant=repository.tenant_id)
    if number is not None:  # the subquery keeps SQLite on the index of numbers
        rows = Delivery.objects.filter(pk__in=rows.filter(number=number).values("pk"))
    rows = rows.filter(repository__in=[repository, *repository.replaces.all()])
    return _versions(rows, comment_id) if comment_id else rows


def erase(rows: QuerySet[Delivery]) -> None:
    rows.filter(~Q(text="") | Q(waiting__isnull=False)).update(text="", is_text_erased=True)


def erase_earlier(delivery: Delivery, hook: Hook, repository: Repository) -> None:
    """After an edit or a deletion, with which people take back what they have pasted."""
    payload, gone = hook.payload, {"text": "", "is_text_outdated": True}
    rows = about(repository, delivery.number)
    if payload.action == "edited" and not delivery.is_text_outdated:
        _versions(rows, delivery.comment_id).exclude(text__in=["", delivery.text]).update(**gone)
    former = payload.changes.body.text if payload.changes and payload.changes.body else ""
    if payload.comment and payload.action == "deleted":
        former = payload.comment.body
    # A review's delivery quotes its comments, and does not have their ids.
    if delivery.comment_id and (quoted := _excerpt(former, repository.instance).strip()[:_RECOGNISABLE]):
        rows.filter(trigger_key__startswith="review:", text__contains=quoted).update(**gone)


def _versions(rows: QuerySet[Delivery], comment_id: int | None) -> QuerySet[Delivery]:
    """Of an issue's deliveries, those of one comment, or else of the description."""
    if comment_id:
        return rows.filter(Q(comment_id=comment_id) | Q(trigger_key=comment_key(comment_id)))
    return rows.filter(event__in=["issues", "pull_request"])


def _excerpt(text: str, instance: Instance) -> str:
    """It is masked before it is cut, as half a key would not be recognised."""
    return text and shorten(mask(bounded(text), instance.known_secrets), LONGEST_EXCERPT, "\n…\n")
