"""A capture: a WAV file that carries its own settings, so that `diagnose` needs no options for it.

The service writes them and the sources read them. docs/state.md describes the layout.
"""

import struct
from typing import Annotated, BinaryIO, Literal

from pydantic import BaseModel, Field

from bearingd.core.windows import Floats

CHUNK = b"brgd"  # a chunk of our own: libsndfile drops a comment tag as long as a speed record
IEEE_FLOAT = 3


class Settings(BaseModel):
    """As JSON, in the chunk or in any sound file's comment tag."""

    bearingd: Literal[1]  # the version of this layout
    sample_rate_hz: float | None = None  # the header's own holds only whole numbers
    unit: str | None = None
    rpm: float | None = None
    speeds_rpm: Annotated[list[float], Field(min_length=1)] | None = None  # if the speed varied
    speed_step: int = Field(default=128, ge=1, le=1 << 15)  # samples to each of those
    orders: tuple[float, float, float, float] | None = None
    model: str | None = None
    event: dict[str, object] | None = None  # what it is evidence of; the analysis never reads this


def encode(samples: Floats, settings: Settings) -> bytes:
    """Takes (samples,) or (samples, channels)."""
    rate_hz, channels = round(settings.sample_rate_hz or 0), samples.shape[1] if samples.ndim > 1 else 1
    chunks = {
        b"fmt ": struct.pack(
            "<HHIIHHH", IEEE_FLOAT, channels, rate_hz, 4 * channels * rate_hz, 4 * channels, 32, 0
        ),
        b"fact": struct.pack("<I", len(samples)),
        CHUNK: settings.model_dump_json(exclude_none=True).encode(),
        b"data": samples.astype("<f4", copy=False).tobytes(),
    }
    return _chunk(b"RIFF", b"WAVE" + b"".join(_chunk(*chunk) for chunk in chunks.items()))


def find_settings(file: BinaryIO) -> bytes | None:
    """The JSON in a WAV file's chunk, if it has one before its samples."""
    if file.read(12)[:4] != b"RIFF":
        return None
    while len(header := file.read(8)) == 8 and header[:4] != b"data":
        size = int.from_bytes(header[4:], "little")
        if header[:4] == CHUNK:
            return file.read(size)
        file.seek(size + size % 2, 1)
    return None


def _chunk(name: bytes, body: bytes) -> bytes:
    return name + struct.pack("<I", len(body)) + body + b"\0" * (len(body) % 2)
