"""`bearingd-train attach`."""

import shlex
from pathlib import Path

import click

from bearingd.cli.options import Number
from bearingd.core.frame import MAX_RATE_HZ, MIN_RATE_HZ
from bearingd.errors import InputError
from bearingd.report.text import printable
from bearingd_trainer.cli.options import FILE, PREPROCESSINGS, require_extra, require_onnx


@click.command()
@click.argument("source", metavar="FILE.onnx", type=FILE)
@click.option(
    "--labels",
    metavar="[NAME=]DIAGNOSIS,...",
    help="What its outputs mean, in order.  [default: the file's own class names]",
)
@click.option(
    "--rate",
    type=Number(MIN_RATE_HZ, MAX_RATE_HZ),
    required=True,
    metavar="HZ",
    help="The sample rate that it was trained at.",
)
@click.option("--preprocessing", type=click.Choice(PREPROCESSINGS, case_sensitive=False), required=True)
@click.option("--manifest", type=FILE, help="Recordings like those that it was trained on, for its guard.")
@click.option("--unguarded", is_flag=True, help="Do without: it then gives a class to any machine's signal.")
@click.option(
    "--min-accuracy",
    type=Number(0, 100),
    default=80,
    metavar="PERCENT",
    help="Refuse it below this, on the manifest's labelled rows.  [default: 80]",
)
@click.option("--output", metavar="NAME", help="Which of the graph's outputs, if several fit.")
@click.option("--out", type=FILE, help="The new model file.  [default: FILE-bearingd.onnx]")
def attach(
    source: Path,
    labels: str | None,
    rate: float,
    preprocessing: str,
    manifest: Path | None,
    unguarded: bool,
    min_accuracy: float,
    output: str | None,
    out: Path | None,
) -> None:
    """Give your own ONNX classifier the spec that the daemon needs."""
    if bool(manifest) == unguarded:
        raise InputError(
            "give either --manifest, with recordings of its machine, or --unguarded: "
            "without recordings it can't tell a strange signal from its own, and may call one healthy"
        )
    out = out or source.with_name(f"{source.stem}-bearingd.onnx")
    require_onnx(out)
    if out.exists() and out.samefile(source):
        raise InputError(f"--out {out} would replace the original: name another file")
    require_extra()
    from bearingd.core.windows import Preprocessing
    from bearingd_trainer.foreign.attachment import Claims, attach

    claims = Claims(labels, rate, Preprocessing(preprocessing), output)
    found = attach(source, claims, manifest, min_accuracy / 100, out)
    meanings = (name if name == meant else f"{name} ({meant})" for name, meant in found.spec.labels.items())
    lines = [f"Wrote {out}. Its classes: {', '.join(meanings)}.", *found.changes]
    if found.right:
        shares = ", ".join(f"{name} {100 * share:.0f} %" for name, share in found.right.items())
        lines.append(f"Windows right: {shares}. That checks the options; it is no test score.")
    else:
        lines.append("No labelled recording has checked --labels and --preprocessing.")
    lines.append(
        f"A signal unlike those of {manifest} gets `unknown`."
        if manifest
        else "It has no guard: it may call a machine that it has never seen healthy."
    )
    for line in (*lines, f"Next: bearingd run --model {shlex.quote(str(out))}"):
        click.echo(printable(line))
