"""CPU time and peak memory of `bearingd-train fit` on CWRU, on one thread: its start, and an epoch.

BEARINGD_DATA=data python benchmarks/training.py compact wdcnn
"""

import os
import tempfile
import time
from pathlib import Path

import click
from files import measure

EPOCHS = 3


def epoch_s(folder: Path) -> tuple[float, float, float]:
    """Of all epochs of a run, of its fastest, and of making one's batches with no network to feed."""
    import numpy as np

    from bearingd_trainer.batches import Batches
    from bearingd_trainer.checkpoint import Checkpoint
    from bearingd_trainer.datasets.splits import by_name

    run = Checkpoint.load(folder).run
    recipe, rng = run.job.recipe, np.random.default_rng(0)
    split = by_name(run.source.records(), run.split, recipe.fine_classes, ())
    train, validation = (Batches(part, run.labels, recipe) for part in (split.train, split.validation))
    batches_s = []
    for _ in range(EPOCHS):
        started_s = time.process_time()
        list(train.drawn(rng)), list(validation.in_order(rng))
        batches_s.append(time.process_time() - started_s)
    epochs_s = [epoch.cpu_s for epoch in run.epochs]
    return sum(epochs_s), min(epochs_s), min(batches_s)


@click.command(help=__doc__)
@click.argument("architectures", nargs=-1)
def main(architectures: tuple[str, ...]) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    click.echo(f"--help: {measure('bearingd_trainer.cli', '--help')}")
    click.echo("| Architecture | Start | An epoch | Its batches | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as runs:
        # All before torch is imported here, since a child inherits its parent's peak memory.
        costs = {
            name: measure("bearingd_trainer.cli", "fit", name, "--epochs", EPOCHS, "--run", Path(runs, name))
            for name in architectures or ("compact", "forest", "hybrid", "transformer", "wdcnn")
        }
        for name, cost in costs.items():
            all_s, fastest_s, batches_s = epoch_s(Path(runs, name))
            times = f"{cost.cpu_s - all_s:.1f} s | {fastest_s:.2f} s | {batches_s:.2f} s"
            click.echo(f"| `{name}` | {times} | {cost.peak_mib:.0f} MiB |")


if __name__ == "__main__":
    main()
