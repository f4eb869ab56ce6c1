"""What an order model's verdict rests on, for people to check: the lines, and the band that shows them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bearingd.core.evidence import Evidence, Subject
from bearingd.core.reading import Envelope, Line
from bearingd.core.survey import HARMONICS, PLACES
from bearingd.core.vocabulary import FAULTS
from bearingd.core.windows import WINDOW, Floats

LINE_DB = 11.0  # noise alone reaches this at one point in 6,000
LINE_STRENGTH = math.log1p(10 ** (LINE_DB / 10))

# A family fits by the sum of its harmonics, and by the mean of all its lines.
_FIT = np.array([(not sideband) + 1 / len(PLACES) for _, sideband in PLACES], np.float32)
_NAMES = [(fault, *place) for fault in FAULTS for place in PLACES]


def explain(subjects: Sequence[Subject], found: Evidence, probabilities: Floats) -> Iterator[Envelope]:
    """For each, the lines of every fault, in the band where those of the most probable one are clearest."""
    # A line on a shaft harmonic is the shaft's, and one far off a fault's order is something else's,
    # unless the model has found otherwise.
    counted = ~found.on_shaft
    counted[:, :, 1] = False
    counted[probabilities >= 0.5] = True
    # (subjects, faults, candidates, bands, lines); the last band's envelope is squared, so not shown
    strength = found.strength[..., :-1, :] * counted[..., None, :].astype(np.float32)
    fits, each = strength @ _FIT, np.arange(len(subjects))
    chosen = each[:, None], np.arange(len(FAULTS)), fits.max(axis=3).argmax(axis=2)
    bands = fits[chosen][each, probabilities.argmax(axis=1)].argmax(axis=1)
    speeds = np.array([subject.survey.speed for subject in subjects])
    orders = (found.family[chosen] / speeds[:, None, None]).reshape(len(subjects), -1)
    strength = strength[*chosen, bands[:, None]].reshape(orders.shape)
    # Power that comes and goes with a fault is, near enough, the band's power times the depth of its lines.
    shares = np.array([subject.spectra.band_shares[:-1] for subject in subjects])
    impacts = np.sqrt((found.depth[*chosen, :-1, :3].sum(axis=3) * shares[:, None]).max(axis=2) / 3)

    columns = (array.tolist() for array in (bands, orders, strength, impacts))
    for (spectra, survey, rpm, rate_hz), band, places, lines, impact in zip(subjects, *columns, strict=True):
        low, high = spectra.bands[band]
        yield Envelope(
            rpm=rpm * survey.speed,
            turns=spectra.turns,
            band_hz=(low * rate_hz / WINDOW, high * rate_hz / WINDOW),
            order_step=spectra.order_step / survey.speed,
            depth=np.sqrt(spectra.depth[band]),
            fault_orders=dict(zip(FAULTS, places[HARMONICS.start :: len(PLACES)], strict=True)),
            lines=tuple(
                [
                    Line(*_NAMES[index], places[index], 10 * math.log10(math.expm1(line)))
                    for index, line in enumerate(lines)
                    if line >= LINE_STRENGTH
                ]
            ),
            impact_g={fault: share * spectra.rms for fault, share in zip(FAULTS, impact, strict=True)},
        )
