"""Made-up people at three sites, and the practice federation with its real daemons."""

import os

import matplotlib
import numpy as np
import pandas as pd
import pytest
from support import BINARY, Practice

import fedra

matplotlib.use("agg")
os.environ["FEDRA_BINARY"] = str(BINARY)
os.environ["PATH"] = f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}"
os.environ.pop("FEDRA_CONFIG", None)


@pytest.fixture(scope="session")
def people():
    random, rows = np.random.default_rng(3), 900
    age = random.integers(30, 90, rows)
    dose = random.normal(size=rows).round(1)
    return pd.DataFrame(
        {
            "id": [f"p{number}" for number in range(rows)],
            "age": age,
            "dose": np.where(random.random(rows) < 0.1, np.nan, dose),
            "arm": random.choice(["drug", "placebo"], rows),
            "ward": np.where(random.random(rows) < 0.1, None, random.choice(["A", "B", "C"], rows)),
            "smoker": random.random(rows) < 0.4,
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, rows), unit="D"),
            "cost": (100 + age + 10 * dose + random.normal(0, 20, rows)).round(1),
            "died": (random.random(rows) < 1 / (1 + np.exp((60 - age) / 10))).astype(int),
            "years": random.integers(1, 5, rows),
        }
    )


@pytest.fixture(scope="session")
def visits(people):
    random = np.random.default_rng(4)
    ids = np.sort(random.integers(0, len(people), 2000))
    values = {"day": random.permutation(len(ids)), "value, mg": random.normal(5, 1, len(ids)).round(2)}
    return pd.DataFrame({"id": people["id"][ids].to_numpy(), **values}, index=ids)


@pytest.fixture(scope="session")
def folder(tmp_path_factory, people, visits):
    sites = tmp_path_factory.mktemp("sites")
    for name, (start, end) in {"east": (0, 250), "north": (250, 650), "west": (650, 900)}.items():
        (sites / name).mkdir()
        people.loc[start : end - 1].to_csv(sites / name / "people.csv", index=False)
        visits.loc[start : end - 1].to_csv(sites / name / "visits.csv", index=False)
    return sites


@pytest.fixture
def sites(folder):
    """Sites on the default policy."""
    return fedra.simulate(folder)


@pytest.fixture
def open_sites(folder):
    """Sites that release rows, so that a test can see every cell."""
    return fedra.simulate(folder, release="rows")


@pytest.fixture
def practice(tmp_path):
    with Practice.running(tmp_path / "practice") as running:
        yield running
