"""Three times the load that the daemon can carry: from a crowd of sensors, and from a single one."""

import argparse
import math
import os
import socket
import tempfile
import time
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import pairwise

import zmq
from rig import (
    DEFAULTS,
    HOP_S,
    Claims,
    DaemonProcess,
    Feeder,
    Motor,
    Patient,
    Scrape,
    Vitals,
    caught_up,
    repeating,
    total,
    where,
)

from bearingd.bench import cpu_s
from bearingd.service.crew import Crew

FACTOR = 3
MAX_CROWD = 1000  # if that many live sensors are too few, they send faster than life
BYSTANDERS = 8
FRESH_S = RECOVERY_S = 5.0
WATCHDOG_S = 4  # the unit allows 30
FLAT_MIB = 16
SHORT_LOAD = 1000.0  # windows a second


def capacity(model: str) -> float:
    """Windows a second, with a core to itself, and in frames of one hop as the load has them."""
    with DaemonProcess("--model", model, config=DEFAULTS) as daemon:
        push, motors = daemon.connect(), [Motor(f"motor-{n}", n % 2 == 0) for n in range(32)]
        marks: list[float] = []
        while len(marks) < 3 or marks[-1] - marks[0] < 1:
            for _ in range(48):
                for motor in motors:
                    push.send(motor.message())
            caught_up(daemon, 48 * len(motors) * (len(marks) + 1))
            marks.append(cpu_s(daemon.process.pid))
    return 48 * len(motors) * (len(marks) - 1) / (marks[-1] - marks[0])


def core_share() -> float:
    """What a busy process gets here and now: one, unless other programs want the cores."""
    began_s, end = time.thread_time(), time.monotonic() + 2
    while time.monotonic() < end:
        pass
    return (time.thread_time() - began_s) / 2


class Watched(ExitStack):
    """A daemon under a stand-in for systemd, with live bystanders whose results' ages are noted."""

    def __init__(self, model: str) -> None:
        super().__init__()
        self.fed_at: list[float] = []
        self.results: list[tuple[float, float]] = []  # when each came, and how old its signal was
        self.memory: list[float] = []
        address = f"{self.enter_context(tempfile.TemporaryDirectory())}/notify"
        self._systemd = self.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self._systemd.bind(address)
        env = os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": str(WATCHDOG_S * 10**6)}
        self.daemon = self.enter_context(Patient("--model", model, config=DEFAULTS, env=env))
        self._results = self.daemon.subscribe("result/bystander")
        motors = [Motor(f"bystander-{n}") for n in range(BYSTANDERS)]
        for motor in motors:
            motor.start_ns = time.time_ns()
        self.bystanders = {motor.sensor for motor in motors}
        self.enter_context(Feeder(self.daemon, motors))
        self.enter_context(repeating(self._look, 0.05))

    def _look(self) -> None:
        now = time.monotonic()
        with suppress(BlockingIOError):
            while True:
                self.fed_at += [now] * (b"WATCHDOG=1" in self._systemd.recv(4096, socket.MSG_DONTWAIT))
        with suppress(zmq.ZMQError):
            for _, result in self._results.messages(0):
                self.results.append((now, time.time() - datetime.fromisoformat(result["time"]).timestamp()))
        self.memory.append(Vitals.of(self.daemon).memory_mib)


def shed(scrape: Scrape, sensors: set[str]) -> float:
    return sum(s.value for s in scrape.find("bearingd_samples_shed_total") if s.labels["sensor"] in sensors)


