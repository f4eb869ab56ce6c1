"""`bearingd alarm` and `bearingd baseline`: what an operator tells a running daemon."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import click

from bearingd.errors import InputError
from bearingd.report.text import printable

SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
SERVICE_FOLDERS = Path("/run/bearingd"), Path("/var/lib/bearingd")  # those of the systemd unit


def folder_options(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        click.option("--config", type=Path, metavar="FILE", help="The daemon's file, for its state_dir."),
        click.option("--state-dir", type=Path, metavar="DIR", help="The daemon's, if not the default."),
    ):
        command = decorate(command)
    return command


def daemon_folder(state_dir: Path | None, config: Path | None) -> Path:
    """Where nothing names one: that of this user's own daemon if it runs, or else the service's."""
    from bearingd.service.control import CONTROL_DIR, SOCKET_NAME
    from bearingd.service.folder import default_folder

    if config and not state_dir:
        from bearingd.service.config import Config
        from bearingd.tomlfile import read_toml

        state_dir = read_toml(config, Config, only="state_dir").state_dir
    if named := state_dir or os.environ.get(CONTROL_DIR):
        return Path(named)
    own, (running, stored) = default_folder(), SERVICE_FOLDERS
    if os.environ.get("STATE_DIRECTORY") or (own / SOCKET_NAME).exists():
        return own
    if os.path.exists(running / SOCKET_NAME):  # noqa: PTH110  (pathlib's raises on a closed folder)
        return running
    return stored if stored.exists() else own


def _target(command: Callable[..., None]) -> Callable[..., None]:
    return click.argument("machine")(folder_options(command))


def _tell(command: str, machine: str, state_dir: Path | None, config: Path | None, **more: float) -> None:
    from bearingd.service.control import ask

    for line in ask(daemon_folder(state_dir, config), {"command": command, "name": machine, **more}):
        click.echo(printable(line))


@click.group()
def alarm() -> None:
    """Acknowledge or shelve a machine's alarm.

    MACHINE is its name, or the id of one of its sensors.
    """


@alarm.command()
@_target
def ack(machine: str, state_dir: Path | None, config: Path | None) -> None:
    """Mark an alarm as seen, until it gets worse."""
    _tell("ack", machine, state_dir, config)


@alarm.command()
@_target
@click.option("--for", "duration", default="8h", show_default=True, help="Such as 30m, 8h or 7d.")
def shelve(machine: str, state_dir: Path | None, config: Path | None, duration: str) -> None:
    """Mark a machine's alarms as shelved for a time."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", duration.strip().lower())
    if not match or match[2] not in SECONDS:
        raise InputError(f"--for takes a number and s, m, h or d, such as 8h, not {duration!r}")
    _tell("shelve", machine, state_dir, config, seconds=float(match[1]) * SECONDS[match[2]])


@alarm.command()
@_target
def unshelve(machine: str, state_dir: Path | None, config: Path | None) -> None:
    """End a machine's shelving early."""
    _tell("unshelve", machine, state_dir, config)


@click.group()
def baseline() -> None:
    """Reset a machine's baseline after a repair."""


@baseline.command()
@_target
def reset(machine: str, state_dir: Path | None, config: Path | None) -> None:
    """Clear a machine's alarm, and learn its baseline again.

    MACHINE is its name, or the id of one of its sensors.
    """
    _tell("reset", machine, state_dir, config)
