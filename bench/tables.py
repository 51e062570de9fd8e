"""The data of the everyday calls: tall, wide, sparse and full of text."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np
import polars as pl
from inputs import CACHE, SITES
from scipy import io, sparse

ROWS, FEATURES, IMAGES = 500_000, 20, 5_000
GENES, SAMPLES, DOCUMENTS, TERMS = 10_000, 15, 100_000, 20_000


@functools.cache
def tables(site: int) -> dict[str, pl.DataFrame]:
    """One site's part of each table."""
    random = np.random.default_rng(site)
    x = random.normal(size=(ROWS, FEATURES))
    score = x @ (np.cos(np.arange(FEATURES)) / 4)
    cohort = {f"x{j + 1}": x[:, j] for j in range(FEATURES)} | {
        "y": (random.random(ROWS) < 1 / (1 + np.exp(-score))) * 1.0,
        "class": 1.0 + (x[:, :5] + random.gumbel(size=(ROWS, 5))).argmax(1),
        "ward": random.integers(1, 1001, ROWS) * 1.0,
    }
    sizes = {"a": 5, "b": 50, "c": 500}
    words = {name: np.char.add(name, random.integers(0, size, ROWS).astype(str)) for name, size in sizes.items()}
    digit = random.integers(0, 10, IMAGES)
    pixels = np.random.default_rng(9).random((10, 784))[digit] + random.normal(size=(IMAGES, 784))
    images = {f"p{j}": pixels[:, j] for j in range(784)} | {"digit": digit + 1.0}
    measures = {name: np.where(random.random(ROWS) < 0.1, np.nan, cohort[name]) for name in ("x2", "x3", "x4")}
    visits = words | measures | {name: cohort[name] for name in ("x1", "y")}
    genes = {f"g{j}": column for j, column in enumerate(random.normal(size=(GENES, SAMPLES)))}
    topics = {"topic": random.integers(1, 5, DOCUMENTS) * 1.0}
    found = {"cohort": cohort, "words": words, "images": images, "visits": visits, "genes": genes, "topics": topics}
    return {name: pl.DataFrame(columns, nan_to_null=True) for name, columns in found.items()}


@functools.cache
def counts(site: int, divisor: int = 1) -> sparse.csr_array:
    """How often each of a site's documents has each term. A document has 50. Fewer documents have fewer terms too, or
    the sites would refuse those as rare."""
    shape = DOCUMENTS // divisor, TERMS // divisor
    terms = np.random.default_rng(site).integers(0, shape[1], 50 * shape[0])
    return sparse.csr_array((np.ones(len(terms)), (np.arange(len(terms)) // 50, terms)), shape)


def pooled(name: str) -> pl.DataFrame:
    return pl.concat([tables(site)[name] for site in range(SITES)], rechunk=True)


def pooled_counts() -> sparse.csr_array:
    return sparse.vstack([counts(site) for site in range(SITES)], format="csr")


def site_folders(divisor: int = 1) -> list[Path]:
    """A folder for each site, with one in `divisor` of the rows, or of the genes. The first call writes them."""
    folders = [CACHE / "everyday" / f"site{site}-by{divisor}" for site in range(SITES)]
    for site, folder in enumerate(folders):
        if (folder / "done").exists():
            continue
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in tables(site).items():
            part = table[:, : GENES // divisor] if name == "genes" else table.head(table.height // divisor)
            part.write_parquet(folder / f"{name}.parquet")
        io.mmwrite(folder / "counts.mtx", counts(site, divisor), precision=2)
        (folder / "done").touch()
    return folders
