"""Everything that follows analysis: the store, the control socket, the log of events, and the notifiers."""

import logging
import math
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import zmq

from bearingd.core.pipeline import Pipeline
from bearingd.core.reading import Reading
from bearingd.errors import InputError
from bearingd.service.addresses import Endpoint
from bearingd.service.board import Board
from bearingd.service.config import Config
from bearingd.service.control import ControlServer, Message
from bearingd.service.desk import Desk
from bearingd.service.folder import StateFolder
from bearingd.service.keeper import Keeper
from bearingd.service.logs import Throttle, log
from bearingd.service.notify.mqtt import Mqtt
from bearingd.service.notify.pub import PubSocket
from bearingd.service.notify.topics import topic
from bearingd.service.store.store import Record, Store
from bearingd.service.taps import Taps

PUB_SOCKET_NAME = "pub.sock"


class Watchroom:
    """What it opens is closed with `opened`. With no `state_dir`, its state ends with the process."""

    def __init__(
        self,
        config: Config,
        pipeline: Pipeline,
        context: zmq.Context[zmq.Socket[bytes]],
        throttle: Throttle,
        turning: Callable[[], bool],
        reload: Callable[[], list[str]],
        opened: ExitStack,
    ) -> None:
        self._pipeline, self._context, self._throttle = pipeline, context, throttle
        self._reload = reload
        self.folder = StateFolder(
            config.state_dir or Path(opened.enter_context(tempfile.TemporaryDirectory()))
        )
        opened.callback(self.folder.close)
        self._sockets = opened.enter_context(ExitStack())
        self._control: ControlServer | None = None
        self._pub = self._bind_pub(config.pub) if config.pub else None
        self.store = Store(self.folder, round(config.captures.quota_mib * 2**20))
        self.board = Board(pipeline, turning)
        self._keeper = Keeper(config, pipeline, self.store, self.board)
        opened.callback(self.store.close)
        self._desk = Desk(pipeline.monitor, self._keeper)
        self.mqtt = Mqtt(config.mqtt, self.store, self.board.results) if config.mqtt else None
        if self.mqtt:
            opened.callback(self.mqtt.close)
        self._socket_trouble = self._bind_in_folder()
        self._tried_at_write = 0

    def begin(self) -> None:
        log.info("state in %s", self.folder.path)
        if self._pub:
            log.info("results and events at %s", self._pub.endpoint)
        if self._socket_trouble:
            log.error("no socket in the state folder until it can be written: %s", self._socket_trouble)
        for alarm in self.board.alarms.values():
            log.warning("alarm still stands: %r", alarm.message)

    def turn(self, readings: list[Reading], now: float) -> None:
        """After each step of the pipeline."""
        self._keeper.keep(readings, now)
        self._desk.serve(now)
        self._announce(self._keeper.release(now))
        if self._pub and readings and self._pub.listen():
            for reading in readings:
                name = topic("result", reading.sensor, reading.channel)
                for channel in self._pipeline.sensors[reading.sensor].channels:
                    if channel.name == reading.channel:
                        self._pub.send(name, partial(self.board.result, channel))
        if self._socket_trouble and self.store.healthy and self.store.writes > self._tried_at_write:
            self._socket_trouble, self._tried_at_write = self._bind_in_folder(), self.store.writes

    def reconfigure(self, config: Config) -> None:
        self._keeper.config = config

    def end(self) -> None:
        self._desk.close(time.monotonic())
        self._keeper.save_all()
        self._announce(self._keeper.release(math.inf))

    def _obey(self, message: Message) -> list[str]:
        return self._reload() if message.get("command") == "reload" else self._desk.obey(message)

    def _announce(self, events: list[Record]) -> None:
        for event in events:
            kind = event["kind"]
            bad = kind in ("alarm_raised", "alarm_changed", "signal_lost")
            line = logging.WARNING if bad else logging.INFO, "%s: %r", kind, event["message"]
            if kind.startswith("alarm"):  # never left out
                log.log(*line)
            else:
                self._throttle.log(kind, *line)
            if self._pub and self._pub.listen():
                self._pub.send(topic("event", event["machine"]), event.copy)

    def _bind_pub(self, endpoint: Endpoint) -> PubSocket:
        pub = PubSocket(self._context, endpoint)
        self._sockets.callback(pub.close)
        return pub

    def _bind_in_folder(self) -> str:
        """Says why not, if the folder has no place for a socket."""
        try:
            if self._control is None:
                self._control = ControlServer(self.folder, self._obey, Taps(self._pipeline).follow)
                self._sockets.callback(self._control.close)
            self._control.link()
            if self._pub is None:
                self._pub = self._bind_pub(Endpoint(self.folder.free_socket(PUB_SOCKET_NAME)))
                self._pub.endpoint = f"ipc://{self.folder.path / PUB_SOCKET_NAME}"
                (self.folder.path / PUB_SOCKET_NAME).chmod(0o660)
        except (OSError, InputError) as error:
            return getattr(error, "strerror", None) or str(error)
        return ""
