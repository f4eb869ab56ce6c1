"""The page as Chromium shows it."""

import json
from dataclasses import replace

import numpy as np
import pytest

from bearingd.core.bearing import Orders
from bearingd.core.reading import Envelope, Levels, Line, Reading, Verdict
from bearingd.core.replay import frames_of
from bearingd.core.vocabulary import FAULTS, Diagnosis, SignalState
from bearingd.report.charts import trend_chart
from bearingd.report.finding import Finding
from bearingd.report.lines import line_name
from bearingd.report.overview import Observer
from bearingd.report.page import MAX_SECTIONS, render_page

BEARING = Orders(3.6, 5.4, 2.3, 0.4)
INNER, OUTER, BALL = FAULTS


def overview_of(samples, g_per_count=1.0):
    observer = Observer()
    list(observer.watch(frames_of(samples, 8192, g_per_count, 1800)))
    return observer.overview(0)


def inner_race(outer=0.01):
    depth = np.full(4000, 0.002, np.float32)
    depth[[440, 540, 1080]] = 0.1, 0.3, 0.2
    lines = (Line(INNER, 1, 0, 5.4, 43.5), Line(INNER, 1, -1, 4.4, 34), Line(INNER, 2, 0, 10.8, 40))
    lines += (Line(OUTER, 1, 2, 5.4, 43.5), Line(OUTER, 2, 0, 6.8, 15))  # the first is BPFI over again
    envelope = Envelope(
        1800, 120, (2000, 3500), 0.01, depth, dict(zip(FAULTS, BEARING.strikes, strict=True)), lines, {}
    )
    verdict = Verdict(INNER, "", dict(zip(FAULTS, (0.98, outer, 0.02), strict=True)), {}, envelope)
    reading = Reading("a", "0", SignalState.OK, verdict, Levels(0.3, 1.7, 5.4, 2.5, True), 1800)
    overview = overview_of(np.random.default_rng(0).normal(size=20_000))
    return Finding("pump.wav", "DE", reading, "universal", BEARING, 8192, 4.0, 0, overview)


def flat(file):
    reading = Reading("a", "0", SignalState.FLAT, Verdict(Diagnosis.UNKNOWN, "the signal is constant"))
    return Finding(file, file, reading, "universal", None, 8192, 1.0, 0, overview_of(np.zeros(8192)))


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 340, "height": 700}) as page:
        yield page


def test_marks_lie_on_the_traces_peaks(page):
    page.set_content(render_page([inner_race()]))
    plot = page.locator("figure", has_text="Envelope spectrum")
    area = plot.locator("svg").first.evaluate("svg => svg.getBoundingClientRect().toJSON()")

    def centres(selector):
        boxes = plot.locator(selector).evaluate_all("all => all.map(e => e.getBoundingClientRect().toJSON())")
        return [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes]

    ticks = dict(
        zip(plot.locator("text[dy='16']").all_text_contents(), centres("text[dy='16']"), strict=True)
    )

    def order_at(x):
        return 10 * (x - ticks["0"][0]) / (ticks["10"][0] - ticks["0"][0])

    harmonics = [order_at(x) for x, _ in centres(".mark:not(.sideband):not(.found)")]
    assert harmonics == pytest.approx([5.4, 10.8, 16.2, 21.6], abs=0.05)
    assert plot.locator("text.inner_race").all_text_contents() == ["BPFI", "2xBPFI", "3xBPFI", "4xBPFI"]
    assert [order_at(x) for x, _ in centres(".sideband")[:4]] == pytest.approx([3.4, 4.4, 6.4, 7.4], abs=0.05)
    points = np.array(
        [pair.split(",") for pair in plot.locator("path").get_attribute("d")[1:].split()], float
    )
    across, down = points[points[:, 1].argmin()] / (900, 400)
    peak = area["x"] + across * area["width"], area["y"] + down * area["height"]
    assert centres("circle")[1] == pytest.approx(peak, abs=1)


def test_it_fits_a_phone_fetches_nothing_and_keeps_text_as_text(page):
    name = "<script>alert(1)</script><img src=x>" + "long_" * 30
    requests = []
    page.on("request", requests.append)
    page.set_content(render_page([flat(name), inner_race()], [f"{name}: the file is empty"]))
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert (requests, page.locator("script, img, link").count()) == ([], 0)
    assert page.locator("h2").all_text_contents() == ["inner race", "unknown"]
    assert name in page.locator("section").last.inner_text()
    assert page.locator("section").first.locator("figure").count() == 3


def test_many_channels_are_all_listed_and_the_worst_are_plotted():
    html = render_page([replace(flat("a"), overview=None)] * 500 + [inner_race()])
    assert (html.count("<section"), html.count("Envelope spectrum</b>")) == (MAX_SECTIONS, 1)
    assert html.count('<b class="unknown">') == 500


def test_the_spectrum_gives_a_tones_rms_in_g():
    overview = overview_of(300 + 100 * np.sin(2 * np.pi * 1000 * np.arange(40_000) / 8192), g_per_count=0.01)
    assert overview.spectrum.argmax() * 8192 / 2048 == 1000
    assert overview.spectrum.max() == pytest.approx(0.5**0.5, rel=1e-3)
    assert len(overview.waveform) == int(8 / 30 * 8192)


def test_lines_are_named_as_analysts_name_them():
    assert [line_name(BALL), line_name(BALL, 2, -1), line_name(BALL, 1, 2)] == [
        "2xBSF",
        "4xBSF-FTF",
        "2xBSF+2xFTF",
    ]
    lines = json.loads(inner_race().to_json())["lines"]
    assert [(line["name"], line["frequency_hz"], line["strength_db"]) for line in lines] == [
        ("BPFI-1X", 132, 34),
        ("BPFI", 162, 43.5),
        ("2xBPFI", 324, 40),
    ]


def test_a_trend_draws_no_line_across_a_pause(page):
    page.set_content(trend_chart("Velocity", "mm/s", [0, 10, 20, 30, 40, 1800], [1, 1, 2, None, 2, 4]))
    pieces = page.locator("path").first.get_attribute("d").split("M")[1:]
    assert [piece.count(",") for piece in pieces] == [4, 1]
    assert page.locator(".lone").get_attribute("d") == f"M{pieces[1]}h0"
    assert "minutes up to 1970" in page.locator("figure").text_content()


def test_a_peak_is_evidence_of_one_fault_only():
    lines = json.loads(inner_race(outer=0.7).to_json())["lines"]
    assert [line["name"] for line in lines] == ["BPFI-1X", "BPFI", "2xBPFI", "2xBPFO"]
