from argparse import ArgumentParser
from typing import Any

from samovar.core.management.base import TenantCommandGroup, operator_in
from samovar.core.models import Membership, Role, Token, User
from samovar.core.people import change_role, ensure_user, find_user, remove_member
from samovar.core.tokens import find_token


class Command(TenantCommandGroup):
    help = "Add people to a tenant, list them and remove them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommand(parser, "add", self.add)
        add.add_argument("username")
        add.add_argument("--role", choices=Role.values, help="default: the role that they have, else member")
        self.subcommand(parser, "list", self.show)
        remove = self.subcommand(parser, "remove", self.remove)
        remove.add_argument("username")
        for each in (add, remove):
            each.add_argument(
                "--keep-token",
                action="extend",
                nargs="+",
                default=[],
                dest="keep",
                metavar="NAME",
                help="do not revoke this token, which they made as an admin",
            )

    def add(self, username: str, role: str | None, tenant: str, keep: list[str], **options: Any) -> None:
        """Give a user a role in a tenant, making the user if needed."""
        existed, user = User.objects.filter(username=username).exists(), ensure_user(username)
        by = operator_in(tenant, create=True)
        role = (
            role or user.memberships.filter(tenant=by.tenant_id).values_list("role", flat=True).first() or Role.MEMBER
        )
        made = change_role(user, role, by=by, keep=[find_token(name, by=by).pk for name in keep])
        self.say(f"The {'existing' if existed else 'new'} user {user} has the role {role} in {tenant}.")
        self._report(made)
        if not user.has_usable_password():
            self.say(f"To let them sign in with a password: samovar changepassword {user}")

    def show(self, tenant: str, **options: Any) -> None:
        """List a tenant's members."""
        members = Membership.objects.filter(tenant_id=operator_in(tenant).tenant_id).order_by("user__username")
        self.print_table(["USER", "ROLE"], [(each.user.label, each.role) for each in members.select_related("user")])

    def remove(self, username: str, tenant: str, keep: list[str], **options: Any) -> None:
        """Take a user out of a tenant, and revoke their tokens there and those that they made for others."""
        by = operator_in(tenant)
        made = remove_member(find_user(username), by=by, keep=[find_token(name, by=by).pk for name in keep])
        self.say(f"{username} is no longer a member of {tenant}.")
        self._report(made)

    def _report(self, made: list[Token]) -> None:
        for token in made:
            outcome = "Revoked" if token.revoked_at else "Kept"
            self.say(f"{outcome} the token {token}, which they made ({' '.join(token.scopes)}).")
