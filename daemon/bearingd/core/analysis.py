"""Analyses the latest block of many streams at once: levels, signal state and verdict."""

from collections import defaultdict
from typing import NamedTuple

from bearingd.core import order_model
from bearingd.core.channel import Channel
from bearingd.core.classifier import Classifier, Feed
from bearingd.core.hands import ALONE, Hands
from bearingd.core.levels import MIN_LEVELS_S, measure
from bearingd.core.model import ClassifierSpec, Model, OrderSpec
from bearingd.core.reading import Levels, Reading, Stretch, Verdict
from bearingd.core.sensor import Sensor
from bearingd.core.stream import Stream
from bearingd.core.verdicts import combine, unknown
from bearingd.core.vocabulary import SignalState
from bearingd.core.windows import count_windows

MIN_BLOCK_SAMPLES = 64  # fewer can't tell a flat or clipped signal from a sound one
STRETCH_S = 3.8  # four blocks at any sample rate
STRETCH_TURNS = 64  # slow shafts get a longer stretch, to resolve a fault line from a shaft harmonic
MIN_CUT_BLOCKS = 2  # of a stretch that blindness or a stop cuts short, for it to count
MIN_TAIL = 1 / 3  # of a stretch; a shorter rest at a stream's end would only blur the verdict before it


class Block(NamedTuple):
    """A sound block of one channel."""

    sensor: Sensor
    stream: Stream
    row: int  # the channel's index
    channel: Channel
    levels: Levels
    rpm: float | None
    closes: bool  # it ends the channel's stretch
    end: int
    added: bool = False  # to the stretch, by an earlier reading


class Analysis:
    def __init__(self) -> None:
        self._classifiers: dict[Model, Classifier] = {}

    def classify(self, sensors: list[Sensor], hands: Hands = ALONE) -> None:
        """Runs the window classifiers over every window that these sensors' streams have completed."""
        for sensor in sensors:
            if sensor.feed:
                sensor.windows += self._classifier(sensor.settings.model).take(sensor.feed, sensor.ending)
        for classifier in self._classifiers.values():
            classifier.run(hands)

    def read(self, streams: list[tuple[Sensor, Stream]], provisional: bool = False) -> list[Reading]:
        """A reading for each channel. A provisional one leaves no trace in the readings that follow."""
        if not streams:
            return []
        readings: list[Reading] = []
        blocks: dict[Model, list[Block]] = defaultdict(list)
        blinded = []
        for sensor, stream, index, state, levels in self._measure(streams):
            channel, rpm = sensor.channels[index], stream.speeds.mean(stream.latest_block, stream.tape.end)
            verdict = None
            if not sensor.meter.plausible:
                state, verdict = SignalState.INVALID, _wrong_rate(sensor)
            elif state is SignalState.OK and (rpm == 0 or channel.running.stopped(levels, rpm)):
                state = SignalState.STOPPED
            group = blocks[sensor.settings.model]
            if state is SignalState.OK:
                closes = not provisional and _closes(channel, stream, sensor.ending)
                group.append(Block(sensor, stream, index, channel, levels, rpm, closes, stream.tape.end))
            elif not provisional:
                if len(channel.levels) >= MIN_CUT_BLOCKS:
                    # The block before closes the stretch, or a machine that runs in spurts would never alarm.
                    last = channel.levels[-1], channel.reading.rpm, True, channel.end
                    group.append(Block(sensor, stream, index, channel, *last, added=True))
                trusted = levels if state is SignalState.STOPPED else None
                blinded.append((channel, stream, (state, verdict, trusted, rpm)))
        verdicts = [(b.channel, b.channel.verdict) for group in blocks.values() for b in group if provisional]
        for model, group in blocks.items():
            if isinstance(model.spec, OrderSpec):
                self._judge_orders(model, model.spec, group, provisional)
            else:
                self._judge_windows(model, group)
            readings += [_report(block, provisional) for block in group]
        for channel, verdict in verdicts:
            channel.verdict = verdict
        for channel, stream, found in blinded:
            readings.append(channel.blind(*found, stream.time_ns))
            channel.begin_stretch(stream.tape.end)
        for sensor, stream in streams:
            if not sensor.feed:
                sensor.windows += count_windows(stream.tape.end) - count_windows(sensor.looked_at)
            sensor.looked_at = stream.tape.end
        return readings

    def _classifier(self, model: Model) -> Classifier:
        if model not in self._classifiers:
            assert isinstance(model.spec, ClassifierSpec)
            self._classifiers[model] = Classifier(model, model.spec)
        return self._classifiers[model]

    def _measure(
        self, streams: list[tuple[Sensor, Stream]]
    ) -> list[tuple[Sensor, Stream, int, SignalState, Levels]]:
        alike: dict[tuple[int, float, bool], list[tuple[Sensor, Stream, int]]] = defaultdict(list)
        for sensor, stream in streams:
            key = (stream.tape.end - stream.latest_block, stream.sample_rate_hz, stream.calibrated)
            alike[key] += [(sensor, stream, index) for index in range(sensor.live)]
        measured = []
        for (length, rate_hz, calibrated), group in alike.items():
            if length < MIN_BLOCK_SAMPLES:
                results = [(SignalState.WARMING_UP, Levels(0, 0, 0, 0, False))] * len(group)
            else:
                blocks = [s.tape.view(s.latest_block, s.tape.end)[index] for _, s, index in group]
                in_units = calibrated and length >= MIN_LEVELS_S * rate_hz
                results = measure(blocks, rate_hz, in_units)
            measured += [(*where, *result) for where, result in zip(group, results, strict=True)]
        return measured

    def _judge_windows(self, model: Model, blocks: list[Block]) -> None:
        classifier = self._classifier(model)
        first_rows: dict[Feed, int] = {}
        rows = 0
        # One that was cut short has its votes already, and the latest windows are not its own.
        blocks = [block for block in blocks if block.end == block.stream.tape.end]
        for block in blocks:
            if (feed := block.sensor.feed) and feed.windows and feed not in first_rows:
                first_rows[feed], rows = rows, rows + len(feed.votes)
        verdicts = classifier.verdicts(list(first_rows)) if first_rows else []
        for block in blocks:
            if block.sensor.feed is None:
                rate_hz = classifier.spec.sample_rate_hz
                block.channel.verdict = unknown(f"too little bandwidth for a model trained at {rate_hz:g} Hz")
            elif block.sensor.feed.windows:
                block.channel.verdict = verdicts[first_rows[block.sensor.feed] + block.row]
            elif block.closes:
                block.channel.verdict = unknown("the signal is shorter than one window")

    def _judge_orders(self, model: Model, spec: OrderSpec, blocks: list[Block], provisional: bool) -> None:
        cases, channels = [], []
        for sensor, stream, index, channel, _, _, closes, end, _ in blocks:
            # Until there is a whole stretch, look early: after 1, 2, 4... blocks, or once if time is short.
            count = len(channel.levels) + 1
            again = count & (count - 1) == 0 and not sensor.late
            early = not channel.settled and (again or channel.verdict is None)
            young = not channel.start or not channel.settled
            if young if provisional else closes or early:
                samples = stream.tape.view(channel.start, end)[index]
                case = order_model.Case(
                    samples, stream.sample_rate_hz, stream.speeds.record(channel.start, end), channel.bearing
                )
                if closes or not case.needs_more_turns:
                    cases.append(case)
                    channels.append(channel)
        for channel, verdict in zip(channels, order_model.judge(model, spec, cases), strict=True):
            channel.verdict = verdict


