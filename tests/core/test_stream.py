"""The tape and the speed record, against plain arrays of every sample."""

import math

import numpy as np
import pytest

from bearingd.core.frame import Form
from bearingd.core.speed import SPEED_STEP, Speeds
from bearingd.core.stream import Tape


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_a_tape_holds_every_sample_in_g_whatever_its_frames_encoding_and_scale(seed, channels):
    rng, tape, truth, start = np.random.default_rng(seed), Tape(channels, 20_000), np.empty((0, channels)), 0
    for _ in range(40):
        dtype, scale = rng.choice(["i2", "i4", "f4"]), rng.choice([1.0, 0.25, -2.0])
        for _ in range(rng.integers(1, 40)):
            samples = rng.integers(-1000, 1000, (rng.integers(1, 50), channels)).astype(dtype)
            if rng.random() < 0.5:
                tape.spare()[: samples.nbytes] = samples.tobytes()
                tape.adopt(Form("pump", samples.dtype, channels, False, 4096, scale), samples.nbytes)
            else:
                tape.append(samples, scale)
            truth = np.concatenate((truth, samples * scale))
        if rng.random() < 0.5:
            view = tape.view(start, tape.end)
            expected, start = truth[start:].T, int(rng.integers(start, tape.end + 1))
            tape.drop_before(start)
            assert np.array_equal(view, expected)


@pytest.mark.parametrize("seed", range(5))
def test_speeds_are_the_means_over_their_samples_and_unknown_if_any_is(seed):
    rng, speeds, truth = np.random.default_rng(seed), Speeds(), []
    for _ in range(100):
        rpm = rng.choice([0, 1500, rng.uniform(1, 3000), math.nan], p=[0.1, 0.4, 0.45, 0.05])
        speeds.set(len(truth), rpm)
        truth += [rpm] * rng.integers(1, 400)
        speeds.drop_before(oldest := max(0, len(truth) - 2000))
        start, end = sorted(rng.choice(np.arange(oldest, len(truth) + 1), 2, replace=False).tolist())
        part = np.array(truth[start:end])
        if np.isnan(part).any():
            assert speeds.mean(start, end) is None and speeds.record(start, end) is None
        else:
            steps = [part[first : first + SPEED_STEP].mean() for first in range(0, len(part), SPEED_STEP)]
            assert speeds.mean(start, end) == pytest.approx(part.mean())
            assert speeds.record(start, end).rpm == pytest.approx(steps)
