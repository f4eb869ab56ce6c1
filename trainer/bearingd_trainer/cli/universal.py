"""`bearingd-train universal`."""

from pathlib import Path

import click

from bearingd_trainer.cli.options import (
    FILE,
    FOLDER,
    RUNS,
    progress,
    require_extra,
    require_onnx,
    seed_option,
)


@click.command()
@click.option("--out", type=FILE, default=RUNS / "universal.onnx", show_default=True, help="The model file.")
@click.option(
    "--run",
    "folder",
    type=FOLDER,
    default=RUNS / "universal",
    show_default=True,
    help="Where the examples wait.",
)
@click.option("--examples", type=click.IntRange(750), default=70_000, show_default=True, help="12 kB each.")
@click.option("--epochs", type=click.IntRange(1), default=7, show_default=True)
@seed_option
def universal(out: Path, folder: Path, examples: int, epochs: int, seed: int) -> None:
    """Train the default model afresh, on simulation alone.

    It takes every core. After an interruption, the same command goes on from the examples that it has.
    """
    require_extra()
    from bearingd_trainer.universal.build import build

    require_onnx(out)
    with progress() as show:
        build(out, folder, examples, epochs, seed, show)
    click.echo(f"Wrote {out} and {out.with_suffix('.md').name}.\nNext: bearingd-train evaluate {out}")
