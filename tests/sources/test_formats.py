"""What the binary formats say about their signals, and the layouts that programs save in them."""

import math
import re
import subprocess
import sys
from functools import partial

import h5py
import nptdms
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import pyuff
import scipy.io

from bearingd.errors import InputError
from bearingd.sources.formats.table import BLOCK_ROWS
from bearingd.sources.recording import read_recording, read_recordings
from recording_files import write_mat73, write_parquet, write_tdms, write_uff

ROWS = 2 * BLOCK_ROWS + 500
SIGNAL = np.random.default_rng(0).normal(size=(ROWS, 3)).astype(np.float32)
X, Y, _ = SIGNAL.T
TIME_S = np.arange(ROWS) / 8000
STAMPS = np.datetime64("2024-03-01T10:00") + np.arange(ROWS) * np.timedelta64(125, "us")
SI = 1 / 9.80665


@pytest.fixture(params=[partial(scipy.io.savemat, appendmat=False), write_mat73], ids=["v5", "v7.3"])
def mat(request, tmp_path):
    def read(variables, **options):
        request.param(tmp_path / "a.mat", variables)
        return read_recordings(tmp_path / "a.mat", **options)

    return read


def summary(recordings):
    return [(part.channels, part.sample_rate_hz, part.g_per_count) for part in recordings]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [SIGNAL, SIGNAL.T, SIGNAL[None], SIGNAL.T[:, :, None]], ids=range(4))
def test_an_array_reads_alike_however_it_is_stored(tmp_path, order, shape):
    np.save(tmp_path / "a.npy", np.array(shape, ">f4", order=order))
    np.savez_compressed(tmp_path / "a.npz", a=np.array(shape, order=order), notes=np.array({"by": "us"}))
    for name in ("a.npy", "a.npz"):
        assert np.array_equal(read_recording(tmp_path / name, rate_hz=8000).samples, SIGNAL)


def test_records_with_a_time_give_the_rate(tmp_path):
    np.save(tmp_path / "a.npy", np.rec.fromarrays([STAMPS, X], names="when,x_mg"))
    recording = read_recording(tmp_path / "a.npy")
    assert summary([recording]) == [(("x_mg",), 8000, 1e-3)]
    assert np.array_equal(recording.samples[:, 0], X)


def test_each_struct_has_its_own_rate_and_unit(mat):
    found = mat({"de": {"x": X, "fs": 8000, "unit": "g"}, "fe": {"x": Y, "dt": 1 / 6400, "unit": "m/s^2"}})
    assert summary(found) == [(("de.x",), 8000, 1), (("fe.x",), 6400, SI)]
    assert np.array_equal(found[1].samples[:, 0], Y)


def test_a_time_variable_outranks_the_rate_of_the_whole_file(mat):
    found = mat({"Data1_AI_1": X, "Data1_time_AI_1": TIME_S, "Sample_rate": 16_000, "unit": "g"})
    assert summary(found) == [(("Data1_AI_1",), 8000, 1)]


def test_an_increment_in_a_struct_beside_the_values_gives_the_rate(mat):
    (found,) = mat({"Signal": {"x_values": {"increment": 1 / 8000}, "y_values": {"values": SIGNAL}}})
    assert found.sample_rate_hz == 8000
    assert np.array_equal(found.samples, SIGNAL)


def test_a_channel_is_found_by_the_name_beside_it(mat):
    signals = [{"Name": "force", "Data": X}, {"Name": "vibration_1", "Data": Y}]
    for channel in ("vibration_1", "Y.1.Data"):
        (found,) = mat({"Y": signals, "fs": 8000}, channel=channel)
        assert np.array_equal(found.samples[:, 0], Y)


@pytest.mark.parametrize("transform", [np.fft.rfft, np.fft.fft])
def test_a_spectrum_in_the_workspace_is_passed_over(mat, transform):
    spectrum = np.abs(transform(X))
    found = mat({"t": TIME_S, "x": X, "f": np.arange(len(spectrum)) / 8.25, "P": spectrum, "unit": "g"})
    assert summary(found) == [(("x",), 8000, 1)]


