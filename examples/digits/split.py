"""Deals scikit-learn's digits, shuffled, to three sites and a held-out file. Takes the path of its `digits.csv.gz`."""

import gzip
import random
import sys
from pathlib import Path

SHARES = {"sites/east/digits.csv": 400, "sites/north/digits.csv": 600, "sites/west/digits.csv": 437, "held_out.csv": 360}

rows = gzip.decompress(Path(sys.argv[1]).read_bytes()).decode().split()
random.Random(0).shuffle(rows)
header = ",".join([*(f"pixel{number}" for number in range(1, 65)), "digit"])
for name, count in SHARES.items():
    share, rows = rows[:count], rows[count:]
    (Path(__file__).parent / name).write_text("\n".join([header, *share, ""]))
