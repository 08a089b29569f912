"""Since when a repository has automatic review. What happened before that starts none."""

from datetime import datetime

from gitea_agent.models import Repository
from gitea_agent.queue import reviews


def note(repository_id: int, now: datetime) -> None:
    """Call it after a change of the setting or of the file."""
    row = Repository.objects.filter(pk=repository_id)
    repository = row.get()
    if repository.in_force.review.auto:
        row.filter(reviews_since=None).update(reviews_since=now)
    elif row.exclude(reviews_since=None).update(reviews_since=None):
        repository.watched_pulls.update(look_at=None, resume=None)
        reviews.drop(repository.tasks.all(), "automatic review was switched off")
