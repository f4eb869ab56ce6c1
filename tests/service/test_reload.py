"""Reloads, what systemd is told, and shadow models."""

import os
import re
import select
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import onnx
import pytest

from bearingd.core.frame import Frame
from bearingd.core.model import SPEC_KEY
from bearingd.core.vocabulary import Diagnosis
from bearingd.errors import InputError
from bearingd.service.config import Config
from bearingd.service.control import ask
from bearingd.service.logs import Throttle
from bearingd.service.plant import Plant
from bearingd.service.shadow import Shadow
from bearingd.sources.simulator import Simulation, example_machine
from core.bench import TONE_MODEL, Bench
from daemon_process import ANY_PORT, bearingd, eventually
from tones import RATE_HZ, ToneSensor

SUCCESSFUL = "bearingd_config_last_reload_successful"
INPUT = f"[[inputs]]\nbind = 'tcp://{ANY_PORT}'\n"
HANGS_ON_SIGUSR1 = """
import os, signal, time
from bearingd.cli.main import main
signal.signal(signal.SIGUSR1, lambda *_: (os.write(2, b"hanging"), time.sleep(600)))
main()
"""
HANGS_UP_WHILE_LOADING = """
import signal
from bearingd.cli.main import main
from bearingd.service import daemon
load = daemon.load_model
daemon.load_model = lambda name: (signal.raise_signal(signal.SIGHUP), load(name))[1]
main()
"""


def write_contrary(tone_model, path):
    """The tone model with its two meanings swapped."""
    model = onnx.load(tone_model)
    spec = model.metadata_props[0].value.replace(
        '"low":"healthy","high":"outer_race"', '"low":"outer_race","high":"healthy"'
    )
    onnx.helper.set_model_props(model, {SPEC_KEY: spec})
    onnx.save(model, path)
    return path


def wait_for(daemon, push, sensor, diagnosis):
    return daemon.scrape_when(
        lambda s: s.diagnosis(sensor.sensor) == diagnosis, lambda: push.send(sensor.message())
    )


def test_a_hangup_during_the_start_reloads_after_it(start):
    start(command=(sys.executable, "-c", HANGS_UP_WHILE_LOADING, "run")).wait_for_log("reloaded")


def test_reloads_under_a_stream_drop_no_frame(start, tone_model, tmp_path):
    models = tone_model, write_contrary(tone_model, tmp_path / "contrary.onnx")
    daemon, done = start(config=INPUT), threading.Event()
    push, sensor = daemon.connect(), ToneSensor("pump")

    def stream():
        while not done.wait(0.002):
            push.send(sensor.message(100))

    with ThreadPoolExecutor(1) as pool:
        streaming = pool.submit(stream)
        try:
            for turn in range(8):
                more = INPUT * (turn % 2)
                daemon.reload(f"{INPUT}{more}[sensors.pump]\nmodel = '{models[turn % 2]}'\n[sensors.s{turn}]")
        finally:
            done.set()
        streaming.result()
    scrape = daemon.scrape_when(lambda s: s.total("bearingd_frames_total") == sensor.position / 100)
    for count in "samples_lost", "gaps", "restarts":
        assert scrape.total(f"bearingd_{count}_total") == 0
    assert {sample.labels["sensor"] for sample in scrape.find("bearingd_channel_info")} == {"pump", "s7"}
    wait_for(daemon, push, sensor, "outer_race")
    wait_for(daemon, daemon.connect(-1), ToneSensor("s7"), "healthy")


def test_sighup_takes_a_replaced_model_file_and_keeps_alarm_and_baseline(start, tone_model, tmp_path):
    (model := tmp_path / "mine.onnx").write_bytes(tone_model.read_bytes())
    daemon = start(config=f"[defaults]\nbaseline_hours = 0.01\n[sensors.pump]\nmodel = '{model}'")
    push, pump, fan = daemon.connect(), ToneSensor("pump"), ToneSensor("fan", "outer_race")
    pump.send(push, 110), fan.send(push)
    learned = "bearingd_baseline_progress_ratio"
    daemon.scrape_when(lambda s: s.alarm("fan") and s.total(learned, sensor="pump") == 1)

    write_contrary(tone_model, model)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("info: reloaded")
    scrape = wait_for(daemon, push, pump, "outer_race")
    assert (scrape.alarm("fan"), scrape.total(learned, sensor="pump")) == (1, 1)


