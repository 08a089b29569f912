"""Whose credentials go with a request to an upstream."""

from collections.abc import Callable
from typing import TypeVar

from capabilities.upstreams.target import Target
from samovar.core.identity import Caller

T = TypeVar("T")


def with_credentials(target: Target, caller: Caller, send: Callable[[Target], T]) -> T:
    return send(target)


def for_catalogue(target: Target, send: Callable[[Target], T]) -> T:
    return send(target)
