"""The methods of a table that fit a model to it. docs/reference/library.md has the meaning of each option."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict, Unpack

import pandas as pd

from fedra import graph, typed_json
from fedra.column import Column
from fedra.graph import Node
from fedra.layers import Layer, TrainingOptions
from fedra.lazy import Lazy, Value, function
from fedra.models import SEED, BoostedTrees, Network, Regression
from fedra.survival import LogRankTest, SurvivalCurves

Family = Literal["gaussian", "binomial", "multinomial"]


class RegressionOptions(TypedDict, total=False):
    family: str
    link: str
    reference: Mapping[str, object]
    weights: str
    robust: bool
    cluster: str
    ties: Literal["efron", "breslow"]
    reml: bool
    level: float


class TreeOptions(TypedDict, total=False):
    family: Family
    trees: int
    depth: int
    rate: float
    min_leaf: int
    bins: int
    weights: str
    class_weights: Literal["none", "balanced"] | Sequence[float]
    validation: float | TableModels
    patience: int


def _regression(formula: str, data: Node, options: RegressionOptions) -> Regression:
    return Regression(graph.results(function("regression", formula, data=data, **options), "summary", "fit")[1])


class Imputations:
    """Several completed copies of a table, at the sites."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def regression(self, formula: str, **options: Unpack[RegressionOptions]) -> Regression:
        """Fits each copy, and pools the fits by Rubin's rules."""
        return _regression(formula, self._node, options)


class TableModels(Lazy[pd.DataFrame]):
    """A formula is R's, as a string: `"died ~ arm * sex + ns(age, 3)"`."""

    def regression(self, formula: str, **options: Unpack[RegressionOptions]) -> Regression:
        """A generalised linear model; with `(1 | site)` a mixed one, and with `Surv(time, event)` on the left Cox's."""
        return _regression(formula, self._node, options)

    def kaplan_meier(
        self,
        formula: str,
        times: Sequence[float] | None = None,
        *,
        interval: Literal["log", "log-log"] | None = None,
        level: float | None = None,
    ) -> SurvivalCurves:
        wanted = None if times is None else list(times)
        return SurvivalCurves.of_call(
            function("kaplanMeier", formula, data=self, times=wanted, interval=interval, level=level)
        )

    def log_rank_test(self, formula: str) -> LogRankTest:
        return LogRankTest.of_call(function("logRankTest", formula, data=self))

    def boosted_trees(
        self, formula: str, *, penalty: float | None = None, seed: int = SEED, **options: Unpack[TreeOptions]
    ) -> BoostedTrees:
        """`penalty` is the library's `lambda`."""
        stated = {**options, "lambda": penalty, "seed": seed}
        return BoostedTrees(graph.statement(function("boostedTrees", formula, data=self, **stated), "trees"))

    def neural_network(
        self,
        formula: str,
        layers: Sequence[Layer],
        *,
        family: Family | None = None,
        weights: str | None = None,
        validation: float | TableModels | None = None,
        seed: int = SEED,
        **options: Unpack[TrainingOptions],
    ) -> Network:
        """The fit keeps how it encodes the table. A PyTorch module takes plain numbers, so a `Matrix` trains that."""
        if not isinstance(layers, list | tuple):
            raise TypeError("a formula takes a list of `fedra.layers`; train a PyTorch module on `to_matrix()`")
        stated = {"family": family, "weights": weights, "validation": validation, **options, "seed": seed}
        node = function("neuralNetwork", formula, data=self, layers=Layer.listed(layers), **stated)
        return Network(graph.statement(node, "network"))

    def propensity_weights(
        self, formula: str, *, estimand: Literal["ATE", "ATT", "ATO"] | None = None, stabilised: bool | None = None
    ) -> tuple[Column, Lazy[pd.DataFrame]]:
        """A weight for each row, which stays at its site, and the table of how alike those make the arms."""
        node = function("propensityWeights", formula, data=self, estimand=estimand, stabilised=stabilised)
        weights, balance = graph.results(node, "weights", "balance")
        return Column(weights), Value(balance, typed_json.to_frame)

    def impute(
        self,
        columns: Sequence[str],
        m: int = 5,
        *,
        iterations: int | None = None,
        factors: Sequence[str] | None = None,
        seed: int = SEED,
    ) -> Imputations:
        """Multiple imputation of these columns from each other, by chained equations."""
        codes = None if factors is None else list(factors)
        node = function("mice", self, m=m, iterations=iterations, columns=list(columns), factors=codes, seed=seed)
        return Imputations(graph.statement(node, "imputed"))
