"""`kill -9` at random moments, while alarms are raised and acknowledged, and while the daemon starts."""

import argparse
import random
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from itertools import islice

import zmq
from ledger import Ledger
from rig import ALARM_HOPS, BEARINGD, QUICK_ALARMS, Claims, DaemonProcess, Motor, where

from bearingd.errors import InputError
from bearingd.service.control import ask

FAULTY = 4  # new sensors in each round
CONFIG = f"{QUICK_ALARMS}baseline_hours = 0.003\n[sensors.sound]\n[captures]\nquota_mib = 1024"
START_SHARE = 0.25  # of the rounds, in which a daemon is also killed as it starts


def work(daemon: DaemonProcess, ledger: Ledger, number: int, kill_after_s: float | None) -> tuple[float, int]:
    """How long the round's alarms took, and how many of them were announced."""
    events, push, raised = daemon.subscribe("event/"), daemon.connect(), 0
    took_s = 0.0
    pumps = (Motor(f"pump-{number}-{n}", faulty=True) for n in range(FAULTY))
    killer, began = threading.Timer(kill_after_s or 0, daemon.process.kill), time.monotonic()
    if kill_after_s is not None:
        killer.start()
    # Each further pump follows the alarm before it, so that most kills fall amid the alarms.
    for motor in Motor("sound"), next(pumps):
        motor.send(push, ALARM_HOPS)
    while daemon.process.poll() is None and (kill_after_s is not None or raised < FAULTY):
        for _, event in events.messages(5):
            ledger.hear(event)
            if event["kind"] == "alarm_raised":
                raised, took_s = raised + 1, time.monotonic() - began
                for pump in islice(pumps, 1):
                    with suppress(zmq.Again):  # killed meanwhile
                        pump.send(push, ALARM_HOPS)
                with suppress(InputError):  # killed before it answered
                    ask(daemon.state_dir, {"command": "ack", "name": event["machine"]})
                    ledger.acknowledged.add(event["sensor"])
    daemon.process.kill()
    daemon.process.wait()
    for _, event in events.messages(50):
        ledger.hear(event)
    ledger.read_log(daemon.log)
    return took_s, raised


def run(claims: Claims, options: argparse.Namespace) -> None:
    rng, ledger, seeing, tracebacks = random.Random(options.seed), Ledger(), set(), 0
    span_s, midway, starts = None, 0, 0
    with tempfile.TemporaryDirectory() as name:
        # The first round runs to its end, and shows how long one takes. The last only checks.
        for number in range(options.rounds + 2):
            began = time.monotonic()
            with DaemonProcess("--state-dir", name, config=CONFIG) as daemon:
                start_s, scrape = time.monotonic() - began, daemon.scrape()
                if number:
                    ledger.audit(daemon)
                seeing |= where(scrape, "diagnosis", "healthy") | where(scrape, "signal_state", "ok")
                if number <= options.rounds:
                    took_s, raised = work(daemon, ledger, number, span_s and rng.uniform(0, 1.2 * span_s))
                    span_s, midway = took_s if raised == FAULTY else span_s, midway + (0 < raised < FAULTY)
                tracebacks += daemon.log.count("Traceback")
            if rng.random() < START_SHARE and number <= options.rounds:
                ports = "--http=127.0.0.1:0", "--input=tcp://127.0.0.1:0"
                command = [*BEARINGD, "run", *ports, f"--state-dir={name}"]
                with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                    time.sleep(rng.uniform(0.7, 1) * start_s)  # before that it only imports
                    process.kill()
                starts += 1
    kills = f"{options.rounds} kills, {midway} amid a round's alarms, and {starts} more while it started"
    claims.exact("it starts again each time", not tracebacks, f"{kills}; {tracebacks} tracebacks")
    ledger.claim(claims, "nothing that was announced is lost")
    claims.exact("no channel reads healthy or ok before its frames come", not seeing, f"{len(seeing)} did")


if __name__ == "__main__":
    Claims.judge(run, rounds=(100, 3))
