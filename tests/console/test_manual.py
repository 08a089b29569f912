"""What is generated or translated is current, and the manual's links lead somewhere."""

import gettext
import io
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import messages, references
from tests.support.server import Installation

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_references_are_current():
    for file, text in references.references().items():
        assert file.read_text() == text, "Run `make docs`."


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                    page.name
                )
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


@pytest.mark.needs("msgfmt", "xgettext")
def test_every_text_has_its_chinese_and_the_compiled_catalogue_is_current(tmp_path):
    assert messages.updated(tmp_path / "work") == messages.CATALOGUE.read_text("utf-8"), "Run `make messages`."
    assert subprocess.check_output(["msgattrib", "--untranslated", messages.CATALOGUE], encoding="utf-8") == ""
    shipped, fresh = (
        gettext.GNUTranslations(io.BytesIO(content))._catalog
        for content in (messages.CATALOGUE.with_suffix(".mo").read_bytes(), messages.compiled())
    )
    assert shipped == fresh, "Run `make messages`."


def test_help_leads_with_our_commands(tmp_path):
    said = Installation(tmp_path / "home").run("--help").stdout
    assert re.findall(r"^  (\w+)  ", said, re.MULTILINE)[:6] == ["demo", "init", "serve", "doctor", "model", "gitea"]
    assert said.index("backup") < said.index("makemigrations")


def test_commands_and_workers_import_no_page(tmp_path):
    program = "from samovar.celery import app; import sys; app.loader.import_default_modules(); print(*sys.modules)"
    environment = Installation(tmp_path / "home", CELERY_SKIP_CHECKS="1").env
    loaded = set(subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).split())
    assert "gitea_agent.tasks" in loaded
    assert not loaded & {
        "samovar.urls",
        "samovar.core.console.site",
        "unfold.admin",
        "rest_framework.views",
        "requests",
    }
