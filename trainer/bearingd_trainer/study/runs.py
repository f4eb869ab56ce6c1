"""A run, which is one test of one training, and what it depends on."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bearingd_trainer.datasets.source import Source
from bearingd_trainer.recipe import Job
from bearingd_trainer.shrinking import Shrinking
from bearingd_trainer.study.recordings import SHIPPED, Need, digest, other_rig, pretraining_records

# What a study may list beside the protocols.
ATTENTION = "attention"
COSTS = "costs"  # of the file: size, latency, operators, the daemon's memory
STEP = "training-step"
LONG_STEP = "long-window"  # a training step on windows twice as long
TIMED = (COSTS, STEP, LONG_STEP)

Place = tuple[str, tuple[Need, ...]]


@dataclass(frozen=True)
class Pretraining:
    manifest: Path
    recordings: int  # at most, of each label
    epochs: int


@dataclass(frozen=True)
class Training:
    job: Job | None  # None for `universal`, which is tested as shipped
    fold: str
    source: Source
    fraction: float = 1.0  # of each recording's training part
    pretraining: Pretraining | None = None

    @property
    def seed(self) -> int:
        return self.job.seed if self.job else 0

    @property
    def records(self) -> Need:
        return Need(Source.records, (self.source,))

    @property
    def parent_records(self) -> Need | None:
        before = self.pretraining
        return Need(pretraining_records, (before.manifest, before.recordings)) if before else None

    @cached_property
    def identity(self) -> str:
        """Free of folders, and of defaults, so that a new option leaves the old results valid."""
        job, before = self.job and self.job.model_dump(mode="json", exclude_defaults=True), self.pretraining
        parent = before and (before.manifest.name, before.recordings, before.epochs)
        recordings = self.source.path.name if self.source.kind == "manifest" else self.source.kind
        return json.dumps([job, self.fold, recordings, float(self.fraction), parent], sort_keys=True)


@dataclass(frozen=True)
class Run:
    title: str  # for people
    training: Training
    test: str  # a protocol, or a measurement
    form: Shrinking
    rig: Path | None = None  # the manifest that `unseen-rig` tests on

    @property
    def rig_recordings(self) -> Need | None:
        return Need(other_rig, (self.rig,)) if self.rig else None

    @property
    def needs(self) -> tuple[Need, ...]:
        shipped = None if self.training.job else SHIPPED
        needs = self.training.records, self.training.parent_records, self.rig_recordings, shipped
        return tuple(need for need in needs if need)

    @cached_property
    def key(self) -> str:
        """All that its result depends on but the data, which a report has to do without."""
        return digest(
            [json.dumps([self.training.identity, self.test, self.form, self.rig and self.rig.name])]
        )

    @property
    def place(self) -> Place:
        """Two studies may each have a manifest of one name, and then a key alone is not enough."""
        return self.key, self.needs


@dataclass(frozen=True)
class Task:
    """The runs that one training serves."""

    runs: list[Run]

    @property
    def needs(self) -> list[Need]:
        return list(dict.fromkeys(need for run in self.runs for need in run.needs))

    @property
    def timed(self) -> bool:
        return any(run.test in TIMED for run in self.runs)


def tasks_of(runs: list[Run]) -> list[Task]:
    """Seed by seed, so that a study that is cut short has something of everything. Timings come last."""
    tasks: dict[object, Task] = {}
    for run in sorted(runs, key=lambda run: (run.test in TIMED, run.training.seed)):
        training = run.training
        tasks.setdefault((training.identity, training.source, training.pretraining), Task([])).runs.append(
            run
        )
    return list(tasks.values())
