"""Workers on loopback that serve tables, and scripts that run on them."""

from __future__ import annotations

import contextlib
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass
class Federation:
    binary: Path
    folder: Path

    def run(self, script: str) -> dict[str, float]:
        """The figures that a script prints, each on a line after its name."""
        (self.folder / "script.dml").write_text(script)
        command = [str(self.binary), "run", "script.dml", "--federation", "federation.toml", "--insecure"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return {name: float(figure) for name, figure in re.findall(r"^(\w+) (\S+)$", done.stdout, re.MULTILINE)}


@contextlib.contextmanager
def serve(binary: Path, sites: Sequence[Mapping[str, pd.DataFrame]], held_out: pd.DataFrame) -> Iterator[Federation]:
    """A worker for each site's tables, which release only aggregates. Scripts can read `held_out.parquet`."""
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, members = Path(name), ""
        held_out.to_parquet(folder / "held_out.parquet", index=False)
        for number, tables in enumerate(sites):
            data = folder / f"site{number}"
            data.mkdir()
            for data_set, table in tables.items():
                table.to_parquet(data / f"{data_set}.parquet", index=False)
            command = [str(binary), "worker", "--insecure", "--listen", "127.0.0.1:0", "--data", str(data)]
            worker = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.callback(worker.kill)
            assert worker.stderr
            address = next(found[1] for line in worker.stderr if (found := re.search(r"listening on (\S+)", line)))
            members += f'sites.site{number}.address = "{address}"\n'
        (folder / "federation.toml").write_text(members)
        yield Federation(binary, folder)
