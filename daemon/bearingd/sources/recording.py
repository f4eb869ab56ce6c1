"""The one reader of recordings: picks a file's signals, and settles their rate and unit."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from bearingd.core.frame import MAX_CHANNELS, MAX_RATE_HZ, MIN_RATE_HZ, Frame
from bearingd.core.windows import Floats
from bearingd.errors import InputError
from bearingd.sources import units
from bearingd.sources.columns import TIME, Survey, survey
from bearingd.sources.formats import read_tables
from bearingd.sources.formats.strays import LEAST_CODE, no_readings
from bearingd.sources.formats.table import Column, SpectrumError, Stated, Table
from bearingd.sources.timebase import Timebase

# Instruments write huge numbers for "no reading".
MAX_VALUE = 2.0**32  # more than any converter counts
MAX_G = 1e6  # five times the range of the stiffest shock sensors

# What lies beside recordings. A spreadsheet or an archive may hold one, so those are refused aloud.
_NO_RECORDING = re.compile(
    r"(readme|licen[cs]e|copying|changelog|notes)(\..*)?|thumbs\.db"
    r"|.*\.(html?|md|rst|pdf|docx?|pptx?|png|jpe?g|gif|svg|bmp|mp4|json|toml|ya?ml|xml|ini|cfg"
    r"|py|pyc|ipynb|m|sh|onnx|pt|sha256|md5|tdms_index)"
)
_HIDDEN = (".", "~$", "__MACOSX")


@dataclass(frozen=True)
class Recording:
    """Channels of one length, rate and unit. The samples stay in the file until they are asked for."""

    path: Path
    channels: tuple[str, ...]
    sample_rate_hz: float
    g_per_count: float  # NaN: the unit is not known
    _table: Table
    _signals: list[int]
    _timebase: Timebase | None
    _speed: int | None  # the column that holds the shaft's rpm

    @property
    def stated(self) -> Stated:
        return self._table.stated

    @cached_property
    def samples(self) -> Floats:
        """(samples, channels), all in memory. One array can't hold a gap, so that is an error here."""
        frames = list(self.frames())
        for before, after in pairwise(frames):
            if after.first_sample > (end := before.first_sample + len(before.samples)):
                raise InputError(
                    f"{self.path} has a gap at {end / self.sample_rate_hz:.2f} s, where samples are missing "
                    "or not finite: cut the file there"
                )
        return np.concatenate([frame.samples for frame in frames])

    def frames(self, sensor: str = "recording", rpm: float | None = None) -> Iterator[Frame]:
        """Reads in blocks. A jump in the time column or a missing value is a gap in `first_sample`.

        The speed is `rpm`, or else the file's own, or else not known.
        """
        speed = self._speed if rpm is None else None
        rpm = next((value for value in (rpm, self.stated.rpm) if value is not None), math.nan)
        limit = np.fmin(MAX_VALUE, MAX_G / self.g_per_count)
        found = False
        with _naming(self.path):
            for block, places in self._placed():
                values = block[:, self._signals]
                if (sound := _sound_rows(values, limit)) is not None:
                    block, values, places = block[sound], values[sound], places[sound]
                samples = np.ascontiguousarray(values, np.float32)
                cuts = {*range(0, len(block), self._table.frame_rows), len(block)}
                if len(block) and places[-1] - places[0] >= len(block):
                    cuts.update(np.flatnonzero(np.diff(places) > 1) + 1)
                for start, end in pairwise(sorted(cuts)):
                    if speed is not None and len(known := _finite(block[start:end, speed])):
                        rpm = float(np.median(known))  # which a tachometer's misreading leaves alone
                    found, first = True, int(places[start])
                    yield Frame(sensor, samples[start:end], self.sample_rate_hz, self.g_per_count, rpm, first)
            if not found:
                raise InputError(f"every row has a value that is missing, or absurd (over {limit:.2g})")

    def _placed(self) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        """Each block, and the index of each of its rows in a recording that had lost nothing."""
        position, previous = 0, None
        for block in self._table.blocks():
            if self._timebase and np.isnan(block[:, 0]).any():
                block = block[~np.isnan(block).all(axis=1)]  # the time tells whether such a row is a loss
            if not len(block):
                continue
            places = np.arange(position, position + len(block))
            if self._timebase:
                places += self._timebase.missing_before(
                    block, block[0] if previous is None else previous
                ).cumsum()
            position, previous = int(places[-1]) + 1, block[-1]
            yield block, places


def read_recording(
    path: str | Path, channel: str | int | None = None, rate_hz: float | None = None, unit: str | None = None
) -> Recording:
    """All of a file's signals, or the one that `channel` names. The arguments override what the file says."""
    first, *others = read_recordings(path, channel, rate_hz, unit)
    if others:
        names = ", ".join(name for recording in (first, *others) for name in recording.channels)
        raise InputError(
            f"{path}: its signals differ in length, rate or unit, or are more than {MAX_CHANNELS}: "
            f"choose one with --channel: {names}"
        )
    return first


def read_recordings(
    path: str | Path, channel: str | int | None = None, rate_hz: float | None = None, unit: str | None = None
) -> list[Recording]:
    """As `read_recording`, for a caller that can take signals which don't fit into one stream."""
    return RecordingFile(Path(path)).recordings(channel, rate_hz, unit)


