"""Takes from one stretch's envelope spectra the few hundred values that an analyst would look at.

All work that goes by the length of the spectra is here. What follows has one shape, and is done in batches.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bearingd.core.bearing import Orders
from bearingd.core.envelope import BANDS, Spectra
from bearingd.core.tuning import SHAFT, Doubles, bins, candidates, refine_speed
from bearingd.core.windows import Floats

SIDEBANDS = range(-2, 3)
PLACES = [(harmonic, sideband) for harmonic in (1, 2, 3, 4) for sideband in SIDEBANDS]  # of a fault's lines
SLOW_ORDERS = (0.25, 0.85, 2.3, 13.0)  # part the swells, the cage, the shaft's lowest, and the faults

# Every place that is read for a candidate is a sum of multiples of six orders: its own, its sidebands'
# spacing, the cage's, the shaft's, and the shaft's harmonics nearest to its own first and second.
_OWN, _SIDE, _CAGE, _TURN, _NEAREST, _NEAREST_SECOND = np.eye(6)
_LINES = [
    *(harmonic * _OWN + side * _SIDE for harmonic, side in PLACES),
    *(share * _OWN for share in (1 / 3, 1 / 2, 2 / 3, 3 / 2)),  # the ball's spin; or it is a harmonic
    *(_CAGE, 2 * _CAGE, 3 * _CAGE, _TURN - _CAGE, 2 * (_TURN - _CAGE)),  # against either ring
    *(_TURN, 2 * _TURN, 3 * _TURN, _NEAREST - _TURN, _NEAREST, _NEAREST + _TURN, _NEAREST_SECOND),
]
FAMILY = slice(len(PLACES))
HARMONICS = slice(len(SIDEBANDS) // 2, FAMILY.stop, len(SIDEBANDS))
CAGE_LINES = slice(FAMILY.stop + 4, FAMILY.stop + 9)
NEAREST_HARMONIC = len(_LINES) - 3
# Jitter, wander and spells of silence smear a line into a hump, which shows only in sums over a range.
_HUMPS = [
    *(harmonic * _OWN * [[0.992], [1.008]] for harmonic in (1, 2, 3)),
    *(_OWN * [[centre - 0.06], [centre + 0.06]] for centre in (1, 2, 0.8, 1.2)),
    *(_CAGE * [[centre - 0.1], [centre + 0.1]] for centre in (1, 2)),
]
_PLACES = np.concatenate([_LINES, *_HUMPS]).T  # (six orders, the lines and then each hump's two ends)
_NEIGHBOURS = np.array([[-1], [0], [1]])


class Survey(NamedTuple):
    """Orders are multiples of the given speed. Power is of modulation, as in the spectra."""

    speed: float  # the refined one over the given one
    confidence: float  # in that
    shares: Doubles  # (faults, CANDIDATES): their orders over the geometry's
    orders: Doubles  # (faults, CANDIDATES, lines)
    # These two are (BANDS, places): the lines of each candidate in turn, and then the shaft's harmonics.
    peaks: Floats
    floors: Floats
    humps: Floats  # (BANDS, faults, CANDIDATES, humps): mean power
    # (7, BANDS), between the SLOW_ORDERS: the power up to the first and on to the second; the greatest
    # strength and power from the third; the mean strength from the second; the floor at the second and last.
    ranges: Floats


def survey(spectra: Spectra, bearing: Orders) -> Survey:
    step, power, floor = spectra.order_step, spectra.depth[:-1], _floor(spectra)
    last = power.shape[1] - 1
    searched = int(max(SLOW_ORDERS[-1], top_order(bearing)) / step) + 3
    strength = spectra.depth[:, :searched] / floor[:, :searched]
    strength += 1
    np.log(strength, out=strength)  # log1p is several times slower
    strength[:, -1] = 0  # where lines beyond the spectra are read
    by_band, floor = strength[:-1], floor[:-1]

    slow, one, two, most = (min(int(order / step + 0.5), last) for order in SLOW_ORDERS)
    ranges = [
        power[:, : slow + 1].sum(axis=1),
        power[:, slow + 1 : one + 1].sum(axis=1),
        by_band[:, two:most].max(axis=1),
        power[:, two:most].max(axis=1),
        np.einsum("ij->i", by_band[:, one:most]) / (most - one),
        floor[:, one],
        floor[:, most],
    ]
    # All bands together take the last one's place, beside the plain spectrum.
    combined = np.add(by_band.sum(axis=0) * (0.5 / BANDS), by_band.max(axis=0) * 0.5, out=strength[-2])
    speed, confidence = refine_speed(strength[-2:, : most + 1], step, bearing)
    shares = candidates(combined, step, spectra.turns, bearing, speed, confidence)

    orders = _six_orders(shares, bearing, speed) @ _PLACES
    lines, ends = orders[..., : len(_LINES)], bins(orders[..., len(_LINES) :], step)
    at = bins(np.concatenate((lines, speed * SHAFT), axis=None), step)
    # The highest of each point and its neighbours, since no order is known exactly.
    peaks = power.take(at + _NEIGHBOURS, axis=1, mode="clip").max(axis=1) * (at < last)
    floors = floor[:, np.minimum(at, last)]
    humps = _means(power, ends[..., ::2] - 1, ends[..., 1::2] + 1)
    return Survey(speed, confidence, shares, lines, peaks, floors, humps, np.array(ranges))


def top_order(bearing: Orders) -> float:
    """Far enough for three harmonics of every fault, with sidebands."""
    return max(12.0, 3.2 * max(bearing.strikes) + 2)


def _six_orders(shares: Doubles, bearing: Orders, speed: float) -> Doubles:
    """(faults, CANDIDATES, 6)."""
    return np.array(
        [
            [
                (
                    (own := share * strike),
                    speed * modulation,
                    share * bearing.ftf,
                    speed,
                    speed * round(own / speed),
                    speed * round(2 * own / speed),
                )
                for share in row
            ]
            for row, strike, modulation in zip(
                shares.tolist(), bearing.strikes, bearing.modulations, strict=True
            )
        ]
    )


def _floor(spectra: Spectra) -> Floats:
    """The median of each two orders or so, smoothed: what a line must stand out from."""
    rows, count = spectra.depth.shape
    pieces = max(1, round(count * spectra.order_step / max(2.0, 40 / spectra.turns)))
    length = count // pieces
    sparse = spectra.depth[:, : pieces * length].reshape(rows, pieces, length)[..., ::2]
    medians = np.sort(sparse)[..., sparse.shape[-1] // 2] + np.float32(1e-12)
    # Straight lines between the pieces' middles, and level beyond the outer ones.
    lines = medians.take(_pairs(pieces), axis=1, mode="clip").reshape(-1, 2) @ _fades(length)
    floor: Floats = lines.reshape(rows, -1)[:, length - length // 2 :][:, :count]
    return floor


@lru_cache(maxsize=64)
def _pairs(pieces: int) -> NDArray[np.intp]:
    return np.add.outer(np.arange(-1, pieces + 1), (0, 1))


@lru_cache(maxsize=64)
def _fades(length: int) -> Floats:
    share = (np.arange(length, dtype=np.float32) + (length + 1) % 2 / 2) / length
    return np.array([1 - share, share])


def _means(power: Floats, low: NDArray[np.intp], high: NDArray[np.intp]) -> Floats:
    """(rows, *low.shape): over the bins after `low` up to `high`, short of the last. 0 if there are none."""
    edges = np.minimum(np.array([low.ravel(), high.ravel()]).T + 1, power.shape[1] - 1)
    # reduceat also sums from each range to the next, unless that starts no later.
    falling = edges[:, 0].argsort()[::-1]
    sums = np.empty((len(power), low.size), np.float32)
    sums[:, falling] = np.add.reduceat(power, edges[falling].ravel(), axis=1)[:, ::2]
    widths = edges[:, 1] - edges[:, 0]
    sums *= (widths > 0) / np.maximum(widths, 1)
    return sums.reshape(-1, *low.shape)
