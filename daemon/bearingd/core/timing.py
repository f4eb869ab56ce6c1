"""A sensor's timekeeping: its true sample rate by its own times, and when it is overdue by ours."""

import math
import statistics
from collections import deque

from bearingd.core.frame import Packet

STALE_AFTER_S = 3.0  # past the moment when the next frame was due


class RateMeter:
    """The sample rate by the frames' times: the median over three spans, so a clock step is ignored."""

    SPANS_S = (0.5, 0.5, 0.5, 2.0, 4.0, 8.0)  # short ones to catch a wrong rate soon, long ones for precision
    IGNORED = 0.005  # smaller errors are within the jitter of a host's timestamps, and do no harm
    CORRECTED = 0.15  # beyond any oscillator's tolerance, so either the rate or the times are wrong

    def __init__(self, declared_hz: float) -> None:
        self.declared_hz = declared_hz
        self.measured_hz: float | None = None
        self.rate_hz = declared_hz  # the one to analyse with
        self._rates: deque[float] = deque(maxlen=3)
        self._anchor: tuple[int, int] | None = None  # None: the stream's frames carry no times
        self._hurry()

    @property
    def plausible(self) -> bool:
        if self._anchor is None or self.measured_hz is None:
            return True
        return abs(self.measured_hz / self.declared_hz - 1) <= self.CORRECTED

    @property
    def next_sample(self) -> int:
        """Frames that begin before it tell nothing new."""
        return self._anchor[0] + int(self._span) if self._anchor else 1 << 65

    def restart(self) -> None:
        if not self.plausible:  # it may have been mended, and a burst is shorter than the long spans
            self._hurry()
        self._anchor = None

    def observe(self, frame: Packet) -> None:
        if self._anchor is not None:
            first_sample, time_ns = self._anchor
            if frame.first_sample - first_sample < self._span:
                return
            if frame.time_ns > time_ns:
                self._add((frame.first_sample - first_sample) / (frame.time_ns - time_ns) * 1e9)
        self._anchor = (frame.first_sample, frame.time_ns)

    def _hurry(self) -> None:
        self._spans = iter(self.SPANS_S)
        self._span = next(self._spans) * self.declared_hz

    def _add(self, rate_hz: float) -> None:
        self._rates.append(rate_hz)
        self._span = next(self._spans, self.SPANS_S[-1]) * self.declared_hz
        if len(self._rates) == 3:
            self.measured_hz = statistics.median(self._rates)
            if self.plausible and abs(self.measured_hz / self.rate_hz - 1) > self.IGNORED:
                self.rate_hz = self.measured_hz


class Schedule:
    """When a sensor's next frame is due, on the monotonic clock of arrivals.

    A burst period is learned from two like intervals in a row, each mostly silence after a short stream.
    A continuous sensor that reboots now and then never fits that, so it goes stale at once as it should.
    """

    MAX_BURST_S = 120.0
    LATENESS = 0.1  # of a burst period: sleeping sensors keep time with cheap oscillators

    __slots__ = "_burst_s", "_interval_s", "_learned_s", "_started", "arrived", "configured_s", "due"

    def __init__(self, burst_period_s: float | None) -> None:
        self.configured_s = burst_period_s
        self._learned_s: float | None = None
        self._interval_s = math.inf
        self._burst_s = 0.0
        self._started = -math.inf
        self.arrived = -math.inf
        self.due = -math.inf  # of the next frame, if the stream goes on

    def restart(self, now: float) -> None:
        interval_s, self._burst_s = now - self._started, self.due - self._started
        if not self._burst_s <= min(self.MAX_BURST_S, interval_s / 2):
            self._learned_s, interval_s = None, math.inf
        elif abs(interval_s - self._interval_s) <= interval_s / 4:
            self._learned_s = max(interval_s, self._interval_s)
        self._interval_s, self._started = interval_s, now

    @property
    def burst_period_s(self) -> float | None:
        still_bursts = self.due - self._started <= 2 * self._burst_s + 1
        return self.configured_s or (self._learned_s if still_bursts else None)

    @property
    def stale_at(self) -> float:
        period_s = self.burst_period_s
        due = self.due if period_s is None else max(self.due, self.arrived + period_s * (1 + self.LATENESS))
        return due + STALE_AFTER_S
