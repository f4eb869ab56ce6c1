"""Turns a configuration into a pipeline, with every model that it names loaded and tried."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from bearingd.core.model import Model
from bearingd.core.pipeline import Pipeline
from bearingd.core.settings import ChannelSettings, Limits, SensorSettings
from bearingd.models import load_model, shipped_models
from bearingd.service.access import Access
from bearingd.service.config import Config, SensorConfig
from bearingd.service.input_config import InputConfig

_shipped = cache(shipped_models)  # the loop asks, and must not wait for a disk each time


def _filled(own: SensorConfig, config: Config) -> SensorConfig:
    inherited = {key: value for key, value in config.defaults if key not in own.model_fields_set}
    if own.machine_class:  # or the limits of [defaults] would override the sensor's own class
        inherited.pop("zone_limits_mm_s", None)
    return own.overridden(**inherited)


def portable_model(config: Config, sensor_id: str) -> str:
    """The sensor's model, as a name or a path that holds from any working folder."""
    name = _filled(config.sensors.get(sensor_id, SensorConfig()), config).model
    return name if name.lower() in _shipped() else str(Path(name).absolute())


class Plant:
    """A configuration with its models loaded and tried, and its keys read. It may raise InputError."""

    def __init__(self, config: Config, load: Callable[[str], Model] = load_model) -> None:
        self.config = config
        self.limits = Limits(**config.limits.model_dump(exclude={"max_queued_frames"}))
        self.inputs = [(_with_channels(entry, config), Access(entry)) for entry in config.inputs]
        load_once = cache(load)  # sensors share a batch only if they share the Model itself
        self._unlisted = _loaded(_filled(SensorConfig(), config), load_once)
        self._listed = {
            name: _loaded(_filled(own, config), load_once) for name, own in config.sensors.items()
        }

    def settings_for(self, sensor_id: str) -> SensorSettings:
        return self._listed.get(sensor_id, self._unlisted)[0]

    def shadow_for(self, sensor_id: str) -> Model | None:
        return self._listed.get(sensor_id, self._unlisted)[1]

    def check_room(self, pipeline: Pipeline) -> None:
        pipeline.check_room(self.settings_for, self.limits, self.config.sensors)

    def configure(self, pipeline: Pipeline) -> None:
        pipeline.reconfigure(self.settings_for, self.limits, self.config.sensors)

    def pipeline(self) -> Pipeline:
        self.configure(pipeline := Pipeline(self.settings_for, self.limits))
        return pipeline


def _loaded(sensor: SensorConfig, load: Callable[[str], Model]) -> tuple[SensorSettings, Model | None]:
    channels = tuple(ChannelSettings(**dict(channel)) for channel in sensor.channels)
    values: dict[str, Any] = dict(sensor) | {"model": load(sensor.model), "channels": channels}
    shadow = values.pop("shadow_model")
    return SensorSettings(**values), load(shadow) if shadow else None


def _with_channels(entry: InputConfig, config: Config) -> InputConfig:
    if entry.bare is None or entry.bare.channels:
        return entry
    named = len(config.sensors[entry.bare.sensor].channels)
    return entry.overridden(bare=entry.bare.overridden(channels=named or 1))
