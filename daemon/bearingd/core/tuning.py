"""Finds in the envelope spectra where the lines really are, since no speed and no fault order is exact.

The speed is refined from the shaft's own lines. Then each fault gets a few candidates for its true order,
which slip moves off the geometry's. Orders here are multiples of the given speed.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bearingd.core.bearing import Orders
from bearingd.core.windows import Floats

Doubles = NDArray[np.float64]

SPEED_RANGE = 0.042  # a nameplate is up to 3 % off
SLIP_RANGE = 0.022
CANDIDATES = 3  # the best near the refined speed, the best off the shaft's harmonics, and the geometry's own
SHAFT = np.arange(1.0, 13)

_SHAFT_WEIGHTS = (SHAFT**-0.3).astype(np.float32)
# Of a line's strength in the envelope, and in the plain spectrum: from what noise alone seldom gives, up to
# what is plain enough.
_LEAST, _MOST, _WORTH = np.array([(1.6, 4.6, 1), (2, 7, 0.6)], np.float32).T[..., None]
# The lines that speak for a candidate.
_HARMONIC, _SIDEBAND, _WEIGHT = np.array(
    [(1, 0, 1), (2, 0, 0.8), (3, 0, 0.6), (1, -1, 0.3), (1, 1, 0.3), (2, -1, 0.2), (2, 1, 0.2)]
).T


def bins(orders: NDArray[Any], step: float) -> NDArray[np.intp]:
    """The nearest of each, which may lie beyond the spectra."""
    nearest: NDArray[np.intp] = (np.abs(orders) * (1 / step) + 0.5).astype(np.intp)
    return nearest


def off_shaft(orders: NDArray[Any], speed: float | Doubles) -> Doubles:
    """How far each lies from the nearest harmonic of the shaft."""
    distance: Doubles = np.abs(orders - speed * np.rint(orders * (1 / speed)))
    return distance


def refine_speed(strength: Floats, step: float, bearing: Orders) -> tuple[float, float]:
    """The speed whose harmonics fit the lines best, as a share of the given one, and how clearly it does.

    `strength` has two rows: the envelopes', and the plain spectrum's.
    """
    clear = np.minimum(np.maximum(strength, _LEAST), _MOST)
    clear -= _LEAST
    worth = _WORTH[:, 0] @ clear
    # Lines where a race fault could put them count for less, or a fault would draw the comb on to itself.
    trusted = worth.copy()
    for fault in (harmonic * strike / step for strike in bearing.strikes[:2] for harmonic in (1, 2, 3)):
        near = slice(int(fault * (1 - SPEED_RANGE) + 0.5), int(fault * (1 + SPEED_RANGE) + 1.5))
        trusted[near] = 0.3 * worth[near]
    trusted += 0.05 * (strength[0] + strength[1])  # breaks ties between lines that the bounds have levelled

    errors = np.arange(-SPEED_RANGE, SPEED_RANGE, step / 10)
    scores = _SHAFT_WEIGHTS @ _along(trusted, SHAFT / step, SHAFT / step, errors)
    scores -= np.sort(scores)[len(scores) // 2]
    best = (scores - np.abs(errors) * (0.4 / SPEED_RANGE)).argmax()
    return (1 + float(errors[best]), float(scores[best])) if scores[best] > 1 else (1.0, 0.0)


def candidates(
    strength: Floats, step: float, turns: float, bearing: Orders, speed: float, confidence: float
) -> Doubles:
    """(faults, CANDIDATES): their orders over the geometry's."""
    reach = SPEED_RANGE + SLIP_RANGE / 2
    shares = 1 + np.arange(-reach, reach, step / (3 * max(bearing.strikes)))
    harmonics, sidebands = _speaking(bearing)
    found = _along(strength, sidebands * (speed / step), harmonics / step, shares)  # (faults, 7, shares)
    near = apart = _WEIGHT @ found
    if confidence > 0:
        turning = _sweep(sidebands, harmonics / speed, shares)
        turning -= np.rint(turning)
        apart = _WEIGHT @ np.minimum(found, 1, out=found, where=np.abs(turning) < 1.5 / turns / speed)
    near = near * (np.abs(shares - speed) < SLIP_RANGE * speed)
    return np.array([shares[near.argmax(axis=1)], shares[apart.argmax(axis=1)], [speed] * len(near)]).T


@lru_cache(maxsize=256)
def _speaking(bearing: Orders) -> tuple[Doubles, Doubles]:
    """(faults, 7): the lines' harmonics, and their sidebands' distance from those."""
    return np.multiply.outer(bearing.strikes, _HARMONIC), np.multiply.outer(bearing.modulations, _SIDEBAND)


def _sweep(starts: Doubles, slopes: Doubles, amounts: Doubles) -> Doubles:
    """(*starts.shape, amounts): start + slope * amount. As a product of matrices, that is one pass."""
    lines, points = np.empty((starts.size, 2)), np.ones((2, len(amounts)))
    lines[:, 0], lines[:, 1], points[1] = starts.ravel(), slopes.ravel(), amounts
    return (lines @ points).reshape(*starts.shape, -1)


def _along(values: Floats, starts: Doubles, slopes: Doubles, amounts: Doubles) -> Floats:
    """The values at the nearest bins of a sweep, or the last one."""
    return values.take(_sweep(starts + 0.5, slopes, amounts).astype(np.intp), mode="clip")
