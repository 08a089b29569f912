from django.db import models
from django.utils import timezone


class Submission(models.Model):
    """A console form that was sent, so that any web process can tell when it is sent again."""

    digest = models.CharField(max_length=64, unique=True)
    #: Empty while the form is being carried out, and once the answer is too old to repeat.
    sealed_answer = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    answered_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.digest
