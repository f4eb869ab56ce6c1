"""Gives any bytes to a pipeline, as one message or as a short history, and raises if a promise is broken.

A history's step is a raw message, a frame built from its bytes, a pause, a reload, a restart or a command.
Blind mutation would hardly ever build the seconds of signal that reach the models and the alarms.
"""

import json
import math
import random
import struct
import zlib
from collections import Counter
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from rig import signal

from bearingd.core.bearing import Orders
from bearingd.core.frame import ENCODINGS, HEADER, Frame, FrameError, decode, encode
from bearingd.core.pipeline import Pipeline
from bearingd.core.reading import Reading
from bearingd.core.settings import ChannelSettings, Limits, SensorSettings
from bearingd.core.vocabulary import Diagnosis, SignalState
from bearingd.errors import InputError
from bearingd.models import load_model
from bearingd.service.board import Board

# A history's steps, and the values that its built frames hold in all. Seconds of signal cost many times what
# a header does, and the fuzzer would breed only those. So a checksum, which it can't steer, allows them.
MAX_STEPS, MAX_VALUES = 12, 1 << 17
USUAL_STEPS, USUAL_VALUES = 2, 1 << 12
LONG_ONE_IN = 32
MAX_INPUT_BYTES = 300
SENSORS = ("a", "b", "dead")  # the last sends only constant samples
RATES_HZ = (12_000, 12_000, 12_000, 3200, 1600, 25_600, 1e6, 100)
SCALES = (1e-3, math.nan, 1.0, -1.0, 1e-20, 1e9)
SPEEDS_RPM = (1780, 1780, 1780, math.nan, 0, 475, 1, 60_000, 1e6)
PAUSES_S = (0.01, 0.3, 4, 30, 600, 1e7)
WALL_NS = 1_700_000_000 * 10**9

reached: Counter[str] = Counter()  # what the histories came to, which shows that they go deep


@cache
def settings() -> list[SensorSettings]:
    universal, compact, bearing = (
        load_model("universal"),
        load_model("compact"),
        Orders(3.585, 5.415, 2.357, 0.398),
    )
    quick: dict[str, Any] = {"alarm_after_s": 0.1, "baseline_hours": 1e-4, "zone_limits_mm_s": (0.1, 1, 10)}
    return [
        SensorSettings(universal, bearing, **quick),
        SensorSettings(compact, **quick),
        SensorSettings(universal, bearing, rpm=1780, machine="one", burst_period_s=600, **quick),
        SensorSettings(
            universal, channels=(ChannelSettings("x", bearing), ChannelSettings("y", machine="other"))
        ),
    ]


@cache
def waveforms() -> list[np.ndarray]:
    sound, worn = (signal(faulty)[:MAX_VALUES, 0].astype(np.float32) for faulty in (False, True))
    ticks = np.arange(MAX_VALUES)
    shapes = [
        worn,
        sound,
        worn.clip(-40, 40),
        1000 * np.sin(ticks / 7),
        30_000 * (ticks % 997 == 0),
        ticks % 2,
    ]
    return [shape.astype(np.float32) for shape in shapes]


