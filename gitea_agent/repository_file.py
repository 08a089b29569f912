"""What a repository's ``.gitea/samovar.toml`` can say. Every key is optional."""

from typing import Literal

from msgspec import Struct

PATH = ".gitea/samovar.toml"

Severity = Literal["low", "medium", "high"]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class PathRule(Section, frozen=True):
    glob: str
    instructions: str


class Review(Section, frozen=True):
    auto: bool = False
    min_severity: Severity = "medium"
    ignore: list[str] = []
    paths: list[PathRule] = []


class Ci(Section, frozen=True):
    fix: bool = False


class Schedule(Section, frozen=True):
    name: str
    cron: str
    request: str
    timezone: str = "UTC"


class RepositoryFile(Section, frozen=True):
    setup: str = ""
    check: str = ""
    review: Review = Review()
    ci: Ci = Ci()
    schedule: list[Schedule] = []
