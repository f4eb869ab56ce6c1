"""The features that order models are trained behind, and the sums and searches that they are made of."""

from pathlib import Path

import numpy as np
import pytest

from bearingd.core.bearing import Orders
from bearingd.core.evidence import gather
from bearingd.core.order_model import Case
from bearingd.core.speed import SpeedRecord
from bearingd.core.survey import _means

BEARING = Orders(3.585, 5.415, 2.357, 0.398)
# Sample rate, speed, seconds and ramp: every set of bands, tiles narrow and wide, and lines past the spectra.
CASES = [
    (1600, 3300, 3, 0),
    (3200, 1480, 4, 0),
    (12_000, 1780, 2, 0.1),
    (25_600, 900, 1, 0),
    (51_200, 400, 2, 0),
]


def subject_of(rate_hz, rpm, seconds, ramp):
    """Noise that swells with the shaft and with an inner race, which both run 1 % faster than stated."""
    time_s = np.arange(seconds * rate_hz) / rate_hz
    angle = 2 * np.pi * 1.01 * rpm / 60 * (time_s + ramp * time_s**2 / 2)
    loudness = 1 + (1 + 0.6 * np.cos(angle)) * np.cos(BEARING.bpfi * angle / 2) ** 8
    samples = np.random.RandomState(0).standard_normal(len(time_s)) * loudness + np.sin(angle)
    speeds = rpm * (1 + ramp * time_s[::128])
    return Case(
        samples.astype(np.float32), rate_hz, SpeedRecord.of(speeds.astype(np.float32)), BEARING
    ).analyse()


@pytest.mark.parametrize("index", range(len(CASES)))
def test_the_features_are_those_that_released_models_were_trained_on(index):
    """The file has the mean of each, from release 0.1. Other features need another `OrderSpec.features`."""
    released = np.loadtxt(Path(__file__).with_name("features-1.txt"))[index]
    (features,) = gather([subject_of(*CASES[index])]).features
    assert features.mean(axis=(0, 1, 2)) == pytest.approx(released, abs=2e-3)


def test_the_evidence_is_the_same_alone_as_among_unlike_others():
    subjects = [subject_of(*case) for case in CASES]
    for together, *alone in zip(gather(subjects), *(gather([one]) for one in subjects), strict=True):
        assert together == pytest.approx(np.concatenate(alone), abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_means_over_ranges_that_overlap_and_leave_the_spectra(seed):
    rng = np.random.default_rng(seed)
    power = rng.random((3, 50), np.float32)
    low = rng.integers(0, 60, (4, 9))
    high = low + rng.integers(0, 20, low.shape)
    for at in np.ndindex(low.shape):
        inside = power[:, :-1][:, low[at] + 1 : high[at] + 1]
        expected = inside.mean(axis=1) if inside.size else 0
        assert _means(power, low, high)[:, *at] == pytest.approx(expected, abs=1e-6)
