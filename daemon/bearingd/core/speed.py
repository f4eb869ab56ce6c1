"""A shaft's speed over time, by position in its sensor's stream."""

import math
from bisect import bisect_left, bisect_right
from itertools import accumulate
from operator import mul, sub
from typing import NamedTuple

import numpy as np

from bearingd.core.windows import Floats

SPEED_STEP = 128  # samples to each value of a speed record


class SpeedRecord(NamedTuple):
    """Over some samples, in rpm."""

    rpm: Floats  # the mean of every SPEED_STEP of them
    mean: float
    slowest: float
    fastest: float

    @classmethod
    def of(cls, rpm: Floats) -> "SpeedRecord":
        return cls(rpm, float(rpm.mean(dtype=float)), float(rpm.min()), float(rpm.max()))

    @classmethod
    def steady(cls, rpm: float, samples: int) -> "SpeedRecord":
        return cls(np.full(-(-samples // SPEED_STEP), rpm, np.float32), rpm, rpm, rpm)


class Speeds:
    """A stream's shaft speeds, each from some position on. NaN: not known."""

    __slots__ = "_positions", "_rpms", "latest"

    def __init__(self) -> None:
        self.latest = math.nan
        self._positions, self._rpms = [0], [math.nan]

    def set(self, position: int, rpm: float) -> None:
        if rpm != self.latest and not (math.isnan(rpm) and math.isnan(self.latest)):
            self.latest = rpm
            self._positions.append(position)
            self._rpms.append(rpm)

    def drop_before(self, position: int) -> None:
        if passed := bisect_right(self._positions, position) - 1:
            del self._positions[:passed], self._rpms[:passed]

    def mean(self, start: int, end: int) -> float | None:
        """None unless the speed is known throughout."""
        rpm = self.latest
        if self._positions[-1] > start:
            edges, rpms = self._between(start, end)
            rpm = sum(map(mul, rpms, map(sub, edges[1:], edges))) / (end - start)
        return None if math.isnan(rpm) else rpm

    def record(self, start: int, end: int) -> SpeedRecord | None:
        """None unless the speed is known throughout."""
        if self._positions[-1] <= start:
            return None if math.isnan(self.latest) else SpeedRecord.steady(self.latest, end - start)
        edges, rpms = self._between(start, end)
        travel = [0.0, *accumulate(map(mul, rpms, map(sub, edges[1:], edges)))]
        if math.isnan(travel[-1]):
            return None
        at = np.minimum(np.arange(start, end + SPEED_STEP, SPEED_STEP), end)
        reached = np.interp(at, edges, travel)
        return SpeedRecord.of(((reached[1:] - reached[:-1]) / (at[1:] - at[:-1])).astype(np.float32))

    def _between(self, start: int, end: int) -> tuple[list[int], list[float]]:
        """The speeds that hold there, and the positions that bound them."""
        first, last = bisect_right(self._positions, start), bisect_left(self._positions, end)
        return [start, *self._positions[first:last], end], self._rpms[first - 1 : last]
