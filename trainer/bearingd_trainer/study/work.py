"""A worker's part: trains once, and does every run that this training serves."""

import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from threadpoolctl import threadpool_limits

from bearingd.core.model import ClassifierSpec
from bearingd.core.windows import WINDOW
from bearingd.errors import InputError
from bearingd.models import load_model
from bearingd_trainer.architectures.transformer import attention
from bearingd_trainer.batches import Batches
from bearingd_trainer.checkpoint import Checkpoint
from bearingd_trainer.datasets.records import labels_of
from bearingd_trainer.datasets.splits import Split
from bearingd_trainer.evaluate.classifiers import METHODS, SHUFFLED, Fold
from bearingd_trainer.export import Variant, export, in_int8
from bearingd_trainer.onnx_file import write
from bearingd_trainer.recipe import Job
from bearingd_trainer.shrinking import Shrinking, pruned
from bearingd_trainer.study import costs
from bearingd_trainer.study.recordings import SHIPPED, Data, Need
from bearingd_trainer.study.results import Result, Trained, nested
from bearingd_trainer.study.runs import ATTENTION, COSTS, LONG_STEP, STEP, Run, Task, Training
from bearingd_trainer.training import fit

VALIDATING_EVERY = 6  # of the recordings for pretraining, which may be too short to cut

# torch's seed belongs to the process, so two trainings on a Dask worker's threads would disturb each other.
_ALONE = threading.Lock()


class Failure(NamedTuple):
    title: str
    reason: str


class Done(NamedTuple):
    outcomes: list[Result | Failure]  # one for each of the task's runs
    wall_s: float = 0.0


def failed(runs: Iterable[Run], error: Exception) -> list[Result | Failure]:
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return [Failure(run.title, kind + " ".join(str(error).split())[:500]) for run in runs]


def perform(task: Task, *data: Data) -> Done:
    """`data` is that of the task's needs. One thread, so that results don't depend on the count of cores."""
    with _ALONE, TemporaryDirectory() as folder, threadpool_limits(1):
        torch.set_num_threads(1)
        started_s, outcomes = time.monotonic(), list[Result | Failure]()
        subject = _Subject(task.runs[0].training, dict(zip(task.needs, data, strict=True)), Path(folder))
        for run in task.runs:
            try:
                outcomes.append(subject.result(run))
            except Exception as error:  # whatever torch raises for one run must not cost the others
                outcomes += failed([run], error)
        torch.cuda.empty_cache()
        return Done(outcomes, time.monotonic() - started_s)


@dataclass
class _Subject:
    """Trains and exports only when a run asks for it. `fit` resumes, so a failed one soon fails again."""

    training: Training
    data: Mapping[Need, Any]
    folder: Path
    files: dict[Shrinking, Path] = field(default_factory=dict)

    def result(self, run: Run) -> Result:
        result = Result(version=1, key=run.key, title=run.title, device=costs.processor())
        if run.test in (STEP, LONG_STEP):
            classes = len(labels_of(self.fold.records, self.job.recipe.fine_classes))
            result.device = costs.device_name()
            result.figures = _rounded(costs.of_step(self.job, classes, 2 if run.test == LONG_STEP else 1))
            return result
        if run.test == COSTS:
            path = self.file(run.form)
            result.figures, result.operators = _rounded(costs.of_file(path)), _rounded(costs.operators(path))
        elif run.test == ATTENTION:
            result.attention = self.attention()
        else:
            rigs = {run.rig.stem: self.data[run.rig_recordings]} if run.rig and run.rig_recordings else {}
            outcomes = METHODS[run.test].test(load_model(self.file(run.form)), replace(self.fold, rigs=rigs))
            result.confusions = {name: nested(confusion) for name, confusion in outcomes.items()}
        if self.training.job:
            result.trained = self.trained
            if run.test != COSTS and self.checkpoint.run.device != "cpu":
                result.device = self.checkpoint.run.device
        return result

    @cached_property
    def fold(self) -> Fold:
        return Fold(self.training.fold, self.data[self.training.records], self.training.seed)

    @cached_property
    def job(self) -> Job:
        assert self.training.job
        return self.fold.job(self.training.job)

    @cached_property
    def split(self) -> Split:
        split, fraction = self.fold.split, self.training.fraction
        if split.name == SHUFFLED:  # its records are single windows, in random order
            return replace(split, train=split.train[: round(fraction * len(split.train))])
        return replace(
            split, train=[r.piece(0, max(WINDOW, round(fraction * len(r.samples)))) for r in split.train]
        )

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return fit(
            self.job, self.split, self.folder / "run", source=self.training.source, parent=self.parent()
        )

    def parent(self) -> Checkpoint | None:
        before, need = self.training.pretraining, self.training.parent_records
        if not (before and need):
            return None
        held = self.data[need][::VALIDATING_EVERY]
        split = Split("pretraining", [record for record in self.data[need] if record not in held], held, [])
        job = self.job.model_copy(update={"recipe": self.job.recipe.changed(epochs=before.epochs)})
        return fit(job, split, self.folder / "parent")

    @cached_property
    def trained(self) -> Trained:
        run = self.checkpoint.run
        best = run.epochs[run.best_epoch - 1]
        return Trained(
            windows=sum(len(record.windows) for record in self.split.train),
            classes=len(run.labels),
            parameters=run.parameters,
            epochs=len(run.epochs),
            best_epoch=run.best_epoch,
            wall_s=round(sum(epoch.wall_s for epoch in run.epochs), 1),
            **_rounded({"train_loss": best.train_loss, "validation_loss": best.validation_loss}),
        )

    def file(self, form: Shrinking) -> Path:
        """In the form that was asked for, where `export` would keep only one that gains."""
        if form in self.files:
            return self.files[form]
        path = self.folder / f"{form.int8}-{form.prune}.onnx"
        if not self.training.job:
            path.write_bytes(self.data[SHIPPED])
        elif form.int8:
            whole = self.file(form._replace(int8=None))
            spec = load_model(whole).spec
            assert isinstance(spec, ClassifierSpec)
            coarser = in_int8(
                Variant(self.checkpoint.run, onnx.load(whole), spec), form.int8, self.split, path
            )
            write(coarser.graph, coarser.spec, path)
        else:
            export(
                pruned(self.checkpoint, self.split, form.prune) if form.prune else self.checkpoint,
                self.split,
                path,
            )
        return self.files.setdefault(form, path)

    def attention(self) -> dict[str, list[float]]:
        """What each patch gets in the last block, as a mean over test windows, heads and patches."""
        run = self.checkpoint.run
        network = run.network(self.checkpoint.best_weights)
        batches = Batches(self.split.test, run.labels, run.job.recipe).in_order(np.random.default_rng(0))
        seen = [(attention(network, torch.tensor(b.inputs)).mean((1, 2)).numpy(), b.targets) for b in batches]
        shares, targets = map(np.concatenate, zip(*seen, strict=True))
        return {
            label: shares[targets == number].mean(0, dtype=float).round(4).tolist()
            for number, label in enumerate(run.labels)
            if number in targets
        }


def _rounded(figures: Mapping[str, float]) -> dict[str, float]:
    return {name: float(f"{value:.4g}") for name, value in figures.items()}
