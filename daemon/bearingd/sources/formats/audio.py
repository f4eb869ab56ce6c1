"""WAV, FLAC and their kin, through libsndfile. Integer samples come as fractions of full scale."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray
from pydantic import ValidationError

from bearingd.capture import Settings, find_settings
from bearingd.core.bearing import Orders
from bearingd.errors import InputError
from bearingd.sources.formats.table import BLOCK_ROWS, Column, Stated, Table

BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
MAX_HEADER_BYTES = 8192


def read(path: Path) -> list[Table]:
    def blocks() -> Iterator[NDArray[Any]]:
        with _opened(path) as sound:
            while len(block := sound.read(BLOCK_ROWS, dtype="float64", always_2d=True)):
                yield _with_speeds(block, sound.tell(), given) if given.speeds_rpm else block

    with _opened(path) as sound:
        columns = tuple(Column(str(index)) for index in range(sound.channels))
        comment, header_rate_hz, empty = sound.comment, sound.samplerate, not sound.frames
        counts_per_value = 2.0 ** (BITS.get(sound.subtype, 1) - 1)
    if empty and path.stat().st_size > MAX_HEADER_BYTES:
        raise InputError(
            "its header counts no samples, as when a recorder loses power: "
            "`sox --ignore-length OLD.wav NEW.wav` recovers them"
        )
    _check_length(path)
    with path.open("rb") as file:
        given = _settings(find_settings(file) or comment.encode())
    bearing = Orders(*given.orders) if given.orders else None
    stated = Stated(given.sample_rate_hz or header_rate_hz, given.unit, given.rpm, bearing, given.model)
    if given.speeds_rpm:
        return [
            Table(
                (*columns, Column("rpm", "rpm")),
                blocks,
                stated,
                counts_per_value,
                frame_rows=given.speed_step,
            )
        ]
    return [Table(columns, blocks, stated, counts_per_value)]


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    """By a descriptor, which libsndfile closes. Given a name, it would go by the suffix."""
    try:
        with soundfile.SoundFile(os.open(path, os.O_RDONLY)) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise InputError(f"it is damaged or cut short: {error.error_string}") from None


def _with_speeds(block: NDArray[Any], end: int, given: Settings) -> NDArray[Any]:
    steps = np.arange(end - len(block), end) // given.speed_step
    return np.column_stack([block, np.take(np.array(given.speeds_rpm), steps, mode="clip")])


def _check_length(path: Path) -> None:
    """libsndfile reads a WAV that was cut short as if it were whole."""
    with path.open("rb") as file:
        header = file.read(28)
    tag = header[:4]
    promised = int.from_bytes(header[20:] if tag == b"RF64" else header[4:8], "little")
    size = path.stat().st_size
    # A recorder that writes to a pipe can't know the length, and promises about 2 GiB or more.
    if size < promised < {b"RIFF": 0x7FFF0000, b"RF64": 1 << 62}.get(tag, 0):
        raise InputError(f"it is cut short: {size} bytes of the {promised + 8} that its header promises")


def _settings(text: bytes) -> Settings:
    if not text.startswith(b"{") or b'"bearingd"' not in text:
        return Settings(bearingd=1)
    try:
        return Settings.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(
            f"this release can't use the settings in its comment: {key}: {first['msg']}"
        ) from None
