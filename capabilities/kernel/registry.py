"""Our own capabilities: found once at start-up, and the same in every process."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.metadata import entry_points

from django.apps import apps
from django.utils.module_loading import module_has_submodule

from capabilities.kernel.definitions import Definition
from capabilities.kernel.errors import DefinitionError

ENTRY_POINT_GROUP = "samovar.capabilities"


class Registry:
    def __init__(self, definitions: Iterable[Definition] = ()) -> None:
        self.load(definitions)

    def load(self, definitions: Iterable[Definition]) -> None:
        ordered = sorted(definitions, key=lambda definition: (definition.code, definition.version))
        by_name: dict[str, Definition] = {}
        for definition in ordered:
            if not callable(definition.executor):
                raise DefinitionError(f"{definition.code} has no executor.")
            if other := by_name.get(definition.portable_name):
                raise DefinitionError(_describe_clash(other, definition))
            by_name[definition.code] = by_name[definition.portable_name] = definition
        self._ordered, self._by_name = tuple(ordered), by_name

    def __iter__(self) -> Iterator[Definition]:
        return iter(self._ordered)

    def get(self, name: str) -> Definition | None:
        """By code or by portable name."""
        return self._by_name.get(name)


def _describe_clash(first: Definition, second: Definition) -> str:
    if first.code != second.code:
        return f"{first.code} and {second.code} share the portable name {first.portable_name}."
    if first.version == second.version:
        return f"{first.code} {first.version} is defined twice."
    return f"Versions {first.version} and {second.version} both claim the name {first.code}."


def discover() -> set[Definition]:
    """The definitions in each app's `capabilities` module, and in those that entry points name."""
    sources = [
        import_module(f"{app.name}.capabilities")
        for app in apps.get_app_configs()
        if app.module and module_has_submodule(app.module, "capabilities")
    ]
    sources += [entry_point.load() for entry_point in entry_points(group=ENTRY_POINT_GROUP)]
    return {value for source in sources for value in (source, *vars(source).values()) if type(value) is Definition}


registry = Registry()
