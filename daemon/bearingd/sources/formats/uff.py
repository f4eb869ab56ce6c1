"""Data set 58 of the Universal File Format, as text or binary. pyuff would take 16 times a file's size.

A data set stands between two lines of `-1`. This one has eleven lines of fixed columns, and then its samples.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from bearingd.errors import InputError
from bearingd.sources.formats.library import reading
from bearingd.sources.formats.table import (
    Blocks,
    Column,
    SpectrumError,
    Stated,
    Table,
    in_blocks,
    side_by_side,
)
from bearingd.sources.units import HERTZ, canonical

# The format's own codes.
GENERAL, TIME_RESPONSE = 0, 1
SINGLE, DOUBLE = 2, 4  # the others are complex
FREQUENCY = 18
DEC, IBM = 1, 3  # formats of numbers. The usual one is IEEE's
DIRECTIONS = {1: "+X", 2: "+Y", 3: "+Z", -1: "-X", -2: "-Y", -3: "-Z"}

CHUNK = 1 << 18  # bytes read at once: whole rows, if they are binary
MAX_LINE = 256
# Binary samples end with no new line.
_TEXT_END, _BINARY_END = (re.compile(start + rb"    -1(?=[ \t\r\0\x1a]*\n)") for start in (rb"\n", b""))


@dataclass(frozen=True)
class Function:
    title: str
    place: str  # its node and direction
    is_waveform: bool
    unit: str
    time_unit: str
    interval_s: float
    rows: int
    row: np.dtype[Any]  # its value, after its time if the rows are not evenly spaced. As bytes, in text
    span: range  # of the samples' bytes in the file


def read(path: Path) -> list[Table]:
    with reading("UFF"), path.open("rb") as file:
        functions = list(_functions(file))
    if not functions:
        raise InputError("it has no data set 58, which is where a UFF file keeps waveforms")
    if not (waveforms := [function for function in functions if function.is_waveform]):
        raise SpectrumError(repr(functions[0].title))
    titles = [function.title for function in waveforms]
    groups: dict[tuple[int, float, int], tuple[list[Column], list[Function]]] = defaultdict(lambda: ([], []))
    for index, function in enumerate(waveforms):
        even, title = function.row.names == ("value",), function.title
        columns, members = groups[(function.rows, function.interval_s, 0) if even else (0, 0.0, index + 1)]
        name = function.place if titles.count(title) > 1 or title in ("", "NONE") else title
        columns += [Column("time", function.time_unit)] * (not even) + [Column(name, function.unit)]
        members.append(function)
    return [
        Table(tuple(columns), partial(_blocks, path, members), Stated.from_names({"dt": interval_s}))
        for (_, interval_s, _), (columns, members) in groups.items()
    ]


def _functions(file: BinaryIO) -> Iterator[Function]:
    while line := file.readline(MAX_LINE):
        if line.rstrip() != b"    -1":
            continue
        if (kind := file.readline(MAX_LINE).lower())[:6].strip() == b"58":
            yield _function(file, kind)
        elif kind.strip():
            _close(file, _BINARY_END if kind[6:7] == b"b" else _TEXT_END)


def _function(file: BinaryIO, kind: bytes) -> Function:
    title, *_, node, form, abscissa, ordinate, _, _ = (
        file.readline(MAX_LINE).decode(errors="replace").strip("\r\n") for _ in range(11)
    )
    precision, rows, even = _whole(form[:10]), _whole(form[10:20]), _whole(form[20:30])
    title, time_unit, start = title.strip(), canonical(abscissa[46:67]), file.tell()
    if binary := kind[6:7] == b"b":
        if _whole(kind[13:19]) in (DEC, IBM):
            raise InputError("its numbers are DEC's or IBM's: export it as text")
        time = value = f"{'<' if _whole(kind[7:13]) == 1 else '>'}f{8 if precision == DOUBLE else 4}"
    else:
        time, value = "S13", "S20" if precision == DOUBLE else "S13"
    row = np.dtype([("time", time)] * (not even) + [("value", value)])
    span = range(start, _close(file, _BINARY_END if binary else _TEXT_END))
    is_waveform = (
        _whole(node[:5]) in (GENERAL, TIME_RESPONSE)
        and precision in (SINGLE, DOUBLE)
        and _whole(abscissa[:10]) != FREQUENCY
        and time_unit not in HERTZ
    )
    place = f"{_whole(node[41:51])}{DIRECTIONS.get(_whole(node[51:55]), '')}"
    interval_s = float(form[43:56].upper().replace("D", "E")) if even else 0.0
    return Function(
        title, place, is_waveform, canonical(ordinate[46:67]), time_unit, interval_s, rows, row, span
    )


def _whole(field: str | bytes) -> int:
    return int(field.strip() or 0)


def _close(file: BinaryIO, end: re.Pattern[bytes]) -> int:
    """Reads on to the end of a data set, and gives where its content ends."""
    position = file.seek(-1, 1)  # with the new line before it
    while len(chunk := file.read(CHUNK)) > 1:
        last = len(chunk) < CHUNK
        if found := end.search(chunk + b"\n" * last):
            file.seek(position + found.end())
            return position + found.start()
        if not last:
            position = file.seek(-MAX_LINE, 1)
    raise InputError("it is cut short: its last data set is not closed")


def _blocks(path: Path, functions: list[Function]) -> Blocks:
    with reading("UFF"), path.open("rb") as file:
        yield from side_by_side(in_blocks(_samples(file, function)) for function in functions)


def _samples(file: BinaryIO, function: Function) -> Blocks:
    """(rows, 1 or 2). Others read from the same file meanwhile."""
    row, position, missing = function.row, function.span.start, function.rows
    text = row["value"].kind == "S"
    while missing > 0:
        if position >= function.span.stop:
            raise InputError(f"it is cut short: {function.title!r} lacks {missing} of its samples")
        file.seek(position)
        data = file.read(CHUNK) + file.readline(MAX_LINE * text)
        data = data[: function.span.stop - position]
        position += len(data) or CHUNK  # if the file has shrunk
        if text:
            data = _fields(data.replace(b"D", b"E").splitlines(), row.itemsize)
        values = np.frombuffer(data, row, min(missing, len(data) // row.itemsize))
        missing -= len(values)
        yield np.column_stack([values[name].astype(float) for name in row.names or ()])


def _fields(lines: list[bytes], width: int) -> bytes:
    """Numbers may touch, so only their columns part them. A line's last field may lack one blank.

    What is shorter is no sample: it is a number that was cut, or a mark in the card's last columns.
    """
    whole = (line[: (len(line) + 1) // width * width].rstrip() for line in lines)
    return b"".join([line + b" " * (-len(line) % width) for line in whole])
