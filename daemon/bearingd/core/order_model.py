"""Runs an order model over stretches of signal, where they allow a verdict."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from bearingd.core import envelope
from bearingd.core.bearing import Orders
from bearingd.core.doubts import only_knocks, only_tones, strange_order
from bearingd.core.evidence import Evidence, Subject, gather
from bearingd.core.explanation import explain
from bearingd.core.model import Model, OrderSpec
from bearingd.core.reading import Verdict
from bearingd.core.speed import SPEED_STEP, SpeedRecord
from bearingd.core.survey import survey, top_order
from bearingd.core.verdicts import from_faults, unknown
from bearingd.core.vocabulary import Diagnosis
from bearingd.core.windows import Floats

MIN_TURNS = 9.5  # fewer can't tell a fault's rhythm from the shaft's
MIN_SAMPLES = 512
MIN_RATE_HZ = 1400.0  # a nominal 1.6 kHz, from a slow oscillator
MIN_HARMONICS = 2.5  # of the fastest fault, within the sensor's bandwidth
HARMONICS_TO_CLEAR = 4.0  # a narrower band can show a gross fault, but its silence proves nothing
MAX_SPEED_RATIO = 3.0  # within one stretch
MAX_CYCLES = 40_000  # of the top order in one case, which bounds its memory. A motor gives 2,000
BATCH = 8  # each case holds its spectra until the model has run, and more would make that little quicker


class Case(NamedTuple):
    samples: Floats
    sample_rate_hz: float
    speed: SpeedRecord | None
    bearing: Orders | None

    @property
    def turns(self) -> float:
        assert self.speed
        return len(self.samples) / self.sample_rate_hz * self.speed.mean / 60

    @property
    def needs_more_turns(self) -> bool:
        if self.speed is None or self.bearing is None:
            return False
        return self.turns < MIN_TURNS or len(self.samples) < MIN_SAMPLES

    @property
    def harmonics(self) -> float:
        """How many of the fastest fault's fit in the sensor's bandwidth."""
        assert self.speed and self.bearing
        return self.sample_rate_hz / 2 / (max(self.bearing.strikes) * self.speed.mean / 60)

    @property
    def obstacle(self) -> str:
        """Why no model could judge it, if so."""
        if self.speed is None or self.bearing is None:
            missing = [
                name for name, given in (("speed", self.speed), ("bearing", self.bearing)) if given is None
            ]
            return f"no {' and no '.join(missing)} given"
        if self.turns < MIN_TURNS:
            return f"too few turns: {self.turns:.1f} of the shaft in one piece, where 10 are needed"
        if self.sample_rate_hz < MIN_RATE_HZ or self.harmonics < MIN_HARMONICS:
            return self.too_narrow
        if len(self.samples) < MIN_SAMPLES:
            return f"too few samples: {len(self.samples)} in one piece, where {MIN_SAMPLES} are needed"
        if self.speed.fastest > MAX_SPEED_RATIO * self.speed.slowest:
            return "the machine is starting or stopping"
        return ""

    @property
    def too_narrow(self) -> str:
        needed_hz = max(1600, math.ceil(self.sample_rate_hz * HARMONICS_TO_CLEAR / self.harmonics))
        return f"too little bandwidth: this bearing and speed need a sample rate of {needed_hz} Hz or more"

    def bounded(self) -> "Case":
        """Of a case with no obstacle, the end that holds MAX_CYCLES."""
        assert self.speed and self.bearing
        cycles_s = top_order(self.bearing) * self.speed.fastest / 60
        first = len(self.speed.rpm) - int(MAX_CYCLES / cycles_s * self.sample_rate_hz / SPEED_STEP)
        if first <= 0:
            return self
        speed = SpeedRecord.of(self.speed.rpm[first:])
        return self._replace(samples=self.samples[first * SPEED_STEP :], speed=speed)

    def analyse(self) -> Subject:
        """For a case with no obstacle."""
        samples, rate_hz, speed, bearing = self
        assert speed and bearing
        spectra = envelope.analyse(samples, rate_hz, speed, top_order(bearing))
        return Subject(spectra, survey(spectra, bearing), speed.mean, rate_hz)


def judge(model: Model, spec: OrderSpec, cases: list[Case]) -> list[Verdict]:
    obstacles = [case.obstacle for case in cases]
    clear = [case.bounded() for case, obstacle in zip(cases, obstacles, strict=True) if not obstacle]
    batch = min(BATCH, spec.max_batch)
    verdicts = (
        verdict
        for first in range(0, len(clear), batch)
        for verdict in _judge_batch(model, spec, clear[first : first + batch])
    )
    return [unknown(obstacle) if obstacle else next(verdicts) for obstacle in obstacles]


def _judge_batch(model: Model, spec: OrderSpec, cases: list[Case]) -> Iterator[Verdict]:
    subjects = [case.analyse() for case in cases]
    found = gather(subjects)
    probabilities = model.infer(found.features)
    for index, explained in enumerate(explain(subjects, found, probabilities)):
        if only_tones(subjects[index].spectra):
            yield unknown("the signal is pure tones, with none of a machine's noise")
            continue
        verdict = from_faults(spec, probabilities[index].tolist(), explained)
        doubt = _doubt(verdict, cases[index], subjects[index], found, index)
        yield replace(verdict, diagnosis=Diagnosis.UNKNOWN, reason=doubt) if doubt else verdict


def _doubt(verdict: Verdict, case: Case, subject: Subject, found: Evidence, index: int) -> str:
    """Why the model's diagnosis can't be taken at its word, if so."""
    assert case.bearing
    diagnosis, probability = verdict.diagnosis, max(verdict.probabilities.values(), default=0.0)
    if diagnosis is Diagnosis.ROLLING_ELEMENT and only_knocks(
        subject.spectra, found, index, case.bearing, probability
    ):
        return "knocks without a rhythm can't be told from rolling element damage"
    if diagnosis is not Diagnosis.HEALTHY:
        return ""
    if case.harmonics < HARMONICS_TO_CLEAR:
        return case.too_narrow
    if order := strange_order(subject, case.bearing):
        return (
            f"strong impacts at order {order:.2f} fit no fault of this bearing: check the speed and bearing"
        )
    return ""
