import contextlib
import json
import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.io
import soundfile

from bearingd.errors import InputError
from bearingd.sources.manifest import read_manifest
from bearingd.sources.recording import read_recording, read_recordings
from bearingd.sources.units import g_per_value
from recording_files import write_mat73, write_parquet, write_tdms, write_uff

SIGNAL = np.random.default_rng(0).uniform(-0.9, 0.9, (5000, 2)).astype(np.float32)

WRITERS = {
    "wav": lambda path: soundfile.write(path, SIGNAL, 8000, "PCM_24"),
    "flac": lambda path: soundfile.write(path, SIGNAL, 8000, "PCM_24"),
    "npy": lambda path: np.save(path, SIGNAL.T),
    "npz": lambda path: np.savez_compressed(path, x=SIGNAL[:, 0], y=SIGNAL[:, 1], fs=8000),
    "mat": lambda path: scipy.io.savemat(path, {"rig": {"acc": SIGNAL, "Fs": 8000}}, do_compression=True),
    "mat4": lambda path: scipy.io.savemat(path, {"acc": SIGNAL, "Tinterval": 1 / 8000}, False, "4"),
    "mat73": lambda path: write_mat73(path, {"rig": {"acc": SIGNAL, "Fs": 8000}}),
    "parquet": lambda path: write_parquet(path, {"x": SIGNAL[:, 0], "y": SIGNAL[:, 1]}, fs="8000"),
    "tdms": lambda path: write_tdms(path, {"x": SIGNAL[:, 0], "y": SIGNAL[:, 1]}, wf_increment=1 / 8000),
    "uff": lambda path: write_uff(path, {"x": SIGNAL[:, 0], "y": SIGNAL[:, 1]}, 8000),
    "csv": lambda path: np.savetxt(path, SIGNAL, delimiter=",", header="fs = 8000\nx,y"),
}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    path = tmp_path / f"pump.{request.param}"
    WRITERS[request.param](path)
    return path


def test_each_format_reads_back_whatever_its_name(saved):
    rate_hz = 8000 if saved.suffix == ".npy" else None
    path = saved.rename(saved.with_suffix(""))
    recording = read_recording(path, rate_hz=rate_hz)
    assert recording.sample_rate_hz == 8000
    assert math.isnan(recording.g_per_count)
    np.testing.assert_allclose(recording.samples, SIGNAL, atol=1e-6)
    for channel in (1, "1", recording.channels[1].upper()):
        np.testing.assert_allclose(read_recording(path, channel, rate_hz).samples, SIGNAL[:, 1:], atol=1e-6)
    with pytest.raises(InputError, match=f"no channel '2': choose from {recording.channels[0]}"):
        read_recording(path, 2, rate_hz)


@pytest.mark.parametrize("share", [0.001, 0.45, 0.95])
def test_a_file_cut_short_is_refused(saved, share):
    if saved.suffix == ".csv":  # text holds no length to miss
        saved.write_bytes(saved.read_bytes()[:9])
    saved.write_bytes(saved.read_bytes()[: int(saved.stat().st_size * share)])
    with pytest.raises(InputError, match=saved.name):
        _ = read_recording(saved, rate_hz=8000).samples


def test_damage_gives_samples_or_a_refusal_and_nothing_else(saved):
    rng, whole = np.random.default_rng(1), saved.read_bytes()
    for _ in range(20):
        damaged = bytearray(whole)
        for place in rng.integers(0, rng.choice([160, len(whole)]), 3):
            damaged[place] = rng.integers(256)
        saved.write_bytes(damaged)
        with contextlib.suppress(InputError):
            assert all(np.isfinite(frame.samples).all() for frame in read_recording(saved, 0, 8000).frames())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.wav", b"", "empty"),
        ("a.mat", b"\n<!DOCTYPE html><title>Not found</title>", "web page"),
        ("a.wav", b"1\n2\n", "does not start as a .wav"),
        ("a.csv", "x\n1\n".encode("utf-16"), "not UTF-8"),
        ("a.mat", b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", "cut short"),
    ],
)
def test_what_is_no_recording_is_refused_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_recording(tmp_path / name, rate_hz=8000)


def test_pickles_and_spectra_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}] * 100))
    np.save(tmp_path / "fft.npy", np.fft.rfft(SIGNAL[:, 0]))
    with pytest.raises(InputError, match="no plain array"):
        read_recording(tmp_path / "objects.npy", rate_hz=8000)
    with pytest.raises(InputError, match="spectrum"):
        read_recording(tmp_path / "fft.npy", rate_hz=8000)


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [
        ("mat", "scipy.io", "mat"),
        ("mat73", "h5py", "mat"),
        ("parquet", "pyarrow", "formats"),
        ("tdms", "nptdms", "formats"),
    ],
)
def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch, kind, module, extra):
    WRITERS[kind](tmp_path / f"a.{kind}")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"need {module.split('.')[0]}: pip install '\.\[{extra}\]'"):
        read_recording(tmp_path / f"a.{kind}")


def test_signals_that_fit_no_one_stream_come_as_several(tmp_path):
    np.savez(tmp_path / "a.npz", many=np.tile(SIGNAL, 9), short=SIGNAL[:3000, 0], fs=8000)
    assert [part.samples.shape for part in read_recordings(tmp_path / "a.npz")] == [
        (5000, 16),
        (5000, 2),
        (3000, 1),
    ]
    with pytest.raises(InputError, match="--channel"):
        read_recording(tmp_path / "a.npz")


