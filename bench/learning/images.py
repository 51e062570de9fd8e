"""Made-up images of 28 x 28 in ten classes: a pattern for each class, under noise."""

import numpy as np
import pandas as pd

ROWS = 5000

# The sites are 0 and 1.
HELD_OUT = 2


def images(site: int) -> pd.DataFrame:
    random = np.random.default_rng(site)
    digit = random.integers(0, 10, ROWS)
    pixels = np.random.default_rng(9).random((10, 784))[digit] + random.normal(size=(ROWS, 784))
    return pd.DataFrame(np.column_stack([pixels, digit + 1.0]), columns=[*(f"p{col}" for col in range(784)), "digit"])
