"""Tells a table's vibration from what a logger records beside it, by name, unit and first values."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bearingd.errors import InputError
from bearingd.sources import units
from bearingd.sources.formats.table import (
    BLOCK_ROWS,
    ONE_SIGNAL_EACH,
    Column,
    SpectrumError,
    Stated,
    Table,
    in_blocks,
)
from bearingd.sources.lookalikes import are_magnitudes, refuse_lookalike
from bearingd.sources.timebase import Timebase, find_timebases

HEAD_BLOCKS = 8  # stamps in whole seconds need this many to tick twice
TIME = "the time or a row count"
MAGNITUDES = "magnitudes that never swing below zero"
WAVEFORM_UNITS = {*units.G, *units.VOLTS, *units.COUNTS}

_SPEED = re.compile(r"(shaft|motor|rotor)?(speed)?rpm")
_VIBRATION = re.compile(r"\b(acc|vib|beschl)")
# A quantity ends a name (`motor current U`), where a machine's name may only hold one (`high pressure pump`).
_OTHER = re.compile(
    r"(.* )?(temp|temperature?|humidity|battery|pressure|current|torque|force|label|class|marker|trigger"
    r"|status|tacho?|tachometer|keyphasor|latitude|longitude|altitude|id)( \w)?"
    r"|(temp|temperature?|gyro\w*|magnetometer|magnetic|tacho)( .*)?|mag [xyz]|roll|pitch|yaw"
)
_SOURCE = re.compile(r"(sensor|axis|channel|device|node|id)( ?(id|no|nr|number|index))?")
_RESULTANT = re.compile(r"\b(absolute|resultant|tg f|g ftotal)\b")


@dataclass(frozen=True)
class Survey:
    """What a table's columns are."""

    table: Table  # with the unit and rate that it states in any way
    timebases: list[Timebase | None]  # of each column
    speed: int | None  # the column that holds the shaft's rpm
    no_signals: dict[int, str]  # what each column is that is no vibration
    sparse: set[int]  # those that lack a tenth of their values or more
    head: NDArray[Any]  # the first rows

    @property
    def signals(self) -> list[int]:
        return [index for index in range(len(self.table.columns)) if index not in self.no_signals]

    @property
    def timed(self) -> bool:
        return any(clock and clock.seconds and not clock.assumed for clock in self.timebases)

    def refuse_spectrum(self, index: int) -> None:
        """Beside a time column, such values are a trend."""
        if self.no_signals.get(index) == MAGNITUDES and not self.timed:
            raise SpectrumError(MAGNITUDES)

    def refuse_lookalike(self) -> None:
        """What a file says of its columns counts for more than how their values look."""
        columns = [self.table.columns[index] for index in self.signals]
        if not self.timed and not any(column.unit in WAVEFORM_UNITS for column in columns):
            unnamed = self.table.is_text and all(column.name.isdigit() for column in self.table.columns)
            refuse_lookalike(self.head[:, self.signals], may_wrap=unnamed and not self.no_signals)


def survey(table: Table) -> Survey:
    unit = units.canonical(table.stated.unit or "")
    columns = tuple(column._replace(unit=column.unit or unit) for column in table.columns)
    head, timebases, clocks = _head(table)
    rate_hz, speed, no_signals = table.stated.sample_rate_hz, None, {}
    for index, (column, values) in enumerate(zip(columns, head.T, strict=True)):
        if _takes_turns(column, values):
            raise InputError(f"its rows take turns by {column.name!r}: {ONE_SIGNAL_EACH}")
        if _is_speed(column):
            speed, no_signals[index] = index if speed is None else speed, "the speed"
        elif index in clocks:
            no_signals[index] = TIME
        elif np.ptp(values) == 0 and (
            repeated_hz := Stated.from_names({column.name: values[0]}).sample_rate_hz
        ):
            rate_hz, no_signals[index] = rate_hz or repeated_hz, "the sample rate"
        elif what := _what_else(column, values):
            no_signals[index] = what
    table = replace(table, columns=columns, stated=replace(table.stated, sample_rate_hz=rate_hz))
    if len(head) % BLOCK_ROWS:  # that was all of it, and need not be parsed again
        table = replace(table, blocks=lambda: in_blocks([head]))
    sparse = set(np.flatnonzero(np.isnan(head).mean(0) > 0.1).tolist())
    return Survey(table, timebases, speed, no_signals, sparse, head)


def _head(table: Table) -> tuple[NDArray[Any], list[Timebase | None], set[int]]:
    blocks = table.blocks()
    head = next(blocks, None)
    if head is None:
        raise InputError("it holds no samples")
    timebases, clocks = find_timebases(table.columns, head)
    if clocks and any(clock is None or clock.tolerance > 0.01 for clock in timebases):
        head = np.concatenate([head, *islice(blocks, HEAD_BLOCKS - 1)])
        timebases, clocks = find_timebases(table.columns, head)
    return head, timebases, clocks


def _is_speed(column: Column) -> bool:
    return column.unit == "rpm" or bool(_SPEED.fullmatch(_words(column).replace(" ", "")))


def _what_else(column: Column, values: NDArray[Any]) -> str:
    """Empty for a column that may be acceleration."""
    words, values = _words(column), values[np.isfinite(values)]
    if column.unit in units.OTHERS | units.VELOCITY_OR_DISPLACEMENT | units.HERTZ:
        return f"in {column.unit}"
    if _OTHER.fullmatch(words) and column.unit not in units.G and not _VIBRATION.search(words):
        return "another quantity, by its name"
    if _RESULTANT.search(words):
        return "the resultant of several axes"
    if not len(values):
        return "empty"
    if values.min() == 0 and values.max() == 1 and np.all(values % 1 == 0):
        return "a digital line"
    return MAGNITUDES if are_magnitudes(values) else ""


def _takes_turns(column: Column, values: NDArray[Any]) -> bool:
    """A column that numbers the sensor or axis of each row, and changes from most rows to the next."""
    named = bool(_SOURCE.fullmatch(_words(column)))
    return (
        named
        and len(values) > 1
        and len(np.unique(values)) <= 16
        and bool(np.all(values % 1 == 0) and np.mean(np.diff(values) != 0) > 0.95)
    )


def _words(column: Column) -> str:
    """`rig.AccelX_2` as `accel x`. The structs around a field say little of it."""
    name = re.sub(r"(\.\d+)+$", "", column.name).rpartition(".")[2]
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
