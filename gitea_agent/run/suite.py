"""Which files of a change are tests, or decide what a check runs. A pass means less where those have changed."""

import re
from pathlib import PurePosixPath

from gitea_agent.workspace.setup import PROGRAM_FOLDERS

_TEST = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)/"
    r"|(^|/)(tests?|test_[^/]*|[^/]*[._-](tests?|spec))\.\w+$|(?-i:[a-z0-9]Tests?)\.\w+$",
    re.IGNORECASE,
)
_STEERING = re.compile(
    r"(GNU)?[Mm]akefile|justfile|Taskfile\.ya?ml|conftest\.py|sitecustomize\.py|noxfile\.py|\.?pytest\.(ini|toml)|tox\.ini"
    r"|setup\.cfg|pyproject\.toml|package\.json|(jest|vitest|playwright|karma)\.conf(ig)?\.\w+|\.mocharc\.\w+"
    r"|pom\.xml|build\.gradle(\.kts)?|phpunit\.xml(\.dist)?|\.(npm|yarn)rc(\.yml)?"
)
_WAYS = {"A": "added", "D": "removed", "M": "changed", "T": "changed"}


def touched(differences: list[tuple[str, str]], command: str, setup_inputs: list[str]) -> dict[str, list[str]]:
    """Under ``added``, ``changed``, ``removed`` and ``steering``, where there are any."""
    named = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)}
    found: dict[str, list[str]] = {}
    for about, path in differences:
        file = PurePosixPath(path)
        if _STEERING.fullmatch(file.name) or path in setup_inputs or str(file.parent) in PROGRAM_FOLDERS:
            found.setdefault("steering", []).append(path)
        elif _TEST.search(path):
            found.setdefault(_WAYS[about[-1]], []).append(path)
        # `python -m pytest` would run a pytest.py, or a pytest/__main__.py, of the repository's own.
        elif not named.isdisjoint([path, path.removesuffix(".py"), path.removesuffix("/__main__.py")]):
            found.setdefault("steering", []).append(path)
    return found
