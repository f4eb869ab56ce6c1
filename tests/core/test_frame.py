import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bearingd.core.bearing import Orders
from bearingd.core.frame import Frame, FrameError, check, decode, encode
from bearingd.errors import InputError
from core.bench import Bench

FIELDS = {"version": 1, "encoding": 3, "channels": 2, "flags": 0, "rate": 4096, "scale": 0.5, "rpm": 1500}


def message(sensor=b"pump", payload=bytes(16), first=7, time_ns=9, **fields):
    return sensor + b"\0" + struct.pack("<BBBBfffQq", *(FIELDS | fields).values(), first, time_ns) + payload


@pytest.mark.parametrize(("encoding", "code"), [(1, "h"), (2, "i"), (3, "f")])
def test_a_message_packed_by_the_specification_decodes_and_encodes_again(encoding, code):
    packed = message(
        "süd/1".encode(), struct.pack(f"<6{code}", 1, -2, 3, -4, 5, -6), encoding=encoding, flags=1
    )
    frame = decode(packed)
    assert frame.samples.tolist() == [[1, -2], [3, -4], [5, -6]]
    assert frame._replace(samples=None) == Frame("süd/1", None, 4096, 0.5, 1500, 7, 9, True)
    assert encode(frame) == packed


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"", "malformed"),
        (message(b""), "malformed"),
        (message(b"x" * 65), "malformed"),
        (message(b"\xff"), "malformed"),
        (message(version=2), "malformed"),
        (message(encoding=4), "malformed"),
        (message(channels=0), "malformed"),
        (message(channels=17), "malformed"),
        (message(rate=0), "malformed"),
        (message(rate=np.nan), "malformed"),
        (message(scale=0), "malformed"),
        (message(rpm=np.inf), "malformed"),
        (message()[:20], "truncated"),
        (message()[:-4], "truncated"),
        (message(payload=b""), "truncated"),
        (message(payload=bytes(2**20 + 8)), "oversized"),
        (message(payload=struct.pack("<2f", 0, np.nan)), "non_finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_message_is_refused_with_its_reason(bad, reason):
    with pytest.raises(FrameError) as refusal:
        check(decode(bad))
    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    ("sensor", "samples"),
    [
        ("", np.zeros((1, 1), "f")),
        ("a\0", np.zeros((1, 1), "f")),
        ("a", np.zeros((1, 1))),
        ("a", np.zeros((1, 17), "f")),
    ],
)
def test_what_could_not_be_decoded_is_not_encoded(sensor, samples):
    with pytest.raises(InputError):
        encode(Frame(sensor, samples, 4096))


PAYLOAD = np.random.default_rng(0).normal(size=40_000).astype(np.float32).tobytes()
HEADERS = st.fixed_dictionaries(
    {},
    optional={
        "encoding": st.integers(1, 3),
        "channels": st.sampled_from([1, 4, 16]),
        "rate": st.sampled_from([100, 1600, 12000, 1e6]),
        "scale": st.floats(width=32),
        "rpm": st.floats(width=32) | st.floats(1, 60_000, width=32),
        "first": st.sampled_from([0, 20_000, 2**64 - 1]),
        "time_ns": st.integers(-(2**63), 2**63 - 1),
    },
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(headers=st.lists(HEADERS, min_size=1, max_size=4), orders=st.booleans())
def test_any_header_is_analysed_or_counted(universal, headers, orders):
    bench = Bench(universal, bearing=Orders(3.6, 5.4, 2.4, 0.4)) if orders else Bench()
    for header in headers:
        bench.pipeline.receive([message(payload=PAYLOAD, **header)], bench.now)
        bench.step(1)
    bench.wait(1000)
    assert bench.pipeline.frames + sum(bench.pipeline.rejected.values()) == len(headers)
    bench.saved |= bench.monitor.snapshot()
    bench.restart()
