"""Telling a caller, once, that its session is not the one it had. The database knows, through restarts and machines."""

from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import IntegrityError, transaction

from capabilities.kernel import clock
from capabilities.models import UpstreamSession
from capabilities.upstreams.sessions.frames import Reply
from capabilities.upstreams.target import Target

#: A caller who stays away for longer starts afresh without being told.
REMEMBERED = timedelta(days=90)


def notice(target: Target, caller: str, reply: Reply) -> str:
    """One sentence, or none if nothing was lost."""
    if not reply.session:
        return ""
    rows = UpstreamSession.objects.filter(upstream_id=target.upstream_id, caller=caller)
    earlier = next(iter(rows.values_list("name", "host")), None)
    if earlier and earlier[0] == reply.session:
        return ""
    now = {"name": reply.session, "host": settings.HOST_ID, "joined_at": clock.now()}
    if earlier is None:
        UpstreamSession.objects.filter(upstream_id=target.upstream_id, joined_at__lt=clock.now() - REMEMBERED).delete()
        # Another call of this caller may have been first, or the upstream may have been removed.
        with suppress(IntegrityError), transaction.atomic():
            UpstreamSession.objects.create(upstream_id=target.upstream_id, caller=caller, **now)
        return ""
    rows.update(**now)
    elsewhere = "your last call ran on another machine" if earlier[1] != settings.HOST_ID else ""
    cause = elsewhere or reply.earlier_ending or "Samovar was restarted, or your token has a new secret"
    return f"This call ran in another session of {target.name}, without the state of your earlier calls: {cause}."
