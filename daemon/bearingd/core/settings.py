"""What the pipeline is told: how to analyse each sensor, and how much to take on."""

from dataclasses import dataclass

from bearingd.core.bearing import Orders
from bearingd.core.frame import MAX_FRAME_BYTES
from bearingd.core.model import Model
from bearingd.core.monitoring.zones import ZONE_LIMITS_MM_S, MachineClass, ZoneLimits


@dataclass(frozen=True)
class ChannelSettings:
    name: str
    bearing: Orders | None = None  # None: the sensor's
    machine: str | None = None  # None: the sensor's


@dataclass(frozen=True)
class SensorSettings:
    model: Model
    bearing: Orders | None = None
    rpm: float | None = None  # for frames that carry no speed
    machine: str | None = None  # None: the sensor is a machine of its own, named by its id
    channels: tuple[ChannelSettings, ...] = ()  # those beyond it are named by their index
    burst_period_s: float | None = None  # None: learned from the sensor's restarts
    machine_class: MachineClass | None = None  # with neither this nor limits of its own, there is no zone
    zone_limits_mm_s: ZoneLimits | None = None  # where B, C and D begin, rising; they override the class
    baseline_hours: float = 2.0  # of running; for a burst sensor, elapsed and with 24 bursts or more
    alarm_after_s: float = 30.0  # of signal that shows a problem, or three bursts; ten times that clears it

    @property
    def zones_mm_s(self) -> ZoneLimits | None:
        return self.zone_limits_mm_s or (ZONE_LIMITS_MM_S[self.machine_class] if self.machine_class else None)


@dataclass(frozen=True)
class Limits:
    max_channels: int = 2048  # over all sensors, so it bounds their number too
    max_frame_bytes: int = MAX_FRAME_BYTES
    max_backlog_bytes: int | None = None  # of samples waiting, over all sensors. None: by the plant's size
    max_wait_s: float = 20.0  # a frame that has waited longer is shed, so that results stay fresh
    forget_after_s: float = 7 * 86_400.0  # of staleness, for a sensor of which nothing is listed or learned

    def backlog_bytes(self, channels: int) -> int:
        """Sensors that started together end their stretches together, and the last may wait for seconds."""
        return self.max_backlog_bytes or min(max(32 << 20, channels * (160 << 10)), 128 << 20)
