"""Numbers that pass for vibration though they are none, told by their values alone.

They hold no fault lines where a model looks for them, so they would read healthy.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MAGNITUDES = "magnitudes that never swing below zero"
DECIBELS = "the levels of a spectrum in dB"

MAX_VALUES = 1 << 15  # are enough to tell
NEIGHBOURS = 16  # bins of a spectrum that share a level
LAGS = range(1, 5)


def spectral(values: NDArray[Any]) -> str:
    """What kind of spectrum these finite values are; empty for none. Whole numbers are a converter's."""
    if np.array_equal(values, np.rint(values)):
        return ""
    return MAGNITUDES if _are_magnitudes(values) else DECIBELS if _are_decibels(values) else ""


def _are_magnitudes(values: NDArray[Any]) -> bool:
    """Vibration swings both ways about its mean. Magnitudes crowd against zero, and never cross it."""
    if values.min() < 0:
        return False
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99])
    return bool(values.min() < 0.1 * middle and high - middle > 1.5 * (middle - low))


def _are_decibels(values: NDArray[Any]) -> bool:
    """Between its lines a spectrum is noise, whose bins scatter by Rayleigh's law whatever the machine.

    So a fifth lie 5 dB below their neighbours' median, and a tenth as many for each further 10 dB.
    And the dips are sharper than the peaks, where a waveform bends alike both ways.
    """
    if len(values) < MAX_VALUES // 8 or np.ptp(values) < 30:
        return False
    runs = values[: min(len(values), MAX_VALUES) // NEIGHBOURS * NEIGHBOURS].reshape(-1, NEIGHBOURS)
    depths_db = -np.quantile(runs - np.median(runs, axis=1, keepdims=True), [0.2, 0.02, 0.002])
    peaks, dips = np.quantile(np.diff(runs.ravel(), 2), [0.01, 0.99])
    return bool(np.allclose(depths_db, (5.1, 16, 26), rtol=0.25) and dips > -1.1 * peaks)


def is_wrapped(rows: NDArray[Any]) -> bool:
    """Whether one signal runs along each row and on into the next, as some instruments print it.

    Read so, each value is related to the next few alike, whichever column it stands in. That also holds for
    channels that are unrelated, or copies. But for those it holds as well with the columns reversed.
    With two columns, a tone's phase could do it by chance.
    """
    if rows.shape[1] < 3:
        return False
    rows = rows[: 4 * MAX_VALUES // rows.shape[1]]
    rows = rows[np.isfinite(rows).all(axis=1)]  # the last is seldom full
    if len(rows) < 64 or not (spread := rows.std()):
        return False
    scaled = (rows - rows.mean()) / spread
    forwards = _unevenness(scaled)
    return forwards < 0.2 and _unevenness(scaled[:, ::-1]) > max(3 * forwards, 0.1, 10 / len(rows) ** 0.5)


def _unevenness(rows: NDArray[Any]) -> float:
    """How far the columns differ in their correlation with the values that follow."""
    flat, width = rows.ravel(), rows.shape[1]
    end = len(flat) - LAGS[-1] * width
    products = ((flat[:end] * flat[lag : lag + end]).reshape(-1, width) for lag in LAGS)
    return max(float(np.ptp(product.mean(axis=0))) for product in products)
