"""The process: inputs in, the pipeline in the middle, HTTP out, and the loop that turns them."""

import gc
import logging
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from http import HTTPStatus

import zmq

from bearingd.core.monitoring.outages import BLIND
from bearingd.core.reading import Reading
from bearingd.core.vocabulary import FAULTS, Diagnosis, SignalState
from bearingd.errors import InputError
from bearingd.models import load_model
from bearingd.service import heap
from bearingd.service.config import Config
from bearingd.service.crew import Crew
from bearingd.service.exposition import render
from bearingd.service.inputs import Input
from bearingd.service.intake import Intake
from bearingd.service.logs import Throttle, log
from bearingd.service.metrics import PipelineCollector
from bearingd.service.plant import Plant
from bearingd.service.process_metrics import process_metrics
from bearingd.service.pulse import Pulse
from bearingd.service.reload import Reloader
from bearingd.service.service_metrics import ServiceCollector
from bearingd.service.shadow import Shadow
from bearingd.service.status.routes import status_routes
from bearingd.service.systemd import Systemd
from bearingd.service.timings import Timings
from bearingd.service.watchroom import Watchroom
from bearingd.service.web import Response, WebServer

TICK_S = 0.02  # how long a frame waits for others to share its batch
IDLE_MS = 250  # with no input, the loop still turns for staleness, health and signals
CHORES_S = 0.1  # handshakes, reloads and the like wait this long at most
STALLED_AFTER_S = 10.0
SCRAPE_PATIENCE_S = 2.0  # after a pause

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_STALLED = Response(b"the analysis loop is not turning\n", status=HTTPStatus.SERVICE_UNAVAILABLE)


