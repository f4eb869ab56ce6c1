"""Numbers among the samples that are none. A single one can set the levels, and a few can name a fault.

Size alone never condemns a value, for an impact is large too. It must also be a known code, or stand where
a spreadsheet puts its sums.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bearingd.sources.formats.table import Blocks

EDGE_ROWS = 8
LEAST_CODE = 99

_NO_READING = re.compile(r"99+(\.9+)?|999\.25|[67]999|3276[78]|65535")


def no_readings(block: NDArray[Any]) -> NDArray[np.bool_]:
    """The rows in which a logger wrote a code such as -9999 for a value that it lacked."""
    found = np.zeros(len(block), bool)
    for values in block.T:
        extremes = np.fmin.reduce(values), np.fmax.reduce(values)
        if codes := [value for value in extremes if _NO_READING.fullmatch(f"{abs(value):.7g}")]:
            coded = np.isin(values, codes)
            found[coded] |= _far_from(values[~coded], values[coded])
    return found


def without_margins(blocks: Blocks) -> Blocks:
    """Cuts off what has no label to tell it from the data: a count above it, or sums below."""
    if (first := next(blocks, None)) is None:
        return
    held = [first[_margin(first) :]]
    for block in blocks:
        yield from held[:-1]
        held = [held[-1], block]
    last = np.concatenate(held)  # two blocks, since the sums may have one to themselves
    yield last[: len(last) - _margin(last[::-1])]


def _margin(rows: NDArray[Any]) -> int:
    """How many rows lie up to the last of the first few that is far from the others."""
    if len(rows) < 8 * EDGE_ROWS:
        return 0
    far = _far_from(rows[EDGE_ROWS:-EDGE_ROWS], rows[:EDGE_ROWS]).any(axis=1)
    return int(np.flatnonzero(far).max(initial=-1)) + 1


def _far_from(samples: NDArray[Any], values: NDArray[Any]) -> NDArray[np.bool_]:
    """Twice as far from the middle of the samples' range as any of them, in each column that varies."""
    columns = np.ascontiguousarray(samples.T)  # ten times as fast to reduce
    low, high = (extreme.reduce(columns, axis=-1, initial=np.nan) for extreme in (np.fmin, np.fmax))
    with np.errstate(all="ignore"):
        far: NDArray[np.bool_] = (low < high) & (np.abs(values - (low + high) / 2) > high - low)
    return far
