"""Brings the Chinese catalogue up to date with the code, and compiles it. It needs gettext's programs.

The compiled file is committed, so that a user needs none of them.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path

from django.core.management import call_command
from django.test import override_settings

ROOT = Path(__file__).resolve().parents[1]
CATALOGUE = ROOT / "platform/samovar/locale/zh_Hans/LC_MESSAGES/django.po"
SOURCES = ("platform", "capabilities", "gitea_agent", "memory_search")


def updated(folder: Path) -> str:
    """The catalogue as the code now wants it. The work is done in ``folder``."""
    copy = folder / CATALOGUE.relative_to(CATALOGUE.parents[2])
    copy.parent.mkdir(parents=True)
    copy.write_bytes(CATALOGUE.read_bytes())
    ignored = shutil.ignore_patterns("tests", "migrations", "locale", "static", "__pycache__")
    for source in SOURCES:  # makemessages writes beside what it reads
        shutil.copytree(ROOT / source, folder / source, ignore=ignored)
    with chdir(folder), override_settings(LOCALE_PATHS=[folder]):
        options = {"no_location": True, "no_obsolete": True, "no_wrap": True}
        call_command("makemessages", locale=["zh_Hans"], extensions=["py", "html"], verbosity=0, **options)
    tidy = ["msgattrib", "--sort-output", "--no-wrap", "--clear-fuzzy", "--empty", "--clear-previous", copy]
    lines = subprocess.run(tidy, check=True, capture_output=True, encoding="utf-8").stdout.splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith('"POT-Creation-Date'))


def compiled() -> bytes:
    return subprocess.run(["msgfmt", "--check-format", "-o", "-", CATALOGUE], check=True, stdout=subprocess.PIPE).stdout


if __name__ == "__main__":
    import django

    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"SAMOVAR_HOME": f"{scratch}/home", "DJANGO_SETTINGS_MODULE": "samovar.settings"}
        django.setup()
        CATALOGUE.write_text(updated(Path(scratch, "work")), "utf-8")
    CATALOGUE.with_suffix(".mo").write_bytes(compiled())
    subprocess.run(["msgattrib", "--untranslated", "--no-wrap", CATALOGUE], check=True)
