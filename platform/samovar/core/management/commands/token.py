from argparse import ArgumentParser
from typing import Any

from samovar.core.management.base import CommandGroup, add_tenant_option, operator_in, positive
from samovar.core.models import Token
from samovar.core.people import find_user
from samovar.core.tokens import create_token, revoke_token


class Command(CommandGroup):
    help = "Create, list and revoke bearer tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        create = self.subcommand(parser, "create", self.create)
        create.add_argument("name")
        create.add_argument("--scope", action="extend", nargs="+", required=True, dest="scopes", metavar="S")
        create.add_argument("--user", metavar="U", help="act as this user, and never with more rights than they have")
        create.add_argument("--org", default="", metavar="O", help="the caller's organisation")
        create.add_argument("--rate", type=positive, metavar="PER_MINUTE", help="tool calls allowed each minute")
        show = self.subcommand(parser, "list", self.show)
        revoke = self.subcommand(parser, "revoke", self.revoke)
        revoke.add_argument("name")
        for each in (create, show, revoke):
            add_tenant_option(each)

    def create(
        self, name: str, scopes: list[str], tenant: str, user: str | None, org: str, rate: int | None, **options: Any
    ) -> None:
        """Print a new token. It is shown this once."""
        by = operator_in(tenant, create=True)
        _, secret = create_token(name, scopes, by=by, user=find_user(user) if user else None, org=org, rate=rate)
        self.stdout.write(secret)

    def show(self, tenant: str, **options: Any) -> None:
        """List the live tokens."""
        tokens = Token.objects.filter(tenant_id=operator_in(tenant).tenant_id, revoked_at=None, binding__isnull=True)
        self.print_table(
            ["NAME", "USER", "SCOPES"], [(t.name, t.user, " ".join(t.scopes)) for t in tokens.select_related("user")]
        )

    def revoke(self, name: str, tenant: str, **options: Any) -> None:
        """Revoke a token, with effect on its next call."""
        revoke_token(name, by=operator_in(tenant))
        self.say(f"Revoked {name}.")
