import os
from argparse import ArgumentParser, BooleanOptionalAction
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from capabilities.access.actions import grant
from capabilities.kernel.definitions import Kind, Risk
from capabilities.models import Upstream, UpstreamTool
from capabilities.upstreams import actions, client_config
from capabilities.upstreams.account_settings import AccountSettings
from capabilities.upstreams.accounts import page_path
from capabilities.upstreams.refresh import refresh
from samovar.core.errors import Conflict, NotFound, SamovarError
from samovar.core.identity import Caller
from samovar.core.management.base import (
    TenantCommandGroup,
    add_json_option,
    ask_secret,
    operator_in,
    positive,
)
from samovar.core.text import printable
from samovar.core.web.address import public_url


class Command(TenantCommandGroup):
    help = "Put other MCP servers behind the hub."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommand(parser, "add", self.add)
        change = self.subcommand(parser, "set", self.change)
        from_file = self.subcommand(parser, "import", self.from_file)
        overview = self.subcommand(parser, "list", self.overview)
        show = self.subcommand(parser, "show", self.show)
        enable = self.subcommand(parser, "enable", self.enable)
        accept = self.subcommand(parser, "accept", self.accept)
        tool = self.subcommand(parser, "tool", self.tool)
        plain = [self.subcommand(parser, verb, getattr(self, verb)) for verb in ("refresh", "disable", "remove")]
        for each in (add, change, show, enable, accept, *plain):
            each.add_argument("name")
        for each in (add, change):
            each.add_argument("url", nargs="?", default="", metavar="URL", help="its Streamable HTTP endpoint")
            each.add_argument("--command", default="", metavar="LINE", help="or: the command line of a stdio server")
            each.add_argument(
                "--bearer", action="store_true", help="send a token: asked for, or SAMOVAR_UPSTREAM_TOKEN"
            )
            each.add_argument("--header", action="append", default=[], metavar="NAME", help="its value is asked for")
            each.add_argument("--env", action="append", default=[], metavar="NAME", help="pass on this variable")
            each.add_argument(
                "--personal", action="append", metavar="NAME", help="each user gives this header or variable"
            )
            each.add_argument("--oauth", action="store_true", help="each user signs in by OAuth")
            each.add_argument("--no-personal", action="store_true", help="stop asking users for either")
            each.add_argument("--oauth-scope", action="append", metavar="SCOPE", help="in place of those it suggests")
            each.add_argument("--client-id", metavar="ID", help="of an OAuth client that you registered there")
            each.add_argument(
                "--client-secret", action="store_true", help="it has one: asked for, or SAMOVAR_UPSTREAM_CLIENT_SECRET"
            )
            each.add_argument("--timeout", type=positive, metavar="SECONDS", help="for a call (default: 30)")
            each.add_argument("--cwd", type=Path, metavar="FOLDER", help="where the command runs")
            each.add_argument("--shared", action=BooleanOptionalAction, help="one session for all callers")
        from_file.add_argument("file", type=Path, metavar="FILE")
        enable.add_argument("--everyone", action="store_true", help="also grant it to every member")
        accept.add_argument("tools", nargs="*", metavar="TOOL", help="these alone")
        tool.add_argument("code", metavar="NAME.TOOL")
        tool.add_argument(
            "--risk", type=str.upper, choices=list(map(str, Risk)), help="a HIGH-risk call needs approval"
        )
        tool.add_argument("--on", action="store_const", const=True, dest="enabled", help="serve it")
        tool.add_argument("--off", action="store_const", const=False, dest="enabled", help="do not serve it")
        for each in (overview, show):
            add_json_option(each)

    def add(self, name: str, tenant: str, **options: Any) -> None:
        """Add a server and read its tools. Nothing is served until it is enabled."""
        by = operator_in(tenant, create=True)
        self._configure(actions.new_upstream(name, by=by), by, **options)
        self.say(f"See it with `samovar upstream show {name}`, and serve it with `samovar upstream enable {name}`.")

    def change(self, name: str, tenant: str, **options: Any) -> None:
        """Change a server's address, credentials or timeout. A new address needs its credentials anew."""
        self._configure(*_find(name, tenant), **options)

    def from_file(self, file: Path, tenant: str, **options: Any) -> None:
        """Add the servers of a client's mcp.json, .claude.json or config.toml. Its commands are run."""
        by, skipped = operator_in(tenant, create=True), []
        named: dict[str, client_config.Server] = {}
        for entry in client_config.entries_in(file):
            try:
                server = client_config.server_from(entry, os.environ)
                upstream = _upstream_for(server, named, by)
                named[upstream.name] = server
                if upstream.pk:
                    self.say(printable(f"Left out {entry}: it exists as {upstream}."))
                    continue
                actions.prepare(
                    upstream,
                    by=by,
                    url=server.url,
                    command=server.command,
                    folder=server.folder,
                    secrets=server.secrets,
                    timeout=server.timeout,
                )
                self.say(printable(f"The entry {entry} is named {upstream}."))
                self._report(actions.save(upstream, by=by))
            except SamovarError as error:
                if not isinstance(error, client_config.Disabled):
                    skipped.append(printable(str(entry)))
                self.say(printable(f"Left out {entry}. {error}"))
        if skipped:
            raise SamovarError("partly_imported", f"Not imported: {', '.join(skipped)}.", hint="The reasons are above.")
        self.say("Serve each with `samovar upstream enable NAME`.")

    def overview(self, tenant: str, as_json: bool, **options: Any) -> None:
        """List the servers."""
        upstreams = Upstream.objects.filter(tenant_id=operator_in(tenant).tenant_id)
        rows = [(each.name, each.enabled, each.address, _tally(each), each.error) for each in upstreams]
        if as_json:
            keys = ("name", "enabled", "address", "tools", "error")
            self.print_json([dict(zip(keys, row, strict=True)) for row in rows])
        else:
            table = [(name, "yes" if enabled else "no", *rest) for name, enabled, *rest in rows]
            self.print_table(["NAME", "ENABLED", "ADDRESS", "TOOLS", "ERROR"], table)

    def show(self, name: str, tenant: str, as_json: bool, **options: Any) -> None:
        """List what a server offers, what is not passed on and why, and the diff of each that waits for review."""
        upstream, by = _find(name, tenant)
        tools = list(upstream.tools.all())
        actions.note_shown([upstream.pk], tools, by=by)
        if as_json:
            keys = ("code", "kind", "state", "risk", "problem", "diff")
            self.print_json([{key: getattr(tool, key) for key in keys} for tool in tools])
            return
        rows = [(t.code, t.kind, t.state, t.risk if t.kind == Kind.TOOL else "", t.problem) for t in tools]
        self.print_table(["NAME", "KIND", "STATE", "RISK", "PROBLEM"], rows)
        self.say("The hub never passes on sampling, roots, log messages or icons.")
        for tool in tools:
            if diff := tool.diff:
                self.stdout.write(f"\n{tool.code}\n{diff}")

    def enable(self, name: str, tenant: str, everyone: bool, **options: Any) -> None:
        """Serve a server's tools, as NAME.tool. The first time, it refuses if one has changed since `show`."""
        upstream, by = _find(name, tenant)
        actions.enable(upstream, by=by)
        self._report(upstream)
        if everyone:
            grant(name, None, by=by)
        else:
            self.say(f"Members who are not admins need a grant: `samovar grant add {name} --everyone`, or --group.")

    def accept(self, name: str, tools: list[str], tenant: str, **options: Any) -> None:
        """Serve new and changed tools, and print what changed. It refuses if one has changed since `show`."""
        upstream, by = _find(name, tenant)
        codes = [tool if tool.startswith(f"{name}.") else f"{name}.{tool}" for tool in tools]
        chosen = [_find_tool(code, by) for code in codes] or list(upstream.tools.awaiting_review())
        actions.require_shown(upstream, chosen, by=by)
        actions.accept(chosen, by=by)
        for tool in chosen:
            self.stdout.write(f"{tool.code}\n{tool.diff}")
        self._report(upstream)

    def tool(self, code: str, risk: str | None, enabled: bool | None, tenant: str, **options: Any) -> None:
        """Set one tool's risk, or switch it off or on."""
        by = operator_in(tenant)
        actions.adjust(tool := _find_tool(code, by), by=by, enabled=enabled, risk=risk)
        self.say(f"{tool}: {tool.state}, risk {tool.risk}.")

    def refresh(self, name: str, tenant: str, **options: Any) -> None:
        """Read a server's tools now. The server does so every five minutes."""
        upstream = refresh(_find(name, tenant)[0])
        if upstream.error:
            raise SamovarError("upstream_failed", upstream.error, hint="Mend it, or see `samovar upstream set --help`.")
        self._report(upstream)

    def disable(self, name: str, tenant: str, **options: Any) -> None:
        """Stop serving a server's tools."""
        upstream, by = _find(name, tenant)
        actions.disable(upstream, by=by)
        self.say(f"Disabled {name}.")

    def remove(self, name: str, tenant: str, **options: Any) -> None:
        """Forget a server, with its credentials and grants."""
        upstream, by = _find(name, tenant)
        actions.remove(upstream, by=by)
        self.say(f"Removed {name}.")

    def _configure(self, upstream: Upstream, by: Caller, url: str, command: str, **options: Any) -> None:
        folder = options["cwd"] and str(options["cwd"].expanduser().absolute())
        if command and not (folder or upstream.folder):
            folder = client_config.folder_for(command, Path.cwd())
        chosen = {"timeout": options["timeout"], "shared": options["shared"], "folder": folder}
        chosen |= _account_settings(options)
        actions.prepare(upstream, by=by, url=url.strip(), command=client_config.resolve_program(command), **chosen)
        if (upstream.url and options["env"]) or (upstream.command and (options["bearer"] or options["header"])):
            raise SamovarError("invalid_option", "--bearer and --header go with a URL, and --env with a command.")
        secrets = {name: _ask(name, name) for name in options["env"]}
        secrets |= {name: _ask(name, name.upper().replace("-", "_")) for name in options["header"]}
        if options["bearer"]:
            secrets["Authorization"] = f"Bearer {_ask('Token', 'SAMOVAR_UPSTREAM_TOKEN')}"
        if secrets:
            actions.prepare(upstream, by=by, url=upstream.url, command=upstream.command, secrets=secrets)
        self._report(actions.save(upstream, by=by))
        if upstream.account_key:
            self.say(f"Each user connects their account at {public_url()}{page_path(by.tenant)}")
        if upstream.client_id:
            self.say(f"The client's redirect URI is {public_url()}{upstream.callback_path}")

    def _report(self, upstream: Upstream) -> None:
        self.say(f"warning: {upstream.error}" if upstream.error else f"{upstream}: {_tally(upstream)}.")
        if "HTTP 401" in upstream.error and not upstream.account_key:
            self.say(f"  It wants credentials: `samovar upstream set {upstream} --oauth`, or --bearer for a token.")
        for tool in upstream.tools.exclude(problem="").exclude(kind=Kind.FEATURE):
            self.say(f"  {tool} cannot be served: {tool.problem}.")


