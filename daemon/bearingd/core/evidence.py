"""Makes the input of an order model from the surveys of several stretches at once.

For each candidate for a fault's order and each band, the features say how strong the fault's harmonics
and sidebands are, and what else could have put them there: the shaft, the mains, another fault.
Nothing here depends on amplitude, and no feature is the sample rate or the speed.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bearingd.core.envelope import BANDS, SHAPE_BINS, WHOLE_BAND, Band, Spectra
from bearingd.core.survey import CAGE_LINES, FAMILY, HARMONICS, NEAREST_HARMONIC, Survey
from bearingd.core.tuning import CANDIDATES, SHAFT, Doubles, off_shaft
from bearingd.core.vocabulary import FAULTS
from bearingd.core.windows import WINDOW, Floats

FEATURES = 83
SHAPE = (len(FAULTS), CANDIDATES, BANDS, FEATURES)
MAINS_HZ = np.array([50.0, 60.0, 100.0, 120.0])  # motors hum at twice the supply

_IS_WHOLE, _IS_SQUARED = np.eye(BANDS)[[WHOLE_BAND, -1]]


class Subject(NamedTuple):
    """A stretch that has been analysed."""

    spectra: Spectra
    survey: Survey
    rpm: float  # the given one, of which every order here is a multiple
    sample_rate_hz: float


class Evidence(NamedTuple):
    """Each array has a first axis more, over the subjects."""

    features: Floats  # SHAPE
    family: Doubles  # (faults, CANDIDATES, PLACES): the orders of each candidate's lines
    on_shaft: NDArray[np.bool_]  # which of those can't be told from a harmonic of the shaft
    strength: Floats  # (faults, CANDIDATES, BANDS, PLACES): their log(1 + power over the floor)
    depth: Floats  # (faults, CANDIDATES, BANDS, 4): the harmonics' depth of modulation
    cage_strength: Floats  # (faults, CANDIDATES, BANDS, lines): the cage's, against either ring


def gather(subjects: Sequence[Subject]) -> Evidence:
    all_spectra, surveys, rpms, rates_hz = zip(*subjects, strict=True)
    speed, confidence, shares, lines, peaks, floors, humps, ranges = map(np.array, zip(*surveys, strict=True))
    turns, rpm = np.array([spectra.turns for spectra in all_spectra]), np.array(rpms)
    shaft = np.log1p(peaks[..., -len(SHAFT) :] / floors[..., -len(SHAFT) :]).sum(axis=-1) / len(SHAFT)
    by_band = _band_features(all_spectra, ranges, shaft, rpm / 60 / np.array(rates_hz))
    by_subject = np.array([np.log1p(confidence), np.log(turns) - 4]).T

    # (subjects, BANDS, faults, CANDIDATES, lines)
    peaks, floors = (each[..., : -len(SHAFT)].reshape(*humps.shape[:-1], -1) for each in (peaks, floors))
    depth = np.sqrt(np.maximum(peaks[..., HARMONICS] - 2 * floors[..., HARMONICS], 0))
    under = floors[..., HARMONICS.start, None]
    by_line = np.concatenate([1 + peaks / floors, depth + 0.02, humps / under + 0.3, np.sqrt(under)], axis=-1)

    # (subjects, faults, CANDIDATES, some)
    speed, turns, rpm = (each[:, None, None, None] for each in (speed, turns, rpm))
    shares = shares[..., None]
    family, first, mains = lines[..., FAMILY], lines[..., HARMONICS.start, None], MAINS_HZ * (60 / rpm)
    nearest, apart = lines[..., NEAREST_HARMONIC, None], off_shaft(family, speed)
    distances = [
        apart[..., HARMONICS][..., :3],
        np.abs(first - mains * np.maximum(1, np.rint(first / mains))),
        # to each fault's first candidate's lines
        np.abs(first[..., None] - family[:, None, None, :, 0]).min(axis=-1),
    ]
    slip = 50 * (shares / speed - 1)
    by_candidate = [
        np.log1p(np.minimum(np.concatenate(distances, axis=-1) * turns, 8)),
        slip,
        np.abs(slip),
        30 * np.abs(shares - 1),
        np.tanh(30 * (first / nearest - 1)),  # an inverter hums just above an even order
        np.rint(nearest / speed) % 2,
        np.log(first),
    ]
    features = _side_by_side(
        np.log(by_line, out=by_line).transpose(0, 2, 3, 1, 4),
        by_band[:, None, None],
        np.concatenate(by_candidate, axis=-1)[..., None, :],
        by_subject[:, None, None, None],
    )
    return Evidence(
        features,
        family,
        apart <= 1 / turns,
        features[..., FAMILY],
        depth.transpose(0, 2, 3, 1, 4),
        features[..., CAGE_LINES],
    )


def _side_by_side(*parts: NDArray[Any]) -> Floats:
    features = np.empty((len(parts[0]), *SHAPE), np.float32)
    column = 0
    for part in parts:
        features[..., column : column + part.shape[-1]] = part.astype(np.float32, copy=False)
        column += part.shape[-1]
    assert column == FEATURES, column
    return features


def _band_features(
    all_spectra: Sequence[Spectra], ranges: Floats, shaft: Floats, turns_per_sample: Doubles
) -> Floats:
    """(subjects, BANDS, features): how loud and how impulsive each band is, and what else goes on in it."""
    shares, power, variance, fourth_moment = np.array(
        [(each.band_shares, each.band_power, each.variance, each.fourth_moment) for each in all_spectra]
    ).transpose(1, 0, 2)
    variance += 1e-9
    widths = np.array([_widths(each.bands) for each in all_spectra])
    # The top of the shape may be the anti-alias filter's.
    quiet = np.sort([each.shape[:-3] for each in all_spectra])[:, 3:4]
    lines_per_bin = np.array([[each.order_step * each.turns] for each in all_spectra])
    swells, cage, strongest, deepest, mean_strength, low_floor, high_floor = ranges.transpose(1, 0, 2)
    columns = [
        np.log(shares / shares[:, -1:] + 1e-4) / 2,
        np.minimum(np.log(shares / widths * (SHAPE_BINS / quiet) + 0.3), 8) / 2,
        np.minimum(np.log((power + 1e-14) / shares + 0.3), 5),  # how much of it is tones
        np.minimum(np.log(widths / (WINDOW * turns_per_sample[:, None])), 6),  # its width in orders
        np.log(variance),
        np.log(fourth_moment / variance**2 + 1),
        np.log(swells * lines_per_bin + 1e-4) / 2,
        np.log(cage * lines_per_bin + 1e-4) / 2,
        strongest,
        np.log(deepest + 1e-4) / 2,
        shaft,
        mean_strength,
        [_IS_WHOLE] * len(shares),
        [_IS_SQUARED] * len(shares),
        np.log(low_floor / high_floor) / 2,
    ]
    return np.array(columns, np.float32).transpose(1, 2, 0)


@cache
def _widths(bands: tuple[Band, ...]) -> NDArray[np.intp]:
    return np.array([high - low for low, high in bands])
