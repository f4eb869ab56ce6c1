"""`bearingd publish`: sends a sensor, a pipe, a recording or a simulation to a daemon."""

import logging
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Literal, NoReturn

import click

from bearingd.cli import options
from bearingd.core.vocabulary import FAULTS, Diagnosis
from bearingd.errors import InputError
from bearingd.report.text import printable

if TYPE_CHECKING:
    from bearingd.core.frame import Frame
    from bearingd.sources.live.source import Source
    from bearingd.sources.publisher import Publisher

SIMULATIONS = {f"sim:{Diagnosis.HEALTHY}": None} | {f"sim:{fault}": fault for fault in FAULTS}
TIMEOUT_S = 10.0
STOP_S = 1.0  # for the backlog, after a signal

# The options that only some kinds of source take.
OWN_OPTIONS = {
    "a pipe": {"--format", "--channels", "--channel", "--unit", "--speed", "--backlog"},
    "an IIO device": {"--channel", "--unit", "--backlog"},
    "an ADXL345": {"--channel", "--backlog"},
    "a simulation": {"--speed", "--loop"},
    "a recording": {"--channel", "--unit", "--speed", "--loop"},
}

log = logging.getLogger("bearingd.sources")


class Stopped(BaseException):
    """SIGTERM or Ctrl-C."""


@click.command()
@click.argument("source")
@click.option("--to", "endpoint", required=True, metavar="ENDPOINT", help="Such as tcp://127.0.0.1:5555.")
@click.option("--sensor", required=True, metavar="ID", help="The name that the daemon knows it by.")
@options.rate
@options.channel
@options.unit
@options.rpm
@click.option(
    "--format",
    "sample_format",
    metavar="NAME",
    help="Of a pipe's samples: s16_le, s24_3le, float_le and others.",
)
@click.option(
    "--channels", type=click.IntRange(1, 1024), metavar="N", help="Interleaved in a pipe (default 1)."
)
@click.option(
    "--speed",
    type=options.Number(min=0),
    metavar="N",
    help="Times real time (default 1). 0: the load of 100 live channels, which a daemon keeps up with.",
)
@click.option("--loop", is_flag=True, default=None, help="Play the recording again and again.")
@click.option(
    "--seconds", type=options.Number(min=0, max=1e9), metavar="N", help="Stop after this much signal."
)
@click.option(
    "--backlog",
    "backlog_s",
    type=options.Number(min=1, max=86_400),
    metavar="SECONDS",
    help="Of a live sensor's signal, kept while the daemon is away (default 60).",
)
@click.option("--key", metavar="FILE", help="This sensor's secret CURVE key, from `bearingd keys`.")
@click.option("--server-key", metavar="KEY_OR_FILE", help="The daemon's public CURVE key.")
@click.option(
    "--socket",
    "socket_type",
    type=click.Choice(["push", "pub"], case_sensitive=False),
    default="push",
    help="push (the default) for a PULL input, pub for a SUB input.",
)
@click.option("--bind", is_flag=True, help="Listen at the endpoint, for a daemon that connects.")
@click.option(
    "--timeout",
    "timeout_s",
    type=options.Number(min=0, max=86_400),
    metavar="SECONDS",
    help="Give up when no daemon takes samples for this long: 10, or for a live sensor 0, never.",
)
def publish(
    source: str,
    endpoint: str,
    sensor: str,
    rate: float | None,
    channel: str | None,
    unit: str | None,
    rpm: float | None,
    sample_format: str | None,
    channels: int | None,
    speed: float | None,
    loop: bool | None,
    seconds: float | None,
    backlog_s: float | None,
    key: str | None,
    server_key: str | None,
    socket_type: Literal["push", "pub"],
    bind: bool,
    timeout_s: float | None,
) -> None:
    """Send a sensor, a pipe, a recording or a simulation to a daemon.

    \b
    SOURCE is one of:
      -                       raw samples on standard input; give --format and --rate
      iio:NAME                a Linux IIO device, such as iio:adxl355 or iio:device0
      adxl345:/dev/spidev0.0  an ADXL345 on SPI
      FILE                    a recording that `diagnose` reads
      sim:healthy             a simulated motor with a 6205 bearing; also sim:inner_race,
                              sim:outer_race and sim:rolling_element
    """
    from bearingd.sources.live import adxl345, iio, pipe
    from bearingd.sources.publisher import Publisher

    kind, device = _kind_of(source)
    given = {"--format": sample_format, "--channels": channels, "--channel": channel, "--unit": unit}
    for option, value in (given | {"--speed": speed, "--loop": loop, "--backlog": backlog_s}).items():
        if value is not None and option not in OWN_OPTIONS[kind]:
            raise InputError(f"{option} is not for {kind}")
    connect = partial(
        Publisher, endpoint, sensor, socket_type=socket_type, bind=bind, key=key, server_key=server_key
    )
    with suppress(Stopped), _on_stop(_raise_stopped), _logging(), ExitStack() as stack:
        live = None
        if kind == "a pipe":
            live = pipe.open_pipe(sys.stdin.fileno(), sample_format, rate, channels or 1, channel, unit)
            recorded, live = (True, live) if speed is not None else pipe.is_recording(live)
            if recorded:
                frames, live = pipe.as_frames(live, rpm), None
        elif kind == "an IIO device":
            live = stack.enter_context(iio.open_iio(device, rate, channel, unit))
        elif kind == "an ADXL345":
            live = stack.enter_context(adxl345.open_adxl345(device or "/dev/spidev0.0", rate, channel))
        elif kind == "a simulation":
            frames = _simulated(source, rate, rpm)
        else:
            frames = _recorded(source, channel, rate, unit, rpm, bool(loop))
        if live:
            publisher = connect(live.sample_rate_hz, live.g_per_count, timeout_s=timeout_s or None)
            sent_s = _stream(live, publisher, rpm, seconds, backlog_s)
        else:
            timeout_s = TIMEOUT_S if timeout_s is None else timeout_s or None
            sent_s = _play(frames, partial(connect, timeout_s=timeout_s), speed, seconds)
        log.info("sent %.1f s of signal to %s as %s", sent_s, endpoint, sensor)