def test_a_wav_brings_its_own_settings(tmp_path):
    def tagged(**comment):
        with soundfile.SoundFile(tmp_path / "a.wav", "w", 8000, 2, "FLOAT") as sound:
            sound.comment = json.dumps(comment)
            sound.write(SIGNAL * 30)
        return read_recording(tmp_path / "a.wav")

    recording = tagged(
        bearingd=1, sample_rate_hz=8000.5, unit="g", rpm=990, orders=[3, 5, 2, 0.4], model="cnn"
    )
    assert (recording.sample_rate_hz, recording.g_per_count, recording.stated.model) == (8000.5, 1, "cnn")
    assert (next(recording.frames()).shaft_rpm, recording.stated.bearing.bpfi) == (990, 5)
    assert np.array_equal(recording.samples, SIGNAL * 30)
    with pytest.raises(InputError, match="this release"):
        tagged(bearingd=2)


def test_a_wav_that_sox_wrote_to_a_pipe_is_whole_and_counts_are_its_integers(tmp_path, program):
    arguments = "-n -r 8000 -b 16 -t wav - synth 1 sine 100 vol 0.5"
    command = [program("sox"), *arguments.split()]
    (tmp_path / "a.wav").write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    recording = read_recording(tmp_path / "a.wav", unit="4096 counts/g")
    assert len(recording.samples) == 8000
    assert recording.samples.max() * recording.g_per_count == pytest.approx(0.5 * 32768 / 4096, rel=0.01)


@pytest.mark.parametrize("suffix", ["wav", "npy", "npz", "csv", "h5", "tdms"])
def test_memory_does_not_grow_with_length(tmp_path, suffix):
    def peak_bytes(count):
        path, samples = tmp_path / f"{count}.{suffix}", np.resize(SIGNAL[:, 0], count)
        {
            "csv": lambda: path.write_text("0.25\n-0.5\n" * (count // 2)),
            "npy": lambda: np.save(path, samples),
            "npz": lambda: np.savez_compressed(path, samples),
            "wav": lambda: soundfile.write(path, samples, 8000),
            "h5": lambda: write_mat73(path, {"x": samples}),
            "tdms": lambda: write_tdms(path, {"x": samples}),
        }[suffix]()
        tracemalloc.start()
        try:
            assert sum(len(frame.samples) for frame in read_recording(path, rate_hz=8000).frames()) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(800_000) < peak_bytes(300_000) + 500_000  # the extra samples take 2 MB


@pytest.mark.parametrize(
    ("unit", "g"),
    [
        ("G", 1),
        ("mg", 1e-3),
        ("m/s^2", 1 / 9.80665),
        ("m/s²", 1 / 9.80665),
        ("100mV/g", 10),
        ("10,22 mV/(m/s2)", 1000 / 10.22 / 9.80665),
        ("256 LSB/g", 1 / 256),
        ("3.9mg/count", 0.0039),
        ("16g", 16),
        ("V", math.nan),
        ("counts", math.nan),
    ],
)
def test_units(unit, g):
    assert g_per_value(unit) == pytest.approx(g, nan_ok=True)


def test_a_sensitivity_follows_a_column_in_millivolts():
    assert g_per_value("100mV/g", file_unit="mv") == pytest.approx(0.01)


@pytest.mark.parametrize("unit", ["mm/s", "mV/g", "0mV/g", "furlong", "-1g"])
def test_other_units_are_refused(unit):
    with pytest.raises(InputError, match="no acceleration"):
        g_per_value(unit)


@pytest.mark.parametrize("name", ["cwru", "mfpt", "uestc", "ims"])
def test_real_recordings_read_as_scipy_and_numpy_read_them(data, name):
    entries = read_manifest(data / f"{name}.csv")
    odd = [entry for entry in entries if entry.path.stem in ("174", "277", "278", "3001", "normal_3hp")]
    for entry in entries[:: len(entries) // 8] + odd:
        if entry.path.suffix == ".mat":
            expected = scipy.io.loadmat(entry.path, simplify_cells=True)
            for key in entry.channel.split("."):
                expected = expected[key]
        else:
            table = np.load(entry.path) if entry.path.suffix == ".npy" else np.loadtxt(entry.path)
            expected = table.reshape(len(table), -1)[:, int(entry.channel)]
        whole = read_recording(entry.path, rate_hz=entry.rate_hz)
        assert np.array_equal(entry.load().samples[:, 0], expected.astype(np.float32))
        assert np.array_equal(
            whole.samples[:, whole.channels.index(entry.channel)], expected.astype(np.float32)
        )


def test_real_recordings_that_state_their_rate(data):
    assert read_recording(data / "mfpt/baseline_1.mat").sample_rate_hz == 97_656  # its `rate` is the shaft's
    assert read_recording(data / "uestc/Data/O_800/O_800_1.mat").sample_rate_hz == 20_000
    for name in ("femto_comma.csv", "femto_semicolon.csv"):
        recording = read_recording(data / "formats" / name)
        assert (recording.sample_rate_hz, recording.samples.shape) == (25_600, (2560, 2))
    assert read_recording(data / "cwru/105.mat", "de", 12_000).channels == ("X105_DE_time",)


def test_a_wav_that_was_never_closed_is_not_called_empty_and_the_advice_recovers_it(program, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.resize([0.5, -0.25], 8000), 8000)
    data = bytearray((tmp_path / "a.wav").read_bytes())
    data[4:8], data[40:44] = (36).to_bytes(4, "little"), bytes(4)
    (tmp_path / "OLD.wav").write_bytes(data)
    with pytest.raises(InputError, match="loses power") as refusal:
        read_recording(tmp_path / "OLD.wav")
    name, *arguments = str(refusal.value).split("`")[1].split()
    subprocess.run([program(name), *arguments], cwd=tmp_path, check=True)
    assert read_recording(tmp_path / "NEW.wav").samples[:, 0].tolist() == [0.5, -0.25] * 4000
