from django.db import models

from capabilities.models.upstreams import Upstream


class UpstreamSession(models.Model):
    """The session in which a caller last reached an upstream. It outlasts the session, so that a loss can be told."""

    upstream = models.ForeignKey(Upstream, models.CASCADE, related_name="+")
    caller = models.CharField(max_length=64)
    #: Samovar's own name for it, which opens nothing.
    name = models.CharField(max_length=16)
    host = models.TextField()
    joined_at = models.DateTimeField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["upstream", "caller"], name="one_session_per_caller"),)

    def __str__(self) -> str:
        return self.name
