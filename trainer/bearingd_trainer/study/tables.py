"""A study's tables, as cells of text. The terminal gets them in Markdown, and the report in HTML."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from bearingd.report.text import printable
from bearingd_trainer.evaluate.classifiers import UNGUARDED
from bearingd_trainer.scoring import accuracy
from bearingd_trainer.shrinking import AS_TRAINED
from bearingd_trainer.study.findings import Finding, Share, columns_of, of_class, wrong_share
from bearingd_trainer.study.runs import ATTENTION, COSTS, LONG_STEP, STEP, TIMED

LISTED_OPERATORS = 4

Cells = dict[str, str]  # by heading


class Table(NamedTuple):
    title: str
    note: str
    headings: list[str]
    rows: list[list[str]]


def tables(findings: list[Finding]) -> list[Table]:
    """Those that the study has results for."""
    guarded, unguarded = columns_of(findings, False), columns_of(findings, True)
    unseen = [column for column in guarded if column.startswith("unseen")]
    every = [
        _shares(
            "Right, in %",
            "As the daemon answers: `unknown` is not right. Mean ± standard deviation over the seeds, and in "
            "brackets their number where it is less than the row's."
            + " `shuffled` leaks, and is only for comparing with papers."
            * ("shuffled" in guarded),
            findings,
            guarded,
        ),
        _shares(
            "Right without the guard, in %", "With no check for unfamiliar signals.", findings, unguarded
        ),
        _shares(
            "Wrong, in %",
            "Neither right nor `unknown`, as the daemon answers.",
            findings,
            unseen,
            wrong_share,
        ),
        _table(
            "Training",
            "Means over the seeds, for `time` or else the first protocol. Wall time, beside other workers.",
            findings,
            _training,
        ),
        _table(
            "Training step",
            "Forward, backward and optimiser, with the batch already on the device. Memory is torch's peak.",
            findings,
            _step,
        ),
        _table(
            "The file",
            "CPU time of one call on one core, and the daemon's peak memory with one channel. "
            "A classifier is called 12 times a second, and `universal` once in 4 s. "
            "Channels are those that fit into 70 % of a core.",
            findings,
            _file,
        ),
        _table("Time per operator", "By onnxruntime's profiler, with one input.", findings, _operators),
        _table(
            "Attention",
            "Of the last block, over the test windows of faults. Their fundamentals lie in the first patch.",
            findings,
            _attention,
        ),
    ]
    return [table for table in every if table.rows]


def by_class(findings: list[Finding], column: str) -> Table:
    def cells(finding: Finding) -> Cells:
        classes = sorted({truth for truth, _ in finding.pooled(column)})
        seeds = [sum(parts[1:], parts[0]) for parts in finding.confusions.get(column, [])]
        return {
            name: _spread([100 * accuracy(own) for seed in seeds if (own := of_class(seed, name))])
            for name in classes
        }

    return _table(f"Right by class, in %: {column}", "", findings, cells)


def attention_of(finding: Finding) -> dict[str, np.ndarray]:
    """By class: (seeds, patches)."""
    results = finding.results.get(ATTENTION, [])
    names = dict.fromkeys(name for result in results for name in result.attention)
    return {name: np.array([r.attention[name] for r in results if name in r.attention]) for name in names}


def gaps(findings: list[Finding]) -> str:
    """What the study asks for and has no result of, not even for one seed."""
    lacking = {f.row.label: [test for test in f.row.tests if test not in f.results] for f in findings}
    listed = "; ".join(f"{label} ({', '.join(tests)})" for label, tests in lacking.items() if tests)
    return listed and f"No results yet: {listed}."


def markdown(title: str, findings: list[Finding]) -> str:
    lines = [f"# {printable(title)}", ""]
    for table in tables(findings):
        lines += [f"## {table.title}", "", table.note, "", *_aligned([table.headings, *table.rows]), ""]
    return "\n".join([*lines, printable(gaps(findings))])


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    rows = [[printable(cell).replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    for first, *others in rows:
        yield f"| {' | '.join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])])} |"


def _table(title: str, note: str, findings: list[Finding], cells_of: Callable[[Finding], Cells]) -> Table:
    rows = {finding.row.label: cells for finding in findings if (cells := cells_of(finding))}
    headings = list(dict.fromkeys(heading for cells in rows.values() for heading in cells))
    devices = {cells.get("on") for cells in rows.values()}
    if "on" in headings and len(devices) == 1:
        headings.remove("on")
        note += f" On {devices.pop()}."
    body = [[label, *(cells.get(heading, "") for heading in headings)] for label, cells in rows.items()]
    return Table(title, note, ["model", *headings], body)


def _shares(
    title: str, note: str, findings: list[Finding], columns: list[str], share: Share = accuracy
) -> Table:
    def cells(finding: Finding) -> Cells:
        values = {column: [100 * value for value in finding.shares(column, share)] for column in columns}
        seeds = max(map(len, values.values()), default=0)
        if not seeds:
            return {}
        return {"seeds": str(seeds)} | {
            column.removesuffix(UNGUARDED): _spread(own) + f" ({len(own)})" * (0 < len(own) < seeds)
            for column, own in values.items()
        }

    return _table(title, note, findings, cells)


def _training(finding: Finding) -> Cells:
    tests = [test for test in finding.results if test not in TIMED]
    results = finding.results["time" if "time" in tests else tests[0]] if tests else []
    trained = [result.trained for result in results if result.trained]
    if not trained or finding.row.form != AS_TRAINED:  # such a row shares its training with the plain one
        return {}
    return {
        "classes": str(trained[0].classes),
        "windows": str(trained[0].windows),
        "parameters": f"{trained[0].parameters:,}",
        "epochs": f"{fmean(t.epochs for t in trained):.0f}",
        "training loss": _figure(fmean(t.train_loss for t in trained), 2),
        "validation loss": _figure(fmean(t.validation_loss for t in trained), 2),
        "time, s": _figure(fmean(t.wall_s for t in trained), 2),
        "on": ", ".join(dict.fromkeys(result.device for result in results)),
    }


def _step(finding: Finding) -> Cells:
    cells: Cells = {}
    for test, which in (STEP, ""), (LONG_STEP, " at 4096"):
        if result := finding.measured(test):
            cells |= {
                "on": result.device,
                "batch": f"{result.figures['batch']:.0f}",
                f"µs a window{which}": _figure(result.figures["window_us"]),
                f"MiB{which}": _figure(result.figures["peak_mib"]),
            }
    return cells


def _file(finding: Finding) -> Cells:
    if not (result := finding.measured(COSTS)):
        return {}
    headings = {
        "file_kib": "file, KiB",
        "p50_ms": "p50, ms",
        "p99_ms": "p99, ms",
        "daemon_mib": "daemon, MiB",
        "channels": "channels",
    }
    return {heading: _figure(result.figures[name]) for name, heading in headings.items()} | {
        "on": result.device
    }


def _operators(finding: Finding) -> Cells:
    result = finding.measured(COSTS)
    dearest = sorted(result.operators.items(), key=lambda item: -item[1])[:LISTED_OPERATORS] if result else []
    return {f"no. {rank}": f"{name} {100 * share:.0f} %" for rank, (name, share) in enumerate(dearest, 1)}


def _attention(finding: Finding) -> Cells:
    faults = [shares for name, shares in attention_of(finding).items() if name != "healthy"]
    if not faults:
        return {}
    shares = 100 * np.array(faults)  # (classes, seeds, patches)
    return {
        "seeds": str(shares.shape[1]),
        "even share, %": f"{100 / shares.shape[2]:.1f}",
        "first patch, %": _spread(shares[:, :, 0].mean(0).tolist()),
        "a class's top patch, %": _spread(shares.max(2).mean(0).tolist()),
        "top is the first": f"{(shares.argmax(2) == 0).sum()} of {shares[..., 0].size}",
    }


def _spread(values: Sequence[float]) -> str:
    if len(values) > 1:
        return f"{fmean(values):.1f} ± {stdev(values):.1f}"
    return "".join(f"{value:.1f}" for value in values)


def _figure(value: float, digits: int = 3) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")
