"""A manifest with its recordings beside it, added to one take at a time. Nothing is ever overwritten."""

import csv
import fcntl
import os
import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from bearingd.errors import InputError
from bearingd.report.text import printable
from bearingd.sources.formats.cells import lines_of
from bearingd.sources.manifest import ORDERS, find_header
from bearingd.sources.recorder import Take

COLUMNS = ["file", "channel", "rate_hz", "rpm", *ORDERS, "label", "class", "bearing_id", "unit"]
MAX_NAME_BYTES = 120  # of the part of a file's name that users' text makes


class Collection:
    """Making one raises InputError or OSError if a take could not be added, before any is recorded."""

    def __init__(self, manifest: Path, sensor: str, label: str, fine_class: str, bearing_id: str) -> None:
        self.manifest = manifest
        self._label, self._class, self._bearing_id = label, fine_class, bearing_id
        words = re.sub(r"[^\w-]+", "_", f"{sensor} {fine_class or label}").strip("_")
        self._name = words.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
        if manifest.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise InputError(f"{manifest}: a manifest's name ends in .csv; the recordings go beside it")
        manifest.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(manifest.parent, os.W_OK):
            raise InputError(f"{manifest.parent}: this user may not write there")
        if manifest.exists():
            self._append([])

    def add(self, take: Take, listed: bool) -> Path:
        """A take that is not `listed` gets its rows as comments."""
        path, settings = self._write(take), take.settings()
        rows = [
            {
                "file": path.name,
                "channel": index,
                "rate_hz": f"{take.sample_rate_hz:.8g}",
                "rpm": settings.rpm,  # a speed that varied is in the file, and this would override it
                **dict(zip(ORDERS, (f"{order:.7g}" for order in place.orders or ()), strict=False)),
                "label": self._label,
                "class": _as_text(self._class),
                # All that is measured on one machine shares its fingerprint, so it must not be split up.
                "bearing_id": _as_text(self._bearing_id or place.machine),
                "unit": settings.unit,
            }
            for index, place in enumerate(take.places.values())
        ]
        try:
            self._append(rows, "" if listed else "# ")
        except (InputError, OSError) as error:
            raise InputError(f"{path} is saved, but not listed: {error}") from None
        return path

    def _write(self, take: Take) -> Path:
        stem = f"{take.began:%Y%m%d-%H%M%S}_{self._name}"
        paths = (self.manifest.with_name(f"{stem}{f'_{n}' * (n > 1)}.wav") for n in count(1))
        while True:
            try:
                with (path := next(paths)).open("xb") as file:
                    file.write(take.wav())
                    file.flush()
                    os.fsync(file.fileno())
                return path
            except FileExistsError:
                continue
            except OSError as error:
                path.unlink(missing_ok=True)
                raise InputError(f"can't write {path}: {error.strerror}") from None

    def _append(self, rows: Iterable[Mapping[str, object]], prefix: str = "") -> None:
        """In the columns and with the separator that the manifest has, since users edit it."""
        with self.manifest.open("a", encoding="utf-8", newline="") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # several sensors may be recorded at once
            if not self.manifest.stat().st_size:
                print(",".join(COLUMNS), file=file, flush=True)
            try:
                lines = list(lines_of(self.manifest))
                _, separator, names = find_header(lines)
            except InputError as error:
                raise InputError(f"{self.manifest}: {error}") from None
            # The other settings are in the recording too.
            needed = ["channel", "label", "bearing_id", *["class"] * bool(self._class)]
            if missing := [name for name in needed if name not in names]:
                raise InputError(f"{self.manifest}: add the columns {', '.join(missing)}, or name a new one")
            if not lines[-1].endswith("\n"):
                file.write("\n")
            writer = csv.writer(file, delimiter=separator, lineterminator="\n")
            for row in rows:
                file.write(prefix)
                writer.writerow(row.get(name) for name in names)
            file.flush()
            os.fsync(file.fileno())


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts as a formula does, and the reader skip one as a comment."""
    return re.sub(r"^(?=[-=+@#])", "'", printable(cell).strip())
