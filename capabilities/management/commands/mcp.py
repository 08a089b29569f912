import os
import sys
from argparse import ArgumentParser
from contextlib import redirect_stdout
from typing import Any

from capabilities.mcp import stdio
from capabilities.oauth.registration import register_client
from samovar.core.errors import Unauthenticated
from samovar.core.identity import caller_for_token
from samovar.core.management.base import CommandGroup


class Command(CommandGroup):
    help = "Serve the capability hub to an MCP client."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.subcommand(parser, "stdio", self.stdio)
        register = self.subcommand(parser, "register", self.register)
        register.add_argument("name")
        register.add_argument("redirect_uris", nargs="+", metavar="REDIRECT_URI")
        register.add_argument("--secret", action="store_true", help="for a client that runs on a server")

    def register(self, name: str, redirect_uris: list[str], secret: bool, **options: Any) -> None:
        """Register an OAuth client that cannot register itself."""
        client, issued = register_client(name, redirect_uris, confidential=secret, by_itself=False)
        self.print_json({"clientId": client.client_id, **({"clientSecret": issued} if issued else {})})

    def stdio(self, **options: Any) -> None:
        """Serve the hub on stdin and stdout, as the caller of SAMOVAR_TOKEN."""
        secret = os.environ.pop("SAMOVAR_TOKEN", "").strip()
        if not secret:
            raise Unauthenticated(
                "unauthenticated", "SAMOVAR_TOKEN is not set.", hint="Make a token with `samovar token create`."
            )
        caller_for_token(secret)
        sink = sys.stdout.buffer
        # A stray print in an executor must not land among the messages.
        with redirect_stdout(sys.stderr):
            stdio.serve(secret, sys.stdin.buffer, sink)