def _account_settings(options: dict[str, Any]) -> AccountSettings:
    if options["no_personal"] and (options["personal"] or options["oauth"]):
        raise SamovarError("invalid_option", "--no-personal goes with neither --personal nor --oauth.")
    given: AccountSettings = {"personal_names": [], "oauth": False} if options["no_personal"] else {}
    if options["personal"]:
        given["personal_names"] = options["personal"]
    if options["oauth"]:
        given["oauth"] = True
    if options["oauth_scope"]:
        given["oauth_scopes"] = " ".join(options["oauth_scope"])
    if options["client_id"] is not None:
        given["client_id"] = options["client_id"]
    if options["client_secret"]:
        given["client_secret"] = _ask("Secret", "SAMOVAR_UPSTREAM_CLIENT_SECRET")
    return given


def _find(name: str, tenant: str) -> tuple[Upstream, Caller]:
    by = operator_in(tenant)
    return actions.find_upstream(name, by=by), by


def _find_tool(code: str, by: Caller) -> UpstreamTool:
    if tool := UpstreamTool.objects.filter(tenant_id=by.tenant_id, code=code).order_by("problem").first():
        return tool
    raise NotFound("tool_not_found", f"No upstream has a tool {code!r}.", hint="See `samovar upstream show NAME`.")


def _tally(upstream: Upstream) -> str:
    states = Counter(tool.state for tool in upstream.tools.exclude(kind=Kind.FEATURE))
    return ", ".join(f"{count} {state}" for state, count in sorted(states.items())) or "no tools"


def _ask(name: str, variable: str) -> str:
    if not name.replace("-", "_").isidentifier():
        raise SamovarError(
            "invalid_option", "Give the name alone.", hint="Its value is asked for: others can read a command line."
        )
    if value := ask_secret(name, variable):
        return value
    raise SamovarError("missing_secret", f"No value was given for {name}.", hint=f"Type it, pipe it or set {variable}.")


def _upstream_for(server: client_config.Server, named: dict[str, client_config.Server], by: Caller) -> Upstream:
    """The one that was imported from it before, or else a new one. ``named`` has the file's earlier entries."""
    for name in server.names():
        known = Upstream.objects.filter(tenant_id=by.tenant_id, name=name).first()
        if named.get(name, server) != server:
            continue
        if known and (known.url, known.command) == (server.url, server.command) and known.folder in ("", server.folder):
            return known
        with suppress(Conflict):
            return actions.new_upstream(name, by=by)
    raise Conflict("name_taken", "Every name for it is taken.")
