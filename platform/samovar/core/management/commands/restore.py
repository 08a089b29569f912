from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from samovar.core.management.base import SamovarCommand
from samovar.core.storage.access import live_people, live_tokens
from samovar.core.storage.container import verified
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
            with verified(file.expanduser()) as backup:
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
