"""CPU, latency and memory of the real daemon beside its peers, each figure against its target.

docs/performance.md has the method and the results.
"""

import argparse
import itertools
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))

import networks  # noqa: E402
import numpy as np  # noqa: E402
import soundfile  # noqa: E402
import trial  # noqa: E402
from plain_loop import load  # noqa: E402
from trial import Contender, Load, Result  # noqa: E402

from bearingd.core.frame import HEADER  # noqa: E402
from bearingd.core.windows import HOP  # noqa: E402
from bearingd.models import DEFAULT_MODEL, shipped_models  # noqa: E402
from daemon_process import BEARINGD, DaemonProcess, fetch  # noqa: E402

WINDOWS_PER_S = 12_000 / HOP  # of a channel
LOGGER, FIFTY = Load(400), Load(50)
FOR_FIFTY = {DEFAULT_MODEL, "compact", "transformer"}  # whose memory is held to 50 channels, not to one
LINK_BYTES_PER_S = 940e6 / 8  # what TCP gets through gigabit Ethernet
PLANT, PAGES = 1000, ("/metrics", "/", "/api/status")
WIDE = {
    "frames of 32 samples": Load(50, frame_samples=32),
    "frames of 100,000 samples": Load(50, frame_samples=100_000, spread=True),
    "int16 on three axes": Load(51, axes=3, int16=True),
    "3.2 kHz": Load(50, rate_hz=3200),
    "25.6 kHz": Load(50, rate_hz=25_600),
    "51.2 kHz": Load(50, rate_hz=51_200),
    "CURVE": Load(50, curve=True),
    "started apart": Load(50, staggered=True),
    "a speed for each frame": Load(50, tachometer=True),
}


class Row(NamedTuple):
    measure: str
    figures: str
    value: float
    unit: str
    least: float | None = None
    most: float | None = None
    kept_up: bool = True

    def __str__(self) -> str:
        target = met = ""
        if self.least is not None:
            target, met = f">= {self.least:g}{self.unit}", "met" if self.value >= self.least else "MISSED"
        if self.most is not None:
            target, met = f"<= {self.most:g}{self.unit}", "met" if self.value <= self.most else "MISSED"
        value = f"{self.value:.{1 if self.value >= 10 else 2}f}{self.unit}"
        return line(self.measure, self.figures, value, target, met if self.kept_up else "VOID: samples lost")


def line(measure: str, figures: str, value: str, target: str, met: str) -> str:
    return f"| {measure:64} | {figures:26} | {value:>10} | {target:>10} | {met:6} |"


def daemon(model: str) -> Contender:
    command = (*BEARINGD, "run", "--model", model, "--bearing", "6205")
    return Contender(f"`{model}`", command, "bearingd_windows_total")


def peer(name: str, model: Path, program: str = "plain_loop.py") -> Contender:
    return Contender(name, (sys.executable, str(HERE / program), "--model", str(model)), "windows_total", 1)


def bearable(model: Path, cores: float = 0.4) -> Load:
    """As many channels as take so much in the model alone, one window at a time."""
    session = load(str(model))
    source = session.get_inputs()[0]
    inputs = {source.name: np.random.default_rng(0).random((1, source.shape[1]), np.float32)}
    window_s = min(timeit.repeat(lambda: session.run(None, inputs), timer=time.thread_time, number=1))
    return Load(int(np.clip(cores / window_s / WINDOWS_PER_S, 1, LOGGER.channels)))


def ratio(measure: str, above: Result, below: Result, **target: float) -> Row:
    figures = f"{above.cpu_us:.1f} / {below.cpu_us:.1f} µs"
    return Row(
        measure, figures, above.cpu_us / below.cpu_us, "x", **target, kept_up=above.kept_up & below.kept_up
    )


