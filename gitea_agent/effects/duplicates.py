"""A later look for comments, reviews, issues and attachments whose first try, long given up, landed after all."""

from django.utils import timezone

from gitea_agent.effects import attachments, chores, comments, own_issues, pulls, records, summaries
from gitea_agent.effects.outbox import GIVE_UP_AFTER
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Instance


def delete_late_duplicates(instance: Instance) -> None:
    now, down = timezone.now(), False
    due = Effect.objects.filter(repository__instance=instance, recheck_at__lte=now)
    for effect in due.select_related("repository__instance", "task"):
        if down:
            return
        forge, again = Forge(effect.repository), None
        try:
            if effect.kind == Effect.Kind.REVIEW and effect.task:
                pulls.sole_review(forge, effect.task)
            elif effect.kind == Effect.Kind.SUMMARY:
                summaries.bring_up_to_date(forge, effect)
            elif effect.kind == Effect.Kind.ATTACHMENT:
                attachments.delete_late_duplicates(forge, effect)
            elif effect.kind == Effect.Kind.NEW_ISSUE:
                chores.find_filed(forge, effect)
            elif effect.kind == Effect.Kind.OWN_ISSUE:
                own_issues.find(forge, effect)
            else:
                comments.delete_duplicates(forge, comments.copies_of(forge, effect))
        except Failure as failure:
            if failure.retryable and now - effect.created_at < GIVE_UP_AFTER:
                again = now + records.RECHECK_AFTER
                down = forge.is_down()
        Effect.objects.filter(pk=effect.pk, recheck_at=effect.recheck_at).update(recheck_at=again)
