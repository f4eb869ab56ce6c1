"""The survey as HTML. Links are relative, so the pages work under a proxy's prefix too."""

from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from urllib.parse import urlencode

from bearingd.report import conditions
from bearingd.report.charts import trend_chart
from bearingd.report.conditions import Condition, Json
from bearingd.report.markup import POLICY, document, evidence, table, terms, text
from bearingd.report.text import local_time
from bearingd.report.wording import reading_facts
from bearingd.service.status.survey import Detail

SPANS_S = {"hour": 3600, "day": 86_400, "week": 7 * 86_400, "month": 31 * 86_400, "year": 366 * 86_400}
TRENDS = {  # the title, the unit, and the least top of the axis
    "fault_probability": ("Fault probability", "of the likeliest", 1.0),
    "change_score": ("Change from the baseline", "1 warns, 2 is danger", 1.0),
    "velocity_rms_mm_s": ("Velocity", "mm/s RMS", 0.0),
    "rms_g": ("Acceleration", "g RMS", 0.0),
}

_STYLE, _SCRIPT = (files(__package__).joinpath(name).read_text("utf-8") for name in ("pages.css", "live.js"))
_DIGEST = b64encode(sha256(_SCRIPT.encode()).digest()).decode()
_POLICY = f"{POLICY}; connect-src 'self'; script-src 'sha256-{_DIGEST}'"
_HEAD = (
    f'<style>{_STYLE}</style><script type="module">{_SCRIPT}</script>'
    '<noscript><meta http-equiv="refresh" content="10"></noscript>'
)


def plant_page(status: Json) -> str:
    tally = conditions.tally(status)
    badges = " ".join(_badge(condition, words) for condition, words in tally.items())
    machines = "\n".join(map(_machine, status["machines"]))
    body = f"<h1>Machines</h1><p>{badges or conditions.NO_SENSORS}</p>{machines}"
    return _page(status, ", ".join(tally.values()) or "no sensors", body)


def channel_page(detail: Detail, span: str) -> str:
    channel, name = detail.json, conditions.channel_name(detail.json)
    silent_s = channel["last_frame_s"]
    signal = "no frame since the start" if silent_s is None else f"last frame {silent_s:,.0f} s ago"
    facts = {"machine": channel["machine"]}
    facts |= reading_facts(detail.reading, channel["model"], signal, "the frames have no g_per_count")
    facts.pop("reason", None)  # it is in the heading
    lines = {"lines": facts.pop("lines")} if "lines" in facts else {}
    facts |= {"zone": channel["zone"]} if channel["zone"] else {}
    facts |= {"baseline": conditions.baseline(channel), **lines}
    spans = " ".join(
        f"<b>{other}</b>" if other == span else f'<a href="{_link(channel, span=other)}">{other}</a>'
        for other in SPANS_S
    )
    times_s = [point["time_s"] for point in channel["trend"]]
    trends = "".join(
        trend_chart(title, unit, times_s, [point[key] for point in channel["trend"]], top)
        for key, (title, unit, top) in TRENDS.items()
    )
    body = (
        f"<h1>{text(name)} {_badge(channel['condition'])}</h1>{_alarm(channel)}"
        f'<h2 class="verdict {_tone(channel)}">{text(conditions.finding(channel))}</h2>'
        f"{terms(facts)}{evidence(detail.reading.verdict, detail.channel.bearing)}"
        f'<section><h2>Trend <small class="spans">{spans}</small></h2>'
        f'<div class="trends">{trends or "<p>Nothing has been measured yet.</p>"}</div></section>'
        f'<section><h2>Events <small><a href="{_href("events", machine=channel["machine"])}">more</a></small>'
        f"</h2>{_events(channel['events'])}</section>"
    )
    return _page(channel, f"{name}: {channel['condition']}", body)


def events_page(answer: Json) -> str:
    return _page(answer, "events", f"<h1>Events</h1>{_events(answer['events'])}")


def _page(answer: Json, title: str, body: str) -> str:
    """live.js replaces `main`. pages.css shows `lost` and fades the rest if that is overdue."""
    now = local_time(answer["time_ns"])
    problems = "".join(f'<p class="problem">{text(problem)}</p>' for problem in answer["problems"])
    main = (
        f'<main><p class="problem lost">No contact with bearingd since {now}. This page is out of date.</p>'
        f'<div class="live"><nav><a href="./">Machines</a> <a href="events">Events</a> <small>{now}</small>'
        f"</nav>{problems}{body}</div></main>"
    )
    return document(f"{title if answer['analysing'] else 'stalled'} - bearingd", main, _HEAD, _POLICY)


def _href(page: str, **query: str) -> str:
    return escape(f"{page}?{urlencode(query)}")


def _link(channel: Json, **more: str) -> str:
    """Also for an alarm's or an event's channel."""
    return _href("channel", sensor=channel["sensor"], channel=channel["channel"], **more)


def _badge(condition: str, words: str = "") -> str:
    return f'<b class="badge {condition}">{words or condition}</b>'


def _capture(holder: Json) -> str:
    name = holder.get("capture")
    return f' <a class="capture" href="{_href("capture", name=name)}">Capture (WAV)</a>' if name else ""


def _alarm(machine: Json) -> str:
    alarm, notes = machine["alarm"], conditions.alarm_notes(machine)
    if not alarm:
        return notes and f"<p><small>{notes}</small></p>"
    sentence = f"{text(alarm['message'])} <small>{notes}</small>{_capture(alarm)}"
    return f'<p class="alarm {alarm["level"]}"><span>{sentence}</span></p>'


def _machine(machine: Json) -> str:
    rows = "".join(
        f'<div class="channel"><a href="{_link(channel)}">{text(conditions.channel_name(channel))}</a>'
        f'<span class="{_tone(channel)}">{text(conditions.finding(channel))}</span>'
        f"<span>{conditions.velocity(channel)}</span><small>baseline: {conditions.baseline(channel)}</small>"
        "</div>"
        for channel in machine["channels"]
    )
    heading = f"<h2>{_badge(machine['condition'])} <span>{text(machine['name'])}</span></h2>"
    return f"<article>{heading}<div>{_alarm(machine)}{rows}</div></article>"


def _tone(channel: Json) -> str:
    """The CSS class of a finding. A sound bearing is not shown in green while its machine shakes."""
    calm = channel["condition"] in (Condition.HEALTHY, Condition.BLIND, Condition.UNKNOWN, Condition.STOPPED)
    return str(channel["condition"]) if calm else "concern"


def _events(events: list[Json]) -> str:
    rows = [
        (
            local_time(event["time_ns"]),
            f'<a href="{_link(event)}">{text(conditions.channel_name(event))}</a>' if event["sensor"] else "",
            text(event["message"])
            + " <small>Shelved.</small>" * conditions.beneath_shelf(event)
            + _capture(event),
        )
        for event in events
    ]
    return table(("time", "channel", "event"), rows, "events") if rows else "<p>None so far.</p>"