class RecordingFile:
    """Looks into a file once, however many of its channels are asked for in turn."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._tables, self._survey = cache(partial(read_tables, path)), cache(survey)

    def recordings(
        self, channel: str | int | None, rate_hz: float | None, unit: str | None
    ) -> list[Recording]:
        with _naming(self.path), np.errstate(all="ignore"):  # a file may hold any number
            chosen = self._all() if channel in (None, "") else [self._one(str(channel).strip())]
            return [part for each in chosen for part in _recordings(self.path, *each, rate_hz, unit)]

    def _one(self, channel: str) -> tuple[Survey, list[int]]:
        table, index = _choose(self._tables(), channel)
        found = self._survey(table)
        if found.no_signals.get(index) == TIME:
            raise InputError(f"channel {table.columns[index].name!r} is {TIME}, not a signal")
        found.refuse_spectrum(index)
        return found, [index]

    def _all(self) -> list[tuple[Survey, list[int]]]:
        surveys, spectra = [], []  # a workspace may hold spectra beside its waveforms
        for table in self._tables():
            try:
                surveys += [] if table.incidental else [self._survey(table)]
            except SpectrumError as error:
                spectra.append(error)
        if not surveys:
            raise spectra[0]
        chosen = [(found, found.signals) for found in surveys if found.signals]
        if len(chosen) == 1:  # a doubt refuses a whole file aloud, and never drops a part of one
            chosen[0][0].refuse_lookalike()
        return chosen or _refuse(surveys)


def recordings_in(folder: Path) -> list[Path]:
    """The files at any depth, in order of name, but not hidden ones or what is plainly no recording."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith(_HIDDEN) for part in path.relative_to(folder).parts)
        and not _NO_RECORDING.fullmatch(path.name.lower())
        and path.is_file()
    ]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def _sound_rows(values: NDArray[Any], limit: float) -> NDArray[np.bool_] | None:
    """None if all are, as in nearly every block."""
    peak = np.maximum(-values.min(), values.max())
    if peak < min(limit, LEAST_CODE):
        return None
    sound = ~no_readings(values)
    if not peak < limit:
        sound &= np.all(np.abs(values) < limit, axis=1)
    return None if sound.all() else sound


def _finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def _choose(tables: list[Table], channel: str) -> tuple[Table, int]:
    """By the exact name, by index, by the name without its case and unit, or by a part of the name."""
    places = [(table, index) for table in tables for index in range(len(table.columns))]
    names = [table.columns[index].name for table, index in places]
    wanted = channel.lower()
    for fits in (
        [name == channel for name in names],
        [str(index) == channel for index in range(len(names))],
        [wanted in (name.lower(), units.split_heading(name)[0].lower()) for name in names],
        [bool(re.search(rf"(^|[\W_]){re.escape(wanted)}($|[\W_])", name.lower())) for name in names],
    ):
        if sum(fits) == 1:
            return places[fits.index(True)]
        if any(fits):
            break
    problem = "several channels match" if any(fits) else "it has no channel"
    raise InputError(f"{problem} {channel!r}: choose from {', '.join(names)}")


def _refuse(surveys: list[Survey]) -> NoReturn:
    """Says why no column is a signal."""
    whats = []
    for found in surveys:
        for index, what in found.no_signals.items():
            found.refuse_spectrum(index)
            whats.append((found.table.columns[index].name, what))
    listed = "; ".join(f"{name!r} is {what}" for name, what in whats[:6]) + " and more" * (len(whats) > 6)
    raise InputError(
        f"none of its columns holds acceleration: {listed}. To analyse one anyway, give --channel"
    )


def _recordings(
    path: Path, found: Survey, signals: list[int], rate_hz: float | None, unit: str | None
) -> Iterator[Recording]:
    table, streams = found.table, defaultdict(list)
    for index in signals:
        # NaN differs from itself, but its text does not.
        scale = repr(_scale(table, table.columns[index], unit))
        # A row that lacks a value is a gap in its whole stream, so a sparse column gets its own.
        streams[scale, found.timebases[index], index if index in found.sparse else None].append(index)
    for (scale, timebase, _), alike in streams.items():
        rate = _rate(rate_hz, table.stated.sample_rate_hz, timebase)
        for start in range(0, len(alike), MAX_CHANNELS):
            part = alike[start : start + MAX_CHANNELS]
            names = tuple(table.columns[index].name for index in part)
            yield Recording(path, names, rate, float(scale), table, part, timebase, found.speed)


def _scale(table: Table, column: Column, unit: str | None) -> float:
    unit = unit or (table.stated.sensitivity if column.unit in {*units.VOLTS, *units.COUNTS} else None)
    if unit:
        return units.g_per_value(unit, column.unit, table.counts_per_value)
    with suppress(InputError):  # a unit in the file that is no acceleration is one that isn't known
        return units.g_per_value(column.unit, "", table.counts_per_value)
    return math.nan


def _rate(given_hz: float | None, stated_hz: float | None, timebase: Timebase | None) -> float:
    """Where the stamps contradict a stated rate they win: that is often nominal, or from before an export."""
    rate_hz, advice = stated_hz if given_hz is None else given_hz, ""
    if given_hz is None and timebase and (measured_hz := timebase.sample_rate_hz):
        ratio = measured_hz / stated_hz if stated_hz else math.inf
        other_unit = (stated_hz or 0) >= MIN_RATE_HZ and timebase.assumed and not 0.01 < ratio < 100
        if abs(ratio - 1) > timebase.tolerance and not other_unit:
            rate_hz, advice = measured_hz, ", by its time column"
            if timebase.assumed:
                advice += ": name that column's unit, as in `time (ms)`, or give --rate"
    if rate_hz is None:
        raise InputError("it does not state its sample rate: give --rate, or rate_hz in a manifest")
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise InputError(
            f"a sample rate of {rate_hz:g} Hz is outside {MIN_RATE_HZ:.0f} to {MAX_RATE_HZ:.0f} Hz{advice}"
        )
    return float(rate_hz)
