"""One trial: a contender in a process of its own, which this one feeds over loopback TCP in real time."""

import itertools
import math
import re
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zmq

from bearingd.core.frame import Frame, encode
from bearingd.core.stream import block_length
from bearingd.core.vocabulary import FAULTS
from bearingd.core.windows import HOP, WINDOW, Floats
from bearingd.keys import make_key_files, secure_client
from bearingd.sources.simulator import Simulation, example_machine
from daemon_process import DaemonProcess, eventually, fetch

SIGNAL_S = 20
G_PER_COUNT = 0.001
STRETCH_BLOCKS = 4
MACHINES = list(itertools.product((1480.0, 1780.0), (None, *FAULTS)))
BURST_CONFIG = """
[defaults]
burst_period_s = 600
machine_class = "small"
"""
CURVE_CONFIG = """
[[inputs]]
bind = "tcp://127.0.0.1:0"
key = "{folder}/daemon.key"
clients = [{{ key = "{folder}/logger.pub", sensors = ["motor-*"] }}]
"""


class Load(NamedTuple):
    channels: int
    rate_hz: int = 12_000
    frame_samples: int = HOP
    axes: int = 1
    int16: bool = False
    spread: bool = False  # evenly over a frame's time; otherwise back to back, as from a data logger
    staggered: bool = False  # the sensors started at different times, so their stretches end apart
    tachometer: bool = False  # each frame states another speed
    curve: bool = False
    scraped: bool = False  # once a second while it is measured, and a subscriber times the results

    @property
    def frame_s(self) -> float:
        return self.frame_samples / self.rate_hz


class Contender(NamedTuple):
    name: str
    command: tuple[str, ...]
    windows_metric: str
    # By default to just before the second stretch closes: the early looks are over, the tapes have been
    # written once, and nothing is waiting.
    warm_up_blocks: float = 2 * STRETCH_BLOCKS - 0.25


class Result(NamedTuple):
    cpu_us: float  # for a window
    peak_mib: float
    latency_p99_ms: float  # from sending the frame that completes a block, to its result at a subscriber
    kept_up: bool


@cache
def signals(rate_hz: int) -> list[Floats]:
    return [
        Simulation(example_machine(fault, sample_rate_hz=rate_hz, rpm=rpm), seed).read(SIGNAL_S)
        for seed, (rpm, fault) in enumerate(MACHINES)
    ]


