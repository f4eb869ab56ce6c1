"""`bearingd status` and `bearingd events`: what the status page shows, from the JSON API."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bearingd.errors import InputError
from bearingd.report.conditions import Json, beneath_shelf
from bearingd.report.text import local_time, printable

if TYPE_CHECKING:
    from bearingd.service.addresses import Address


def _daemon_options(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        click.option("--json", "as_json", is_flag=True, help="Print JSON."),
        click.option("--config", type=Path, metavar="FILE", help="The daemon's file, for its http address."),
        click.option("--http", metavar="HOST:PORT", help="The daemon's address.  [default: 127.0.0.1:9750]"),
    ):
        command = decorate(command)
    return command


@click.command()
@_daemon_options
def status(http: str | None, config: Path | None, as_json: bool) -> None:
    """Show a running daemon's machines, worst first."""
    from bearingd.cli.client import ask
    from bearingd.cli.table import console, overview

    answer = ask(_address(http, config), "status")
    if as_json:
        click.echo(json.dumps(answer))
    else:
        console().print(overview(answer))
    _fail_if_stalled(answer)


@click.command()
@click.option("--machine", metavar="NAME", help="Only this machine's.")
@click.option("--sensor", metavar="ID", help="Only this sensor's.")
@click.option("--limit", type=click.IntRange(1, 10_000), default=20, metavar="N", help="The latest N (20).")
@_daemon_options
def events(
    machine: str | None, sensor: str | None, limit: int, http: str | None, config: Path | None, as_json: bool
) -> None:
    """List a running daemon's latest events, oldest first."""
    from bearingd.cli.client import ask

    address = _address(http, config)
    answer = ask(address, "events", machine=machine, sensor=sensor, limit=limit)
    for event in reversed(answer["events"]):
        click.echo(json.dumps(event) if as_json else printable(_as_text(event, address)))
    if not answer["events"]:
        click.echo("no events", err=True)
    _fail_if_stalled(answer)


def _address(http: str | None, config: Path | None) -> "Address":
    from bearingd.service.addresses import DEFAULT_HTTP, Address

    if http is not None:
        return Address.parse(http.removeprefix("http://").rstrip("/"))
    if config is None:
        return DEFAULT_HTTP
    from bearingd.service.config import Config  # which brings onnxruntime in
    from bearingd.tomlfile import read_toml

    return read_toml(config, Config, only="http").http


def _as_text(event: Json, address: "Address") -> str:
    capture = f" http://{address}/capture?name={event['capture']}" if event["capture"] else ""
    shelved = " (shelved)" * beneath_shelf(event)
    return f"{local_time(event['time_ns'])}  {event['message']}{shelved}{capture}"


def _fail_if_stalled(answer: Json) -> None:
    if not answer["analysing"]:
        raise InputError("the daemon answers, but its analysis has stalled")
