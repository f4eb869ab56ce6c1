"""Smaller and faster variants of a trained network, and whether each is worth keeping."""

import logging
import tempfile
import time
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from bearingd.core.model import Model
from bearingd.core.windows import Floats
from bearingd_trainer import scoring
from bearingd_trainer.architectures import transformer
from bearingd_trainer.checkpoint import Checkpoint
from bearingd_trainer.datasets.splits import Split
from bearingd_trainer.training import fit

MAX_LOSS = 0.003  # of the validation windows
TIMED_CALLS = 30

Int8 = Literal["static", "dynamic"]


class Shrinking(NamedTuple):
    """How a trained network is exported. Its JSON is part of the key of a study's result."""

    int8: Int8 | None = None
    prune: float = 0.0  # the share of a transformer's heads and feed-forward width to take out

    def objection(self, architecture: str) -> str | None:
        """Why this can't be done to that architecture, if it can't."""
        if self.prune and architecture != "transformer":
            return f"pruning is for a `transformer`, not for a `{architecture}`"
        if self.int8 and architecture == "forest":
            return "a `forest` has no weights to quantise"
        return None


AS_TRAINED = Shrinking()


class Measure(NamedTuple):
    name: str
    accuracy: float  # on the validation windows
    size_bytes: int
    latency_s: float  # at batch 1
    kept: bool = True

    def gains(self, best: "Measure", trained: "Measure") -> bool:
        """The loss counts from the network as trained, so that two steps can't each lose the most."""
        cheaper = self.size_bytes < best.size_bytes or self.latency_s < best.latency_s
        return cheaper and trained.accuracy - self.accuracy <= MAX_LOSS

    def cells(self) -> list[str]:
        size, latency = f"{self.size_bytes / 1e6:.2f} MB", f"{1e3 * self.latency_s:.3f} ms"
        return [self.name, f"{100 * self.accuracy:.2f} %", size, latency, "yes" if self.kept else "no"]


def measure(name: str, model: Model, size_bytes: int, split: Split, examples: Floats) -> Measure:
    times_s = []
    for example in examples[:TIMED_CALLS]:
        started_s = time.thread_time()
        model.infer(example[None])
        times_s.append(time.thread_time() - started_s)
    accuracy = scoring.accuracy(scoring.by_window(model, split.validation))
    return Measure(name, accuracy, size_bytes, float(np.median(times_s)))


def pruned(checkpoint: Checkpoint, split: Split, share: float) -> Checkpoint:
    """A narrower transformer, fine-tuned from the strongest parts of this one for half as many epochs."""
    run, job = checkpoint.run, checkpoint.run.job
    whole = {"heads": transformer.HEADS, "feed_forward": transformer.FEED_FORWARD}
    kept = {name: max(1, round(job.layers.get(name, size) * (1 - share))) for name, size in whole.items()}
    weights = transformer.pruned(run.network(checkpoint.best_weights), **kept)
    recipe = job.recipe.changed(epochs=-(-job.recipe.epochs // 2))
    narrower = job.model_copy(update={"layers": job.layers | kept, "recipe": recipe})
    with tempfile.TemporaryDirectory() as folder:
        parent = Checkpoint(run=run, best_weights=weights)
        return fit(narrower, split, Path(folder), source=run.source, parent=parent)


def quantised(graph: onnx.ModelProto, how: Int8, calibration: list[Floats]) -> onnx.ModelProto:
    """Weights of 7 bits, because x86 processors without VNNI saturate on the eighth."""
    options = {"reduce_range": True, "per_channel": True, "weight_type": quantization.QuantType.QInt8}
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        folded = _folded(graph, source)
        logging.disable(logging.WARNING)  # its advice to fold constants first
        try:
            if how == "dynamic":  # convolutions would get several times slower
                quantization.quantize_dynamic(source, target, ["MatMul", "LSTM"], **options)
            else:
                quantization.quantize_static(
                    source,
                    target,
                    _Calibration(graph.graph.input[0].name, calibration),
                    op_types_to_quantize=["Conv", "Gemm"],
                    nodes_to_exclude=[
                        n.name for n in folded.graph.node if "0.0.taps" in n.input
                    ],  # band limit
                    activation_type=quantization.QuantType.QUInt8,
                    **options,
                )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(target)


def _folded(graph: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """With constants worked out: the quantiser passes over an LSTM whose weights are still to be sorted."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    onnxruntime.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return onnx.load(path)


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, batches: list[Floats]) -> None:
        self._feeds = ({name: batch} for batch in batches)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)
