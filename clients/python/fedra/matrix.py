"""A matrix or vector whose rows lie at the sites, with numpy's operators and shapes."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import pandas as pd

from fedra import graph, typed_json
from fedra.arithmetic import NUMPY_FUNCTIONS, Arithmetic, Scalar, as_operand, dimensions
from fedra.graph import Node
from fedra.layers import Layer, TrainingOptions
from fedra.lazy import Lazy, Value, function, to_node
from fedra.typed_json import Array, Entry

if TYPE_CHECKING:
    import torch

    from fedra.matrix_models import Clusters, Components, MatrixNetwork

# For each reduction, DML's function over all cells, and the ending of those over each column or row.
_REDUCTIONS = {
    "sum": "Sums",
    "mean": "Means",
    "var": "Vars",
    "sd": "Sds",
    "min": "Mins",
    "max": "Maxs",
    "prod": "Prods",
}


class Matrix(Arithmetic[Array]):
    """It has two dimensions or, as a vector, one. Positions count from 0, and columns may also go by name."""

    _rank = 2

    def __init__(self, node: Node, ndim: int = 2) -> None:
        super().__init__(node)
        self.ndim = ndim

    def _like(self, node: Node, ndim: int) -> Matrix:
        return Matrix(node, ndim)

    def _decode(self, entry: Entry) -> Array:
        array = typed_json.to_array(entry)
        return array if self.ndim == 2 else array.reshape(array.size)

    def to_pandas(self) -> Lazy[Any]:
        """The same result as a DataFrame or Series, with the names that its rows and columns have."""

        def decode(entry: Entry) -> pd.DataFrame | pd.Series[Any]:
            frame = typed_json.to_frame(entry)
            return frame if self.ndim == 2 else frame.iloc[:, 0].rename(None)

        return Value(self._node, decode)

    @property
    def shape(self) -> tuple[Scalar, ...]:
        return tuple(Scalar(function(name, self)) for name in ("nrow", "ncol")[: self.ndim])

    @property
    def T(self) -> Matrix:
        return Matrix(graph.transposed(self._node)) if self.ndim == 2 else self

    def __matmul__(self, other: object) -> Any:
        return matmul(self, other)

    def __rmatmul__(self, other: object) -> Any:
        return matmul(other, self)

    def __getitem__(self, key: object) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if self.ndim == 1 and len(keys) == 2 and any(own is None for own in keys):
            column = self[keys[1] if keys[0] is None else keys[0]]
            if isinstance(column, Matrix):
                return Matrix(graph.transposed(column._node) if keys[0] is None else column._node)
        if not 1 <= len(keys) <= self.ndim:
            raise IndexError(f"this has {self.ndim} dimensions, and the index has {len(keys)}")
        rows, columns = (*keys, slice(None))[:2]
        if sum(_is_several(own) for own in keys) > 1:
            raise IndexError("pick rows and columns in two steps, as in `X[rows][:, columns]`")
        picks = self._pick(rows, "nrow"), self._pick(columns, "ncol")
        node = self._node if picks == (None, None) else graph.index(self._node, *picks)
        one_row, one_column = _is_single(rows), self.ndim == 1 or _is_single(columns)
        if one_row and one_column:
            return Scalar(function("as.scalar", node))
        return Matrix(graph.transposed(node) if one_row else node, 1 if one_row or one_column else 2)

    def _pick(self, key: object, size_function: str) -> Node | None:
        def position(at: int) -> Node:
            """From 0 or from the end, to DML's from 1."""
            if at >= 0:
                return to_node(at + 1)
            size = function(size_function, self)
            return size if at == -1 else graph.binary(size, "-", to_node(-at - 1))

        if isinstance(key, slice) and key.step in (None, 1):
            if key.start is None and key.stop is None:
                return None
            if key.stop == 0:
                raise IndexError("this slice is empty")
            return graph.span(position(key.start or 0), position(-1 if key.stop is None else key.stop - 1))
        if isinstance(key, str):
            return to_node(key)
        if isinstance(key, numbers.Integral) and _is_single(key):
            return position(int(key))
        is_mask = isinstance(key, list | np.ndarray) and np.asarray(key).dtype == bool and np.ndim(key) == 1
        if is_mask or isinstance(key, Arithmetic) and key.ndim == 1:
            mask = graph.binary(to_node(np.asarray(key)), "==", to_node(1)) if is_mask else to_node(key)
            return mask if size_function == "nrow" else graph.transposed(mask)
        if isinstance(key, list | np.ndarray) and all(_is_single(own) for own in key):
            return function("list", *(self._pick(own, size_function) for own in key))
        raise IndexError("an index is a position, a name, a list of those, a slice with no step, or a condition")

    def sum(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return reduce("sum", self, axis, keepdims=keepdims)

    def prod(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return reduce("prod", self, axis, keepdims=keepdims)

    def mean(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return reduce("mean", self, axis, keepdims=keepdims)

    def min(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return reduce("min", self, axis, keepdims=keepdims)

    def max(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return reduce("max", self, axis, keepdims=keepdims)

    def var(self, axis: int | None = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
        return variance(self, axis, ddof=ddof, keepdims=keepdims)

    def std(self, axis: int | None = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
        return deviation(self, axis, ddof=ddof, keepdims=keepdims)

    def kmeans(self, k: int, *, runs: int | None = None, seed: int = 1) -> Clusters:
        from fedra.matrix_models import Clusters

        return Clusters.of(self, k, runs, seed)

    def pca(self, k: int = 2, *, center: bool = True, scale: bool = False) -> Components:
        from fedra.matrix_models import Components

        return Components.of(self, k, center, scale)

    def neural_network(
        self,
        y: Arithmetic[Any],
        model: Sequence[Layer] | torch.nn.Sequential,
        *,
        family: Literal["gaussian", "binomial", "multinomial"],
        image: tuple[int, int, int] | None = None,
        validation: float | tuple[Matrix, Arithmetic[Any]] | None = None,
        seed: int = 1,
        **options: Unpack[TrainingOptions],
    ) -> MatrixNetwork:
        """Trains layers, or a PyTorch module from its present weights, on these features as they are.

        For "multinomial", `y` has labels from 0. With `image=(channels, height, width)` each row is an image.
        """
        from fedra.matrix_models import MatrixNetwork

        return MatrixNetwork.train(self, y, model, family, image, validation, {**options, "seed": seed})


def _is_single(key: object) -> bool:
    return isinstance(key, str | numbers.Integral) and not isinstance(key, bool)


def _is_several(key: object) -> bool:
    return isinstance(key, list | np.ndarray | Arithmetic)


def matmul(left: object, right: object) -> Matrix | Scalar:
    left, right = as_operand(left), as_operand(right)
    first, second = to_node(left), to_node(right)
    match dimensions(left), dimensions(right):
        case (2, 1 | 2 as ndim):
            return Matrix(graph.binary(first, "%*%", second), ndim)
        case (1, 2):
            return Matrix(graph.binary(graph.transposed(second), "%*%", first), 1)
        case (1, 1):
            return Scalar(function("as.scalar", graph.binary(graph.transposed(first), "%*%", second)))
    raise ValueError("`@` takes vectors and matrices; a scalar is multiplied with `*`")


def _checked_axis(value: Arithmetic[Any], axis: int | None) -> int | None:
    """0 for down the columns, 1 for along the rows, and None for all cells."""
    if axis is not None and not -value.ndim <= axis < value.ndim:
        raise np.exceptions.AxisError(axis, value.ndim)
    return None if axis is None or value.ndim < 2 else axis % 2


def reduce(
    name: str, value: Arithmetic[Any], axis: int | None = None, *, keepdims: bool = False, skipna: bool = False
) -> Any:
    axis, skipna = _checked_axis(value, axis), skipna or value._skips_missing
    if axis is None:
        node = function(name, value, na_rm=skipna or None)
        return Matrix(function("as.matrix", node), value.ndim) if keepdims and value.ndim else Scalar(node)
    node = function(("col", "row")[axis] + _REDUCTIONS[name], value, na_rm=skipna or None)
    return Matrix(node) if keepdims else Matrix(node if axis else graph.transposed(node), 1)


def variance(
    value: Arithmetic[Any], axis: int | None = None, *, ddof: int = 0, keepdims: bool = False, skipna: bool = False
) -> Any:
    sample = reduce("var", value, axis, keepdims=keepdims, skipna=skipna)
    if ddof == 1:
        return sample
    if skipna or value._skips_missing:
        count = reduce("sum", ~value._map("isnan"), axis, keepdims=keepdims)
    else:
        over = _checked_axis(value, axis)
        count = Scalar(function("length" if over is None else ("nrow", "ncol")[over], value))
    return sample * ((count - 1) / (count - ddof if ddof else count))


def deviation(value: Arithmetic[Any], axis: int | None = None, *, ddof: int = 0, **options: bool) -> Any:
    if ddof == 1:
        return reduce("sd", value, axis, **options)
    return np.sqrt(variance(value, axis, ddof=ddof, **options))


def _stacked(name: str, given: Sequence[object], turns_vectors: bool = False) -> Matrix:
    values = [as_operand(value) for value in given]
    nodes = [graph.transposed(to_node(it)) if turns_vectors and dimensions(it) == 1 else to_node(it) for it in values]
    return Matrix(function(name, *nodes))


def _concatenate(given: Sequence[object], axis: int = 0) -> Matrix:
    ndims = {dimensions(as_operand(value)) for value in given}
    if ndims not in ({1}, {2}) or not -max(ndims) <= axis < max(ndims):
        raise ValueError("these must all be vectors or all be matrices, with that axis; `column_stack` takes both")
    ndim = ndims.pop()
    return Matrix(_stacked("cbind" if axis % ndim else "rbind", given)._node, ndim)


def _reduction(name: str, skipna: bool) -> Any:
    return lambda value, axis=None, *, keepdims=False: reduce(name, value, axis, keepdims=keepdims, skipna=skipna)


NUMPY_FUNCTIONS.update(
    {
        **{getattr(np, name): _reduction(name, False) for name in ("sum", "prod", "mean", "min", "max")},
        **{getattr(np, f"nan{name}"): _reduction(name, True) for name in ("sum", "prod", "mean", "min", "max")},
        np.var: variance,
        np.std: deviation,
        np.nanvar: functools.partial(variance, skipna=True),
        np.nanstd: functools.partial(deviation, skipna=True),
        np.matmul: matmul,
        np.dot: matmul,
        np.transpose: lambda value: value.T,
        np.trace: lambda value: Scalar(function("trace", value)),
        np.column_stack: lambda values: _stacked("cbind", values),
        np.vstack: lambda values: _stacked("rbind", values, turns_vectors=True),
        np.hstack: lambda values: _concatenate(values, -1),
        np.concatenate: _concatenate,
        np.linalg.solve: lambda a, b: Matrix(
            function("solve", as_operand(a), as_operand(b)), dimensions(as_operand(b))
        ),
        np.linalg.inv: lambda a: Matrix(function("inv", a)),
        np.linalg.det: lambda a: Scalar(function("det", a)),
        np.linalg.cholesky: lambda a: Matrix(function("cholesky", a)),
    }
)
