"""A column of a table, with the methods of a pandas Series."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import pandas as pd

from fedra import graph, typed_json
from fedra.arithmetic import Arithmetic, Scalar, element_wise
from fedra.graph import Node
from fedra.lazy import Lazy, Value, function
from fedra.typed_json import Entry


def col(name: str) -> Column:
    """The column of this name in whichever table's `assign` or `filter` it is given to."""
    return Column(graph.column(graph.ANY_TABLE, name))


class Column(Arithmetic["pd.Series[Any]"]):
    """It stays at the sites. Its statistics leave out missing values, and a comparison with one is missing too."""

    ndim = 1
    _rank = 1
    _skips_missing = True

    def _decode(self, entry: Entry) -> pd.Series[Any]:
        return typed_json.to_frame(entry).iloc[:, 0]

    def __getitem__(self, condition: Column) -> Column:
        if not isinstance(condition, Column):
            raise TypeError("the rows of a column are picked by a condition, as in `age[age > 60]`")
        return Column(graph.index(self._node, rows=condition._node))

    def isna(self) -> Column:
        return self._map("isnan")

    def notna(self) -> Column:
        return ~self.isna()

    def fillna(self, value: object) -> Column:
        return _choose(self.isna(), value, self)

    def where(self, condition: Column, other: object = None) -> Column:
        """This column where the condition is true, and elsewhere `other`, which by default is missing."""
        return _choose(condition if other is None else condition.notna() & condition, self, other)

    def between(self, left: object, right: object) -> Column:
        """Both ends are included."""
        return self._map("greater_equal", left)._map("logical_and", self._map("less_equal", right))

    def isin(self, values: Iterable[object]) -> Column:
        if isinstance(values, str):
            raise TypeError("`isin` takes a list of values, and not one string")
        # A set's order differs between runs, and the script must not.
        listed = sorted(values, key=repr) if isinstance(values, set | frozenset) else list(values)
        tests = [self._map("equal", value) for value in listed if not _is_missing(value)]
        found = functools.reduce(operator.or_, tests) if tests else False
        # As in pandas, a missing value is among the values only if they list one.
        if len(tests) < len(listed):
            return self.isna()._map("logical_or", found)
        return self.notna()._map("logical_and", found)

    def replace(self, changes: Mapping[Any, object]) -> Column:
        """Each key's cells get its value. All are found before any is changed, so two values can be swapped."""
        if any(isinstance(old, str) and not (isinstance(new, str) or _is_missing(new)) for old, new in changes.items()):
            raise TypeError("a column of text stays one under `replace`; `map` turns its categories into numbers")
        return self._recoded(changes, self)

    def map(self, changes: Mapping[Any, object]) -> Column:
        """As `replace`, but a cell that is no key becomes missing. So it can turn categories into numbers."""
        if not isinstance(changes, Mapping) or not changes:
            raise TypeError("`map` takes a dict, since no Python runs at the sites")
        return self._recoded(changes, None)

    def _recoded(self, changes: Mapping[Any, object], otherwise: Column | None) -> Column:
        for old, new in changes.items():
            otherwise = _choose(self.isin([old]), new, otherwise)
        return self if otherwise is None else otherwise

    def astype(self, dtype: type[float | int]) -> Column:
        """The numbers of booleans, of dates, or of texts that spell them. `int` drops the fraction."""
        if dtype not in (float, int):
            raise TypeError("`astype` takes float or int; in a formula, `factor(x)` makes categories")
        values = Column(function("as.matrix", self))
        return values if dtype is float else values._map("sign")._map("multiply", abs(values)._map("floor"))

    def cut(
        self,
        bins: Sequence[object],
        labels: Sequence[str] | None = None,
        right: bool = True,
        include_lowest: bool = False,
    ) -> Column:
        """The category of the interval that each value lies in, as `pandas.cut` gives it."""
        if not isinstance(bins, Iterable) or isinstance(labels, bool):
            raise TypeError("`cut` takes a list of the intervals' ends, and any labels as a list of names")
        lowest = include_lowest and right or None
        names = None if labels is None else list(labels)
        return Column(function("cut", self, breaks=list(bins), labels=names, right=right, include_lowest=lowest))

    @property
    def dt(self) -> Dates:
        return Dates(self._node)

    def _statistic(self, name: str, skipna: bool) -> Scalar:
        return Scalar(function(name, self, na_rm=skipna or None))

    def count(self) -> Scalar:
        """The number of values that are not missing."""
        return Scalar(function("as.integer", function("sum", self.notna())))

    def sum(self, *, skipna: bool = True) -> Scalar:
        return self._statistic("sum", skipna)

    def mean(self, *, skipna: bool = True) -> Scalar:
        return self._statistic("mean", skipna)

    def std(self, *, skipna: bool = True) -> Scalar:
        return self._statistic("sd", skipna)

    def var(self, *, skipna: bool = True) -> Scalar:
        return self._statistic("var", skipna)

    def min(self, *, skipna: bool = True) -> Scalar:
        return self._statistic("min", skipna)

    def max(self, *, skipna: bool = True) -> Scalar:
        return self._statistic("max", skipna)

    def median(self, *, skipna: bool = True) -> Scalar:
        return self._statistic("median", skipna)

    @overload
    def quantile(self, q: float) -> Scalar: ...
    @overload
    def quantile(self, q: Sequence[float]) -> Lazy[pd.Series[Any]]: ...
    def quantile(self, q: float | Sequence[float]) -> Scalar | Lazy[pd.Series[Any]]:
        """It lies between two values, as in pandas."""
        if not isinstance(q, Iterable):
            return Scalar(function("as.scalar", function("percentile", self, q)))
        shares = list(q)
        return Value(function("percentile", self, shares), lambda entry: self._decode(entry).set_axis(shares))

    def nunique(self) -> Scalar:
        return Scalar(function("as.integer", function("countDistinct", self[self.notna()])))

    def value_counts(self, *, withhold_small: bool = False) -> Lazy[pd.Series[Any]]:
        """The rows in each category, by its text and in the categories' order.

        A site refuses a count below its threshold. With `withhold_small` it gives NaN for that and for one more.
        """
        return Value(counts(self._node, withhold_small=withhold_small), _decode_counts)

    def histogram(self, bins: int | Sequence[float] = 20) -> Lazy[pd.DataFrame]:
        """Each bin's ends, count and density. A bin that is too small to release is merged with its neighbours."""
        node = function("histogram", self, breaks=list(bins) if isinstance(bins, Iterable) else bins)
        # DML would name the logarithm of a column after that column.
        return Value(node, lambda entry: typed_json.to_frame(entry).rename_axis(self._node.column))


def _choose(condition: Column, yes: object, no: object) -> Column:
    result: Column = element_wise("where", condition, *(math.nan if value is None else value for value in (yes, no)))
    return result


def _is_missing(value: Any) -> bool:
    return not isinstance(value, Lazy) and bool(pd.isna(value))


def counts(*columns: Node, withhold_small: bool) -> Node:
    table = function("table", *columns)
    return function("withheld", table) if withhold_small else table


def _decode_counts(entry: Entry) -> pd.Series[Any]:
    return typed_json.to_frame(entry).iloc[:, 0].rename("count")


class Dates:
    """The parts of a column of dates. The difference of two dates is a plain number of days."""

    def __init__(self, node: Node) -> None:
        self._node = node

    @property
    def year(self) -> Column:
        return Column(function("year", self._node))

    @property
    def month(self) -> Column:
        return Column(function("month", self._node))

    @property
    def day(self) -> Column:
        return Column(function("day", self._node))

    @property
    def days(self) -> Column:
        """The whole days of a duration."""
        return Column(function("floor", self._node))
