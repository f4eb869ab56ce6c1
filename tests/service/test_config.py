"""The configuration file, as people write it and as they get it wrong."""

import re
import shutil
from pathlib import Path

import pytest

from bearingd.errors import InputError
from bearingd.keys import make_key_files
from bearingd.service.config import Config, read_config
from bearingd.service.plant import Plant

DOCS = Path(__file__).parents[2] / "docs"
BARE = "bare = { sensor = 'a', format = 'int16', sample_rate_hz = 8000 }\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "plant.toml").write_bytes(text.encode(encoding))
        return read_config(path)

    return read


def test_by_default_everything_is_on_loopback():
    config = Config()
    assert (str(config.http), [str(entry.bind) for entry in config.inputs]) == (
        "127.0.0.1:9750",
        ["tcp://127.0.0.1:5555"],
    )


@pytest.mark.parametrize("page", ["configuration.md", "network.md"])
def test_the_manuals_examples_are_valid(read, page, tmp_path):
    (tmp_path / "keys").mkdir()
    for name in "daemon", "pump-7", "hall-2":
        make_key_files(tmp_path / "keys" / name)
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(), re.S)
    assert examples
    for example in examples:
        config = read(example)
        assert list(Plant(config).pipeline().sensors) == list(config.sensors)


@pytest.mark.parametrize(
    "bearing",
    [
        "6205",
        '"skf 6205-2RS"',
        "{ elements = 9, element_diameter = 7.94, pitch_diameter = 39.04 }",
        "{ BPFO = 3.5848, BPFI = 5.4152, BSF = 2.3567, FTF = 0.3983 }",
    ],
)
def test_every_way_to_give_a_6205_has_its_published_orders(read, bearing):
    orders = read(f"[sensors.pump]\nbearing = {bearing}").sensors["pump"].bearing
    assert (orders.bpfo, orders.bpfi, 2 * orders.bsf) == pytest.approx((3.5848, 5.4152, 4.7135), abs=1e-3)


def test_a_file_saved_on_windows_reads_the_same(read):
    text = "http = 'LocalHost:9000'\n[sensors.'Süd']\nrpm = 1480\n"
    assert read(text.replace("\n", "\r\n"), "utf-8-sig") == read(text)
    assert read(text.replace("1480", "'1480'")) == read(text)
    assert read(text).http == ("127.0.0.1", 9000)
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(text, "utf-16")


def test_keys_may_have_any_case_and_hyphens_but_ids_keep_theirs(read):
    config = read("State-Dir = 'a'\n[[Inputs]]\nBIND = 'ipc://a'\n[Sensors.Pump-A]\nRPM = 1480")
    assert config == read("state_dir = 'a'\n[[inputs]]\nbind = 'ipc://a'\n[sensors.Pump-A]\nrpm = 1480")
    assert list(config.sensors) == ["Pump-A"]


def test_sensors_inherit_and_share_a_model_beside_the_file(read, tmp_path, tone_model):
    shutil.copy(tone_model, tmp_path / "mine.onnx")
    config = read(
        "[defaults]\nmodel = 'mine.onnx'\nrpm = 900\n"
        "[sensors.a]\nrpm = 1480\n[sensors.b]\nmodel = './mine.onnx'"
    )
    a, b = (sensor.settings for sensor in Plant(config).pipeline().sensors.values())
    assert (a.rpm, b.rpm) == (1480, 900)
    assert a.model is b.model


