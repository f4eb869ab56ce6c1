"""The ZeroMQ sockets that frames arrive on."""

import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import cast

import zmq

from bearingd.core.frame import HEADER, MAX_ID_BYTES, FrameError, Rejection
from bearingd.core.pipeline import Pipeline
from bearingd.errors import InputError
from bearingd.ipc import refuse_taken
from bearingd.service.access import Access
from bearingd.service.addresses import Address
from bearingd.service.bare import Framer
from bearingd.service.config import LimitsConfig
from bearingd.service.input_config import InputConfig
from bearingd.service.logs import Throttle

# ZeroMQ answers a message over its own limit by dropping the connection unseen. So that limit lies
# far above ours, where a frame can still be counted and its sender named.
HANG_UP_FACTOR = 16
# After an ordinary disconnect ZeroMQ announces its next try at once. This much silence means it gave up.
GIVEN_UP_AFTER_S = 0.5
TURN_FRAMES, TURN_BYTES = 64, 128 << 10  # taken from one input before the next has its turn
HANDSHAKE_MS = 10_000
SILENT_S, MAX_SILENT_S = 10.0, 60.0  # before a connection is made anew; it doubles while nothing comes

_NOBLOCK, _POLLIN = int(zmq.NOBLOCK), int(zmq.POLLIN)
_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
_EVENTS = _FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED


class Input:
    """A PULL or SUB socket that feeds a pipeline, and that publishers connect to.

    `domain` is its name towards the authenticator.
    """

    def __init__(
        self,
        context: zmq.Context[zmq.Socket[bytes]],
        config: InputConfig,
        access: Access,
        domain: str,
        limits: LimitsConfig,
        pipeline: Pipeline,
        throttle: Throttle,
    ) -> None:
        self.config, self.access, self.domain = config, access, domain
        self._pipeline, self._throttle = pipeline, throttle
        self._framer = Framer(config.bare) if config.bare else None
        self._place = config.endpoint.place
        self._refused = 0
        self.endpoint = str(config.endpoint)
        self.socket = context.socket(zmq.SUB if config.socket == "sub" else zmq.PULL)
        self.socket.rcvhwm = limits.max_queued_frames
        self.socket.maxmsgsize = HANG_UP_FACTOR * (limits.max_frame_bytes + MAX_ID_BYTES + 1 + HEADER.size)
        self.socket.ipv6 = isinstance(self._place, Address) and self._place.is_ipv6
        # A peer that loses power closes nothing. The kernel finds that out within a minute.
        self.socket.tcp_keepalive, self.socket.tcp_keepalive_idle = 1, 30
        self.socket.tcp_keepalive_intvl, self.socket.tcp_keepalive_cnt = 10, 3
        self.socket.handshake_ivl = HANDSHAKE_MS
        access.guard(self.socket, domain)
        if config.socket == "sub":
            for prefix in set(config.subscribe):
                self.socket.subscribe(prefix)
        self._monitor = self.socket.get_monitor_socket(_EVENTS, f"inproc://events-{domain}")
        try:
            self._open()
        except (zmq.ZMQError, OSError) as error:
            self.close()
            cause = os.strerror(error.errno) if error.errno else error
            raise InputError(f"input {self.endpoint}: {cause}") from None

    def _open(self) -> None:
        if isinstance(self._place, str):
            refuse_taken(self._place)
        self.socket.bind(self.endpoint)
        self.endpoint = self.socket.get_string(zmq.LAST_ENDPOINT)

    def can_become(self, config: InputConfig, access: Access) -> bool:
        """False if it takes another socket, and so new connections."""
        return _fixed(config, access) == _fixed(self.config, self.access)

    def become(self, config: InputConfig, access: Access) -> None:
        if config.socket == "sub":
            for prefix in set(config.subscribe) - set(self.config.subscribe):
                self.socket.subscribe(prefix)
            for prefix in set(self.config.subscribe) - set(config.subscribe):
                self.socket.unsubscribe(prefix)
        if config.bare != self.config.bare:
            self._framer = Framer(config.bare) if config.bare else None
        self.config, self.access = config, access

    def take_turn(self, arrival: float) -> bool:
        """Hands the pipeline some of the waiting messages. True if more may be waiting."""
        # Runs once for every frame. Asking the part for `more` is cheaper than asking the socket.
        recv: Callable[[int, bool], zmq.Frame] = self.socket.recv  # type: ignore[assignment]
        messages, size, more, screened = [], 0, True, self.access.guarded or self._framer
        for _ in range(TURN_FRAMES):
            try:
                part = recv(_NOBLOCK, False)
                message = self._screen(part) if screened or part.more else part.bytes
            except zmq.Again:
                more = False
                break
            if message is not None:
                messages.append(message)
                if (size := size + len(message)) > TURN_BYTES:
                    break
        for rejection in self._pipeline.receive(messages, arrival):
            self._log_rejection(rejection)
        return more

    def maintain(self, now: float) -> int:
        """Called several times a second. Returns how many connections were refused since the last."""
        self._read_events(now)
        refused, self._refused = self._refused, 0
        return refused

    def close(self) -> None:
        self.socket.disable_monitor()
        self._monitor.close(linger=0)
        self.socket.close(linger=0)

    def _screen(self, part: zmq.Frame) -> bytes | None:
        """The frame in a message, if its sender may publish it."""
        framer = self._framer
        if framer and part.more:  # a topic, as GNU Radio's `key` gives
            part = self.socket.recv(copy=False)
        if part.more:
            if framer:
                framer.broken = True
            self._discard_rest()
            return None
        message = part.bytes
        if self.access.guarded:
            # Asked for every frame, since a key that is revoked keeps its connection.
            peer: str = part.get("User-Id")  # type: ignore[assignment]
            if not (claim := framer.prefix if framer else message).startswith(self.access.prefixes(peer)):
                sensor = claim[:MAX_ID_BYTES].partition(b"\0")[0].decode(errors="replace")
                self._reject(FrameError(Rejection.UNAUTHORIZED, f"{peer!r} may not publish it", sensor))
                return None
        if framer is None:
            return message
        self._read_events(time.monotonic())  # a connection is announced before its first message
        return framer.frame(message, part.get(zmq.SRCFD))

    def _read_events(self, now: float) -> None:
        while _readable(self._monitor):
            event, _ = self._monitor.recv_multipart()  # pyzmq's own reader would import asyncio: 2 MiB
            self._note(int.from_bytes(event[:2], sys.byteorder), now)

    def _note(self, event: int, now: float) -> None:
        if event == zmq.EVENT_HANDSHAKE_SUCCEEDED and self._framer:
            self._framer.broken = True
        elif event & _FAILED and self.access.guarded:
            self._refused += 1
            if event != zmq.EVENT_HANDSHAKE_FAILED_AUTH:  # the authenticator has told of those
                needs = "a key of its own and this input's public key" if self.access.key else "plain ZeroMQ"
                message = "%s: a peer failed the handshake; it needs %s"
                self._throttle.log("refused peers", logging.WARNING, message, self.endpoint, needs)

    def _discard_rest(self) -> None:
        while self.socket.recv(copy=False).more:  # ZeroMQ delivers all parts or none, so this can't block
            pass
        self._reject(FrameError(Rejection.MALFORMED, "a message of several parts; a frame is one part"))

    def _reject(self, error: FrameError) -> None:
        self._pipeline.reject(error)
        self._log_rejection(error)

    def _log_rejection(self, error: FrameError) -> None:
        kind = f"frames rejected as {error.reason}"
        self._throttle.log(kind, logging.WARNING, "rejected a frame as %s: %s", error.reason, error)


