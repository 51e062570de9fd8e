#!/usr/bin/env python3
"""What secure sums cost: the same simulated sites with and without them, in turns.

docs/internals/performance.md gives the method. It needs numpy and pyarrow.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

sys.dont_write_bytecode = True

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from inputs import SITES, Workload, generate

GRAM = 'X = federated("dense")\nprint({})'


@dataclass
class Run:
    printed: str
    round_trips: int
    bytes_from_a_site: int


def write_sites(folder: Path, tables: dict[str, np.ndarray], sites: int) -> None:
    for name, table in tables.items():
        for site, rows in enumerate(np.array_split(table, sites)):
            (folder / f"site{site:02}").mkdir(parents=True, exist_ok=True)
            columns = {f"{name}{col}": rows[:, col] for col in range(rows.shape[1])}
            pq.write_table(pa.table(columns), folder / f"site{site:02}/{name}.parquet", use_dictionary=False)


def run(binary: Path, folder: Path, script: str, masked: bool) -> Run:
    (folder / "script.dml").write_text(script)
    command = [str(binary), "run", "script.dml", "--simulate", "sites", "--stats-json", "stats.json"]
    ran = subprocess.run(command + ["--secure-sums"] * masked, cwd=folder, capture_output=True, text=True, check=True)
    stats = json.loads((folder / "stats.json").read_text())
    return Run(ran.stdout, stats["rounds"] + stats["opening_rounds"], stats["sites"][1]["bytes_from"])


def compare(binary: Path, folder: Path, workload: Workload, runs: int) -> str:
    script = workload.script(workload.by_name())
    turns = [[run(binary, folder, script, masked) for masked in (False, True)] for _ in range(runs)]
    if len({it.printed.split("seconds")[0] for turn in turns for it in turn}) > 1:
        raise RuntimeError(f"{workload.name} does not always print the same bits")
    seconds = [[float(re.findall(r"seconds (\S+)", it.printed)[0]) for it in turn] for turn in turns]
    plain, masked = (statistics.median(column) for column in zip(*seconds))
    ratio = statistics.median(after / before for before, after in seconds)
    trips = " to ".join(str(it.round_trips) for it in turns[0])
    return f"{plain:.3f} s to {masked:.3f} s, {ratio:.2f} x; round trips {trips}"


def gram_bytes(binary: Path, folder: Path, masked: bool) -> int:
    with_gram, without = (run(binary, folder, GRAM.format(it), masked) for it in ("sum(abs(t(X) %*% X))", "nrow(X)"))
    return with_gram.bytes_from_a_site - without.bytes_from_a_site


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="*", type=int, default=[3, 10, 50], help="default: 3 10 50")
    parser.add_argument("--bin", type=lambda path: Path(path).resolve(), default="target/release/fedra")
    parser.add_argument("--runs", type=int, default=11)
    args = parser.parse_args()
    parts = [generate(site) for site in range(SITES)]
    tables = {name: np.vstack([part[name] for part in parts]) for name in ("dense", "response")}
    for sites in args.sites:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_sites(folder / "sites", tables, sites)
            for name in "logistic", "stats":
                workload = Workload(Path(__file__).parent / f"workloads/{name}.dml")
                print(f"{sites:3} sites  {name:9}{compare(args.bin, folder, workload, args.runs)}", flush=True)
            plain, masked = (gram_bytes(args.bin, folder, masked) for masked in (False, True))
            print(f"{sites:3} sites  Gram     {plain} B to {masked} B from a site, {masked / plain:.2f} x", flush=True)


if __name__ == "__main__":
    main()
