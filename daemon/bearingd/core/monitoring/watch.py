"""Follows one channel from stretch to stretch: its baseline, and which conditions have persisted on it."""

from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from bearingd.core.channel import RunningLevel
from bearingd.core.levels import MIN_LEVELS_S
from bearingd.core.monitoring.baseline import Baseline, profile_of
from bearingd.core.monitoring.belief import Belief
from bearingd.core.monitoring.latch import Latch
from bearingd.core.monitoring.records import AlarmLevel, Cause
from bearingd.core.reading import Stretch
from bearingd.core.settings import SensorSettings
from bearingd.core.vocabulary import FAULTS, Diagnosis

BURST_SHARE = 0.4  # of the persistence time, and the most for any stretch: so an alarm takes three
BASELINE_STRETCHES = 24  # the fewest that make a baseline
STEADY = 1.15  # the ratio of speeds within a stretch, past which its levels belong to no one speed
CHANGE_HYSTERESIS = 0.5  # of a score
ZONE_HYSTERESIS = 0.8  # of a limit
IMPACT_MEMORY = 4  # stretches

LEVELS = (AlarmLevel.WARNING, AlarmLevel.DANGER)


class Heard(NamedTuple):
    """A stretch, and the time that it stands for."""

    stretch: Stretch
    time_ns: int
    span_s: float  # its duration, or for a burst the time since the last
    burst: bool


def _latches(count: int) -> list[Latch]:
    return [Latch() for _ in range(count)]


@dataclass
class Watch:
    """All of it is saved, to outlive a restart."""

    sensor: str
    channel: str
    row: int  # the channel's index in its sensor
    machine: str
    running: RunningLevel = field(default_factory=RunningLevel)
    baseline: Baseline = field(default_factory=Baseline)
    belief: Belief = field(default_factory=Belief)
    layout: tuple[float, bool] | None = None  # the baseline's declared sample rate, and whether it is in g
    faults: list[Latch] = field(default_factory=lambda: _latches(len(FAULTS)))
    zone: list[Latch] = field(default_factory=lambda: _latches(len(LEVELS)))
    change: list[Latch] = field(default_factory=lambda: _latches(len(LEVELS)))
    first_start: Latch = field(default_factory=Latch)  # raised: the baseline is that of a standstill
    heard_ns: int = 0  # this and the rest are of the latest stretch
    diagnosis: Diagnosis = Diagnosis.UNKNOWN
    velocity_mm_s: float | None = None
    change_score: float | None = None
    impact_g: dict[Diagnosis, float] = field(default_factory=dict)  # smoothed, of the faults seen here

    def hear(self, heard: Heard, settings: SensorSettings, suspect: bool) -> bool:
        """Says whether the baseline learned from it. `suspect`: its machine has an alarm for damage."""
        stretch = heard.stretch
        rpm = stretch.speed.mean if stretch.speed else None
        share = BURST_SHARE
        if not heard.burst:
            share = min(share, heard.span_s / settings.alarm_after_s)
        self.heard_ns, self.diagnosis = heard.time_ns, stretch.verdict.diagnosis
        self._weigh_verdict(stretch, settings, share, rpm)
        if stretch.duration_s < MIN_LEVELS_S:
            return False
        self._weigh_velocity(stretch, settings, share, rpm)
        if stretch.speed and stretch.speed.fastest > STEADY * stretch.speed.slowest:
            return False
        lesson = min(1 / BASELINE_STRETCHES, heard.span_s / (3600 * settings.baseline_hours))
        if rpm and stretch.verdict.envelope:
            self.belief.learn(stretch.verdict.probabilities, rpm, lesson)
        profile = profile_of(stretch.levels)
        suspect = suspect or self.diagnosis in FAULTS
        started = not suspect and self.baseline.was_standstill(profile, stretch.levels[-1].calibrated)
        self.first_start.update(1 if started else -1, False, share, rpm)
        if started:
            return False
        self.change_score = score = self.baseline.score(profile, rpm)
        if score is not None:
            for level, latch in zip(LEVELS, self.change, strict=True):
                latch.update(1 if score >= level else -1, score < level - CHANGE_HYSTERESIS, share, rpm)
        if suspect or any(latch.raised or latch.progress for latch in self.faults):
            return False
        return self.baseline.learn(profile, rpm, lesson, score)

    def obsolete(self, layout: tuple[float, bool]) -> str:
        """Takes the layout of the next stretch, and says why the baseline is of no use for it, if so."""
        before, self.layout = self.layout, layout
        if before and (before[1] != layout[1] or abs(before[0] / layout[0] - 1) > 0.05):
            return "the sensor's sample rate or unit has changed"
        return "the machine stood still while it was learned" if self.first_start.raised else ""

    def level(self, cause: Cause) -> AlarmLevel:
        if cause is Cause.DIAGNOSIS:
            return AlarmLevel(any(latch.raised for latch in self.faults))
        warning, danger = self.zone if cause is Cause.ZONE else self.change
        return AlarmLevel(2 if danger.raised else warning.raised)

    @property
    def raised(self) -> list[bool]:
        return [latch.raised for latch in (*self.faults, *self.zone, *self.change)]

    def forget_levels(self) -> None:
        self.baseline, self.change_score, self.running.blocks = Baseline(), None, 0
        self.first_start, self.belief = Latch(), Belief()

    def forget(self) -> None:
        """Starts afresh, as after a repair."""
        self.forget_levels()
        self.faults, self.zone, self.change = map(_latches, (len(FAULTS), len(LEVELS), len(LEVELS)))
        self.diagnosis, self.impact_g = Diagnosis.UNKNOWN, {}

    def _weigh_verdict(
        self, stretch: Stretch, settings: SensorSettings, share: float, rpm: float | None
    ) -> None:
        verdict, kind = stretch.verdict, settings.model.spec.kind
        if not verdict.probabilities:
            return
        for fault, latch in zip(FAULTS, self.faults, strict=True):
            support = self.belief.support(fault, verdict.probabilities[fault], kind, rpm)
            if verdict.diagnosis not in FAULTS:
                support = min(support, 0.0)
            # Another fault, plainly seen where this one is not, is as good a proof as `healthy`.
            absent = verdict.diagnosis is not Diagnosis.UNKNOWN and verdict.probabilities[fault] < 0.5
            latch.update(support, absent, share, rpm)
            if not (latch.raised or latch.progress):
                self.impact_g.pop(fault, None)
            elif support > 0:
                # A window classifier has no envelope, so the loudest channel stands in for the nearest.
                envelope = verdict.envelope
                now_g = envelope.impact_g[fault] if envelope else median(b.rms_g for b in stretch.levels)
                before_g = self.impact_g.get(fault, now_g)
                self.impact_g[fault] = before_g + (now_g - before_g) / IMPACT_MEMORY

    def _weigh_velocity(
        self, stretch: Stretch, settings: SensorSettings, share: float, rpm: float | None
    ) -> None:
        limits = settings.zones_mm_s
        if limits is None:
            self.zone = _latches(len(LEVELS))  # a class that was configured once holds no alarm
        elif stretch.levels[-1].calibrated:
            self.velocity_mm_s = velocity = median(block.velocity_rms_mm_s for block in stretch.levels)
            for limit, latch in zip(limits[1:], self.zone, strict=True):
                latch.update(1 if velocity >= limit else -1, velocity < ZONE_HYSTERESIS * limit, share, rpm)