def _kind_of(source: str) -> tuple[str, str]:
    """And the name of the device, if it is one."""
    if source == "-":
        return "a pipe", ""
    if source.startswith(("/dev/iio:", "/sys/bus/iio/")):
        return "an IIO device", source
    scheme, colon, device = source.partition(":")
    schemes = {"iio:": "an IIO device", "adxl345:": "an ADXL345", "sim:": "a simulation"}
    return schemes.get(scheme.lower() + colon, "a recording"), device


def _stream(
    source: "Source",
    publisher: "Publisher",
    rpm: float | None,
    seconds: float | None,
    backlog_s: float | None,
) -> float:
    from bearingd.sources.live.batcher import BACKLOG_S, Batcher

    batcher = Batcher(publisher, rpm=rpm, backlog_s=backlog_s or BACKLOG_S)
    wanted = sys.maxsize if seconds is None else round(seconds * source.sample_rate_hz)
    patience_s = publisher.timeout_s or TIMEOUT_S
    stops: list[float] = []  # a signal is only noted, so that the backlog is whole when we get to it

    def go_on(stuck_s: float) -> bool:
        return time.monotonic() < stops[0] + STOP_S if stops else stuck_s < patience_s

    with _on_stop(lambda: stops.append(time.monotonic())):
        try:
            for samples, read_s, overrun in source.chunks:
                batcher.add(samples[:wanted], read_s, overrun)
                wanted -= len(samples)
                if stops or wanted <= 0:
                    break
        except (InputError, OSError):
            stops.append(time.monotonic())
            raise
        finally:
            batcher.finish(go_on)
            delivered = publisher.link.close(STOP_S if stops else patience_s) and not batcher.backlog.waiting
            if batcher.losses:
                log.warning("lost %s", batcher.losses)
            if batcher.backlog.waiting:
                log.warning("%d samples of the backlog were never sent", batcher.backlog.waiting)
    if not delivered and not stops:
        raise publisher.link.unheard(patience_s)
    return batcher.backlog.sent / source.sample_rate_hz


def _play(
    frames: Iterator["Frame"],
    connect: Callable[[float, float], "Publisher"],
    speed: float | None,
    seconds: float | None,
) -> float:
    from bearingd.sources.playback import first_seconds, play

    first = next(frames)
    frames = chain([first], frames)
    if seconds is not None:
        frames = first_seconds(frames, seconds)
    with connect(first.sample_rate_hz, first.g_per_count) as publisher:
        return play(frames, publisher, 1.0 if speed is None else speed)


def _raise_stopped() -> NoReturn:
    raise Stopped


@contextmanager
def _on_stop(action: Callable[[], None]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: action()))
        yield


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a log that has gone must not stop a sensor
            click.echo(printable(record.getMessage()), err=True)


@contextmanager
def _logging() -> Iterator[None]:
    log.addHandler(handler := _Lines())
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)


def _simulated(source: str, rate_hz: float | None, rpm: float | None) -> Iterator["Frame"]:
    from bearingd.sources.playback import simulate
    from bearingd.sources.simulator import example_machine

    name = source.lower().replace("-", "_")
    if name not in SIMULATIONS:
        raise InputError(f"there is no simulation {source!r}: choose from {', '.join(SIMULATIONS)}")
    if not (rate_hz is None or 1e3 <= rate_hz <= 2e5) or not (rpm is None or 10 <= rpm <= 6e4):
        raise InputError("a simulation takes a --rate from 1000 to 200000, and an --rpm from 10 to 60000")
    given = {key: value for key, value in (("sample_rate_hz", rate_hz), ("rpm", rpm)) if value is not None}
    return simulate(example_machine(SIMULATIONS[name], **given))


def _recorded(
    path: str, channel: str | None, rate_hz: float | None, unit: str | None, rpm: float | None, loop: bool
) -> Iterator["Frame"]:
    from bearingd.sources.recording import read_recording

    recording = read_recording(path, channel, rate_hz, unit)
    yield from recording.frames(rpm=rpm)
    while loop:
        yield from recording.frames(rpm=rpm)
