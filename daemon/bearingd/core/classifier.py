"""Runs a window classifier over the windows of many streams at once."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bearingd.core import familiarity
from bearingd.core.hands import Hands
from bearingd.core.model import ClassifierSpec, Model
from bearingd.core.reading import Verdict
from bearingd.core.stream import Stream, Tape, block_length
from bearingd.core.verdicts import from_classes
from bearingd.core.windows import HOP, WINDOW, Floats, Transform, count_windows

# Upsampling can't bring back a band that the sensor never had, so a far slower stream gets no verdict.
MIN_RATE_SHARE = 1 / 8
BATCH = 64  # windows that stay in the cache from the taper to the model


class Feed:
    """One stream's windows at the model's rate, and the model's votes on the latest second of them."""

    def __init__(self, stream: Stream, spec: ClassifierSpec) -> None:
        channels = len(stream.tape.data)
        self.sample_rate_hz = stream.sample_rate_hz
        self.windows = 0
        self._source = self.tape = stream.tape
        self._resampled = self._cursor = stream.tape.end
        self._resample_chunk: Callable[..., Floats] | None = None
        if stream.sample_rate_hz != spec.sample_rate_hz:
            import soxr  # most daemons never need it

            resampler = soxr.ResampleStream(stream.sample_rate_hz, spec.sample_rate_hz, channels)
            self._resample_chunk = resampler.resample_chunk
            # The resampler lets its output go in lumps, so there is room for a good deal more than a block.
            self.tape, self._cursor = Tape(channels, 4 * round(spec.sample_rate_hz) + 16 * WINDOW), 0
        self._from_each_column = sliding_window_view(self.tape.data, WINDOW, axis=1)
        depth = max(1, block_length(spec.sample_rate_hz) // HOP)
        # (channel, window with the latest last, class probabilities then spectral profile)
        self.votes: Floats = np.zeros((channels, depth, len(spec.labels) + familiarity.BANDS), np.float32)

    def cut(self, ending: bool) -> Floats:
        """(channels, windows, WINDOW): a view of those that are new."""
        if self._resample_chunk:
            self._resample(self._resample_chunk, ending)
        first = self._cursor - self.tape.start
        self._cursor += HOP * count_windows(self.tape.end - self._cursor)
        return self._from_each_column[:, first : self._cursor - self.tape.start : HOP]

    def add(self, votes: Floats) -> None:
        """Takes those on the windows that were cut, channel after channel."""
        channels, depth, width = self.votes.shape
        self.votes = np.concatenate((self.votes, votes.reshape(channels, -1, width)), axis=1)[:, -depth:]
        self.windows += len(votes) // channels

    def _resample(self, resample_chunk: Callable[..., Floats], ending: bool) -> None:
        self.tape.drop_before(self._cursor)
        # Always one hop at a time: when output appears must not depend on how the input was framed.
        for start in range(self._resampled, self._source.end - HOP + 1, HOP):
            self._resampled = start + HOP
            self.tape.append(resample_chunk(self._source.view(start, self._resampled).T.copy()))
        if ending:
            rest = self._source.view(self._resampled, self._source.end)
            self.tape.append(resample_chunk(rest.T.copy(), last=True))

    @property
    def vote_count(self) -> int:
        return min(self.windows, self.votes.shape[1])


class Classifier:
    def __init__(self, model: Model, spec: ClassifierSpec) -> None:
        self.spec = spec
        self._infer = model.infer
        self._batch: Floats = np.empty((BATCH, WINDOW), np.float32)
        self._transform = Transform(BATCH)
        self._waiting: list[tuple[Feed, Floats]] = []

    def take(self, feed: Feed, ending: bool) -> int:
        """Puts a feed's new windows in line for `run`, and returns how many each channel has."""
        windows = feed.cut(ending)
        if windows.size:
            self._waiting.append((feed, windows))
        return len(windows[0])

    def run(self, hands: Hands) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        runs = (windows[row] for _, windows in waiting for row in range(len(windows)))
        votes, first = np.concatenate([self._vote(batch, hands) for batch in self._batches(runs)]), 0
        for feed, windows in waiting:
            feed.add(votes[first : (first := first + windows.size // WINDOW)])

    def _batches(self, runs: Iterable[Floats]) -> Iterator[Floats]:
        """Copies runs of windows into whole batches and a rest. Each holds until the next."""
        batch, filled = self._batch, 0
        for run in runs:
            while len(run) >= (room := len(batch) - filled):
                batch[filled:], run, filled = run[:room], run[room:], 0
                yield batch
            batch[filled : filled + len(run)] = run
            filled += len(run)
        if filled:
            yield batch[:filled]

    def _vote(self, windows: Floats, hands: Hands) -> Floats:
        inputs, log_spectra = self._transform.inputs(windows, self.spec.preprocessing)
        share = self.spec.max_batch
        if share <= BATCH:  # a model that takes more is so cheap that sharing it out would cost more
            share = min(share, -(-len(inputs) // hands.count))
        classes = hands.map(self._infer, (inputs[at : at + share] for at in range(0, len(inputs), share)))
        return np.concatenate((np.concatenate(classes), familiarity.profile(log_spectra)), axis=1)

    def verdicts(self, feeds: list[Feed]) -> list[Verdict]:
        """A verdict for each channel of each feed, from the mean of its votes. Every feed has some."""
        counts = np.array([feed.vote_count for feed in feeds for _ in range(len(feed.votes))], np.float32)
        means = np.concatenate([feed.votes for feed in feeds]).sum(axis=1) / counts[:, None]
        classes, profiles = means[:, : -familiarity.BANDS], means[:, -familiarity.BANDS :]
        known = self.spec.familiarity
        familiar = (known.distance(profiles) <= known.max_distance).tolist() if known else [True] * len(means)
        return [from_classes(self.spec, *row) for row in zip(classes.tolist(), familiar, strict=True)]
