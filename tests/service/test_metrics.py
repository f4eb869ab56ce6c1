"""What the metrics say, against physics and against the client library's own histogram."""

import math
import re
import resource
import sys
from pathlib import Path
from types import SimpleNamespace

import prometheus_client
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from bearingd.core.frame import encode
from bearingd.service.exposition import counter, gauge, histogram, render
from bearingd.service.process_metrics import process_metrics
from bearingd.service.timings import LATENCY_BOUNDS_S, Histogram, Timings
from tones import RATE_HZ, ToneSensor

CONFIG = """
[sensors.pump]
machine = "line-1"
machine_class = "small"
channels = ["drive-end", { name = "gearbox", machine = "line-1-gear" }]
"""


@pytest.fixture
def scrape(start):
    """A three-channel sensor whose clock is 0.2 % fast, and an uncalibrated one."""
    daemon = start(config=CONFIG)
    socket = daemon.connect()
    pump = ToneSensor("pump", "healthy", "outer_race", "healthy", shaft_rpm=1480)
    raw = ToneSensor("raw", g_per_count=math.nan)

    def send():
        frame = pump.frame()
        socket.send(encode(frame._replace(time_ns=10**18 + round(frame.first_sample / 12_024 * 1e9))))
        socket.send(raw.message())

    return daemon.scrape_when(
        lambda s: (
            s.state("raw") == s.state("pump", "2") == "ok" and s.find("bearingd_measured_sample_rate_hertz")
        ),
        send,
    )


def test_a_sine_of_a_tenth_of_a_g_reads_as_physics_says(scrape):
    rms = 0.1 * 9.80665
    for name, value in {
        "acceleration_rms_meters_per_second_squared": rms,
        "acceleration_peak_meters_per_second_squared": rms * math.sqrt(2),
        "velocity_rms_meters_per_second": rms / (2 * math.pi * 100),
        "crest_factor": math.sqrt(2),
        "kurtosis": 1.5,
        "shaft_speed_rpm": 1480,
    }.items():
        assert scrape.total(f"bearingd_{name}", channel="drive-end") == pytest.approx(value, rel=0.03), name
        assert not scrape.find(f"bearingd_{name}", sensor="raw")
    assert scrape.total("bearingd_iso_zone", channel="drive-end", zone="B") == 1  # 1.56 mm/s
    assert scrape.total("bearingd_iso_zone", channel="drive-end") == 1
    assert scrape.total("bearingd_measured_sample_rate_hertz") == pytest.approx(1.002 * RATE_HZ)


def test_channels_have_their_names_machines_and_own_verdicts(scrape):
    machines = {
        s.labels["channel"]: s.labels["machine"] for s in scrape.find("bearingd_channel_info", sensor="pump")
    }
    assert machines == {"drive-end": "line-1", "gearbox": "line-1-gear", "2": "line-1"}
    assert [scrape.diagnosis("pump", channel) for channel in machines] == ["healthy", "outer_race", "healthy"]
    assert scrape.total("bearingd_fault_probability", channel="gearbox", fault="outer_race") > 0.99
    assert scrape.total("bearingd_class_probability", channel="drive-end", **{"class": "low"}) > 0.99
    assert scrape.total("bearingd_inference_duration_seconds_sum", model="tones") > 0


def test_the_manual_lists_exactly_the_metrics_that_there_are(scrape):
    manual = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    assert set(re.findall(r"^\| `(bearingd_\w+)", manual, re.M)) == set(
        re.findall(r"TYPE (bearingd_\w+)", scrape.text)
    )


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(LATENCY_BOUNDS_S) | st.floats(0, 20), max_size=50))
def test_the_histogram_agrees_with_the_client_librarys(latencies_s):
    theirs = prometheus_client.Histogram("h", "", buckets=LATENCY_BOUNDS_S, registry=None)
    for latency_s in latencies_s:
        theirs.observe(latency_s)
    timings = Timings()
    timings.finished([-latency_s for latency_s in latencies_s], now=0.0)
    (family,) = theirs.collect()
    assert timings.latency.buckets() == [(s.labels["le"], s.value) for s in family.samples if s.labels]
    assert timings.latency.sum_s == pytest.approx(sum(latencies_s))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.text('a{}0"\\\n\r ü#,=%'), max_size=3), st.floats() | st.integers(0, 2**64) | st.booleans()
)
def test_any_series_is_written_as_the_client_library_writes_it(values, number):
    labels = ["sensor", "channel", "state"][: len(values)]
    ours = [make("x", "Help.", *labels) for make in (gauge, counter)]
    theirs = [make("bearingd_x", "Help.", labels=labels) for make in (GaugeMetricFamily, CounterMetricFamily)]
    for family in ours + theirs:
        family.add_metric(values, number)
    observed = Histogram(LATENCY_BOUNDS_S)
    observed.observe(0.03, 5)
    ours.append(histogram("y", "Help.", labels, [(values, observed)]))
    theirs.append(HistogramMetricFamily("bearingd_y", "Help.", labels=labels))
    theirs[-1].add_metric(values, observed.buckets(), observed.sum_s)
    expected = prometheus_client.generate_latest(SimpleNamespace(collect=lambda: theirs))

    def respelled(text):  # the library writes a million as Go does
        return re.sub(rb"(?m)(?<= )[-0-9.e+]+$", lambda found: repr(float(found[0])).encode(), text)

    assert render(ours) == respelled(expected)


def test_the_process_metrics_are_those_that_the_client_library_reads(start):
    daemon = start()
    ours, library = (
        daemon.scrape(),
        prometheus_client.ProcessCollector(pid=lambda: daemon.process.pid, registry=None),
    )
    theirs = {sample.name: sample.value for family in library.collect() for sample in family.samples}
    assert set(re.findall(r"TYPE (process_\w+)", ours.text)) == set(theirs)
    for name, value in theirs.items():
        # The scrape itself holds a thread and two descriptors, and the library counts from the fork.
        leeway = {"process_start_time_seconds": 30, "process_open_fds": 3, "process_cpu_seconds_total": 0.1}
        assert ours.total(name) == pytest.approx(value, abs=leeway.get(name, 0.1 * value)), name


def test_with_no_descriptor_left_a_scrape_only_lacks_the_process_metrics():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        families = list(process_metrics())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not families and list(process_metrics())


def test_the_daemon_does_not_load_openssl(start):
    """It would take a twentieth of the memory that fifty channels are allowed."""
    daemon = start()
    daemon.scrape()
    assert "libcrypto" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()


def test_the_daemon_runs_on_a_python_whose_only_hashes_are_openssls(start):
    """As one that is built with --with-builtin-hashlib-hashes=blake2."""
    missing = dict.fromkeys(["_md5", "_sha1", "_sha2", "_sha256", "_sha512", "_sha3"])
    program = (
        f"import runpy, sys; sys.modules.update({missing}); runpy.run_module('bearingd', None, '__main__')"
    )
    assert start(command=(sys.executable, "-c", program, "run")).scrape().total("bearingd_build_info") == 1
