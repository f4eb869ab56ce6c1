"""Draws one trace as inline SVG that needs no script and fits any width.

Text and marks are placed in percent and keep their size. Only the trace is stretched, in an SVG of its own.
plot.css, which `STYLE` holds, has to be on the page.
"""

import math
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

STYLE = files(__package__).joinpath("plot.css").read_text(encoding="utf-8")
COLUMNS = 900  # about one for each pixel of a wide plot
HEIGHT = 400


class Axis(NamedTuple):
    title: str
    low: float
    high: float

    def percent(self, value: Any) -> Any:
        return 100 * (value - self.low) / (self.high - self.low)

    def ticks(self, most: int) -> list[float]:
        """At round numbers: steps of 1, 2 or 5 times a power of ten."""
        least_step = (self.high - self.low) / most
        decade = 10.0 ** math.floor(math.log10(least_step))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least_step)
        return [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)]


class Mark(NamedTuple):
    """A vertical line behind the trace."""

    x: float
    style: str  # CSS classes
    label: str = ""  # above the plot
    dot: float | None = None  # a point on the trace to ring


def draw(
    title: str,
    values: NDArray[Any],
    x: Axis,
    y: Axis,
    marks: Iterable[Mark] = (),
    at: NDArray[Any] | None = None,
) -> str:
    """A figure of `values`, which lie `at` places on `x`, or else evenly from one end of it to the other."""
    trace, lone = (_path(values, y), "") if at is None else _broken_path(at, values, x, y)
    parts = []
    for tick in y.ticks(5):
        down = f"{100 - y.percent(tick):.2f}%"
        parts.append(f'<line class="grid" x2="100%" y1="{down}" y2="{down}"/>')
        parts.append(f'<text y="{down}" dx="-6" dy="4" text-anchor="end">{tick:g}</text>')
    for tick in x.ticks(7):
        parts.append(
            f'<text x="{x.percent(tick):.2f}%" y="100%" dy="16" text-anchor="middle">{tick:g}</text>'
        )
    parts.append(f'<text x="50%" y="100%" dy="33" text-anchor="middle">{escape(x.title)}</text>')
    dots = []
    for mark in marks:
        if not x.low <= mark.x <= x.high:
            continue
        across, style = f"{x.percent(mark.x):.2f}%", escape(mark.style)
        parts.append(f'<line class="mark {style}" x1="{across}" x2="{across}" y2="100%"/>')
        if mark.label:
            parts.append(
                f'<text class="{style}" x="{across}" dy="-5" text-anchor="middle">{escape(mark.label)}</text>'
            )
        if mark.dot is not None:
            dots.append(
                f'<circle class="{style}" cx="{across}" cy="{100 - y.percent(mark.dot):.2f}%" r="3.5"/>'
            )
    return (
        f'<figure class="plot"><figcaption><b>{escape(title)}</b> {escape(y.title)}</figcaption>'
        f'<svg role="img" aria-label="{escape(title)}">{"".join(parts)}'
        f'<svg viewBox="0 0 {COLUMNS} {HEIGHT}" preserveAspectRatio="none">'
        f'<path class="trace" d="{trace}"/>{lone}</svg>{"".join(dots)}</svg></figure>'
    )


def _path(values: NDArray[Any], y: Axis) -> str:
    """Where values outnumber the columns, each column keeps its least and greatest, so no peak is lost."""
    places = np.linspace(0, COLUMNS, len(values))
    if len(values) > 2 * COLUMNS:
        starts = np.searchsorted(places, np.arange(COLUMNS))
        values = np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)])
        places = np.repeat(np.arange(COLUMNS) + 0.5, 2)
    heights = HEIGHT * (1 - np.clip(y.percent(values.ravel()) / 100, 0, 1))
    return "M" + " ".join(f"{across:.4g},{down:.0f}" for across, down in zip(places, heights, strict=True))


def _broken_path(at: NDArray[Any], values: NDArray[Any], x: Axis, y: Axis) -> tuple[str, str]:
    """No line crosses a pause, where nothing was measured. Points on their own get an element of dots."""
    steps = np.diff(at)
    breaks = [True, *(steps > 3 * np.median(steps) if len(steps) else ())]
    places, heights = COLUMNS * x.percent(at) / 100, HEIGHT * (1 - y.percent(values) / 100)
    points = [f"{across:.4g},{down:.0f}" for across, down in zip(places, heights, strict=True)]
    trace = "".join(("M" if begins else "L") + point for begins, point in zip(breaks, points, strict=True))
    lone = "".join(
        f"M{point}h0" for point, ends in zip(points, pairwise([*breaks, True]), strict=True) if all(ends)
    )
    return trace, lone and f'<path class="trace lone" d="{lone}"/>'
