"""A made-up table of any size, for the benchmarks of streaming and Spark."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COLS = 50
GROUP_ROWS = 250_000


def write_parquet(path: Path, rows: int, with_id: bool = False) -> None:
    """Normal features `x1`, `x2`, ..., a `ward` from 1 to 6, and an outcome `y` that follows a logistic model."""
    random = np.random.default_rng(1)
    coefficients = random.normal(0, 0.3, COLS - 2)
    names = [f"x{col + 1}" for col in range(COLS - 2)] + ["ward", "y"] + ["id"] * with_id
    schema = pa.schema([(name, pa.float64()) for name in names])
    with pq.ParquetWriter(path, schema) as writer:
        for first in range(0, rows, GROUP_ROWS):
            count = min(GROUP_ROWS, rows - first)
            features = random.normal(size=(COLS - 2, count))
            outcome = random.random(count) < 1 / (1 + np.exp(-coefficients @ features))
            others = [random.integers(1, 7, count), outcome] + [np.arange(first, first + count)] * with_id
            writer.write_table(pa.table([*features, *(column.astype(float) for column in others)], schema=schema))
