#!/usr/bin/env python3
"""Times 100 trees of depth 6 on 1,000,000 x 28 at two sites, beside XGBoost's `hist` on the pooled rows.

Both start from raw columns in memory, so each time includes the binning. Needs xgboost, scikit-learn and pandas.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True

import numpy as np
import pandas as pd
import xgboost
from federation import serve
from sklearn.metrics import roc_auc_score

COLS = 28

SCRIPT = """
P = federated("events", type="frame")
print(mean(P[, "y"]))
started = time()
fit = boostedTrees("y ~ .", data=P, family="binomial", trees=100, depth=6, rate=0.1, verbose=FALSE)
print("seconds " + (time() - started) / 1e9)
H = read("held_out.parquet")
print("area " + auc(H[, "y"], predict(fit, H)))
"""


def events(rows: int, seed: int) -> pd.DataFrame:
    """Columns of several shapes, and an outcome that depends on products and bends of them."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, COLS))
    score = x[:, :14] @ np.cos(np.arange(14)) / 3 + (x[:, :7] * x[:, 7:14]).sum(1) / 2 + np.sin(2 * x[:, 14:21]).sum(1) / 2
    x[:, ::3] = np.exp(x[:, ::3])
    table = pd.DataFrame(x, columns=[f"x{col + 1}" for col in range(COLS)])
    return table.assign(y=(random.random(rows) < 1 / (1 + np.exp(-score))) * 1.0)


def rival(x: np.ndarray, y: np.ndarray, held_out: pd.DataFrame) -> dict[str, float]:
    started = time.perf_counter()
    settings = {"objective": "binary:logistic", "tree_method": "hist", "max_depth": 6, "eta": 0.1}
    model = xgboost.train(settings, xgboost.QuantileDMatrix(x, y), 100)
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "area": roc_auc_score(held_out["y"], model.inplace_predict(held_out.to_numpy()[:, :COLS]))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=lambda path: Path(path).resolve(), default="target/release/fedra")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    parts, held_out = [events(500_000, seed) for seed in range(2)], events(100_000, 2)
    pooled = pd.concat(parts).to_numpy(np.float32)
    x, y = np.ascontiguousarray(pooled[:, :COLS]), pooled[:, COLS]
    with serve(args.bin, [{"events": part} for part in parts], held_out) as federation:
        turns = [(federation.run(SCRIPT), rival(x, y, held_out)) for _ in range(args.runs)]
    ours, theirs = (statistics.median(turn[side]["seconds"] for turn in turns) for side in range(2))
    print(f"fedra   {ours:6.2f} s, held-out AUC {turns[0][0]['area']:.4f}")
    print(f"XGBoost {theirs:6.2f} s, held-out AUC {turns[0][1]['area']:.4f}")
    print(f"fedra takes {ours / theirs:.2f} times as long; the target is at most 1.5")


if __name__ == "__main__":
    main()
