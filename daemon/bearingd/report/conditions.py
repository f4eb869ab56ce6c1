"""A live plant's JSON in words, for the status page and the terminal alike. docs/status.md has the keys."""

from enum import StrEnum
from typing import Any

from bearingd.core.vocabulary import SignalState
from bearingd.report.text import local_time, percent, spelled

Json = dict[str, Any]

API_VERSION = 1
NO_SENSORS = "No sensor has sent anything yet."


class Condition(StrEnum):
    """Worst first. A channel is in the first that applies, and a machine in the worst of its channels'."""

    DANGER = "danger"
    WARNING = "warning"
    SUSPECT = "suspect"  # it shows a fault, a high zone or a change, but no alarm names it
    BLIND = "blind"
    UNKNOWN = "unknown"
    STOPPED = "stopped"
    HEALTHY = "healthy"


def tally(status: Json) -> dict[Condition, str]:
    """By condition, for those that any machine is in."""
    return {key: f"{count} {key}" for key in Condition if (count := status["counts"][key])}


def channel_name(channel: Json) -> str:
    """Also of an event."""
    return f"{channel['sensor']}/{channel['channel']}"


def finding(channel: Json) -> str:
    """The diagnosis, or what stands in its way."""
    state, diagnosis = channel["signal_state"], channel["diagnosis"]
    if channel["reason"]:
        return f"{spelled(diagnosis if state == SignalState.OK else state)}: {channel['reason']}"
    probability = channel["probabilities"].get(diagnosis)
    return spelled(diagnosis) + ("" if probability is None else f" {percent(probability)}")


def velocity(channel: Json) -> str:
    if channel["velocity_rms_mm_s"] is None:
        return ""
    return f"{channel['velocity_rms_mm_s']:.2f} mm/s" + (
        f", zone {zone}" if (zone := channel["zone"]) else ""
    )


def baseline(channel: Json) -> str:
    if channel["baseline_progress"] < 1:
        return f"{int(100 * channel['baseline_progress'])}% learned"
    return "learned" if channel["change_score"] is None else f"change {channel['change_score']:.1f}"


def beneath_shelf(event: Json) -> bool:
    """Whether to mark the event as shelved. That of the shelving itself says so already."""
    return bool(event["shelved"]) and event["kind"] != "shelved"


def alarm_notes(machine: Json) -> str:
    """What goes with the alarm's own sentence. A machine without an alarm may still be shelved."""
    notes = []
    if alarm := machine["alarm"]:
        notes.append(f"Raised {local_time(alarm['raised_ns'])}.")
        notes += ["Acknowledged."] * alarm["acknowledged"]
    if machine["shelved_until_ns"]:
        notes.append(f"Shelved until {local_time(machine['shelved_until_ns'])}.")
    return " ".join(notes)
