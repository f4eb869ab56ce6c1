"""CPU time and peak memory of `bearingd diagnose`, by format and length, for one channel at 48 kHz.

PYTHONPATH=tests python benchmarks/files.py --seconds 1,60,3600 wav csv

Writing an hour takes up to 4 GB of memory and 1.5 GB of disk.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click

BEARINGD = "bearingd.cli.main"
RATE_HZ = 48_000
FORMATS = ("wav", "flac", "csv", "npy", "npz", "mat", "mat73", "parquet", "tdms", "uff")


def write(path: Path, seconds: int) -> None:
    import numpy as np
    import scipy.io
    import soundfile

    from recording_files import write_mat73, write_parquet, write_tdms, write_uff

    second = np.random.default_rng(0).normal(0, 0.1, RATE_HZ).astype(np.float32)
    signal = np.tile(second, seconds)
    {
        ".wav": lambda: soundfile.write(path, signal, RATE_HZ, "PCM_24"),
        ".flac": lambda: soundfile.write(path, signal, RATE_HZ, "PCM_16"),
        ".csv": lambda: path.write_bytes("".join(f"{value:.5f}\n" for value in second).encode() * seconds),
        ".npy": lambda: np.save(path, signal),
        ".npz": lambda: np.savez(path, x=signal),
        ".mat": lambda: scipy.io.savemat(path, {"x": signal}),
        ".mat73": lambda: write_mat73(path, {"x": signal}),
        ".parquet": lambda: write_parquet(path, {"x": signal}),
        ".tdms": lambda: write_tdms(path, {"x": signal}),
        ".uff": lambda: write_uff(path, {"x": signal}, RATE_HZ, binary=1),
    }[path.suffix]()


class Cost(NamedTuple):
    cpu_s: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.cpu_s:.{2 if self.cpu_s < 1 else 1}f} s, {self.peak_mib:.0f} MiB"


def measure(module: str, *arguments: object) -> Cost:
    """Runs the command that is this module's `main`."""
    command = [sys.executable, "-c", f"from {module} import main; main()", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise click.ClickException(f"{arguments[0]} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def diagnose(name: str, seconds: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"noise.{name}"
        with ProcessPoolExecutor(1) as writer:  # a child inherits its parent's peak memory
            writer.submit(write, path, seconds).result()
        options = "--rate", RATE_HZ, "--rpm", 1480, "--bearing", 6205
        return min(measure(BEARINGD, "diagnose", path, *options) for _ in range(1 if seconds > 600 else 3))


@click.command(help=__doc__)
@click.argument("formats", nargs=-1, type=click.Choice(FORMATS))
@click.option("--seconds", default="1,60", show_default=True, help="The lengths to try.")
def main(formats: tuple[str, ...], seconds: str) -> None:
    click.echo(f"--help: {min(measure(BEARINGD, '--help') for _ in range(3))}")
    for name in formats or FORMATS:
        costs = (str(diagnose(name, int(length))) for length in seconds.split(","))
        click.echo(f"| {name} | {' | '.join(costs)} |")


if __name__ == "__main__":
    main()
