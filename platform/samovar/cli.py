"""The ``samovar`` command: Django's management commands, with Samovar's settings."""

import os
import sys
import tempfile
import textwrap

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, execute_from_command_line, get_commands, load_command_class

from samovar import __version__
from samovar.environment import InvalidSetting

_OUR_APPS = ("samovar.core", "samovar.serve", "samovar.demo", "capabilities", "gitea_agent", "memory_search")
_GROUPS = {
    "Run it": ["demo", "init", "serve", "doctor"],
    "The Gitea bot": ["model", "gitea", "profile"],
    "Session search": ["sessions", "search"],
    "The tool hub": ["token", "capabilities", "mcp", "upstream", "grant", "approval"],
    "People": ["user", "notify", "createsuperuser"],
}


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        print(f"samovar {__version__}")
        return
    if sys.argv[1:3] == ["gitea", "check-config"]:  # it runs on laptops and in CI, and leaves no home there
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        with tempfile.TemporaryDirectory() as os.environ["SAMOVAR_HOME"]:
            _run()
    elif sys.argv[1:2] == ["demo"]:
        from samovar.demo.scratch import own_settings  # Deferred: no other command needs it.

        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        with own_settings():
            _run()
    else:
        _run()


def _run() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "samovar.settings")
    try:
        # Django would hide a bad setting behind "unknown command".
        __import__(os.environ["DJANGO_SETTINGS_MODULE"])
        if sys.argv[1:] in ([], ["-h"], ["--help"], ["help"]):
            django.setup()
            print(usage())
        else:
            execute_from_command_line(["samovar", *sys.argv[1:]])
    except (ImproperlyConfigured, InvalidSetting) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def own_commands() -> dict[str, dict[str, BaseCommand]]:
    """By group. A command that no group names is in the last."""
    ours = {name: load_command_class(app, name) for name, app in sorted(get_commands().items()) if app in _OUR_APPS}
    groups = {title: {name: ours.pop(name) for name in names} for title, names in _GROUPS.items()}
    return groups | {"Look after it": ours}


def usage() -> str:
    """``samovar --help``: Samovar's own commands first, and Django's by name alone."""
    lines = ["usage: samovar COMMAND [options]", "", "A self-hosted home for a team's coding agents."]
    for title, commands in own_commands().items():
        lines += ["", f"{title}:"]
        for name, command in commands.items():
            lines += textwrap.wrap(command.help, 100, initial_indent=f"  {name:17}", subsequent_indent=" " * 19)
    django = sorted(name for name, app in get_commands().items() if app.startswith("django."))
    lines += ["", *textwrap.wrap(f"Django's own: {', '.join(django)}.", 100, subsequent_indent="  ")]
    return "\n".join([*lines, "", "`samovar COMMAND --help` describes one."])
