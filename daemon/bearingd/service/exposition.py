"""Metrics in the text format of Prometheus.

Its client library builds and checks an object for each series. That takes ten times as long, and the
analysis waits meanwhile, since a scrape holds the interpreter. It also loads OpenSSL: 6 MiB in all.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from bearingd.service.timings import Histogram

PREFIX = "bearingd_"


class Family:
    def __init__(self, name: str, description: str, kind: str, labels: Sequence[str] = ()) -> None:
        self.lines = [f"# HELP {name} {description}\n# TYPE {name} {kind}\n"]
        self._series = _template(name, labels).format

    def add_metric(self, labels: Iterable[str], value: float) -> None:
        self.lines.append(f"{self._series(*map(_escaped, labels))} {_number(value)}\n")


def gauge(name: str, description: str, *labels: str) -> Family:
    return Family(PREFIX + name, description, "gauge", labels)


def counter(name: str, description: str, *labels: str) -> Family:
    return Family(f"{PREFIX}{name}_total", description, "counter", labels)


def histogram(
    name: str, description: str, labels: Sequence[str], series: Iterable[tuple[Sequence[str], Histogram]]
) -> Family:
    family = Family(name := PREFIX + name, description, "histogram")
    for values, observed in series:
        samples = [("bucket", {"le": bound}, count) for bound, count in observed.buckets()]
        for suffix, more, value in *samples, ("count", {}, samples[-1][2]), ("sum", {}, observed.sum_s):
            template = _template(f"{name}_{suffix}", [*labels, *more])
            family.lines.append(
                f"{template.format(*map(_escaped, values), *more.values())} {_number(value)}\n"
            )
    return family


def render(families: Iterable[Family]) -> bytes:
    return b"".join("".join(family.lines).encode() for family in families)


def _template(name: str, labels: Sequence[str]) -> str:
    pairs = ",".join(f'{label}="{{{labels.index(label)}}}"' for label in sorted(labels))
    return f"{name}{{{{{pairs}}}}}" if labels else name


def _number(value: float) -> str:
    if math.isfinite(value):
        return repr(float(value))
    return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"


@lru_cache(maxsize=8192)
def _escaped(label: str) -> str:
    return label.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
