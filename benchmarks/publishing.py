"""The CPU time of publishing three axes of int16 at 51.2 kHz, through each interface. Takes a minute."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from bearingd.sources.live.batcher import Batcher
from bearingd.sources.publisher import Publisher

RATE_HZ = 51_200
SIGNAL = np.random.default_rng(0).integers(-3000, 3000, (120 * RATE_HZ, 3), np.int16)
SINK = """
import zmq
socket = zmq.Context().socket(zmq.PULL)
print(socket.bind_to_random_port("tcp://127.0.0.1"), flush=True)
while True:
    socket.recv(copy=False)
"""


def command_s(endpoint, arguments, stdin=None):
    command = [sys.executable, "-m", "bearingd", "publish", *arguments.split(), "--to", endpoint]
    process = subprocess.Popen([*command, "--sensor", "a"], stdin=stdin, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime


def pipe_s(endpoint, size, seconds):
    def sensor():
        started = time.monotonic()
        for first in range(0, round(seconds * RATE_HZ), size):
            time.sleep(max(0, started + (first + size) / RATE_HZ - time.monotonic()))
            os.write(writing, SIGNAL[first : first + size])
        os.close(writing)

    reading, writing = os.pipe()
    threading.Thread(target=sensor).start()
    return command_s(endpoint, f"- --format s16_le --rate {RATE_HZ} --channels 3", reading)


def class_s(endpoint, size, batched):
    with Publisher(endpoint, "a", RATE_HZ, timeout_s=None) as publisher:
        started, batcher = time.process_time(), Batcher(publisher, backlog_s=1000)
        for first in range(0, len(SIGNAL), size):
            block = SIGNAL[first : first + size]
            batcher.add(block, (first + size) / RATE_HZ) if batched else publisher.send(block)
        batcher.finish()
    return time.process_time() - started


def report(name, cpu_s, signal_s):
    print(f"| {name} | {100 * cpu_s / signal_s:.2g} |", flush=True)


def main(endpoint, folder):
    print("| Interface | % of a core, in real time |\n|---|---|")
    soundfile.write(folder / "a.wav", SIGNAL, RATE_HZ)
    file_s = partial(command_s, endpoint)
    start_s = file_s(f"{folder}/a.wav --seconds 0.01")
    report("`publish` of a WAV file, `--speed 0`", file_s(f"{folder}/a.wav --speed 0") - start_s, 120)
    start_s = pipe_s(endpoint, 32, 0.01)
    for size in (32, 6400):
        report(f"`publish -`, writes of {size:,} samples", pipe_s(endpoint, size, 12) - start_s, 12)
    for name, batched in (("Publisher.send", False), ("Batcher.add", True)):
        for size in (32, 100_000):
            report(f"`{name}`, {size:,} samples a call", class_s(endpoint, size, batched), 120)


if __name__ == "__main__":
    sink = subprocess.Popen([sys.executable, "-c", SINK], stdout=subprocess.PIPE, text=True)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            main(f"tcp://127.0.0.1:{sink.stdout.readline().strip()}", Path(scratch))
    finally:
        sink.kill()
