"""The wire format: a sensor id, a zero byte, a 32-byte header, then interleaved samples."""

import math
import re
import struct
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bearingd.core.bearing import MAX_RPM
from bearingd.errors import InputError

VERSION = 1
HEADER = struct.Struct("<BBBBfffQq")
STEADY, VARYING = struct.Struct("<BBBBff"), struct.Struct("<fQq")  # its two parts
ENCODINGS: dict[int, np.dtype[Any]] = {1: np.dtype("<i2"), 2: np.dtype("<i4"), 3: np.dtype("<f4")}
OVERRUN = 1

MAX_ID_BYTES = 64
MAX_CHANNELS = 16
MAX_FRAME_BYTES = 1 << 20
MIN_RATE_HZ, MAX_RATE_HZ = 100.0, 1e6
# Any int32 count times a scale in this range is a normal float32.
MIN_SCALE, MAX_SCALE = 1e-20, 1e9

_CODES = {dtype: code for code, dtype in ENCODINGS.items()}
_FLOAT = ENCODINGS[3]


class Rejection(StrEnum):
    """Why a message was not analysed."""

    MALFORMED = "malformed"
    TRUNCATED = "truncated"
    OVERSIZED = "oversized"
    NON_FINITE = "non_finite"
    TOO_MANY_SENSORS = "too_many_sensors"
    UNAUTHORIZED = "unauthorized"  # its sender may not publish under that sensor id


class FrameError(InputError):
    """A frame that can't be used. `sensor` is its sender, where the message got far enough to tell."""

    def __init__(self, reason: Rejection, detail: str, sensor: str | None = None) -> None:
        super().__init__(detail if sensor is None else f"sensor {sensor!r}: {detail}")
        self.reason = reason
        self.sensor = sensor


class Frame(NamedTuple):
    sensor: str
    samples: NDArray[Any]  # (samples, channels) of int16, int32 or float32
    sample_rate_hz: float
    g_per_count: float = math.nan  # NaN: not calibrated
    shaft_rpm: float = math.nan  # NaN: not known here; 0: stopped
    first_sample: int = 0
    time_ns: int = 0  # 0: unknown
    overrun: bool = False


