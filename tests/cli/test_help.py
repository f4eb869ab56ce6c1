import pytest
from click.testing import CliRunner

from bearingd.cli.main import main
from bearingd_trainer.cli import main as trainer


@pytest.mark.parametrize("command", [main, trainer])
def test_no_summary_is_cut_short(command):
    listing = CliRunner().invoke(command, ["-h"], terminal_width=78).stdout.partition("Commands:")[2]
    assert len(listing.strip().splitlines()) == len(command.commands) and "..." not in listing


@pytest.mark.parametrize("group", ["alarm", "baseline"])
def test_a_bare_group_prints_its_help(group):
    result = CliRunner().invoke(main, [group])
    assert result.exit_code == 2 and result.output.startswith("Usage:") and "\nCommands:\n" in result.output
