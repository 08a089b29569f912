import sys
from argparse import ArgumentParser
from typing import Any

import msgspec
from django.conf import settings

from capabilities import calls, catalogue
from capabilities.access.actions import find_profile
from capabilities.access.scopes import profile_caller
from capabilities.clients import portability
from capabilities.kernel import documents
from capabilities.kernel.errors import Refusal
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller, caller_for_token_id, caller_for_user
from samovar.core.management.base import TenantCommandGroup, add_json_option, operator_in
from samovar.core.people import find_tenant, find_user
from samovar.core.text import printable
from samovar.core.tokens import find_token


class Command(TenantCommandGroup):
    help = "List, call, explain and check the hub's tools."

    def add_arguments(self, parser: ArgumentParser) -> None:
        show = self.subcommand(parser, "list", self.show)
        call = self.subcommand(parser, "call", self.call)
        why = self.subcommand(parser, "explain", self.explain)
        check = self.subcommand(parser, "check", self.check_portability)
        for each in (call, why):
            each.add_argument("name", metavar="TOOL")
        call.add_argument("arguments", nargs="?", default="{}", metavar="JSON", help="the arguments, or - for stdin")
        call.add_argument("--idempotency-key", default="", metavar="KEY", help="a write with this key happens once")
        for each in (show, call, why):
            who = each.add_mutually_exclusive_group(required=each is why)
            who.add_argument("--token", metavar="NAME", help="as the token of this name")
            who.add_argument("--user", metavar="U", help="as this user")
            if each is not call:
                who.add_argument("--profile", metavar="P", help="as a bot's task with this agent profile")
        check.add_argument("--strict", action="store_true", help="fail if there is a warning")
        for each in (show, why, check):
            add_json_option(each)

    def show(self, as_json: bool, **options: Any) -> None:
        """List the tools that a caller sees: by default, the operator."""
        visible = [pair for pair in catalogue.decisions_for(_caller(**options)) if pair[1].discover]
        if as_json:
            self.print_json([{**each.as_json(), "callable": decision.invoke} for each, decision in visible])
            return
        self.print_table(
            ["NAME", "BEHAVIOR", "RISK", "CALLABLE", "DESCRIPTION"],
            [(d.code, d.behavior, d.risk, "yes" if it.invoke else "no", d.summary) for d, it in visible],
        )

    def call(self, name: str, arguments: str, idempotency_key: str, **options: Any) -> None:
        """Call a tool, and print its result as JSON."""
        text = (
            sys.stdin.buffer.read(documents.MAX_BYTES + 1) if arguments == "-" else arguments.encode(errors="replace")
        )
        try:
            parsed = documents.parse_object(text.removeprefix(b"\xef\xbb\xbf"))
        except Refusal as refusal:
            raise SamovarError(refusal.code, refusal.message, hint="""Pass an object, such as '{"a": 1}'.""") from None
        result = calls.invoke(_caller(**options), name, parsed, idempotency_key=idempotency_key, door="command")
        self.print_json(result.as_json())
        if result.approval_id:
            self.say(f"It waits for `samovar approval approve {result.approval_id}`.")
        elif not result.ok:
            message = printable(f"{result.error_code}: {result.message}")
            raise SamovarError(
                "call_failed", message, hint="`samovar capabilities list --json` shows each tool's schema."
            )

    def explain(self, name: str, token: str | None, as_json: bool, **options: Any) -> None:
        """Say which rule allows or denies a caller a tool."""
        by = operator_in(options["tenant"])
        if token:
            explanation = catalogue.explain_token(find_token(token, by=by), name, by=by)
        else:
            explanation = catalogue.explain(_caller(**options), name, by=by)
        if as_json:
            self.print_json(msgspec.to_builtins(explanation))
            return
        verdict = "allowed" if explanation.invoke else "denied, but listed" if explanation.discover else "denied"
        for line in (f"{explanation.capability} is {verdict}: {explanation.rule}.", *explanation.notes):
            self.stdout.write(printable(line))

    def check_portability(self, tenant: str, as_json: bool, strict: bool, **options: Any) -> None:
        """Warn of names and schemas that known clients refuse."""
        offered = catalogue.offered_in(find_tenant(tenant).pk)
        cautions = portability.cautions(offered, settings.CAPABILITY_PAGE_SIZE)
        if as_json:
            self.print_json({"checked": len(offered), "warnings": [caution._asdict() for caution in cautions]})
        else:
            for caution in cautions:
                self.stdout.write(f"warning: {caution.message}\n    {', '.join(caution.capabilities)}")
            self.say(f"Checked {len(offered)} tools.")
        if strict and cautions:
            raise SamovarError("not_portable", "Some clients would refuse these tools.", hint="See the warnings.")


def _caller(
    tenant: str, token: str | None = None, user: str | None = None, profile: str | None = None, **options: Any
) -> Caller:
    operator = operator_in(tenant)
    if token:
        return caller_for_token_id(find_token(token, by=operator).pk)
    if user:
        return caller_for_user(find_user(user), find_tenant(tenant))
    if not profile:
        return operator
    found = find_profile(profile, by=operator)
    return profile_caller(found.tenant, found.pk)
