"""What the pipeline finds out about a channel."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bearingd.core.speed import SpeedRecord
from bearingd.core.vocabulary import Diagnosis, SignalState
from bearingd.core.windows import Floats

STANDARD_GRAVITY = 9.80665


class Levels(NamedTuple):
    """Of one block, less its mean. In g and mm/s if `calibrated`; otherwise only ratios mean anything."""

    rms_g: float
    peak_g: float
    kurtosis: float  # 3 for Gaussian noise
    velocity_rms_mm_s: float  # from 10 Hz to 1000 Hz or the sensor's own limit
    calibrated: bool
    floors_g: tuple[float, ...] = ()  # between the tones of each top octave, as the RMS of such white noise

    @property
    def crest_factor(self) -> float:
        return self.peak_g / self.rms_g if self.rms_g else 0.0


class Line(NamedTuple):
    """A line found in the envelope spectrum where a fault would put one."""

    fault: Diagnosis
    harmonic: int
    sideband: int  # 0: the harmonic itself
    order: float
    strength_db: float  # above the floor around it


@dataclass(frozen=True)
class Envelope:
    """The evidence behind an order model's verdict, in the band where it is clearest."""

    rpm: float  # refined from the shaft's own lines; the orders here are multiples of it
    turns: float
    band_hz: tuple[float, float]
    order_step: float
    depth: Floats  # the envelope spectrum as depth of modulation; element i lies at order i * order_step
    fault_orders: Mapping[Diagnosis, float]  # where each fault's first harmonic fits best, slip included
    lines: tuple[Line, ...]
    impact_g: Mapping[Diagnosis, float]  # RMS acceleration that repeats at each fault's order


@dataclass(frozen=True)
class Verdict:
    diagnosis: Diagnosis
    reason: str = ""  # why it is `unknown`
    probabilities: Mapping[Diagnosis, float] = field(default_factory=dict)  # of FAULTS, if a model judged
    classes: Mapping[str, float] = field(default_factory=dict)  # a window classifier's own labels
    envelope: Envelope | None = None


@dataclass(frozen=True)
class Stretch:
    """Some seconds of sound signal, or one burst. Stretches don't overlap: each is fresh evidence."""

    samples: Floats  # in g if calibrated; a view that holds until the pipeline's next frame or step
    sample_rate_hz: float
    speed: SpeedRecord | None
    levels: tuple[Levels, ...]  # of its blocks
    verdict: Verdict
    burst: bool  # it is all that a stream gave before it ended
    weights: tuple[int, ...]  # of its blocks: the samples that each stands for, since some overlap

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate_hz


class Reading(NamedTuple):
    """A channel's condition after a block of about a second, or after a change of state."""

    sensor: str
    channel: str
    state: SignalState
    verdict: Verdict  # the latest; `unknown` in every state but `ok`
    levels: Levels | None = None
    rpm: float | None = None
    time_ns: int = 0  # Unix time at the end of the block, by the frames' own times; 0: they carry none
    stretch: Stretch | None = None  # set on the reading that completes one
