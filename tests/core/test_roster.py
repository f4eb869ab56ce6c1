import gc

import pytest

from bearingd.core.frame import FrameError, _read_form
from bearingd.core.settings import Limits
from bearingd.errors import InputError
from core.bench import Bench

DAY_S = 86_400


def test_ids_that_come_and_go_leave_nothing_behind():
    bench = Bench(limits=Limits(max_channels=5))

    def churn(ids):
        for number in ids:
            bench.run(2, sensor=f"trial-{number}")
            bench.wait(4)
        bench.events, bench.readings, bench._positions = [], [], {}
        _read_form.cache_clear()  # which has a bound of its own
        bench.saved = {key: record for key, record in bench.saved.items() if record}
        gc.collect()
        return len(gc.get_objects())

    before = churn(range(20))
    assert churn(range(20, 120)) - before < 50
    assert list(bench.pipeline.sensors) == [f"trial-{number}" for number in range(115, 120)]
    assert len(bench.saved) == len(bench.monitor.watches) == 5


def test_no_place_is_taken_from_a_sensor_that_is_live_listed_learned_or_in_alarm():
    bench = Bench(limits=Limits(max_channels=4), baseline_hours=100 / 3600)
    bench.pipeline.expect("listed")
    bench.run(2, sensor="listed")
    bench.run(110, sensor="learned")
    bench.run(40, sensor="in alarm", tone="outer_race")
    bench.run(2, sensor="back again")
    bench.wait(10)
    bench.send(bench.signal(), "back again")
    with pytest.raises(FrameError, match="limit of 4 channels"):
        bench.send(bench.signal(), "newcomer")
    bench.wait(10)
    bench.wait(8 * DAY_S)
    assert list(bench.pipeline.sensors) == ["listed", "learned", "in alarm"]


def test_a_stale_sensor_shows_for_a_week_and_its_half_learned_baseline_waits_as_long_after_a_restart():
    bench = Bench()
    bench.run(8)
    bench.wait(6 * DAY_S)
    assert bench.channel().reading.state == "stale"
    bench.restart()
    bench.wait(6 * DAY_S)
    assert list(bench.monitor.watches) == [("pump", "0")]
    bench.wait(2 * DAY_S)
    assert not bench.monitor.watches and not any(bench.saved.values())


def test_a_sensor_that_can_be_forgotten_makes_way_for_one_that_a_reload_lists():
    bench = Bench(limits=Limits(max_channels=3))
    for sensor in "oldest", "older", "live":
        bench.wait(5)
        bench.run(2, sensor=sensor)

    def reload(*listed):
        bench.pipeline.reconfigure(lambda _: bench.settings, bench.limits, listed)

    with pytest.raises(InputError, match="the sensors have 4"):
        reload("a", "b", "c")
    assert list(bench.pipeline.sensors) == ["oldest", "older", "live"]
    reload("a")
    assert list(bench.pipeline.sensors) == ["older", "live", "a"]
    bench.wait(8 * DAY_S)
    assert ("oldest", "0") not in bench.monitor.watches