def test_hdf5_attributes_state_the_settings(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("run/x", data=X, compression="gzip").attrs["units"] = "mg"
        file["run"].attrs["sample_rate"] = 8000
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/")
    assert summary(read_recordings(tmp_path / "a.h5")) == [(("run.x",), 8000, 1e-3)]


@pytest.mark.parametrize("time", [STAMPS, STAMPS - STAMPS[0], TIME_S], ids=["stamps", "durations", "seconds"])
def test_parquet_gives_rate_unit_and_gaps(tmp_path, time):
    table = pyarrow.table(
        {"time": time, "x": pyarrow.array(X, mask=np.arange(ROWS) == 900), "note": ["a"] * ROWS}
    )
    schema = table.schema.set(1, table.field("x").with_metadata({"unit": "m/s²"}))
    pyarrow.parquet.write_table(table.cast(schema), tmp_path / "a", row_group_size=10_000)
    recording = read_recording(tmp_path / "a")
    assert summary([recording]) == [(("x",), 8000, SI)]
    assert [frame.first_sample for frame in recording.frames()][:2] == [0, 901]
    assert np.array_equal(
        np.concatenate([frame.samples for frame in recording.frames()])[:, 0], np.delete(X, 900)
    )


def test_parquet_takes_the_settings_that_pandas_kept(tmp_path):
    write_parquet(tmp_path / "a", {"x": X}, PANDAS_ATTRS='{"sample_rate_hz": 8000, "unit": "g", "rpm": 990}')
    recording = read_recording(tmp_path / "a")
    assert (summary([recording]), recording.stated.rpm) == ([(("x",), 8000, 1)], 990)


def test_tdms_and_uff_give_rate_and_unit(tmp_path):
    write_tdms(tmp_path / "a.tdms", {"x": X, "y": Y}, wf_increment=1 / 25_600, unit_string="m/s^2")
    write_uff(tmp_path / "a.uff", {"x": X[:5000], "y": Y[:5000]}, 25_600, "m/s2")
    for name in ("a.tdms", "a.uff"):
        recording = read_recording(tmp_path / name)
        assert summary([recording]) == [(("x", "y"), 25_600, SI)]
        np.testing.assert_allclose(
            recording.samples, SIGNAL[: ROWS if "tdms" in name else 5000, :2], atol=1e-6
        )


@pytest.mark.parametrize("even", [1, 0], ids=["even", "timed"])
@pytest.mark.parametrize(("binary", "precision"), [(1, 4), (0, 4), (0, 2)])
def test_uff_reads_back_in_each_layout(tmp_path, even, binary, precision):
    path = tmp_path / "a.uff"
    path.write_text("    -1\n   164\n         1  SI        -1\n    -1\n")
    write_uff(path, {"x": X, "y": Y}, 1000, binary=binary, abscissa_spacing=even, ord_data_type=precision)
    found = read_recordings(path)
    assert [(part.channels, part.sample_rate_hz) for part in found] == (
        [(("x", "y"), 1000)] if even else [(("x",), 1000), (("y",), 1000)]
    )
    np.testing.assert_allclose(np.hstack([part.samples for part in found]), SIGNAL[:, :2], rtol=1e-5)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n", "  \r\n"),
        lambda text: re.sub(r" ?( ?-?\d\.\d{5})e([-+])(\d\d)", r"\1E\g<2>0\3", text),  # and they touch
        lambda text: re.sub(r"e(?=[-+])", "D", text).rstrip(),
        lambda text: f"\n{text}\n\n\x1a",
        lambda text: re.sub(r"(?m)^.{74}e[-+]\d\d$", r"\g<0>01", text),
        lambda text: "    -1\n  2414b     1     2\n\1\2\3    -1\n" + text,
    ],
    ids=["windows", "long exponents", "fortran", "blank lines", "numbered cards", "another binary set"],
)
def test_uff_text_as_other_programs_spell_it(tmp_path, respell):
    write_uff(path := tmp_path / "a.uff", {"x": X[:5000], "y": Y[:5000]}, 8000, ord_data_type=2)
    path.write_text(respell(path.read_text()), newline="")
    recording = read_recording(path)
    assert (recording.channels, recording.sample_rate_hz) == (("x", "y"), 8000)
    np.testing.assert_allclose(recording.samples, SIGNAL[:5000, :2], rtol=1e-5)


@pytest.mark.parametrize(("order", "kind"), [("<", b"58b     1     0"), (">", b"58b     2     2")])
def test_binary_uff_in_single_precision(tmp_path, order, kind):
    """pyuff writes doubles whatever its header says."""
    write_uff(path := tmp_path / "a.uff", {"x": X}, 8000, binary=1, ord_data_type=2)
    content = path.read_bytes().replace(X.astype("<f8").tobytes(), X.astype(f"{order}f4").tobytes())
    path.write_bytes(content.replace(b"58b     1     2", kind))
    assert np.array_equal(read_recording(path).samples[:, 0], np.float32(X))