def test_a_bad_file_model_key_or_port_leaves_the_old_one_running(start, tone_model, tmp_path):
    good = f"{INPUT}[sensors.pump]\n"
    daemon = start(config=good)
    push, sensor = daemon.connect(), ToneSensor("unlisted")
    wait_for(daemon, push, sensor, "healthy")
    (cut := tmp_path / "cut.onnx").write_bytes(tone_model.read_bytes()[:500])
    taken = daemon.url.replace("http", "tcp")
    for text, words in {
        "[sensors.fan\n": "not valid TOML",
        f"{good}[sensors.fan]\nrmp = 1": "sensors.fan.rmp: unknown key",
        f"{good}[sensors.fan]\nmodel = '{cut}'": "cut.onnx: not a usable ONNX file",
        f"{good}[sensors.fan]\nshadow_model = 'absent.onnx'": "absent.onnx: no such file",
        f"{INPUT}key = 'absent.key'\nclients = []\n[sensors.fan]": "absent.key: No such file",
        f"[[inputs]]\nbind = '{taken}'\n[sensors.fan]": "Address already in use",
        f"{good}[sensors.fan]\n[limits]\nmax_channels = 2": "max_channels is 2, but the sensors have 3",
        # This one would also replace the input, whose sensor must keep its connection.
        f"{INPUT}socket = 'sub'\n[sensors.fan]\n[limits]\nmax_channels = 1": "max_channels is 1",
    }.items():
        with pytest.raises(InputError, match=words):
            daemon.reload(text)
        assert re.search(f"error: not reloaded.*{words}", daemon.log)
        scrape = daemon.scrape()
        assert (scrape.total(SUCCESSFUL), scrape.state("pump"), scrape.state("fan")) == (0, "stale", None)
    assert wait_for(daemon, push, ToneSensor("later"), "healthy").total("bearingd_samples_lost_total") == 0

    daemon.config.unlink()
    assert re.match("error: not reloaded.*No such file", daemon.command("reload"))
    daemon.config.write_text(good)
    assert daemon.command("reload") == "reloaded (inputs: 1, sensors: 1)\n"
    assert daemon.scrape().total(SUCCESSFUL) == 1


def test_a_bad_file_that_the_command_names_reaches_the_daemon_and_its_metric(start, tmp_path):
    daemon = start(config=f"state_dir = '{tmp_path}'\n")
    daemon.config.write_text(f"state_dir = '{tmp_path}'\n[sensors.fan\n")
    result = bearingd("reload", "--config", daemon.config)
    assert result.returncode == 2 and re.match("error: not reloaded.*not valid TOML", result.stderr)
    assert daemon.scrape().total(SUCCESSFUL) == 0


def test_what_needs_a_restart_is_named_and_the_rest_applied(start):
    daemon = start("--rpm", 900, config="")
    changes = "[captures]\nquota_mib = 1\n[limits]\nmax_frame_bytes = 4096\n"
    for _ in range(2):
        lines = daemon.reload(f"{changes}[defaults]\nrpm = 3000\n[sensors.pump]")
        assert lines[1] == "only a restart applies the change to captures, limits.max_frame_bytes"
    scrape = wait_for(daemon, daemon.connect(), ToneSensor("pump"), "healthy")
    assert (scrape.total("bearingd_config_restart_needed"), scrape.total("bearingd_shaft_speed_rpm")) == (
        1,
        900,
    )
    assert len(daemon.reload("")) == 1
    assert daemon.scrape().total("bearingd_config_restart_needed") == 0


def test_a_shadow_that_disagrees_is_counted_and_raises_no_alarm(start, tone_model, tmp_path):
    contrary = write_contrary(tone_model, tmp_path / "contrary.onnx")
    daemon = start(
        config=f"[defaults]\nshadow_model = '{contrary}'\n"
        f"[sensors.same]\nshadow_model = '{tone_model}'\n[sensors.none]\nshadow_model = ''"
    )
    push = daemon.connect()
    for sensor in ToneSensor("none"), ToneSensor("pump"), ToneSensor("same", "outer_race", shaft_rpm=1480):
        sensor.send(push, 42)
    daemon.scrape_when(lambda s: s.state("same") == "stale")
    scrape = daemon.scrape_when(lambda s: s.total("bearingd_shadow_comparisons_total") == 20)
    disagreements = {s.labels["sensor"]: s.value for s in scrape.find("bearingd_shadow_disagreements_total")}
    assert disagreements == {"pump": 10, "same": 0}
    pair = {"model": "contrary", "diagnosis": "healthy", "shadow_diagnosis": "outer_race"}
    assert scrape.total("bearingd_shadow_verdicts_total", **pair) == 10
    assert (scrape.alarm("pump"), scrape.alarm("same")) == (0, 1)
    daemon.reload("")
    daemon.scrape_when(lambda s: s.total("bearingd_shadow_comparisons_total") is None)


