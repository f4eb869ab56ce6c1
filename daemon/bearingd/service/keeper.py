"""Hands what the monitor finds to the store, and lets it out once it is on the disk. It never waits."""

import time
from collections import deque
from collections.abc import Mapping
from dataclasses import astuple
from statistics import median
from typing import Any, NamedTuple

from bearingd import capture
from bearingd.core.monitoring.records import Alarm, Event
from bearingd.core.pipeline import Pipeline
from bearingd.core.reading import Reading, Stretch
from bearingd.core.speed import SPEED_STEP
from bearingd.errors import InputError
from bearingd.report.text import rounded
from bearingd.service.board import JSON_VERSION, Board, iso_time
from bearingd.service.config import Config
from bearingd.service.plant import portable_model
from bearingd.service.store.database import Damaged
from bearingd.service.store.store import PATIENCE_S, Batch, Record, Store
from bearingd.service.store.trend import FINEST_S, TrendPoint

WRITE_EVERY_S = 600.0  # for the trend and for baselines that are learning. An event is written at once
WRITE_AT_POINTS = 120  # of one channel, which only a replay gathers in that time


class _Held(NamedTuple):
    batch: Batch
    alarms: Mapping[str, Alarm]
    shelves: Mapping[str, int]
    until: float


class Keeper:
    """Belongs to the loop's thread."""

    def __init__(self, config: Config, pipeline: Pipeline, store: Store, board: Board) -> None:
        self.board = board
        self.config, self._pipeline, self._monitor, self._store = config, pipeline, pipeline.monitor, store
        store.open(self._restore)
        self.board.alarms, self.board.shelves = self._monitor.alarms, self._monitor.shelves
        self._alarms = self._monitor.alarms  # the latest that went to the store
        self._last_id = store.announced_id
        self._held: deque[_Held] = deque()
        self._slots: dict[tuple[str, str], int] = {}  # of each channel's latest trend point
        self._write_at = 0.0  # at once, so that a bad disk shows from the start

    def keep(self, readings: list[Reading], now: float) -> None:
        """Takes what the pipeline's latest step gave."""
        for reading in readings:
            if reading.stretch:
                self._add_to_trend(reading, reading.stretch)
        if self._pipeline.events or self._monitor.alarms is not self._alarms:
            self.write(self._pipeline.events, now)
        if now >= self._write_at:
            self._write_at = now + WRITE_EVERY_S
            self._slots = {key: slot for key, slot in self._slots.items() if key in self._monitor.watches}
            self._store.submit(Batch(self._monitor.take_changes(), with_trend=True))

    def write(self, events: list[Event], now: float) -> Batch:
        batch = Batch(self._monitor.take_changes())
        for event in events:
            # Milliseconds, so that ids keep rising even where a store was lost.
            self._last_id = max(self._last_id + 1, time.time_ns() // 10**6)
            record = {"version": JSON_VERSION, "id": self._last_id, "time": iso_time(event.time_ns)}
            record |= event.as_json() | {"capture": None}
            content = event.stretch and self._capture(event, event.stretch, record)
            if content and len(content) <= self._store.captures.quota_bytes:
                record["capture"] = name = f"{self._last_id}.wav"
                batch.captures[name] = content
            batch.events.append(record)
        self._alarms = self._monitor.alarms
        self._held.append(_Held(batch, self._alarms, self._monitor.shelves, now + PATIENCE_S))
        return self._store.submit(batch)

    def release(self, now: float) -> list[Record]:
        """Puts on the board what is on the disk by now, or can't be, and returns its events."""
        events: list[Record] = []
        while self._held and (self._held[0].batch.tried.is_set() or now > self._held[0].until):
            batch, self.board.alarms, self.board.shelves, _ = self._held.popleft()
            events += batch.events
            if events:
                self._store.announced_id = events[-1]["id"]
            batch.announced.set()
        return events

    def save_all(self) -> None:
        self._store.submit(Batch(self._monitor.snapshot(), with_trend=True)).tried.wait(PATIENCE_S)

    def _restore(self, state: dict[str, Any]) -> None:
        try:  # the service's own keys are plain words
            self._pipeline.restore({key: record for key, record in state.items() if key.startswith("[")})
        except InputError as error:
            raise Damaged(str(error)) from None

    def _add_to_trend(self, reading: Reading, stretch: Stretch) -> None:
        key, time_s = (reading.sensor, reading.channel), (reading.time_ns or time.time_ns()) // 10**9
        if self._slots.get(key) == time_s // FINEST_S:
            return
        self._slots[key] = time_s // FINEST_S
        blocks = [block for block in stretch.levels if block.calibrated]
        point = TrendPoint(
            time_s,
            rounded(median(block.velocity_rms_mm_s for block in blocks)) if blocks else None,
            rounded(median(block.rms_g for block in blocks)) if blocks else None,
            rounded(self._monitor.watches[key].change_score),
            rounded(max(stretch.verdict.probabilities.values(), default=None)),
        )
        if self._store.add_point(*key, point) == WRITE_AT_POINTS:
            self._write_at = 0.0

    def _capture(self, event: Event, stretch: Stretch, record: Record) -> bytes:
        sensor, speed = self._pipeline.sensors[event.sensor], stretch.speed
        bearing = next((it.bearing for it in sensor.channels if it.name == event.channel), None)
        settings = capture.Settings(
            bearingd=1,
            sample_rate_hz=stretch.sample_rate_hz,
            unit="g" if any(block.calibrated for block in stretch.levels) else None,
            rpm=speed.mean if speed else None,
            speeds_rpm=speed.rpm.tolist() if speed and speed.slowest < speed.fastest else None,
            speed_step=SPEED_STEP,
            orders=astuple(bearing) if bearing else None,
            model=portable_model(self.config, event.sensor),
            event={key: value for key, value in record.items() if key != "capture"},
        )
        return capture.encode(stretch.samples, settings)
