import math
import subprocess

import numpy as np
import pytest
import zmq
from click.testing import CliRunner

from bearingd.cli.main import main
from bearingd.core.frame import Frame, decode
from bearingd.sources import playback
from daemon_process import BEARINGD, DaemonProcess, bearingd

SIGNAL = np.random.default_rng(0).normal(size=(6000, 2)).astype(np.float32)


@pytest.fixture
def publish():
    """Runs the command against a socket, and gives the frames that arrived."""
    with zmq.Context() as context, context.socket(zmq.PULL) as receiver:
        port = receiver.bind_to_random_port("tcp://127.0.0.1")

        def publish(*arguments, samples):
            command = ["publish", *map(str, arguments), "--to", f"tcp://127.0.0.1:{port}", "--sensor", "p7"]
            result = CliRunner().invoke(main, command)
            assert result.exit_code == 0, result.output
            frames = []
            while sum(len(frame.samples) for frame in frames) < samples:
                assert receiver.poll(30_000)
                frames.append(decode(receiver.recv()))
            assert not receiver.poll(50)
            return frames

        yield publish


@pytest.fixture
def recording(tmp_path):
    np.savez(tmp_path / "a.npz", x=SIGNAL[:, 0], y=SIGNAL[:, 1], fs=8000)
    return tmp_path / "a.npz"


def test_a_recording_arrives_whole(publish, recording):
    frames = publish(recording, "--speed", 0, samples=6000)
    assert np.array_equal(np.concatenate([frame.samples for frame in frames]), SIGNAL)
    assert {(frame.sensor, frame.sample_rate_hz) for frame in frames} == {("p7", 8000)}
    assert math.isnan(frames[0].g_per_count)
    assert math.isnan(frames[0].shaft_rpm)


def test_options_reach_the_frames_and_a_loop_restarts(publish, recording):
    options = "--speed 0 --loop --seconds 3.5 --channel y --rate 4000 --unit 2g --rpm 990"
    frames = publish(recording, *options.split(), samples=14_000)
    assert np.array_equal(
        np.concatenate([frame.samples[:, 0] for frame in frames]), np.resize(SIGNAL[:, 1], 14_000)
    )
    assert {frame[2:5] for frame in frames} == {(4000, 2, 990)}
    starts_ns = [frame.time_ns for frame in frames if frame.first_sample == 0]
    assert np.diff(starts_ns) == pytest.approx([1.5e9, 1.5e9])


def test_a_gap_in_the_file_is_a_gap_on_the_wire(publish, tmp_path):
    np.savez(tmp_path / "a.npz", time=np.r_[0:3000, 4000:7000] / 8000, x=SIGNAL[:, 0])
    frames = publish(tmp_path / "a.npz", "--speed", 0, samples=6000)
    places = [frame.first_sample + np.arange(len(frame.samples)) for frame in frames]
    assert np.array_equal(np.concatenate(places), np.r_[0:3000, 4000:7000])


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now_s = 0.0

        def sleep(self, seconds):
            self.now_s += seconds + 0.003  # a sleep always overruns, and that must not add up

        def monotonic(self):
            return self.now_s

        def time_ns(self):
            return 10**18

    monkeypatch.setattr(playback, "time", clock := Clock())
    return clock


@pytest.mark.parametrize("speed", [1, 5])
def test_the_pace_is_the_signals_own(publish, recording, clock, speed):
    publish(recording, "--speed", speed, samples=6000)
    assert clock.now_s == pytest.approx(0.75 / speed, abs=0.007)


@pytest.mark.parametrize(
    ("speed", "rate_hz", "channels", "fastest"),
    [(0, 12_000, 1, 100), (0, 3200, 2, 50), (0, 48_000, 5, 5), (0, 96_000, 16, 1), (500, 12_000, 1, 500)],
)
def test_a_replay_does_not_outrun_the_daemon_even_after_waiting_for_it(
    clock, speed, rate_hz, channels, fastest
):
    class Late:
        next_sample = 0

        def skip(self, count):
            assert not count

        def send(self, samples, **_):
            clock.now_s += 9 * (not self.next_sample)
            self.next_sample += len(samples)

    second = np.zeros((rate_hz, channels), np.float32)
    frames = (Frame("a", second, rate_hz, first_sample=n * rate_hz) for n in range(4 * fastest))
    assert playback.play(frames, Late(), speed) == pytest.approx(4 * fastest)
    assert clock.now_s == pytest.approx(9 + 4, abs=0.06)


def test_a_simulated_outer_race_strikes_at_its_order(publish):
    frames = publish("sim:outer_race", *["--speed", 0, "--seconds", 4, "--rpm", 1200], samples=48_000)
    samples = np.concatenate([frame.samples[:, 0] for frame in frames])
    power = np.diff(samples, prepend=0) ** 2
    strongest_hz = np.argmax(np.abs(np.fft.rfft(power - power.mean()))[:400]) / 4
    assert strongest_hz == pytest.approx(3.585 * 20, rel=0.02)


def test_the_daemon_analyses_every_window_that_is_published(data):
    with DaemonProcess("--model", "compact") as daemon:
        options = ["--channel", "DE", "--rate", 12_000, "--speed", 2, "--loop", "--seconds", 3]
        result = bearingd(
            "publish", data / "cwru/105.mat", "--to", daemon.inputs[0], "--sensor", "p7", *options
        )
        assert result.returncode == 0, result.stderr
        scrape = daemon.scrape_when(
            lambda scrape: scrape.total("bearingd_windows_total") == 36_000 // 1024 - 1
        )
        assert scrape.total("bearingd_samples_lost_total") == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sim:healthy --timeout 0.1", "is `bearingd run` running"),
        ("sim:cage", "choose from sim:healthy"),
        ("sim:healthy --rate 1e12", "--rate"),
        ("sim:healthy --speed nan", "--speed"),
        ("missing.wav", "missing.wav: No such file"),
    ],
)
def test_refusals_are_one_line(tmp_path_factory, arguments, cause):
    nobody = f"ipc://{tmp_path_factory.mktemp('z')}/input"
    result = CliRunner().invoke(main, ["publish", *arguments.split(), "--to", nobody, "--sensor", "a"])
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


def test_sigterm_ends_a_playback_cleanly():
    with zmq.Context() as context, context.socket(zmq.PULL) as receiver:
        endpoint = f"tcp://127.0.0.1:{receiver.bind_to_random_port('tcp://127.0.0.1')}"
        command = [*BEARINGD, "publish", "sim:healthy", "--to", endpoint, "--sensor", "a"]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            arrived = receiver.poll(60_000)
            process.terminate()
            assert (bool(arrived), process.wait(60), process.stderr.read()) == (True, 0, b"")
