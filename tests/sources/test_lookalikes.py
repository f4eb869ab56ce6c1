"""Files that hold no waveform, and say nothing of it."""

import numpy as np
import pytest
import soundfile

from bearingd.errors import InputError
from bearingd.sources.manifest import read_manifest
from bearingd.sources.recording import read_recording
from bearingd.sources.simulator import Simulation, example_machine


def motor(seed):
    return Simulation(example_machine("outer_race"), seed).read(4).astype(float)


def read(folder, values, header="", **options):
    np.savetxt(folder / "a.csv", values, "%.5f", ",", header=header, comments="")
    return read_recording(folder / "a.csv", rate_hz=12_000, **options).channels


def decibels(taper=np.hanning):
    return 20 * np.log10(np.abs(np.fft.rfft(motor(0) * taper(48_000))))


@pytest.mark.parametrize("width", [3, 4, 6, 8])
def test_a_signal_wrapped_over_columns_is_refused(tmp_path, width):
    signal = motor(0)[:-1]  # the last row is short
    lines = (",".join(map(str, signal[start : start + width])) for start in range(0, len(signal), width))
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    with pytest.raises(InputError, match=f"its {width} columns look like one signal"):
        read_recording(tmp_path / "a.csv", rate_hz=12_000)
    assert read_recording(tmp_path / "a.csv", 0, 12_000).channels == ("0",)


def test_sensors_that_a_converter_reads_in_turn_are_channels_if_the_file_says_so(tmp_path):
    rows = motor(0).reshape(-1, 3)
    assert read(tmp_path, rows, "a,b,c") == ("a", "b", "c")
    assert len(read(tmp_path, np.column_stack([np.arange(len(rows)) / 12_000, rows]))) == 3
    soundfile.write(tmp_path / "a.wav", rows / np.abs(rows).max(), 12_000)
    assert len(read_recording(tmp_path / "a.wav").channels) == 3


@pytest.mark.parametrize("seed", range(10))
def test_channels_that_are_alike_are_still_channels(tmp_path, seed):
    rng, time_s = np.random.default_rng(seed), np.arange(12_000)[:, None] / 12_000
    noise, shared = rng.normal(size=(12_000, 3)), motor(seed)[:12_000, None]
    in_step = np.sin(2 * np.pi * rng.uniform(1000, 5000) * (time_s + np.arange(3) / 36_000))
    for values in (noise, noise[:200], shared.repeat(3, 1), shared + 0.01 * noise, in_step + 0.1 * noise):
        assert len(read(tmp_path, values)) == 3


@pytest.mark.parametrize("taper", [np.ones, np.hanning])
@pytest.mark.parametrize("reference_db", [-100, 120])
def test_a_spectrum_in_decibels_is_refused(tmp_path, taper, reference_db):
    with pytest.raises(InputError, match=r"spectrum in dB.*--channel"):
        read(tmp_path, decibels(taper) + reference_db)


def test_what_the_user_or_the_file_says_outweighs_a_likeness_to_decibels(tmp_path):
    values = decibels() - 100
    assert read(tmp_path, values, channel=0) == ("0",)
    assert len(read(tmp_path, values, "x (m/s2)")) == 1
    assert read(tmp_path, np.column_stack([np.arange(len(values)) / 12_000, values]), "time (s),x") == ("x",)
    assert read(tmp_path, np.column_stack([values, motor(0)[: len(values)]]), "x,y") == ("x", "y")


@pytest.mark.parametrize("offset", [0, -9.81, 1000])
def test_real_waveforms_that_are_lopsided_as_decibels_are_read(data, tmp_path, offset):
    entries = read_manifest(data / "cwru.csv")
    for entry in entries[:: len(entries) // 8]:
        signal = entry.load().samples[:8192, 0].astype(float)
        signal = (signal - signal.mean()) / signal.std()
        for bent in (np.minimum(signal, 1.5), signal - 0.08 * signal**2):
            assert read(tmp_path, 6.3 * bent + offset) == ("0",)
