"""numpy's operators and element-wise functions, for scalars, columns and matrices alike.

DML has only scalars and matrices. A vector is kept as a matrix of one column, and is turned where numpy would take it
for a row.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from fedra import graph, typed_json
from fedra.graph import Node
from fedra.lazy import Lazy, function, to_node
from fedra.typed_json import Entry

T = TypeVar("T")

Rule = Callable[..., Node]


def _infix(symbol: str) -> Rule:
    return lambda left, right: graph.binary(left, symbol, right)


def _named(name: str, **options: object) -> Rule:
    return lambda *operands: function(name, *operands, **options)


def _floor_divide(left: Node, right: Node) -> Node:
    # DML's own `%/%` and `%%` round towards zero, and Python's down.
    return function("floor", graph.binary(left, "/", right))


def _remainder(left: Node, right: Node) -> Node:
    return graph.binary(left, "-", graph.binary(right, "*", _floor_divide(left, right)))


def _round_to_even(x: Node) -> Node:
    # DML's `round` takes halves up.
    is_half = graph.binary(graph.binary(x, "-", function("floor", x)), "==", to_node(0.5))
    even = graph.binary(to_node(2), "*", function("round", graph.binary(x, "/", to_node(2))))
    return function("ifelse", is_half, even, function("round", x))


_SAME_NAME = ["sign", "sqrt", "exp", "log", "floor", "ceil", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
_INFIX = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "power": "^",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
    "logical_and": "&",
    "bitwise_and": "&",
    "logical_or": "|",
    "bitwise_or": "|",
}

# By the names of numpy's ufuncs.
RULES: dict[str, Rule] = {
    **{name: _named(name) for name in _SAME_NAME},
    **{name: _infix(symbol) for name, symbol in _INFIX.items()},
    **{f"arc{name}": _named(f"a{name}") for name in ("sin", "cos", "tan")},
    **dict.fromkeys(["logical_not", "invert"], lambda x: graph.unary("!", x)),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], _named("xor")),
    "negative": lambda x: graph.unary("-", x),
    "absolute": _named("abs"),
    "square": lambda x: graph.binary(x, "^", to_node(2)),
    "log2": _named("log", base=2),
    "log10": _named("log", base=10),
    "log1p": lambda x: function("log", graph.binary(to_node(1), "+", x)),
    "isfinite": lambda x: graph.unary("!", graph.binary(function("is.na", x), "|", function("is.infinite", x))),
    "isnan": _named("is.na"),
    "isinf": _named("is.infinite"),
    "minimum": _named("min"),
    "maximum": _named("max"),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "rint": _round_to_even,
    "where": _named("ifelse"),
}

# numpy's other functions that lazy values take. The modules that define those add them.
NUMPY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


def as_operand(value: object) -> object:
    return np.array(value) if isinstance(value, list | tuple) else value


def dimensions(value: object) -> int:
    return value.ndim if isinstance(value, Arithmetic | np.ndarray) else 0


def element_wise(name: str, *given: object) -> Any:
    """Applies a rule with numpy's broadcasting. The result has the class of the operand with the highest rank."""
    operands = [as_operand(value) for value in given]
    _check_constants(name, operands)
    ndim = max(dimensions(value) for value in operands)
    nodes = [to_node(value) for value in operands]
    vectors = [at for at, value in enumerate(operands) if dimensions(value) == 1]
    # Vectors that are all rows in DML are combined as they are, which saves the script some turning.
    are_rows = ndim == 1 and all(graph.untransposed(nodes[at]) for at in vectors)
    if ndim == 2 or are_rows:
        for at in vectors:
            nodes[at] = graph.transposed(nodes[at])
    node = RULES[name](*nodes)
    widest = max((value for value in operands if isinstance(value, Arithmetic)), key=lambda value: value._rank)
    return widest._like(graph.transposed(node) if are_rows else node, ndim)


