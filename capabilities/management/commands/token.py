from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from capabilities.clients.snippets import CLIENTS, snippet_for
from samovar.core.lib.expiry import expiry
from samovar.core.management.base import TenantCommandGroup, add_json_option, operator_in, positive
from samovar.core.people import find_user
from samovar.core.tokens import create_token, notice_for, revoke_token, rotate_token, tokens_of


class Command(TenantCommandGroup):
    help = "Create, list, rotate and revoke bearer tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        create = self.subcommand(parser, "create", self.create)
        create.add_argument("--scope", action="extend", nargs="+", required=True, dest="scopes", metavar="S")
        create.add_argument("--user", metavar="U", help="act as this user, and never with more rights than they have")
        create.add_argument("--org", default="", metavar="O", help="the caller's organisation")
        create.add_argument("--rate", type=positive, metavar="PER_MINUTE", help="tool calls allowed each minute")
        create.add_argument("--portable-names", action="store_true", help="name tools without dots: capability_ping")
        create.add_argument("--client", type=str.lower, choices=CLIENTS, help="also print its configuration, to stderr")
        show = self.subcommand(parser, "list", self.show)
        add_json_option(show)
        rotate = self.subcommand(parser, "rotate", self.rotate)
        revoke = self.subcommand(parser, "revoke", self.revoke)
        for each in (create, rotate):
            each.add_argument("--expires", type=expiry, metavar="WHEN", help="a span such as 30d, or a date")
        for each in (create, rotate, revoke):
            each.add_argument("name", help=None if each is create else "its name, or USER/NAME if several have it")

    def create(self, name: str, scopes: list[str], tenant: str, user: str | None, **options: Any) -> None:
        """Print a new token. It is shown this once."""
        token, secret = create_token(
            name,
            scopes,
            by=operator_in(tenant, create=True),
            user=find_user(user) if user else None,
            org=options["org"],
            rate=options["rate"],
            portable_names=options["portable_names"],
            expires_at=options["expires"],
        )
        self.stdout.write(secret)
        if client := options["client"]:
            snippet = snippet_for(client)
            handing = "paste the token when it asks" if client == "vscode" else "set SAMOVAR_TOKEN to the token"
            self.say(f"\nFor {snippet.client}, add this to {snippet.file}, and {handing}:\n\n{snippet.text}\n")
        if notice := notice_for(token):
            self.say(f"\n{notice}")

    def show(self, tenant: str, as_json: bool, **options: Any) -> None:
        """List the tokens that are not revoked."""
        tokens = tokens_of(operator_in(tenant)).select_related("user", "made_by").order_by("name")
        if as_json:
            rows = tokens.values_list(
                "pk", "name", "user__username", "org", "scopes", "rate", "expires_at", "made_by__username"
            )
            states = {token.pk: token.state.value for token in tokens}
            keys = ("name", "user", "org", "scopes", "rate", "expiresAt", "madeBy")
            self.print_json([dict(zip(keys, row, strict=True), state=states[pk]) for pk, *row in rows])
        else:
            self.print_table(
                ["NAME", "USER", "EXPIRES", "MADE BY", "STATE", "SCOPES"],
                [
                    (
                        t.name,
                        t.user,
                        t.expires_at and f"{t.expires_at:%F %R}",
                        t.made_by,
                        t.state.label,
                        " ".join(t.scopes),
                    )
                    for t in tokens
                ],
            )

    def rotate(self, name: str, tenant: str, expires: datetime | None, **options: Any) -> None:
        """Print a new secret for a token. The old one stops working; scopes and grants stay."""
        self.stdout.write(rotate_token(name, by=operator_in(tenant), expires_at=expires)[1])

    def revoke(self, name: str, tenant: str, **options: Any) -> None:
        """Revoke a token, with effect on its next call."""
        revoke_token(name, by=operator_in(tenant))
        self.say(f"Revoked {name}.")
