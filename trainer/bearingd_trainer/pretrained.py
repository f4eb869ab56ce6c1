"""What an exported file remembers of its training: enough to fine-tune it, and to test it on other data."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from pydantic import ValidationError
from torch import Tensor

from bearingd.errors import InputError
from bearingd.models import load_model, model_path
from bearingd_trainer.checkpoint import Checkpoint, Run
from bearingd_trainer.datasets import cwru
from bearingd_trainer.datasets.records import ORIGIN_DIGITS

RUN_KEY = "bearingd.run"  # in the ONNX file's metadata, as JSON. The daemon doesn't read it.

# What the quantiser adds to the name of a tensor, for its integers and for each row's scale.
INT8_NAMES = [
    ("_quantized", "_quantized_scale"),
    ("_Transposed_quantized", "_Transposed_scale"),
    ("_quantized", "_scale"),
]


def describe(run: Run) -> str:
    """Without the source, which names a folder."""
    return run.model_dump_json(exclude={"source", "epochs"})


def run_of(name_or_path: str | Path) -> Run | None:
    """None for a file that was made elsewhere."""
    return _run(_graph(name_or_path))


def load(name_or_path: str) -> Checkpoint:
    """The best weights of a run's folder, a shipped model or an exported file."""
    if model_path(name_or_path).is_dir():
        return Checkpoint.load(Path(name_or_path))
    graph = _graph(name_or_path)
    if not (run := _run(graph)):
        raise InputError(f"{name_or_path} is no window classifier that this release's `export` wrote")
    # The shipped files list no recordings, and were trained on CWRU.
    run.seen = run.seen or [digest[:ORIGIN_DIGITS] for digest in cwru.checksums().values()]
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.graph.initializer}
    for node in graph.graph.node:  # equal tensors are stored once
        if node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]

    def restored(name: str, blank: Tensor) -> Tensor:
        if (key := f"0.{name}") in stored:  # the network is the first of two, before its softmax
            return torch.tensor(stored[key])
        for values, scales in INT8_NAMES:
            if key + values in stored and key + scales in stored:
                rows = stored[key + values].T if "Transposed" in values else stored[key + values]
                return torch.tensor((rows.T * stored[key + scales]).T, dtype=torch.float32)
        if name.endswith("num_batches_tracked"):
            return blank
        raise InputError(f"quantising has merged the layers of {name_or_path}: name its run's folder instead")

    weights = {name: restored(name, blank) for name, blank in run.network().state_dict().items()}
    return Checkpoint(run=run, best_weights=weights)


def _graph(name_or_path: str | Path) -> onnx.ModelProto:
    try:
        return onnx.load_from_string(model_path(name_or_path).read_bytes())
    except Exception:
        load_model(name_or_path)  # which says what is wrong
        raise


def _run(graph: onnx.ModelProto) -> Run | None:
    try:
        return Run.model_validate_json({p.key: p.value for p in graph.metadata_props}.get(RUN_KEY, ""))
    except ValidationError:
        return None
