import logging
import socket
from argparse import ArgumentParser
from collections.abc import Collection
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import Q

from samovar.core.errors import SamovarError
from samovar.core.management.base import SamovarCommand, positive
from samovar.core.models import User, Worker
from samovar.core.notifications.watch import report_predecessors
from samovar.core.web.address import public_url, remember_local_url
from samovar.core.workers import run_last_sweeps
from samovar.serve.supervisor import ROLES, lock_roles, supervise

logger = logging.getLogger("samovar.serve")

STOP_MARGIN_SECONDS = 10
NO_OPERATOR = (
    "To sign in, run `samovar init` in another terminal, with the same SAMOVAR_HOME. "
    "It makes the user admin, and says where the password is."
)


class Command(SamovarCommand):
    help = "Run the web server, the workers and the scheduler."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=positive, default=8000, help="the port (default: %(default)s)")
        parser.add_argument("--mcp", action="store_true", help="serve the capability hub at /mcp")
        parser.add_argument("--web-workers", type=positive, default=1, metavar="N", help="web processes (default: 1)")
        parser.add_argument(
            "--role",
            action="append",
            choices=ROLES,
            type=str.lower,
            dest="roles",
            help="run this part alone; may be repeated (default: all three)",
        )

    def handle(self, *args: Any, host: str, port: int, mcp: bool, web_workers: int, **options: Any) -> None:
        roles = options["roles"] or ROLES
        settings.MCP_ENABLED = mcp or settings.MCP_ENABLED
        self.check()
        _require_a_shared_broker()
        with lock_roles(roles):
            self.serve(roles, host, port, web_workers)

    def serve(self, roles: Collection[str], host: str, port: int, web_workers: int) -> None:
        children = []
        if "web" in roles:
            children.append(["web", _free_address(host, port), str(port), str(web_workers)])
            shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
            settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, shown]
            remember_local_url(f"http://{shown}:{port}")
            self.announce(f"Samovar is starting at {public_url()}/")
            if not User.objects.filter(Q(is_superuser=True) | Q(username="admin")).exists():
                self.announce(NO_OPERATOR)
        if "worker" in roles:
            children += [["worker", queue] for queue in Worker.QUEUES]
            report_predecessors(*Worker.QUEUES)
            Worker.objects.filter(host=settings.HOST_ID).delete()
            if "web" not in roles:
                self.announce(f"The workers of host {settings.HOST_ID} are starting.")
        elif "web" in roles:
            children.append(["worker", "jobs", "local"])  # for this machine's search index and log folders
        if children:
            children += [[service] for service in settings.SERVICES]
        if "beat" in roles:
            children.append(["beat"])
        supervise(children, settings.DRAIN_SECONDS + STOP_MARGIN_SECONDS)
        if "worker" in roles:
            run_last_sweeps()

    def announce(self, message: str) -> None:
        if settings.LOG_FORMAT == "json":
            logger.info(message)
        else:
            super().announce(message)


def _require_a_shared_broker() -> None:
    others = Worker.objects.alive().exclude(host=settings.HOST_ID)
    if not settings.REDIS_URL and connection.vendor == "postgresql" and others.exists():
        raise SamovarError(
            "no_shared_broker",
            "Another machine uses this database, and without Redis neither can wake the other's workers.",
            hint="Set SAMOVAR_REDIS_URL on each machine.",
        )


def _free_address(host: str, port: int) -> str:
    """The IP address of ``host``, once it is clear that the port is free: granian would share it with another."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return probe.getsockname()[0]
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise SamovarError(
            "address_unavailable",
            f"Cannot listen on {host}:{port}: {cause}.",
            hint="Choose another --port (PORT= with make) or --host.",
        ) from None
