"""An order model and its baselines, answering side by side. No signal is analysed twice."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bearingd.core.model import Model
from bearingd.core.replay import diagnose, frames_of
from bearingd.core.settings import SensorSettings
from bearingd.core.vocabulary import FAULTS, Diagnosis
from bearingd.errors import InputError
from bearingd.sources.manifest import read_manifest
from bearingd_trainer.datasets.signals import Signal, load_signals
from bearingd_trainer.datasets.source import RIGS, Source
from bearingd_trainer.evaluate.baselines import THRESHOLD, Array, Forest, describe

RULE, FOREST = "envelope rule", "random forest"

Report = Callable[[str, float], None]


class Answer(NamedTuple):
    diagnosis: Diagnosis
    scores: Array  # of FAULTS: the higher, the likelier


class Panel:
    def __init__(self, model: Model, source: Source, baselines: bool, seed: int, report: Report) -> None:
        self.model, self.baselines = model, baselines
        self._source, self._seed, self._report = source, seed, report
        self.rig, self.describe = cache(self._rig), cache(describe)
        self._by_model, self._forest_without = cache(self._diagnose), cache(self._train_forest)

    def answers(self, signals: Sequence[Signal], forest: bool = True) -> dict[str, list[Answer]]:
        """By judge, in the order of the signals."""
        judges: dict[str, Callable[[Signal], Answer]] = {self.model.name: self._by_model}
        if self.baselines:
            judges |= {RULE: self._by_rule, FOREST: self._by_forest} if forest else {RULE: self._by_rule}
        answers: dict[str, list[Answer]] = {name: [] for name in judges}
        for done, signal in enumerate(signals):
            self._report(signal.name, done / len(signals))
            for name, judge in judges.items():
                answers[name].append(judge(signal))
        return answers

    def _rig(self, name: str) -> list[Signal]:
        """Its labelled signals, and all those of a bearing that fails."""
        self._report(f"reading {name}", 0)
        entries = read_manifest(self._source.manifest(name))
        failing = {entry.bearing_id for entry in entries if entry.label not in ("", Diagnosis.HEALTHY)}
        return load_signals(name, [e for e in entries if e.label or e.bearing_id in failing])

    def _diagnose(self, signal: Signal) -> Answer:
        frames = frames_of(signal.samples, signal.rate_hz, rpm=signal.rpm)
        verdict = diagnose(frames, SensorSettings(self.model, signal.bearing))[0].verdict
        return Answer(verdict.diagnosis, np.array([verdict.probabilities.get(f, 0.0) for f in FAULTS]))

    def _by_rule(self, signal: Signal) -> Answer:
        return _decide(self.describe(signal).strengths, healthy=THRESHOLD)

    def _by_forest(self, signal: Signal) -> Answer:
        faults = self._forest_without(signal.rig).probabilities(self.describe(signal).features).mean(axis=0)
        return _decide(faults, healthy=1 - faults.sum())

    def _train_forest(self, left_out: str) -> Forest:
        try:
            rigs = [self.rig(name) for name in RIGS if name != left_out]
        except InputError as error:
            raise InputError(
                f"{error}. The random forest trains on it; --no-baselines leaves that out"
            ) from None
        signals = [signal for rig in rigs for signal in rig if signal.label != Diagnosis.UNKNOWN]
        self._report(f"training a forest without {left_out}", 0)
        features = np.vstack([self.describe(signal).features for signal in signals])
        return Forest(features, [signal.label for signal in signals for _ in signal.seconds], self._seed)


def _decide(scores: Array, healthy: float) -> Answer:
    return Answer(FAULTS[scores.argmax()] if scores.max() > healthy else Diagnosis.HEALTHY, scores)
