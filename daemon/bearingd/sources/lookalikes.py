"""Numbers that pass for vibration though they are none, told by their values alone.

They hold no fault lines where a model looks for them, so they would read healthy.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bearingd.errors import InputError

MAX_VALUES = 1 << 15  # are enough to tell
NEIGHBOURS = 16  # bins of a spectrum that share a level
# The shares of a noise spectrum's bins that lie so many dB below their neighbours' median.
DEPTHS_DB = {0.2: 4.8, 0.02: 15.4, 0.002: 25.5}
LEVELS_DB = 12, 200  # of either sign: between gravity in m/s², and gravity in mg or a bias in mV
LAGS = range(1, 5)


def are_magnitudes(values: NDArray[Any]) -> bool:
    """Vibration swings both ways about its mean. Magnitudes crowd against zero, and never cross it."""
    if values.min() < 0 or _are_counts(values):
        return False
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99])
    return bool(values.min() < 0.1 * middle and high - middle > 1.5 * (middle - low))


def refuse_lookalike(rows: NDArray[Any], may_wrap: bool) -> None:
    """For columns with no unit and no time beside them. A rare recording looks the same, hence the advice."""
    rows = rows[np.isfinite(rows).all(axis=1)][:MAX_VALUES]  # the last is seldom full
    if all(map(_are_decibels, rows.T)):
        raise InputError("it looks like a spectrum in dB: a waveform is needed. If it is one, give --channel")
    if may_wrap and _is_wrapped(rows):
        raise InputError(
            f"its {rows.shape[1]} columns look like one signal that runs on from row to row: put one sample "
            "in each row. If they are channels, name them in a first line, or give --channel"
        )


def _are_counts(values: NDArray[Any]) -> bool:
    return np.array_equal(values, np.rint(values))


def _are_decibels(values: NDArray[Any]) -> bool:
    """Between its lines a spectrum is noise, whose bins scatter by Rayleigh's law whatever the machine.

    And the dips are sharper than the peaks. A waveform that is clipped on one side has both marks, if it
    swings by 6 of its unit or so, and only its offset tells it apart.
    """
    low, high = LEVELS_DB
    if len(values) < MAX_VALUES // 8 or not low < abs(values.mean()) < high or _are_counts(values):
        return False
    runs = values[: len(values) // NEIGHBOURS * NEIGHBOURS].reshape(-1, NEIGHBOURS)
    depths_db = -np.quantile(runs - np.median(runs, axis=1, keepdims=True), list(DEPTHS_DB))
    peaks, dips = np.quantile(np.diff(runs.ravel(), 2), [0.01, 0.99])
    return bool(np.allclose(depths_db, list(DEPTHS_DB.values()), rtol=0.15) and dips > -1.1 * peaks)


def _is_wrapped(rows: NDArray[Any]) -> bool:
    """Whether one signal runs along each row and on into the next, as some instruments print it.

    Read so, each value is related to the next few alike, whichever column it stands in. That also holds for
    channels that are unrelated, or copies. But for those it holds as well with the columns reversed.
    Nothing tells it from sensors on one spot that a converter reads in turn.
    """
    rows = rows[: 4 * MAX_VALUES // rows.shape[1]]
    if rows.shape[1] < 3 or len(rows) < 64 or not np.ptp(rows, axis=0).all():
        return False
    rows = _without_tones(rows)
    forwards = _unevenness(rows)
    return forwards < 0.2 and _unevenness(rows[:, ::-1]) > max(3 * forwards, 0.1, 10 / len(rows) ** 0.5)


def _without_tones(rows: NDArray[Any]) -> NDArray[Any]:
    """By one filter for all columns, and scaled to 1. A tone's phases may be in step by chance."""
    spectra = np.fft.rfft((rows - rows.mean(axis=0)) * np.hanning(len(rows))[:, None], axis=0)
    levels = np.linalg.norm(spectra, axis=1, keepdims=True)
    rest = np.fft.irfft(spectra / np.maximum(levels, np.quantile(levels, 0.9)), axis=0)
    scaled: NDArray[Any] = rest / rest.std()
    return scaled


def _unevenness(rows: NDArray[Any]) -> float:
    """How far the columns differ in their correlation with the values that follow."""
    flat, width = rows.ravel(), rows.shape[1]
    end = len(flat) - LAGS[-1] * width
    products = ((flat[:end] * flat[lag : lag + end]).reshape(-1, width) for lag in LAGS)
    return max(float(np.ptp(product.mean(axis=0))) for product in products)
