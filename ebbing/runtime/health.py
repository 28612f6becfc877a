"""What a process says of itself, and one report from those of several."""

from collections.abc import Iterable

from prometheus_client import Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from ebbing.schemas import Record

# Moments and limits mean nothing when added up.
_NOT_AMOUNTS = ("_created", "_start_time_seconds", "_max_fds", "_info")


class Health(Record):
    parts: dict[str, bool]
    """Whether each can do its work."""
    metrics: str = ""
    """In Prometheus's text format."""

    @classmethod
    def here(cls, parts: dict[str, bool]) -> "Health":
        return cls(parts=parts, metrics=generate_latest().decode())

    def __add__(self, other: "Health") -> "Health":
        metrics = generate_latest(_Summed(self.metrics, other.metrics)).decode()
        return Health(parts=self.parts | other.parts, metrics=metrics)


class _Summed(Collector):
    def __init__(self, *texts: str) -> None:
        self._texts = texts

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for text in self._texts:
            for family in text_string_to_metric_families(text):
                if (known := families.setdefault(family.name, family)) is not family:
                    known.samples = _summed([*known.samples, *family.samples])
        return families.values()


def _summed(samples: Iterable[Sample]) -> list[Sample]:
    series: dict[object, Sample] = {}
    for sample in samples:
        key = sample.name, frozenset(sample.labels.items())
        if key not in series:
            series[key] = sample
        elif not sample.name.endswith(_NOT_AMOUNTS):
            series[key] = sample._replace(value=series[key].value + sample.value)
    return list(series.values())
