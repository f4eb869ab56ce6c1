"""`bearingd-train download`."""

from pathlib import Path

import click

from bearingd_trainer.cli.options import data_option, progress


@click.command()
@click.argument("dataset", type=click.Choice(["cwru"], case_sensitive=False))
@data_option
@click.option("--from", "origin", metavar="FOLDER_OR_URL", help="Where the files are, if not at CWRU.")
def download(dataset: str, data: Path, origin: str | None) -> None:
    """Fetch a public data set, and write its manifest.

    Run again, it fetches only what is missing.
    """
    from bearingd_trainer.datasets import cwru
    from bearingd_trainer.datasets.download import download

    checksums = cwru.checksums()
    shares = {name: number / len(checksums) for number, name in enumerate(checksums, 1)}
    with progress() as show:
        show(dataset, 0)
        fetched = download(
            checksums, origin or cwru.URL, data / cwru.FOLDER, lambda name: show(name, shares[name])
        )
    cwru.write_manifest(data)
    click.echo(f"{len(checksums)} files verified, {fetched} of them fetched; wrote {data / cwru.MANIFEST}")
    click.echo(
        "The healthy records at 1 to 3 hp (98.mat, 99.mat, 100.mat) have no known checksum, so they are not "
        f"fetched. Training works without them; to use them, put them in {data / cwru.FOLDER} and run again."
    )
