"""Matrices give what numpy gives on the pooled rows, in the same shapes."""

import operator
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fedra

COLUMNS = ["age", "cost", "years"]
W = np.array([[1, -2.5], [0.1, 1e-7], [3, 1e22]])
WIDE = np.random.default_rng(1).normal(size=(3, 40))

AGGREGATES = {
    "least squares": lambda X: np.linalg.solve(X[:, ::1][:, [0, 2]].T @ X[:, [0, 2]], X[:, 1] @ X[:, [0, 2]]),
    "standard scores": lambda X: (((X - X.mean(axis=0)) / X.std(axis=0)) ** 3).sum(axis=0),
    "deviations": lambda X: np.hstack([X.std(0, ddof=1), np.var(X, axis=0), X.var(axis=1).mean() * np.ones(1)]),
    "of those present": lambda X: np.nanstd(np.where(X > 2, X, np.nan), axis=0),
    "all cells": lambda X: X.std() + np.mean(X) - X.max() + X[:, -1] @ X[:, -2],
    "shares": lambda X: (X / X.sum(axis=1, keepdims=True)).mean(axis=-2, keepdims=True),
    "a new axis": lambda X: (X * X[:, 0][:, None]).sum(axis=0),
    "local operands": lambda X: (X @ W).mean(axis=0) + [1, 2] - np.array([1.0, 2, 3]) @ (X.T @ X) @ W,
    "a large operand": lambda X: np.tanh(X @ WIDE / 100).sum(axis=0),
    "a mask": lambda X: X[X[:, 0] > 60][:, 1:].mean(axis=0),
    "a mask of columns": lambda X: X[:, np.array([True, False, True])].sum(0) + X[:, X.mean(axis=0) < 100].sum(0),
    "stacked": lambda X: np.column_stack([X[:, :-1], X[:, 0] ** 2]).T @ np.where(X > 50, X, 0),
    "rows of results": lambda X: np.vstack([X.min(axis=0), X.max(axis=0), [0, 0, 1]])[-2:, 1],
    "one cell": lambda X: np.linalg.inv(X.T @ X)[0, -1] * X.shape[0] + np.trace(X.T @ X),
    "one row": lambda X: (X.T @ X)[1] - (X.T @ X)[1, :2].sum(),
}


def test_aggregates(sites, people):
    X = sites.matrix("people", COLUMNS)
    results = sites.study(**{name: of(X) for name, of in AGGREGATES.items()}).run()
    for name, of in AGGREGATES.items():
        expected = of(people[COLUMNS].to_numpy(dtype=float))
        assert np.shape(results[name]) == np.shape(expected), name
        assert_allclose(results[name], expected, rtol=1e-9, err_msg=name)


def random_expression(draw, depth):
    """A function of a square matrix, in which a vector taken the wrong way round would still fit."""
    if depth == 0:
        constant = draw.choice([-2, 0.5, 3])
        return draw.choice(
            [lambda S: S, lambda S: S.T, lambda S: S[0], lambda S: S[:, 1], lambda S: S[2, 0] * constant]
        )
    left, right, constant = random_expression(draw, depth - 1), random_expression(draw, depth - 1), draw.choice([-2, 3])
    combine = draw.choice([operator.add, operator.sub, operator.mul, operator.truediv, operator.matmul, np.minimum])
    finish = draw.choice(
        [
            lambda value: value,
            lambda value: -value,
            lambda value: constant - value,
            lambda value: (-value) ** 2,
            lambda value: value.mean(axis=0) if value.ndim else value,
            lambda value: value.sum(axis=-1) if value.ndim else value,
        ]
    )

    def expression(S):
        a, b = left(S), right(S)
        return finish(a * b if combine is operator.matmul and 0 in (a.ndim, b.ndim) else combine(a, b))

    return expression


def test_random_expressions(sites, people):
    def square(X):
        return X.T @ np.sqrt(X) / 1e5

    draw = random.Random(2)
    expressions = [random_expression(draw, 3) for _ in range(150)]
    lazy, pooled = square(sites.matrix("people", COLUMNS)), square(people[COLUMNS].to_numpy(dtype=float))
    results = sites.study(**{f"e{at}": of(lazy) for at, of in enumerate(expressions)}).run()
    with np.errstate(all="ignore"):
        for found, of in zip(results.outputs.values(), expressions, strict=True):
            assert np.shape(found) == np.shape(of(pooled))
            # DML has no negative zero, so a quotient by one may have the other sign.
            if np.isfinite(of(pooled)).all():
                assert_allclose(found, of(pooled), rtol=1e-7, atol=1e-12, err_msg=of(lazy).script)


def test_results_keep_their_names(sites, people):
    X = sites.table("people")[COLUMNS].to_matrix()
    results = sites.study(means=X.mean(axis=0).to_pandas(), cost=X[:, "cost"].sum(), pca=X.pca(2)).run()
    assert results["means"].to_dict() == pytest.approx(people[COLUMNS].mean().to_dict())
    assert results["cost"] == pytest.approx(people["cost"].sum())
    directions = np.linalg.eigh(people[COLUMNS].cov())[1][:, :0:-1]
    assert list(results["pca"].components.index) == COLUMNS
    assert_allclose(abs(results["pca"].components), abs(directions), atol=1e-9)


def test_clusters_count_from_zero(sites, people):
    X = sites.matrix("people", ["age", "cost"])
    clusters = X.kmeans(2)
    results = sites.study(clusters=clusters, first=X[clusters.labels == 0].mean(axis=0)).run()
    assert_allclose(results["first"], clusters.centres.iloc[0])


def test_any_function_can_be_called(sites, people):
    X = sites.matrix("people", COLUMNS)
    values, _ = fedra.call("eigen", X.T @ X, returns=[fedra.Matrix, fedra.Matrix])
    pooled = people[COLUMNS].to_numpy(dtype=float)
    assert_allclose(values.compute()[:, 0], np.linalg.eigvalsh(pooled.T @ pooled))


def test_what_numpy_would_do_otherwise_is_refused(sites, people):
    X = sites.matrix("people", COLUMNS)
    for key in [np.s_[::2], np.s_[:0], np.s_[[0, 1], [0, 1]], np.s_[0, 0, 0], X > 1, 1.5]:
        with pytest.raises(IndexError):
            X[key]
    for misuse in [np.expm1, np.sort, lambda X: X + people["age"], lambda X: people["age"] + X, lambda X: X == None]:
        with pytest.raises(TypeError):
            misuse(X)
    for wrong in [(X - X.sum(axis=1)).sum(), X[:, 2:1].sum()]:
        with pytest.raises(fedra.ScriptError):
            wrong.compute()