def test_monitoring_settings_reach_the_sensors_and_a_sensors_own_class_wins(read):
    config = read(
        "[defaults]\nzone_limits_mm_s = [1, 2, 3]\nbaseline_hours = 8\n"
        "[sensors.a]\nalarm_after_s = 60\n[sensors.b]\nmachine_class = 'Large-Rigid'"
    )
    a, b = (sensor.settings for sensor in Plant(config).pipeline().sensors.values())
    assert (a.zones_mm_s, a.baseline_hours, a.alarm_after_s) == ((1, 2, 3), 8, 60)
    assert (b.zones_mm_s, b.baseline_hours, b.alarm_after_s) == ((2.3, 4.5, 7.1), 8, 30)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("htp = 'x'", "htp: unknown key"),
        ("http = 9750", "http: '9750' is not HOST:PORT"),
        ("http = '127.0.0.1:70000'", "http: '127.0.0.1:70000' is not HOST:PORT"),
        ("version = 2", "version: should be 1"),
        ("[sensors.pump\n", "line 1"),
        ("[inputs]\nbind = 'ipc://a'", "inputs: should be an array"),
        ("[[sensors]]\nid = 'a'", "sensors: should be a table"),
        ("[[inputs]]", "inputs[0]: give either bind or connect"),
        ("[[inputs]]\nbind = 'udp://a:1'", "inputs[0].bind: 'udp://a:1' is neither"),
        ("[[inputs]]\nbind = 'ipc://a'\nsocket = 'push'", "inputs[0].socket: should be 'pull' or 'sub'"),
        ("[[inputs]]\nbind = 'ipc://a'\nsubscribe = ['a']", "inputs[0]: subscribe needs"),
        ("[[inputs]]\nbind = 'ipc://a'\n[[inputs]]\nbind = 'ipc://a'", "inputs: ipc://a is listed twice"),
        ("[[inputs]]\nconnect = 'tcp://127.0.0.1:*'", "inputs[0]: connect needs"),
        ("[[inputs]]\nbind = 'tcp://*:5555'", 'beyond loopback, so say who may publish. Add key = "daemon'),
        ("[[inputs]]\nbind = 'tcp://[::]:5555'", 'add plain_tcp_from = ["'),
        ("[[inputs]]\nbind = 'tcp://eth0:5555'", "beyond loopback"),
        ("[[inputs]]\nconnect = 'tcp://logger.example:5555'", "beyond loopback"),
        ("[[inputs]]\nbind = 'tcp://*:1'\nplain_tcp_from = []", "inputs[0].plain_tcp_from: "),
        ("[[inputs]]\nbind = 'tcp://*:1'\nplain_tcp_from = ['logger']", "'logger' is no address"),
        ("[[inputs]]\nbind = 'ipc://a'\nplain_tcp_from = '::1'", "plain_tcp_from is for a tcp://"),
        ("[[inputs]]\nbind = 'tcp://*:1'\nkey = 'a.key'", "CURVE needs both key and clients"),
        (
            "[[inputs]]\nbind = 'tcp://*:1'\nkey = 'a'\nclients = [{ key = 'b' }]",
            "clients[0].sensors: missing",
        ),
        (f"[[inputs]]\nbind = 'ipc://a'\n{BARE}", 'needs its sensor listed: add [sensors."a"]'),
        (f"[[inputs]]\nbind = 'ipc://a'\n{BARE}[[inputs]]\nbind = 'ipc://b'\n{BARE}", "two bare inputs"),
        (f"[[inputs]]\nbind = 'ipc://a'\nkey = '{'secret' * 6}0000'\nclients = []", "not the key itself"),
        ("[sensors.a]\nrpm = 5\nRPM = 6", "sensors.a: rpm is given twice"),
        ("[sensors.a]\nrpm = -5", "sensors.a.rpm: should be greater than 0"),
        ("[sensors.a]\nrpm = nan", "sensors.a.rpm"),
        ("[sensors.a]\nrpm = true", "sensors.a.rpm"),
        ("[sensors.a]\nbearing = 'nonesuch'", "sensors.a.bearing: bearing 'nonesuch'"),
        ("[sensors.a]\nbearing = { bpfo = 3.5, bpfi = 5.4, bsf = 2.3 }", "sensors.a.bearing.ftf: missing"),
        ("[sensors.a]\nbearing = { bpfo = 107, bpfi = 162, bsf = 70, ftf = 12 }", "not Hz"),
        ("[sensors.a]\nbearing = { balls = 9 }", "sensors.a.bearing.balls: unknown key"),
        ("[sensors.a]\nchannels = ['x', 'x']", "sensors.a.channels: 'x' would name two channels"),
        ("[sensors.a]\nchannels = ['1', '2']", "'2' would name two channels"),
        ("[sensors.a]\nchannels = [{ nam = 'x' }]", "sensors.a.channels[0].nam: unknown key"),
        (f"[sensors.{'x' * 65}]", "a sensor id is 1 to 64 bytes"),
        ("[defaults]\nmachine_class = 'II'", "defaults.machine_class: should be 'small', 'medium_rigid'"),
        ("[defaults]\nzone_limits_mm_s = [4, 2, 7]", "defaults.zone_limits_mm_s: give three rising"),
        ("[defaults]\nbaseline_hours = 0", "defaults.baseline_hours: should be greater than 0"),
        ("[captures]\nquota_mib = -1", "captures.quota_mib"),
        ("[mqtt]", "mqtt.host: missing"),
        ("[mqtt]\nhost = 'mqtt://me:secret@localhost'", "mqtt.host: give only a name or an address"),
        ("[mqtt]\nhost = 'localhost:1883'", "mqtt.host: give only a name or an address"),
        ("[mqtt]\nhost = '::1'\npassword = 'secret'", "mqtt: password needs username"),
        ("[mqtt]\nhost = '::1'\npassword = ['secret']", "mqtt.password: should be a valid string"),
        ("[mqtt]\nhost = '::1'\nca_file = 'ca.pem'", "mqtt: ca_file needs tls"),
        ("[mqtt]\nhost = '::1'\ntopic = 'plant/#'", "mqtt.topic: give up to 200"),
        ("[limits]\nmax_backlog_bytes = 1048576", "limits: max_backlog_bytes must be at least"),
    ],
)
def test_an_error_names_the_key_and_the_cause(read, text, words):
    with pytest.raises(InputError) as error:
        read(text)
    assert words in str(error.value)
    assert not re.search("\n|secret", str(error.value))


def test_more_sensors_than_the_limit_names_the_limit(read):
    with pytest.raises(InputError, match="max_channels is 2, but the sensors have 3"):
        Plant(read("[limits]\nmax_channels = 2\n[sensors.a]\nchannels = ['x', 'y', 'z']")).pipeline()
