"""Links between pages of apps that may not import each other. An app offers them in a module named ``links``."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from django.utils.module_loading import autodiscover_modules

from samovar.core.identity import Caller


@dataclass(frozen=True)
class Link:
    kind: str  # such as "transcript" or "task"
    label: str
    url: str


Provider = Callable[[str, Caller], Iterable[Link]]
_PROVIDERS: dict[str, list[Provider]] = defaultdict(list)


def provides(subject: str) -> Callable[[Provider], Provider]:
    """Register a function from the key of a subject, such as a "thread" id, to the pages that a caller may open."""

    def register(provider: Provider) -> Provider:
        _PROVIDERS[subject].append(provider)
        return provider

    return register


def links_for(subject: str, key: str, caller: Caller) -> list[Link]:
    autodiscover_modules("links")
    return [link for provider in _PROVIDERS[subject] for link in provider(key, caller)]