class Benchmark:
    """Each public method but `run` gives some rows of the table. They share their trials."""

    def __init__(self, folder: Path, rounds: int, stretches: int) -> None:
        self._folder, self._rounds, self._stretches = folder, rounds, stretches
        self._results: dict[tuple[Contender, Load], list[Result]] = defaultdict(list)
        self._mlp = networks.mlp(folder)
        self._universal, self._plain = daemon(DEFAULT_MODEL), peer("plain loop, MLP", self._mlp)

    def run(self, *trials: tuple[Contender, Load], rounds: int = 1) -> list[Result]:
        """Medians. The contenders take turns, so that they share whatever else the machine is doing."""
        for turn in range(rounds):
            for contender, fed in trials:
                if len(results := self._results[contender, fed]) == turn:
                    results.append(trial.measure(contender, fed, self._stretches, self._folder))
                    print(f"{contender.name}, {fed}: {results[-1]}", file=sys.stderr)
        columns = [list(zip(*self._results[each], strict=True)) for each in trials]
        return [Result(*map(statistics.median, figures), all(kept_up)) for *figures, kept_up in columns]

    def default(self) -> Iterator[Row]:
        ours, plain = self.run((self._universal, LOGGER), (self._plain, LOGGER), rounds=self._rounds)
        yield ratio("400 channels: plain loop with the MLP / `universal`", plain, ours, least=2)

    def cnn(self) -> Iterator[Row]:
        fed = bearable(path := networks.cnn(self._folder))
        ours, plain = self.run(
            (self._universal, LOGGER), (peer("plain loop, cnn", path), fed), rounds=self._rounds
        )
        measure = f"Plain loop with `cnn` on the spectrum ({fed.channels} channels) / `universal`"
        yield ratio(measure, plain, ours, least=25)

    def compact(self) -> Iterator[Row]:
        contenders = daemon("compact"), self._plain, peer("floor, MLP", self._mlp, "floor.py")
        ours, plain, floor = self.run(*((each, LOGGER) for each in contenders), rounds=self._rounds)
        yield ratio("400 channels: plain loop with the MLP / `compact`", plain, ours, least=3)
        yield ratio("400 channels: `compact` / the floor with the MLP", ours, floor, most=2)

    def litserve(self) -> Iterator[Row]:
        if not find_spec("litserve"):
            print("LitServe is left out: pip install '.[bench]' brings it", file=sys.stderr)
            return
        import litserve_peer

        (ours,) = self.run((daemon("compact"), LOGGER))
        yield ratio("LitServe with the MLP / `compact`", litserve_peer.measure(self._mlp), ours, least=40)

    def models(self) -> Iterator[Row]:
        for name, path in shipped_models().items():
            if name not in (DEFAULT_MODEL, "compact"):
                fed = bearable(path)
                contenders = daemon(name), peer(f"plain loop, {name}", path)
                ours, plain = self.run(*(trials := [(each, fed) for each in contenders]))
                if 0.7 < plain.cpu_us / ours.cpu_us < 1.3:  # within the noise of one trial
                    ours, plain = self.run(*trials, rounds=self._rounds)
                yield ratio(f"{fed.channels} x `{name}`: plain loop / daemon", plain, ours, least=1)

    def spread(self) -> Iterator[Row]:
        fed = FIFTY._replace(spread=True)
        ours, plain = self.run((self._universal, fed), (self._plain, fed), rounds=self._rounds)
        yield ratio("50 spread channels: plain loop with the MLP / `universal`", plain, ours, least=2)
        for name, staggered in ("started together", False), ("started apart", True):
            scraped = fed._replace(scraped=True, staggered=staggered)
            (ours,) = self.run((self._universal, scraped))
            measure = f"The same, {name} and scraped: p99 from frame to result"
            yield Row(measure, "", ours.latency_p99_ms, " ms", most=50, kept_up=ours.kept_up)

    def memory(self) -> Iterator[Row]:
        def row(name: str, fed: Load) -> Row:
            (ours,) = self.run((daemon(name), fed))
            measure = f"Peak resident memory: {fed.channels} x `{name}`"
            return Row(measure, "", ours.peak_mib, " MiB", most=100, kept_up=ours.kept_up)

        yield from (row(name, FIFTY) for name in shipped_models() if name in FOR_FIFTY)
        with ThreadPoolExecutor(4) as pool:  # one channel each leaves room for the others
            yield from pool.map(row, sorted(shipped_models().keys() - FOR_FIFTY), itertools.repeat(Load(1)))

    def scaling(self) -> Iterator[Row]:
        few, many = self.run((self._universal, FIFTY), (self._universal, Load(500)), rounds=self._rounds)
        yield ratio("CPU for a window: 500 / 50 channels", many, few, most=1)
        figures, growth = f"{many.peak_mib:.0f} / {few.peak_mib:.0f} MiB", many.peak_mib / few.peak_mib
        yield Row("Memory: 500 / 50 channels", figures, growth, "x", most=10, kept_up=many.kept_up)
        (short_s, short_mib), (long_s, long_mib) = self._diagnose(2), self._diagnose(20)
        measure = "of `diagnose`: a WAV file of 20 / 2 minutes"
        yield Row(f"CPU {measure}", f"{long_s:.1f} / {short_s:.1f} s", long_s / short_s, "x", most=10)
        figures = f"{long_mib:.0f} / {short_mib:.0f} MiB"
        yield Row(f"Memory {measure}", figures, long_mib / short_mib, "x", most=10)

    def idle(self) -> Iterator[Row]:
        with DaemonProcess(command=self._universal.command) as process:
            time.sleep(1)
            start_s = trial.cpu_s(pids := trial.family(process.process.pid))
            time.sleep(5)
            yield Row(
                "No input: share of a core", "", 100 * (trial.cpu_s(pids) - start_s) / 5, " %", most=0.5
            )

    def cores(self) -> Iterator[Row]:
        """More than a core's worth of a dear model, and then what one core carries of the cheap ones."""
        (ours,) = self.run((daemon("cnn"), fed := bearable(shipped_models()["cnn"], cores=1.2)))
        used = ours.cpu_us / 1e6 * WINDOWS_PER_S * fed.channels
        yield Row(f"{fed.channels} x `cnn`, with no sample lost", "", used, " cores", 1, kept_up=ours.kept_up)
        filling = LINK_BYTES_PER_S / WINDOWS_PER_S / (4 * HOP + HEADER.size + 20)  # with an id, and framing
        for name in DEFAULT_MODEL, "compact":
            (ours,) = self.run((daemon(name), LOGGER))
            carried = 1e6 / ours.cpu_us / WINDOWS_PER_S
            measure, figures = f"`{name}`: a core / a gigabit link", f"{carried:.0f} / {filling:.0f} channels"
            yield Row(measure, figures, carried / filling, "x", least=1, kept_up=ours.kept_up)

    def wide(self) -> Iterator[Row]:
        for name, fed in WIDE.items():
            usual, ours = self.run((self._universal, FIFTY), (self._universal, fed))
            ours_ms, usual_ms = ours.cpu_us * fed.rate_hz / HOP / 1000, usual.cpu_us * WINDOWS_PER_S / 1000
            measure, figures = (
                f"CPU for a channel: {name} / the usual load",
                f"{ours_ms:.2f} / {usual_ms:.2f} ms/s",
            )
            yield Row(measure, figures, ours_ms / usual_ms, "x", kept_up=ours.kept_up & usual.kept_up)

    def start(self) -> Iterator[Row]:
        def ready() -> tuple[float, float]:
            begun = time.monotonic()
            with DaemonProcess(command=self._universal.command) as process:
                fetch(f"{process.url}/metrics")
                return time.monotonic() - begun, trial.cpu_s(trial.family(process.process.pid))

        wall_s, cpu_s = min(ready() for _ in range(3))
        yield Row("From start to the first scrape", f"{cpu_s:.2f} s of CPU", wall_s, " s")

    def pages(self) -> Iterator[Row]:
        for path, (cpu_s, size) in trial.measure_pages(self._universal, PLANT, PAGES).items():
            yield Row(
                f"CPU for `{path}` with {PLANT:,} channels", f"{size / 1000:.0f} kB", 1000 * cpu_s, " ms"
            )

    def _diagnose(self, minutes: int) -> tuple[float, float]:
        """CPU seconds and peak MiB."""
        path = self._folder / "recording.wav"
        soundfile.write(path, np.resize(trial.signals(12_000)[0], minutes * 60 * 12_000), 12_000, "FLOAT")
        command = [*BEARINGD, "diagnose", str(path), "--rpm", "1480", "--bearing", "6205"]
        peak_mib = 0.0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            # Its own usage would report this process's memory, which it had until it was started.
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                peak_mib = trial.peak_mib([process.pid]) or peak_mib
                time.sleep(0.01)
        assert ended[1] == 0, "diagnose failed"
        return ended[2].ru_utime + ended[2].ru_stime, peak_mib


