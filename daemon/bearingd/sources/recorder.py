"""Cuts what a daemon passes on of one sensor into takes: runs of samples with no gap in them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from bearingd.capture import Settings, encode
from bearingd.core.frame import Frame, decode
from bearingd.core.speed import SPEED_STEP
from bearingd.errors import InputError
from bearingd.tapped import Place, Update

MAX_TAKE_VALUES = 1 << 23  # a take waits in memory, so a long recording is several
MIN_USEFUL_S = 1.2  # training holds out a window from each recording for validation, and one for the test
STEADY_SPEED = 0.002  # a speed that varies less is as good as constant for the fault orders


@dataclass
class Take:
    places: dict[int, Place]  # of the channels that it keeps, by their index in the frames
    wanted: int  # samples
    sample_rate_hz: float
    began: datetime = field(default_factory=datetime.now)
    frames: list[Frame] = field(default_factory=list)  # as float32, in g if calibrated, with their speeds
    length: int = 0
    broken_by: str = ""  # what ended it, if the stream did

    @property
    def duration_s(self) -> float:
        return self.length / self.sample_rate_hz

    def settings(self) -> Settings:
        first, *other_orders = {place.orders for place in self.places.values()}
        settings = Settings(
            bearingd=1,
            sample_rate_hz=self.sample_rate_hz,
            unit=None if math.isnan(self.frames[0].g_per_count) else "g",
            orders=None if other_orders else first,
        )
        speeds = np.array([frame.shaft_rpm for frame in self.frames])
        if np.ptp(speeds) <= STEADY_SPEED * speeds.mean():
            settings.rpm = round(float(speeds.mean()), 2)
        elif not np.isnan(speeds).any():
            ends = np.cumsum([len(frame.samples) for frame in self.frames])
            stepped = speeds[np.searchsorted(ends, range(0, self.length, SPEED_STEP), side="right")]
            settings.speeds_rpm, settings.speed_step = stepped.round(2).tolist(), SPEED_STEP
        return settings

    def wav(self) -> bytes:
        return encode(np.concatenate([frame.samples for frame in self.frames]), self.settings())


class Recorder:
    """`channel` is a name or an index; None takes them all."""

    def __init__(self, seconds: float, channel: str | None) -> None:
        self.recorded_s = 0.0  # in the takes handed out
        self.useful_s = min(seconds, MIN_USEFUL_S)
        self.done = False
        self._seconds, self._channel = seconds, channel
        self._take: Take | None = None
        self._previous: Frame | None = None

    def add(self, update: Update) -> Iterator[Take]:
        """The takes that these frames complete."""
        for message in update.frames:
            frame = decode(message, len(message))
            if self._take and self._previous and (cause := _break(self._previous, frame)):
                self._take.broken_by = cause
                yield from self.flush()
            self._previous, samples = frame, frame.samples
            rpm = abs(frame.shaft_rpm) if not math.isnan(frame.shaft_rpm) else update.rpm or math.nan
            while len(samples) and not self.done:
                take = self._take = self._take or self._begin(frame, update)
                take.sample_rate_hz = frame.sample_rate_hz * update.rate_correction
                part, samples = np.split(samples, [take.wanted - take.length])
                part = part[:, list(take.places)].astype(np.float32)
                if not math.isnan(frame.g_per_count):
                    part *= frame.g_per_count
                take.frames.append(frame._replace(samples=part, shaft_rpm=rpm))
                take.length += len(part)
                if take.length == take.wanted:
                    yield from self.flush()

    def flush(self) -> Iterator[Take]:
        """The take that is under way, if there is one."""
        if take := self._take:
            self._take = None
            self.recorded_s += take.duration_s
            self.done = self.recorded_s > 0.99 * self._seconds and self._seconds - self.recorded_s < 1
            yield take

    def _begin(self, frame: Frame, update: Update) -> Take:
        places = self._choose(dict(enumerate(update.places[: frame.samples.shape[1]])))
        rate_hz = frame.sample_rate_hz * update.rate_correction
        wanted = math.ceil(max(self._seconds - self.recorded_s, self.useful_s) * rate_hz)
        return Take(places, min(wanted, MAX_TAKE_VALUES // len(places)), rate_hz)

    def _choose(self, places: dict[int, Place]) -> dict[int, Place]:
        names = ", ".join(place.name for place in places.values())
        if self._channel is None:
            if len({place.machine for place in places.values()}) > 1:
                raise InputError(f"its channels are on several machines: give --channel, one of {names}")
            return places
        named = {index: place for index, place in places.items() if place.name == self._channel}
        if chosen := named or {i: place for i, place in places.items() if str(i) == self._channel}:
            return chosen
        raise InputError(f"it has no channel {self._channel!r}: choose from {names}")


def _break(before: Frame, after: Frame) -> str:
    """Why these two frames don't join, if they don't."""
    layouts = {(it.sample_rate_hz, it.samples.shape[1], math.isnan(it.g_per_count)) for it in (before, after)}
    missing = after.first_sample - before.first_sample - len(before.samples)
    if len(layouts) > 1:
        return "the sensor's rate, channels or calibration changed"
    if missing < 0:
        return "the sensor began a new stream"
    if missing:
        return f"a gap of {missing} samples"
    return "the sensor overran" if after.overrun else ""
