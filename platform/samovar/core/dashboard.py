"""What the apps put in the console's sidebar and on its home page. An app offers it in a module named ``panels``.

A panel runs on every visit. It reads a few rows of the caller's tenant, and reaches nothing outside
except through ``readers.may_read``, which remembers its answers and does not wait long.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any

from django.db.models import TextChoices
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _

from samovar.core.identity import Caller

DAYS = 14
#: Of one kind, on the home page. The list behind it has the rest.
MOST_ITEMS = 5


class Section(TextChoices):
    SESSIONS = "sessions", _("Sessions")
    BOT = "bot", _("Gitea bot")
    TOOLS = "tools", _("Tools")
    TEAM = "team", _("Team")
    MACHINE = "machine", _("Machine")


@dataclass(frozen=True)
class Page:
    section: Section
    title: Any
    icon: str  # of Material Symbols
    url_name: str
    scope: str = ""
    #: Set by an app that adds a page to the end of another app's section.
    last: bool = False


@dataclass(frozen=True)
class Step:
    """One line of the first checklist: what the ``doctor`` check of that name would say, as far as rows can tell."""

    check: str
    done: bool
    title: str
    text: str
    action: str = ""
    url: str = ""
    command: str = ""


@dataclass(frozen=True)
class Item:
    title: str
    url: str
    label: str
    tone: str  # good, info, wary or bad
    detail: str = ""
    since: datetime | None = None


class Need(Item):
    """Something that waits for a person."""


class Activity(Item):
    """Something that runs or is queued."""


@dataclass(frozen=True)
class More:
    """The list that has the needs of one kind for which the home page had no room."""

    label: str
    url: str


@dataclass(frozen=True)
class Series:
    label: str
    tone: str
    values: dict[date, float]


@dataclass(frozen=True)
class Chart:
    """Stacked bars, one for each of the last ``DAYS`` days."""

    key: str
    title: str
    headline: str
    series: list[Series]
    show: Callable[[float], str] = field(default=lambda value: f"{value:,.0f}")


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    note: str = ""
    #: It takes the width of the page, below the others.
    wide: bool = False


Panel = Callable[[Caller], Iterable[Any]]
_PAGES: list[Page] = []
_PANELS: list[tuple[Panel, str]] = []
_STEP_ORDER = ["sessions", "mcp", "model", "gitea", "deliveries", "reply"]


def add_pages(*pages: Page) -> None:
    _PAGES.extend(pages)


def panel(scope: str = "") -> Callable[[Panel], Panel]:
    """Register a generator of steps, needs, activities, charts and tables, for callers who have ``scope``."""

    def register(function: Panel) -> Panel:
        _PANELS.append((function, scope))
        return function

    return register


def first_few(needs: list[Need], url: str) -> Iterator[Need | More]:
    """Given one more than ``MOST_ITEMS``, it leads to the rest at ``url`` and counts nothing."""
    yield from needs[:MOST_ITEMS]
    if len(needs) > MOST_ITEMS:
        yield More(needs[0].label, url)


def pages_for(caller: Caller) -> list[Page]:
    _discover()
    return sorted((page for page in _PAGES if not page.scope or caller.has(page.scope)), key=lambda page: page.last)


def overview(caller: Caller) -> dict[str, list[Any]]:
    _discover()
    found = defaultdict(list)
    for function, scope in _PANELS:
        for each in function(caller) if not scope or caller.has(scope) else ():
            found[type(each)].append(each)
    return {
        "steps": sorted(found[Step], key=lambda step: _STEP_ORDER.index(step.check)),
        "needs": sorted(found[Need], key=lambda need: need.since or timezone.now(), reverse=True),
        "more": found[More],
        "activities": found[Activity],
        "charts": sorted(found[Chart], key=lambda chart: chart.key == "calls"),
        "tables": sorted(found[Table], key=lambda table: table.wide),
    }


def days() -> list[date]:
    today = timezone.now().date()
    return [today - timedelta(days=back) for back in reversed(range(DAYS))]


def compact(number: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= max(size, 1e4):
            return f"{number / size:.1f}{suffix}"
    return f"{number:,.0f}"


def span(seconds: float) -> str:
    if seconds < 100:
        return _("%(number)s s") % {"number": round(seconds)}
    if seconds < 6000:
        return _("%(number)s min") % {"number": round(seconds / 60)}
    return _("%(number)s h") % {"number": round(seconds / 3600, 1)}


@cache
def _discover() -> None:
    autodiscover_modules("panels")
