"""A short way to the tape, for the many frames that only carry a stream on.

In a large plant a sensor's objects have left the cache by its next frame, and fetching them costs more than
the frame's FFT. So a lane holds the little that is needed to tell an ordinary frame, and lays its bytes down
as they came. It turns any other message away untouched, and `frame.unpack` then finds out what that is.
"""

from collections.abc import Callable, Mapping, Sequence

from bearingd.core.bearing import MAX_RPM
from bearingd.core.frame import MAX_ID_BYTES, STEADY, VARYING, Form, finite
from bearingd.core.stream import Tape
from bearingd.core.timing import Schedule

MAX_BYTES = 64 << 10  # of several channels, they take memory that the tape otherwise would not


class Lane:
    """For messages that begin with `form.start`. Until it is closed, the tape's end stands still."""

    __slots__ = (
        "_filled",
        "_limit",
        "_origin",
        "_pace",
        "_room",
        "_rpm",
        "_schedule",
        "_set_speed",
        "_tape",
        "_width",
        "floating",
        "form",
    )

    def __init__(
        self,
        form: Form,
        samples: range,
        max_bytes: int,
        rpm: float,
        tape: Tape,
        schedule: Schedule,
        set_speed: Callable[[int, float], None],
    ) -> None:
        """It takes frames within `samples`, and calls `set_speed` with the position of any other `rpm`."""
        self.form, self._rpm, self._tape, self._schedule, self._set_speed = (
            form,
            rpm,
            tape,
            schedule,
            set_speed,
        )
        self._width, self.floating = form.sample_bytes, form.floating
        self._pace = 1 / (form.sample_rate_hz * self._width)
        # These count bytes.
        self._origin, self._filled = samples.start * self._width, 0
        self._limit = min(
            (samples.stop - samples.start) * self._width, max_bytes, MAX_BYTES, tape.spare_bytes
        )

    @property
    def count(self) -> int:
        """Of the samples that it has taken."""
        return self._filled // self._width

    def take(self, message: bytes, varying: int, payload: bytes, now: float) -> bool:
        """Takes what `find_lanes` found."""
        filled, width = self._filled, self._width
        end = filled + (size := len(payload))
        if not filled < end <= self._limit or size % width:
            return False
        rpm, first_sample, _ = VARYING.unpack_from(message, varying)
        if first_sample * width != self._origin + filled:
            return False
        if rpm != self._rpm and (rpm == rpm or self._rpm == self._rpm):  # NaN is unlike itself
            if abs(rpm) > MAX_RPM:
                return False
            self._rpm = rpm
            self._set_speed(self._tape.end + self.count, rpm)
        if not filled:  # only now, since it ends the views that the last step gave out
            self._room = self._tape.spare()
        self._room[filled:end], self._filled = payload, end
        schedule = self._schedule
        schedule.arrived, schedule.due = now, now + size * self._pace
        return True

    def close(self) -> None:
        self._limit = 0
        if self._filled:
            self._tape.adopt(self.form, self._filled)


def find_lanes(
    lanes: Mapping[bytes, Lane], messages: Sequence[bytes]
) -> list[tuple[Lane | None, int, bytes]]:
    """For each message its lane, if any, where the varying part of its header begins, and its samples.

    They are checked all at once. If one of them is no number, none gets a lane.
    """
    found, floats, steady, rest = [], [], 1 + STEADY.size, VARYING.size
    for message in messages:
        varying = message.find(0, 0, MAX_ID_BYTES + 1) + steady
        lane = lanes.get(message[:varying])
        payload = message[varying + rest :] if lane else b""
        found.append((lane, varying, payload))
        if lane and lane.floating and not len(payload) % 4:
            floats.append(payload)
    return found if not floats or finite(b"".join(floats)) else [(None, 0, b"")] * len(found)
