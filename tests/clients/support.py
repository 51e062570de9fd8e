"""What the tests of the clients and of the steward's page share."""

import contextlib
import importlib.util
import json
import os
import runpy
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("FEDRA_BINARY", REPOSITORY / "target/debug/fedra"))


def needs(what, is_there):
    """Skips the test aloud, except in CI, where everything is installed."""
    if not is_there:
        assert "FEDRA_TEST_NO_SKIP" not in os.environ, f"this test needs {what}, and FEDRA_TEST_NO_SKIP is set"
        pytest.skip(f"it needs {what}", allow_module_level=True)


def needs_programs(*names):
    needs(" and ".join(names), all(shutil.which(name) for name in names))


def needs_module(name):
    needs(f"the Python package {name}", importlib.util.find_spec(name))


def eventually(look):
    deadline = time.monotonic() + 120
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


@dataclass
class Practice:
    """The federation of examples/tutorial, in which the steward of north approves Ada's studies."""

    folder: Path
    link: str

    @classmethod
    @contextlib.contextmanager
    def running(cls, folder):
        with runpy.run_path(str(REPOSITORY / "examples/tutorial/practice.py"))["federation"](folder) as link:
            yield cls(folder, link)

    @property
    def config(self):
        return self.folder / "ada/fedra.toml"

    def steward(self, *arguments):
        return subprocess.check_output([BINARY, *arguments], cwd=self.folder / "north", text=True)

    def studies(self, state):
        """The hashes of north's studies that are in this state."""
        rows = [line.split() for line in self.steward("approvals", "list").splitlines()[1:]]
        return [row[0] for row in rows if row[1] == state]

    def decide_next(self, verdict, *arguments):
        self.steward("approvals", verdict, eventually(lambda: self.studies("waiting"))[0], *arguments)

    def worker_of_north(self):
        """Its process id, from among this process's children."""
        children = " ".join(file.read_text() for file in Path("/proc/self/task").glob("*/children")).split()
        return next(int(id) for id in children if Path(f"/proc/{id}/cwd").resolve() == self.folder / "north")

    def jobs(self):
        listed = subprocess.check_output([BINARY, "jobs", "--json", "--config", self.config], text=True)
        return [json.loads(line) for line in listed.splitlines()]

    def submit(self, script, *flags, name="study.dml"):
        """Starts Ada's `fedra submit`."""
        (self.folder / "ada" / name).write_text(script)
        command = [BINARY, "submit", name, "--config", self.config, *flags]
        return subprocess.Popen(
            command, cwd=self.folder / "ada", stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def ask(self, script, *flags, name="study.dml"):
        """Leaves a script with the steward."""
        refused = self.submit(script, *flags, name=name)
        assert "not approved yet" in refused.communicate()[1] and refused.returncode == 3

    def audit_entries(self):
        return [json.loads(line) for line in (self.folder / "north/audit.jsonl").read_text().splitlines()]
