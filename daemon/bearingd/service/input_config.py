"""The `[[inputs]]` tables of the configuration file."""

import ipaddress
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo, model_validator

from bearingd.core.frame import MAX_CHANNELS, MAX_RATE_HZ, MAX_SCALE, MIN_RATE_HZ, MIN_SCALE
from bearingd.errors import InputError
from bearingd.keys import SECRET_SUFFIX, is_key
from bearingd.service.addresses import Address, Endpoint
from bearingd.service.tables import Count, File, Number, OneOrMore, SensorId, Table, as_word, from_text

DEFAULT_INPUT = "tcp://127.0.0.1:5555"
_CURVE = (
    'key = "daemon.key" and clients = [{ key = "pump.pub", sensors = ["pump"] }],'
    " with the files of `bearingd keys daemon pump`"
)

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def parse_network(text: str) -> Network:
    try:
        return ipaddress.ip_network(text.strip(), strict=False)
    except ValueError:
        raise InputError(
            f"{text!r} is no address, such as 192.168.1.20, or range, such as 192.168.1.0/24"
        ) from None


def _with_folder(value: object, info: ValidationInfo) -> tuple[str, Path]:
    return str(value), Path(info.context or "")


def _no_secret(value: object) -> object:
    """Or "no such file" would put the key into the log."""
    if isinstance(value, str) and is_key(value) and not value.endswith(SECRET_SUFFIX):
        raise InputError(f"give the key's file, NAME{SECRET_SUFFIX}, and not the key itself")
    return value


class ClientConfig(Table):
    key: Annotated[tuple[str, Path], PlainValidator(_with_folder)]  # a public key, or its file in that folder
    sensors: Annotated[list[SensorId], Field(min_length=1), OneOrMore]  # a final * stands for any ending


class BareConfig(Table):
    sensor: SensorId
    format: Annotated[Literal["int16", "int32", "float32"], BeforeValidator(as_word)]
    sample_rate_hz: Annotated[Number, Field(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)]
    channels: Annotated[Count, Field(le=MAX_CHANNELS)] | None = None  # None: as many as the sensor names
    g_per_count: Annotated[Number, Field(gt=MIN_SCALE, le=MAX_SCALE)] | None = None


class InputConfig(Table):
    """Key files are only named here. `Access` reads them."""

    socket: Annotated[Literal["pull", "sub"], BeforeValidator(as_word)] = "pull"
    bind: Annotated[Endpoint, from_text(Endpoint.parse)] | None = None
    connect: Annotated[Endpoint, from_text(Endpoint.parse)] | None = None
    # What sensor ids must start with.
    subscribe: Annotated[list[str], OneOrMore] = Field(default=[""], min_length=1)
    key: Annotated[File, BeforeValidator(_no_secret)] | None = None
    clients: list[ClientConfig] = Field(default=[])
    plain_tcp_from: Annotated[list[Annotated[Network, from_text(parse_network)]], OneOrMore] = Field(
        default=[], min_length=1
    )
    bare: BareConfig | None = None

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if (self.bind is None) == (self.connect is None):
            raise InputError("give either bind or connect")
        if self.connect and not self.connect.port:
            raise InputError("connect needs the publisher's port")
        if self.socket != "sub" and "subscribe" in self.model_fields_set:
            raise InputError('subscribe needs socket = "sub"')
        return self

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        place = self.endpoint.place
        if bool(self.key) != ("clients" in self.model_fields_set):
            raise InputError(f"CURVE needs both key and clients: {_CURVE}")
        if self.plain_tcp_from and (self.key or not isinstance(place, Address)):
            raise InputError("plain_tcp_from is for a tcp:// input that has no key")
        if isinstance(place, Address) and not (place.is_loopback or self.key or self.plain_tcp_from):
            raise InputError(
                f"{self.endpoint} is beyond loopback, so say who may publish. Add {_CURVE}. For devices"
                ' without CURVE, add plain_tcp_from = ["192.168.1.20"] instead, with their addresses'
            )
        return self

    @property
    def endpoint(self) -> Endpoint:
        endpoint = self.bind or self.connect
        assert endpoint is not None
        return endpoint

    @classmethod
    def pull(cls, endpoint: str, plain_tcp_from: Sequence[str] = ()) -> Self:
        """As the flags give it."""
        bind, networks = Endpoint.parse(endpoint), [parse_network(text) for text in plain_tcp_from]
        if not isinstance(bind.place, Address):
            return cls(bind=bind)
        if not (bind.place.is_loopback or networks):
            raise InputError(
                f"--input {bind} is beyond loopback, so say who may publish: add --plain-tcp-from with"
                " the publishers' addresses, or list the input with its keys in a --config file"
            )
        return cls(bind=bind, plain_tcp_from=networks) if networks else cls(bind=bind)


def _distinct(inputs: list[InputConfig]) -> list[InputConfig]:
    endpoints = [str(entry.endpoint) for entry in inputs]
    for endpoint in endpoints:
        if endpoints.count(endpoint) > 1 and not endpoint.endswith(":0"):
            raise InputError(f"{endpoint} is listed twice")
    sensors = [entry.bare.sensor for entry in inputs if entry.bare]
    for sensor in sensors:
        if sensors.count(sensor) > 1:
            raise InputError(f"sensor {sensor!r} has two bare inputs")
    return inputs


InputList = Annotated[list[InputConfig], Field(min_length=1), AfterValidator(_distinct)]
