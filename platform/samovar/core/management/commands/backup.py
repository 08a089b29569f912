from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import OperationalError, transaction
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from samovar.core.audit import audit
from samovar.core.errors import Conflict
from samovar.core.management.base import SamovarCommand, operator_in
from samovar.core.models import Installation, Tenant, Worker
from samovar.core.storage.backup import back_up
from samovar.core.storage.database import prepare_database
from samovar.core.storage.schema import applied, shipped


class Command(SamovarCommand):
    help = "Save all that cannot be rebuilt, secrets included, in one file. The server may be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="a new file, or a folder to put a dated one in")
        parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
        parser.add_argument("--files-only", action="store_true", help="this machine's files, without the database")

    def needs_database(self, options: dict[str, Any]) -> bool:
        return False  # or it would upgrade the database before saving it

    def handle(self, *args: Any, file: Path, force: bool, files_only: bool, **options: Any) -> None:
        target = file.expanduser().resolve()
        if target.is_dir():
            target /= f"samovar-{timezone.now():%Y%m%d-%H%M%S}-{settings.HOST_ID}.zip"
        if target.exists() and not target.is_file():
            raise Conflict("not_a_file", f"{file} is not a regular file.", hint="Name a file or a folder.")
        if target.exists() and target.stat().st_size and not force:
            raise Conflict("file_exists", f"{target} exists.", hint="Choose another name, or add --force.")
        if not files_only:
            prepare_database(upgrade=False)
        back_up(target, database=not files_only)
        self.stdout.write(str(target))
        self.say(f"Saved {filesizeformat(target.stat().st_size)}. It holds keys and tokens: keep it private.")
        if not files_only and applied() == shipped():
            self.record()

    def record(self) -> None:
        with suppress(OperationalError), transaction.atomic():  # a full disk is a good time for a backup elsewhere
            if Worker.objects.alive().filter(queue="turns").exclude(host=settings.HOST_ID).exists():
                self.say("Other machines have threads and unpushed work too: run `backup --files-only` on each.")
            by = operator_in(Tenant.DEFAULT, create=True)
            Installation.note(backed_up_at=timezone.now())
            audit("backup.made", Tenant(pk=by.tenant_id), by=by, host=settings.HOST_ID)
