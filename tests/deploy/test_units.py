"""The units, by systemd's own checkers. `make test-guest` runs them under a real manager."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from daemon_process import BEARINGD, DaemonProcess, bearingd, eventually
from prometheus_process import DEPLOY
from tones import ToneSensor

UNITS = "bearingd.service", "bearingd-publish@.service"


@pytest.fixture
def analyze(program, tmp_path):
    def analyze(name, *arguments, more=""):
        unit = tmp_path / name.replace("@", "@pump")
        text = (DEPLOY / "systemd" / name).read_text() + more
        # `verify` wants the program to be there.
        unit.write_text(text.replace("/opt/bearingd/current/bin/bearingd", sys.executable))
        return subprocess.run([program("systemd-analyze"), *arguments, unit], capture_output=True, text=True)

    return analyze


@pytest.mark.parametrize("name", UNITS)
def test_systemd_finds_no_fault_and_would_find_a_typo(analyze, name):
    verify = "verify", "--recursive-errors=no"
    result = analyze(name, *verify)
    assert (result.returncode, result.stderr) == (0, "")
    assert analyze(name, *verify, more="[Service]\nProtectSytsem=yes\n").returncode


@pytest.mark.parametrize("name", UNITS)
def test_the_exposure_is_two_at_most(analyze, name):
    result = analyze(name, "security", "--offline=true", "--threshold=20")
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_daemon_and_a_publisher_work_with_only_the_system_calls_of_their_units(program, tmp_path):
    listing = subprocess.check_output([program("systemd-analyze"), "syscall-filter"], text=True)
    groups = {words[0]: words[1:] for it in re.sub("#.*", "", listing).split("\n@") if (words := it.split())}

    def expand(names):
        nested = (expand(groups.get(name[1:]) or groups[name]) for name in names if name[0] == "@")
        return {name for name in names if name[0] != "@"}.union(*nested)

    def confined(unit):
        """strace refuses each other call, as the unit's filter would."""
        allowed = set()
        for denied, names in re.findall(
            r"^SystemCallFilter=(~?)(.*)", (DEPLOY / "systemd" / unit).read_text(), re.M
        ):
            allowed = allowed - expand(names.split()) if denied else allowed | expand(names.split())
        others = "!" + ",".join(f"?{name}" for name in allowed)
        flags = f"--trace={others}", f"--inject={others}:error=EPERM", "--output", tmp_path / unit
        return program("strace"), "--daemonize", "--follow-forks", *flags, *BEARINGD

    with DaemonProcess(config='[defaults]\nbearing = "6205"', command=(*confined(UNITS[0]), "run")) as daemon:
        options = "--to", daemon.inputs[0], "--sensor=pump", "--speed=0", "--seconds=45"
        subprocess.run([*confined(UNITS[1]), "publish", "sim:outer_race", *options], check=True)
        assert daemon.scrape_when(lambda s: s.alarm("pump")).total("bearingd_store_failures_total") == 0
        assert "reloaded" in daemon.command("reload")
        daemon.stop()


@pytest.mark.parametrize("place", ["ssd", ".", "/proc/bearingd"])  # the last can't be made, even by root
def test_the_units_reload_finds_the_daemon_wherever_its_state_is(tmp_path, place):
    unit = (DEPLOY / "systemd" / UNITS[0]).read_text().replace("/run/bearingd", str(tmp_path))
    env = os.environ | dict(re.findall(r"^Environment=(\w+)=(.*)", unit, re.M))
    reload = re.search(r"^ExecReload=\S+ (.*)", unit, re.M)[1].split()
    with DaemonProcess(config=f"state_dir = '{tmp_path / place}'", env=env) as daemon:
        assert bearingd(*reload, env=env).stdout.startswith("reloaded")
        assert not daemon.state_dir.exists() or daemon.command("reload").startswith("reloaded")
        daemon.stop()
    assert not list(tmp_path.rglob("control.sock"))


def test_a_second_daemon_with_the_same_control_folder_is_found_by_its_state(tmp_path):
    env = os.environ | {"BEARINGD_CONTROL_DIR": str(tmp_path)}
    with DaemonProcess(env=env) as first, DaemonProcess(env=env) as second:
        assert second.command("reload").startswith("reloaded") and "another daemon" in second.log
        second.stop()
        assert "reloaded" not in first.log and bearingd("reload", env=env).stdout.startswith("reloaded")


def test_a_state_folder_that_comes_back_leads_to_the_daemon(tmp_path):
    (state := tmp_path / "state").mkdir()
    (state / "control.sock").mkdir()  # which can't be unlinked, as on a disk that can't be written
    env = os.environ | {"BEARINGD_CONTROL_DIR": str(tmp_path)}
    with DaemonProcess("--state-dir", state, env=env) as daemon:
        (state / "control.sock").rmdir()
        ToneSensor("pump").send(daemon.connect(), 1)  # its silence is an event, and so a write
        eventually((state / "control.sock").is_socket)
        assert bearingd("reload", "--state-dir", state).stdout.startswith("reloaded")


@pytest.mark.parametrize(("uncommented", "sensors"), [(False, 0), (True, 3)])
def test_the_example_configuration_passes_its_check(tmp_path, uncommented, sensors):
    text = (DEPLOY / "systemd/bearingd.toml").read_text()
    (tmp_path / "example.toml").write_text(re.sub(r"^#(?=\S)", "", text, flags=re.M) if uncommented else text)
    bearingd("keys", tmp_path / "keys/daemon", tmp_path / "keys/hall-2")
    result = bearingd("check", "--config", tmp_path / "example.toml")
    assert f"sensors: {sensors})" in result.stdout, result.stderr


def test_shellcheck_finds_no_fault(program):
    scripts = [*DEPLOY.rglob("*.sh"), *Path(__file__).parent.rglob("*.sh"), DEPLOY.parent / ".ci/run"]
    subprocess.run([program("shellcheck"), *scripts], check=True)
