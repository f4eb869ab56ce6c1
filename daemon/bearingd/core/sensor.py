"""One sensor: its queue of frames, the count of what it lost, and the stream that the frames add up to."""

import math
from collections import deque
from collections.abc import Callable

from bearingd.core.bearing import Orders
from bearingd.core.channel import Channel
from bearingd.core.classifier import MIN_RATE_SHARE, Feed
from bearingd.core.frame import Form, Packet
from bearingd.core.lane import Lane
from bearingd.core.model import ClassifierSpec
from bearingd.core.settings import ChannelSettings, SensorSettings
from bearingd.core.stream import Stream
from bearingd.core.timing import RateMeter, Schedule
from bearingd.core.verdicts import unknown
from bearingd.core.vocabulary import SignalState
from bearingd.core.windows import HOP

FRAME_OVERHEAD_BYTES = 400  # what Python holds for a queued frame beside its samples
# Of this many hops, each takes about as long as a batch of windows.
LEVEL_HOPS_PER_BATCH, ENVELOPE_HOPS_PER_BATCH = 64, 24
GATHERED_BATCHES = 4  # at most, or one sensor with a dear model would make a long step


class Sensor:
    def __init__(
        self, sensor_id: str, settings: SensorSettings, attach: Callable[[Channel, int, SensorSettings], None]
    ) -> None:
        """`attach` is told of each new channel and its index, before anyone else can see it."""
        self.id = sensor_id
        self.settings = settings
        self.channels: list[Channel] = []
        self.live = 0  # how many of them its frames carry. Configured ones beyond that are stale
        self.schedule = Schedule(settings.burst_period_s)
        self.meter = RateMeter(0.0)
        self.stream: Stream | None = None
        self.feed: Feed | None = None  # for a window classifier
        self.lane: Lane | None = None
        self.windows = 0  # on each channel
        self.samples_lost = 0
        self.samples_shed = 0
        self.shed_at = -math.inf
        self.gaps = 0
        self.restarts = 0
        self.reserved_channels = 0
        self.backlog_bytes = 0
        # Each frame with its arrival, and whether samples are missing before it. None: an invalid frame.
        self.queue: deque[tuple[Packet | None, float, bool]] = deque()
        self.ending = False  # the stream takes no more samples, and waits for its last analysis
        self.pausing = False  # the stream has paused, and waits for a provisional analysis
        self.late = False  # its latest block was kept waiting
        self.looked_at = 0  # how far the stream had come at its latest analysis
        self.paused_at = 0  # at its latest pause
        self._costed_to = 0  # and at its latest step
        self._attach = attach
        self._form: Form | None = None  # of the latest frame
        self._expected = -1  # the next frame's first sample
        self._taken = 0  # samples of the queue's first frame that are in the stream already
        self._frame_samples = 0  # in the latest frame
        self._ripe_at = 0  # the position at which enough windows have gathered
        self._stated_rpm = math.nan  # by the latest frame in the stream
        self._default_rpm = math.nan if settings.rpm is None else settings.rpm
        self.set_channels(max(1, len(settings.channels)))

    @property
    def measured_rate_hz(self) -> float | None:
        return self.meter.measured_hz

    def class_probabilities(self) -> list[dict[str, float]]:
        """A window classifier's own labels for each channel, over its latest second of windows."""
        feed, spec, channels = self.feed, self.settings.model.spec, self.channels
        if feed is None or not feed.windows or not isinstance(spec, ClassifierSpec):
            return [dict(channel.reading.verdict.classes) for channel in channels]
        means = (feed.votes.sum(axis=1) / feed.vote_count).tolist() + [[]] * (len(channels) - self.live)
        return [
            dict(zip(spec.labels, mean, strict=False)) if channel.reading.state is SignalState.OK else {}
            for channel, mean in zip(channels, means, strict=False)
        ]

    def push(self, packet: Packet, now: float) -> int:
        """Queues a frame, counts what is missing before it, and returns the bytes that it adds."""
        form, first, count = packet.form, packet.first_sample, packet.count
        follows = form is self._form and first == self._expected and not form.overrun
        self.queue.append((packet, now, not follows and self._breaks(packet, now)))
        self._expected, self._frame_samples = first + count, count
        self.schedule.arrived, self.schedule.due = now, now + count / form.sample_rate_hz
        self.backlog_bytes += (weight := _weight(packet))
        return weight

    def open_lane(self, max_bytes: int) -> Lane | None:
        """For the frames before the next that needs a step, if there will be any. Nothing may be queued."""
        stream, form = self.stream, self._form
        if stream is None or form is None or form.overrun or not form.start:
            return None
        end = min(stream.block_end, self._ripe_at) if self.feed else stream.block_end
        stop = min(self._expected + end - stream.tape.end, self.meter.next_sample) - 1
        if stop - self._expected >= self._frame_samples:
            samples, rpm = range(self._expected, stop), self._stated_rpm
            self.lane = Lane(form, samples, max_bytes, rpm, stream.tape, self.schedule, self._set_speed)
        return self.lane

    def close_lane(self) -> None:
        """Before anything else is done with it."""
        if lane := self.lane:
            lane.close()
            self.lane, self._expected = None, self._expected + lane.count

    def _breaks(self, packet: Packet, now: float) -> bool:
        """Whether a frame begins a new stream, or follows a gap. Counts either."""
        form, missing = packet.form, packet.first_sample - self._expected
        before, self._form = self._form, form
        if not before or _layout(before) != _layout(form) or missing < 0 or not packet.first_sample:
            self.restarts += before is not None
            self.schedule.restart(now)
        elif missing or form.overrun:
            self.gaps += 1
            self.samples_lost += missing
        else:
            return False
        return True

    def push_invalid(self, now: float) -> None:
        """Notes a frame that was refused for its samples, in its place among the others."""
        self.schedule.arrived, self.schedule.due = now, max(now, self.schedule.due)
        if not self.queue or self.queue[-1][0] is not None:
            self.queue.append((None, now, True))

    def shed(self, count: int) -> None:
        """Drops the oldest frames of the queue."""
        self.shed_at = self.schedule.arrived
        for _ in range(count):
            packet, _, _ = self.queue.popleft()
            if packet is not None:
                self.samples_shed += packet.count - self._taken
                self.samples_lost += packet.count - self._taken
                self.backlog_bytes -= _weight(packet)
            self._taken = 0
        self.end()

    def fill(self, arrivals: list[float]) -> bool:
        """Moves queued samples into the stream, up to the end of a block or to a break.

        Adds the arrival of each frame used up to `arrivals`. Returns False on reaching an invalid frame.
        """
        queue, stream = self.queue, self.stream
        while queue and not self.ending:
            packet, arrival, broken = queue[0]
            if stream and broken and not self._taken:
                self.ending = True
                break
            if packet is None:
                queue.popleft()
                return False
            stream = stream or self._open(packet)
            if packet.time_ns and not self._taken:
                self.meter.observe(packet)
            self._set_speed(stream.tape.end, packet.shaft_rpm)
            self._taken += stream.append(packet, self._taken)
            if self._taken == packet.count:
                queue.popleft()
                arrivals.append(arrival)
                self.backlog_bytes -= _weight(packet)
                self._taken = 0
            if stream.block_complete:
                break
        return True

    def end(self) -> None:
        """The stream takes no more samples."""
        self.ending = self.stream is not None

    def carry_on(self, gather: int) -> None:
        """After a step's analysis. A classifier next gets the stream when `gather` more windows have come."""
        stream = self.stream
        if self.ending or stream is None:
            self.stream, self.feed, self.ending = None, None, False
            return
        if self.feed and self.ripe:
            gather = min(gather, GATHERED_BATCHES * self.settings.model.spec.max_batch)
            self._ripe_at = (stream.tape.end // HOP + gather) * HOP
        if stream.block_complete:
            stream.next_block(keep_from=min(channel.start for channel in self.channels[: self.live]))
            if self.meter.rate_hz != stream.sample_rate_hz:
                stream.sample_rate_hz = self.meter.rate_hz
                self._open_feed(stream)

    @property
    def due(self) -> bool:
        """Whether its stream is ready for a reading that counts."""
        return self.stream is not None and (self.ending or self.stream.block_complete)

    @property
    def ripe(self) -> bool:
        """Whether a classifier should get its new windows now."""
        return self.stream is not None and (self.stream.tape.end >= self._ripe_at or self.due or self.pausing)

    def cost(self) -> float:
        """Roughly how many batches of windows the step that has just filled it will spend on it."""
        if self.stream is None:
            return 0.0
        end, before = self.stream.tape.end, self._costed_to
        self._costed_to = end
        batches = (end - before) / HOP / self.settings.model.spec.max_batch if self.feed else 0.0
        if self.due or self.pausing:
            levels = (end - self.stream.latest_block) / HOP / LEVEL_HOPS_PER_BATCH
            envelopes = 0.0 if self.feed else (end - self.channels[0].start) / HOP / ENVELOPE_HOPS_PER_BATCH
            batches += max(1 / 8, levels, envelopes)
        return batches * self.live

    def _set_speed(self, position: int, stated_rpm: float) -> None:
        assert self.stream
        self._stated_rpm = stated_rpm
        self.stream.speeds.set(position, self._default_rpm if math.isnan(stated_rpm) else abs(stated_rpm))

    def _open(self, first: Packet) -> Stream:
        if first.form.sample_rate_hz != self.meter.declared_hz:
            self.meter = RateMeter(first.form.sample_rate_hz)
        self.meter.restart()
        self.stream = Stream(first, self.meter.rate_hz)
        self._ripe_at = self._costed_to = self.looked_at = self.paused_at = 0
        self.live = first.form.channels
        self.set_channels(max(self.live, len(self.settings.channels)))
        self._open_feed(self.stream)
        for row, channel in enumerate(self.channels):
            channel.begin_stretch(0)
            if row >= self.live:
                channel.blind(SignalState.STALE, unknown("the sensor's frames don't carry this channel"))
            elif channel.reading.state is SignalState.STALE:
                channel.blind(SignalState.WARMING_UP)
        return self.stream

    def _open_feed(self, stream: Stream) -> None:
        spec = self.settings.model.spec
        self.feed = None
        if isinstance(spec, ClassifierSpec) and stream.sample_rate_hz >= spec.sample_rate_hz * MIN_RATE_SHARE:
            self.feed = Feed(stream, spec)

    def set_channels(self, count: int) -> None:
        channels = self.channels[:count]
        for index in range(len(channels), count):
            channels.append(Channel(self.id, *self._place(index)))
            self._attach(channels[-1], index, self.settings)
        self.channels = channels

    def configure(self, settings: SensorSettings) -> None:
        """Takes other settings between two steps. The queue, the stream and the counts go on."""
        before, self.settings = self.settings, settings
        self.schedule.configured_s = settings.burst_period_s
        self._default_rpm = math.nan if settings.rpm is None else settings.rpm
        if self.stream and settings.model is not before.model:
            self._open_feed(self.stream)
        unlisted = len(self.channels) if len(self.channels) > len(before.channels) else self.live
        count = max(1, unlisted, len(settings.channels))
        channels = self.channels[:count]
        for index, channel in enumerate(channels):
            name, machine, bearing = self._place(index)
            if name != channel.name:
                channels[index] = Channel(self.id, name, machine, bearing)
                channels[index].begin_stretch(channel.start)
                channels[index].reading = channel.reading._replace(channel=name)
            elif settings.model is not before.model or bearing != channel.bearing:
                channel.verdict, channel.settled, channel.verdicts = None, False, []
            channel.machine, channel.bearing = machine, bearing
            self._attach(channels[index], index, settings)
        self.channels = channels
        self.set_channels(count)

    def _place(self, index: int) -> tuple[str, str, Orders | None]:
        """A channel's name, machine and bearing."""
        settings = self.settings
        own = settings.channels[index] if index < len(settings.channels) else ChannelSettings(str(index))
        return own.name, own.machine or settings.machine or self.id, own.bearing or settings.bearing


def _layout(form: Form) -> tuple[float, int, bool]:
    """What can't change within a stream."""
    return form.sample_rate_hz, form.channels, form.calibrated


def _weight(packet: Packet) -> int:
    return len(packet.payload) + FRAME_OVERHEAD_BYTES
