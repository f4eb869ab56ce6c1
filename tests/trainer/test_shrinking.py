"""Quantising, pruning, and fine-tuning from what they leave."""

import numpy as np
import pytest
import torch

from bearingd.core.windows import Preprocessing
from bearingd.models import load_model
from bearingd_trainer import pretrained, shrinking
from bearingd_trainer.architectures import ARCHITECTURES, transformer
from bearingd_trainer.checkpoint import Checkpoint
from bearingd_trainer.shrinking import Measure

OPTIONS = "--split", "time", "--batch", 8


@pytest.fixture(scope="module")
def folder(tmp_path_factory, rig, command):
    """It holds `run`, a transformer, and its plain export."""
    folder = tmp_path_factory.mktemp("transformer")
    command("fit", "transformer", "--manifest", rig, "--run", folder / "run", "--epochs", 3, *OPTIONS)
    command("export", folder / "run")
    return folder


@pytest.mark.parametrize("int8", ["static", "dynamic"])
def test_a_pruned_and_quantised_file_is_small_right_and_can_be_fine_tuned(folder, command, int8):
    out = folder / f"{int8}.onnx"
    said = command("export", folder / "run", "--out", out, "--prune", 0.75, "--int8", int8)
    assert (
        said.count("kept: yes") == 3 and f"| {int8} INT8 | 100.00 % |" in out.with_suffix(".md").read_text()
    )
    assert out.stat().st_size < (folder / "run.onnx").stat().st_size / 10
    model = load_model(out)
    assert model.spec.scores == {"time": 1}

    inputs = np.random.default_rng(0).standard_normal((model.spec.max_batch, 1024), np.float32)
    np.testing.assert_allclose(model.infer(inputs)[:1], model.infer(inputs[:1]), atol=1e-4)
    assert int8 == "static" or model.spec.max_batch == 1

    restored = pretrained.load(str(out))
    assert restored.run.job.layers == {"heads": 2, "feed_forward": 256}
    network = restored.run.network(restored.best_weights).eval()
    np.testing.assert_allclose(
        network(torch.tensor(inputs)).softmax(1).detach(), model.infer(inputs), atol=0.05
    )


def test_a_variant_that_loses_accuracy_is_not_kept(folder, command, monkeypatch):
    def spoiled(graph, how, calibration):
        graph = quantised(graph, how, calibration)
        bias = next(tensor for tensor in graph.graph.initializer if tensor.name == "0.1.4.bias")
        bias.raw_data = np.float32([100, 0, 0]).tobytes()
        return graph

    quantised = shrinking.quantised
    monkeypatch.setattr("bearingd_trainer.export.quantised", spoiled)
    assert "kept: no" in command("export", folder / "run", "--out", folder / "m.onnx", "--int8", "dynamic")
    assert (folder / "m.onnx").read_bytes() == (folder / "run.onnx").read_bytes()


@pytest.mark.parametrize(
    ("accuracy", "size", "latency", "kept"),
    [(0.998, 5, 2, True), (1, 10, 0.5, True), (0.996, 1, 0.1, False), (1, 10, 1, False)],
)
def test_a_variant_must_gain_and_lose_at_most_three_tenths_of_a_point(accuracy, size, latency, kept):
    best, trained = Measure("pruned", 0.998, 10, 1), Measure("as trained", 1, 40, 4)
    assert Measure("new", accuracy, size, latency).gains(best, trained) is kept


def test_pruning_takes_out_the_heads_and_units_that_do_nothing():
    def build(**layers):
        return ARCHITECTURES["transformer"].build(Preprocessing.LOG_SPECTRUM, 4, **layers).eval()

    whole, narrow, inputs = build(), build(heads=5, feed_forward=512), torch.randn(3, 1024)
    for block in whole[1][3].blocks:
        block.merge.weight.data[:, 32:128] = block.narrow.weight.data[:, ::2] = 0
    narrow.load_state_dict(transformer.pruned(whole, 5, 512))
    torch.testing.assert_close(narrow(inputs), whole(inputs), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "int8"), [("wdcnn", "static"), ("cnn-bilstm", "dynamic"), ("forest", "static")]
)
def test_other_architectures_are_quantised_but_not_pruned(name, int8, rig, command, tmp_path):
    command("fit", name, "--manifest", rig, "--run", tmp_path / "run", "--epochs", 1, *OPTIONS)
    assert "is for a `transformer`" in command("export", tmp_path / "run", "--prune", 0.5, status=2)
    if name == "forest":
        assert "no weights" in command("export", tmp_path / "run", "--int8", int8, status=2)
        return
    lines = command("export", tmp_path / "run", "--int8", int8).splitlines()
    before, after = (float(line.split(", ")[1].removesuffix(" MB")) for line in lines[:2])
    assert after < 0.7 * before


def test_from_keeps_all_but_the_last_layer_for_other_classes(folder, rig, command, tmp_path):
    options = "--coarse-classes", "--epochs", 1, "--learning-rate", 1e-9, *OPTIONS
    command("fit", "--from", folder / "run.onnx", "--manifest", rig, "--run", tmp_path, *options)
    parent, child = Checkpoint.load(folder / "run").best_weights, Checkpoint.load(tmp_path).best_weights
    assert (len(parent.pop("1.4.bias")), len(child["1.4.bias"])) == (3, 2)
    del parent["1.4.weight"]
    torch.testing.assert_close({name: child[name] for name in parent}, parent, atol=1e-6, rtol=0)
    for other in "cnn", "--preprocessing=raw":
        refused = command("fit", other, "--from", folder / "run", "--manifest", rig, status=2)
        assert "--from is a `transformer` on `log_spectrum`" in refused
    for wrong, words in (rig, "not a usable ONNX file"), ("wdcn", "no such file, and not one of"):
        assert words in command("fit", "--from", wrong, "--manifest", rig, status=2)
