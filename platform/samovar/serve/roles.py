"""The roles of a server, each of which runs once on a home."""

import fcntl
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from django.conf import settings

from samovar.core.errors import Conflict
from samovar.core.web.address import local_url

ROLES = ("web", "worker", "beat")


@contextmanager
def holding(roles: Iterable[str]) -> Iterator[None]:
    """The server's forks share these locks, so a role is free when the last of them has ended, however it ended."""
    with ExitStack() as files:
        taken = []
        for role in sorted(set(roles), key=ROLES.index):
            file = files.enter_context((settings.HOME / f"serve-{role}.lock").open("a"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                taken.append(f"web at {local_url()}/" if role == "web" else role)
        if taken:
            raise Conflict(
                "already_serving",
                f"Samovar is already running on {settings.HOME}: {', '.join(taken)}.",
                hint="Stop it first, give this one another SAMOVAR_HOME, or add only a --role that is not running.",
            )
        yield
