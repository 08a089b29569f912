"""The registry behind ``samovar doctor``. An app adds its checks in a module named ``doctor``."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from django.utils.module_loading import autodiscover_modules

from samovar.core.errors import SamovarError


class Level(StrEnum):
    OK = "ok"
    TODO = "todo"  # not set up yet, which is no fault
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    level: Level
    message: str
    hint: str = ""


Check = Callable[[], Iterable[Finding]]
_CHECKS: dict[str, Check] = {}


def check(name: str) -> Callable[[Check], Check]:
    """Register a generator of findings. A ``SamovarError`` that it raises is one more, and a failure."""

    def register(function: Check) -> Check:
        _CHECKS[name] = function
        return function

    return register


def check_names() -> list[str]:
    autodiscover_modules("doctor")
    return list(_CHECKS)


def run_checks(only: Iterable[str] = ()) -> Iterator[tuple[str, Finding]]:
    names = check_names()
    for name in list(only) or names:
        if name not in names:
            raise SamovarError("unknown_check", f"There is no check named {name!r}.", hint=f"Try {', '.join(names)}.")
        try:
            for finding in _CHECKS[name]():
                yield name, finding
        except SamovarError as error:
            yield name, Finding(Level.FAILED, error.message, error.hint)
