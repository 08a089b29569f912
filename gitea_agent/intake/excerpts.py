"""What a delivery keeps of the text that it was about, so that an admin can see why the bot kept silent."""

from typing import Any

from django.db.models import Q, QuerySet

from gitea_agent.forge.payloads import Hook
from gitea_agent.models import Delivery, Instance, Repository
from gitea_agent.triggers import Trigger, bounded, comment_key
from samovar.core.masking import mask
from samovar.core.text import shorten

LONGEST_EXCERPT = 2000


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
    if payload.action == "deleted" or about(repository, issue.number).filter(deletions).exists():
        return fields | {"is_text_erased": True}
    versions = _versions(repository, issue.number, fields["comment_id"])
    if payload.action != "edited" and versions.filter(action="edited").exists():
        return fields
    return fields | {"text": _excerpt((comment or issue).body, repository.instance)}


def about(repository: Repository, number: int | None, comment_id: int | None = None) -> QuerySet[Delivery]:
    """The deliveries of a comment, of an issue, or, without a number, of the whole repository."""
    rows = Delivery.objects.filter(tenant=repository.tenant_id)
    if number is not None:  # the subquery keeps SQLite on the index of numbers
        rows = Delivery.objects.filter(pk__in=rows.filter(number=number).values("pk"))
    rows = rows.filter(repository__in=[repository, *repository.replaces.all()])
    return rows.filter(Q(comment_id=comment_id) | Q(trigger_key=comment_key(comment_id))) if comment_id else rows


def erase(rows: QuerySet[Delivery]) -> None:
    rows.filter(~Q(text="") | Q(waiting__isnull=False)).update(text="", is_text_erased=True)


def erase_earlier(edit: Delivery, repository: Repository) -> None:
    """People edit to take back what they have pasted. A request that waits is still judged on the text that it had."""
    earlier = _versions(repository, edit.number, edit.comment_id).exclude(text__in=["", edit.text])
    earlier.filter(waiting__isnull=True).update(text="", is_text_erased=True)
    earlier.update(text="")


def _versions(repository: Repository, number: int | None, comment_id: int | None) -> QuerySet[Delivery]:
    """The deliveries of one comment, or else of the description."""
    rows = about(repository, number, comment_id)
    return rows if comment_id else rows.filter(event__in=["issues", "pull_request"])


def _excerpt(text: str, instance: Instance) -> str:
    """It is masked before it is cut, as half a key would not be recognised."""
    return text and shorten(mask(bounded(text), instance.known_secrets), LONGEST_EXCERPT, "\n…\n")
