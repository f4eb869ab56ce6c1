from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from bearingd.core.frame import FrameError
from bearingd.core.replay import diagnose, frames_of
from bearingd.core.settings import Limits
from bearingd.core.vocabulary import Diagnosis
from bearingd.models import load_model
from bearingd.sources.simulator import Simulation, example_machine
from core.bench import RATE_HZ, Bench

# By sensor: its rate, and the fault on each channel. The classifiers resample two of them.
PLANT = {
    "a": (12000, [None]),
    "b": (12000, [Diagnosis.INNER_RACE, None]),
    "c": (6400, [Diagnosis.OUTER_RACE]),
    "d": (25600, [Diagnosis.ROLLING_ELEMENT]),
}


@cache
def recording(sensor):
    rate_hz, faults = PLANT[sensor]
    machines = [example_machine(fault, sample_rate_hz=rate_hz) for fault in faults]
    return np.stack([Simulation(machine, ord(sensor)).read(9.7) for machine in machines], axis=1)


@cache
def results(model, seed=None):
    """Each channel's readings by position. With a seed: random frames, order, steps and pauses."""
    bench = Bench(load_model(model), bearing=example_machine().bearing, rpm=1780)
    rng, rests = np.random.default_rng(seed), {sensor: recording(sensor) for sensor in PLANT}
    while rests:
        sensor = next(iter(rests)) if seed is None else rng.choice(list(rests))
        count = 10**6 if seed is None else int(2 ** rng.uniform(0, 15))
        rest, rate_hz = rests.pop(sensor), PLANT[sensor][0]
        sent = len(recording(sensor)) - len(rest)
        bench.send(rest[:count], str(sensor), rate_hz, time_ns=10**18 + round(sent / rate_hz * 1e9))
        if count < len(rest):
            rests[sensor] = rest[count:]
        if seed is None or rng.random() < 0.3:
            bench.step()
    bench.step()
    for sensor in PLANT:
        bench.pipeline.end(sensor)
    bench.step()
    by_channel = defaultdict(list)
    for reading in bench.readings:
        by_channel[reading.sensor, reading.channel].append(reading)
    return by_channel, {name: sensor.windows for name, sensor in bench.pipeline.sensors.items()}


def assert_same(readings, expected):
    assert len(readings) == len(expected)
    for one, other in zip(readings, expected, strict=True):
        assert (one.state, one.verdict.diagnosis) == (other.state, other.verdict.diagnosis)
        assert one.verdict.probabilities == pytest.approx(other.verdict.probabilities, abs=1e-4)
        assert one.levels[:4] == pytest.approx(other.levels[:4], rel=1e-4)
        assert one.time_ns == pytest.approx(other.time_ns, abs=10)
        assert bool(one.stretch) == bool(other.stretch)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", ["compact", "universal"])
def test_results_are_the_same_under_any_framing_and_interleaving(model, seed):
    (readings, windows), (expected, expected_windows) = results(model, seed), results(model)
    assert windows == expected_windows
    assert len(expected) == 5
    for channel in expected:
        assert expected[channel][-1].verdict.probabilities
        assert_same(readings[channel], expected[channel])


@pytest.mark.parametrize("model", ["compact", "universal"])
def test_the_early_look_at_a_pause_leaves_no_trace(model):
    def run(pause_s):
        bench = Bench(load_model(model), bearing=example_machine().bearing, rpm=1780)
        by_signal, by_pause = [], []
        for first in range(0, 70_000, 5000):
            bench.send(recording("b")[first : first + 5000], rate_hz=12000)
            for readings, wait_s in (by_signal, 0), (by_pause, pause_s):
                bench.readings = readings
                bench.wait(wait_s)
        return by_signal, by_pause

    readings, looks = run(1.5)
    assert any(look.verdict.probabilities for look in looks)
    assert_same(readings, run(0)[0])


