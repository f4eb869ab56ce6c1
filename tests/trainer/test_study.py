"""A study's parts: its file, a worker's measurements, the stored results, and the figures made of them."""

import re
from pathlib import Path

import pytest

from bearingd.errors import InputError
from bearingd_trainer.study import costs
from bearingd_trainer.study.execution import cached
from bearingd_trainer.study.findings import findings_of
from bearingd_trainer.study.page import page
from bearingd_trainer.study.plan import read_study
from bearingd_trainer.study.recordings import digest, fingerprint
from bearingd_trainer.study.results import Result, append_results, read_results
from bearingd_trainer.study.runs import tasks_of
from bearingd_trainer.study.tables import by_class, tables
from bearingd_trainer.study.work import Failure, perform

STUDIES = Path(__file__).parents[2] / "studies"


@pytest.fixture
def planned(tmp_path, rig):
    def plan(text):
        (tmp_path / "study.toml").write_text(f"manifest = '{rig}'\n{text}")
        return read_study(tmp_path / "study.toml", tmp_path)

    return plan


def performed(study):
    tasks = tasks_of(study.runs)
    done = [perform(task, *(need.read() for need in task.needs)) for task in tasks]
    pairs = (zip(task.runs, own.outcomes, strict=True) for task, own in zip(tasks, done, strict=True))
    return {run.place: outcome for pair in pairs for run, outcome in pair}


def cells(study, found):
    """By table, of the first row."""
    return {t.title: dict(zip(t.headings, t.rows[0], strict=True)) for t in tables(findings_of(study, found))}


def result(run, data="", **confusions):
    return Result(version=1, key=run.key, title=run.title, data=data, device="cpu", confusions=confusions)


def test_protocols_share_trainings_and_every_seed_0_comes_first(planned):
    study = planned(
        "architectures = ['cnn', 'compact']\nprotocols = ['costs', 'time', 'noise', 'cross-load']\nseeds = 2"
    )
    tasks = tasks_of(study.runs)
    assert [task.runs[0].training.seed for task in tasks if not task.timed] == [0] * 8 + [1] * 8
    assert [task.timed for task in tasks] == [False] * 16 + [True] * 2
    assert [run.test for run in tasks[0].runs] == ["time", "noise"]


def test_a_key_follows_what_is_trained_and_not_how_it_is_written(planned):
    def key(text):
        return planned(f"architectures = 'Transformer'\n{text}").runs[0].key

    assert key("") == key("preprocessings = 'Log spectrum'\nname = 'x'\nfractions = 1\nseeds = [0, 5]")
    changes = [
        "",
        "preprocessings = 'raw'",
        "seeds = [1]",
        "fractions = 0.5",
        "int8 = 'static'",
        "prune = 0.5",
        "layers = { patches = 8 }",
        "recipe.epochs = 1",
        "protocols = 'noise'",
        "pretrain.manifest = 'ims.csv'",
    ]
    assert len(set(map(key, changes))) == len(changes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it names no `architectures`"),
        ("architecture = 'cnn'", "architecture: unknown key"),
        ("architectures =\u00a0'cnn'", "a no-break space"),
        ("architectures = 'cnm'", "no architecture 'cnm'"),
        ("architectures = 'cnn'\nprotocols = 'tme'", "no protocol 'tme'"),
        ("architectures = 'cnn'\nrecipe.epoch = 1", "recipe.epoch: unknown key"),
        ("architectures = 'cnn'\nrecipe.epochs = 0", "epochs"),
        ("architectures = 'cnn'\nlayers.patches = 8", "no layer option 'patches'"),
        ("architectures = 'cnn'\nlayers.classes = 4", "the layers of cnn"),
        ("architectures = 'cnn'\nseeds = 1_000_000_000", "100000 runs at most"),
        ("architectures = 'cnn'\nprune = [0, 0.5]", "pruning is for a `transformer`, not for a `cnn`"),
        ("architectures = ['cnn', 'forest']\nint8 = 'static'", "a `forest` has no weights"),
        ("architectures = 'universal'", "none of its protocols applies"),
        ("architectures = 'cnn'\n[[grid]]\n[[grid]]\nrecipe.epochs = 1", "two different rows are both 'cnn'"),
    ],
)
def test_a_faulty_study_is_refused_with_the_cause(planned, text, message):
    with pytest.raises(InputError, match=f"study.toml: .*{re.escape(message)}"):
        planned(text)


def test_a_grid_prunes_and_quantises_only_the_architectures_that_allow_it(planned):
    study = planned(
        "architectures = ['forest', 'cnn', 'transformer']\nprune = [0, 0.5]\nint8 = ['none', 'static']"
    )
    assert [row.label for row in study.rows] == [
        "forest",
        "cnn",
        "cnn, static INT8",
        "transformer",
        "transformer, static INT8",
        "transformer, 50 % pruned",
        "transformer, 50 % pruned, static INT8",
    ]


