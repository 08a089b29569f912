"""What is generated or translated is current, and the manual's links lead somewhere."""

import gettext
import io
import re
import subprocess
import sys

import pytest

from scripts import messages, references
from tests.support.manual import ROOT, commands
from tests.support.server import Installation

README, CHINESE_README = ROOT / "README.md", ROOT / "README.zh.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))


def links(page):
    return re.findall(r"\]\(([^)]*)\)", page.read_text("utf-8"))


def sections(page):
    """The text under each heading, by its anchor. A comment in a code block is no heading."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    _, *parts = re.split(r"^#+ (.*)", prose, flags=re.M)
    anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in parts[::2]]
    return dict(zip(anchors, parts[1::2], strict=True))


def figures(text):
    return re.findall(r"\d+(?:[.,]\d+)*", text)


def test_the_references_are_current():
    for file, text in references.references().items():
        assert file.read_text() == text, "Run `make docs`."


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *MANUAL]:
        for link in links(page):
            target, _, anchor = link.partition("#")
            file = page.parent / target if target else page
            if not re.match("https?:", link) and (not file.exists() or (anchor and anchor not in sections(file))):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert {str(page.relative_to(ROOT)) for page in MANUAL} - set(links(README)) == set()


def test_the_readmes_figures_are_those_of_the_benchmarks():
    measured = sections(ROOT / "docs/benchmarks.md")
    quoted = re.findall(r"\[([^]]*)\]\(docs/benchmarks.md#([^)]*)\)", README.read_text("utf-8"))
    assert quoted
    for text, anchor in quoted:
        assert set(figures(text)) <= set(figures(measured[anchor])), text


def test_the_chinese_readme_has_the_same_commands_links_and_figures():
    assert commands(CHINESE_README) == commands(README)
    assert links(README)[0] == CHINESE_README.name
    assert links(CHINESE_README) == [README.name, *links(README)[1:]]
    english, chinese = (
        [sorted(figures(text)) for text in sections(page).values()] for page in (README, CHINESE_README)
    )
    assert chinese == english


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
