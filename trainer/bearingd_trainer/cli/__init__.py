"""The `bearingd-train` command. It imports torch only once a command needs it."""

import click

from bearingd.cli.errors import Commands
from bearingd_trainer.cli.attach import attach
from bearingd_trainer.cli.compare import compare
from bearingd_trainer.cli.download import download
from bearingd_trainer.cli.evaluate import evaluate
from bearingd_trainer.cli.export import export
from bearingd_trainer.cli.fit import fit
from bearingd_trainer.cli.universal import universal


@click.group(
    cls=Commands,
    commands=[attach, compare, download, evaluate, export, fit, universal],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="bearingd")
def main() -> None:
    """Train, export and evaluate the models that bearingd runs."""