def test_a_line_that_was_cut_short_loses_only_its_own_run(planned, tmp_path):
    first, second = map(result, planned("architectures = 'cnn'\nseeds = 2").runs)
    append_results(path := tmp_path / "results", [first, second])
    whole = path.read_bytes()
    for end in range(whole.index(b"\n"), len(whole) - 1, 7):
        path.write_bytes(whole[:end])
        append_results(path, [second])
        assert read_results(path) == [first, second]


def test_a_report_never_mixes_results_of_older_and_newer_recordings(tmp_path):
    (tmp_path / "study.toml").write_text("manifest = 'gone.csv'\narchitectures = 'cnn'\nseeds = 2")
    runs = read_study(tmp_path / "study.toml", tmp_path).runs
    append_results(
        tmp_path / "results", [result(runs[0], "old"), result(runs[1], "old"), result(runs[0], "new")]
    )
    assert [found.data for found in cached(runs, tmp_path / "results").values()] == ["new"]


def test_a_report_leaves_out_results_of_another_manifest_of_the_same_name(planned, tmp_path):
    (run,) = planned("architectures = 'cnn'").runs
    own = result(run, digest(fingerprint(need.read()) for need in run.needs))
    append_results(path := tmp_path / "results", [result(run, "another site")])
    assert not cached([run], path)
    append_results(path, [own, result(run, "a third site")])
    assert cached([run], path) == {run.place: own}


def test_folds_add_up_and_a_seed_that_lacks_one_is_left_out(planned):
    study = planned("architectures = 'cnn'\nprotocols = 'unseen-bearing'\nseeds = 3")
    answers = [{"a": 2}, {"b": 1}, {"unknown": 1}, {"a": 2}, {"a": 1}, {"a": 1}, {"b": 9}]
    found = {
        run.place: result(run, recordings={"a": said}) for run, said in zip(study.runs, answers, strict=False)
    }
    shown = cells(study, found)
    assert shown["Right, in %"] == {"model": "cnn", "seeds": "2", "unseen-bearing": "75.0 ± 35.4"}
    assert shown["Wrong, in %"]["unseen-bearing"] == "12.5 ± 17.7"
    assert by_class(findings_of(study, found), "unseen-bearing").rows == [["cnn", "75.0 ± 35.4"]]


def test_a_pretrained_transformer_on_part_of_the_data_and_its_attention(planned, rig):
    """The rig lists no bearings, so the runs that need them fail, and the others go on."""
    study = planned(
        "architectures = 'transformer'\nprotocols = ['unseen-bearing', 'attention']\nfractions = 0.5\n"
        "layers = { patches = 4, heads = 1, feed_forward = 8 }\nrecipe = { epochs = 1, batch = 8 }\n"
        f"pretrain = {{ manifest = '{rig.name}', recordings = 3, epochs = 1 }}"
    )
    *failures, attended = performed(study).values()
    assert all(isinstance(failure, Failure) and "`bearing_id`" in failure.reason for failure in failures)
    assert attended.trained.windows == 9 * 5  # of 11 in each recording's training part
    assert {name: round(sum(shares), 2) for name, shares in attended.attention.items()} == dict.fromkeys(
        ["good", "large", "small"], 1
    )
    assert "from 4500 Hz" in page("", findings_of(study, {study.runs[-1].place: attended}))


def test_the_costs_of_a_file_and_of_a_training_step(planned):
    study = planned("architectures = 'compact'\nprotocols = ['costs', 'training-step', 'long-window']")
    file, step, long = performed(study).values()
    weights_kib = 4 * file.trained.parameters / 1024
    assert weights_kib < file.figures["file_kib"]
    assert 0 < file.figures["p50_ms"] <= file.figures["p99_ms"] and file.figures["daemon_mib"] > 30
    assert sum(file.operators.values()) == pytest.approx(1, abs=0.01) and "Gemm" in file.operators
    assert file.device == costs.processor()
    # The weights, their gradients and Adam's two moments, and the batch.
    assert step.figures["peak_mib"] * 1024 > 4 * weights_kib + 128 * 896 * 4 / 1024
    assert long.figures["peak_mib"] == pytest.approx(2 * step.figures["peak_mib"], rel=0.15)


def test_an_int8_row_is_of_the_int8_file(planned, monkeypatch):
    monkeypatch.setattr(costs, "of_file", lambda path: {})  # which takes seconds
    study = planned("architectures = 'compact'\nprotocols = 'costs'\nint8 = ['none', 'static', 'dynamic']")
    whole, static, dynamic = (" ".join(result.operators) for result in performed(study).values())
    assert "Quantize" not in whole and "QGemm" in static and "DynamicQuantize" in dynamic


@pytest.mark.parametrize("path", sorted(STUDIES.glob("*.toml")), ids=lambda path: path.stem)
def test_our_own_studies_can_be_read(path):
    assert read_study(path, Path("data")).runs
