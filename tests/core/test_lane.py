"""A lane is only a short cut: messages give what the same frames give without one."""

import math
from dataclasses import replace

import numpy as np
import pytest

from bearingd.core.frame import Frame, FrameError, decode, encode
from bearingd.core.lane import Lane
from bearingd.core.pipeline import Pipeline
from bearingd.core.settings import Limits
from core.bench import RATE_HZ, START_NS, TONE_MODEL, Bench

MAX_FRAME_BYTES = 6000


def history(seed):
    """Messages, each with a wait after it. Most carry a stream on, and a few do all that breaks one."""
    rng, first, count = np.random.default_rng(seed), 0, 100
    dtype, channels, scale, rpm = "f4", 1, 1.0, 1500.0
    for _ in range(1500):
        dice = rng.integers(400)
        if dice == 0:
            dtype, channels = rng.choice(["i2", "i4", "f4"]), int(rng.choice([1, 3]))
        if dice == 1:
            scale = rng.choice([1.0, 0.01, math.nan])
        if dice == 2:
            first = int(rng.choice([0, first + 1, first // 2]))
        if 10 <= dice < 30:
            rpm = rng.choice([1500, -1480, math.nan])
        if 30 <= dice < 60:
            count = int(rng.integers(1, 400))
        samples = rng.normal(0, 100, (2000 if dice == 3 else count, channels)).astype(dtype)
        if dice == 4 and dtype == "f4":
            samples[-1, -1] = rng.choice([math.nan, math.inf, 1e30])
        time_ns = START_NS + round(first / RATE_HZ * (1e9 if seed % 3 else 1.03e9))  # a slow oscillator
        frame = Frame("pump", samples, RATE_HZ, scale, 1e7 if dice == 5 else rpm, first, time_ns, dice == 6)
        message = encode(frame)
        cut = {7: 1, 8: samples.nbytes, 9: samples.nbytes + 1}.get(dice, 0)
        yield message[: len(message) - cut], {60: 1.0, 61: 5.0}.get(dice, len(samples) / RATE_HZ)
        if dice not in (3, 4, 5) or rng.random() < 0.5:  # or it tries again
            first += len(samples)


def without_lanes(pipeline, messages, now):
    for message in messages:
        try:
            pipeline.submit(decode(message, MAX_FRAME_BYTES), now)
        except FrameError as error:
            yield error


def outcome(seed, receive):
    bench, readings, refused = Bench(limits=Limits(max_frame_bytes=MAX_FRAME_BYTES), rpm=900), [], []
    for other in range(seed % 2 * 40):  # in a larger plant, a lane takes several windows
        bench.pipeline.expect(str(other))
    messages, tapped, rng = [], [], np.random.default_rng(seed)
    for message, wait_s in history(seed):
        messages.append(message)
        if rng.random() < 0.5:
            continue
        refused += map(str, receive(bench.pipeline, messages, bench.now))
        messages = []
        for seconds in wait_s, 0:
            for reading in bench.pipeline.step(bench.now):
                samples = reading.stretch and reading.stretch.samples.tobytes()
                time_ns = seed % 3 and round(reading.time_ns, -4)  # a lane's is counted on at the stated rate
                readings.append((*reading[:6], time_ns, samples))
            bench.now += seconds
        dice = rng.integers(100)
        if dice == 0:
            bench.settings = replace(bench.settings, model=replace(TONE_MODEL), rpm=rng.choice([900, 950]))
            bench.pipeline.reconfigure(lambda _: bench.settings, bench.limits, list(bench.pipeline.sensors))
        if dice < 10:
            bench.pipeline.taps = {"pump": lambda frame: tapped.append(encode(frame))} if dice == 1 else {}
    pump = bench.pipeline.sensors["pump"]
    counts = bench.pipeline.frames, pump.gaps, pump.restarts, pump.samples_lost, pump.measured_rate_hz
    return readings, refused, tapped, counts


@pytest.mark.parametrize("seed", range(10))
def test_messages_give_the_same_with_lanes_as_without(seed, monkeypatch):
    taken, take = [], Lane.take
    monkeypatch.setattr(Lane, "take", lambda *given: taken.append(take(*given)) or taken[-1])
    with_lanes = outcome(seed, Pipeline.receive)
    assert sum(taken) > 500 and not all(taken)
    taken.clear()
    assert outcome(seed, without_lanes) == with_lanes and not taken


def test_a_frame_that_is_sent_again_after_it_was_refused_is_not_lost():
    bench = Bench()
    samples = bench.signal().astype(np.float32)[:300, None]
    bench.send(samples[:100])
    bench.step()
    # The first is refused for its speed, and closes the lane that was found for both.
    frames = (Frame("pump", samples[100:200], RATE_HZ, 1.0, rpm, 100) for rpm in (1e7, 900))
    assert len(bench.pipeline.receive([*map(encode, frames)], bench.now)) == 1
    bench.send(samples[200:], first_sample=200)
    bench.step()
    pump = bench.pipeline.sensors["pump"]
    assert not pump.gaps and np.array_equal(pump.stream.tape.view(0, 300), samples.T)


def test_the_frames_of_many_slow_channels_stay_clear_of_a_long_stretch(universal):
    """A block of them all takes more than the room that is left after the first channel's samples."""
    bench, stretches = Bench(universal, rpm=30), []
    samples = bench.rng.normal(size=(26_000, 16)).astype(np.float32)
    for frame in np.split(samples, 520):
        bench.send(frame, rate_hz=1000)
        while bench.pipeline.busy:
            stretches += [it.stretch.samples.copy() for it in bench.pipeline.step(0.0) if it.stretch]
    assert np.array_equal(stretches, samples[:24_576].T)
