from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from capabilities.access import actions
from capabilities.models import Grant, Group
from samovar.core.errors import NotFound
from samovar.core.lib.expiry import expiry
from samovar.core.management.base import TenantCommandGroup, add_json_option, operator_in, positive


class Command(TenantCommandGroup):
    help = "Grant a tool, or all of an upstream, to a token, a group, an agent profile or every member."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommand(parser, "add", self.add)
        add.add_argument("capability", metavar="TOOL", help="a tool's name, or an upstream's")
        holder = add.add_mutually_exclusive_group(required=True)
        for kind in ("token", "group", "profile"):
            holder.add_argument(f"--{kind}", metavar="NAME")
        holder.add_argument("--everyone", action="store_true", help="every member of the tenant")
        add.add_argument("--expires", type=expiry, metavar="WHEN", help="a span such as 30d, or a date")
        show = self.subcommand(parser, "list", self.show)
        add_json_option(show)
        remove = self.subcommand(parser, "remove", self.remove)
        remove.add_argument("number", type=positive, metavar="ID")
        group = self.subcommand(parser, "group", self.group)
        group.add_argument("name")
        group.add_argument("users", nargs="*", metavar="USER")

    def add(self, capability: str, tenant: str, expires: datetime | None, **options: Any) -> None:
        """Grant a tool. Granting it again sets the new expiry."""
        by = operator_in(tenant)
        holder = actions.find_holder(options["token"], options["group"], options["profile"], by=by)
        self.say(f"Granted {actions.grant(capability, holder, by=by, expires_at=expires)}.")

    def show(self, tenant: str, as_json: bool, **options: Any) -> None:
        """List the grants."""
        ours = Grant.objects.filter(tenant_id=operator_in(tenant).tenant_id)
        grants = ours.select_related("token__user", "group", "profile").order_by("pk")
        if as_json:
            keys = ("id", "capability", "holder", "expiresAt", "tokenUser")
            rows = [
                (g.pk, g.capability, g.holder, g.expires_at, g.token and g.token.user and g.token.user.username)
                for g in grants
            ]
            self.print_json([dict(zip(keys, row, strict=True)) for row in rows])
        else:
            self.print_table(
                ["ID", "TOOL", "HOLDER", "EXPIRES"],
                [(g.pk, g.capability, g.holder_label, g.expires_at and f"{g.expires_at:%F %R %Z}") for g in grants],
            )

    def remove(self, number: int, tenant: str, **options: Any) -> None:
        """Withdraw a grant, with effect on the next call."""
        by = operator_in(tenant)
        if (given := Grant.objects.filter(tenant_id=by.tenant_id, pk=number).first()) is None:
            raise NotFound("grant_not_found", f"There is no grant {number}.", hint="See `samovar grant list`.")
        actions.withdraw(given, by=by)
        self.say(f"Withdrew {given}.")

    def group(self, name: str, users: list[str], tenant: str, **options: Any) -> None:
        """Make a group of exactly these members."""
        by = operator_in(tenant)
        key: dict[str, Any] = {"tenant_id": by.tenant_id, "name": name}
        actions.save_group(Group.objects.filter(**key).first() or Group(**key), users, by=by)
        self.say(f"The group {name} is now: {', '.join(users) or 'empty'}.")