def test_gaps_and_restarts_are_counted_and_no_window_spans_one():
    bench = Bench()
    for first, overrun in (0, False), (3000, False), (6500, False), (9500, True), (0, False):
        bench.send(bench.signal()[:3000], first_sample=first, overrun=overrun)
    bench.step()
    sensor = bench.pipeline.sensors["pump"]
    assert (sensor.gaps, sensor.restarts, sensor.samples_lost) == (2, 1, 500)
    assert sensor.windows == 4 + 1 + 1 + 1


def analysed(bench, sensor):
    bench.step()
    bench.pipeline.end(sensor)
    bench.step()
    return sum(len(r.stretch.samples) for r in bench.readings if r.stretch and r.sensor == sensor)


def test_overload_sheds_the_oldest_of_the_greediest_and_accounts_for_every_sample():
    bench = Bench(limits=Limits(max_backlog_bytes=300_000))
    bench.send(bench.signal(4), "calm")
    for frame in range(20):
        bench.send(bench.signal(4, "healthy" if frame < 19 else "outer_race"), "flood")
        assert bench.pipeline.backlog_bytes <= 300_000
    flood, calm = bench.pipeline.sensors["flood"], bench.pipeline.sensors["calm"]
    assert analysed(bench, "flood") + flood.samples_shed == 80 * RATE_HZ
    assert flood.samples_lost == flood.samples_shed >= 64 * RATE_HZ
    assert bench.channel("flood").reading.verdict.diagnosis == "outer_race"
    assert (analysed(bench, "calm"), calm.samples_lost, bench.pipeline.backlog_bytes) == (4 * RATE_HZ, 0, 0)


def test_frames_that_waited_too_long_are_shed():
    bench = Bench()
    for sensor, seconds in ("dead", 14), ("burst", 0):
        bench.send(bench.signal(4), sensor)
        bench.send(bench.signal(4), sensor)
        bench.now += seconds
    for _ in range(3):
        bench.send(bench.signal(4), "live")
        bench.now += 3
    assert [analysed(bench, sensor) / RATE_HZ for sensor in ("burst", "live", "dead")] == [8, 4, 0]
    assert [sensor.samples_shed / RATE_HZ for sensor in bench.pipeline.sensors.values()] == [8, 0, 8]


def test_a_sensor_past_the_limit_is_refused_and_leaves_nothing_behind():
    bench = Bench(limits=Limits(max_channels=2))
    bench.send(np.ones((10, 2)))
    for sensor, channels in ("more", 1), ("pump", 3):
        with pytest.raises(FrameError, match="limit of 2 channels"):
            bench.send(np.ones((10, channels)), sensor)
    bench.step()
    assert bench.pipeline.rejected["too_many_sensors"] == 2
    assert list(bench.monitor.watches) == [("pump", "0"), ("pump", "1")]


def test_a_sensor_that_died_during_a_restart_is_stale_until_it_is_retired():
    bench = Bench(baseline_hours=100 / 3600)
    bench.run(110)
    bench.run(8, sensor="a trial")
    bench.restart()
    assert (list(bench.pipeline.sensors), bench.channel().reading.state) == (["pump"], "stale")
    bench.monitor.reset_baseline("pump", bench.wall_ns)
    bench.restart()
    assert not bench.pipeline.sensors


@pytest.mark.parametrize("seconds", [1, 2, 2.01, 3, 5.01, 6, 6.5, 7])
@pytest.mark.parametrize("loud", [0, -1])
def test_no_second_of_a_recording_counts_twice(seconds, loud):
    bench = Bench()
    samples = bench.signal(seconds)
    samples[:RATE_HZ] *= 4
    samples = samples[::-1] if loud else samples
    (reading,) = diagnose(frames_of(samples, RATE_HZ, 1.0), bench.settings)
    judged = samples[: 4 * RATE_HZ] if 4 < seconds < 5.2 else samples  # so short a rest is left out
    # A last block that reaches back stands for its new part alone, which is right only on the whole.
    assert reading.levels.rms_g == pytest.approx(judged.std(), rel=0.1 if seconds % 1 else 0.001)


