"""Files that hold no waveform, and say nothing of it."""

import numpy as np
import pytest

from bearingd.errors import InputError
from bearingd.sources.manifest import read_manifest
from bearingd.sources.recording import read_recording, read_recordings
from bearingd.sources.simulator import Simulation, example_machine


def motor(seed):
    return Simulation(example_machine("outer_race"), seed).read(4).astype(float)


def read(folder, values, **options):
    np.save(folder / "a.npy", values)
    return read_recordings(folder / "a.npy", rate_hz=12_000, **options)


@pytest.mark.parametrize("width", [3, 6, 8, 16])
def test_a_signal_wrapped_over_columns_is_refused(tmp_path, width):
    signal = motor(width)[:-1]  # the last row is short
    lines = (",".join(map(str, signal[start : start + width])) for start in range(0, len(signal), width))
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    with pytest.raises(InputError, match=f"its {width} columns are one signal"):
        read_recording(tmp_path / "a.csv", rate_hz=12_000)
    assert read_recording(tmp_path / "a.csv", 0, 12_000).channels == ("0",)


@pytest.mark.parametrize("seed", range(10))
def test_channels_that_are_alike_are_still_channels(tmp_path, seed):
    rng, time_s = np.random.default_rng(seed), np.arange(48_000)[:, None] / 12_000
    noise, shared = rng.normal(size=(48_000, 3)), motor(seed)[:, None]
    tone = np.sin(2 * np.pi * (rng.uniform(10, 3000) * time_s + np.arange(3) / 3))
    for values in (noise, noise[:200], shared.repeat(3, 1), shared + 0.01 * noise, tone + 0.1 * noise):
        assert len(read(tmp_path, values)[0].channels) == 3


@pytest.mark.parametrize("taper", [np.ones, np.hanning])
@pytest.mark.parametrize("reference_db", [0, -100, 120])
@pytest.mark.parametrize("channel", [None, 0])
def test_a_spectrum_in_decibels_is_refused(tmp_path, taper, reference_db, channel):
    levels_db = 20 * np.log10(np.abs(np.fft.rfft(motor(0) * taper(48_000)))) + reference_db
    with pytest.raises(InputError, match=r"spectrum.*in dB"):
        read(tmp_path, levels_db, channel=channel)


@pytest.mark.parametrize("rig", ["cwru", "mfpt", "uestc"])
def test_real_waveforms_that_swing_as_far_as_decibels_are_read(data, tmp_path, rig):
    entries = read_manifest(data / f"{rig}.csv")
    for entry in entries[:: len(entries) // 8]:
        signal = entry.load().samples[:32_768, 0]
        assert read(tmp_path, signal * 8 / signal.std() - 60)[0].channels == ("0",)
