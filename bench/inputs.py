"""The benchmark's data, and the scripts that bind a workload to it."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CACHE = Path.home() / ".cache" / "fedra-bench"
SITES, ROWS, COLS = 2, 250_000, 100


def generate(site: int) -> dict[str, np.ndarray]:
    """One site's part of every data set."""
    random = np.random.default_rng(site)
    dense = random.normal(size=(ROWS, COLS)) * np.geomspace(1, 30, COLS)
    signal = dense @ (np.cos(np.arange(COLS)) / np.geomspace(10, 300, COLS))
    tokens = random.integers(1, 20_001, size=(1000, 1000))
    tokens[np.arange(1000) >= random.integers(20, 181, size=(1000, 1))] = 20_001  # padding
    response = (signal + random.normal(size=ROWS))[:, None]
    coded = random.integers(0, 2 + np.arange(COLS) % 12, size=(ROWS, COLS)) * (1 + np.arange(COLS) % 7)
    return {
        "dense": dense,
        "response": response,
        "tokens": tokens.reshape(-1, 1),
        "coded": coded,
        "tiny": dense[:1000, :10],
        "tiny_response": response[:1000],
    }


def site_folders(divisor: int = 1) -> list[Path]:
    """A folder for each site, with one in `divisor` of its rows. The first call writes them."""
    folders = [CACHE / (f"site{site}" if divisor == 1 else f"site{site}-by{divisor}") for site in range(SITES)]
    for site, folder in enumerate(folders):
        if (folder / "done").exists():
            continue
        folder.mkdir(parents=True, exist_ok=True)
        for name, whole in generate(site).items():
            values = whole[: len(whole) // divisor]
            np.savetxt(folder / f"{name}.csv", values, "%d" if values.dtype.kind == "i" else "%.5f", ",")
            rows, cols = values.shape
            meta = {"data_type": "matrix", "value_type": "double", "rows": rows, "cols": cols, "format": "csv"}
            (folder / f"{name}.csv.mtd").write_text(json.dumps(meta))
        (folder / "done").touch()
    return folders


@dataclass(frozen=True)
class Workload:
    path: Path

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def release(self) -> str:
        return "rows" if "#: release: rows" in self.path.read_text() else "aggregates"

    @property
    def inputs(self) -> dict[str, str]:
        """The data set of each variable."""
        return dict(re.findall(r"(\w+)=(\w+)", re.findall(r"^#: inputs: (.*)$", self.path.read_text(), re.MULTILINE)[0]))

    def by_address(self, folders: list[Path], ports: list[int]) -> dict[str, str]:
        """Each variable's `federated` call, in the form that SystemDS knows too."""
        calls = {}
        for variable, name in self.inputs.items():
            meta = json.loads((folders[0] / f"{name}.csv.mtd").read_text())
            rows, cols = meta["rows"], meta["cols"]
            addresses = ", ".join(f'"127.0.0.1:{port}/{folder}/{name}.csv"' for folder, port in zip(folders, ports))
            ranges = ", ".join(f"list({site * rows}, 0), list({(site + 1) * rows}, {cols})" for site in range(SITES))
            calls[variable] = f"federated(addresses=list({addresses}), ranges=list({ranges}))"
        return calls

    def by_name(self) -> dict[str, str]:
        return {variable: f'federated("{name}")' for variable, name in self.inputs.items()}

    def script(self, calls: dict[str, str]) -> str:
        """The workload between two clock reads, after its inputs are loaded."""
        fence = "while (FALSE) {}"  # ends a block, so that no compiler moves work across a clock read
        loads = [f"{variable} = {call}\nprint(sum({variable}))" for variable, call in calls.items()]
        timed = [fence, "started = time()", fence, self.path.read_text(), 'print("check " + check)', fence]
        return "\n".join([*loads, *timed, 'print("seconds " + ((time() - started) / 1e9))\n'])
