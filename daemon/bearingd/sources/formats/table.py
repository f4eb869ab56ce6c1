"""What every format gives: columns of numbers, and what the file says about them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bearingd.core.bearing import Orders
from bearingd.core.frame import MIN_RATE_HZ
from bearingd.errors import InputError
from bearingd.sources.units import SECONDS, split_heading

BLOCK_ROWS = 1 << 15
CLOCK = "clock"  # the unit of a time of day, in seconds since midnight
ONE_SIGNAL_EACH = "give each signal a column or a file of its own"

Blocks = Iterator[NDArray[Any]]

_RATE = re.compile(
    r"fs|sr|odr|outputdatarate|(?!.*(gyro|temp)).*(sampl(e|ing)|scan|abtast|mess)(rate|freq|frequency|frequenz)"
    r"|samplespersecond"
)
_INTERVAL = re.compile(
    r"dt|delta[tx]|(x|t|wf|time)?(increment|interval)|timestep|hresolution|sampl(e|ing)(interval|period)"
)
# A wrong speed moves every fault line out of sight, and a motor on a drive is far from its nameplate's.
_RPM = re.compile(r"(?!max|min)(?!.*(rated|nominal|nameplate|nenn|synchronous|limit)).*rpm")
SAME_SPEED = 1.02


class SpectrumError(InputError):
    def __init__(self, evidence: str) -> None:
        super().__init__(f"it is a spectrum or the like ({evidence}): a waveform is needed")


class Column(NamedTuple):
    name: str
    unit: str = ""  # canonical; empty where the file gives none


@dataclass(frozen=True)
class Stated:
    """The settings that a file brings with it. The user's options override them."""

    sample_rate_hz: float | None = None
    unit: str | None = None  # of the columns that name none, written as for --unit
    rpm: float | None = None
    bearing: Orders | None = None
    model: str | None = None
    sensitivity: str | None = None  # of the columns in volts or counts, written as for --unit

    @classmethod
    def from_names(cls, numbers: Mapping[str, float | str]) -> "Stated":
        """Picks the rate and speed from named numbers, such as `fs`, `dt (ms)` or `RPM`."""
        rate_hz = interval_s = None
        speeds = []
        for heading, written in numbers.items():
            try:
                value = float(written)
            except ValueError:
                continue
            name, unit = split_heading(heading.rpartition(".")[2].lower())
            name = re.sub(r"[\W_]|hz", "", name)
            # A bare `rate` may be the shaft's, which is never this high.
            if _RATE.fullmatch(name) or (name == "rate" and (unit == "khz" or value >= 10 * MIN_RATE_HZ)):
                rate_hz = value * (1000 if unit == "khz" else 1) if value > 0 else rate_hz
            elif _INTERVAL.fullmatch(name) and (not unit or unit in SECONDS):
                # A longer one is the pause between recordings, or the 1 that stands for "not timed".
                if 0 < (seconds := value * SECONDS.get(unit, 1.0)) < 1:
                    interval_s = seconds
            elif _RPM.fullmatch(name + unit) and value >= 0:
                speeds.append(value)
        if rate_hz is None and interval_s:
            rate_hz = roundest(1 / interval_s, 5e-6)  # UFF, for one, keeps six digits
        return cls(rate_hz, rpm=agreed(speeds))


@dataclass(frozen=True)
class Table:
    """Columns of one length. A file whose signals differ in length or rate gives several tables."""

    columns: tuple[Column, ...]
    blocks: Callable[[], Blocks]  # (BLOCK_ROWS, columns) of float64, from the top at each call
    stated: Stated = Stated()
    counts_per_value: float = 1.0  # where the format scales its integers
    incidental: bool = False  # left over from a workspace: read only when it is asked for by name
    is_text: bool = False
    frame_rows: int = 4096  # a frame has one speed, so a finer record of it needs shorter frames


def agreed(speeds: list[float]) -> float | None:
    """Of a motor's speed and a fan's, nothing tells which is this shaft's."""
    return speeds[-1] if speeds and max(speeds) <= SAME_SPEED * min(speeds) else None


def roundest(value: float, tolerance: float) -> float:
    """The number of fewest digits that is within a relative tolerance."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next((near for near in rounded if abs(near - value) <= value * tolerance), value)


def in_blocks(pieces: Iterable[NDArray[Any]]) -> Blocks:
    """The same rows, BLOCK_ROWS at a time."""
    held: list[NDArray[Any]] = []
    room = BLOCK_ROWS
    for piece in pieces:
        while len(piece) >= room:
            yield np.concatenate([*held, piece[:room]])
            held, piece, room = [], piece[room:], BLOCK_ROWS
        held.append(piece)
        room -= len(piece)
    if room < BLOCK_ROWS:
        yield np.concatenate(held)


def side_by_side(sources: Iterable[Blocks]) -> Blocks:
    """Blocks of one length as the columns of one table. Dates and durations become seconds."""
    for blocks in zip(*sources, strict=True):
        yield np.concatenate([_numbers(block).reshape(len(block), -1) for block in blocks], 1, dtype=float)


def _numbers(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    return values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values
