"""`bearingd bench`: what each model costs on this computer."""

import json
from dataclasses import asdict

import click

from bearingd.cli.options import Number
from bearingd.report.text import printable, rounded


@click.command()
@click.argument("models", nargs=-1, metavar="[NAME_OR_PATH]...")
@click.option("--model", "more", multiple=True, hidden=True)  # as the other commands spell it
@click.option(
    "--rate",
    type=Number(min=1000, max=200_000),
    default=12_000,
    metavar="HZ",
    help="The channels' sample rate.  [default: 12000]",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each model.")
def bench(models: tuple[str, ...], more: tuple[str, ...], rate: float, as_json: bool) -> None:
    """Measure what each model costs on this computer.

    With no names, it takes every shipped model. Each takes some seconds, in a daemon of its own.
    """
    from bearingd.bench import CORE_SHARE, measure
    from bearingd.models import load_model, shipped_models

    names = [*models, *more] or list(shipped_models())
    width = max(len("Model"), *(len(printable(load_model(name).name)) for name in names))  # fails early
    row = f"{{:{width}}}{{:>12}}{{:>12}}{{:>10}}{{:>10}}".format
    if not as_json:
        click.secho(row("Model", "p50", "p99", "Memory", "Channels"), bold=True)
    for name in names:
        found = measure(name, rate)
        if as_json:
            fields = asdict(found).items()
            click.echo(json.dumps({key: rounded(v) if isinstance(v, float) else v for key, v in fields}))
        else:
            latencies = (f"{ms:.3f} ms" for ms in (found.latency_p50_ms, found.latency_p99_ms))
            click.echo(row(printable(found.model), *latencies, f"{found.memory_mib:.0f} MiB", found.channels))
    if not as_json:
        click.echo(
            "\np50, p99: the latency of one call to the model.\n"
            "Memory: the whole daemon's, with one channel.\n"
            f"Channels: how many at {rate:g} Hz fit into {100 * CORE_SHARE:.0f} % of one core."
        )
