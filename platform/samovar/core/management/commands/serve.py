import json
import os
import socket
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.db import connections

from samovar.core.address import remember_local_url
from samovar.core.errors import SamovarError
from samovar.core.management.base import SamovarCommand, positive
from samovar.core.models import Worker

STOP_MARGIN_SECONDS = 10


class Command(SamovarCommand):
    help = "Run the web server, the workers and the scheduler."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=positive, default=8000, help="the port (default: %(default)s)")
        parser.add_argument("--mcp", action="store_true", help="serve the capability hub at /mcp")
        parser.add_argument("--web-workers", type=positive, default=1, metavar="N", help="web processes (default: 1)")

    def handle(self, *args: Any, host: str, port: int, mcp: bool, web_workers: int, **options: Any) -> None:
        settings.MCP_ENABLED = mcp or settings.MCP_ENABLED
        self.check()
        address = _free_address(host, port)
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        url = f"http://{shown}:{port}"
        remember_local_url(url)
        Worker.objects.filter(host=settings.HOST_ID).delete()
        connections.close_all()

        self.say(f"Samovar is starting at {settings.PUBLIC_URL or url}/")
        children = [["web", address, str(port), str(web_workers)], *(["worker", q] for q in Worker.QUEUES), ["beat"]]
        plan = {"children": children, "deadline": settings.DRAIN_SECONDS + STOP_MARGIN_SECONDS}
        environment = {
            **os.environ,
            "SAMOVAR_HOME": str(settings.HOME),
            "SAMOVAR_MCP_ENABLED": str(settings.MCP_ENABLED),
            "SAMOVAR_ALLOWED_HOSTS": " ".join([*settings.ALLOWED_HOSTS, shown]),
            "CELERY_SKIP_CHECKS": "1",  # they have just run
        }
        sys.stderr.flush()
        os.execve(sys.executable, [sys.executable, "-Pm", "samovar.serve.supervisor", json.dumps(plan)], environment)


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
