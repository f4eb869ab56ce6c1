"""A user's way from a manifest to a model that the daemon runs."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from bearingd.core.replay import diagnose, frames_of
from bearingd.core.settings import SensorSettings
from bearingd.core.windows import Preprocessing
from bearingd.errors import InputError
from bearingd.models import load_model
from bearingd_trainer import onnx_file
from bearingd_trainer.architectures import ARCHITECTURES
from bearingd_trainer.checkpoint import Checkpoint
from bearingd_trainer.cli import main
from bearingd_trainer.cli.options import PREPROCESSINGS


@pytest.fixture(scope="module")
def trained(tmp_path_factory, rig, command):
    """A folder with `run` and its export, `run.onnx`."""
    folder = tmp_path_factory.mktemp("trained")
    options = "--epochs", 40, "--batch", 16, "--split", "time"
    command("fit", "Compact", "--manifest", rig, "--run", folder / "run", *options)
    command("export", folder / "run")
    return folder


def scores(command, trained, rig, *protocols):
    options = [word for protocol in protocols for word in ("--protocol", protocol)]
    lines = command(
        "evaluate", trained / "run.onnx", "--manifest", rig, "--runs", trained, "--json", *options
    )
    return {score["name"]: score for score in map(json.loads, lines.splitlines())}


def test_the_model_names_new_signals_of_its_rig_and_no_others(trained, ringing):
    settings = SensorSettings(load_model(trained / "run.onnx"))

    def verdict(resonance_hz, rate_hz):
        return diagnose(frames_of(ringing(resonance_hz, rate_hz, seed=99), rate_hz), settings)[0].verdict

    assert verdict(700, 48_000).diagnosis == "healthy"
    assert verdict(3500, 12_000).classes["large"] > 0.9
    assert "unlike the model's training data" in verdict(4900, 12_000).reason


def test_the_spec_the_card_and_evaluate_agree(trained, rig, command):
    result = scores(command, trained, rig)
    assert (result["windows, right"]["value"], result["windows, right"]["count"]) == (1, 9)
    assert load_model(trained / "run.onnx").spec.scores == {"time": 1}
    assert "100.00 % of 9 test windows" in (trained / "run.md").read_text()


def test_a_wrong_class_of_the_right_diagnosis_and_unknown_both_count_as_wrong(trained, rig, command, ringing):
    np.save(rig.with_name("strange.npy"), ringing(4900))
    other = rig.with_name("other.csv")
    rows = ["large1.wav,,inner_race,large", "large2.wav,,inner_race,small", "strange.npy,12000,healthy,good"]
    other.write_text("\n".join(["file,rate_hz,label,class", *rows]))
    result = scores(command, trained, other)
    assert result["windows, right"]["value"] == result["windows, unknown"]["value"] == 1 / 3


def test_the_other_protocols_run_and_the_leaking_one_says_so(trained, rig, command, monkeypatch):
    brief = ARCHITECTURES["compact"].recipe.changed(epochs=30, batch=32)
    monkeypatch.setitem(ARCHITECTURES, "compact", replace(ARCHITECTURES["compact"], recipe=brief))
    result = scores(command, trained, rig, "noise", "shuffled", "cross-load")
    assert result["0 dB, unguarded, right"]["value"] > 0.8
    assert result["0 dB, unknown"]["value"] == 1  # a user's model holds no noisy shapes
    assert "LEAKS" in result["leaked windows, right"]["method"]
    assert result["mean of six, right"]["value"] > 0.9
    assert result["1 to 2 hp, right"]["count"] == 2 * 16  # two whole recordings of 1.5 s


def test_the_parity_check_notices_other_weights(trained):
    checkpoint, model = Checkpoint.load(trained / "run"), load_model(trained / "run.onnx")
    examples = np.random.default_rng(0).standard_normal((50, Preprocessing.LOG_SPECTRUM.width), np.float32)
    untrained = torch.nn.Sequential(checkpoint.run.network(), torch.nn.Softmax(1)).eval()
    with pytest.raises(InputError, match="differs from torch"):
        onnx_file.check_parity(untrained, model, examples)


def test_a_failed_export_keeps_the_old_model(trained, command, monkeypatch):
    before = {path: path.read_bytes() for path in trained.iterdir() if path.is_file()}
    monkeypatch.setattr(onnx_file, "TOLERANCE", -1)
    assert "differs from torch" in command("export", trained / "run", status=2)
    assert before == {path: path.read_bytes() for path in trained.iterdir() if path.is_file()}


def test_export_refuses_recordings_that_changed_since_training(rig, tmp_path, command):
    shutil.copytree(rig.parent, tmp_path / "rig")
    command(
        "fit", "compact", "--manifest", tmp_path / "rig/rig.csv", "--run", tmp_path / "run", "--epochs", 1
    )
    shutil.copy(tmp_path / "rig/small1.wav", tmp_path / "rig/small2.wav")
    assert "have changed" in command("export", tmp_path / "run", status=2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit resnet", "no architecture 'resnet': choose from"),
        ("fit compact --data nowhere", "holds no cwru.csv"),
        ("fit compact --manifest nothing.csv", "No such file"),
        ("fit compact --epochs 0", "--epochs"),
        ("fit universal", "`bearingd-train universal`"),
        ("evaluate damaged", "`bearingd-train export damaged`"),
        ("export nowhere", "holds no checkpoint.pt"),
        ("export damaged", "is damaged"),
        ("export damaged --out model.md", "ends in .onnx"),
        ("evaluate compact --protocol luck", "no protocol 'luck'"),
        ("evaluate compact --protocol unseen-rig --data nowhere", "unseen-rig: this protocol needs mfpt.csv"),
        ("evaluate universal --protocol time", "choose from unseen-bearing, diagnosable"),
        ("evaluate universal --data nowhere", "needs cwru.csv"),
        ("evaluate universal --manifest mine.csv", "use `bearingd diagnose --manifest`"),
        ("download cwru --data here --from nowhere", "can't get 97.mat from nowhere: No such file"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/checkpoint.pt").write_text("no checkpoint")
    assert cause in command(*arguments.split(), status=2)


def test_a_protocol_that_fails_keeps_the_scores_before_it(rig):
    protocols = "--protocol=time", "--protocol=unseen-bearing"
    result = CliRunner().invoke(main, ["evaluate", "compact", "--manifest", str(rig), *protocols])
    assert (result.exit_code, result.stdout[:5], result.stderr[:22]) == (2, "time:", "error: unseen-bearing:")


def test_help_needs_no_torch_and_fit_names_the_missing_extra():
    script = "import sys; sys.modules['torch'] = None; from bearingd_trainer.cli import main; main()"

    def run(*arguments):
        return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)

    assert "--preprocessing" in run("fit", "--help").stdout
    refused = run("fit", "compact")
    assert (
        refused.returncode == 2 and "needs torch: install bearingd with its [train] extra" in refused.stderr
    )


def test_the_command_offers_every_preprocessing():
    assert tuple(Preprocessing) == PREPROCESSINGS
