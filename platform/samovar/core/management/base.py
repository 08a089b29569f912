"""What Samovar's commands have in common."""

import getpass
import json
import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from django.db import OperationalError

from samovar.core.audit import watching
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller, caller_for_operator
from samovar.core.people import find_tenant
from samovar.core.storage.database import prepare_database
from samovar.core.terminal import add_json_option as add_json_option
from samovar.core.terminal import add_tenant_option as add_tenant_option
from samovar.core.terminal import positive as positive
from samovar.core.terminal import table_lines


class SamovarCommand(BaseCommand):
    """Prepares the database, and turns a ``SamovarError`` into a sentence, a hint and a non-zero exit."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback"),
        *("--no-color", "--force-color", "--skip-checks"),
    }

    def needs_database(self, options: dict[str, Any]) -> bool:
        return True

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.needs_database(options):
                prepare_database(announce=self.announce)
            return super().execute(*args, **options)
        except SamovarError as error:
            raise CommandError(f"{error.message}\n{error.hint}".strip()) from error
        except OperationalError as error:
            cause = str(error).partition("\n")[0]
            raise CommandError(
                f"The database cannot be used: {cause}\nCheck the disk, or SAMOVAR_DATABASE_URL."
            ) from error

    def say(self, message: str) -> None:
        """Progress and messages go to stderr, so that stdout holds data alone."""
        self.stderr.write(message, style_func=str)

    def announce(self, message: str) -> None:
        """Say something that must be seen at once, as a wait follows."""
        self.say(message)
        self.stderr.flush()

    @contextmanager
    def reporting_change(self, done: str) -> Iterator[None]:
        """Says ``done`` only if the verbs inside have written to the audit trail."""
        with watching() as events:
            yield
        self.say(done if events else "Nothing was changed: these settings are already stored.")

    def print_json(self, data: Any) -> None:
        self.stdout.write(json.dumps(data, cls=DjangoJSONEncoder, ensure_ascii=False, indent=2))

    def print_table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        for line in table_lines(headings, rows):
            self.stdout.write(line)


class CommandGroup(SamovarCommand):
    """A command with subcommands. ``add_arguments`` declares each with ``subcommand``."""

    _subparsers: Any

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        self._subparsers = None
        return super().create_parser(prog_name, subcommand, **kwargs)

    def subcommand(self, parser: ArgumentParser, name: str, handler: Callable[..., None]) -> ArgumentParser:
        """Add a subcommand, described by its handler's docstring. The handler gets the options as keywords."""
        if self._subparsers is None:
            self._subparsers = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")
        child = self._subparsers.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        child.set_defaults(handler=handler)
        return child

    def handle(self, *args: Any, handler: Callable[..., None], **options: Any) -> None:
        handler(**options)


class TenantCommandGroup(CommandGroup):
    """Each of its subcommands takes ``--tenant``."""

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        for child in self._subparsers.choices.values():
            add_tenant_option(child)
        return parser


def operator_in(tenant: str, *, create: bool = False) -> Caller:
    return caller_for_operator(find_tenant(tenant, create=create))


def ask_secret(prompt: str, variable: str) -> str:
    """A secret from the environment, a prompt or a pipe. Never from an argument, which others can read."""
    if value := os.environ.get(variable):
        return value.strip()
    return (getpass.getpass(f"{prompt}: ") if sys.stdin.isatty() else sys.stdin.readline()).strip()
