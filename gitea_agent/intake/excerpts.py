"""What a delivery keeps of the text that it was about, so that an admin can see why the bot kept silent."""

from typing import Any

from django.db.models import QuerySet

from gitea_agent.forge.payloads import Hook
from gitea_agent.models import Delivery, Instance, Repository
from gitea_agent.triggers import Trigger, bounded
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
    if comment:
        # Gitea's deliveries can overtake one another, and an admin can send an old one again.
        gone = _rows(repository, issue.number, comment.id).filter(is_text_erased=True)
        if payload.action == "deleted" or gone.exists():
            return fields | {"is_text_erased": True}
        return fields | {"text": _excerpt(comment.body, repository.instance)}
    if hook.is_about_an_issue and payload.action in ("opened", "edited"):
        return fields | {"text": _excerpt(issue.body, repository.instance)}
    return fields


def erase(repository: Repository, number: int | None, comment_id: int | None) -> None:
    """The texts of a deleted comment, of a deleted issue, or, without a number, of a deleted repository."""
    _rows(repository, number, comment_id).exclude(text="").update(text="", is_text_erased=True)


def _rows(repository: Repository, number: int | None, comment_id: int | None) -> QuerySet[Delivery]:
    rows = Delivery.objects.filter(tenant=repository.tenant_id)
    if number is None:
        return rows.filter(repository=repository)
    # The subquery keeps SQLite on the index of numbers.
    rows = Delivery.objects.filter(pk__in=rows.filter(number=number).values("pk"), repository=repository)
    return rows if comment_id is None else rows.filter(comment_id=comment_id)


def _excerpt(text: str, instance: Instance) -> str:
    """It is masked before it is cut, as half a key would not be recognised."""
    return text and shorten(mask(bounded(text), instance.known_secrets), LONGEST_EXCERPT, "\n…\n")
