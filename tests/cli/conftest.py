import json
import sys
from dataclasses import dataclass

import pytest

from goant.cli.main import main


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    def parse_json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)

    def assert_error(self, *expected_fragments):
        assert (self.exit_code, self.stdout) == (2, "")
        assert self.stderr.count("goant: ") == 1
        for fragment in expected_fragments:
            assert fragment in self.stderr


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """A function that runs the entry point in this process, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["goant", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command
