"""The shape of a text table, from its rows of data: the separator is the one that cuts them into numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from statistics import mode

from bearingd.errors import InputError
from bearingd.sources.formats.cells import is_blank, is_comment, kind_of, split, unit_after
from bearingd.sources.formats.table import ONE_SIGNAL_EACH
from bearingd.sources.formats.title import states_something

SAMPLE_ROWS = 100
TITLE_NUMBERS = 8  # so many rows of a title block may look like data

_COMMA_NUMBER = r'"?[-+]?\d+(,\d+)?([eE][-+]?\d+)?"?'


@dataclass(frozen=True)
class Layout:
    separator: str | None  # None: white space
    kinds: str  # a letter for each field, as `kind_of` gives
    suffixes: list[str]  # for each field, the unit that follows its numbers, as in `0.12 g`
    decimal_mark: str
    group_marks: str  # any of these may part thousands
    first_row: int = 0

    @property
    def used(self) -> list[int]:
        return [index for index, kind in enumerate(self.kinds) if kind in "nc"]

    def fields(self, line: str) -> list[str]:
        """Without their units, and as many as a whole row has, or more."""
        pairs = zip_longest(split(line, self.separator), self.suffixes, fillvalue="")
        return [field.removesuffix(suffix) for field, suffix in pairs]

    def shape(self, line: str) -> str:
        """Equal to `kinds` for a whole row. Notes may stand beside the data."""
        found = "".join(map(kind_of, self.fields(line)))
        if self.kinds.startswith("eee"):  # an oscilloscope's settings, to the left of its first samples
            found = "eee" + found[3:]
        beside = found[len(self.kinds) :]
        return (found[: len(self.kinds)] + beside * ("n" in beside)).rstrip("e")


def find_layout(head: list[str]) -> Layout:
    rows = {index: line for index, line in enumerate(head) if not is_blank(line) and not is_comment(line)}
    lower = [rows[index] for index in list(rows)[len(rows) // 2 :][-SAMPLE_ROWS:]]  # below any title block
    separator = _find_separator(lower, list(rows.values()))
    decimal_mark, group_marks = _find_marks(_columns(lower, separator))
    rows = {index: ungrouped(line, separator, group_marks) for index, line in rows.items()}
    columns = _columns([ungrouped(line, separator, group_marks) for line in lower], separator)
    suffixes = [mode(map(unit_after, column)) for column in columns]
    kinds = "".join(map(_column_kind, columns, suffixes)).rstrip("e")
    layout = Layout(separator, kinds, suffixes, decimal_mark, group_marks)
    shapes = dict(_first_shapes(layout, rows))
    if "n" not in kinds or kinds not in shapes.values():
        example = f": line {head.index(lower[0]) + 1} is {lower[0].strip()[:60]!r}" if lower else ""
        raise InputError(f"it has no columns of numbers{example}")
    for column, kind in zip(columns, kinds, strict=False):
        if kind == "t" and _takes_turns(column):
            turns = ", ".join(sorted(set(column))[:4])
            raise InputError(f"its rows take turns ({turns}): {ONE_SIGNAL_EACH}")
    return replace(layout, first_row=_first_row(layout, rows, shapes))


def ungrouped(text: str, separator: str | None, marks: str) -> str:
    """Takes the thousands separators out of the numbers in one line, or many."""
    for mark in marks:
        quoted = mark == separator
        if ('"' if quoted else mark) in text and re.search(rf"[{mark}]\d{{3}}", text):
            start = (
                r'(?:(?<=")|(?<="-))' if quoted else r"(?<![\d:.])" if separator == "," else r"(?<![\d:.,])"
            )
            grouped = rf"{start}[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?![\d:{mark}])"
            text = re.sub(grouped, lambda match: re.sub(r"\D", "", match[0]), text)
    return text


def _columns(lines: list[str], separator: str | None) -> list[tuple[str, ...]]:
    return list(zip_longest(*(split(line, separator) for line in lines), fillvalue=""))


def _find_marks(columns: list[tuple[str, ...]]) -> tuple[str, str]:
    """The decimal mark and the thousands separators. `1,234` may hold either, unlike `0,234` or `1,23`."""
    texts = ["\n".join(column) for column in columns]

    def found(pattern: str, among: list[str] = texts) -> list[str]:
        return [text for text in among if re.search(rf"(?m)^[-+]?(?:{pattern})$", text)]

    def parts_decimals(mark: str) -> bool:
        return bool(
            found(
                rf"(0|\d{{4,}}|\d+\D\d{{3}}(?<![{mark}]...))[{mark}]\d+|\d*[{mark}](\d\d?|\d{{4,}}|\d+[eE].*)"
            )
        )

    decimal = [mark for mark in ".," if parts_decimals(mark)]
    groups = "".join(mark for mark in " \xa0\u202f'" if found(rf"\d{{1,3}}({mark}\d{{3}})+([.,]\d+)?"))
    if len(decimal) == 1:
        return decimal[0], groups + ".,".replace(decimal[0], "")
    for mark in "" if decimal else ".,":
        if found(r"[1-9]\d\d", found(rf"[1-9][{mark}]\d{{3}}")):  # whole numbers on both sides of a thousand
            return ".,".replace(mark, ""), groups + mark
    return "," if found(r"\d+,\d+") else ".", groups


def _first_shapes(layout: Layout, rows: dict[int, str]) -> Iterator[tuple[int, str]]:
    """Down to where the data has surely begun."""
    whole = 0
    for index, line in rows.items():
        yield index, (shape := layout.shape(line))
        if (whole := whole + (shape == layout.kinds)) > TITLE_NUMBERS:
            return


def _first_row(layout: Layout, rows: dict[int, str], shapes: dict[int, str]) -> int:
    whole = [index for index, shape in shapes.items() if shape == layout.kinds]
    # pandas heads unnamed columns 0, 1, 2.
    fields = [field for field in split(rows[whole[0]], layout.separator) if field]
    if len(whole) > 1 and len(fields) > 1 and fields == [str(n) for n in range(len(fields))]:
        return whole[1]
    headings = [
        index
        for index, shape in shapes.items()
        if index < whole[-1]
        and set(shape) - {"e"} == {"t"}
        and len(split(rows[index], layout.separator)) > layout.used[-1]
    ]
    first = next(index for index in whole if index > max(headings, default=-1))
    if not headings:
        # `Gain,2` has the shape of `ch1,0.5`, but not its label.
        labels = {index: _texts(layout, rows[index]) for index in whole}
        usual = labels[whole[-1]] if list(labels.values()).count(labels[whole[-1]]) > 1 else None
        data = (
            index for index in whole if usual in (None, labels[index]) and not states_something(rows[index])
        )
        return next(data, first)
    # Rows with a missing or damaged value may stand between the names and the first whole row.
    between = [index for index in rows if headings[-1] < index < first]
    width = len(split(rows[first], layout.separator))
    damaged = [
        index for index in between if not shapes[index].startswith(layout.kinds[0]) or "t" in shapes[index]
    ]
    if all(len(split(rows[index], layout.separator)) == width for index in between) and len(damaged) < 3:
        return next((index for index in between if not states_something(rows[index])), first)
    return first


def _texts(layout: Layout, line: str) -> list[str]:
    return [field for field, kind in zip(layout.fields(line), layout.kinds, strict=False) if kind == "t"]


def _column_kind(cells: tuple[str, ...], suffix: str) -> str:
    """A column that is partly numbers counts as numbers, so that the rest is reported and not passed over."""
    kinds = [kind_of(cell.removesuffix(suffix)) for cell in cells]
    return next((kind for kind in "cnt" if 5 * kinds.count(kind) > len(kinds)), "e")


def _takes_turns(labels: tuple[str, ...]) -> bool:
    """As in a table of time, axis and value, whose values are no one signal."""
    count = len(set(labels))
    repeats = sum(before == after for before, after in pairwise(labels))
    return 1 < count <= 16 < len(labels) and repeats < 0.05 * len(labels)


def _find_separator(data: list[str], rows: list[str]) -> str | None:
    def mostly(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line.strip())) for line in data) > len(data)

    for separator in ";\t|":
        if 2 * sum(separator in line for line in data) > len(data):
            return separator
    if not mostly(","):
        # A lone column keeps the spaces in its name.
        return None if mostly(r"\S\s+\S") else ";"
    if mostly(rf"^{_COMMA_NUMBER}(\s+{_COMMA_NUMBER})+$"):
        return None
    if not all(re.fullmatch(_COMMA_NUMBER, line.strip()) for line in data[:-1]):
        if not mostly(r"\.") and any(re.search(r"(^|,)-0,\d", line) for line in data):
            raise InputError("commas mark both its decimals and its columns: save it with semicolons")
        return ","
    # `0,125` is one number or two. Only a fraction has leading zeros, and only a number can be -0.
    if any(re.search(r"^-0,|,0\d", line) for line in data):
        return ";"
    names = [line for line in rows if re.search(r"[^\W\deE]", line)]
    if not names:
        raise InputError(f"{data[0].strip()!r} may be one number or two: add a line that names the columns")
    return "," if "," in names[-1] else ";"
