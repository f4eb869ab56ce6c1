"""`bearingd record`: saves labelled recordings from a running daemon."""

import signal
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bearingd.cli import options
from bearingd.cli.control import daemon_folder, folder_options
from bearingd.core.vocabulary import Diagnosis, SignalState
from bearingd.errors import InputError
from bearingd.report.text import printable

if TYPE_CHECKING:
    from bearingd.sources.recorder import Take
    from bearingd.tapped import Update

SILENT = {SignalState.STALE, SignalState.INVALID}
UNSOUND = {SignalState.INVALID, SignalState.FLAT, SignalState.CLIPPED, SignalState.STOPPED}
MAX_FRAGMENTS = 100
DAEMON_TIMEOUT_S = 10.0


@click.command()
@click.argument("sensor")
@click.option("--label", required=True, help=f"The bearing's true condition: {', '.join(Diagnosis)}.")
@click.option("--class", "fine_class", default="", metavar="NAME", help="A finer class of your own.")
@click.option("--seconds", type=options.Number(0.5, 86_400), default=60, metavar="N", help="Of signal (60).")
@click.option("--channel", metavar="NAME_OR_INDEX", help="Only this one of the sensor's channels.")
@click.option(
    "--bearing-id", default="", metavar="ID", help="What training splits by.  [default: the machine]"
)
@click.option(
    "--manifest",
    type=click.Path(dir_okay=False, path_type=Path),
    default="recordings/manifest.csv",
    show_default=True,
    help="Made or added to. The recordings go beside it.",
)
@click.option(
    "--wait", type=options.Number(min=0), default=5, metavar="S", help="For a stale or unknown sensor (5)."
)
@folder_options
def record(
    sensor: str,
    label: str,
    fine_class: str,
    seconds: float,
    channel: str | None,
    bearing_id: str,
    manifest: Path,
    wait: float,
    state_dir: Path | None,
    config: Path | None,
) -> None:
    """Save labelled recordings of a sensor, to train on.

    They come from a running daemon. Ctrl-C ends it early, and keeps what it has.
    """
    from bearingd.core.frame import checked_id
    from bearingd.sources.collection import Collection
    from bearingd.sources.recorder import Recorder

    updates = _updates(daemon_folder(state_dir, config), checked_id(sensor), wait)
    collection = Collection(manifest, sensor, _diagnosis(label), fine_class, bearing_id)
    recorder, fragments, told = Recorder(seconds, channel), 0, set()

    def save(take: "Take") -> None:
        nonlocal fragments
        listed = take.duration_s >= 0.99 * recorder.useful_s
        fragments += not listed
        words = f"{collection.add(take, listed)}: {take.duration_s:.2f} s"
        words += f", then {take.broken_by}" * bool(take.broken_by)
        click.echo(printable(words + "; too short to train on, so listed as a comment" * (not listed)))

    try:
        for update in updates:
            for index, state in enumerate(update.states[: len(update.places)]):
                name = update.places[index].name
                if state in UNSOUND and channel in (None, name, str(index)) and (name, state) not in told:
                    told.add((name, state))
                    _note(f"warning: the daemon finds channel {name} {state}")
            for take in recorder.add(update):
                save(take)
            if recorder.done:
                break
            if fragments >= MAX_FRAGMENTS:
                raise InputError("its stream breaks too often to record")
    except InputError as error:
        raise InputError(f"sensor {sensor!r}: {error}") from None
    finally:
        for take in recorder.flush():
            save(take)
        if recorder.recorded_s:
            share = "" if recorder.done else f" of {seconds:g}"
            click.echo(printable(f"Recorded {recorder.recorded_s:.1f}{share} s; see {manifest}"))


def _updates(folder: Path, sensor: str, wait_s: float) -> Iterator["Update"]:
    """Until a signal asks to stop. That is only noted, so that it can't cut a write in two."""
    from bearingd.service.control import answers
    from bearingd.tapped import Update

    stop: list[int] = []
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: stop.append(number))
    heard_at = None
    with closing(answers(folder, {"command": "record", "name": sensor}, DAEMON_TIMEOUT_S)) as lines:
        for update in map(Update.model_validate, lines):
            if heard_at is None:
                _note(f"Recording {sensor!r}. Ctrl-C ends it early.")
            if update.frames or heard_at is None:
                heard_at = time.monotonic()
            yield update
            if stop:
                _note("Interrupted.")
                return
            if set(update.states) <= SILENT and time.monotonic() - heard_at > wait_s and not update.frames:
                if update.states:
                    raise InputError(
                        f"it is {update.states[0]}, and has sent nothing usable for {wait_s:g} s"
                    )
                known = f", only from {', '.join(update.sensors)}" * bool(update.sensors)
                raise InputError(f"the daemon has had no frame from it{known}")


def _diagnosis(label: str) -> Diagnosis:
    from bearingd.service.tables import as_word

    try:
        return Diagnosis(as_word(label))
    except ValueError:
        raise InputError(
            f"--label {label!r} is not one of {', '.join(Diagnosis)}; a name of your own goes in --class"
        ) from None


def _note(text: str) -> None:
    click.echo(printable(text), err=True)
