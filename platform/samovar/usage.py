"""``samovar --help``: Samovar's own commands first, and Django's by name alone."""

import textwrap

from django.core.management import BaseCommand, get_commands, load_command_class

_OUR_APPS = ("samovar.core", "samovar.serve", "capabilities", "gitea_agent", "memory_search")
_GROUPS = {
    "Run it": ["init", "serve", "doctor"],
    "The Gitea bot": ["model", "gitea", "profile"],
    "Session search": ["sessions", "search"],
    "The tool hub": ["token", "capabilities", "mcp", "upstream", "grant", "approval"],
    "People": ["user", "createsuperuser"],
}
_REST = "Look after it"


def own_commands() -> dict[str, dict[str, BaseCommand]]:
    """By group. A command that no group names is in the last."""
    ours = {name: load_command_class(app, name) for name, app in sorted(get_commands().items()) if app in _OUR_APPS}
    groups = {title: {name: ours.pop(name) for name in names} for title, names in _GROUPS.items()}
    return groups | {_REST: ours}


def usage() -> str:
    lines = ["usage: samovar COMMAND [options]", "", "A self-hosted home for a team's coding agents."]
    for title, commands in own_commands().items():
        lines += ["", f"{title}:"]
        for name, command in commands.items():
            lines += textwrap.wrap(command.help, 100, initial_indent=f"  {name:17}", subsequent_indent=" " * 19)
    django = sorted(name for name, app in get_commands().items() if app.startswith("django."))
    lines += ["", *textwrap.wrap(f"Django's own: {', '.join(django)}.", 100, subsequent_indent="  ")]
    return "\n".join([*lines, "", "`samovar COMMAND --help` describes one."])