def _wrong_rate(sensor: Sensor) -> Verdict:
    meter = sensor.meter
    return unknown(
        f"frames declare {meter.declared_hz:g} Hz, but their times give {meter.measured_hz:.0f} Hz"
    )


def _closes(channel: Channel, stream: Stream, ending: bool) -> bool:
    length = stream.tape.end - channel.start
    progress = length / stream.sample_rate_hz / STRETCH_S
    if progress >= 1 or ending:
        rpm = stream.speeds.mean(channel.start, stream.tape.end)
        if rpm:
            turns = length / stream.sample_rate_hz * rpm / 60
            progress = min(progress, turns / STRETCH_TURNS)
    progress = max(progress, length / stream.max_stretch)
    if ending:
        return length > 0 and (progress >= MIN_TAIL or not channel.start or not channel.settled)
    return progress >= 1


def _report(block: Block, provisional: bool) -> Reading:
    sensor, stream, index, channel, levels, rpm, closes, end, added = block
    spec, stretch = sensor.settings.model.spec, None
    if not (provisional or added):
        channel.running.learn(levels, rpm, channel.faulty)
        channel.add_block(levels, stream.latest_block, end)
        if channel.verdict and isinstance(spec, ClassifierSpec):
            channel.verdicts.append(channel.verdict)
    if closes and channel.verdict:
        votes = channel.verdicts
        stretch = Stretch(
            stream.tape.view(channel.start, end)[index],
            stream.sample_rate_hz,
            stream.speeds.record(channel.start, end),
            tuple(channel.levels),
            combine(spec, votes, channel.weights[-len(votes) :]) if votes else channel.verdict,
            burst=sensor.ending and not channel.start,
            weights=tuple(channel.weights),
        )
        channel.settled = bool(channel.verdict.probabilities)
    if closes:
        channel.begin_stretch(end)
    return channel.report(levels, rpm, stream.time_ns, stretch)
