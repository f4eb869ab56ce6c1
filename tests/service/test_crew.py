"""The other cores: when they are used, and that they change no result."""

from contextlib import closing

import numpy as np
import pytest

from bearingd.core.hands import ALONE
from bearingd.models import load_model
from bearingd.service.crew import BEHIND_S, STAY_S, Crew
from bearingd.sources.simulator import Simulation, example_machine
from core.bench import Bench


@pytest.fixture
def crew(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(3))
    with closing(Crew()) as crew:
        yield crew


def test_it_works_only_after_a_long_spell_without_a_break_and_for_a_while_then(crew):
    spells = [(True, 0), (True, BEHIND_S), (False, 2), (True, 3), (True, 3 + BEHIND_S)]
    assert all(crew.hands(*spell) is ALONE for spell in spells)
    assert crew.hands(True, 5) is crew.hands(False, 4 + STAY_S) is crew
    assert crew.hands(False, 6 + STAY_S) is ALONE


def test_a_failure_reaches_the_caller_and_numpy_stays_as_quiet_as_it_was_told(crew):
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        crew.map(np.log, [1.0, 0.0])


@pytest.mark.parametrize("name", ["wdcnn", "transformer"])
def test_the_results_are_those_of_one_core(crew, name):
    machine = example_machine("outer_race")
    signals = [Simulation(machine, seed).read(4.2) for seed in range(10)]

    def readings(hands):
        bench, found = Bench(load_model(name), bearing=machine.bearing, rpm=1780), []
        for sensor, samples in enumerate(signals):
            bench.send(samples, str(sensor), 12_000)
        while bench.pipeline.busy:
            found += bench.pipeline.step(0.0, hands=hands)
        return found

    alone = readings(ALONE)
    assert sum(bool(reading.stretch) for reading in alone) == len(signals)
    for one, other in zip(readings(crew), alone, strict=True):
        assert (one.sensor, one.levels, one.verdict.diagnosis) == (
            other.sensor,
            other.levels,
            other.verdict.diagnosis,
        )
        assert one.verdict.probabilities == pytest.approx(other.verdict.probabilities, abs=1e-5)
