"""Prometheus metrics, read from the pipeline's state at scrape time. docs/metrics.md is their manual.

A value that is not known has no series: a zero would read as a measurement.
"""

from collections.abc import Callable, Iterator
from importlib.metadata import version

from bearingd.core.frame import Rejection
from bearingd.core.monitoring.zones import Zone
from bearingd.core.pipeline import Pipeline
from bearingd.core.reading import STANDARD_GRAVITY, Levels
from bearingd.core.sensor import Sensor
from bearingd.core.vocabulary import Diagnosis, SignalState
from bearingd.service.board import Board
from bearingd.service.exposition import Family, counter, gauge, histogram
from bearingd.service.timings import Timings
from bearingd.service.watchroom import Watchroom

_LEVELS: dict[str, tuple[str, Callable[[Levels], float]]] = {
    "velocity_rms_meters_per_second": (
        "RMS velocity from 10 Hz to 1000 Hz or the sensor's own limit.",
        lambda levels: levels.velocity_rms_mm_s / 1000,
    ),
    "acceleration_rms_meters_per_second_squared": (
        "RMS acceleration, less its mean.",
        lambda levels: levels.rms_g * STANDARD_GRAVITY,
    ),
    "acceleration_peak_meters_per_second_squared": (
        "Largest acceleration, less the mean.",
        lambda levels: levels.peak_g * STANDARD_GRAVITY,
    ),
    "crest_factor": ("Peak over RMS acceleration.", lambda levels: levels.crest_factor),
    "kurtosis": ("Kurtosis of acceleration: 3 for Gaussian noise.", lambda levels: levels.kurtosis),
}

_SENSOR_COUNTS = {
    "samples_lost": "Samples per channel that were never analysed: gaps, and those shed under overload.",
    "samples_shed": "The part of the lost samples that was shed under overload.",
    "gaps": "Breaks in the stream.",
    "restarts": "New streams: a publisher's restart, another rate or channel count, or a new burst.",
}


class PipelineCollector:
    """Runs on an HTTP thread, without a lock. It takes each reading once, and readings never change."""

    def __init__(self, pipeline: Pipeline, timings: Timings, watchroom: Watchroom) -> None:
        self._pipeline, self._timings, self._watchroom = pipeline, timings, watchroom
        self._version = version("bearingd")

    def collect(self) -> Iterator[Family]:
        sensors = list(self._pipeline.sensors.values())
        yield from _channel_metrics(sensors)
        yield from _monitoring_metrics(sensors, self._watchroom.board)
        yield from _sensor_metrics(sensors)
        yield from _store_metrics(self._watchroom)
        yield from self._daemon_metrics()

    def _daemon_metrics(self) -> Iterator[Family]:
        pipeline, timings = self._pipeline, self._timings
        build = gauge("build_info", "The release that is running.", "version")
        build.add_metric([self._version], 1)
        frames = counter("frames", "Frames accepted.")
        frames.add_metric([], pipeline.frames)
        rejected = counter("frames_rejected", "Messages that could not be analysed.", "reason")
        for reason in Rejection:
            rejected.add_metric([reason], pipeline.rejected.get(reason, 0))
        backlog = gauge("backlog_bytes", "Samples waiting for analysis.")
        backlog.add_metric([], pipeline.backlog_bytes)
        latency = histogram(
            "latency_seconds", "From a frame's arrival to its result.", [], [([], timings.latency)]
        )
        by_model = (([model], calls) for model, calls in timings.inference.copy().items())
        inference = histogram(
            "inference_duration_seconds", "One call of a model, on a whole batch.", ["model"], by_model
        )
        yield from (build, frames, rejected, backlog, latency, inference)