def _check_constants(name: str, operands: list[object]) -> None:
    """Refuses those with which DML would give another answer than numpy, and no error."""
    numbers = [value for value in operands if isinstance(value, Real) and not isinstance(value, bool)]
    if numbers and name.startswith(("logical_", "bitwise_")):
        raise TypeError("&, | and ^ combine conditions, and not numbers; put each comparison in parentheses")
    if name in ("equal", "not_equal") and any(map(math.isnan, numbers)):
        raise TypeError("nothing is equal to NaN; `isna()` finds missing values")


def _operator(name: str, is_reflected: bool = False) -> Callable[[Arithmetic[Any], object], Any]:
    def apply(self: Arithmetic[Any], other: object) -> Any:
        return element_wise(name, other, self) if is_reflected else element_wise(name, self, other)

    return apply


class Arithmetic(Lazy[T]):
    ndim: int
    _rank: ClassVar[int]
    """Of several operands, the one with the highest rank gives the result its class."""

    _skips_missing: ClassVar[bool] = False
    """Whether numpy's reductions leave out missing values, as they do for a Series."""

    # Makes a pandas object on the left leave the operator to this one, which refuses it.
    __pandas_priority__ = 10_000

    def _like(self, node: Node, ndim: int) -> Arithmetic[Any]:
        """A value of this class or, if it cannot have so many dimensions, a matrix."""
        if ndim == self.ndim:
            return type(self)(node)
        from fedra.matrix import Matrix

        return Matrix(node, ndim)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__, __rand__ = _operator("logical_and"), _operator("logical_and", True)
    __or__, __ror__ = _operator("logical_or"), _operator("logical_or", True)
    __xor__, __rxor__ = _operator("logical_xor"), _operator("logical_xor", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")

    def __eq__(self, other: object) -> Any:
        return element_wise("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return element_wise("not_equal", self, other)

    def _map(self, name: str, *others: object) -> Self:
        result: Self = element_wise(name, self, *others)
        return result

    def __neg__(self) -> Self:
        return self._map("negative")

    def __abs__(self) -> Self:
        return self._map("absolute")

    def __invert__(self) -> Self:
        return self._map("logical_not")

    abs = __abs__

    def round(self, decimals: int = 0) -> Self:
        """Halves go to the even neighbour, as in numpy."""
        if decimals == 0:
            return self._map("rint")
        up, down = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
        return self._map(up, 10 ** abs(decimals))._map("rint")._map(down, 10 ** abs(decimals))

    def clip(self, lower: object = None, upper: object = None) -> Self:
        above = self if lower is None else self._map("maximum", lower)
        return above if upper is None else above._map("minimum", upper)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: object, **options: object) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in NUMPY_FUNCTIONS:
            return NUMPY_FUNCTIONS[ufunc](*operands)
        if ufunc.__name__ not in RULES:
            raise TypeError(f"DML has nothing for numpy's {ufunc.__name__}; it has {', '.join(sorted(RULES))}")
        return element_wise(ufunc.__name__, *operands)

    def __array_function__(
        self, called: Callable[..., Any], _: Iterable[type], arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        return NUMPY_FUNCTIONS[called](*arguments, **options) if called in NUMPY_FUNCTIONS else NotImplemented


class Scalar(Arithmetic[Any]):
    """One number or date, such as a column's mean. It can be used in further steps without leaving the study."""

    ndim = 0
    _rank = 0

    def _decode(self, entry: Entry) -> Any:
        return typed_json.decode(entry)


def _by_method(name: str) -> Callable[..., Any]:
    return lambda value, *arguments, **options: operator.methodcaller(name, *arguments, **options)(value)


NUMPY_FUNCTIONS[np.where] = lambda test, yes, no: element_wise("where", test, yes, no)
NUMPY_FUNCTIONS[np.round] = _by_method("round")
NUMPY_FUNCTIONS[np.clip] = _by_method("clip")
