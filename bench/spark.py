#!/usr/bin/env python3
"""A pass from a cached spool against the pass in memory, and fedra on Spark against MLlib on the same cluster.

All variants take turns, and the figures are medians. It needs Java 17 and `pip install 'pyspark[connect]' numpy`. Linux only.
"""

from __future__ import annotations

import argparse
import contextlib
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from large_table import COLS, write_parquet
from one_site import site
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import LinearRegression
from pyspark.ml.stat import Summarizer
from pyspark.sql import DataFrame, SparkSession

FEATURES = [f"x{col + 1}" for col in range(COLS - 2)]
OPEN = f'X = federated("table", columns=list({", ".join(map(repr, FEATURES))}))\n'
OPEN_Y = OPEN + 'y = federated("table", columns=list("y"))\n'
SHOW = "\nfor (i in 1:nrow(b)) print(as.scalar(b[i, 1]))"

# Each pass depends on the one before, so that none is shared or left out.
PASSES_TIMED = 10
PASSES = {
    "gram": "v = v + sum(t(X + v) %*% (X + v)) / 1e15",
    "step": "v = v + sum(t(X) %*% exp(X %*% matrix(v, ncol(X), 1))) / 1e15",
}

# Both fits have an intercept, which comes last.
WITH_ONES = OPEN_Y + "X = cbind(X, matrix(1, nrow(X), 1))\n"
FITS = {
    "column moments": OPEN + "b = t(cbind(colMeans(X), colVars(X), colMins(X), colMaxs(X)))" + SHOW,
    "linear fit": WITH_ONES + "b = solve(t(X) %*% X, t(X) %*% y)" + SHOW,
    "logistic fit": WITH_ONES
    + """b = matrix(0, ncol(X), 1); change = 1
    while (change > 1e-5) {
      p = 1 / (1 + exp(-X %*% b))
      step = solve(t(X) %*% (X * (p * (1 - p))), t(X) %*% (y - p))
      b = b + step; change = max(abs(step))
    }"""
    + SHOW,
}
TOLERANCE = 1e-6

# These are not counted, since the JVMs are still compiling.
WARM_UP_TURNS = 3


def timed(work: Callable[[], list[float]]) -> tuple[float, list[float]]:
    started = time.perf_counter()
    answer = work()
    return time.perf_counter() - started, answer


