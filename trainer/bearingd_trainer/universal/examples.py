"""Simulated training examples: a random machine, a random way of recording it, and the daemon's features."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bearingd.core import envelope, evidence
from bearingd.core.analysis import STRETCH_TURNS
from bearingd.core.order_model import Case
from bearingd.core.speed import SPEED_STEP, SpeedRecord
from bearingd.core.vocabulary import FAULTS
from bearingd.sources.population import DOUBT_DB, margins_db, random_machine, with_fault
from bearingd.sources.simulator import Machine, Simulation

SHARD = 250  # examples
DAMAGE_DEPTH = np.array([0.2, 0.095])  # inner and outer race; set on the same rigs as DAMAGE_DB
QUIET_SENSOR_DB = -6.0  # a noisier one makes every line shallower
MAX_SAMPLES = 250_000  # of one example, to bound the time that simulating takes


class Examples(NamedTuple):
    features: NDArray[np.float16]  # (n, *evidence.SHAPE)
    margins_db: NDArray[np.float32]  # (n, faults): how far each is past the line between sound and damaged

    @property
    def labels(self) -> NDArray[np.float32]:
        """The chance that each is damage: a half on the line, and nearly settled at DOUBT_DB from it."""
        chances: NDArray[np.float32] = (1 + np.tanh(2 * self.margins_db / DOUBT_DB)) / 2
        return chances


def draw(rng: Generator) -> tuple[Case, Machine]:
    """A case that the daemon would judge, and the machine behind it."""
    while True:
        rate_hz = float(np.clip(rng.lognormal(math.log(12000), 0.8), 1600, 100_000))
        rpm = _speed(rng)
        stretch_s = max(4.0, STRETCH_TURNS * 60 / rpm)
        seconds = min(rng.choice([0.5, 1, 2, stretch_s], p=[0.06, 0.47, 0.12, 0.35]), MAX_SAMPLES / rate_hz)
        machine = random_machine(rng, rate_hz, rpm)
        steady = SpeedRecord.steady(rpm, count := round(seconds * rate_hz))
        if not Case(np.empty(count, np.float32), rate_hz, steady, machine.bearing).obstacle:
            break
    speeds = steady.rpm

    for fault in rng.permutation(len(FAULTS))[: rng.choice(3, p=[0.36, 0.58, 0.06])]:
        borderline = rng.uniform(-DOUBT_DB, DOUBT_DB) if rng.random() < 0.2 else None
        machine = with_fault(rng, machine, FAULTS[fault], borderline)
    tachometer = rng.random() < 0.15
    if tachometer:
        machine = replace(machine, ramp=rng.uniform(-0.25, 0.25) / seconds, wander=rng.uniform(0, 0.01))
    simulation = Simulation(machine, int(rng.integers(1 << 62)))
    samples = simulation.read(seconds)
    if rng.random() < 0.1:  # the tips of the hardest impacts are clipped
        samples = samples.clip(*np.quantile(samples, [0.002, 0.998]))
    if tachometer:  # one reading for each frame, a little noisy
        frame = int(rng.choice([256, 1024, 2048]))
        readings = simulation.rpm[np.minimum(np.arange(0, len(samples), frame) + frame // 2, len(samples))]
        readings *= 1 + rng.uniform(0, 0.002) * rng.standard_normal(len(readings))
        speeds[:] = np.repeat(readings, frame // SPEED_STEP)[: len(speeds)]
    else:
        speeds *= 1 + (rng.uniform(-0.038, 0.038) if rng.random() < 0.55 else rng.normal(0, 0.002))
    return Case(samples, rate_hz, SpeedRecord.of(speeds), machine.bearing), machine


def _speed(rng: Generator) -> float:
    kind = rng.random()
    if kind < 0.45:  # an induction motor on the mains
        synchronous = rng.choice([3000, 3600]) / rng.choice([1, 2, 2, 2, 3, 4])
        return float(synchronous * (1 - rng.uniform(0.001, 0.045)))
    return rng.uniform(600, 3200) if kind < 0.8 else math.exp(rng.uniform(math.log(120), math.log(6000)))


def shard(seed: tuple[int, int]) -> Examples:
    """SHARD examples, which the seed alone decides."""
    rng = np.random.default_rng(seed)
    features = np.empty((SHARD, *evidence.SHAPE), np.float16)
    margins = np.empty((SHARD, len(FAULTS)), np.float32)
    for index in range(SHARD):
        case, machine = draw(rng)
        found = evidence.gather([subject := case.analyse()])
        features[index], margins[index] = found.features[0], margins_db(machine)
        if machine.sensor_noise_db < QUIET_SENSOR_DB:
            margins[index, :2] = _by_depth(margins[index, :2], subject.spectra, found)
    return Examples(features, margins)


def _by_depth(margins: np.ndarray, spectra: envelope.Spectra, found: evidence.Evidence) -> np.ndarray:
    """The race defects' margins, moved towards what the depth of their lines gives.

    One prominence gives lines of very different depth. On real rigs it is the depth, above all in the loud
    bands, that parts early damage from a sound bearing's voice.
    """
    depth = np.linalg.norm(found.depth[0, :2, :, :-1, :3], axis=-1)  # (races, candidates, bands)
    weighted = np.average(depth[..., :4], axis=-1, weights=spectra.band_shares[:4]) + 1e-3
    seen = (depth.max(axis=-1) ** 0.2 * weighted**0.8).max(axis=1)
    moved: np.ndarray = np.clip(15 * np.log10(seen / DAMAGE_DEPTH + 1e-3), margins - 5, margins + 5)
    return moved