class Daemon:
    """Making one loads the models and takes the ports, or raises InputError. Then `run`, then `close`.

    `read` gives the configuration anew, for a reload.
    """

    def __init__(self, config: Config, read: Callable[[], Config] | None = None) -> None:
        gc.freeze()  # the libraries, or each full collection would stop the loop for 40 ms to walk them
        gc.set_threshold(10_000)  # a step makes thousands of objects, and hardly a cycle
        self._timings = Timings()
        self._throttle = Throttle()
        self._systemd = Systemd(self._status)
        self._reloader = Reloader(
            config,
            read or (lambda: config),
            lambda name: self._timings.timed(load_model(name)),
            self._systemd,
        )
        self.pipeline = self._reloader.plant.pipeline()
        self._shadow = Shadow(self.pipeline, self._throttle)
        self._scraping = threading.Lock()
        self._logged: dict[tuple[str, str], tuple[SignalState, Diagnosis]] = {}  # of each channel
        self._pulse = Pulse()
        self._chores_at = self._trim_at = 0.0
        self._behind = self._stopping = False
        with ExitStack() as opened:
            opened.callback(gc.unfreeze)
            self._crew = Crew()
            opened.callback(self._crew.close)
            context = zmq.Context()
            opened.callback(context.destroy, linger=0)
            self.watchroom = Watchroom(
                config,
                self.pipeline,
                context,
                self._throttle,
                lambda: self.turning,
                self._reloader.reload,
                opened,
            )
            # Other threads read alarms from the board, not from the monitor, which is ahead of the disk.
            self.board, self.store = self.watchroom.board, self.watchroom.store
            self.intake = Intake(context, config.limits, self.pipeline, self._throttle)
            opened.callback(self.intake.close)
            self._collectors = (
                PipelineCollector(self.pipeline, self._timings, self.watchroom).collect,
                process_metrics,
                ServiceCollector(self._reloader, self._shadow, self.intake).collect,
            )
            routes = status_routes(self.pipeline, self.board, self.store)
            self.web = WebServer(config.http, routes | {"/metrics": self._metrics, "/healthz": self._health})
            opened.callback(self.web.close)
            self.intake.configure(self._reloader.plant.inputs)
            opened.callback(self._reloader.close)
            self._opened = opened.pop_all()

    def run(self) -> None:
        """Analyses frames until `stop`."""
        self._pulse.beat(empty_at := time.monotonic(), busy=False)
        for source in self.inputs:
            log.info("taking frames at %s", source.endpoint)
        self.watchroom.begin()
        log.info("status page at http://%s/", self.web.address)
        log.info("metrics at http://%s/metrics", self.web.address)
        self._systemd.ready()
        flooded, step_s = False, 0.0
        while not self._stopping:
            # ZeroMQ doesn't tell when a frame came. It is given the last time that the inputs were
            # seen empty, so the latency that we report errs on the long side.
            if not (flooded or self.pipeline.busy):
                self._shadow.work()
                if not self.intake.wait(0):
                    self.intake.wait(0 if self._shadow.busy else IDLE_MS)
                    empty_at = time.monotonic()
                time.sleep(max(0.0, empty_at + TICK_S - time.monotonic()))
            drained_at = time.monotonic()
            # A flood gets no more time than the analysis, on a processor of any speed.
            flooded = self.intake.drain(arrival=empty_at, deadline=drained_at + max(TICK_S, step_s))
            empty_at, began = drained_at, time.process_time()
            self._step()
            step_s = time.process_time() - began
        self._systemd.stopping()
        self._reloader.close()
        self.watchroom.end()
        self._throttle.flush()
        log.info("stopped")

    def stop(self) -> None:
        """Safe in a signal handler, and from any thread."""
        self._stopping = True

    def stop_on_signals(self) -> None:
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, lambda *_: self.stop())

    def reload_on_hangup(self) -> None:
        signal.signal(signal.SIGHUP, lambda *_: self._reloader.ask())

    def close(self) -> None:
        self._opened.close()

    @property
    def inputs(self) -> list[Input]:
        return self.intake.inputs

    @property
    def turning(self) -> bool:
        return self._pulse.silent_s() < STALLED_AFTER_S and not self._pulse.behind()

    def _step(self) -> None:
        hands = self._crew.hands(self._behind, now := time.monotonic())
        readings = self.pipeline.step(now, time.time_ns(), hands)
        self._behind = self.pipeline.busy
        self._pulse.beat(now := time.monotonic(), self._behind)
        self._timings.finished(self.pipeline.arrivals, now)
        self.watchroom.turn(readings, now)
        for reading in readings:
            self._log_change(reading)
        self._shadow.take(readings, self._reloader.plant)
        if now >= self._chores_at:
            self._chores_at = now + CHORES_S
            self.intake.maintain(now)
            self._reloader.serve(self._switch)
            self._systemd.turn(now)
            self._throttle.tick()
            if now >= self._trim_at and not self._behind:
                self._trim_at = now + heap.TRIM_EVERY_S
                heap.trim()

    def _switch(self, plant: Plant) -> None:
        """Between two steps. On InputError all is as it was."""
        plant.check_room(self.pipeline)  # first, since an input that is closed drops its connections
        opened = self.intake.configure(plant.inputs)
        try:
            plant.configure(self.pipeline)
        except InputError:  # the last frames of a closed input brought new sensors
            self.intake.configure(self._reloader.plant.inputs)
            raise
        self.watchroom.reconfigure(plant.config)
        for source in opened:
            log.info("taking frames at %s", source.endpoint)

    def _status(self) -> str:
        sensors = list(self.pipeline.sensors.values())
        states = [channel.reading.state for sensor in sensors for channel in sensor.channels]
        blind = sum(state in BLIND for state in states)
        status = f"Channels: {len(states)}, blind: {blind}, alarms: {len(self.board.alarms)}"
        return status if self._reloader.successful else f"{status}. The last reload failed"

    def _log_change(self, reading: Reading) -> None:
        state, verdict = reading.state, reading.verdict
        key, condition = (reading.sensor, reading.channel), (state, verdict.diagnosis)
        if state is SignalState.WARMING_UP or self._logged.get(key) == condition:
            return
        if len(self._logged) > 2 * len(watches := self.pipeline.monitor.watches):  # most are forgotten
            self._logged = {known: logged for known, logged in self._logged.items() if known in watches}
        self._logged[key] = condition
        finding = str(verdict.diagnosis if state is SignalState.OK else state)
        detail = f" ({verdict.reason})" if state is SignalState.OK and verdict.reason else ""
        quiet = finding in (Diagnosis.HEALTHY, Diagnosis.UNKNOWN, SignalState.STOPPED)
        self._throttle.log(
            "faults" if finding in FAULTS else f"channels turning {finding}",
            logging.INFO if quiet else logging.WARNING,
            "sensor %r channel %r: %s",
            *key,
            finding + detail,
        )

    def _metrics(self, _: Mapping[str, str]) -> Response:
        self._pulse.wait(SCRAPE_PATIENCE_S)
        if not self.turning:  # or the last verdicts would stand as if they were fresh
            return _STALLED
        with self._scraping:  # several at once would multiply the memory, and finish no sooner
            families = (family for collect in self._collectors for family in collect())
            return Response(render(families), _PROMETHEUS_TEXT)

    def _health(self, _: Mapping[str, str]) -> Response:
        return Response(b"ok\n") if self.turning else _STALLED