class ConnectedInput(Input):
    """Connects to a publisher that is bound.

    ZeroMQ reconnects by itself, except after it has hung up on a peer for breaking the protocol,
    as a message over its size limit does. The socket's events tell that case from the others.

    A peer that froze, or lies behind a relay that was cut, shows only by its silence. Heartbeats would
    find it, but libzmq aborts the process if it sends one to a peer that is gone while the queue is full.
    """

    def _open(self) -> None:
        self.socket.reconnect_ivl_max = 1000
        self.socket.connect_timeout = HANDSHAKE_MS
        self._greeted = False
        self._dropped_at: float | None = None
        self._heard_at, self._patience_s = time.monotonic(), SILENT_S
        self.socket.connect(self.endpoint)

    def take_turn(self, arrival: float) -> bool:
        if not _readable(self.socket):
            return False
        self._heard_at, self._patience_s = arrival, SILENT_S
        return super().take_turn(arrival)

    def maintain(self, now: float) -> int:
        refused = super().maintain(now)
        if self._dropped_at is not None and now - self._dropped_at > GIVEN_UP_AFTER_S:
            self._explain_drop()
            self._dial_again()
        elif self._greeted and now - self._heard_at > self._patience_s and not _readable(self.socket):
            self._tell(logging.INFO, "nothing comes from %s; connecting anew")
            self._patience_s = min(2 * self._patience_s, MAX_SILENT_S)
            self._dial_again()
        return refused

    def _note(self, event: int, now: float) -> None:
        super()._note(event, now)
        if event == zmq.EVENT_DISCONNECTED:
            self._dropped_at = now
        elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self._tell(logging.INFO, "connected to %s")
            self._greeted, self._dropped_at, self._heard_at = True, None, now
        elif event == zmq.EVENT_CONNECT_RETRIED:
            if self._greeted:
                self._tell(logging.WARNING, "lost %s; trying again")
            self._greeted, self._dropped_at = False, None

    def _tell(self, level: int, message: str) -> None:
        if self._patience_s == SILENT_S:  # or a sensor that sleeps would fill the log
            self._throttle.log("connections", level, message, self.endpoint)

    def _explain_drop(self) -> None:
        if self._greeted:
            detail = f"{self.endpoint} sent a message of over {self.socket.get(zmq.MAXMSGSIZE)!r} bytes"
            self._reject(FrameError(Rejection.OVERSIZED, detail))
        elif not self.access.guarded:
            message = "%s is not the matching ZeroMQ socket: pull needs PUSH, and sub needs PUB"
            self._throttle.log("connections", logging.WARNING, message, self.endpoint)

    def _dial_again(self) -> None:
        self._greeted, self._dropped_at = False, None
        with suppress(zmq.ZMQError):  # it may have forgotten the endpoint already
            self.socket.disconnect(self.endpoint)
        self.socket.connect(self.endpoint)


def _readable(socket: zmq.Socket[bytes]) -> bool:
    return bool(cast(int, socket.get(zmq.EVENTS)) & _POLLIN)


def _fixed(config: InputConfig, access: Access) -> tuple[object, ...]:
    return config.socket, config.bind, config.connect, access.key, access.guarded
