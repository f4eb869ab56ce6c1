"""`bearingd check`: everything that `run` does before it opens a socket."""

from pathlib import Path

import click


@click.command()
@click.option("--config", "path", type=Path, metavar="FILE", required=True, help="The TOML file to check.")
def check(path: Path) -> None:
    """Check a configuration and its models.

    Opens no socket, so it is safe beside a running daemon. Exits with status 2 on a fault.
    """
    from bearingd.core.model import OrderSpec
    from bearingd.service.config import read_config
    from bearingd.service.notify.mqtt import make_client
    from bearingd.service.plant import Plant

    config = read_config(path)
    if config.mqtt:
        make_client(config.mqtt)
    for sensor in Plant(config).pipeline().sensors.values():
        settings = sensor.settings
        bearings = [channel.bearing or settings.bearing for channel in settings.channels] or [
            settings.bearing
        ]
        if isinstance(settings.model.spec, OrderSpec) and None in bearings:
            click.echo(f"note: sensor {sensor.id!r} lacks a bearing, so its diagnosis will be unknown")
    click.echo(f"{path}: ok (inputs: {len(config.inputs)}, sensors: {len(config.sensors)})")