def test_a_uff_number_that_is_cut_is_no_sample(tmp_path):
    write_uff(path := tmp_path / "a.uff", {"x": X[:5000]}, 8000, ord_data_type=2)
    lines = path.read_text().split("\n")
    lines[50] = lines[50][:-4]  # its exponent
    path.write_text("\n".join(lines))
    with pytest.raises(InputError, match="lacks 1 of its samples"):
        read_recording(path)


@pytest.mark.parametrize("binary", [0, 1])
def test_a_uff_function_that_lacks_samples_takes_none_from_the_next(tmp_path, binary):
    write_uff(path := tmp_path / "a.uff", {"x": X[:5000], "y": Y[:5010]}, 8000, binary=binary)
    path.write_bytes(path.read_bytes().replace(b"      5000 ", b"      5004 "))
    with pytest.raises(InputError, match="'x' lacks 4 of its samples"):
        read_recordings(path)


@pytest.mark.parametrize(
    ("properties", "cause"),
    [({"wf_increment": 1.0}, "--rate"), ({"wf_increment": 0.005, "wf_xunit_string": "Hz"}, "spectrum")],
)
def test_tdms_that_is_not_timed_is_refused(tmp_path, properties, cause):
    write_tdms(tmp_path / "a.tdms", {"x": X}, **properties)
    with pytest.raises(InputError, match=cause):
        read_recording(tmp_path / "a.tdms")


@pytest.mark.parametrize(
    ("name", "rate_hz"), [("raw1", 50_000), ("big_endian", 1000), ("raw_timestamps", 1000)]
)
def test_real_tdms_reads_as_nptdms_reads_it_whole(data, name, rate_hz):
    path = data / f"formats/tdms/{name}.tdms"
    recording, (group,) = read_recording(path), nptdms.TdmsFile.read(path).groups()
    assert recording.sample_rate_hz == rate_hz
    assert math.isnan(recording.g_per_count)
    assert np.array_equal(recording.samples.T, np.float32([channel[:] for channel in group.channels()]))


def test_real_uff(data):
    path = next((data / "formats/uff58").glob("MPSTD*"))
    recording = read_recording(path)
    assert (recording.sample_rate_hz, recording.g_per_count) == (3200, SI)
    assert np.array_equal(
        recording.samples.T, np.float32([s["data"] for s in pyuff.UFF(str(path)).read_sets()])
    )
    text, binary = (
        read_recording(path.with_name(f"Sample_UFF58{end}.uff"), 0) for end in ("_ascii", "b_bin")
    )
    assert text.sample_rate_hz == binary.sample_rate_hz == 65_536
    np.testing.assert_allclose(text.samples, binary.samples, atol=1e-6)
    assert len(read_recording(path.with_name("time-history-not-all-columns-filled.uff")).samples) == 13


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("tdms/Digital_Input.tdms", "digital line"),
        ("uff58/sample_dataset58_psd.uff", "spectrum"),
        ("uff58/Sample_UFF58_ascii.uff", "'Mic 01.0Scalar' is in Pa"),
    ],
)
def test_real_files_with_no_vibration_are_refused(data, name, cause):
    with pytest.raises(InputError, match=f"(?i){cause}"):
        read_recording(data / "formats" / name)


def test_a_file_that_is_read_whole_is_refused_before_it_takes_all_memory(tmp_path):
    """In a process of its own, which has no freed memory to draw on."""
    scipy.io.savemat(tmp_path / "a.mat", {"x": np.zeros(8 << 20), "fs": 8000}, do_compression=True)
    (tmp_path / "meminfo").write_text("MemAvailable:   40000 kB\n")
    program = (
        "from bearingd.cli.main import main; from bearingd.sources.formats import library;"
        "library.MEMORY = library.Path('meminfo'); main()"
    )
    scipy.io.savemat(tmp_path / "small.mat", {"x": np.resize(X, 16_000), "fs": 8000})
    command = [sys.executable, "-c", program, "diagnose", "a.mat", "small.mat"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.startswith("error: a.mat: it does not fit in memory")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert done.stdout.startswith("small.mat, channel x")
