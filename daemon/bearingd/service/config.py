"""The configuration file: what it may hold, and how it is read. docs/configuration.md is its manual."""

import re
import socket
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from bearingd.core.bearing import MAX_RPM, Orders
from bearingd.core.catalogue import find_bearing
from bearingd.core.frame import MAX_CHANNELS, MAX_ID_BYTES
from bearingd.core.monitoring.zones import MachineClass
from bearingd.core.sensor import FRAME_OVERHEAD_BYTES
from bearingd.core.settings import Limits, SensorSettings
from bearingd.errors import InputError
from bearingd.models import DEFAULT_MODEL, shipped_models
from bearingd.service.addresses import DEFAULT_HTTP, Address, Endpoint
from bearingd.service.input_config import DEFAULT_INPUT, InputConfig, InputList
from bearingd.service.tables import (
    Count,
    File,
    Number,
    Positive,
    SensorId,
    Table,
    as_word,
    beside_file,
    from_text,
)
from bearingd.tomlfile import read_toml

Name = Annotated[str, Field(min_length=1, max_length=MAX_ID_BYTES)]


class _Geometry(Table):
    elements: Count
    element_diameter: Positive
    pitch_diameter: Positive
    contact_angle_deg: Number = 0


class _Orders(Table):
    bpfo: Positive
    bpfi: Positive
    bsf: Positive
    ftf: Positive


def _bearing(value: object) -> Orders:
    if isinstance(value, str | int):
        return find_bearing(str(value))
    if not isinstance(value, dict):
        raise InputError("give a name, a table of bpfo, bpfi, bsf and ftf, or a table of the geometry")
    if set(map(as_word, value)) & _Orders.model_fields.keys():
        return Orders(**_Orders.model_validate(value).model_dump())
    return Orders.from_geometry(**_Geometry.model_validate(value).model_dump())


def _model(name: str, info: ValidationInfo) -> str:
    return (
        name.lower() if not name or name.lower() in shipped_models() else str(beside_file(Path(name), info))
    )


def _rising(limits: list[float]) -> tuple[float, ...]:
    if len(limits) != 3 or not limits[0] < limits[1] < limits[2]:
        raise InputError("give three rising velocities, where zones B, C and D begin")
    return tuple(limits)


Bearing = Annotated[Orders, PlainValidator(_bearing)]
ModelName = Annotated[str, Field(min_length=1), AfterValidator(_model)]


class ChannelConfig(Table):
    name: Name
    bearing: Bearing | None = None
    machine: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value


class Defaults(Table):
    """What a sensor may leave to `[defaults]`."""

    model: ModelName = DEFAULT_MODEL
    shadow_model: Annotated[str, AfterValidator(_model)] = ""  # a sensor's "" turns off that of [defaults]
    bearing: Bearing | None = None
    rpm: Annotated[Positive, Field(le=MAX_RPM)] | None = None
    burst_period_s: Positive | None = None
    machine_class: Annotated[MachineClass, BeforeValidator(as_word)] | None = None
    zone_limits_mm_s: Annotated[list[Positive], AfterValidator(_rising)] | None = None
    baseline_hours: Positive = SensorSettings.baseline_hours
    alarm_after_s: Positive = SensorSettings.alarm_after_s


class SensorConfig(Defaults):
    machine: Name | None = None
    channels: list[ChannelConfig] = Field(default=[], max_length=MAX_CHANNELS)

    @field_validator("channels")
    @classmethod
    def _distinct(cls, channels: list[ChannelConfig]) -> list[ChannelConfig]:
        """Two channels of one name would be one series. Those beyond the list are named by their index."""
        names = [channel.name for channel in channels] + list(map(str, range(len(channels), MAX_CHANNELS)))
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"{name!r} would name two channels")
        return channels


class LimitsConfig(Table):
    max_channels: Count = Limits.max_channels
    max_frame_bytes: Count = Limits.max_frame_bytes
    max_backlog_bytes: Count | None = None
    max_wait_s: Positive = Limits.max_wait_s
    forget_after_s: Positive = Limits.forget_after_s
    max_queued_frames: Count = 1000  # in ZeroMQ, for each peer

    @model_validator(mode="after")
    def _holds_a_frame(self) -> Self:
        least = self.max_frame_bytes + FRAME_OVERHEAD_BYTES
        if Limits(max_backlog_bytes=self.max_backlog_bytes).backlog_bytes(0) < least:
            raise InputError(
                f"max_backlog_bytes must be at least {least}, to hold a frame of max_frame_bytes"
            )
        return self


class CapturesConfig(Table):
    quota_mib: Number = Field(default=256, ge=0, lt=2**31)


class MqttConfig(Table):
    host: str
    port: Annotated[Count, Field(le=65535)] | None = None
    tls: bool = False
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    username: str | None = None
    password: SecretStr | None = None
    password_file: File | None = None
    topic: str = Field(default_factory=lambda: f"bearingd/{socket.gethostname()}")
    client_id: str | None = None
    period_s: Positive = 60.0

    @field_validator("host")
    @classmethod
    def _only_a_host(cls, host: str) -> str:
        # The message doesn't quote it, since a URL may hold a password.
        if not re.fullmatch(
            r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-fA-F.]*(:[0-9a-fA-F.]*){2,}", host := host.strip()
        ):
            raise InputError("give only a name or an address; port, tls and username are keys of their own")
        return host

    @field_validator("topic")
    @classmethod
    def _a_prefix(cls, topic: str) -> str:
        if not re.fullmatch(r"[^$+#][^+#]{0,200}", topic := topic.rstrip("/")) or not topic.isprintable():
            raise InputError("give up to 200 printable characters, with no + or # and no $ first")
        return topic

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.password and self.password_file:
            raise InputError("give either password or password_file")
        for key, needed in _MQTT_NEEDS.items():
            if getattr(self, key) and not getattr(self, needed):
                raise InputError(f"{key} needs {needed}")
        return self


_MQTT_NEEDS = {
    "password": "username",
    "password_file": "username",
    "ca_file": "tls",
    "cert_file": "tls",
    "key_file": "cert_file",
}


class Config(Table):
    version: Literal[1] = 1
    http: Annotated[Address, from_text(Address.parse)] = DEFAULT_HTTP
    state_dir: File | None = None
    pub: Annotated[Endpoint, from_text(Endpoint.parse)] | None = None
    inputs: InputList = Field(default=[InputConfig.pull(DEFAULT_INPUT)])
    defaults: Defaults = Defaults()
    sensors: dict[SensorId, SensorConfig] = Field(default={}, validate_default=True)
    limits: LimitsConfig = LimitsConfig()
    captures: CapturesConfig = CapturesConfig()
    mqtt: MqttConfig | None = None

    @field_validator("sensors")
    @classmethod
    def _lists_bare_ones(
        cls, sensors: dict[str, SensorConfig], info: ValidationInfo
    ) -> dict[str, SensorConfig]:
        for entry in info.data.get("inputs", ()):
            if entry.bare and entry.bare.sensor not in sensors:
                raise InputError(f'a bare input needs its sensor listed: add [sensors."{entry.bare.sensor}"]')
        return sensors


def read_config(path: Path) -> Config:
    return read_toml(path, Config)