def compare_passes(binary: Path, data: Path, runs: int) -> None:
    print(f"{'one pass':16}{'memory, s':>12}{'spool, s':>12}{'ratio':>8}")
    with site(binary, data, "aggregates") as memory, site(binary, data, "aggregates", "--memory", "200MB") as spool:
        for name, statement in PASSES.items():
            loop = f"for (i in 1:{PASSES_TIMED}) {{ {statement}; if (v > 1) stop('') }}"
            script = f"{OPEN}v = 0.01; print(sum(X)); started = time()\n{loop}\nprint((time() - started) / 1e9); print(v)"
            lines = [[worker.run(script).split() for worker in (memory, spool)] for _ in range(runs)]
            if any(ours[2] != theirs[2] for ours, theirs in lines):
                sys.exit(f"{name}: the spool gave other bits")
            held, read = (statistics.median(float(run[at][1]) for run in lines) / PASSES_TIMED for at in (0, 1))
            print(f"{name:16}{held:12.3f}{read:12.3f}{read / held:8.2f}")


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[int]:
    """Starts Spark with room for MLlib to cache the table, and gives its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = ["env", "EXECUTOR_MEGABYTES=4096", Path(__file__).parent.parent / "examples/spark/serve", folder, str(port)]
    with subprocess.Popen(list(map(str, serve)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.5)
            yield port
        finally:
            server.terminate()


@contextlib.contextmanager
def site_on_spark(binary: Path, folder: Path, port: int) -> Iterator[Callable[[str], list[float]]]:
    """A worker under the default policy, with its audit log and flags. Gives the function that runs a script."""
    (folder / "work").mkdir(mode=0o700)
    (folder / "site.toml").write_text(
        f"require_approval = false\n[data_sets.table.spark]\nhost = 'localhost'\nport = {port}\ntls = false\n"
        f"token_file = 'spark/token'\nwork = 'work'\nkey = 'id'\nquery = 'SELECT * FROM parquet.`{folder}/table.parquet`'"
    )

    def run(script: str) -> list[float]:
        (folder / "script.dml").write_text(script)
        job = [str(binary), "run", "script.dml", "--federation", "federation.toml", "--insecure"]
        done = subprocess.run(job, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        return [float(line) for line in done.stdout.split()]

    serve = [str(binary), "worker", "--insecure", "--listen", "127.0.0.1:0", "--config", "site.toml"]
    with subprocess.Popen(serve, cwd=folder, stderr=subprocess.PIPE, text=True) as worker:
        try:
            assert worker.stderr
            address = next(found[1] for line in worker.stderr if (found := re.search(r"listening on (\S+)", line)))
            (folder / "federation.toml").write_text(f'sites.a.address = "{address}"\n')
            yield run
        finally:
            worker.terminate()


def by_mllib(name: str, table: DataFrame) -> list[float]:
    if name == "column moments":
        summary = Summarizer.metrics("mean", "variance", "min", "max").summary(table.features)
        return [number for moments in table.select(summary).collect()[0][0] for number in moments.toArray()]
    if name == "linear fit":
        linear = LinearRegression(labelCol="y", solver="normal").fit(table)
        return [*linear.coefficients.toArray(), linear.intercept]
    logistic = LogisticRegression(labelCol="y", tol=1e-9).fit(table)
    return [*logistic.coefficients.toArray(), logistic.intercept]


def compare_fits(binary: Path, folder: Path, runs: int) -> None:
    with cluster(folder / "spark") as port, site_on_spark(binary, folder, port) as run:
        token = (folder / "spark/token").read_text().strip()
        spark = SparkSession.builder.remote(f"sc://localhost:{port}/;token={token}").getOrCreate()
        rows = spark.read.parquet(str(folder / "table.parquet"))
        # Whichever side went first would pay for warming up the JVMs.
        rows.groupBy().sum().collect()
        table = VectorAssembler(inputCols=FEATURES, outputCol="features").transform(rows).select("features", "y").cache()
        staging, caching = timed(lambda: run(OPEN_Y + "print(nrow(X))"))[0], timed(lambda: [table.count()])[0]
        print(f"\n{'on Spark':16}{'fedra, s':>12}{'MLlib, s':>12}{'ratio':>8}{'differ by':>12}")
        print(f"{'staging, once':16}{staging:12.2f}{caching:12.2f}{caching / staging:8.2f}")
        for name, script in FITS.items():
            sides = partial(run, script), partial(by_mllib, name, table)
            turns = [[timed(side) for side in sides] for _ in range(WARM_UP_TURNS + runs)][WARM_UP_TURNS:]
            ours, theirs = (statistics.median(turn[at][0] for turn in turns) for at in (0, 1))
            gap = np.abs(np.subtract(turns[0][0][1], turns[0][1][1])).max()
            print(f"{name:16}{ours:12.2f}{theirs:12.2f}{theirs / ours:8.2f}{gap:12.1e}")
            if not gap <= TOLERANCE:
                sys.exit(f"{name}: the answers differ")
        spark.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=lambda path: Path(path).resolve(), default="target/release/fedra")
    parser.add_argument("--rows", type=int, default=1_000_000, help="MLlib cannot cache 4 million")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--no-spark", action="store_true", help="time only the passes on one machine")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_parquet(Path(name) / "table.parquet", args.rows, with_id=True)
        print(f"{args.rows} x {len(FEATURES)}, medians of {args.runs}")
        compare_passes(args.bin, Path(name), args.runs)
        if not args.no_spark:
            compare_fits(args.bin, Path(name), args.runs)


if __name__ == "__main__":
    main()