def test_a_plant_that_falls_silent_at_once_is_dealt_with_in_small_steps_and_is_stale_when_they_end():
    bench = Bench(load_model("universal"))
    for number in range(200):
        bench.send(bench.signal(2.5), str(number))
    bench.step()
    for now, state in (2.0, "ok"), (30.0, "stale"):
        steps = [bench.pipeline.step(now)]
        while bench.pipeline.busy:
            steps.append(bench.pipeline.step(now))
        judged = [sum(reading.state == "ok" for reading in readings) for readings in steps]
        assert sum(judged) == 200 and max(judged) <= 64
        assert {bench.channel(sensor).reading.state for sensor in bench.pipeline.sensors} == {state}


def test_what_is_left_of_a_flood_is_gone_three_seconds_after_it():
    bench = Bench()
    for tick in range(80):  # each step takes one block, and the flood brings five
        if tick < 50:
            bench.send(bench.signal(5))
        bench.pipeline.step(bench.now)
        bench.now += 0.101
    assert not bench.pipeline.backlog_bytes


@pytest.mark.parametrize(("period_s", "whole"), [(600, True), (None, False)])
def test_a_burst_that_comes_as_it_is_sampled_may_wait_for_its_turn(period_s, whole):
    bench = Bench(burst_period_s=period_s)
    for _ in range(8):  # the rest of the plant has woken too, and holds up the analysis
        bench.send(bench.signal(1))
        bench.now += 1
    assert (analysed(bench, "pump") == 8 * RATE_HZ) == whole
    assert (bench.pipeline.sensors["pump"].samples_lost == 0) == whole


@pytest.mark.parametrize("frame", [300, 1024, 5000])
def test_windows_that_gather_in_a_large_plant_give_the_same_results_and_none_is_left(frame):
    def run(others):
        bench = Bench(load_model("compact"))
        for number in range(others):
            bench.pipeline.expect(str(number))
        for first in range(0, 70_000, frame):
            bench.send(recording("b")[first : first + frame], rate_hz=12000)
            bench.step()
        bench.wait(1.5)
        pump = bench.pipeline.sensors["pump"]
        return bench.readings, pump.windows, pump.class_probabilities()[0]

    (readings, windows, classes), (expected, expected_windows, expected_classes) = run(60), run(0)
    assert_same(readings, expected)
    assert windows == expected_windows and classes == pytest.approx(expected_classes, abs=1e-4)


def test_a_large_plant_may_wait_two_seconds_for_its_turn_and_lose_nothing():
    bench = Bench()
    samples = bench.signal(6)  # as many bytes as two seconds at 12 kHz
    for sensor in range(500):
        bench.send(samples, str(sensor))
    assert bench.pipeline.backlog_bytes > 32 << 20
    assert not any(sensor.samples_lost for sensor in bench.pipeline.sensors.values())


@pytest.mark.parametrize(("wait_s", "looks"), [(0, 4), (0.5, 2)])
def test_blocks_that_were_kept_waiting_get_one_early_look_and_the_same_stretch(wait_s, looks):
    universal, calls = load_model("universal"), []
    model = replace(universal, infer=lambda batch: calls.append(batch) or universal.infer(batch))
    bench = Bench(model, bearing=example_machine().bearing, rpm=1780)
    bench.send(recording("a")[:49_152], rate_hz=12000)
    bench.now += wait_s
    while bench.pipeline.backlog_bytes:
        bench.readings += bench.pipeline.step(bench.now)
    expected = next(reading for reading in results("universal")[0]["a", "0"] if reading.stretch)
    assert len(calls) == looks and all(reading.state == "ok" for reading in bench.readings)
    assert bench.readings[-1].verdict.probabilities == pytest.approx(expected.verdict.probabilities, abs=1e-4)
