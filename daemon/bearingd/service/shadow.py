"""A second model judges each stretch that the first has judged, when the loop has time to spare.

It works on copies, outside the pipeline, so it can't touch a verdict, a baseline or an alarm.
"""

import logging
import math
import time
from collections import Counter, deque
from dataclasses import replace

import numpy as np

from bearingd.core import order_model
from bearingd.core.model import OrderSpec
from bearingd.core.pipeline import Pipeline
from bearingd.core.reading import Reading, Stretch, Verdict
from bearingd.core.replay import diagnose, frames_of
from bearingd.core.settings import SensorSettings
from bearingd.core.vocabulary import Diagnosis
from bearingd.service.logs import Throttle
from bearingd.service.plant import Plant

MAX_WAITING_BYTES = 32 << 20
TURN_S = 0.01  # no further stretch is begun after this long
PRUNE_EVERY_S = 2.0


class Shadow:
    def __init__(self, pipeline: Pipeline, throttle: Throttle) -> None:
        # By sensor, channel and shadow model.
        self.comparisons: Counter[tuple[str, str, str]] = Counter()
        self.disagreements: Counter[tuple[str, str, str]] = Counter()
        # By shadow model, the first model's diagnosis, and the shadow's.
        self.verdicts: Counter[tuple[str, Diagnosis, Diagnosis]] = Counter()
        self.skipped = 0
        self._pipeline, self._throttle = pipeline, throttle
        self._waiting: deque[tuple[str, str, Stretch, SensorSettings]] = deque()
        self._waiting_bytes = 0
        self._prune_at = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def take(self, readings: list[Reading], plant: Plant) -> None:
        """After each step of the pipeline."""
        if (now := time.monotonic()) >= self._prune_at:
            self._prune_at = now + PRUNE_EVERY_S
            self._prune(plant)
        for reading in readings:
            if (stretch := reading.stretch) and (model := plant.shadow_for(reading.sensor)):
                if self._waiting_bytes + stretch.samples.nbytes > MAX_WAITING_BYTES:
                    self.skipped += 1
                    continue
                channels = self._pipeline.sensors[reading.sensor].channels
                bearing = next((it.bearing for it in channels if it.name == reading.channel), None)
                copy = replace(stretch, samples=stretch.samples.copy())
                self._waiting.append((reading.sensor, reading.channel, copy, SensorSettings(model, bearing)))
                self._waiting_bytes += copy.samples.nbytes

    def work(self) -> None:
        until = time.monotonic() + TURN_S
        while self._waiting and time.monotonic() < until:
            sensor, channel, stretch, settings = self._waiting.popleft()
            self._waiting_bytes -= stretch.samples.nbytes
            name = settings.model.name
            try:
                first, second = stretch.verdict.diagnosis, _judge(stretch, settings).diagnosis
            except Exception as error:  # a model on trial must not end the daemon
                self.skipped += 1
                self._throttle.log("the shadow model", logging.WARNING, "shadow %r failed: %r", name, error)
                continue
            self.disagreements[sensor, channel, name] += first is not second
            self.comparisons[sensor, channel, name] += 1
            self.verdicts[name, first, second] += 1

    def _prune(self, plant: Plant) -> None:
        """Ends the series of sensors that are forgotten, or that have another shadow by now."""
        for key in list(self.comparisons):
            sensor, _, name = key
            model = plant.shadow_for(sensor)
            if sensor not in self._pipeline.sensors or model is None or model.name != name:
                del self.comparisons[key], self.disagreements[key]


def _judge(stretch: Stretch, settings: SensorSettings) -> Verdict:
    model, samples, rate_hz = settings.model, stretch.samples, stretch.sample_rate_hz
    if isinstance(model.spec, OrderSpec):  # a pipeline would also take early looks, at thrice the cost
        case = order_model.Case(samples, rate_hz, stretch.speed, settings.bearing)
        with np.errstate(all="ignore"):
            return order_model.judge(model, model.spec, [case])[0]
    scale = 1.0 if stretch.levels[-1].calibrated else math.nan
    return diagnose(frames_of(samples, rate_hz, scale), settings)[0].verdict