@pytest.mark.parametrize("drift", [0, 0.05])
def test_a_model_in_its_own_shadow_gets_the_same_evidence(drift):
    machine = example_machine(Diagnosis.OUTER_RACE, sample_rate_hz=RATE_HZ)
    plant = Plant(Config.model_validate({"defaults": {"bearing": "6205", "shadow_model": "universal"}}))
    pipeline, simulation = plant.pipeline(), Simulation(machine, 0)
    shadow = Shadow(pipeline, Throttle())
    for index in range(90):
        samples = simulation.read(0.1).astype("f4")[:, None]
        rpm = machine.rpm + drift * index
        pipeline.submit(Frame("pump", samples, RATE_HZ, 1.0, rpm, index * len(samples)), 0.0)
        while pipeline.busy:
            shadow.take(pipeline.step(0.0), plant)
    eventually(lambda: shadow.work() or shadow.comparisons.total() == 2)
    assert shadow.verdicts == {("universal", "outer_race", "outer_race"): 2}


def test_a_shadow_that_fails_or_falls_behind_is_skipped(monkeypatch):
    bench = Bench()
    bench.run(13)
    broken = replace(TONE_MODEL, infer=lambda _: 1 / 0)
    monkeypatch.setattr("bearingd.service.shadow.MAX_WAITING_BYTES", 100_000)  # one stretch
    shadow = Shadow(bench.pipeline, Throttle())
    shadow.take(bench.readings, SimpleNamespace(shadow_for=lambda _: broken))
    assert shadow.skipped == 2
    shadow.work()
    assert (shadow.skipped, shadow.comparisons.total()) == (3, 0)


class Manager:
    """Our own end of NOTIFY_SOCKET."""

    def __init__(self, receiver):
        self._receiver = receiver

    def next(self, start):
        while not (message := self._receiver.recv(4096).decode()).startswith(start):
            pass
        return message

    def falls_silent(self, within, for_s):
        """`within` messages, more than its queue holds."""
        for _ in range(within):
            if not select.select([self._receiver], [], [], for_s)[0]:
                return True
            self._receiver.recv(4096)
        return False


@pytest.fixture(params=["path", "abstract"])
def managed(request, start, tmp_path_factory):
    name = str(tmp_path_factory.mktemp("n") / "notify")
    abstract = request.param == "abstract"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind("\0" * abstract + name)
        receiver.settimeout(60)
        command = sys.executable, "-c", HANGS_ON_SIGUSR1, "run"
        environment = {**os.environ, "NOTIFY_SOCKET": "@" * abstract + name, "WATCHDOG_USEC": "2000000"}
        yield start(config="[sensors.pump]", env=environment, command=command), Manager(receiver)


def test_systemd_hears_of_each_state(managed):
    daemon, manager = managed
    assert manager.next("") == "READY=1\nSTATUS=Channels: 1, blind: 1, alarms: 0"
    assert daemon.scrape().total(SUCCESSFUL) == 1
    manager.next("WATCHDOG=1"), manager.next("WATCHDOG=1")
    daemon.config.write_text("[")
    daemon.process.send_signal(signal.SIGHUP)
    assert re.fullmatch(r"RELOADING=1\nMONOTONIC_USEC=\d+", manager.next("RE"))
    assert manager.next("READY=1").endswith("The last reload failed")
    daemon.process.terminate()
    manager.next("STOPPING=1")
    assert daemon.process.wait(60) == 0


@pytest.mark.parametrize("managed", ["path"], indirect=True)
def test_a_loop_that_hangs_starves_the_watchdog_though_the_process_lives(managed):
    daemon, manager = managed
    manager.next("WATCHDOG=1")
    daemon.process.send_signal(signal.SIGUSR1)
    daemon.wait_for_log("hanging")
    assert manager.falls_silent(within=20, for_s=1.5)
    with pytest.raises(InputError, match="can't use the request"):  # another thread still answers
        ask(daemon.state_dir, {})
