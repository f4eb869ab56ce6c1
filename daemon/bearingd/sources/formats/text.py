"""Columns of numbers as loggers, instruments and spreadsheets save them."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bearingd.errors import InputError
from bearingd.sources.formats.arrays import MAX_COLUMNS, Array, tables_of
from bearingd.sources.formats.cells import (
    ENCODING,
    MAX_LINE,
    clocks,
    is_blank,
    is_comment,
    kind_of,
    lines_of,
    split,
    value_of,
)
from bearingd.sources.formats.layout import Layout, find_layout, ungrouped
from bearingd.sources.formats.library import reading
from bearingd.sources.formats.strays import without_margins
from bearingd.sources.formats.table import CLOCK, Blocks, Column, Table, in_blocks
from bearingd.sources.formats.title import headings, stated_in
from bearingd.sources.units import canonical, split_heading

HEAD_LINES = 600  # the layout is found in these
TAIL_LINES = 40  # and a footer in these
MAX_ROWS_BYTES = 64 << 20
CHUNK = 1 << 17  # characters parsed at once

_SUMMARY = re.compile(
    r"(?i)\b(total|sum|summe|gesamt|mean|average|avg|mittelwert|median|min|max|m..imum|rms|std|stdev|count)\b"
)


def read(path: Path) -> list[Table]:
    if (signals := _in_rows(path)) is not None:
        return tables_of({"": Array.of(signals)})
    head = list(islice(lines_of(path), HEAD_LINES))
    layout = find_layout(head)
    above = [line for line in head[: layout.first_row] if not is_blank(line)]
    stated = stated_in(above, layout.separator, layout.decimal_mark)
    columns: list[Column] = []
    for index, (name, unit) in zip(layout.used, headings(above, layout.separator, layout.used), strict=True):
        unit = canonical(layout.suffixes[index]) or unit or split_heading(name)[1]
        columns.append(Column(name or str(len(columns)), CLOCK if layout.kinds[index] == "c" else unit))
    blocks = partial(_blocks, path, layout, {_label(line) for line in above})
    return [Table(tuple(columns), blocks, stated, is_text=True)]


def _in_rows(path: Path) -> NDArray[Any] | None:
    """A signal on each line and nothing else, as LabVIEW and MATLAB save a row vector. It is read whole."""
    with path.open(encoding=ENCODING, errors="replace") as file:
        first = file.readline(MAX_LINE)
        separator = next((mark for mark in ";\t," if mark in first), None)
        fields = split(first, separator)[:-1]
        if len(fields) <= MAX_COLUMNS or set(map(kind_of, fields)) != {"n"}:
            return None
        if path.stat().st_size > MAX_ROWS_BYTES:
            raise InputError(
                f"it has a signal on each line, and is over {MAX_ROWS_BYTES >> 20} MiB: transpose it"
            )
        file.seek(0)
        lines = (line if separator == "," else line.replace(",", ".") for line in file if not is_blank(line))
        with reading("Text"):
            return np.loadtxt((line.rstrip(",;\t\n") for line in lines), delimiter=separator)


def _label(line: str) -> str:
    """What a line of the title block keeps when the block is written again."""
    return re.split(r"[\d\t,;|:=]", line.strip(), maxsplit=1)[0]


def _blocks(path: Path, layout: Layout, labels: set[str]) -> Blocks:
    return in_blocks(without_margins(in_blocks(_parsed(path, layout, labels - {""}))))


def _parsed(path: Path, layout: Layout, labels: set[str]) -> Blocks:
    line_number = layout.first_row + 1
    for lines in _chunks(path, layout):
        values = _parse_plain(lines, layout)
        if values is None and layout.separator and 0 in layout.used:  # so a line of text can't pass
            values = _parse_plain(_filled(lines, layout.separator), layout)
        yield _parse_carefully(lines, layout, line_number, labels) if values is None else values
        line_number += len(lines)


def _chunks(path: Path, layout: Layout) -> Iterator[list[str]]:
    """The lines of data, with decimal points, and without the footer."""
    held: list[str] = []
    whole = True
    with path.open(encoding=ENCODING, errors="replace") as file:
        for _ in range(layout.first_row):
            file.readline()
        while text := file.read(CHUNK) + file.readline(MAX_LINE):
            if not (text := text.rstrip("\0")):  # what a logger that lost power leaves on its card
                continue
            whole = text.endswith("\n")
            text = ungrouped(text, layout.separator, layout.group_marks)
            text = text.replace(",", ".") if layout.separator != "," else text
            held += text.removesuffix("\n").split("\n")
            end = len(held)
            while end and is_blank(held[end - 1]):
                end -= 1
            if end > TAIL_LINES:
                yield held[: end - TAIL_LINES]
            held = held[max(0, end - TAIL_LINES) : end + CHUNK]
    if not whole and _is_cut(held, layout):
        held.pop()
    yield _without_footer(held, layout)


def _is_cut(lines: list[str], layout: Layout) -> bool:
    """A last line with no ending, whose last number is shorter than all before it: 1.5e-05 cut is 1.5."""
    *widths, last = (len(layout.fields(line)[layout.used[-1]].lstrip("-+")) for line in lines)
    return last < min(widths, default=0) and len(set(widths)) == 1


def _without_footer(lines: list[str], layout: Layout) -> list[str]:
    """A footer starts at a summary such as `Total`, or after the last row that is like those before it."""
    shapes = [layout.shape(line) for line in lines]
    usual = {
        layout.kinds,
        mode(filter(None, shapes)) if any(shapes) else layout.kinds,
    }  # a column may end early
    end = 0
    for index, (line, shape) in enumerate(zip(lines, shapes, strict=True)):
        if _SUMMARY.search(line) and not _SUMMARY.search(lines[0]) and not is_comment(line):
            break
        end = index + 1 if shape in usual and "n" in shape else end
    return lines[:end]


def _parse_plain(lines: list[str], layout: Layout) -> NDArray[Any] | None:
    """Ten times as fast as `_parse_carefully`, for lines with nothing missing and nothing between them."""
    if all(map(is_blank, lines)):
        return None
    load: Callable[..., NDArray[Any]] = partial(
        np.loadtxt, lines, delimiter=layout.separator, usecols=layout.used, quotechar='"', comments=None
    )
    try:
        if "c" not in layout.kinds:
            return load(ndmin=2)
        table = load(
            np.dtype([("", "S64" if layout.kinds[index] == "c" else float) for index in layout.used]), ndmin=1
        )
        fields = (table[name] for name in table.dtype.names or ())
        return np.column_stack([clocks(field) if field.dtype.kind == "S" else field for field in fields])
    except ValueError:
        return None


def _filled(lines: list[str], separator: str) -> list[str]:
    """With `nan` in the empty cells. A slower sensor's column, beside the vibration, is mostly those."""
    text = "".join([f"{line}\n" for line in lines if not is_blank(line)])
    for after in (separator, separator, "\n"):  # twice, since neighbours share a separator
        text = text.replace(separator + after, f"{separator}nan{after}")
    return text.split("\n")


def _parse_carefully(lines: list[str], layout: Layout, first_line: int, labels: set[str]) -> NDArray[Any]:
    rows, used = [], layout.used
    for line_number, line in enumerate(lines, first_line):
        if is_blank(line) or is_comment(line):
            continue
        if labels and _label(line) in labels and layout.shape(line) != layout.kinds:
            rows.append([math.nan] * len(used))  # the title block again: a new segment starts
            continue
        fields = layout.fields(line)
        try:
            rows.append([value_of(fields[index], layout.kinds[index]) for index in used])
        except ValueError:
            raise InputError(
                f"line {line_number} is not numbers like the rest: {line.strip()[:60]!r}"
            ) from None
    return np.array(rows).reshape(-1, len(used))
