"""A pipeline on a clock of its own, and a machine whose every property a test can set."""

import json
import math

import numpy as np

from bearingd.core.frame import MAX_FRAME_BYTES, Frame, encode
from bearingd.core.model import ClassifierSpec, Model
from bearingd.core.pipeline import Pipeline
from bearingd.core.settings import SensorSettings
from bearingd.core.windows import WINDOW

RATE_HZ = 4096
START_NS = 1_700_000_000 * 10**9
TONES_HZ = {"healthy": 50, "inner_race": 900, "outer_race": 1500}


def _loudest_tone(log_spectra):
    magnitudes = np.exp(log_spectra[:, [hz * WINDOW // RATE_HZ for hz in TONES_HZ.values()]])
    return magnitudes / magnitudes.sum(axis=1, keepdims=True)


# A class's probability is its tone's share of the three amplitudes.
TONE_MODEL = Model(
    "tones",
    ClassifierSpec(
        architecture="tones",
        trained_on="nothing",
        labels={name: name for name in TONES_HZ},
        sample_rate_hz=RATE_HZ,
        preprocessing="log_spectrum",
    ),
    _loudest_tone,
)


class Bench:
    def __init__(self, model=TONE_MODEL, limits=None, **settings):
        self.settings, self.limits = SensorSettings(model, **settings), limits
        self.pipeline = Pipeline(lambda _: self.settings, limits)
        self.now = 0.0
        self.events, self.readings, self.saved = [], [], {}
        self.rng = np.random.default_rng(0)
        self._positions = {}

    @property
    def monitor(self):
        return self.pipeline.monitor

    @property
    def wall_ns(self):
        return START_NS + round(self.now * 1e9)

    @property
    def alarm(self):
        return next(iter(self.monitor.alarms.values()), None)

    def channel(self, sensor="pump", row=0):
        return self.pipeline.sensors[sensor].channels[row]

    def status(self, sensor="pump", row=0):
        return self.monitor.status(self.channel(sensor, row))

    def kinds(self, prefix=""):
        return [str(event.kind) for event in self.events if event.kind.startswith(prefix)]

    def signal(self, seconds=1.0, tone="healthy", gain=1.0, hiss=1.0, share=1.0):
        """A tone of 0.1 g RMS in noise. The healthy tone has the amplitude that `share` leaves."""
        angle = 2 * np.pi * np.arange(round(seconds * RATE_HZ)) / RATE_HZ
        tones = share * np.sin(angle * TONES_HZ[tone]) + (1 - share) * np.sin(angle * TONES_HZ["healthy"])
        return gain * (0.1 * math.sqrt(2) * tones + self.rng.normal(0, 0.005 * hiss, len(angle)))

    def send(self, samples, sensor="pump", rate_hz=RATE_HZ, rpm=math.nan, g_per_count=1.0, **header):
        """Sends the next frame of a sensor's stream."""
        samples = np.asarray(samples, np.float32).reshape(len(samples), -1)
        header.setdefault("first_sample", self._positions.get(sensor, 0))
        self._positions[sensor] = header["first_sample"] + len(samples)
        frame = Frame(sensor, samples, rate_hz, g_per_count, rpm, **header)
        if samples.nbytes > MAX_FRAME_BYTES:
            self.pipeline.submit(frame, self.now)
        elif errors := self.pipeline.receive([encode(frame)], self.now):
            raise errors[0]

    def step(self, seconds=0.0):
        """Analyses what waits, then lets time pass."""
        while True:
            self.readings += self.pipeline.step(self.now, self.wall_ns)
            self.events += self.pipeline.events
            self.saved |= self.monitor.take_changes()
            if not self.pipeline.busy:
                break
        self.now += seconds

    def wait(self, seconds):
        for _ in range(min(round(10 * seconds), 40)):
            self.step(0.101)
        self.now += max(0.0, seconds - 4.04)
        self.step()

    def run(self, seconds, rpm=math.nan, sensor="pump", **signal):
        for _ in range(seconds):
            self.send(self.signal(**signal), sensor, rpm=rpm)
            self.step(1.0)

    def bursts(self, count, period_s=600.0, **signal):
        for _ in range(count):
            self.send(self.signal(**signal), first_sample=0, time_ns=self.wall_ns)
            self.wait(period_s)

    def restart(self):
        """As after a crash: only what was handed out as changes is left."""
        self.saved |= self.monitor.take_changes()
        self.pipeline = Pipeline(lambda _: self.settings, self.limits)
        self.pipeline.restore(json.loads(json.dumps(self.saved, allow_nan=False)))
