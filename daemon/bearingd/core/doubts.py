"""Signals that an order model has not been taught, on which its diagnosis can't be taken at its word."""

import numpy as np

from bearingd.core.bearing import Orders
from bearingd.core.envelope import WHOLE_BAND, Spectra
from bearingd.core.evidence import MAINS_HZ, Evidence, Subject
from bearingd.core.explanation import LINE_STRENGTH
from bearingd.core.survey import SIDEBANDS
from bearingd.core.tuning import off_shaft

STRANGE_DEPTH = 0.5  # of modulation, at any order
NEAR_DEPTH = 0.2  # near a race's order, where a wrong speed or bearing would put it. Sound ones reached 0.12
NEAR = 0.2
STRANGE_FROM_ORDER = 2.3  # slower rhythms are those of cages, belts and pistons
TONE_BINS = 128  # hold a few tones with their skirts
LEAST_NOISE = 1e-6  # outside them, as a share of the power: no machine and no sensor is so pure
FEW_IMPACTS = 3.0
SURE = 0.95


def strange_order(subject: Subject, bearing: Orders) -> float | None:
    """The order of strong impacts that neither shaft nor mains account for, against the given speed."""
    spectra, speed = subject.spectra, subject.survey.speed
    if spectra.depth[WHOLE_BAND].max() < NEAR_DEPTH**2:
        return None
    depth = np.sqrt(spectra.depth[WHOLE_BAND])
    orders = np.arange(len(depth)) * spectra.order_step
    slow = orders < STRANGE_FROM_ORDER
    # Of a slow rhythm's harmonics the first is the strongest, or nearly.
    least = np.full(len(depth), max(STRANGE_DEPTH, depth[slow & (orders > 0.25)].max()))
    least[_within(orders, np.array(bearing.strikes[:2]), NEAR)] = max(NEAR_DEPTH, depth[slow].max() / 2)
    halves = speed * np.arange(1, 2 * orders[-1] + 2) / 2  # a loose part may strike every other turn
    usual = _within(orders, np.append(halves, MAINS_HZ * 60 / subject.rpm), 0.01)
    usual |= off_shaft(orders, speed) <= 1 / spectra.turns
    peaks = (depth >= np.roll(depth, 1)) & (depth >= np.roll(depth, -1))
    strange = depth * (peaks & (depth > least) & ~slow & ~usual)
    return float(orders[strange.argmax()]) if strange.any() else None


def only_knocks(spectra: Spectra, found: Evidence, index: int, bearing: Orders, probability: float) -> bool:
    """Whether what looks like the spells of a ball fault has no rhythm of the ball or the cage to show."""
    first_two = slice(2 * len(SIDEBANDS))  # harmonics, with their sidebands
    own = found.strength[index, 2, :, :, first_two] * ~found.on_shaft[index, 2, :, None, first_two]
    if max(own.max(), found.cage_strength[index, 2].max()) < LINE_STRENGTH:
        return True
    return probability < SURE and _count_impacts(spectra, 2 * bearing.bsf) < FEW_IMPACTS


def only_tones(spectra: Spectra) -> bool:
    """Whether a few tones are all there is. Whitening then blows their rounding errors up into rhythms."""
    # A recording that was resampled to a far higher rate is as empty, but its few bins hold noise.
    return bool(spectra.shape.sum() < 0.1 and np.sort(spectra.power)[:-TONE_BINS].sum() < LEAST_NOISE)


def _count_impacts(spectra: Spectra, order: float) -> float:
    """How many periods of this rhythm share what stands out of the envelope. A lone knock gives 1."""
    energy = spectra.energy
    starts = np.linspace(0, len(energy), int(spectra.turns * order), endpoint=False).astype(np.intp)
    periods = np.add.reduceat(energy, starts, dtype=np.float64) / np.diff(starts, append=len(energy))
    weights = np.maximum(periods - np.median(periods), 1e-9) ** 2
    return float(weights.sum() ** 2 / (weights @ weights))


def _within(orders: np.ndarray, centres: np.ndarray, share: float) -> np.ndarray:
    close: np.ndarray = (np.abs(orders[:, None] / centres - 1) < share).any(axis=1)
    return close
