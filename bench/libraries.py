"""Each everyday call in the fastest library for the pooled data, and the answer that fedra's must agree with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch
from inputs import SITES
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from tables import FEATURES, pooled, pooled_counts
from torch import nn

BATCH = 64


@dataclass(frozen=True)
class Rival:
    library: str
    # What is timed, with the data already in memory.
    call: Callable[[], Any]
    # The numbers that fedra should give, from the call's result and from fedra's own.
    expected: Callable[[Any, np.ndarray], Any] = lambda result, _: result
    # How far they may differ, as a part of the largest of them.
    tolerance: float = 1e-9


def features() -> pl.DataFrame:
    return pooled("cohort")[:, :FEATURES]


def feature_rows() -> np.ndarray:
    return np.ascontiguousarray(features().to_numpy())


def describe() -> Rival:
    table = features()

    def expected(found: pl.DataFrame, _: np.ndarray) -> np.ndarray:
        rows = dict(zip(found["statistic"], found.drop("statistic").to_numpy()))
        # Polars' own median is the mean of the two middle values, and that of its `describe` is one of them.
        rows["50%"] = table.median().to_numpy()[0]
        return np.column_stack([rows[name] for name in ("count", "null_count", "mean", "std", "25%", "50%", "75%")])

    # The two take neighbouring ranks for a quartile. The counts set the scale, so this is a ten-thousandth of a deviation.
    return Rival("Polars", table.describe, expected, 1e-4 / table.height)


def wide() -> Rival:
    x = pooled("genes").to_numpy()

    def summary() -> np.ndarray:
        missing, (lower, upper) = np.isnan(x).sum(0), np.quantile(x, (0.25, 0.75), axis=0, method="inverted_cdf")
        return np.column_stack([len(x) - missing, missing, x.mean(0), x.std(0, ddof=1), lower, np.median(x, 0), upper])

    # Polars' `describe` is far slower on so many columns.
    return Rival("numpy", summary)


def groups() -> Rival:
    table, x = pooled("cohort"), pl.col("x1")
    return Rival(
        "Polars",
        lambda: table.group_by("ward").agg(mean=x.mean(), variance=x.var()),
        lambda found, _: found.sort("ward").drop("ward").to_numpy().T,
    )


def filtered() -> Rival:
    table = features()
    return Rival("Polars", lambda: table.filter(pl.col("x1") > 0).mean())


def encode() -> Rival:
    table = pooled("words")
    return Rival("Polars", lambda: table.to_dummies().sum(), lambda found, _: found[:, sorted(found.columns)])


def glm() -> Rival:
    x, y = feature_rows(), pooled("cohort")["y"].to_numpy()
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    return Rival("scikit-learn", lambda: model.fit(x, y), lambda fit, _: np.append(fit.coef_, fit.intercept_), 1e-6)


def multinomial() -> Rival:
    def expected(fit: LogisticRegression, _: np.ndarray) -> np.ndarray:
        weights = np.column_stack([fit.coef_, fit.intercept_])
        return (weights[:-1] - weights[-1]).T

    x, y = feature_rows(), pooled("cohort")["class"].to_numpy()
    return Rival("scikit-learn", lambda: LogisticRegression(tol=1e-6).fit(x, y), expected, 1e-3)


def pca() -> Rival:
    x = feature_rows()
    return Rival("scikit-learn", lambda: PCA(5).fit_transform(x).std(0), tolerance=1e-5)


def clusters() -> Rival:
    x, model = feature_rows(), KMeans(8, n_init=1, max_iter=20, tol=0, random_state=1)
    return Rival("scikit-learn", lambda: model.fit(x), lambda fit, _: fit.inertia_, 0.01)


def network(make: Callable[[], nn.Sequential]) -> Rival:
    table = pooled("images")
    x = torch.tensor(table.drop("digit").to_numpy(order="c"), dtype=torch.float32)
    y = torch.tensor(table["digit"].to_numpy() - 1).long()

    def train(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> None:
        step = torch.optim.SGD(model.parameters(), lr=0.01)
        for start in range(0, len(x), BATCH):
            step.zero_grad()
            nn.functional.cross_entropy(model(x[start : start + BATCH]), y[start : start + BATCH]).backward()
            step.step()

    def expected(_: None, ours: np.ndarray) -> np.ndarray:
        """fedra's first weights, and the mean of what PyTorch makes of them on each site's rows."""
        first, trained = ours[: len(ours) // 2], []
        for own_x, own_y in zip(x.chunk(SITES), y.chunk(SITES)):
            model = make()
            # A dense layer's weights have a column for each unit in DML, and a row in PyTorch.
            views = [part.data.T if part.dim() == 2 else part.data for part in model.parameters()]
            for view, cells in zip(views, torch.tensor(first).split([view.numel() for view in views])):
                view.copy_(cells.reshape(view.shape))
            train(model, own_x, own_y)
            trained.append(torch.cat([view.flatten() for view in views]).numpy())
        return np.append(first, np.mean(trained, axis=0))

    return Rival("PyTorch", lambda: train(make(), x, y), expected, 2e-3)


def mlp() -> Rival:
    return network(lambda: nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)))


def cnn() -> Rival:
    def stage(channels: int, filters: int) -> list[nn.Module]:
        return [nn.Conv2d(channels, filters, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]

    def make() -> nn.Sequential:
        return nn.Sequential(
            nn.Unflatten(1, (1, 28, 28)), *stage(1, 16), *stage(16, 32), nn.Flatten(), nn.Linear(1568, 10)
        )

    return network(make)


def impute() -> Rival:
    x, model = pooled("genes").to_numpy(), SimpleImputer(strategy="median")
    return Rival("scikit-learn", lambda: model.fit_transform(x).sum(), lambda *_: model.statistics_)


def percentile() -> Rival:
    table = features()
    return Rival("Polars", lambda: pl.concat([table.quantile(share, "linear") for share in (0.1, 0.9)]))


def correlation() -> Rival:
    x = feature_rows()
    return Rival("numpy", lambda: np.corrcoef(x, rowvar=False))


def crosstab() -> Rival:
    table = pooled("visits")
    return Rival("Polars", lambda: table.group_by("a", "c").len(), lambda found, _: found.sort("a", "c")["len"])


def subgroup() -> Rival:
    table = pooled("visits")
    return Rival("Polars", lambda: table.filter(pl.col("a") == "a1")["x2"].mean())


def summary() -> Rival:
    table = pooled("visits")
    return Rival("Polars", lambda: table.group_by("b").agg(pl.mean("x1"), pl.std("x2")).sort("b").drop("b"))


def formula() -> Rival:
    table = pooled("visits")

    def fit() -> np.ndarray:
        rows = table.select("y", "x1", "x2", "a", "b").drop_nulls()
        x = rows.drop("y").to_dummies(["a", "b"], drop_first=True).to_numpy(order="c")
        return LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8).fit(x, rows["y"]).coef_[0, :2]

    return Rival("scikit-learn", fit, tolerance=1e-6)


def bayes() -> Rival:
    x, y = pooled_counts(), pooled("topics")["topic"].to_numpy()
    return Rival("scikit-learn", lambda: MultinomialNB().fit(x, y), lambda fit, _: np.exp(fit.feature_log_prob_))


def tfidf() -> Rival:
    x = pooled_counts()

    def means() -> np.ndarray:
        weights = x.data * np.log(x.shape[0] / np.bincount(x.indices))[x.indices]
        lengths = np.sqrt(np.add.reduceat(weights**2, x.indptr[:-1]))
        return sparse.csr_array((weights, x.indices, x.indptr), x.shape).T @ (1 / lengths) / x.shape[0]

    return Rival("scipy", means)


COMMON = {"describe": describe, "clusters": clusters, "filter": filtered, "groups": groups, "encode": encode}
COMMON |= {"cnn": cnn, "mlp": mlp, "multinomial": multinomial, "glm": glm, "pca": pca}
OTHERS = {
    call.__name__: call
    for call in (wide, impute, percentile, correlation, crosstab, subgroup, summary, formula, bayes, tfidf)
}
