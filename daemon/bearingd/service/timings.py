"""Histograms cheap enough for the analysis loop. A scrape only reads them.

The crew's threads share one without a lock, since the interpreter doesn't switch within a `+=` of numbers.
"""

import dataclasses
import time
from bisect import bisect_left
from itertools import accumulate, groupby

from bearingd.core.model import Model
from bearingd.core.windows import Floats

LATENCY_BOUNDS_S = (0.01, 0.025, 0.035, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)
INFERENCE_BOUNDS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)


class Histogram:
    def __init__(self, bounds_s: tuple[float, ...]) -> None:
        self._bounds_s = bounds_s
        self._counts = [0] * (len(bounds_s) + 1)
        self.sum_s = 0.0

    def observe(self, seconds: float, count: int = 1) -> None:
        self._counts[bisect_left(self._bounds_s, seconds)] += count
        self.sum_s += seconds * count

    def buckets(self) -> list[tuple[str, float]]:
        """Each upper bound as Prometheus spells it, with the count up to and including it."""
        return list(zip([*map(str, self._bounds_s), "+Inf"], accumulate(self._counts.copy()), strict=True))


class Timings:
    def __init__(self) -> None:
        self.latency = Histogram(LATENCY_BOUNDS_S)
        self.inference: dict[str, Histogram] = {}

    def finished(self, arrivals: list[float], now: float) -> None:
        # All frames of one drain share an arrival time, so this loop runs once or twice.
        for arrival, frames in groupby(sorted(arrivals)):
            self.latency.observe(now - arrival, len(list(frames)))

    def timed(self, model: Model) -> Model:
        """The same model, with each call measured."""
        histogram = self.inference.setdefault(model.name, Histogram(INFERENCE_BOUNDS_S))

        def infer(batch: Floats) -> Floats:
            start = time.perf_counter()
            probabilities = model.infer(batch)
            histogram.observe(time.perf_counter() - start)
            return probabilities

        return dataclasses.replace(model, infer=infer)
