from contextlib import contextmanager

from capabilities.kernel.registry import registry


@contextmanager
def offering(*definitions):
    """Serve these as well, for a while."""
    before = list(registry)
    registry.load([*before, *definitions])
    try:
        yield
    finally:
        registry.load(before)
