"""Retained states and events for an MQTT broker, from a thread that only reads what was announced.

The store is the outbox: what is kept here is only the id of the last event that the broker confirmed.
So events outlast an outage of the broker, and a restart of the daemon during one.
"""

import json
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from bearingd.errors import InputError
from bearingd.service.config import MqttConfig
from bearingd.service.logs import log
from bearingd.service.notify.topics import topic
from bearingd.service.store.store import Batch, Record, Store

SENT_KEY = "mqtt_sent_id"
POLL_S = 0.25
STATES_S = 1.0
KEEPALIVE_S = 20  # the broker sends the last will after one and a half times this
EVENTS_AT_ONCE = 20

_CONDITION = "signal_state", "diagnosis", "alarm", "shelved"  # a change in these is sent at once


def make_client(config: MqttConfig) -> Any:
    """Reads the password and the certificates, or raises InputError. Opens no socket."""
    try:
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion
    except ImportError:
        raise InputError("mqtt: it needs paho-mqtt: pip install '.[mqtt]' in bearingd's source") from None
    client = Client(CallbackAPIVersion.VERSION2, client_id=config.client_id or config.topic)
    password = config.password.get_secret_value() if config.password else None
    key = "password_file"
    try:
        if config.password_file:
            password = config.password_file.read_text("utf-8-sig").rstrip("\r\n")
        if config.tls:
            key = "ca_file"
            import ssl  # only now, for the memory that it takes

            context = ssl.create_default_context(cafile=config.ca_file)
            key = "cert_file or key_file"
            if config.cert_file:
                context.load_cert_chain(config.cert_file, config.key_file, password="")  # never a prompt
            client.tls_set_context(context)
    except OSError as error:
        raise InputError(f"mqtt.{key}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"mqtt.{key}: not UTF-8 text") from None
    if config.username:
        client.username_pw_set(config.username, password)
    client.will_set(f"{config.topic}/status", "offline", qos=1, retain=True)
    client.reconnect_delay_set(1, 15)
    return client


class Mqtt:
    def __init__(self, config: MqttConfig, store: Store, results: Callable[[], Iterable[Record]]) -> None:
        self.connected = False
        self._config, self._store, self._results = config, store, results
        sent_id = store.saved(SENT_KEY)
        if not isinstance(sent_id, int):  # a new broker is not told the history
            store.submit(Batch({SENT_KEY: (sent_id := store.announced_id)}))
        self._sent_id = sent_id
        self._unconfirmed: dict[int, int] = {}  # event id by message id, in order
        self._confirmed: set[int] = set()  # message ids
        self._states: dict[str, tuple[object, float]] = {}  # by topic: the condition, and when it went
        self._trouble = ""
        self._stop = threading.Event()
        self._client = client = make_client(config)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_message = self._on_retained
        client.on_connect_fail = lambda *_: self._lost(str(sys.exception()))
        client.on_publish = lambda _client, _data, number, *_: self._confirmed.add(number)
        client.connect_async(config.host, config.port or (8883 if config.tls else 1883), KEEPALIVE_S)
        client.loop_start()
        self._thread = threading.Thread(target=self._work, name="mqtt", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """A proper goodbye cancels the will, so `offline` is said first."""
        self._stop.set()
        self._thread.join()
        if self.connected:
            self._send_events()
            goodbye = self._publish("status", "offline", qos=1, retain=True)
            deadline = time.monotonic() + 2
            while goodbye not in self._confirmed and time.monotonic() < deadline:
                time.sleep(0.01)
            self._note_confirmed()
        self._client.on_disconnect = None
        self._client.disconnect()

    def _work(self) -> None:
        states_at = 0.0
        while not self._stop.wait(POLL_S):
            self._note_confirmed()
            if self.connected:
                self._send_events()
                if (now := time.monotonic()) - states_at >= STATES_S:
                    states_at = now
                    self._send_states(now)

    def _send_events(self) -> None:
        # paho itself repeats the unconfirmed ones on the next connection, ahead of any others.
        if self._unconfirmed:
            return
        self._confirmed.clear()
        if self._sent_id < self._store.announced_id:
            for event in self._store.events(EVENTS_AT_ONCE, after=self._sent_id):
                number = self._publish(topic("event", event["machine"]), json.dumps(event), qos=1)
                self._unconfirmed[number] = event["id"]

    def _note_confirmed(self) -> None:
        if self._unconfirmed and self._unconfirmed.keys() <= self._confirmed:
            self._sent_id = max(self._unconfirmed.values())
            self._unconfirmed = {}
            self._store.submit(Batch({SENT_KEY: self._sent_id}))

    def _send_states(self, now: float) -> None:
        """At QoS 0, since a state that waited out an outage would be stale. Each connection sends all."""
        states = self._states
        results = {topic("result", it["sensor"], it["channel"]): it for it in self._results()}
        for name, result in results.items():
            condition, (before, sent_at) = [*map(result.get, _CONDITION)], states.get(name, (None, now))
            if condition != before or now - sent_at >= self._config.period_s:
                states[name] = condition, now
                self._publish(name, json.dumps(result), retain=True)
        for name in states.copy().keys() - results.keys():  # or its last `healthy` would stand for ever
            del states[name]
            self._publish(name, "", retain=True)

    def _on_retained(self, _client: Any, _data: Any, message: Any) -> None:
        if message.retain:
            self._states.setdefault(message.topic.removeprefix(f"{self._config.topic}/"), (None, 0.0))

    def _publish(self, name: str, payload: str, qos: int = 0, retain: bool = False) -> int:
        number: int = self._client.publish(f"{self._config.topic}/{name}", payload, qos, retain).mid
        return number

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._lost(f"it refuses us: {reason}")
            return
        self._publish("status", "online", qos=1, retain=True)
        self._states, self._trouble, self.connected = {}, "", True
        self._client.subscribe(f"{self._config.topic}/result/#")  # to learn what earlier runs left there
        log.info("connected to the MQTT broker %s", self._config.host)

    def _on_disconnect(self, *_: Any) -> None:
        if self.connected or not self._trouble:
            self._lost("the connection was lost" if self.connected else "it hung up: does it expect TLS?")

    def _lost(self, trouble: str) -> None:
        level = logging.DEBUG if trouble == self._trouble else logging.WARNING
        self.connected, self._trouble = False, trouble
        log.log(level, "MQTT broker %s: %s; trying again", self._config.host, trouble)
