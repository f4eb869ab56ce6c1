"""Measures blocks of signal, many channels at a time: their levels, and whether the sensor can see."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bearingd.core.reading import STANDARD_GRAVITY, Levels
from bearingd.core.vocabulary import SignalState
from bearingd.core.windows import TINY, Floats

VELOCITY_BAND_HZ = (10.0, 1000.0)  # ISO 10816
CLIPPED_SHARE = 0.02  # below this, the tips of some hard impacts are lost but their rhythm is not
LEAST_PEAK = 1e-30  # a filter that decays to nothing passes through smaller floats, whose powers underflow
STUCK_SHARE = 0.98  # of the samples at one value: the rest are the crackle of a broken cable
IDLE_VALUES = 5  # noise that spans no more steps of the converter holds nothing of a machine
IDLE_SPAN_G = 0.1  # no converter's steps are so coarse that a handful span more
MIN_LEVELS_S = 0.3  # a shorter block can't resolve the low end of the velocity band
FLOOR_EDGES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 0.85)  # of the bandwidth; above them is the anti-alias filter
FLOOR_BINS = 128  # of each octave are enough for its floor, to half a dB
BATCH_SAMPLES = 100_000  # so that a batch stays in the cache through its passes
FFT_ROWS = 4  # numpy transforms this many at once, in the time of one and a half

_MEAN = np.full(FLOOR_BINS, 1 / FLOOR_BINS, np.float32)


def measure(
    blocks: list[Floats], sample_rate_hz: float, calibrated: bool
) -> list[tuple[SignalState, Levels]]:
    """For blocks of one length: `flat`, `clipped`, `stopped` or `ok`, and the levels."""
    rows = FFT_ROWS * max(1, BATCH_SAMPLES // (FFT_ROWS * len(blocks[0])))
    batches = (blocks[first : first + rows] for first in range(0, len(blocks), rows))
    return [result for batch in batches for result in _measure(batch, sample_rate_hz, calibrated)]


def _measure(
    blocks: list[Floats], sample_rate_hz: float, calibrated: bool
) -> list[tuple[SignalState, Levels]]:
    length = len(blocks[0])
    signal, work = np.empty((2, len(blocks), length), np.float32)
    taper, band, weights = _velocity_filter(length, sample_rate_hz)

    for block, row in zip(blocks, signal, strict=True):
        np.subtract(block, block[0], out=row)  # a large offset would cost the mean its precision
    signal -= (np.einsum("ij->i", signal) / length)[:, None]
    highs, lows = signal.max(axis=1), signal.min(axis=1)
    peaks = np.maximum(highs, -lows)
    signal *= (1 / np.maximum(peaks, LEAST_PEAK))[:, None]  # so that fourth powers fit at any scale
    np.square(signal, out=work)
    squares, fourths = np.vecdot(signal, signal), np.vecdot(work, work)
    spectrum = np.fft.rfft(np.multiply(signal, taper, out=work), norm="ortho")
    velocities = np.square(np.abs(spectrum[:, band])) @ weights
    floors = _floors(spectrum) * peaks[:, None]

    results = []
    columns = (array.tolist() for array in (highs, lows, peaks, squares, fourths, velocities, floors))
    for block, high, low, peak, square, fourth, velocity, floor in zip(blocks, *columns, strict=True):
        if high == low or peak < LEAST_PEAK:
            results.append((SignalState.FLAT, Levels(0.0, 0.0, 0.0, 0.0, calibrated)))
            continue
        rms, kurtosis = peak * math.sqrt(square / length), fourth * length / square**2
        # The fourth moment bounds how many samples lie at an extreme, so most blocks need no count.
        possible = fourth >= CLIPPED_SHARE * length * (min(high, -low) / peak) ** 4
        state = SignalState.CLIPPED if possible and _clipped(block) else SignalState.OK
        if (high - low < IDLE_SPAN_G or not calibrated) and _idle(block):
            state = SignalState.STOPPED
        elif kurtosis > 0.5 / (1 - STUCK_SHARE) and _stuck(block):  # a lower one rules it out
            state = SignalState.FLAT
        levels = Levels(rms, peak, kurtosis, peak * math.sqrt(velocity), calibrated, tuple(floor))
        results.append((state, levels))
    return results


@lru_cache(maxsize=16)
def _velocity_filter(length: int, sample_rate_hz: float) -> tuple[Floats, slice, Floats]:
    """A taper, the bins of the band, and the weights that sum their power in g² to (mm/s)²."""
    taper = np.hanning(length + 1)[:-1]
    step_hz = sample_rate_hz / length
    low_hz, high_hz = VELOCITY_BAND_HZ
    # A tone spreads over a bin either side, so the band is that much wider, to read one at its edge.
    band = slice(max(2, round(low_hz / step_hz) - 1), min(length // 2, round(high_hz / step_hz) + 2))
    radians_s = 2 * np.pi * step_hz * np.arange(band.start, band.stop)
    # Doubled for the negative frequencies, and divided by the power that the taper leaves.
    weights = 2 * (1000 * STANDARD_GRAVITY / radians_s) ** 2 / (taper**2).sum()
    return taper.astype(np.float32), band, weights.astype(np.float32)


@lru_cache(maxsize=16)
def _floor_bins(bins: int) -> NDArray[np.intp]:
    edges = np.array(FLOOR_EDGES) * bins
    return np.linspace(edges[:-1], edges[1:], FLOOR_BINS, endpoint=False, axis=1).astype(np.intp)


def _floors(spectrum: NDArray[np.complexfloating]) -> Floats:
    """(blocks, octaves): the geometric mean of the magnitudes, which a few tones hardly move."""
    magnitudes = np.abs(spectrum.take(_floor_bins(spectrum.shape[1]), axis=1))
    # That of noise lies below its RMS by half of Euler's constant, and the taper leaves 3/8 of the power.
    floors: Floats = np.exp(np.log(magnitudes + TINY) @ _MEAN + (np.euler_gamma - math.log(3 / 8)) / 2)
    return floors


def _idle(block: Floats) -> bool:
    """Whether the samples only flicker between a few neighbouring steps of the converter.

    Such noise dwells on one or two of them. A tone of a few samples takes its values in turn.
    """
    if len(set(block[:16].tolist())) > IDLE_VALUES:
        return False
    values, counts = np.unique(block, return_counts=True)
    if len(values) > IDLE_VALUES:
        return False
    steps = np.diff(values)
    dwells = len(values) == 2 or min(counts[0], counts[-1]) < counts.max() / 3
    return bool(dwells and steps.max() < 2 * steps.min())


def _stuck(block: Floats) -> bool:
    return bool(np.count_nonzero(block == np.median(block)) >= STUCK_SHARE * len(block))


def _clipped(block: Floats) -> bool:
    """Whether samples pile up at an extreme.

    A clean sine repeats its crest too, but either has more samples just below it or never two in a row.
    """
    high, low = block.max(), block.min()
    at_high, at_low = block == high, block == low
    extreme = at_high | at_low
    if np.count_nonzero(extreme) < CLIPPED_SHARE * len(block) or not (extreme[1:] & extreme[:-1]).any():
        return False
    margin = (high - low) / 20
    return bool(
        2 * np.count_nonzero(at_high) > np.count_nonzero(block >= high - margin) + 2
        or 2 * np.count_nonzero(at_low) > np.count_nonzero(block <= low + margin) + 2
    )


def overall(levels: list[Levels], weights: list[int]) -> Levels:
    """The levels of several blocks taken together."""
    calibrated = any(block.calibrated for block in levels)  # a scrap before a gap is too short for levels
    rows = [(*b[:4], weight) for b, weight in zip(levels, weights, strict=True) if b.calibrated == calibrated]
    rms, peak, kurtosis, velocity, shares = np.array(rows, np.float64).T
    shares /= shares.sum()
    power = float(rms**2 @ shares)
    return Levels(
        math.sqrt(power),
        float(peak.max()),
        float(kurtosis * rms**4 @ shares) / power**2 if power else 0.0,
        math.sqrt(velocity**2 @ shares),
        calibrated,
    )
