"""From a checkpoint to a model file with its spec, checked against torch and scored by the pipeline."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from torch import nn

from bearingd.core.model import ClassifierSpec, Model
from bearingd.core.windows import Floats
from bearingd.errors import InputError
from bearingd.models import load_model
from bearingd_trainer import onnx_file, pretrained, scoring
from bearingd_trainer.architectures import architecture
from bearingd_trainer.batches import Batches
from bearingd_trainer.card import card
from bearingd_trainer.checkpoint import Checkpoint, Run
from bearingd_trainer.datasets.records import RATE_HZ, Record
from bearingd_trainer.datasets.splits import Split
from bearingd_trainer.familiar import familiarity
from bearingd_trainer.files import replacing
from bearingd_trainer.shrinking import AS_TRAINED, Int8, Measure, Shrinking, measure, pruned, quantised

CALIBRATION_BATCHES = 8


class Variant(NamedTuple):
    run: Run
    graph: onnx.ModelProto
    spec: ClassifierSpec


def export(
    checkpoint: Checkpoint,
    split: Split,
    path: Path,
    shrinking: Shrinking = AS_TRAINED,
    tell: Callable[[Measure], None] = lambda variant: None,
) -> Model:
    """Writes the best epoch to `path` and its card beside it. A file that fails a check never appears."""
    run = checkpoint.run
    if split.fingerprint() != run.fingerprint:
        raise InputError("the recordings or their labels have changed since this run was trained")
    if objection := shrinking.objection(run.job.architecture):
        raise InputError(objection)
    with replacing(path) as partial:
        best, measures = _best_variant(checkpoint, split, shrinking, partial)
        confusion = scoring.by_window(onnx_file.write(best.graph, best.spec, partial), split.test)
        spec = best.spec.model_copy(update={"scores": {split.name: round(scoring.accuracy(confusion), 4)}})
        onnx_file.write(best.graph, spec, partial, {pretrained.RUN_KEY: pretrained.describe(best.run)})
    for variant in measures:
        tell(variant)
    runs = [run] if best.run is run else [run, best.run]
    with replacing(path.with_suffix(".md")) as partial:
        partial.write_text(card(path.stem, runs, spec, split, confusion, measures), encoding="utf-8")
    return load_model(path.absolute())


def _best_variant(
    checkpoint: Checkpoint, split: Split, shrinking: Shrinking, scratch: Path
) -> tuple[Variant, list[Measure]]:
    """Pruning, then INT8, each kept only if it gains."""
    spec, examples = _spec(checkpoint.run, split), _drawn(checkpoint.run, split.validation, 1)[0]

    def checked(checkpoint: Checkpoint) -> Variant:
        network = nn.Sequential(checkpoint.run.network(checkpoint.best_weights), nn.Softmax(dim=1))
        graph = onnx_file.to_onnx(network, examples)
        model = onnx_file.write(graph, spec, scratch)
        onnx_file.check_parity(network, model, examples, architecture(spec.architecture).leeway)
        return Variant(checkpoint.run, graph, spec)

    def measured(name: str, variant: Variant) -> Measure:
        model = onnx_file.write(variant.graph, variant.spec, scratch)
        return measure(name, model, scratch.stat().st_size, split, examples)

    steps: dict[str, Callable[[Variant], Variant]] = {}
    if share := shrinking.prune:
        steps[f"pruned by {100 * share:g} %"] = lambda _: checked(pruned(checkpoint, split, share))
    if how := shrinking.int8:
        steps[f"{how} INT8"] = lambda variant: in_int8(variant, how, split, scratch)

    best = checked(checkpoint)
    if not steps:
        return best, []
    trained = to_beat = measured("as trained", best)
    measures = [trained]
    for name, step in steps.items():
        new = measured(name, variant := step(best))
        if kept := new.gains(to_beat, trained):
            best, to_beat = variant, new
        measures.append(new._replace(kept=kept))
    return best, measures


def in_int8(variant: Variant, how: Int8, split: Split, scratch: Path) -> Variant:
    run, graph, spec = variant
    calibration = _drawn(run, split.train, CALIBRATION_BATCHES)
    graph = quantised(graph, how, calibration)
    # Dynamic INT8 takes its scale from the whole batch, and no channel may sway another's verdict.
    if how == "dynamic" or onnx_file.depends_on_batch(onnx_file.write(graph, spec, scratch), calibration[0]):
        spec = spec.model_copy(update={"max_batch": 1})
    return Variant(run, graph, spec)


def _spec(run: Run, split: Split) -> ClassifierSpec:
    return ClassifierSpec(
        architecture=run.job.architecture,
        trained_on=run.source.title if run.source else "recordings",
        max_batch=architecture(run.job.architecture).max_batch,
        labels=run.labels,
        sample_rate_hz=RATE_HZ,
        preprocessing=run.job.recipe.preprocessing,
        min_probability=_least_probability(run),
        familiarity=familiarity(run, split),
    )


def _least_probability(run: Run) -> float:
    """A network trained with noise favours no class for a signal of none. Halfway from that to certainty."""
    indifference = max(Counter(run.labels.values()).values()) / len(run.labels)
    if not run.job.recipe.noise_snr_db or indifference == 1:
        return 0.5
    return round((1 + indifference) / 2, 3)


def _drawn(run: Run, records: list[Record], count: int) -> list[Floats]:
    recipe = run.job.recipe.changed(batch=max(onnx_file.PARITY_BATCHES))
    batches, rng = Batches(records, run.labels, recipe), np.random.default_rng(0)
    return [next(batches.drawn(rng)).inputs.copy() for _ in range(count)]
