"""`bearingd-train fit`."""

from pathlib import Path
from typing import Any

import click

from bearingd.cli.options import Number
from bearingd.errors import InputError
from bearingd_trainer.cli.options import (
    FOLDER,
    PREPROCESSINGS,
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
@click.argument("name", metavar="[ARCHITECTURE]", required=False)
@data_option
@manifest_option
@reading_options
@click.option(
    "--split",
    "split_name",
    type=click.Choice(["bearing", "recording", "time"], case_sensitive=False),
    help="What the test holds out.  [default: the first that your recordings allow; time for CWRU]",
)
@click.option(
    "--from", "origin", metavar="MODEL", help="Fine-tune a shipped model, an exported file or a run."
)
@click.option("--run", "folder", type=FOLDER, help="Where the checkpoint goes.  [default: runs/ARCHITECTURE]")
@click.option("--preprocessing", type=click.Choice(PREPROCESSINGS, case_sensitive=False))
@click.option(
    "--fine-classes/--coarse-classes",
    default=None,
    help="CWRU's ten classes or your own; or the four diagnoses.",
)
@click.option("--epochs", type=click.IntRange(1), help="At most this many.")
@click.option(
    "--patience", type=click.IntRange(1), help="Stop after this many epochs with no better validation."
)
@click.option("--batch", type=click.IntRange(2, 4096))
@click.option("--accumulate", type=click.IntRange(1, 1024), help="Batches whose gradients make one step.")
@click.option("--learning-rate", type=Number(0, 1, min_open=True))
@click.option(
    "--noise",
    "noise_snr_db",
    type=(Number(-20, 60), Number(-20, 60)),
    metavar="LOW HIGH",
    help="Add white noise to training windows, at an SNR in this range of dB.",
)
@click.option("--no-noise", is_flag=True, help="Add none.")
@click.option(
    "--speed-spread", type=Number(0, 0.3), metavar="SHARE", help="Vary the speed by up to this share."
)
@click.option(
    "--colour", "colour_db", type=Number(0, 20), metavar="DB", help="Vary the gain across the band."
)
@seed_option
def fit(
    name: str | None,
    data: Path,
    manifest: Path | None,
    rate: float | None,
    channel: str | None,
    unit: str | None,
    split_name: str | None,
    origin: str | None,
    folder: Path | None,
    no_noise: bool,
    seed: int,
    **changes: Any,
) -> None:
    """Train a window classifier.

    It follows the architecture's recipe where no option says otherwise. After an interruption, the same
    command goes on from the last epoch.
    """
    if noise_snr_db := changes["noise_snr_db"]:
        if no_noise:
            raise InputError("give either --noise or --no-noise")
        changes["noise_snr_db"] = sorted(noise_snr_db)
    if name and name.lower() == "universal":
        raise InputError("`universal` learns from no recordings; `bearingd-train universal` makes it anew")
    require_extra()
    from bearingd_trainer import pretrained, training
    from bearingd_trainer.architectures import ARCHITECTURES, architecture
    from bearingd_trainer.checkpoint import Run
    from bearingd_trainer.datasets.splits import by_name
    from bearingd_trainer.recipe import Job

    parent = pretrained.load(origin) if origin else None
    inherited = parent.run.job if parent else None
    if not (name := name or (inherited.architecture if inherited else None)):
        raise InputError(f"name an architecture: {', '.join(ARCHITECTURES)}")
    defaults: dict[str, object] = {"fine_classes": True} if manifest else {}
    if inherited:
        defaults["preprocessing"] = fed = inherited.recipe.preprocessing
        if name.lower() != inherited.architecture or changes["preprocessing"] not in (None, fed):
            raise InputError(f"--from is a `{inherited.architecture}` on `{fed}`: fine-tune it as that")
    given = {key: value for key, value in changes.items() if value is not None}
    recipe = architecture(name).recipe.changed(
        **defaults | given | ({"noise_snr_db": None} if no_noise else {})
    )
    job = Job(
        architecture=name.lower(), recipe=recipe, seed=seed, layers=inherited.layers if inherited else {}
    )
    folder, source = folder or RUNS / job.architecture, source_of(data, manifest, rate, channel, unit)
    if origin and Path(origin).resolve() == folder.resolve():
        raise InputError(f"{folder} is the run that --from names: give --run another folder for the new one")
    with progress() as show:

        def report(run: Run, done: float) -> None:
            loss = f", validation loss {run.epochs[-1].validation_loss:.4f}" if run.epochs else ""
            show(f"{len(run.epochs)} of {recipe.epochs} epochs{loss}", done)

        split_name = split_name or (None if manifest else "time")
        split = by_name(source.records(), split_name, recipe.fine_classes, parent.run.seen if parent else ())
        run = training.fit(job, split, folder, report, source, parent).run
    best = run.epochs[run.best_epoch - 1]
    click.echo(
        f"Epoch {run.best_epoch} of {len(run.epochs)} is best: {100 * best.validation_accuracy:.2f} % of the "
        f"validation windows are right. The split is by {split.name}.\nNext: bearingd-train export {folder}"
    )