class Logger:
    """Simulated motors, healthy and faulty. No two sensors state the same speed."""

    def __init__(self, socket: zmq.Socket[bytes], load: Load) -> None:
        self._socket, self._load, self._sensors = socket, load, range(load.channels // load.axes)
        self._signals = [
            np.column_stack([np.roll(signal, 5000 * axis) for axis in range(load.axes)])
            for signal in signals(load.rate_hz)
        ]
        if load.int16:
            self._signals = [(signal / G_PER_COUNT).astype(np.int16) for signal in self._signals]
        self._sent = 0  # samples of each channel
        self._start_ns = time.time_ns()
        self.sent_at: dict[tuple[str, int], float] = {}  # by sensor and the frame's number, if it is scraped

    def send(self, blocks: float) -> float:
        """Returns when the next frame would be due, with the number of windows sent."""
        load, start = self._load, time.monotonic()
        frames = math.ceil(blocks * block_length(load.rate_hz) / load.frame_samples)
        for frame in range(frames):
            for sensor, message in enumerate(self.messages()):
                if load.spread or not sensor:
                    _sleep_until(start + (frame + sensor / len(self._sensors)) * load.frame_s)
                if load.scraped:
                    self.sent_at[f"motor-{sensor}", self._sent // load.frame_samples] = time.monotonic()
                self._socket.send(message)
            self._sent += load.frame_samples
        _sleep_until(start + frames * load.frame_s)
        return frames * load.frame_samples / HOP * len(self._sensors) * load.axes

    def messages(self) -> list[bytes]:
        """Each sensor's next frame."""
        return [encode(self._frame(sensor)) for sensor in self._sensors]

    def latency_s(self, result: dict[str, Any], came_at: float) -> float:
        """Its time is that of the end of its block, to the millisecond."""
        load, sensor = self._load, result["sensor"]
        end_s = datetime.fromisoformat(result["time"]).timestamp() - self._start_ns / 1e9
        last = end_s * load.rate_hz - self._lead(int(sensor.removeprefix("motor-"))) - 0.002 * load.rate_hz
        return came_at - self.sent_at[sensor, max(0, int(last // load.frame_samples))]

    def _lead(self, sensor: int) -> int:
        """The samples that its first frame has more."""
        return 29 * sensor % 48 * HOP if self._load.staggered else 0

    def _frame(self, sensor: int) -> Frame:
        load, machine, lead = self._load, sensor % len(MACHINES), self._lead(sensor)
        signal, position = self._signals[machine], self._sent and self._sent + lead
        count = load.frame_samples + (0 if self._sent else lead)
        first = (position + 37 * sensor) % (len(signal) - count)
        wobble = 2e-4 * math.sin(position) if load.tachometer else 0
        return Frame(
            f"motor-{sensor}",
            signal[first : first + count],
            load.rate_hz,
            G_PER_COUNT if load.int16 else 1.0,
            MACHINES[machine][0] * (0.99 + 0.02 * sensor / len(self._sensors) + wobble),
            position,
            self._start_ns + round(position / load.rate_hz * 1e9),
        )


def _sleep_until(moment: float) -> None:
    if (wait_s := moment - time.monotonic()) > 0:
        time.sleep(wait_s)


def family(pid: int) -> list[int]:
    """A process and all that descend from it."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has ended since
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    pids = [pid]
    for member in pids:
        pids += [child for child, parent in parents.items() if parent == member]
    return pids


def cpu_s(pids: list[int]) -> float:
    """Of all their threads, in nanosecond steps: the id is that of Linux's clock_getcpuclockid(pid)."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def peak_mib(pids: list[int]) -> float:
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))) / 1024


def _runnable(pids: list[int]) -> bool:
    """Whether the main thread of any of them is running, or could be."""
    return any("State:\tR" in Path(f"/proc/{pid}/status").read_text() for pid in pids)


def settled_cpu_s(pids: list[int]) -> float:
    """Once they have worked off what they were sent. Quick if they have, so that no stream seems to pause."""

    def idle() -> float | None:
        before = cpu_s(pids)
        time.sleep(0.04)
        # On a busy machine, a process that still has work may only be waiting for a core.
        return after if (after := cpu_s(pids)) - before < 0.002 and not _runnable(pids) else None

    return eventually(idle, timeout_s=120, period_s=0)


def start(contender: Contender, load: Load, folder: Path) -> tuple[DaemonProcess, zmq.Socket[bytes]]:
    config = None
    if load.curve:
        for name in "daemon", "logger":
            if not (folder / f"{name}.key").exists():
                make_key_files(folder / name)
        config = CURVE_CONFIG.format(folder=folder)
    daemon = DaemonProcess(command=contender.command, config=config)
    socket = daemon.socket()
    if load.curve:
        secure_client(socket, folder / "logger.key", str(folder / "daemon.pub"))
    socket.connect(daemon.inputs[0])
    return daemon, socket


def measure(contender: Contender, load: Load, stretches: int, folder: Path) -> Result:
    """Over whole stretches, so that the span holds the default model's work in its true proportion."""
    signals(load.rate_hz)
    daemon, socket = start(contender, load, folder)
    with daemon:
        logger, done = Logger(socket, load), threading.Event()
        latencies_s: list[float] = []
        results = daemon.subscribe("result/motor-") if load.scraped else None

        def scrape_every_second() -> None:
            while load.scraped and not done.is_set():
                fetch(f"{daemon.url}/metrics")
                done.wait(1)

        def time_results() -> None:
            while results and not done.is_set():
                for _, result in results.messages(100):
                    latencies_s.append(logger.latency_s(result, time.monotonic()))

        warm_up = logger.send(contender.warm_up_blocks)
        pids = family(daemon.process.pid)
        start_s = settled_cpu_s(pids)
        for _ in results.messages(0) if results else ():  # those of the warm-up
            pass
        with ThreadPoolExecutor() as pool:
            watchers = pool.submit(scrape_every_second), pool.submit(time_results)
            try:
                windows = logger.send(stretches * STRETCH_BLOCKS)
                spent_s = settled_cpu_s(pids) - start_s
            finally:
                done.set()
        for watcher in watchers:
            watcher.result()
        last = daemon.scrape()
        # The daemon counts windows at the end of each block.
        uncounted = load.channels * (block_length(load.rate_hz) + WINDOW) / HOP
        complete = last.total(contender.windows_metric) >= warm_up + windows - uncounted
        kept_up = complete and not last.total("bearingd_samples_lost_total")
        p99_ms = 1000 * float(np.quantile(latencies_s, 0.99)) if results else math.nan
        return Result(spent_s / windows * 1e6, peak_mib(pids), p99_ms, kept_up)


def measure_pages(contender: Contender, channels: int, paths: Sequence[str]) -> dict[str, tuple[float, int]]:
    """CPU seconds and characters of a fresh answer, once each of so many burst sensors has its verdict."""
    with DaemonProcess(command=contender.command, config=BURST_CONFIG) as daemon:
        socket, pids = daemon.connect(), family(daemon.process.pid)
        for sensor, message in enumerate(Logger(socket, Load(channels, frame_samples=12_000)).messages()):
            socket.send(message)
            if sensor % 50 == 49:  # all at once, some would be shed
                settled_cpu_s(pids)
        daemon.scrape_when(lambda scrape: scrape.total("bearingd_signal_state", state="ok") == channels)
        time.sleep(5)  # until the bursts are known to be over

        def answer(path: str) -> tuple[float, int]:
            time.sleep(1)  # within a second, an answer may be shared
            start_s = settled_cpu_s(pids)
            size = len(fetch(daemon.url + path))
            return cpu_s(pids) - start_s, size

        return {path: sorted(answer(path) for _ in range(3))[1] for path in paths}
