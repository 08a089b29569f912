"""The registry behind ``/metrics``. An app adds its metrics in a module named ``metrics``.

Each is read from the database or the disk when it is asked for. So no process keeps a count, a restart loses none,
and every web process gives the same answer, except where a metric has a ``host`` label.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.module_loading import autodiscover_modules
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

#: Each row has the values of the labels, and then the metric's own.
Rows = Iterable[Sequence[Any]]
Reader = Callable[[], Rows]


@dataclass(frozen=True)
class Metric:
    name: str
    labels: tuple[str, ...]
    help: str
    read: Reader


_METRICS: dict[str, Metric] = {}


def metric(name: str, *labels: str, help: str) -> Callable[[Reader], Reader]:
    """Register ``samovar_NAME``. As is Prometheus's custom, a name that ends in ``_total`` is a counter."""

    def register(read: Reader) -> Reader:
        _METRICS[name] = Metric(f"samovar_{name}", labels, help, read)
        return read

    return register


def all_metrics() -> list[Metric]:
    autodiscover_modules("metrics")
    return list(_METRICS.values())


class Collector:
    def collect(self) -> Iterator[CounterMetricFamily | GaugeMetricFamily]:
        for each in all_metrics():
            kind = CounterMetricFamily if each.name.endswith("_total") else GaugeMetricFamily
            family = kind(each.name, each.help, labels=each.labels)
            for *labels, value in each.read():
                family.add_metric(list(map(str, labels)), value)
            yield family
