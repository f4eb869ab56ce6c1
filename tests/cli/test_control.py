import pytest

from bearingd.cli import control
from bearingd.errors import InputError


def test_commands_find_the_service_unless_the_user_has_a_daemon_or_names_one(tmp_path, monkeypatch):
    own, running, service = tmp_path / "bearingd", tmp_path / "run", tmp_path / "service"
    monkeypatch.setattr(control, "SERVICE_FOLDERS", (running, service))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("STATE_DIRECTORY")
    assert control.daemon_folder(None, None) == own
    own.mkdir()
    service.mkdir()
    running.mkdir()
    assert control.daemon_folder(None, None) == service
    (running / "control.sock").touch()
    assert control.daemon_folder(None, None) == running
    assert control.daemon_folder(own, None) == own
    (own / "control.sock").touch()
    assert control.daemon_folder(None, None) == own
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "named"))
    assert control.daemon_folder(None, None) == tmp_path / "named"


@pytest.mark.parametrize("key", ["state_dir", "State-Dir", '  "state dir"'])
@pytest.mark.parametrize(
    "fault", ["", "colour = 'red'", "http = 'open", "[sensors.fan", "[x]\nstate_dir = 1"]
)
def test_a_fault_elsewhere_in_the_file_does_not_hide_the_daemon(tmp_path, key, fault):
    (file := tmp_path / "plant.toml").write_text(f"#state_dir = 'old'\n{key} = 'kept'  # ssd\n{fault}")
    assert control.daemon_folder(None, file) == tmp_path / "kept"


def test_a_fault_in_the_state_dir_itself_is_named_with_its_line(tmp_path):
    (file := tmp_path / "plant.toml").write_text("version = 1\n\nstate_dir = /mnt/ssd")
    with pytest.raises(InputError, match=r"not valid TOML.*line 3"):
        control.daemon_folder(None, file)
