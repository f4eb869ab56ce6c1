"""`bearingd run`: the daemon."""

import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import click

from bearingd.cli import options
from bearingd.errors import InputError


@click.command()
@click.option("--config", "path", type=Path, metavar="FILE", help="A TOML file. Flags override it.")
@click.option(
    "--input",
    "endpoints",
    metavar="ENDPOINT",
    multiple=True,
    help="Bind a PULL socket here: tcp://HOST:PORT or ipc://PATH.  [default: tcp://127.0.0.1:5555]",
)
@click.option(
    "--plain-tcp-from",
    metavar="ADDRESS",
    multiple=True,
    help="Let this address or range publish to --input, with no keys and no encryption.",
)
@click.option(
    "--http", metavar="HOST:PORT", help="Serve /metrics and /healthz here.  [default: 127.0.0.1:9750]"
)
@options.model
@click.option("--shadow-model", metavar="NAME_OR_PATH", help="A second model, which only feeds metrics.")
@options.bearing
@options.orders
@options.geometry
@options.rpm
@click.option(
    "--state-dir",
    type=Path,
    metavar="DIR",
    help="Keep baselines, alarms and captures here.  [default: $STATE_DIRECTORY or ~/.local/state/bearingd]",
)
@click.option(
    "--pub",
    metavar="ENDPOINT",
    help="Bind a PUB socket for results and events.  [default: in the state folder]",
)
def run(
    path: Path | None,
    endpoints: tuple[str, ...],
    plain_tcp_from: tuple[str, ...],
    http: str | None,
    model: str | None,
    shadow_model: str | None,
    bearing: str | None,
    orders: str | None,
    geometry: str | None,
    rpm: float | None,
    state_dir: Path | None,
    pub: str | None,
) -> None:
    """Run the daemon: frames in; alarms, events and metrics out.

    The model, bearing and speed hold for every sensor that the configuration gives none of its own.
    SIGHUP reloads it.
    """
    early_hangups = []  # they would end the process while it loads
    signal.signal(signal.SIGHUP, lambda number, _: early_hangups.append(number))

    with _without_openssl():
        from bearingd.service.addresses import Address, Endpoint
        from bearingd.service.config import Config, read_config
        from bearingd.service.daemon import Daemon
        from bearingd.service.folder import default_folder
        from bearingd.service.input_config import InputConfig
        from bearingd.service.logs import log_to_stderr

    if rpm == 0:
        raise InputError(
            "--rpm is the speed while running, so above 0: a frame can say that a machine stands"
        )
    if plain_tcp_from and not endpoints:
        raise InputError("--plain-tcp-from needs --input; in a file it is a key of [[inputs]]")

    def read() -> Config:
        config = read_config(path) if path else Config()
        return config.overridden(
            http=None if http is None else Address.parse(http),
            inputs=[InputConfig.pull(endpoint, plain_tcp_from) for endpoint in endpoints] or None,
            state_dir=state_dir or config.state_dir or default_folder(),
            pub=None if pub is None else Endpoint.parse(pub),
            defaults=config.defaults.overridden(
                model=model,
                shadow_model=shadow_model,
                bearing=options.bearing_from(bearing, orders, geometry),
                rpm=rpm,
            ),
        )

    log_to_stderr()
    with closing(Daemon(read(), read)) as daemon:
        daemon.stop_on_signals()
        daemon.reload_on_hangup()
        if early_hangups:  # the file may have changed after it was read
            signal.raise_signal(signal.SIGHUP)
        daemon.run()


@contextmanager
def _without_openssl() -> Iterator[None]:
    """hashlib and http.server load it if they can, and do without. It takes 5 MiB, and only MQTT needs it."""
    own_hashes = find_spec("_sha1")  # a Python that is built for FIPS has only OpenSSL's
    withheld = {"_hashlib", "ssl"} - sys.modules.keys() if own_hashes else set()
    sys.modules.update(dict.fromkeys(withheld))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in withheld:
            del sys.modules[name]
