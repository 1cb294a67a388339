import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from child_processes import counting_changes, in_child
from click.testing import CliRunner
from scenarios import EARLIER, SCENARIOS, Scenario, write_inputs

from bigclust.cli import main


def _command(words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


@pytest.fixture(scope="session")
def earlier_days(tmp_path_factory):
    write_inputs(folder := tmp_path_factory.mktemp("inputs"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for words in EARLIER:
            assert (result := _command(words.split())).exit_code == 0, result.stderr
    return folder


@pytest.fixture
def inputs(earlier_days, monkeypatch):
    monkeypatch.chdir(earlier_days)
    return earlier_days


@pytest.fixture(scope="session")
def mounts(tmp_path_factory):
    command = ["unshare", "-m", "mount", "-t", "tmpfs", "none", tmp_path_factory.mktemp("mount")]
    if not shutil.which("unshare") or subprocess.run(command, capture_output=True, check=False).returncode:
        pytest.skip("mounts are not allowed")


@dataclass
class Trial:
    """A scenario, with what it does when nothing disturbs it."""

    scenario: Scenario
    inputs: Path
    disk: Path

    def __post_init__(self):
        self.words = self.scenario.command(self.disk)
        self.scenario.reset(self.inputs, self.disk)
        self.old = self.scenario.read(self.disk)
        self.printed = _command(self.words).stdout  # In this process, so that its children find all loaded.
        self.new, self.sizes = self.scenario.read(self.disk), self._sizes()
        assert self.new != self.old or not self.scenario.reader
        undisturbed = self.run(counting_changes)
        assert undisturbed.status == 0, undisturbed.stderr
        self.n_changes = undisturbed.stderr.count("a change")

    def run(self, mishap):
        self.scenario.reset(self.inputs, self.disk)
        return in_child(self.words, self.disk, mishap)

    def check(self, moment):
        """The output is the old one or the new, and the same command then gives the new."""
        found = self.scenario.read(self.disk)
        is_old, is_new = found == self.old, found == self.new
        assert is_old or is_new or (found is None and self.scenario.earlier == "rows"), moment
        again = _command(self.words)
        assert again.exit_code == 0 or (is_new and again.exit_code == 2), (moment, again.stderr)
        assert self.scenario.read(self.disk) == self.new, moment
        assert self.scenario.reader or again.stdout == self.printed, moment
        assert self._sizes().keys() == self.sizes.keys(), moment

    def _sizes(self):
        files = [path for path in self.disk.rglob("*") if path.is_file()]
        return {path: path.stat().st_size for path in files if not path.is_relative_to(self.disk / "tmp")}


@pytest.fixture(scope="session")
def trials(earlier_days, tmp_path_factory):
    return cache(lambda name: Trial(SCENARIOS[name], earlier_days, tmp_path_factory.mktemp(name) / "disk"))


@pytest.fixture(params=SCENARIOS)
def trial(request, inputs, trials):
    return trials(request.param)
