from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.utils import timezone

from samovar.core.identity import rights_of
from samovar.core.management.base import SamovarCommand
from samovar.core.models import Membership, Token, User
from samovar.core.storage.container import open_verified
from samovar.core.storage.restore import restore


class Command(SamovarCommand):
    help = "Fill an empty home from a backup, on either database."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--check", action="store_true", help="only find out whether the file is sound")
        parser.add_argument(
            "--files-only", action="store_true", help="take over a lost machine's files, and leave the database alone"
        )

    def needs_database(self, options: dict[str, Any]) -> bool:
        return False

    def handle(self, *args: Any, file: Path, check: bool, files_only: bool, **options: Any) -> None:
        if check:
            with open_verified(file.expanduser()) as backup:
                self.say(f"The backup of {backup.manifest.made_at:%F %R} UTC is sound.")
        else:
            manifest = restore(file.expanduser(), files_only=files_only)
            self.say(f"Restored the backup of {manifest.made_at:%F %R} UTC.")
            if manifest.migrations and not files_only:
                self.show_who_can_get_in()
            self.say("Go on with `samovar serve`.")

    def show_who_can_get_in(self) -> None:
        self.say(
            "Tokens that were revoked and members who were removed since then are back, and so are old passwords,\n"
            "the old secrets of rotated tokens, withdrawn grants and removed sessions. The backup cannot tell which.\n"
            "These people and tokens can get in now:\n\n"
        )
        self.print_table(["TENANT", "USER", "ROLE"], live_people())
        self.stdout.write("")
        tokens = [(token.tenant, token.name, token.user, " ".join(token.scopes)) for token in live_tokens()]
        self.print_table(["TENANT", "TOKEN", "USER", "SCOPES"], tokens)
        self.stdout.flush()
        self.say(
            "\nEnd what should not be there with `samovar token revoke NAME` or `samovar user remove NAME`, each with\n"
            "its --tenant. Switch an operator off in the console."
        )


def live_people() -> list[tuple[str, str, str]]:
    """The tenant, the name and the role of each. An operator is in every tenant."""
    operators = User.objects.filter(is_active=True, is_superuser=True).order_by("username")
    members = Membership.objects.filter(user__is_active=True).order_by("tenant__slug", "user__username")
    return [
        *(("(all)", user.username, "operator") for user in operators),
        *members.values_list("tenant__slug", "user__username", "role"),
    ]


def live_tokens() -> list[Token]:
    """With the consents to OAuth clients, and without the tokens of the bot's tasks."""
    tokens = Token.objects.filter(revoked_at=None, binding__isnull=True).exclude(expires_at__lte=timezone.now())
    return [
        token
        for token in tokens.select_related("tenant", "user").order_by("tenant__slug", "name")
        if token.user is None or rights_of(token.user, token.tenant_id)
    ]
