#!/usr/bin/env python3
"""Fits a logistic model, with a filter, a median and a table, on Parquet that is far larger than the worker's budget.

It prints the worker's peak memory. Unless the table is too large for that too, a worker with 12 GB then runs the same
script, and the two must print the same bits. Linux only.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from pathlib import Path

from large_table import COLS, write_parquet
from one_site import site

AMPLE_BYTES = 12e9

SCRIPT = f"""
D = federated("table")
kept = D[D[, 1] > -1, ]
X = kept[, 1:{COLS - 2}]
y = kept[, "y"]
print(nrow(kept) + " " + median(kept[, 2]))
print(toString(table(kept[, "ward"], y + 1, 6, 2), decimal=0))
b = matrix(0, ncol(X), 1)
for (step in 1:5) {{
  p = 1 / (1 + exp(-X %*% b))
  b = b + solve(t(X) %*% (X * (p * (1 - p))), t(X) %*% (y - p))
}}
for (i in 1:nrow(b)) print(as.scalar(b[i, 1]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=lambda path: Path(path).resolve(), default="target/release/fedra")
    parser.add_argument("--gigabytes", type=float, default=1.3)
    parser.add_argument("--memory", default="200MB")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        data = Path(name)
        rows = int(args.gigabytes * 1e9 / 8 / (COLS - 2))
        write_parquet(data / "table.parquet", rows)
        print(f"{rows} x {COLS}, {(data / 'table.parquet').stat().st_size / 1e9:.2f} GB of Parquet")
        printed = []
        for memory in [args.memory, f"{AMPLE_BYTES:.0f}B"][: 2 if 3 * args.gigabytes * 1e9 < AMPLE_BYTES else 1]:
            with site(args.bin, data, "aggregates", "--memory", memory, "--audit", str(data / ".audit")) as worker:
                started = time.perf_counter()
                printed.append(worker.run(SCRIPT))
                print(f"--memory {memory}: {time.perf_counter() - started:.1f} s, peak {worker.peak_bytes() / 1e6:.0f} MB")
        print("\n".join(printed[0].splitlines()[:11]))
        if len(set(printed)) > 1:
            sys.exit("the two workers printed other bits")


if __name__ == "__main__":
    main()
