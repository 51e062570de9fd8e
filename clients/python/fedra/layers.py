"""The layers of a neural network. docs/reference/neural-networks.md describes them, and the options of the training."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

from fedra import graph
from fedra.graph import Node
from fedra.lazy import function

Activation = Literal["relu", "tanh", "sigmoid"]


class TrainingOptions(TypedDict, total=False):
    rounds: int
    epochs: float
    batch_size: int
    optimiser: Literal["sgd", "adam"]
    rate: float
    momentum: float
    decay: float
    proximal: float
    aggregation: Literal["average", "adam"]
    server_rate: float
    class_weights: Literal["none", "balanced"] | Sequence[float]
    patience: int
    precision: Literal["single", "double"]


@dataclass(frozen=True)
class Layer:
    _node: Node
    settings: Mapping[str, object]
    """Those that the shapes of its weights do not tell, under the names that a fit has for them."""

    @staticmethod
    def listed(layers: Sequence[Layer]) -> Node:
        if not all(isinstance(layer, Layer) for layer in layers):
            raise TypeError("the layers come from `fedra.layers`, as in `[layers.dense(8, 'relu'), layers.dense(1)]`")
        return graph.statement(function("list", *(layer._node for layer in layers)), "layers")


def dense(units: int, activation: Activation | None = None, *, bias: bool = True) -> Layer:
    node = function("denseLayer", units, activation=activation, bias=None if bias else False)
    return Layer(node, {"kind": "dense", "activation": activation})


def convolution(
    filters: int,
    size: int = 3,
    activation: Activation | None = None,
    *,
    stride: int = 1,
    padding: int = 0,
    bias: bool = True,
) -> Layer:
    stated = {"stride": None if stride == 1 else stride, "padding": padding or None, "bias": None if bias else False}
    node = function("convolutionLayer", filters, size, activation=activation, **stated)
    return Layer(node, {"kind": "convolution", "activation": activation, "stride": stride, "padding": padding})


def pooling(
    size: int = 2, type: Literal["max", "mean"] = "max", *, stride: int | None = None, padding: int = 0
) -> Layer:
    """With no `stride` the windows lie side by side."""
    node = function("poolingLayer", size, type, stride=None if stride == size else stride, padding=padding or None)
    return Layer(node, {"kind": f"{type} pooling", "size": size, "stride": stride or size, "padding": padding})


def dropout(rate: float) -> Layer:
    return Layer(function("dropoutLayer", rate), {"kind": "dropout"})


def activation(name: Activation) -> Layer:
    return Layer(function("activationLayer", name), {"kind": "activation", "activation": name})


def embedding(size: int, vocabulary: int | None = None) -> Layer:
    """It comes first, and takes a formula's factors, or a matrix's codes from 1 to `vocabulary` with 0 for padding."""
    return Layer(function("embeddingLayer", size, vocabulary=vocabulary), {"kind": "embedding"})


def batch_norm(activation: Activation | None = None) -> Layer:
    node = function("batchNormLayer", activation=activation)
    return Layer(node, {"kind": "batch normalisation", "activation": activation})


def layer_norm(activation: Activation | None = None) -> Layer:
    node = function("layerNormLayer", activation=activation)
    return Layer(node, {"kind": "layer normalisation", "activation": activation})
