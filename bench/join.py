#!/usr/bin/env python3
"""Joins people to their visits and summarises by person, against Polars and at a tenth of the size. Linux only.

One worker holds both tables under the default policy, with a `person` column. The visits are in random order. A cold run
reads the files, and a warm one finds them in memory. Polars runs in a process of its own, in turns with fedra.
"""

from __future__ import annotations

import argparse
import contextlib
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

VISITS_PER_PERSON = 10

SCRIPT = """
J = merge(federated("people", type="frame"), federated("visits", type="frame"), by="id")
S = summarise(J, by="id", age="first(age)", visits="count()", cost="mean(cost)", last="max(day)")
print("%d %.12e", nrow(S), sum(S[, "age"] * S[, "visits"] + S[, "cost"] + S[, "last"]))
"""


@dataclass
class Times:
    cold: list[float] = field(default_factory=list)
    warm: list[float] = field(default_factory=list)
    peak_bytes: int = 0


def write_tables(folder: Path, people: int, ending: str, text_keys: bool) -> None:
    random, visits = np.random.default_rng(1), people * VISITS_PER_PERSON
    ids = random.choice(100 * people, people, replace=False)
    days = pl.Series(random.integers(10_000, 20_000, visits), dtype=pl.Int32).cast(pl.Date)
    tables = {
        "people": pl.DataFrame({"id": ids, "age": random.integers(18, 99, people)}),
        "visits": pl.DataFrame({"id": random.choice(ids, visits), "day": days, "cost": random.random(visits).round(4)}),
    }
    for name, table in tables.items():
        table = table.with_columns(pl.format("P{}", "id").alias("id")) if text_keys else table
        path = folder / f"{name}.{ending}"
        table.write_csv(path) if ending == "csv" else table.write_parquet(path)


def run_polars(folder: Path, ending: str) -> None:
    """Prints the cold time, the warm time, the peak memory and the answer."""

    def read(name: str) -> pl.DataFrame:
        path = folder / f"{name}.{ending}"
        return pl.read_csv(path, try_parse_dates=True) if ending == "csv" else pl.read_parquet(path)

    def answer(people: pl.DataFrame, visits: pl.DataFrame) -> str:
        joined = people.lazy().join(visits.lazy(), on="id")
        summary = joined.group_by("id").agg(pl.first("age"), pl.len(), pl.mean("cost"), pl.max("day")).collect()
        total = summary.select((pl.col("age") * pl.col("len") + pl.col("cost") + pl.col("day").cast(pl.Int64)).sum())
        return f"{summary.height} {total.item()}"

    start = time.perf_counter()
    tables = read("people"), read("visits")
    answer(*tables)
    middle = time.perf_counter()
    result = answer(*tables)
    print(middle - start, time.perf_counter() - middle, peak_bytes("self"), result)


def peak_bytes(process: int | str) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0])


@contextlib.contextmanager
def worker(binary: Path, folder: Path, ending: str) -> Iterator[int]:
    """Starts a worker, writes its federation file and gives its process id."""
    data_sets = "".join(f'data_sets.{it} = {{ file = "{it}.{ending}", person = "id" }}\n' for it in ("people", "visits"))
    (folder / "site.toml").write_text(f'listen = "127.0.0.1:0"\nrequire_approval = false\n{data_sets}')
    command = [str(binary), "worker", "--insecure", "--config", "site.toml"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            address = next(found[1] for line in process.stderr if (found := re.search(r"listening on (\S+)", line)))
            (folder / "federation.toml").write_text(f'sites.a.address = "{address}"\n')
            yield process.pid
        finally:
            process.kill()


def measure(binary: Path, people: int, args: argparse.Namespace) -> tuple[Times, Times]:
    """fedra's times and Polars'."""
    ours, theirs = Times(), Times()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_tables(folder, people, args.format, args.text_keys)
        (folder / "join.dml").write_text(SCRIPT)
        job = [str(binary), "run", "join.dml", "--federation", "federation.toml", "--insecure"]
        for _ in range(args.runs):
            rival = [sys.executable, __file__, "--polars", name, "--format", args.format]
            cold, warm, peak, *expected = subprocess.check_output(rival, text=True).split()
            theirs.cold.append(float(cold))
            theirs.warm.append(float(warm))
            theirs.peak_bytes = max(theirs.peak_bytes, int(peak))
            with worker(binary, folder, args.format) as process:
                for times in (ours.cold, ours.warm):
                    start = time.perf_counter()
                    found = subprocess.run(job, cwd=folder, capture_output=True, text=True, check=False)
                    times.append(time.perf_counter() - start)
                    pairs = list(zip(found.stdout.split(), expected, strict=False))
                    if len(pairs) != 2 or not all(math.isclose(float(a), float(b), rel_tol=1e-11) for a, b in pairs):
                        sys.exit(f"fedra gave {found.stdout!r} and Polars {expected}\n{found.stderr}")
                ours.peak_bytes = max(ours.peak_bytes, peak_bytes(process))
    return ours, theirs


def figures(times: Times) -> list[float]:
    return [statistics.median(times.cold), statistics.median(times.warm), times.peak_bytes / 1e9]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path(__file__).parent.parent / "target/release/fedra")
    parser.add_argument("--people", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--text-keys", action="store_true", help="identifiers such as P1234, in place of numbers")
    parser.add_argument("--polars", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.polars:
        return run_polars(args.polars, args.format)

    ours_small, theirs_small = map(figures, measure(args.bin.resolve(), args.people // 10, args))
    ours, theirs = map(figures, measure(args.bin.resolve(), args.people, args))
    print(f"{args.people} people, {args.people * VISITS_PER_PERSON} visits, median of {args.runs}")
    print(f"{'':30}{'cold, s':>10}{'warm, s':>10}{'peak, GB':>10}")
    rows = {
        "fedra": ours,
        f"Polars {pl.__version__}": theirs,
        "fedra over Polars": [a / b for a, b in zip(ours, theirs, strict=True)],
        "fedra over a tenth the rows": [a / b for a, b in zip(ours, ours_small, strict=True)],
        "Polars over a tenth the rows": [a / b for a, b in zip(theirs, theirs_small, strict=True)],
    }
    for label, numbers in rows.items():
        print(f"{label:30}" + "".join(f"{number:10.2f}" for number in numbers))


if __name__ == "__main__":
    main()