def trial(claims: Claims, model: str, windows_per_s: float, crowd: int, seconds: int) -> None:
    name = f"{model}, {'one sensor' if crowd == 1 else f'{crowd} sensors'}"
    motors = [Motor(f"motor-{n}", n % 2 == 0) for n in range(crowd)]
    with Watched(model) as watched:
        daemon = watched.daemon
        daemon.scrape_when(lambda scrape: where(scrape, "signal_state", "ok") >= watched.bystanders)
        began, before = time.monotonic(), len(watched.memory)
        with Feeder(daemon, motors, windows_per_s * HOP_S / crowd, hops=16 if crowd == 1 else 1) as feeder:
            time.sleep(seconds / 2)
            halfway, middle = len(watched.memory), daemon.scrape()
            time.sleep(seconds / 2)
            last = daemon.scrape()
        ended, after = time.monotonic(), len(watched.memory)

        def recovered(scrape: Scrape) -> bool:
            """Nothing waits, and the bystanders' results are as prompt as ever."""
            came, age_s = watched.results[-1]
            calm = total(scrape, "backlog_bytes") < 1 << 18 and came > ended and age_s < 1
            return calm and where(scrape, "signal_state", "ok") >= watched.bystanders

        final = daemon.scrape_when(recovered)
        recovery_s = time.monotonic() - ended
        claims.survived(daemon, f"{name}: the daemon runs on")
    offered = feeder.sent_hops / (ended - began)
    share = total(final, "samples_shed_total") / 1024 / feeder.sent_hops
    claims.measured(
        f"{name}: it takes in all that is offered, and counts what it sheds",
        offered > 0.9 * windows_per_s and share > 0,
        f"{offered:,.0f} windows a second of {windows_per_s:,.0f}, {100 * share:.0f} % shed",
    )
    first, second = max(watched.memory[before:halfway]), max(watched.memory[halfway:after])
    figures = (
        f"{watched.memory[before]:.0f} MiB before, {first:.0f} in the first half, {second:.0f} in the second"
    )
    claims.measured(f"{name}: memory stays bounded", second <= 1.05 * first + FLAT_MIB, figures)
    # A result that never comes is as bad as one that comes late.
    results = [(came, age_s) for came, age_s in watched.results if came > began]
    oldest_s = max(age_s + later - came for (came, age_s), (later, _) in pairwise(results))
    figures = f"a live sensor's newest result was {oldest_s:.1f} s old at most"
    claims.measured(f"{name}: results stay fresh", oldest_s <= FRESH_S, figures)
    silence_s = max(later - fed for fed, later in pairwise([*watched.fed_at, ended + recovery_s]))
    claims.measured(
        f"{name}: the watchdog is fed", silence_s < WATCHDOG_S, f"every {silence_s:.1f} s at least"
    )
    if crowd == 1:
        lost = shed(final, watched.bystanders)
        claims.measured(
            f"{name}: the others lose nothing", not lost, f"{lost:.0f} of their samples were shed"
        )
    else:
        counts = [
            {s.labels["sensor"]: s.value for s in it.find("bearingd_windows_total")} for it in (middle, last)
        ]
        gains = [counts[1].get(motor.sensor, 0) - counts[0].get(motor.sensor, 0) for motor in motors]
        seeing = len(where(last, "signal_state", "ok") - watched.bystanders)
        figures = f"{min(gains):.0f} to {max(gains):.0f} windows each in the second half; {seeing} read ok"
        claims.measured(f"{name}: none is starved", min(gains) > 0, figures)
    healthy = where(middle, "diagnosis", "healthy") | where(last, "diagnosis", "healthy")
    missed = [motor for motor in motors if motor.faulty and motor.sensor in healthy]
    claims.exact(f"{name}: no damaged motor reads healthy", not missed, f"{len(missed)} did")
    claims.measured(f"{name}: it recovers", recovery_s <= RECOVERY_S, f"in {recovery_s:.1f} s")


def run(claims: Claims, options: argparse.Namespace) -> None:
    for model in ["cnn"] if options.short else ["universal", "cnn"]:  # a cheap model and a dear one
        load = SHORT_LOAD
        if not options.short:
            windows_per_s, share = capacity(model), core_share()
            print(
                f"{model}: {windows_per_s:,.0f} windows a second of CPU, and {share:.0%} of a core to be had"
            )
            # A dear model runs on every core. The cheap one's flood takes a core to send.
            load = FACTOR * windows_per_s * share * (Crew().count if model == "cnn" else 1)
        for crowd in [1] if options.short else [min(MAX_CROWD, math.ceil(load * HOP_S)), 1]:
            trial(claims, model, load, crowd, options.seconds)


if __name__ == "__main__":
    Claims.judge(run, seconds=(60, 2))
