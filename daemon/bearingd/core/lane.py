"""A short way to the tape, for the many frames that only carry a stream on.

In a large plant a sensor's objects have left the cache by its next frame, and fetching them costs more than
the frame's FFT. So a lane holds the little that is needed to tell an ordinary frame, and lays its bytes down
as they came. It turns any other message away untouched, and `frame.unpack` then finds out what that is.
"""

from collections.abc import Callable

from bearingd.core.bearing import MAX_RPM
from bearingd.core.frame import VARYING, Form, finite
from bearingd.core.stream import Tape
from bearingd.core.timing import Schedule

MAX_BYTES = 64 << 10  # of several channels, they take memory that the tape otherwise would not


class Lane:
    """For messages that begin with `form.start`. Until it is closed, the tape's end stands still."""

    __slots__ = (
        "_filled",
        "_floating",
        "_limit",
        "_origin",
        "_pace",
        "_room",
        "_rpm",
        "_schedule",
        "_set_speed",
        "_tape",
        "_width",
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
        self._width, self._floating = form.sample_bytes, form.floating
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

    def take(self, message: bytes, varying: int, now: float) -> bool:
        """`varying` is where the rest of the header begins."""
        payload, filled, width = message[varying + VARYING.size :], self._filled, self._width
        end = filled + (size := len(payload))
        if not filled < end <= self._limit or size % width:
            return False
        rpm, first_sample, _ = VARYING.unpack_from(message, varying)
        if first_sample * width != self._origin + filled or (self._floating and not finite(payload)):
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
        if self._filled:
            self._tape.adopt(self.form, self._filled)