def _channel_metrics(sensors: list[Sensor]) -> list[Family]:
    keys = "sensor", "channel"
    info = gauge("channel_info", "The channel's machine and model.", *keys, "machine", "model")
    diagnoses = gauge("diagnosis", "1 for the channel's diagnosis, 0 for the others.", *keys, "diagnosis")
    states = gauge("signal_state", "1 for the state of the signal, 0 for the others.", *keys, "state")
    faults = gauge("fault_probability", "The model's probability of each fault.", *keys, "fault")
    classes = gauge("class_probability", "A window classifier's probability of each label.", *keys, "class")
    speeds = gauge("shaft_speed_rpm", "Shaft speed, from the frames or the configuration.", *keys)
    windows = counter("windows", "Windows analysed.", *keys)
    levels = [(gauge(name, description, *keys), read) for name, (description, read) in _LEVELS.items()]
    all_diagnoses, all_states = tuple(Diagnosis), tuple(SignalState)  # an enum is slow to walk

    for sensor in sensors:
        # A restart may change the number of channels between the two reads.
        for channel, latest in zip(list(sensor.channels), sensor.class_probabilities(), strict=False):
            reading, key = channel.reading, (sensor.id, channel.name)
            info.add_metric((*key, channel.machine, sensor.settings.model.name), 1)
            windows.add_metric(key, sensor.windows)
            for diagnosis in all_diagnoses:
                diagnoses.add_metric((*key, diagnosis), diagnosis is reading.verdict.diagnosis)
            for state in all_states:
                states.add_metric((*key, state), state is reading.state)
            if reading.state is SignalState.OK:
                for fault, probability in reading.verdict.probabilities.items():
                    faults.add_metric((*key, fault), probability)
                for label, probability in latest.items():
                    classes.add_metric((*key, label), probability)
            if reading.state in (SignalState.STALE, SignalState.INVALID):
                continue
            if reading.rpm is not None:
                speeds.add_metric(key, reading.rpm)
            if reading.levels and reading.levels.calibrated:
                for level, read in levels:
                    level.add_metric(key, read(reading.levels))
    return [info, diagnoses, states, faults, classes, speeds, windows, *(level for level, _ in levels)]


def _monitoring_metrics(sensors: list[Sensor], board: Board) -> list[Family]:
    keys = "sensor", "channel"
    levels = gauge("alarm_level", "0 none, 1 warning, 2 danger, on the channel that an alarm names.", *keys)
    info = gauge("alarm_info", "What an alarm is about.", *keys, "machine", "cause", "diagnosis")
    seen = gauge("alarm_acknowledged", "1 if an operator has seen the alarm.", *keys)
    shelved = gauge("alarm_shelved", "1 while the machine's alarms are shelved.", *keys)
    zones = gauge("iso_zone", "1 for the ISO 10816 zone of the velocity, 0 for the others.", *keys, "zone")
    scores = gauge("change_score", "Rise over the baseline: 0 as usual, 1 a warning, 2 danger.", *keys)
    progress = gauge("baseline_progress_ratio", "How much of the baseline is learned.", *keys)

    machines: dict[tuple[str, str], str] = {}
    for sensor in sensors:
        for channel in sensor.channels:
            key, status = (sensor.id, channel.name), board.status(channel)
            machines[key] = channel.machine
            progress.add_metric(key, status.baseline_progress)
            if status.change_score is not None:
                scores.add_metric(key, status.change_score)
            for zone in Zone if status.zone else ():
                zones.add_metric((*key, zone), zone is status.zone)
    # An alarm outlives its channel, as when a sensor comes back with fewer.
    alarms = {(alarm.sensor, alarm.channel): alarm for alarm in board.alarms.values()}
    for key, machine in (machines | {key: alarm.machine for key, alarm in alarms.items()}).items():
        alarm = alarms.get(key)
        levels.add_metric(key, alarm.level if alarm else 0)
        shelved.add_metric(key, machine in board.shelves)
        if alarm:
            info.add_metric((*key, machine, alarm.cause, alarm.diagnosis), 1)
            seen.add_metric(key, alarm.acknowledged)
    return [levels, info, seen, shelved, zones, scores, progress]


def _store_metrics(watchroom: Watchroom) -> Iterator[Family]:
    store, mqtt = watchroom.store, watchroom.mqtt
    connected = mqtt.connected if mqtt else None
    for family, value in (
        (gauge("store_healthy", "0 while the state folder can't be written."), store.healthy),
        (counter("store_writes", "Writes to the state folder that were tried."), store.writes),
        (counter("store_failures", "Those that failed."), store.failures),
        (gauge("store_damaged_files", "Stores that were set aside."), store.database.set_aside_count),
        (gauge("mqtt_connected", "1 while the MQTT broker is connected."), connected),
    ):
        if value is not None:
            family.add_metric([], value)
        yield family


def _sensor_metrics(sensors: list[Sensor]) -> Iterator[Family]:
    for name, description in _SENSOR_COUNTS.items():
        family = counter(name, description, "sensor")
        for sensor in sensors:
            family.add_metric([sensor.id], getattr(sensor, name))
        yield family
    rates = gauge("measured_sample_rate_hertz", "The sample rate by the frames' own times.", "sensor")
    for sensor in sensors:
        if (rate_hz := sensor.measured_rate_hz) is not None:
            rates.add_metric([sensor.id], rate_hz)
    yield rates
