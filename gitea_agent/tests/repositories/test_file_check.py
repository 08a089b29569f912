"""What a repository's file may say, and how each mistake in it is named."""

import json
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from gitea_agent.repositories.file_check import BadFile, parse
from gitea_agent.repository_file import SCHEMA, RepositoryFile, schema

pytestmark = pytest.mark.offline
EXAMPLE = re.search(
    "```toml\n(.*?)```", (Path(__file__).parents[3] / "docs/how-to/repository-file.md").read_text(), re.DOTALL
)[1]
SCHEDULE = '[[schedule]]\nname = "a"\ncron = "0 3 * * 1"\nrequest = """\n[x]\ncron = \\"""\n"""\n'


def test_the_published_schema_is_current():
    assert json.loads(SCHEMA.read_text()) == schema(), "run `make docs`"


def test_a_bom_and_crlf_make_no_difference():
    text = EXAMPLE + SCHEDULE
    stated = parse(text.encode())
    assert parse(text.replace("\n", "\r\n").encode("utf-8-sig")) == stated
    assert msgspec.convert(stated, RepositoryFile).schedule[0].timezone == "Asia/Shanghai"


MISTAKES = [
    ("# it's [\n\nchek = 'x'", "line 3, chek: There is no such key. Did you mean `check`?"),
    ("check_command = 'x'", "line 1, check_command: There is no such key. Did you mean `check`?"),
    ("[ci]\n[reveiw]\nauto = true", "line 2, reveiw: There is no such key. Did you mean `review`?"),
    ("[ci]\ncheck = 'x'", "line 2, ci.check: There is no such key here. Write `check` at the top"),
    ("auto_review = true", "Write `auto` under `[review]`"),
    ("domains = ['example.org']", "line 1, domains: This can be set only in Samovar."),
    ('"\\u0000" = 1', 'line 1, "\\u0000": There is no such key. The keys here are: setup, check'),
    ("review.auto = 'yes'", "line 1, review.auto: It must be true or false"),
    ("check = 2026-01-01", "line 1, check: It must be text"),
    ("ci = true", "line 1, ci: It must be a table"),
    ("[review]\nignore = 'a'", "line 2, review.ignore: It must be a list"),
    ("[review]\nignore = [\n 'a,', # b\n 2,\n]", "line 4, review.ignore[2]: It must be text"),
    ("[review]\nignore = ['!']", 'line 2, review.ignore[1]: "!" is not a pattern'),
    ("[review]\nignore = ['**/a/**/*.*.*/**', '*a*a*a*a*b']", 'ignore[2]: "*a*a*a*a*b" has `*` in more than 4'),
    ("[review]\nmin_severity = 'huge'", '"huge" is not one of: high, low, medium.'),
    ("[[review.paths]]\nglob = 'a'", "line 1, review.paths[1].instructions: This key is missing."),
    ("[[review.paths]]\nglob = ' '\ninstructions = 'a'", "line 2, review.paths[1].glob: It must not be empty."),
    ("[schedule]\nname = 'a'", "Begin each with `[[schedule]]`"),
    (SCHEDULE.replace("request", "reqest"), "line 4, schedule[1].reqest: There is no such key."),
    (SCHEDULE + SCHEDULE.replace('"a"', '"A"'), "line 9, schedule[2].name: An earlier schedule"),
    (SCHEDULE + "timezone = 'asia/tokio'", 'line 8, schedule[1].timezone: "asia/tokio" is not a time zone.'),
    (SCHEDULE.replace("0 3", "0,30 3"), 'line 3, schedule[1].cron: "0,30 3 * * 1" runs more often'),
    (SCHEDULE.replace("0 3", "* 0 3"), "is not a cron line"),
    (SCHEDULE.replace("* * 1", "30 2 *"), "is not a cron line"),
    ('check = "\\u0000"', "line 1, check: It must not hold a NUL"),
    (f"check = '{'x' * 10_001}'", "line 1, check: It is longer than 10000"),
    (f"review.ignore = {['a'] * 201}", "It has more than 200 items."),
    ("\ncheck = pytest\n", "line 2: This is not valid TOML"),
    ("\n# \udcff", "line 2: The file is not UTF-8."),
    ("#" * 70_000, "larger than 64 KiB"),
    ("a = " + "[" * 5000, "too deeply"),
    ("a." * 5000 + "a = 1", "too deeply"),
]


@pytest.mark.parametrize(("text", "said"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named_once_with_its_place(text, said):
    for ending in ("\n", "\r\n"):
        with pytest.raises(BadFile) as bad:
            parse(text.replace("\n", ending).encode(errors="surrogateescape"))
        [problem] = bad.value.problems
        assert said in problem.in_words("en") and problem.in_words("zh") != problem.in_words("en")


def test_the_command_needs_no_home(tmp_path):
    (tmp_path / "a.toml").write_text(EXAMPLE.replace("min_severity", "min_severty").replace("0 3", "* 3"))
    command = [sys.executable, "-m", "samovar", "gitea", "check-config", "a.toml"]
    done = subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    places = [line.split(": ")[:2] for line in done.stdout.splitlines()]
    assert places == [["a.toml:6", "review.min_severty"], ["a.toml:18", "schedule[1].cron"]], done.stderr
    assert done.returncode == 1 and [each.name for each in tmp_path.iterdir()] == ["a.toml"]
