"""An unbroken run of one sensor's samples, cut into blocks of about a second.

Every position is counted in samples from the start of the stream, and every cut depends on position
alone. That is why a stretch's results don't depend on how the samples were framed, or on when they arrived.
"""

import mmap
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bearingd.core.frame import Form, Packet
from bearingd.core.speed import Speeds
from bearingd.core.windows import WINDOW, Floats

# A stretch ends with the block that takes it to either limit, however slowly the shaft turns.
MAX_STRETCH_S = 24.0
MAX_STRETCH_SAMPLES = 1 << 20


@lru_cache(maxsize=64)
def block_length(sample_rate_hz: float) -> int:
    """The length nearest to a second that is quick to transform."""
    octave = 1 << (int(sample_rate_hz).bit_length() - 3)
    return min((factor * octave for factor in (4, 5, 6, 8)), key=lambda length: abs(length - sample_rate_hz))


class Tape:
    """The latest samples of a stream. It is allocated once, and only the part in use is ever resident."""

    __slots__ = "_capacity", "_memory", "_needed_from", "data", "end", "start"

    def __init__(self, channels: int, capacity: int) -> None:
        # numpy would ask for huge pages, or take used ones from the heap. Both are resident whole.
        self._memory = memoryview(mmap.mmap(-1, 4 * channels * capacity, access=mmap.ACCESS_COPY))
        self.data: Floats = np.ndarray((channels, capacity), np.float32, self._memory)
        self.start = 0  # the position of column 0
        self.end = 0
        self._capacity, self._needed_from = capacity, 0

    def append(self, samples: NDArray[Any], scale: float = 1.0) -> None:
        """Takes (samples, channels)."""
        first = self._make_way()
        target = self.data[:, first : first + len(samples)]
        target[...] = samples.T
        if scale != 1.0:
            target *= scale
        self.end += len(samples)

    def adopt(self, form: Form, size: int) -> None:
        """Takes samples that lie in `spare` as they came."""
        if form.channels == 1 and form.floating and form.scale == 1:  # then they are in their place
            self.end += size // 4
        else:
            self.append(form.read(self.spare()[:size]), form.scale)

    def spare(self) -> memoryview:
        """From the first channel's end on. Only `spare_bytes` are free: the next channel follows them."""
        return self._memory[4 * self._make_way() :]

    @property
    def spare_bytes(self) -> int:
        return 4 * (self._capacity - (self.end - self._needed_from))

    def view(self, start: int, end: int) -> Floats:
        return self.data[:, start - self.start : end - self.start]

    def drop_before(self, position: int) -> None:
        """Views hold until more samples come."""
        self._needed_from = position

    def _make_way(self) -> int:
        """Drops what is no longer needed, and returns the end's column."""
        if self._needed_from > self.start:
            kept = self.view(self._needed_from, self.end)
            self.data[:, : kept.shape[1]], self.start = kept, self._needed_from
        return self.end - self.start


class Stream:
    def __init__(self, first: Packet, sample_rate_hz: float) -> None:
        form = first.form
        self.sample_rate_hz = sample_rate_hz  # the true one, which may differ from the frames'
        self.calibrated = form.calibrated
        self.from_start = first.first_sample == 0  # not what follows a gap
        self.block = block_length(form.sample_rate_hz)
        self.block_end = self.block // 2  # a short first block, for a first verdict after half a second
        self.max_stretch = min(MAX_STRETCH_SAMPLES, int(MAX_STRETCH_S * form.sample_rate_hz))
        self.tape = Tape(form.channels, self.max_stretch + 2 * self.block + WINDOW)
        self.speeds = Speeds()
        self._clock = (0, 0)  # a position and its Unix time

    def append(self, packet: Packet, skip: int) -> int:
        """Takes the frame's samples from `skip` on, as far as the block's end, and returns how many."""
        position = self.tape.end
        if packet.time_ns:
            self._clock = (position - skip, packet.time_ns)
        samples = packet.form.read(packet.payload)[skip : skip + self.block_end - position]
        self.tape.append(samples, packet.form.scale)
        return len(samples)

    def next_block(self, keep_from: int) -> None:
        """Makes room for another block. What lies before `keep_from` is no longer needed."""
        self.block_end += self.block // 2 if self.block_end < self.block else self.block
        keep_from = max(0, min(keep_from, self.tape.end - max(self.block, WINDOW)))
        self.tape.drop_before(keep_from)
        self.speeds.drop_before(keep_from)

    @property
    def block_complete(self) -> bool:
        return self.tape.end == self.block_end

    @property
    def latest_block(self) -> int:
        """Where the latest block starts. One that the stream's end cut short reaches back for its length."""
        return max(0, self.tape.end - self.block)

    @property
    def time_ns(self) -> int:
        """Unix time at the end of the tape, or 0."""
        position, time_ns = self._clock
        return time_ns and time_ns + round((self.tape.end - position) / self.sample_rate_hz * 1e9)