class Script:
    """Bytes read as choices. Past their end every choice is the first."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def take(self, count: int) -> bytes:
        taken, self.data = self.data[:count], self.data[count:]
        return taken

    def byte(self) -> int:
        return int.from_bytes(self.take(1))

    def pick(self, usual: Any, code: str = "") -> Any:
        """One of the usual values or, with a struct code, now and then any that fits the field."""
        choice = self.byte()
        if code and choice >= 224:
            size = struct.calcsize(code)
            return struct.unpack(code, self.take(size).ljust(size, b"\0"))[0]
        return usual[choice % len(usual)]


class History:
    def __init__(self, script: Script, values: int) -> None:
        self.script, self.now, self.values = script, 0.0, values
        self.positions = dict.fromkeys(SENSORS, 0)
        self.headers: dict[str, tuple[Any, ...]] = {}
        self.settings = script.pick(settings())
        self.limits = script.pick([Limits(), Limits(), Limits(max_channels=3, max_backlog_bytes=20_000)])
        self.pipeline, self.messages = Pipeline(lambda _: self.settings, self.limits), 0

    def raw(self) -> None:
        self.message(self.script.take(self.script.byte()))

    def message(self, message: bytes) -> None:
        with suppress(FrameError):
            frame = decode(message)
            assert message.endswith(frame.samples.tobytes()) and len(encode(frame)) == len(message)
            reached["decoded"] += 1
            if frame.sensor == "dead":
                return
        self._receive(message)

    def frame(self) -> None:
        pick, sensor = self.script.pick, self.script.pick(SENSORS)
        if sensor not in self.headers or pick([False, False, False, True]):
            layout = pick([1, 2, 3]), pick([1, 1, 1, 2, 3, 16])
            self.headers[sensor] = *layout, pick(RATES_HZ, "f"), pick(SCALES, "f"), pick(SPEEDS_RPM, "f")
        encoding, channels, rate_hz, scale, rpm = self.headers[sensor]
        count = min(pick([1024, 1, 7, 2048, 5000, 13_000, 50_000]), self.values // channels)
        count = min(count, 2048) if abs(rate_hz) < 1000 else count  # every second of signal is a step
        self.values -= count * channels
        samples = pick(waveforms())[: count * channels] * np.float32(pick([1, 1, 1, 1e-30, 1e12], "f"))
        if sensor == "dead":
            samples = np.full_like(samples, samples[:1].sum())
        elif count and pick([False, False, True]):
            samples[pick([0], "H") % len(samples)] = pick([math.nan, 1e18, 0], "f")
        position = self.positions[sensor]
        first = pick([position] * 5 + [0, position + 1, 2**64 - 1], "Q") % 2**64
        true_ns = WALL_NS + first % 2**32 * 10**9 // 12_000
        time_ns = pick([0, true_ns, true_ns, 1, 2**63 - 1], "q")
        header = HEADER.pack(1, encoding, channels, pick([0] * 7 + [1]), rate_hz, scale, rpm, first, time_ns)
        self.positions[sensor] = first + count
        self._receive(b"%s\0%s%s" % (sensor.encode(), header, samples.astype(ENCODINGS[encoding]).tobytes()))

    def pause(self) -> None:
        self._analyse(self.script.pick(PAUSES_S))

    def reload(self) -> None:
        chosen = self.script.pick(settings())
        with suppress(InputError):  # too many channels
            self.pipeline.reconfigure(lambda _: chosen, self.limits, SENSORS[: self.script.pick([0, 1, 2])])
            self.settings = chosen

    def restart(self) -> None:
        saved = json.loads(json.dumps(self.pipeline.monitor.snapshot(), allow_nan=False))
        alarms, chosen = self.pipeline.monitor.alarms, self.settings
        self.pipeline, self.messages = Pipeline(lambda _: chosen, self.limits), 0
        self.pipeline.restore(saved)
        assert len(self.pipeline.monitor.alarms) == len(alarms)

    def command(self) -> None:
        monitor = self.pipeline.monitor
        with suppress(InputError):  # no such machine, or no alarm
            action = self.script.pick([monitor.acknowledge, monitor.reset_baseline, monitor.unshelve])
            action(monitor.machine_of(self.script.pick(SENSORS)), WALL_NS)

    def end(self) -> None:
        pipeline, board = self.pipeline, Board(self.pipeline, lambda: True)
        self._analyse(0)
        json.dumps(list(board.results()), allow_nan=False)
        for _ in range(2):
            self._analyse(1e9)
        assert pipeline.frames + sum(pipeline.rejected.values()) == self.messages
        assert pipeline.backlog_bytes == 0
        assert all(result["signal_state"] == SignalState.STALE for result in board.results())
        self.restart()

    def _receive(self, message: bytes) -> None:
        self.messages += 1
        for error in self.pipeline.receive([message], self.now):
            reached[error.reason] += 1
        if self.pipeline.sensors and self.script.pick([True, True, False]):
            self._analyse(0)

    def _analyse(self, after_s: float) -> None:
        self.now += after_s
        for _ in range(MAX_VALUES):
            for reading in self.pipeline.step(self.now, WALL_NS):
                _check(reading)
            for event in self.pipeline.events:
                json.dumps(event.as_json(), allow_nan=False)
                reached[event.kind] += 1
            if not self.pipeline.busy:
                return
        raise AssertionError("the pipeline is busy for ever")


def _check(reading: Reading) -> None:
    diagnosis = reading.verdict.diagnosis
    assert reading.state is SignalState.OK or diagnosis is Diagnosis.UNKNOWN, reading
    assert reading.sensor != "dead" or diagnosis is Diagnosis.UNKNOWN, reading
    assert all(0 <= share <= 1 for share in reading.verdict.probabilities.values()), reading
    reached[diagnosis if reading.state is SignalState.OK else reading.state] += 1


def play_history(data: bytes) -> None:
    long = zlib.crc32(data) % LONG_ONE_IN == 0
    history = History(script := Script(data), MAX_VALUES if long else USUAL_VALUES)
    steps = [history.frame] * 5 + [
        history.raw,
        history.pause,
        history.reload,
        history.restart,
        history.command,
    ]
    for _ in range(MAX_STEPS if long else USUAL_STEPS):
        if script.data:
            with np.errstate(all="ignore"):
                script.pick(steps)()
    history.end()


def play_message(data: bytes) -> None:
    history = History(Script(bytes([len(data) % 256])), 0)
    history.message(data)
    if history.pipeline.sensors:
        history.end()
    assert history.pipeline.frames + sum(history.pipeline.rejected.values()) == history.messages


def messages(seed: int, count: int) -> list[bytes]:
    """Sound frames, each with one byte changed, and some cut short."""
    rng, inputs = random.Random(seed), []
    for _ in range(count):
        samples = signal(True, rng.choice([1, 3]))[:16].astype(rng.choice(list(ENCODINGS.values())))
        message = bytearray(encode(Frame("a", samples, rng.choice([100, 12_000]), 1e-3, 1780)))
        message[rng.randrange(len(message))] = rng.choice([0, 127, 255, rng.randrange(256)])
        inputs.append(bytes(message[: rng.choice([None, None, None, 20, -1])]))
    return inputs


def histories(seed: int, count: int) -> list[bytes]:
    """A plain faulty stream, one long enough for an alarm, some raw frames, and random bytes."""
    rng = random.Random(seed)
    long_frame = [6, *[0] * 7]
    alarming = bytes([0, 0, 0, 0, 0, 0, 3, 0, 0, *long_frame, *[0, 0, 0, *long_frame] * 2])
    inputs = [bytes(MAX_INPUT_BYTES), alarming]
    inputs += [bytes([0, 0, 5, len(it)]) + it for it in messages(seed, count // 10)]
    return inputs + [rng.randbytes(rng.randrange(MAX_INPUT_BYTES)) for _ in range(count - len(inputs))]


TARGETS = {"messages": (play_message, messages), "histories": (play_history, histories)}
