import numpy as np
import pytest
from scipy import stats

from bearingd.core.levels import measure
from core.bench import Bench

RATES_HZ = [
    400,
    800,
    1000,
    1600,
    2000,
    3200,
    3333,
    4096,
    6400,
    8000,
    12000,
    20480,
    25600,
    26667,
    44100,
    97656,
]


def readings_of(samples, rate_hz, **header):
    bench = Bench()
    bench.send(samples, rate_hz=rate_hz, **header)
    bench.step()
    assert {reading.state for reading in bench.readings} <= {"ok", "warming_up"}
    return bench.readings


def sine(hz, rate_hz, seconds=2.5):
    return 0.1 * np.sqrt(2) * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate_hz)) / rate_hz + 1)


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize(("hz", "velocity_mm_s"), [(100, 1.56), (25, 6.24)])
def test_velocity_is_right_at_every_rate_under_gravity(rate_hz, hz, velocity_mm_s):
    for reading in readings_of(sine(hz, rate_hz) + 1, rate_hz):
        assert reading.levels.velocity_rms_mm_s == pytest.approx(velocity_mm_s, rel=0.02)
        assert reading.levels.rms_g == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize(("hz", "share"), [(3, 0), (10, 1), (12.3, 1), (1000, 1), (1100, 0)])
def test_the_velocity_band_runs_from_10_to_1000_hz(hz, share):
    unfiltered_mm_s = 0.1 * 9806.65 / (2 * np.pi * hz)
    levels = readings_of(sine(hz, 12000), 12000)[-1].levels
    assert levels.velocity_rms_mm_s / unfiltered_mm_s == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e9])
def test_levels_agree_with_scipy_at_any_scale(scale):
    blocks = (scale * (np.random.default_rng(0).standard_t(6, (9, 12288)) + 50)).astype(np.float32)
    for block, (_, levels) in zip(blocks, measure(list(blocks), 12000, True), strict=True):
        centred = block - block.mean(dtype=np.float64)
        assert levels.rms_g == pytest.approx(centred.std(), rel=1e-4)
        assert levels.peak_g == pytest.approx(np.abs(centred).max(), rel=1e-4)
        assert levels.kurtosis == pytest.approx(stats.kurtosis(centred, fisher=False), rel=1e-3)
        assert levels.crest_factor == pytest.approx(np.abs(centred).max() / centred.std(), rel=1e-4)


def test_the_floors_read_the_noise_beneath_tones():
    noise = np.random.default_rng(0).normal(0, 0.01, 30000)
    levels = readings_of(noise + sum(sine(hz, 12000) for hz in (500, 1100, 2000, 4000)), 12000)[-1].levels
    assert levels.floors_g == pytest.approx([0.01] * 4, rel=0.25)


def test_counts_are_scaled_and_without_a_scale_are_not_called_g():
    counts = (sine(100, 12000) * 10000).round()
    assert readings_of(counts, 12000, g_per_count=1e-4)[-1].levels.rms_g == pytest.approx(0.1, rel=0.01)
    assert not readings_of(counts, 12000, g_per_count=np.nan)[-1].levels.calibrated
