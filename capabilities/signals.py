from functools import partial
from typing import Any

from django.db import transaction
from django.db.models.signals import post_delete
from django.dispatch import receiver

from capabilities.models import UpstreamAccount


@receiver(post_delete, sender=UpstreamAccount)
def end_account_sessions(instance: UpstreamAccount, **kwargs: Any) -> None:
    """However an account ends, no session or process keeps its credentials."""
    from capabilities.upstreams import client  # Deferred: most processes never reach an upstream.

    transaction.on_commit(partial(client.end_sessions, instance.upstream_id, instance.label))
