"""Text as loggers and spreadsheets save it reads as the clean file does."""

import math
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bearingd.errors import InputError
from bearingd.sources.formats.cells import clocks
from bearingd.sources.formats.table import BLOCK_ROWS
from bearingd.sources.recording import read_recording, read_recordings

RATE_HZ = 12_800
SIGNAL = np.random.default_rng(0).normal(size=(2000, 2)).round(4)


def write(folder, lines, ending="\n", start=""):
    path = folder / "log"
    path.write_bytes((start + ending.join(lines) + ending).encode())
    return path


def stamped(stamp, header="time,x", count=2000):
    return [header, *(f"{stamp(n)},{SIGNAL[n % len(SIGNAL), 0]}" for n in range(count))]


def runs(recording):
    """Where each unbroken run starts and ends."""
    found = []
    for frame in recording.frames():
        if not found or found[-1][1] != frame.first_sample:
            found.append([frame.first_sample, frame.first_sample])
        found[-1][1] += len(frame.samples)
    return found


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    style=st.sampled_from(
        [(",", "."), (", ", "."), (";", ","), (";", "."), ("\t", ","), ("  ", "."), (" ", ",")]
    ),
    title=st.sampled_from([[], ["Pump 7, drive end", "Logged 2024-03-01 10:00:00", ""], ["# export", "42"]]),
    header=st.sampled_from(["none", "names", "units in brackets", "units row"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    mark=st.sampled_from(["", "\ufeff"]),
    footer=st.sampled_from([[], ["", ""], ["End of export"]]),
    blanks=st.booleans(),
    trailing=st.booleans(),
    quoted=st.booleans(),
)
def test_any_dialect_reads_alike(
    tmp_path_factory, style, title, header, ending, mark, footer, blanks, trailing, quoted
):
    separator, point = style

    def row(cells):
        return separator.join(f'"{cell}"' if quoted else cell for cell in cells) + separator * trailing

    top = {
        "none": [],
        "names": [["Time", "X", "Y"]],
        "units in brackets": [["Time (s)", "X [g]", "Y [g]"]],
        "units row": [["Time", "X", "Y"], ["s", "g", "g"]],
    }[header]
    rows = [
        row(f"{value:.7f}".replace(".", point) for value in (n / RATE_HZ, *SIGNAL[n])) for n in range(400)
    ]
    if blanks:
        rows[200:200] = ["", separator * 2]
    lines = [*title, *map(row, top), *rows, *footer]

    recording = read_recording(write(tmp_path_factory.mktemp("text"), lines, ending, mark))

    assert recording.sample_rate_hz == RATE_HZ
    np.testing.assert_allclose(recording.samples, SIGNAL[:400], rtol=1e-6)
    assert (recording.g_per_count == 1) == header.startswith("units")
    if top:
        assert [name[0] for name in recording.channels] == ["X", "Y"]


def test_one_column_with_decimal_commas_is_not_two(tmp_path):
    path = write(tmp_path, [str(value).replace(".", ",") for value in SIGNAL[:, 0]])
    np.testing.assert_allclose(read_recording(path, rate_hz=RATE_HZ).samples, SIGNAL[:, :1], rtol=1e-6)


def test_two_columns_of_counts_need_names_to_be_told_from_decimal_commas(tmp_path):
    counts = np.random.default_rng(1).integers(100, 999, (300, 2))
    rows = [f"{a},{b}" for a, b in counts]
    with pytest.raises(InputError, match="one number or two"):
        read_recording(write(tmp_path, rows), rate_hz=RATE_HZ)
    assert np.array_equal(read_recording(write(tmp_path, ["x,y", *rows]), rate_hz=RATE_HZ).samples, counts)


@pytest.mark.parametrize(
    "line",
    ["Sample rate: 12800 Hz", "# fs = 12.8 kHz", "Sampling frequency (Hz);12800", 'Sample Rate,"12,800"'],
)
def test_a_title_block_states_the_settings(tmp_path, line):
    recording = read_recording(write(tmp_path, [line, "RPM: 1480", "Unit: mg", "x", *map(str, SIGNAL[:, 0])]))
    assert (recording.sample_rate_hz, recording.stated.rpm, recording.g_per_count) == (RATE_HZ, 1480, 1e-3)


def test_options_override_the_file(tmp_path):
    recording = read_recording(write(tmp_path, stamped(lambda n: n / RATE_HZ, "t,x (g)")), None, 6400, "mg")
    assert (recording.sample_rate_hz, recording.g_per_count) == (6400, 1e-3)


MIDNIGHT = datetime(2024, 2, 29, 23, 59, 59)
JITTER = np.random.default_rng(2).uniform(0, 0.9, 30_000)


@pytest.mark.parametrize(
    ("header", "stamp"),
    [
        ("time,x", lambda n: f"{n / RATE_HZ:.3f}"),  # coarser than the samples
        ("time,x", lambda n: f"{n / RATE_HZ:.4f}"),
        ("time,x", lambda n: n // RATE_HZ),
        ("time,x", lambda n: (n + JITTER[n]) / RATE_HZ),
        ("time,x", lambda n: n // 32 * 32 / RATE_HZ),  # one stamp for each read of a FIFO
        ("Time [ms],x", lambda n: n / RATE_HZ * 1e3),
        ("t_us,x", lambda n: round(n / RATE_HZ * 1e6)),
        ("timestamp,x", lambda n: f"{1.7e9 + n / RATE_HZ:.6f}"),
        ("when,x", lambda n: (MIDNIGHT + timedelta(seconds=n / RATE_HZ)).isoformat()),
        ("when,x", lambda n: (MIDNIGHT + timedelta(seconds=n / RATE_HZ)).strftime("%d %b %Y %H:%M:%S.%f")),
        (",Time,x", lambda n: f"{n},{n / RATE_HZ}"),  # with the index that pandas adds
    ],
)
def test_a_time_column_gives_the_rate_and_is_no_signal(tmp_path, header, stamp):
    recording = read_recording(write(tmp_path, stamped(stamp, header, 30_000)))
    assert (recording.sample_rate_hz, recording.channels) == (RATE_HZ, ("x",))
    assert runs(recording) == [[0, 30_000]]


@pytest.mark.parametrize("at", [700, BLOCK_ROWS])
@pytest.mark.parametrize("missing", [1, 5000])
def test_a_jump_in_time_is_a_gap(tmp_path, at, missing):
    recording = read_recording(
        write(tmp_path, stamped(lambda n: (n + missing * (n >= at)) / RATE_HZ, count=at + 900))
    )
    assert recording.sample_rate_hz == RATE_HZ
    assert runs(recording) == [[0, at], [at + missing, at + missing + 900]]
    with pytest.raises(InputError, match=f"gap at {at / RATE_HZ:.2f} s"):
        _ = recording.samples


@pytest.mark.parametrize("cell", ["", "NaN", "#N/A", "inf", "9.9e37"])
def test_a_missing_value_is_a_gap(tmp_path, cell):
    lines = stamped(lambda n: n / RATE_HZ)
    lines[501] = f"{500 / RATE_HZ},{cell}"
    assert runs(read_recording(write(tmp_path, lines))) == [[0, 500], [501, 2000]]


def test_a_slower_sensors_empty_cells_are_no_gaps_in_the_vibration(tmp_path):
    lines = [f"{x};{';' if n % 3 else '21,5;40'};{y};{n % 2 or ''}" for n, (x, y) in enumerate(SIGNAL)]
    lines.insert(700, ";;;;")
    recording = read_recording(write(tmp_path, ["x;temp;humidity;y;marker", *lines]), rate_hz=RATE_HZ)
    assert recording.channels == ("x", "y")
    assert np.array_equal(recording.samples, np.float32(SIGNAL))
    lines[0] = lines[0].replace(";", "?;", 1)
    with pytest.raises(InputError, match="line 2 is not numbers"):
        read_recording(write(tmp_path, ["x;temp;humidity;y;marker", *lines]), rate_hz=RATE_HZ)


@pytest.mark.parametrize("row", [",0.5", "#N/A,0.5", "0,#DIV/0!", "0,"])
def test_a_damaged_first_row_does_not_hide_the_names(tmp_path, row):
    header, _, *rows = stamped(lambda n: n / RATE_HZ, "t,x (mg)")
    recording = read_recording(write(tmp_path, [header, row, *rows]))
    assert (recording.channels, recording.g_per_count) == (("x (mg)",), 1e-3)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.lists(st.datetimes(), min_size=1), st.sampled_from(["%F %T.%f", "%d %b %-H:%M:%S", "%T,%fZ", " %T.%f"])
)
def test_stamps_read_together_give_the_time_of_day(times, form):
    stamps = np.array([time.strftime(form) for time in times], "S64")
    expected = [
        3600 * t.hour + 60 * t.minute + t.second + t.microsecond * 1e-6 * ("%f" in form) for t in times
    ]
    np.testing.assert_allclose(clocks(stamps), expected, rtol=1e-14)


def test_a_row_counter_gives_gaps_but_no_rate(tmp_path):
    path = write(tmp_path, stamped(lambda n: n + 7 * (n >= 100), "Nr,x"))
    with pytest.raises(InputError, match="--rate"):
        read_recording(path)
    assert runs(read_recording(path, rate_hz=RATE_HZ)) == [[0, 100], [107, 2007]]


def test_only_acceleration_is_analysed_and_a_speed_column_is_used(tmp_path):
    rows = [
        f"{x},{20 + y},{1400 + 100 * (n >= 4096)},{y},ok" for n, (x, y) in enumerate(np.tile(SIGNAL, (3, 1)))
    ]
    path = write(tmp_path, ["DE (m/s²),Housing (°C),RPM,NDE (V),Note", *rows])
    in_si, in_volts = read_recordings(path, rate_hz=RATE_HZ)
    assert (in_si.channels, in_volts.channels) == (("DE (m/s²)",), ("NDE (V)",))
    assert in_si.g_per_count == pytest.approx(1 / 9.80665)
    assert math.isnan(in_volts.g_per_count)
    assert [frame.shaft_rpm for frame in in_si.frames()] == [1400, 1500]
    assert [frame.shaft_rpm for frame in in_si.frames(rpm=0)] == [0, 0]


@pytest.mark.parametrize("header", [[], ["10 s", "time;x;y;housing"]])
@pytest.mark.parametrize(("space", "point"), [(" ", "."), ("", ",")])
def test_units_may_stand_in_the_cells(tmp_path, header, space, point):
    rows = [f"{n / 12.8:.6f} ms;{x} mg;{y} mg;{20 + y:.1f} °C" for n, (x, y) in enumerate(SIGNAL)]
    recording = read_recording(
        write(tmp_path, header + [r.replace(" ", space).replace(".", point) for r in rows])
    )
    assert (recording.sample_rate_hz, recording.g_per_count) == (RATE_HZ, 1e-3)
    np.testing.assert_array_equal(recording.samples, SIGNAL.astype(np.float32))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (
            ["Rate: 8000", "x", *(f"{x}{'m' * (n == 70)}g" for n, (x, _) in enumerate(SIGNAL))],
            "line 73 is not numbers",
        ),
        (stamped(lambda n: n * 0.5, "Frequency (Hz),Amplitude"), "spectrum"),
        (stamped(lambda n: n / 12.8), r"time \(ms\).*--rate"),
        (stamped(lambda n: n / RATE_HZ, "t,v (mm/s)"), "none of its columns holds acceleration"),
        (stamped(lambda n: "oops" if n == 900 else n / RATE_HZ), "line 902 is not numbers.*oops"),
        (stamped(lambda n: "about 0" if n == 0 else n / RATE_HZ), "line 2 is not numbers"),
        (stamped(lambda n: n if n % 3 == 0 else f"({n})"), "line 3 is not numbers"),
        ([f"{x},{y}".replace(".", ",") for x, y in SIGNAL], "commas mark both"),
        (["time,x"], "no columns of numbers"),
        (["x," * 40_000], "one sample on each line"),
    ],
)
def test_refusals_name_the_cause(tmp_path, lines, cause):
    with pytest.raises(InputError, match=f"log: .*{cause}"):
        runs(read_recording(write(tmp_path, lines)))


def test_a_time_column_cannot_be_chosen_as_the_signal(tmp_path):
    with pytest.raises(InputError, match="not a signal"):
        read_recording(write(tmp_path, stamped(lambda n: n / RATE_HZ)), channel=0)


def test_stamps_that_excel_cut_to_minutes_and_seconds_give_the_rate_and_the_gaps(tmp_path):
    def stamp(n):
        tenths = n // 1280 + 50 * (n >= 25_600)
        return f"12:{tenths / 10:04.1f}"

    recording = read_recording(write(tmp_path, stamped(stamp, count=38_400)))
    assert recording.sample_rate_hz == RATE_HZ
    assert [end - start for start, end in runs(recording)] == [25_600, 12_800]
