"""The front end on signals of known modulation, and the shipped model on simulated machines."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from bearingd.core import order_model
from bearingd.core.bearing import Orders
from bearingd.core.envelope import analyse
from bearingd.core.frame import Frame
from bearingd.core.replay import diagnose, frames_of
from bearingd.core.settings import SensorSettings
from bearingd.core.speed import SpeedRecord
from bearingd.core.vocabulary import FAULTS
from bearingd.sources.simulator import Defect, Rattle, Simulation, example_machine

BEARING = example_machine().bearing


@pytest.fixture
def judge(universal):
    def judge(machine, seconds=4.0, speed=1.0, scale=1.0, bearing=BEARING):
        samples = Simulation(machine, seed=1).read(seconds) * scale
        frames = frames_of(samples, machine.sample_rate_hz, rpm=machine.rpm * speed)
        (reading,) = diagnose(frames, SensorSettings(universal, bearing))
        return reading.verdict

    return judge


@pytest.mark.parametrize("rate_hz", [3200, 12000, 25600, 97656])
@pytest.mark.parametrize("ramp", [0.0, 0.1])
def test_a_modulation_shows_at_its_order_with_its_depth(rate_hz, ramp):
    time_s = np.arange(4 * rate_hz) / rate_hz
    turns = 25 * (time_s + ramp * time_s**2 / 2)
    noise = np.random.default_rng(0).standard_normal(len(time_s))
    samples = (noise * (1 + 0.4 * np.cos(2 * np.pi * 3.6 * turns))).astype(np.float32)
    rpm = (1500 * (1 + ramp * time_s[::128])).astype(np.float32)
    spectra = analyse(samples, rate_hz, SpeedRecord.of(rpm), top_order=12)
    whole_band = np.sqrt(spectra.depth[-3])
    assert whole_band.argmax() * spectra.order_step == pytest.approx(3.6, abs=0.01)
    assert whole_band.max() == pytest.approx(0.4, rel=0.2)  # some is lost at the edges of the band's tiles
    assert spectra.rms == pytest.approx(samples.std(), rel=0.03)


@pytest.mark.parametrize("fault", [None, *FAULTS])
@pytest.mark.parametrize(
    ("rate_hz", "rpm", "seconds"),
    [(1600, 900, 8), (6400, 120, 24), (12000, 1780, 1), (25600, 6000, 1), (100_000, 1480, 2)],
)
def test_it_is_right_across_rates_and_speeds(judge, fault, rate_hz, rpm, seconds):
    machine = example_machine(fault, sample_rate_hz=rate_hz, rpm=rpm)
    machine = replace(machine, defects=tuple(replace(d, severity_db=10) for d in machine.defects))
    assert judge(machine, seconds).diagnosis == (fault or "healthy")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("speed", [0.97, 1.03])
def test_a_nameplate_speed_is_refined_and_the_lines_are_found(judge, fault, speed):
    verdict = judge(example_machine(fault), speed=speed)
    assert verdict.diagnosis == fault
    assert verdict.envelope.rpm == pytest.approx(1780, rel=0.003)
    first = next(line for line in verdict.envelope.lines if line[:3] == (fault, 1, 0))
    assert first.order == pytest.approx(BEARING.strikes[FAULTS.index(fault)], rel=0.005)


@pytest.mark.parametrize("speed", np.linspace(0.96, 1.04, 9))
def test_a_fault_does_not_pass_for_the_shaft(judge, speed):
    """With the speed 4 % high, the harmonics of this BPFO fit every third one of a shaft 4 % faster still."""
    bearing = Orders(3.245, 4.755, 2.55, 0.406)
    verdict = judge(example_machine(FAULTS[1], bearing=bearing), speed=speed, bearing=bearing)
    assert verdict.diagnosis == "outer_race"


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_changes_only_the_impacts_size(judge, scale):
    machine = example_machine(FAULTS[0])
    plain, scaled = judge(machine), judge(machine, scale=scale)
    assert scaled.probabilities == pytest.approx(plain.probabilities, abs=1e-4)
    assert scaled.envelope.impact_g[FAULTS[0]] == pytest.approx(
        scale * plain.envelope.impact_g[FAULTS[0]], 1e-3
    )


def test_it_follows_a_speed_that_changes_with_every_frame(universal):
    simulation = Simulation(example_machine(FAULTS[0], rpm=1200, ramp=0.15))
    frames = []
    for first in range(0, 48000, 1200):
        samples = simulation.read(0.1)[:, None]
        frames.append(Frame("motor", samples, 12000.0, 1.0, float(simulation.rpm.mean()), first))
    (reading,) = diagnose(frames, SensorSettings(universal, BEARING))
    assert reading.verdict.diagnosis == "inner_race"


@pytest.mark.parametrize("order", [0.5, 1, 2])
def test_looseness_is_no_bearing_fault(judge, order):
    machine = example_machine()
    assert judge(replace(machine, rattles=(Rattle(6, machine.background, order),))).diagnosis == "healthy"


def test_two_faults_at_once_both_show(judge):
    defects = tuple(example_machine(fault).defects[0] for fault in FAULTS[:2])
    probabilities = judge(example_machine(defects=defects)).probabilities
    assert [probabilities[fault] > 0.5 for fault in FAULTS] == [True, True, False]


def test_the_wrong_bearing_never_makes_gross_damage_healthy(judge):
    other = Orders(6.6, 8.4, 4.1, 0.44)
    verdict = judge(example_machine(defects=(Defect(FAULTS[1], 20, bearing=other),)), seconds=8)
    assert verdict.diagnosis == "unknown"
    assert "order 6.60" in verdict.reason


@pytest.mark.parametrize(
    ("machine", "options", "reason"),
    [
        ({"rpm": 300}, {"seconds": 1}, "too few turns"),
        ({"sample_rate_hz": 100}, {}, "too little bandwidth"),
        ({"sample_rate_hz": 800}, {}, "too little bandwidth"),
        ({"sample_rate_hz": 1600, "rpm": 3000}, {"seconds": 8}, "too little bandwidth"),
        ({}, {"bearing": None}, "no bearing"),
        ({}, {"speed": np.nan}, "no speed"),
    ],
)
def test_what_could_hide_a_fault_gives_unknown_with_the_reason(judge, machine, options, reason):
    verdict = judge(example_machine(**machine), **options)
    assert verdict.diagnosis == "unknown"
    assert reason in verdict.reason


def verdict_of(universal, samples, rate_hz, rpm):
    (reading,) = diagnose(frames_of(samples, rate_hz, rpm=rpm), SensorSettings(universal, BEARING))
    return reading.verdict


@pytest.mark.parametrize(("rate_hz", "rpm"), [(3200, 1500), (12000, 1797), (25600, 3000)])
@pytest.mark.parametrize("order", [1, BEARING.bpfo, BEARING.bpfi, 44.1])
@pytest.mark.parametrize("rounding", [np.float32, np.round])
def test_a_pure_tone_is_no_machine(universal, rate_hz, rpm, order, rounding):
    tone = 16000 * np.sin(2 * np.pi * order * rpm / 60 * np.arange(2 * rate_hz) / rate_hz)
    verdict = verdict_of(universal, rounding(tone), rate_hz, rpm)
    assert verdict.diagnosis == "unknown"
    assert "pure tones" in verdict.reason


def test_a_machine_resampled_to_a_far_higher_rate_is_still_judged(universal):
    samples = Simulation(example_machine(FAULTS[1], sample_rate_hz=6400), seed=1).read(2)
    resampled = np.fft.irfft(np.fft.rfft(samples.astype(float)), 10 * len(samples))
    assert verdict_of(universal, resampled, 64000, 1780).diagnosis == "outer_race"


@pytest.mark.parametrize("rate_hz", [3200, 12000])
@pytest.mark.parametrize("strength", [30, 100, 1000])
def test_a_lone_knock_is_no_fault(universal, rate_hz, strength):
    samples = np.random.default_rng(0).standard_normal(2 * rate_hz)
    ringing = np.arange(100)
    samples[rate_hz : rate_hz + 100] += strength * np.exp(-ringing / 20) * np.sin(1.5 * ringing)
    assert verdict_of(universal, samples, rate_hz, 1500).diagnosis not in FAULTS


@pytest.mark.parametrize("seed", range(30))
def test_knocks_are_no_ball_fault(universal, seed):
    machine = example_machine(knocks=(2 + seed / 3, 0))
    frames = frames_of(Simulation(machine, seed).read(2), machine.sample_rate_hz, rpm=machine.rpm)
    (reading,) = diagnose(frames, SensorSettings(universal, BEARING))
    assert reading.verdict.diagnosis in ("healthy", "unknown")


@pytest.mark.parametrize("fault", FAULTS[:2])
@pytest.mark.parametrize("speed", [0.85, 1.08, 1.12])
def test_clear_damage_at_a_wrong_speed_is_not_healthy(judge, fault, speed):
    """Unless its line then lies on a whole order, where it is the same as the passing of blades."""
    assert judge(example_machine(fault), speed=speed).diagnosis != "healthy"


@pytest.mark.parametrize("rpm", [60_000, 1_000_000])
def test_the_fastest_shaft_is_judged_in_bounded_memory(universal, rpm):
    time_s = np.arange(1 << 21) / 1e6
    loudness = 1 + 3 * np.cos(np.pi * BEARING.bpfo * rpm / 60 * time_s) ** 8
    samples = (np.random.default_rng(0).standard_normal(len(time_s)) * loudness).astype(np.float32)
    case = order_model.Case(samples, 1e6, SpeedRecord.steady(rpm, len(samples)), BEARING)
    tracemalloc.start()
    try:
        (verdict,) = order_model.judge(universal, universal.spec, [case])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert verdict.diagnosis == "outer_race"
    assert peak_bytes < 64 << 20
