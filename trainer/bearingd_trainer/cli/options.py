"""What the trainer's commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bearingd.cli import options
from bearingd.errors import InputError

if TYPE_CHECKING:
    from bearingd_trainer.datasets.source import Source

EXTRA = ("onnx", "scipy", "sklearn", "torch")
RUNS = Path("runs")
PREPROCESSINGS = ("raw", "zscore", "minmax", "log_spectrum")

FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)

data_option = click.option(
    "--data",
    type=FOLDER,
    default="data",
    envvar="BEARINGD_DATA",
    show_default=True,
    show_envvar=True,
    help="The folder of the public data sets.",
)
manifest_option = click.option(
    "--manifest",
    "--folder",
    type=click.Path(path_type=Path),
    help="Your own labelled recordings, instead of CWRU: a manifest, or a folder of class folders.",
)
seed_option = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """For recordings whose manifest or file doesn't say."""
    return options.rate(options.channel(options.unit(command)))


def require_extra() -> None:
    if missing := [module for module in EXTRA if not find_spec(module)]:
        raise InputError(f"the trainer needs {', '.join(missing)}: install bearingd with its [train] extra")


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """A bar on standard error, and the function that moves it: a caption, and the share that is done."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("reading", total=1)
        yield lambda caption, done: bar.update(task, description=caption, completed=done)


def require_onnx(out: Path) -> None:
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out {out}: a model file's name ends in .onnx")


def source_of(
    data: Path,
    manifest: Path | None,
    rate_hz: float | None = None,
    channel: str | None = None,
    unit: str | None = None,
) -> "Source":
    from bearingd_trainer.datasets.source import Source

    if not manifest:
        return Source(kind="cwru", path=data.absolute())
    return Source(kind="manifest", path=manifest.absolute(), rate_hz=rate_hz, channel=channel, unit=unit)
