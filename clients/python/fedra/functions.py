"""A way to any function of DML that has no method here."""

from collections.abc import Sequence
from typing import Any

from fedra import graph
from fedra.arithmetic import Scalar
from fedra.column import Column
from fedra.lazy import to_node
from fedra.matrix import Matrix
from fedra.table import Table

Kind = type[Matrix] | type[Scalar] | type[Column] | type[Table]


def call(name: str, /, *arguments: object, returns: Kind | Sequence[Kind] = Matrix, **options: object) -> Any:
    """Calls a built-in or library function, with DML's own names and meanings: its positions and labels count from 1.

    `returns` is the class of the result, or a list of them for the first few of several, as in
    `values, vectors = fedra.call("eigen", X.T @ X, returns=[Matrix, Matrix])`.
    """
    node = graph.call(
        name, [to_node(value) for value in arguments], {key: to_node(value) for key, value in options.items()}
    )
    if not isinstance(returns, Sequence):
        return returns(graph.statement(node, "result"))
    results = graph.results(node, *(f"result{number}" for number in range(1, len(returns) + 1)))
    return tuple(kind(result) for kind, result in zip(returns, results))
