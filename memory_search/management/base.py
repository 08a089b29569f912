"""What ``search`` and ``sessions`` share: whom they talk to, and how they write to a terminal."""

import io
import os
import re
import sys
import time
from argparse import ArgumentParser
from typing import Any

import msgspec
from django.conf import settings

from memory_search.client.protocol import Remote
from memory_search.models import ToolName
from samovar.core.identity import Caller, caller_for_user
from samovar.core.management.base import SamovarCommand, add_tenant_option, operator_in
from samovar.core.outbound import tls_context
from samovar.core.people import find_tenant, find_user
from samovar.core.text import storable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_STYLES = {"bold": "1", "faint": "2", "match": "1;33"}
_PROGRESS_SECONDS = 1


def add_audience_options(parser: ArgumentParser) -> None:
    add_tenant_option(parser)
    parser.add_argument("--user", metavar="U", help="act as this user, whose pushed sessions are theirs alone")
    parser.add_argument("--local", action="store_true", help="use this machine's home though SAMOVAR_URL is set")


def add_session_filters(parser: ArgumentParser) -> None:
    tools = {"claude": "claude-code"}
    parser.add_argument("--tool", type=lambda name: tools.get(name.lower(), name.lower()), choices=ToolName.values)
    parser.add_argument(
        "--project", type=storable, metavar="P", help="owner/name, or a working folder or its last name"
    )


def strip_controls(text: str) -> str:
    """Text of several lines that cannot command a terminal."""
    return _CONTROL.sub(" ", text)


class MemoryCommand(SamovarCommand):
    """Talks to the server at SAMOVAR_URL if there is one, and then needs no database."""

    _reported_at = 0.0

    def needs_database(self, options: dict[str, Any]) -> bool:
        return not settings.SERVER_URL or options.get("local", True)

    def run_from_argv(self, argv: list[str]) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")  # on Windows, a pipe's own encoding may have no Chinese
        super().run_from_argv(argv)

    def caller(self, options: dict[str, Any]) -> Caller:
        if options.get("user"):
            return caller_for_user(find_user(options["user"]), find_tenant(options["tenant"]))
        return operator_in(options["tenant"])

    def server(self) -> Any:
        from memory_search.client.http import HttpRemote  # heavy: the HTTP library

        return HttpRemote(settings.SERVER_URL, os.environ.get("SAMOVAR_TOKEN", "").strip(), tls_context())

    def remote(self, options: dict[str, Any], *, refresh: bool = False) -> Remote:
        """With ``refresh``, the logs are read first if no worker is doing so."""
        if not self.needs_database(options):
            return self.server()
        # Heavy: the index and the workers' jobs, which a laptop never needs.
        from memory_search.archive import collect
        from memory_search.indexing import sync
        from memory_search.search.local import LocalRemote

        caller = self.caller(options)
        if refresh and not sync.is_followed():
            collect.scan()
            collect.scan_missed_agent_logs()
            self.bring_up_to_date(caller)
        return LocalRemote(caller)

    def bring_up_to_date(self, caller: Caller) -> None:
        from memory_search.indexing import sync  # heavy, as above

        sync.bring_up_to_date(caller.tenant_id, self.progress)

    def print_json(self, data: Any) -> None:
        super().print_json(msgspec.to_builtins(data))

    def progress(self, message: str) -> None:
        if time.monotonic() - self._reported_at >= _PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            self.say(message)

    def styled(self, text: str, style: str) -> str:
        """Without colours, a match is set in guillemets."""
        if os.environ.get("FORCE_COLOR") or (self.stdout.isatty() and not os.environ.get("NO_COLOR")):
            return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
        return f"«{text}»" if style == "match" else text
