"""What a repository's ``.gitea/samovar.toml`` can say. Every key is optional.

``make docs`` writes the published JSON Schema from these classes.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

PATH = ".gitea/samovar.toml"
SCHEMA = Path(__file__).with_name("samovar.schema.json")
MOST_BYTES = 64 * 1024
_NOT_BLANK = r"\S"

Severity = Literal["low", "medium", "high"]
Command = Annotated[str, Meta(max_length=10_000)]
Line = Annotated[str, Meta(max_length=200, pattern=_NOT_BLANK)]
Name = Annotated[str, Meta(max_length=64, pattern=_NOT_BLANK)]
Text = Annotated[str, Meta(max_length=10_000, pattern=_NOT_BLANK)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class PathRule(Section, frozen=True):
    """Instructions that a review gets only when a matching file has changed."""

    glob: Annotated[Line, Meta(description="The files, as a pattern of .gitignore.")]
    instructions: Annotated[Text, Meta(description="What to look for in them.")]


class Review(Section, frozen=True):
    """The automatic review of pull requests."""

    auto: Annotated[bool, Meta(description="Review pull requests without being asked.")] = False
    min_severity: Annotated[Severity, Meta(description="Findings below this severity are dropped.")] = "medium"
    ignore: Annotated[
        list[Line], Meta(max_length=200, description="Findings in these files are dropped. Patterns of .gitignore.")
    ] = []
    paths: Annotated[list[PathRule], Meta(max_length=50, description="Instructions for particular files.")] = []


class Ci(Section, frozen=True):
    """What the bot does about CI."""

    fix: Annotated[bool, Meta(description="Mend failing CI on the bot's own pull requests.")] = False


class Schedule(Section, frozen=True):
    """A request that is made again and again."""

    name: Annotated[Name, Meta(description="Tells this schedule from the file's others.")]
    cron: Annotated[Line, Meta(description="Minute, hour, day, month and weekday. At most once an hour.")]
    request: Annotated[Text, Meta(description="What the bot is asked to do.")]
    timezone: Annotated[Line, Meta(description="The IANA time zone of the cron line, such as Asia/Shanghai.")] = "UTC"


class RepositoryFile(Section, frozen=True):
    """Samovar reads this file from the default branch. A setting made in Samovar outranks it."""

    setup: Annotated[Command, Meta(description="Installs dependencies, in the sandbox.")] = ""
    check: Annotated[Command, Meta(description="Runs in a fresh sandbox, on each change before it is pushed.")] = ""
    review: Review = Review()
    ci: Ci = Ci()
    schedule: Annotated[list[Schedule], Meta(max_length=20, description="Work that is done at set times.")] = []


def schema() -> dict[str, Any]:
    _, parts = msgspec.json.schema_components([RepositoryFile])
    root = parts.pop(RepositoryFile.__name__)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "title": PATH, "$defs": parts}
