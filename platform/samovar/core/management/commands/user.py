from argparse import ArgumentParser
from typing import Any

from samovar.core.management.base import CommandGroup, add_tenant_option, operator_in
from samovar.core.models import Membership, Role
from samovar.core.people import ensure_user, find_user, remove_member, set_role


class Command(CommandGroup):
    help = "Add people to a tenant, list them and remove them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommand(parser, "add", self.add)
        add.add_argument("username")
        add.add_argument("--role", choices=Role.values, default=Role.MEMBER.value, help="default: %(default)s")
        show = self.subcommand(parser, "list", self.show)
        remove = self.subcommand(parser, "remove", self.remove)
        remove.add_argument("username")
        for each in (add, show, remove):
            add_tenant_option(each)

    def add(self, username: str, role: str, tenant: str, **options: Any) -> None:
        """Give a user a role in a tenant, making the user if needed."""
        user = ensure_user(username)
        set_role(user, role, by=operator_in(tenant, create=True))
        self.say(f"{user} has the role {role} in {tenant}.")
        if not user.has_usable_password():
            self.say(f"To let them sign in with a password: samovar changepassword {user}")

    def show(self, tenant: str, **options: Any) -> None:
        """List a tenant's members."""
        members = Membership.objects.filter(tenant_id=operator_in(tenant).tenant_id).order_by("user__username")
        self.print_table(["USER", "ROLE"], members.values_list("user__username", "role"))

    def remove(self, username: str, tenant: str, **options: Any) -> None:
        """Take a user out of a tenant. Their tokens there stop working."""
        remove_member(find_user(username), by=operator_in(tenant))
        self.say(f"{username} is no longer a member of {tenant}.")
