"""Statistics by group: pooled over the sites with `groupby`, and within each site with `summarise`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Never

import pandas as pd

from fedra import graph, typed_json
from fedra.graph import Node
from fedra.lazy import Lazy, Value, function, to_node
from fedra.typed_json import Entry

# DML's names of the statistics, by those of pandas.
_POOLED = {name: name for name in ("size", "count", "sum", "mean", "var", "min", "max", "median")} | {"std": "sd"}

# The arguments of DML's `summarise`, which so cannot name a column there.
_RESERVED = ("data", "by", "na.rm")


def names_of(columns: str | Sequence[str]) -> list[str]:
    names = [columns] if isinstance(columns, str) else list(columns)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError("columns are given by a name, or by a list of names")
    return names


class GroupBy:
    """The rows of all sites, in groups by some columns. Rows with a missing key are in none."""

    def __init__(self, table: Node, keys: list[str]) -> None:
        self._table = table
        self._keys = keys

    def __getitem__(self, column: str) -> GroupedColumn:
        return GroupedColumn(self, column)

    def agg(self, /, *unnamed: Never, **statistics: tuple[str, str]) -> Lazy[pd.DataFrame]:
        """A row for each group, as in `agg(mean_age=("age", "mean"), people=("age", "size"))`."""
        if unnamed or not statistics:
            raise TypeError('`agg` takes statistics by name, as in `agg(mean_age=("age", "mean"))`')
        columns, asked = zip(*statistics.values())
        for statistic in asked:
            if statistic not in _POOLED:
                raise ValueError(f"there is no statistic {statistic!r} of groups; there are {', '.join(_POOLED)}")
        functions = [_POOLED[statistic] for statistic in asked]
        node = function("groupSummary", self._table, by=self._keys, columns=columns, statistics=functions)

        def decode(entry: Entry) -> pd.DataFrame:
            frame = typed_json.to_frame(entry)
            keys = [_whole_if_possible(frame.iloc[:, at]).rename(key) for at, key in enumerate(self._keys)]
            counts = {name: "int64" for name, statistic in zip(statistics, asked) if statistic in ("size", "count")}
            return frame.iloc[:, len(keys) :].set_axis(list(statistics), axis="columns").astype(counts).set_index(keys)

        return Value(node, decode)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Never:
            raise AttributeError(f"groups have no {name!r}; pick a column first, as in `groups['age'].mean()`")

    def size(self) -> Lazy[pd.Series[Any]]:
        return self[""]._statistic("size", "size")


def _whole_if_possible(key: pd.Series[Any]) -> pd.Series[Any]:
    return key.astype("int64") if key.dtype == float and ((key % 1 == 0) & (key.abs() < 2**53)).all() else key


class GroupedColumn:
    def __init__(self, groups: GroupBy, column: str) -> None:
        if not isinstance(column, str):
            raise TypeError("pick one column of the groups, or name each statistic in `agg`")
        self._groups = groups
        self._column = column

    def agg(self, statistics: Sequence[str]) -> Lazy[pd.DataFrame]:
        return self._groups.agg(**{name: (self._column, name) for name in names_of(statistics)})

    def _statistic(self, statistic: str, name: str | None = None) -> Lazy[pd.Series[Any]]:
        whole = self.agg([statistic])
        return Value(whole._node, lambda entry: whole._decode(entry)[statistic].rename(name or self._column))

    def count(self) -> Lazy[pd.Series[Any]]:
        return self._statistic("count")

    def sum(self) -> Lazy[pd.Series[Any]]:
        return self._statistic("sum")

    def mean(self) -> Lazy[pd.Series[Any]]:
        return self._statistic("mean")

    def std(self) -> Lazy[pd.Series[Any]]:
        return self._statistic("std")

    def var(self) -> Lazy[pd.Series[Any]]:
        return self._statistic("var")

    def min(self) -> Lazy[pd.Series[Any]]:
        return self._statistic("min")

    def max(self) -> Lazy[pd.Series[Any]]:
        return self._statistic("max")

    def median(self) -> Lazy[pd.Series[Any]]:
        return self._statistic("median")


def summarise(table: Node, by: list[str], order_by: str | None, statistics: Mapping[str, tuple[str, str]]) -> Node:
    texts = [_statistic_text(column, statistic, order_by) for column, statistic in statistics.values()]
    names = [
        name if graph.is_name(name) and name not in _RESERVED else f"statistic.{at}"
        for at, name in enumerate(statistics)
    ]
    named = {"by": to_node(by[0] if len(by) == 1 else by)} | {name: to_node(text) for name, text in zip(names, texts)}
    node = graph.call("summarise", [table], named | {"na.rm": to_node(True)})
    changed = [(name, given) for name, given in zip(names, statistics) if name != given]
    return function("renameColumns", node, *zip(*changed)) if changed else node


def _statistic_text(column: str, statistic: str, order_by: str | None) -> str:
    if statistic == "size":
        return "count()"
    if statistic in ("first", "last") and order_by is not None:
        return f"{statistic}({_in_statistic(column)}, by={_in_statistic(order_by)})"
    if statistic in ("count", "sum", "mean", "min", "max", "first", "last"):
        return f"{statistic}({_in_statistic(column)})"
    raise ValueError(f"`summarise` has size, count, sum, mean, min, max, first and last, and not {statistic!r}")


def _in_statistic(column: str) -> str:
    if "`" in column:
        raise ValueError(f"`summarise` cannot take a column with a backtick in its name; rename {column!r} first")
    return column if graph.is_name(column) else f"`{column}`"
