"""Models of a matrix of plain numbers. As in numpy and PyTorch, their labels count from 0."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import pandas as pd

from fedra import graph, typed_json
from fedra.arithmetic import Arithmetic
from fedra.graph import Node
from fedra.layers import Layer
from fedra.lazy import function, input_list
from fedra.matrix import Matrix
from fedra.models import Evaluation, TrainedNetwork
from fedra.record import Record
from fedra.typed_json import Entry

if TYPE_CHECKING:
    import torch

Module = TypeVar("Module", bound="torch.nn.Sequential")


class Clusters(Record):
    _results = ("centres",)
    labels: Matrix
    """Each row's cluster, which stays at its site."""

    @staticmethod
    def of(X: Matrix, k: int, runs: int | None, seed: int) -> Clusters:
        centres, labels = graph.results(function("kmeans", X, k=k, runs=runs, seed=seed), "centres", "labels")
        clusters = Clusters(function("list", centres=centres))
        clusters.labels = Matrix(labels, 1) - 1
        return clusters

    @property
    def centres(self) -> pd.DataFrame:
        return self._frame("centres")


class Components(Record):
    _results = ("components",)
    scores: Matrix
    """Each row's place along the components, which stays at its site."""

    @staticmethod
    def of(X: Matrix, k: int, center: bool, scale: bool) -> Components:
        scores, components = graph.results(function("pca", X, K=k, center=center, scale=scale), "scores", "components")
        result = Components(function("list", components=components))
        result.scores = Matrix(scores)
        return result

    @property
    def components(self) -> pd.DataFrame:
        """A row for each of the matrix's columns, and a column for each component."""
        return self._frame("components")


class MatrixNetwork(TrainedNetwork):
    def __init__(self, node: Node, family: str) -> None:
        super().__init__(node)
        self._has_labels = family == "multinomial"

    @staticmethod
    def train(
        X: Matrix,
        y: Arithmetic[Any],
        model: Sequence[Layer] | torch.nn.Sequential,
        family: str,
        image: tuple[int, int, int] | None,
        validation: float | tuple[Matrix, Arithmetic[Any]] | None,
        options: Mapping[str, object],
    ) -> MatrixNetwork:
        def outcome(labels: Arithmetic[Any]) -> Arithmetic[Any]:
            return labels._map("add", 1) if family == "multinomial" else labels

        start = None
        if isinstance(model, list | tuple):
            layers = list(model)
        else:
            from fedra.pytorch import Translation

            translation = Translation(model, family, image)
            layers, image = translation.layers, translation.image
            start = graph.statement(input_list("start", translation.weights()), "start")
            options = {"precision": translation.precision, **options}
        held_out = (validation[0], outcome(validation[1])) if isinstance(validation, tuple) else validation
        stated = {"family": family, "image": image, "validation": held_out, **options, "start": start}
        node = function("neuralNetwork", X, outcome(y), Layer.listed(layers), **stated)
        return MatrixNetwork(graph.statement(node, "network"), family)

    def predict(self, X: Matrix, type: Literal["response", "link", "class"] = "response") -> Matrix:
        """For each row its means or chances, the scores behind those, or as a vector its likeliest class."""
        node = graph.statement(self._predicted(X, type), "predicted")
        if type != "class":
            return Matrix(node)
        return Matrix(node, 1)._map("subtract", 1) if self._has_labels else Matrix(node, 1)

    def evaluate(self, X: Matrix, y: Arithmetic[Any], *, threshold: float | None = None) -> Evaluation:
        labels = y._map("add", 1) if self._has_labels else y
        call = function("evaluate", labels, self.predict(X), threshold=threshold)
        return (_EvaluationFromZero if self._has_labels else Evaluation).of_call(call)

    def load_into(self, module: Module) -> Module:
        """Gives the trained weights to a PyTorch module that has the layers which were trained."""
        from fedra.pytorch import load

        def arrays(name: str) -> list[typed_json.Array]:
            entries: list[Entry] = typed_json.member(self._computed(), name)["entries"]
            return [typed_json.to_array(entry) for entry in entries]

        load(module, self["layers"], self["family"], arrays("parameters"), arrays("statistics"))
        return module


class _EvaluationFromZero(Evaluation):
    @property
    def confusion(self) -> pd.DataFrame:
        return super().confusion.rename(index=lambda label: int(label) - 1, columns=lambda label: int(label) - 1)
