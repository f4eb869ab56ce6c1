"""`bearingd-train compare`."""

import os
import time
from functools import partial
from pathlib import Path

import click

from bearingd.cli.options import Number
from bearingd.errors import InputError
from bearingd.report.text import printable
from bearingd_trainer.cli.options import FILE, FOLDER, RUNS, data_option, require_extra
from bearingd_trainer.files import replacing

EXIT_UNFINISHED = 1
MAX_MINUTES = 1e6


@click.command()
@click.argument("paths", metavar="STUDY.toml...", type=FILE, nargs=-1, required=True)
@data_option
@click.option(
    "--results",
    type=FILE,
    default=RUNS / "results.jsonl",
    show_default=True,
    help="Where finished runs are kept. Studies share them.",
)
@click.option("--reports", type=FOLDER, default=RUNS, show_default=True, help="Gets STUDY.html for each.")
@click.option("--workers", type=click.IntRange(1, 1024), help="Processes.  [default: one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
@click.option("--minutes", type=Number(0, MAX_MINUTES), metavar="N", help="Stop after this long.")
@click.option("--skip", multiple=True, metavar="PROTOCOL", help="Leave it for another time. Repeatable.")
@click.option("--cached", is_flag=True, help="Run nothing: only report. It needs no recordings.")
def compare(
    paths: tuple[Path, ...],
    data: Path,
    results: Path,
    reports: Path,
    workers: int | None,
    scheduler: str | None,
    minutes: float | None,
    skip: tuple[str, ...],
    cached: bool,
) -> None:
    """Train and score a grid of models.

    It prints their tables and writes a report. After an interruption, the same command does only the runs
    that had not finished.
    """
    deadline_s = time.monotonic() + 60 * (MAX_MINUTES if minutes is None else minutes)
    if workers and scheduler:
        raise InputError("give --workers or --scheduler: a cluster has its own workers")
    if len({path.stem for path in paths}) < len(paths):
        raise InputError("two studies have one name, and so would their reports")
    require_extra()
    from bearingd_trainer.study import execution
    from bearingd_trainer.study.findings import findings_of
    from bearingd_trainer.study.page import page
    from bearingd_trainer.study.plan import known_test, read_study
    from bearingd_trainer.study.tables import markdown
    from bearingd_trainer.study.workers import on_cluster, on_pool

    studies, skipped = [read_study(path, data) for path in paths], list(map(known_test, skip))
    runs = [run for study in studies for run in study.runs]
    if cached:
        found = execution.cached(runs, results)
        if not found:
            raise InputError(f"{results} holds none of these runs")
    else:
        where = partial(on_pool, workers=workers or len(os.sched_getaffinity(0)))
        if scheduler:
            where = partial(on_cluster, scheduler=scheduler)
        found = execution.complete(runs, skipped, results, partial(where, deadline_s=deadline_s), _say)
    for study in studies:
        findings = findings_of(study, found)
        click.echo(markdown(study.title, findings))
        with replacing(report := reports / f"{study.name}.html") as file:
            file.write_text(page(study.title, findings), encoding="utf-8")
        _say(f"wrote {report}")
    if missing := {run.place for run in runs if run.test not in skipped} - found.keys():
        _say(f"{len(missing)} runs have no result yet")
        raise SystemExit(EXIT_UNFINISHED)


def _say(line: str) -> None:
    click.echo(printable(line), err=True)