ROWS: dict[str, Callable[[Benchmark], Iterator[Row]]] = {
    name: rows for name, rows in vars(Benchmark).items() if not name.startswith("_") and name != "run"
}


def machine() -> str:
    cpus = re.findall(r"(?im)^model(?: name)?\s*: (\D.*)", Path("/proc/cpuinfo").read_text())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "onnxruntime", "pyzmq"))
    processor = f"{os.cpu_count()} cores of {cpus[0] if cpus else platform.machine()}"
    return f"Measured on {processor}, with Python {platform.python_version()}, {libraries}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROWS", help=f"of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="of the trials behind a ratio (default: 3)")
    parser.add_argument("--stretches", type=int, default=1, help="of 4 s, measured in a trial (default: 1)")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no rows named {', '.join(sorted(unknown))}: choose from {', '.join(ROWS)}")

    # An installed daemon has its bytecode: a first start writes it, and the measured ones read it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    DaemonProcess().close()

    head = line("Measure", "Figures", "Result", "Target", ""), line("---", "---", "---:", "---:", "---")
    table: list[Row] = []
    start = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as folder:
            benchmark = Benchmark(Path(folder), arguments.rounds, arguments.stretches)
            for name in arguments.rows or ROWS:
                table.extend(ROWS[name](benchmark))
    finally:  # what was measured outlives a failure or Ctrl-C
        print("", *head, *table, "", f"{machine()}; {time.monotonic() - start:.0f} s in all.", sep="\n")
    if not all(row.kept_up for row in table):
        sys.exit("A contender lost samples, so its rows are void: it is too slow, or the machine was busy.")


if __name__ == "__main__":
    main()
