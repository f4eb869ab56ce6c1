"""`bearingd-train evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from bearingd.errors import InputError
from bearingd_trainer.cli.options import (
    FOLDER,
    RUNS,
    data_option,
    manifest_option,
    progress,
    reading_options,
    require_extra,
    seed_option,
    source_of,
)


@click.command()
@click.argument("model", metavar="NAME_OR_PATH")
@click.option(
    "--protocol",
    "names",
    multiple=True,
    metavar="NAME",
    help="Repeatable. For a window classifier: time (the default), noise, cross-load, shuffled, "
    "unseen-bearing, unseen-rig. "
    "For an order model, all by default: unseen-bearing, diagnosable, healthy, location, unseen-rig, onset.",
)
@data_option
@manifest_option
@reading_options
@click.option("--runs", type=FOLDER, default=RUNS, show_default=True, help="For protocols that train afresh.")
@seed_option
@click.option("--baselines/--no-baselines", default=True, help="A rule and a forest, beside an order model.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each score.")
def evaluate(
    model: str,
    names: tuple[str, ...],
    data: Path,
    manifest: Path | None,
    rate: float | None,
    channel: str | None,
    unit: str | None,
    runs: Path,
    seed: int,
    baselines: bool,
    as_json: bool,
) -> None:
    """Score a model by what the daemon's pipeline answers with it."""
    require_extra()
    from bearingd.models import load_model, model_path
    from bearingd_trainer.evaluate import protocols_for
    from bearingd_trainer.evaluate.protocol import Trial
    from bearingd_trainer.evaluate.table import table
    from bearingd_trainer.pretrained import run_of

    if model_path(model).is_dir():
        raise InputError(f"{model} is a folder: name the file that `bearingd-train export {model}` writes")
    lines: list[str] = []
    try:
        with progress() as show:
            source = source_of(data, manifest, rate, channel, unit)
            trial = Trial(load_model(model), source, runs, seed, baselines, show, run_of(model))
            for name, protocol in protocols_for(trial, names).items():
                try:
                    scores = protocol.run(trial)
                except InputError as error:
                    raise InputError(f"{name}: {error}") from None
                if as_json:
                    about = {"model": trial.model.name, "protocol": name, "method": protocol.summary}
                    lines += [json.dumps(about | asdict(score)) for score in scores]
                else:
                    lines += [f"{click.style(name, bold=True)}: {protocol.summary}", *table(scores)]
    finally:  # a protocol that fails, or Ctrl-C, doesn't cost the scores before it
        for line in lines:
            click.echo(line)
