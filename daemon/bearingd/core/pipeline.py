"""The one path from frames to readings, for the daemon, `diagnose`, the trainer and the benchmarks.

`receive` only checks and stores. `step` takes the waiting sensors in turn, a block at most of each, and
analyses them together.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np

from bearingd.core.analysis import Analysis
from bearingd.core.frame import Frame, FrameError, Packet, Rejection, pack, unpack
from bearingd.core.hands import ALONE, Hands
from bearingd.core.lane import Lane, find_lanes
from bearingd.core.monitoring.monitor import Monitor
from bearingd.core.monitoring.records import Event
from bearingd.core.reading import Reading
from bearingd.core.roster import Roster
from bearingd.core.sensor import Sensor
from bearingd.core.settings import Limits, SensorSettings
from bearingd.core.timing import STALE_AFTER_S
from bearingd.core.vocabulary import SignalState

# They bound a step, so that the caller gets back to its sockets. Longer steps take less CPU and more memory.
BATCHES_PER_STEP, BATCHES_IN_LARGE_PLANT, LARGE_PLANT_CHANNELS = 8, 16, 100
FRAMES_PER_BATCH = 512  # taking so many from a queue lasts about as long
# A classifier's windows gather in their stream: two, and one more for this many channels, up to a block.
# Fetching them costs more than judging one, and a verdict waits for its block's end either way.
CHANNELS_PER_GATHERED_WINDOW = 8
QUIET_S = 0.25  # a stream that pauses this long may have been a burst, and gets a provisional reading
SWEEP_S = 0.1
LATE_S = 0.25  # a block that has waited so long gets no more analysis than it must
RELIEVED = 0.75  # of the backlog's limit: what shedding leaves
OUTRUN = 0.125  # of the longest wait. A frame with a successor so much later makes way; a burst has none


class Pipeline:
    def __init__(self, settings_for: Callable[[str], SensorSettings], limits: Limits | None = None) -> None:
        self.frames = 0  # accepted
        self.rejected = dict.fromkeys(Rejection, 0)
        self.backlog_bytes = 0
        self.arrivals: list[float] = []  # of the frames that the latest step used up
        self.events: list[Event] = []  # of the latest step
        self.monitor = Monitor()
        self.taps: Mapping[str, Callable[[Frame], None]] = {}  # by sensor id; each sees its accepted frames
        self._limits = limits or Limits()
        self._roster = Roster(settings_for, self._limits, self.monitor)
        self.sensors = self._roster.sensors
        self._waiting: dict[Sensor, None] = {}  # an ordered set: who has waited longest comes first
        self._lanes: dict[bytes, Lane] = {}  # the open ones, by how their messages start
        self._stored: list[float] = []  # the arrivals of the frames that needed no step, since the latest
        self._analysis = Analysis()
        self._swept = -math.inf
        self._overdue = False  # a sensor should be stale by now, so the next sweep can't wait

    @property
    def busy(self) -> bool:
        return bool(self._waiting) or self._overdue

    def expect(self, sensor_id: str) -> None:
        """Makes a sensor known, as `stale`, before its first frame."""
        self._roster.expect(sensor_id)

    def check_room(
        self, settings_for: Callable[[str], SensorSettings], limits: Limits, expected: Collection[str]
    ) -> None:
        """Raises InputError where `reconfigure` would."""
        self._roster.allot(settings_for, limits, expected)

    def reconfigure(
        self, settings_for: Callable[[str], SensorSettings], limits: Limits, expected: Collection[str] = ()
    ) -> None:
        """Takes other settings between two steps, and loses no frame, baseline or alarm.

        A sensor that is no longer `expected` is forgotten if it is stale, unless a restart would bring it
        back. Raises InputError, and changes nothing, if the channels would not fit the limits.
        """
        for sensor in self._roster.present:
            self._close_lane(sensor)
        with np.errstate(all="ignore"):  # the windows that have gathered belong to the old models
            self._analysis.classify([it for it in self._roster.present if it.feed and not it.ending])
        self._roster.reconfigure(settings_for, limits, expected)
        self._limits = limits
        self._analysis = Analysis()  # which lets go of the old models

    def restore(self, records: Mapping[str, Any]) -> None:
        """Takes what the monitor saved, before the first frame. Raises InputError if any of it is unusable.

        A channel with an alarm or a learned baseline is made known, so that it shows even if its sensor is
        dead. The others are not, or every trial and mistyped id would be `stale` for good.
        """
        self.monitor.restore(records)
        self._roster.recall()

    def receive(self, messages: Sequence[bytes], now: float) -> list[FrameError]:
        """Takes messages, best some dozens at a time. It counts the unusable ones, and says why."""
        errors, taps = [], self.taps
        for message, (lane, varying, payload) in zip(
            messages, find_lanes(self._lanes, messages), strict=True
        ):
            if lane and not (taps and lane.form.sensor in taps) and lane.take(message, varying, payload, now):
                self.frames += 1
                self._stored.append(now)
                continue
            try:
                self._accept(unpack(message, self._limits.max_frame_bytes), now)
            except FrameError as error:
                self.reject(error)
                errors.append(error.with_traceback(None))  # which would hold every message
        return errors

    def submit(self, frame: Frame, now: float) -> None:
        """Takes a frame that needs no decoding. If it is unusable, counts it and raises FrameError."""
        try:
            self._accept(pack(frame), now)
        except FrameError as error:
            self.reject(error)
            raise

    def reject(self, error: FrameError) -> None:
        self.rejected[error.reason] += 1

    def _accept(self, packet: Packet, now: float) -> None:
        sensor_id, channels = packet.form.sensor, packet.form.channels
        if sensor := self.sensors.get(sensor_id):
            self._close_lane(sensor)
        try:
            packet.check()
        except FrameError as error:
            if error.reason is Rejection.NON_FINITE:
                with suppress(FrameError):
                    sensor = sensor or self._roster.admit(sensor_id, channels)
                    sensor.push_invalid(now)
                    self._waiting[sensor] = None
            raise
        if sensor is None or channels > sensor.reserved_channels:
            sensor = self._roster.admit(sensor_id, channels)
        self.frames += 1
        if self.taps and (tap := self.taps.get(sensor_id)):
            tap(packet.frame)
        self.backlog_bytes += sensor.push(packet, now)
        self._waiting[sensor] = None
        while self.backlog_bytes > (limit := self._limits.backlog_bytes(self._roster.channels)):
            self._relieve(RELIEVED * limit)

    def step(self, now: float, wall_ns: int = 0, hands: Hands = ALONE) -> list[Reading]:
        """One round of analysis, which also sets `events`. Call it again at once while `busy`.

        `now` is monotonic. `wall_ns` is Unix time: it dates what the frames don't, and ends shelving.
        """
        self.arrivals, self._stored = self._stored, []
        sweep = now - self._swept >= SWEEP_S or (self._overdue and not self._waiting)
        if not (sweep or self._waiting):
            self.events = []
            return []
        readings: list[Reading] = []
        with np.errstate(all="ignore"):  # absurd signals end as `unknown` verdicts, not as warnings
            np.setbufsize(512)  # or numpy copies shorter rows together before it works on them
            if sweep:
                self._swept, self._overdue = now, False
                readings += self._sweep(now)
            sensors = self._fill(readings, now)
            self._analysis.classify([sensor for sensor in sensors if sensor.feed and sensor.ripe], hands)
            due, paused = [], []
            for sensor in sensors:
                if stream := sensor.stream:
                    if sensor.due:
                        due.append((sensor, stream))
                    elif sensor.pausing and stream.tape.end == sensor.paused_at:
                        paused.append((sensor, stream))
                sensor.pausing = False
            readings += self._analysis.read(due) + self._analysis.read(paused, provisional=True)
        self.events = self.monitor.observe(readings, self.sensors, wall_ns)
        gather = 2 + self._roster.channels // CHANNELS_PER_GATHERED_WINDOW
        for sensor in sensors:
            self._overdue |= sensor.ending and now > sensor.schedule.stale_at
            sensor.carry_on(gather)
            if sensor.queue:
                self._waiting[sensor] = None
            elif lane := sensor.open_lane(self._limits.max_frame_bytes):
                self._lanes[lane.form.start] = lane
        return readings

    def end(self, sensor_id: str) -> None:
        """Says that a sensor's stream, all of it analysed so far, is over. The next step judges its rest."""
        sensor = self.sensors[sensor_id]
        if sensor.stream:
            self._close_lane(sensor)
            sensor.end()
            self._waiting[sensor] = None

    def _close_lane(self, sensor: Sensor) -> None:
        if sensor.lane:
            del self._lanes[sensor.lane.form.start]
            sensor.close_lane()

    def _relieve(self, enough_bytes: float) -> None:
        """Halves the longest queues. That leaves the rest unbroken, where single frames would leave crumbs.

        It frees a good share at once, since it has to look at every queue to find them.
        """
        queues = sorted(self._waiting, key=attrgetter("backlog_bytes"), reverse=True)
        least_bytes = queues[0].backlog_bytes / 2
        for sensor in queues:
            if sensor.backlog_bytes < least_bytes or self.backlog_bytes < enough_bytes:
                break
            self._shed(sensor, (len(sensor.queue) + 1) // 2)

    def _shed(self, sensor: Sensor, count: int) -> None:
        self.backlog_bytes -= sensor.backlog_bytes
        sensor.shed(count)
        self.backlog_bytes += sensor.backlog_bytes

    def _fill(self, readings: list[Reading], now: float) -> list[Sensor]:
        """Fills the streams of as many waiting sensors as one step may take."""
        sensors, batches = [], 0.0
        most = BATCHES_IN_LARGE_PLANT if self._roster.channels > LARGE_PLANT_CHANNELS else BATCHES_PER_STEP
        for sensor in self._waiting:
            backlog_bytes, frames = sensor.backlog_bytes, len(self.arrivals)
            sensor.late = bool(sensor.queue) and now - sensor.queue[0][1] > LATE_S
            if not sensor.fill(self.arrivals):
                readings += [c.blind(SignalState.INVALID) for c in sensor.channels[: sensor.live or None]]
            self.backlog_bytes += sensor.backlog_bytes - backlog_bytes
            sensors.append(sensor)
            batches += sensor.cost() + (len(self.arrivals) - frames) / FRAMES_PER_BATCH
            if batches >= most:
                break
        for sensor in sensors:
            del self._waiting[sensor]
            self._roster.present[sensor] = None
        return sensors

    def _shed_old(self, now: float) -> None:
        """A burst may wait long. A sensor that sends more than can be analysed gets fresh results instead."""
        max_wait_s = self._limits.max_wait_s
        for sensor in self._waiting:
            if queue := sensor.queue:
                (_, oldest, _), (_, newest, _) = queue[0], queue[-1]
                if now - sensor.shed_at < max_wait_s:  # then the rest of its flood is no burst
                    newest = now
                elif newest - oldest < (sensor.schedule.burst_period_s or 0):  # it sends as it samples
                    newest = oldest
                if now - oldest > max_wait_s:
                    keep_from = now - max_wait_s / 2
                elif newest - oldest > OUTRUN * max_wait_s:
                    keep_from = newest - OUTRUN * max_wait_s / 4
                else:
                    continue
                self._shed(sensor, sum(arrival < keep_from for _, arrival, _ in queue))

    def _sweep(self, now: float) -> list[Reading]:
        """Deals with what the passing of time alone brings: old backlogs, pauses and silence."""
        self._shed_old(now)
        self._roster.expire(now)
        readings = []
        for sensor in [it for it in self._roster.present if now - it.schedule.arrived >= QUIET_S]:
            stream, schedule = sensor.stream, sensor.schedule
            if sensor.queue or sensor.ending:
                continue
            if stream is None:
                if now > schedule.stale_at:
                    seeing = (c for c in sensor.channels if c.reading.state is not SignalState.STALE)
                    readings += [channel.blind(SignalState.STALE) for channel in seeing]
                    self._roster.depart(sensor, now)
            elif now > schedule.due + STALE_AFTER_S - 2 * SWEEP_S:
                self.end(sensor.id)  # just before it is stale, so that its last stretch still counts
            elif now > min(schedule.due, schedule.arrived + 1) + QUIET_S:
                self._close_lane(sensor)
                if stream.tape.end > sensor.paused_at:
                    sensor.paused_at, sensor.pausing = stream.tape.end, True
                    self._waiting[sensor] = None
        return readings
