"""`bearingd-train export`."""

from pathlib import Path
from typing import Literal

import click

from bearingd.cli.options import Number
from bearingd.errors import InputError
from bearingd_trainer.cli.options import FILE, FOLDER, require_extra, require_onnx


@click.command()
@click.argument("folder", metavar="RUN", type=FOLDER)
@click.option("--out", type=FILE, help="The model file; its card goes beside it.  [default: RUN.onnx]")
@click.option(
    "--int8", type=click.Choice(["static", "dynamic"], case_sensitive=False), help="Try quantising."
)
@click.option(
    "--prune",
    type=Number(0, 1, max_open=True),
    default=0,
    metavar="SHARE",
    help="Try a transformer with this share of its heads and feed-forward width taken out, and fine-tuned.",
)
def export(folder: Path, out: Path | None, int8: Literal["static", "dynamic"] | None, prune: float) -> None:
    """Write a run's best epoch as a model file for the daemon.

    A card beside it has the test score. A variant is kept only if it is smaller or faster, and loses at most
    0.3 points on the validation windows.
    """
    require_extra()
    from bearingd_trainer.card import meaning
    from bearingd_trainer.checkpoint import Checkpoint
    from bearingd_trainer.datasets.splits import by_name
    from bearingd_trainer.export import export
    from bearingd_trainer.shrinking import Measure, Shrinking

    out = out or Path(f"{folder.resolve()}.onnx")
    require_onnx(out)
    checkpoint = Checkpoint.load(folder)
    run = checkpoint.run
    if not run.source:
        raise InputError(f"{folder} belongs to an evaluation, which has left its model in that folder")

    def tell(variant: Measure) -> None:
        click.echo("{}: {} on validation, {}, {} a call; kept: {}".format(*variant.cells()))

    split = by_name(run.source.records(), run.split, run.job.recipe.fine_classes, run.inherited)
    model = export(checkpoint, split, out, Shrinking(int8, prune), tell)
    click.echo(
        f"Wrote {out} and {out.with_suffix('.md').name}. It gets {100 * model.spec.scores[split.name]:.2f} % "
        f"of the test windows right; the card says how many get `unknown`.\n{meaning(run, split)}"
    )