@dataclass(slots=True)
class Form:
    """What a sensor's frames have in common. It is read and checked once, and they share it."""

    sensor: str
    dtype: np.dtype[Any]
    channels: int
    overrun: bool
    sample_rate_hz: float
    g_per_count: float
    start: bytes = b""  # of their messages: the id, and the steady part of the header
    calibrated: bool = field(init=False)
    floating: bool = field(init=False)
    scale: float = field(init=False)  # from counts to what is analysed
    sample_bytes: int = field(init=False)  # over all channels

    def __post_init__(self) -> None:
        rate_hz, scale = self.sample_rate_hz, self.g_per_count
        if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
            detail = f"sample rate {rate_hz:g} Hz is outside {MIN_RATE_HZ:.0f} to {MAX_RATE_HZ:.0f}"
            raise FrameError(Rejection.MALFORMED, detail, self.sensor)
        if abs(scale) < MIN_SCALE or abs(scale) > MAX_SCALE:
            raise FrameError(Rejection.MALFORMED, f"g_per_count {scale:g} is no usable scale", self.sensor)
        self.calibrated, self.floating = not math.isnan(scale), self.dtype.kind == "f"
        self.sample_bytes = self.channels * self.dtype.itemsize
        self.scale = scale if self.calibrated else 1.0

    def read(self, payload: bytes | memoryview) -> NDArray[Any]:
        """(samples, channels)."""
        return np.ndarray((len(payload) // self.sample_bytes, self.channels), self.dtype, payload)


@dataclass(slots=True)
class Packet:
    """A frame inside the pipeline. Its samples are still bytes: an array costs more than all the rest."""

    form: Form
    payload: bytes
    count: int  # of samples
    shaft_rpm: float
    first_sample: int
    time_ns: int

    @property
    def frame(self) -> Frame:
        form = self.form
        varying = self.shaft_rpm, self.first_sample, self.time_ns
        return Frame(
            form.sensor,
            form.read(self.payload),
            form.sample_rate_hz,
            form.g_per_count,
            *varying,
            form.overrun,
        )

    def check(self) -> None:
        """Raises FrameError for an unusable speed or sample."""
        form = self.form
        if abs(self.shaft_rpm) > MAX_RPM:
            raise FrameError(Rejection.MALFORMED, f"{self.shaft_rpm:g} rpm is no shaft speed", form.sensor)
        if form.floating and not finite(self.payload):
            raise FrameError(Rejection.NON_FINITE, "samples are NaN, infinite or absurdly large", form.sensor)


def finite(payload: bytes) -> bool:
    """One pass finds NaN, infinity, and values so large that their energy overflows."""
    values = np.frombuffer(payload, _FLOAT)
    return math.isfinite(np.vdot(values, values))


@lru_cache(maxsize=4096)
def checked_id(sensor: str) -> str:
    # Bytes of a command line that are not UTF-8 arrive as surrogates.
    if re.search("[\0\ud800-\udfff]", sensor) or not 0 < len(sensor.encode()) <= MAX_ID_BYTES:
        raise InputError(f"a sensor id is 1 to {MAX_ID_BYTES} bytes of UTF-8, none zero: {sensor!r}")
    return sensor


def encode(frame: Frame) -> bytes:
    sensor = checked_id(frame.sensor).encode()
    if frame.samples.dtype not in _CODES:
        raise InputError(f"samples must be int16, int32 or float32, not {frame.samples.dtype}")
    channels = frame.samples.shape[1]
    if not 0 < channels <= MAX_CHANNELS:
        raise InputError(f"a sensor has 1 to {MAX_CHANNELS} channels, not {channels}")
    header = HEADER.pack(
        VERSION,
        _CODES[frame.samples.dtype],
        channels,
        OVERRUN if frame.overrun else 0,
        frame.sample_rate_hz,
        frame.g_per_count,
        frame.shaft_rpm,
        frame.first_sample,
        frame.time_ns,
    )
    return b"".join((sensor, b"\0", header, frame.samples.tobytes()))


def decode(message: bytes, max_bytes: int = MAX_FRAME_BYTES) -> Frame:
    return unpack(message, max_bytes).frame


def check(frame: Frame) -> None:
    """Raises FrameError for values that no sensor gives. NaN passes where it means "not known"."""
    pack(frame).check()


def pack(frame: Frame) -> Packet:
    """Raises FrameError for an unusable rate or scale."""
    sensor, samples, rate_hz, scale, rpm, first, time_ns, overrun = frame
    assert samples.dtype in _CODES, samples.dtype
    count, channels = samples.shape
    form = Form(sensor, samples.dtype, channels, overrun, rate_hz, scale)
    return Packet(form, samples.tobytes(), count, rpm, first, time_ns)


def unpack(message: bytes, max_bytes: int = MAX_FRAME_BYTES) -> Packet:
    """Raises FrameError for an unusable layout, rate or scale. `max_bytes` limits the samples."""
    header = message.find(0, 0, MAX_ID_BYTES + 1) + 1
    if header < 2:
        raise FrameError(Rejection.MALFORMED, f"no sensor id of 1 to {MAX_ID_BYTES} bytes and zero byte")
    size = len(message) - header - HEADER.size
    if size < 0:
        raise FrameError(Rejection.TRUNCATED, "the header is cut short", _read_id(message[: header - 1]))
    varying = header + STEADY.size
    form = _read_form(message[:varying])
    if size > max_bytes:
        raise FrameError(Rejection.OVERSIZED, f"{size} bytes of samples, over {max_bytes}", form.sensor)
    if size % form.sample_bytes or not size:
        detail = f"{size} bytes are no whole number of samples of {form.channels} x {form.dtype.name}"
        raise FrameError(Rejection.TRUNCATED, detail, form.sensor)
    rpm, first, time_ns = VARYING.unpack_from(message, varying)
    # The slice is a copy, which aligns the samples whatever the length of the id.
    return Packet(form, message[-size:], size // form.sample_bytes, rpm, first, time_ns)


@lru_cache(maxsize=4096)
def _read_form(start: bytes) -> Form:
    name, _, steady = start.partition(b"\0")
    sensor = _read_id(name)
    version, encoding, channels, flags, rate_hz, scale = STEADY.unpack(steady)
    if version != VERSION or encoding not in ENCODINGS or not 0 < channels <= MAX_CHANNELS:
        detail = f"unusable header: version {version}, encoding {encoding}, {channels} channels"
        raise FrameError(Rejection.MALFORMED, detail, sensor)
    return Form(sensor, ENCODINGS[encoding], channels, flags & OVERRUN != 0, rate_hz, scale, start)


def _read_id(name: bytes) -> str:
    try:
        return name.decode()
    except UnicodeDecodeError:
        raise FrameError(Rejection.MALFORMED, "the sensor id is not UTF-8") from None
