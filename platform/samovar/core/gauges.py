"""The registry behind ``/metrics``. An app adds its figures in a module named ``metrics``.

Each is read from the database or the disk when it is asked for. So no process keeps a count, a restart loses none,
and every web process gives the same answer, except where a figure has a ``host`` label.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.module_loading import autodiscover_modules
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

#: Each row has the values of the labels, and then the figure.
Rows = Iterable[Sequence[Any]]
Reader = Callable[[], Rows]


@dataclass(frozen=True)
class Figure:
    name: str
    labels: tuple[str, ...]
    help: str
    read: Reader


_FIGURES: dict[str, Figure] = {}


def metric(name: str, *labels: str, help: str) -> Callable[[Reader], Reader]:
    """Register ``samovar_NAME``. As is Prometheus's custom, a name that ends in ``_total`` is a counter."""

    def register(read: Reader) -> Reader:
        _FIGURES[name] = Figure(f"samovar_{name}", labels, help, read)
        return read

    return register


def figures() -> list[Figure]:
    autodiscover_modules("metrics")
    return list(_FIGURES.values())


class Collector:
    def collect(self) -> Iterator[Metric]:
        for figure in figures():
            kind = CounterMetricFamily if figure.name.endswith("_total") else GaugeMetricFamily
            family = kind(figure.name, figure.help, labels=figure.labels)
            for *labels, value in figure.read():
                family.add_metric(list(map(str, labels)), value)
            yield family
