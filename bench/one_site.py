"""One worker on loopback, for the benchmarks that look at a single site."""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

# A file repeats this many different rows, which is far more than a branch predictor can learn.
DISTINCT_ROWS = 2500
COLS = 100


@dataclass
class Site:
    binary: Path
    folder: Path
    pid: int

    def run(self, script: str) -> str:
        (self.folder / "script.dml").write_text(script)
        flags = ["--federation", "federation.toml", "--insecure", "--planner", "federated", "--compress", "off"]
        command = [str(self.binary), "run", "script.dml", *flags]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_bytes(self) -> int:
        return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0])


@contextlib.contextmanager
def site(binary: Path, data: Path, release: str, *more_flags: str) -> Iterator[Site]:
    flags = ["--insecure", "--listen", "127.0.0.1:0", "--data", str(data), "--release", release, *more_flags]
    folder = Path(tempfile.mkdtemp(dir=data))
    with subprocess.Popen([binary, "worker", *flags], stderr=subprocess.PIPE, text=True) as worker:
        try:
            assert worker.stderr is not None
            address = next(found[0] for line in worker.stderr if (found := re.findall(r"listening on (\S+)", line)))
            (folder / "federation.toml").write_text(f'[sites.a]\naddress = "{address}"\n')
            # An unread log would fill its pipe and stop the worker.
            subprocess.Popen(["cat"], stdin=worker.stderr, stdout=subprocess.DEVNULL)
            yield Site(binary, folder, worker.pid)
        finally:
            worker.kill()


def write_csv(path: Path, rows: int, cell: Callable[[random.Random], str], separator: str = ",") -> None:
    """Rounds the rows up to a multiple of DISTINCT_ROWS."""
    draws = random.Random(1)
    block = "".join(separator.join(cell(draws) for _ in range(COLS)) + "\n" for _ in range(DISTINCT_ROWS))
    with path.open("w") as file:
        file.write(separator.join(f"x{col}" for col in range(COLS)) + "\n")
        file.writelines(block for _ in range(0, rows, DISTINCT_ROWS))


def arguments(description: str | None, runs: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bin", type=lambda path: Path(path).resolve(), default="target/release/fedra")
    parser.add_argument("--rows", type=int, default=250_000)
    parser.add_argument("--runs", type=int, default=runs)
    return parser.parse_args()
