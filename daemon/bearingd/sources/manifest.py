"""A CSV that lists recordings, each with its own settings."""

import csv
import math
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from bearingd.core.bearing import Orders
from bearingd.core.catalogue import find_bearing
from bearingd.errors import InputError
from bearingd.sources.formats.cells import MISSING, lines_of, number, split
from bearingd.sources.recording import Recording, read_recording
from bearingd.sources.units import KNOWN, canonical

MAX_BYTES = 64 << 20
TITLE_LINES = 20
ORDERS = ("bpfo", "bpfi", "bsf", "ftf")
COLUMNS = ("file", "channel", "rate_hz", "rpm", *ORDERS, "label", "bearing_id", "unit", "bearing")
UNITS = {"rate_hz": {"khz": 1000, "hz": 1}, "rpm": {"rpm": 1, "1/min": 1}}  # that may follow a number


@dataclass(frozen=True)
class Entry:
    path: Path
    channel: str | None = None
    rate_hz: float | None = None
    rpm: float | None = None
    bearing: Orders | None = None
    label: str = ""
    bearing_id: str = ""
    unit: str | None = None
    extra: dict[str, str] = field(default_factory=dict, hash=False)  # the other columns
    file: str = ""  # the path as it was written

    def load(self) -> Recording:
        return read_recording(self.path, self.channel, self.rate_hz, self.unit)

    def filled_from(self, defaults: "Entry") -> "Entry":
        """With the settings that this entry leaves empty taken from another."""
        empty = [
            name for name in ("channel", "rate_hz", "rpm", "bearing", "unit") if getattr(self, name) is None
        ]
        return replace(self, **{name: getattr(defaults, name) for name in empty})


def read_manifest(path: str | Path) -> list[Entry]:
    path = Path(path)
    place = str(path)
    entries = []
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is over {MAX_BYTES >> 20} MiB, which no list of files is")
        lines = list(lines_of(path))
        top, separator, names = find_header(lines)
        rows = csv.reader(lines[top + 1 :], delimiter=separator, skipinitialspace=True)
        for row in rows:
            place = f"{path}, line {top + 1 + rows.line_num}"
            cells = [cell.strip() for cell in row]
            if not any(cells) or cells[0].startswith("#"):
                continue
            if any(cells[len(names) :]):
                raise InputError(f"{len(cells)} cells under {len(names)} names: is a {separator!r} unquoted?")
            cells += [""] * len(names)
            named = dict(zip(names, cells, strict=False))
            if not _is_decoration(named, path.parent):
                entries.append(_entry(named, path.parent))
        if not entries:
            raise InputError("it lists no files")
    except (InputError, csv.Error) as error:
        raise InputError(f"{place}: {error}") from None
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}") from None
    return entries


def is_manifest(path: Path) -> bool:
    """Whether a CSV lists files that exist, and so is no recording."""
    with suppress(InputError, OSError):
        if path.suffix.lower() == ".csv" and path.is_file():
            find_header(list(islice(lines_of(path), TITLE_LINES)))
            return any(entry.path.is_file() for entry in read_manifest(path))
    return False


def _is_decoration(row: dict[str, str], folder: Path) -> bool:
    """A spreadsheet's row of units, or its total."""
    cells = [cell for cell in row.values() if cell.lower() not in MISSING]
    if row["file"].lower() in MISSING:
        return all(canonical(cell) in KNOWN for cell in cells)
    return row["file"].lower().rstrip(":") in ("total", "sum") and not (folder / row["file"]).exists()


def find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines):
        for separator in ",;\t|":
            names = [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in split(line, separator)]
            if "file" in names and (separator in line or not re.search(r"[,;\t|]", line)):
                if repeated := [name for name in COLUMNS if names.count(name) > 1]:
                    raise InputError(f"it has two columns named {repeated[0]}")
                return index, separator, names
    raise InputError("no line names the columns: a manifest needs one called `file`")


def _entry(row: dict[str, str], folder: Path) -> Entry:
    if not row["file"]:
        raise InputError("it names no file")
    orders = [value for name in ORDERS if (value := _number(row, name)) is not None]
    if 0 < len(orders) < len(ORDERS):
        raise InputError(f"give all of {', '.join(ORDERS)}, or none")
    row = row | {key: "" for key in ("channel", "bearing", "unit") if row.get(key, "").lower() in MISSING}
    # A spreadsheet or pandas may have made 0.0 of the index 0, or 6205.0 of the name.
    channel, name = (re.sub(r"^(\d+)[.,]0+$", r"\1", row.get(key, "")) for key in ("channel", "bearing"))
    return Entry(
        path=folder / row["file"].replace("\\", "/"),
        channel=channel or None,
        rate_hz=_number(row, "rate_hz"),
        rpm=_number(row, "rpm"),
        bearing=Orders(*orders) if orders else find_bearing(name) if name else None,
        label=row.get("label", ""),
        bearing_id=row.get("bearing_id", ""),
        unit=row.get("unit") or None,
        extra={key: value for key, value in row.items() if key and key not in COLUMNS},
        file=row["file"],
    )


def _number(row: dict[str, str], name: str) -> float | None:
    text = row.get(name, "")
    if text.lower() in MISSING | {"nan"}:
        return None
    digits, unit = text, ""
    if name in UNITS and (match := re.fullmatch(rf"(?i)(.*?)\s*({'|'.join(UNITS[name])})?", text)):
        digits, unit = re.sub(r"[\s'](?=\d{3}\b)", "", match[1]), (match[2] or "").lower()
    if name in UNITS and unit != "khz" and re.fullmatch(r"[1-9]\d?[.,]\d{3}", digits):
        if name == "rpm":
            raise InputError(f"{name} {text!r} is ambiguous: write it with no thousands separator")
        digits = re.sub(r"\D", "", digits)  # no rate is below 100 Hz
    try:
        value = number(digits) * UNITS.get(name, {}).get(unit, 1)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"{name} must be a number, 0 or more, not {text!r}")
    return value
