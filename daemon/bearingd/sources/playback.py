"""Plays frames into a publisher at the pace of the signal's own time, or a multiple of it."""

import time
from collections.abc import Iterable, Iterator

from bearingd.core.frame import Frame
from bearingd.sources.publisher import Publisher
from bearingd.sources.simulator import Machine, Simulation

FRAME_S = 0.05  # of the wall clock: prompt, and few enough wake-ups for the daemon
# A daemon sheds what it can't analyse in time, and nothing flows back to say so. So a replay in a hurry
# weighs no more than this many live channels: a tenth of an x86 core, which leaves room on a slower one.
HURRY_CHANNELS = 100
CHANNEL_HZ = 12_000  # a faster channel costs the daemon more, but a slower one hardly less


def play(frames: Iterable[Frame], publisher: Publisher, speed: float = 1.0) -> float:
    """Sends each piece when its last sample is due, and returns the seconds of signal sent.

    A speed of 0 hurries, and so does a replay that has fallen behind. Gaps and restarts in `first_sample`
    reach the daemon as they are.
    """
    started_s, started_ns = time.monotonic(), time.time_ns()
    signal_s = sent_s = 0.0
    earliest_s = started_s
    for frame in frames:
        rate_hz = frame.sample_rate_hz
        if frame.first_sample < publisher.next_sample:
            publisher.restart()
        missing = frame.first_sample - publisher.next_sample
        publisher.skip(missing)
        gap_s = missing / rate_hz  # passes in the time stamps, but nobody wants to sit through it
        signal_s += gap_s
        fastest = max(1, speed, HURRY_CHANNELS / frame.samples.shape[1] / max(1, rate_hz / CHANNEL_HZ))
        step = max(1, round(min(FRAME_S * (speed or fastest) * rate_hz, len(frame.samples))))
        for start in range(0, len(frame.samples), step):
            piece = frame.samples[start : start + step]
            piece_s = len(piece) / rate_hz
            now_s = time.monotonic()
            earliest_s = max(earliest_s, now_s - FRAME_S) + piece_s / fastest
            due_s = max(earliest_s, started_s + (sent_s + piece_s) / (speed or fastest))
            if due_s > now_s:
                time.sleep(due_s - now_s)
            publisher.send(piece, rpm=frame.shaft_rpm, time_ns=started_ns + round(signal_s * 1e9))
            signal_s += piece_s
            sent_s += piece_s
    return sent_s


def simulate(machine: Machine, seed: int = 0) -> Iterator[Frame]:
    """A simulated machine's frames, without end."""
    simulation, first = Simulation(machine, seed), 0
    while True:
        samples = simulation.read(0.25).reshape(-1, 1)
        yield Frame("simulation", samples, machine.sample_rate_hz, 1.0, machine.rpm, first)
        first += len(samples)


def first_seconds(frames: Iterable[Frame], seconds: float) -> Iterator[Frame]:
    for frame in frames:
        wanted = round(seconds * frame.sample_rate_hz)
        if wanted < 1:
            return
        yield frame._replace(samples=frame.samples[:wanted])
        seconds -= len(frame.samples) / frame.sample_rate_hz
