"""Runs recordings through the pipeline, each with the settings that apply to it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from bearingd.core.frame import Frame, FrameError
from bearingd.core.replay import diagnose
from bearingd.core.settings import SensorSettings
from bearingd.core.vocabulary import SignalState
from bearingd.errors import InputError
from bearingd.models import DEFAULT_MODEL, load_model
from bearingd.report.finding import Finding
from bearingd.report.overview import Observer
from bearingd.sources.manifest import Entry, is_manifest
from bearingd.sources.recording import Recording, RecordingFile, recordings_in

SHORT_S = 0.5  # a shorter file that gets no verdict is refused. A longer one is `unknown`, with the reason


class Examiner:
    """`model` overrides the one that a file names. `overviews` gathers what a report plots.

    `on_progress` is called often, with the seconds of signal read from the current recording.
    """

    def __init__(
        self,
        model: str | None = None,
        overviews: bool = False,
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        self._on_progress = on_progress
        self._model = model
        self._overviews = overviews
        self._file: RecordingFile | None = None
        self._load_model = cache(load_model)
        if model is not None:
            self._load_model(model)  # a bad one is reported once, not for each file

    def examine(self, entry: Entry) -> Iterator[Finding]:
        """A finding for each channel. Raises InputError, which names the file."""
        if entry.path.is_dir():
            raise InputError(
                f"{entry.path}: it is a folder{' with no recordings' * (not recordings_in(entry.path))}"
            )
        if is_manifest(entry.path):
            raise InputError(f"{entry.path}: it is a list of recordings: give it as --manifest")
        if self._file is None or self._file.path != entry.path:  # a manifest has a row for each channel
            self._file = RecordingFile(entry.path)
        recordings = self._file.recordings(entry.channel, entry.rate_hz, entry.unit)
        refusals = []
        for recording in recordings:
            try:
                yield from self._examine(recording, entry)
            except InputError as error:  # the file's other signals may still be sound
                refusals.append((error, recording.channels))
        if refusals:
            names = ", ".join(name for _, channels in refusals for name in channels)
            raise InputError(f"{refusals[0][0]}{f' (in {names})' * (len(refusals) < len(recordings))}")

    def _examine(self, recording: Recording, entry: Entry) -> Iterator[Finding]:
        try:
            model = self._load_model(self._model or recording.stated.model or DEFAULT_MODEL)
        except InputError as error:
            raise InputError(f"{entry.path}: {error}") from None
        bearing = entry.bearing or recording.stated.bearing
        extent, observer = _Extent(), Observer()
        frames = extent.measure(recording.frames(rpm=entry.rpm), self._on_progress)
        try:
            readings = diagnose(
                observer.watch(frames) if self._overviews else frames, SensorSettings(model, bearing)
            )
        except FrameError as error:
            raise InputError(f"{entry.path}: {error}") from None
        rate_hz = recording.sample_rate_hz
        judged = any(reading.verdict.probabilities for reading in readings)
        waiting = all(reading.state is SignalState.WARMING_UP for reading in readings)
        if waiting or (not judged and extent.longest_run < SHORT_S * rate_hz):
            raise InputError(
                f"{entry.path}: it is too short to judge: {extent.longest_run} samples "
                f"({extent.longest_run / rate_hz:.2g} s){' at most between gaps' * (extent.gaps > 0)}"
            )
        for index, (channel, reading) in enumerate(zip(recording.channels, readings, strict=True)):
            yield Finding(
                file=entry.file or str(entry.path),
                channel=channel,
                reading=reading,
                model=model.name,
                bearing=bearing,
                sample_rate_hz=rate_hz,
                duration_s=extent.samples / rate_hz,
                gaps=extent.gaps,
                overview=observer.overview(index) if self._overviews else None,
            )


class _Extent:
    """How much signal went by, since a file that is read in blocks doesn't tell beforehand."""

    def __init__(self) -> None:
        self.samples = self.gaps = self.longest_run = 0

    def measure(self, frames: Iterable[Frame], on_progress: Callable[[float], None]) -> Iterator[Frame]:
        start = end = -1
        for frame in frames:
            if frame.first_sample != end:
                self.gaps += self.samples > 0
                start = frame.first_sample
            end = frame.first_sample + len(frame.samples)
            self.samples += len(frame.samples)
            self.longest_run = max(self.longest_run, end - start)
            on_progress(self.samples / frame.sample_rate_hz)
            yield frame
