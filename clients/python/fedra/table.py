"""A table whose rows lie at the sites, with the methods of a pandas DataFrame."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, overload

import pandas as pd

from fedra import graph, groups, typed_json
from fedra.arithmetic import Scalar
from fedra.column import Column, counts
from fedra.graph import Node
from fedra.groups import GroupBy, names_of
from fedra.lazy import Lazy, Value, function, to_node
from fedra.matrix import Matrix
from fedra.table_models import TableModels
from fedra.typed_json import Entry

Relationship = Literal["one_to_one", "one_to_many", "many_to_one", "many_to_many"]


class Table(TableModels):
    """Each method gives a new lazy table or result. Names of columns match whatever their case."""

    def _decode(self, entry: Entry) -> pd.DataFrame:
        return typed_json.to_frame(entry)

    def _derived(self, node: Node) -> Table:
        return Table(graph.statement(node, self._node.name))

    @overload
    def __getitem__(self, key: str) -> Column: ...
    @overload
    def __getitem__(self, key: list[str] | Column) -> Table: ...
    def __getitem__(self, key: str | list[str] | Column) -> Column | Table:
        if isinstance(key, str):
            return Column(graph.column(self._node, key))
        if isinstance(key, list):
            return self.select(*key)
        if isinstance(key, Column):
            return self.filter(key)
        raise TypeError("a table takes a column's name, a list of names or a condition; its rows have no positions")

    def __setitem__(self, name: str, value: object) -> None:
        self._node, self._entry = self.assign(**{name: value})._node, None

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(
                f"a Table has no {name!r}; a column is `table[name]`, and `help(table)` lists the methods"
            )

    def __len__(self) -> NoReturn:
        raise TypeError("a lazy Table has no length yet; `table.shape[0].compute()` gives its number of rows")

    @property
    def shape(self) -> tuple[Scalar, Scalar]:
        return Scalar(function("nrow", self)), Scalar(function("ncol", self))

    @property
    def columns(self) -> Lazy[list[str]]:
        """Lazy too. `Federation.dictionary` lists the columns of the data sets with no approval."""
        return Value(function("columnNames", self), typed_json.decode)

    def select(self, *names: str) -> Table:
        return Table(graph.index(self._node, columns=to_node(names_of(names))))

    def drop(self, columns: str | Sequence[str]) -> Table:
        return self._derived(function("dropColumns", self, names_of(columns)))

    def rename(self, columns: Mapping[str, str]) -> Table:
        if not isinstance(columns, Mapping):
            raise TypeError("`rename` takes a dict of old and new names")
        return self._derived(function("renameColumns", self, list(columns), list(columns.values())))

    def filter(self, condition: Column | Callable[[Table], Column]) -> Table:
        """The rows in which the condition is true, and so none in which it is missing."""
        test = condition if isinstance(condition, Lazy) else condition(self)
        if not isinstance(test, Column):
            raise TypeError("a filter takes a condition on the table's columns, as in `table['age'] > 60`")
        return self._derived(graph.index(self._node, rows=graph.on_table(test._node, self._node)))

    def dropna(self, subset: str | Sequence[str] | None = None) -> Table:
        checked = self if subset is None else self.select(*names_of(subset))
        return self.filter(Column(function("rowSums", function("is.na", checked))) == 0)

    def assign(self, /, **columns: object) -> Table:
        """The table with new or replaced columns. `col`, or a function of the table, also sees those before it."""
        table = self._node
        assigned: set[str] = set()

        # A column that has not changed is read from the newest table, so that the script needs no copy of the old one.
        def is_unchanged(of: Node, name: str) -> bool:
            return of is self._node and name.strip().lower() not in assigned

        for name, given in columns.items():
            value = given(Table(table)) if callable(given) else given
            if isinstance(value, Table | list | tuple | Mapping):
                raise TypeError(f"the column {name!r} takes a column or one value, and not a {type(value).__name__}")
            table = graph.with_column(table, name, graph.on_table(to_node(value), table, is_unchanged))
            assigned.add(name.strip().lower())
        return Table(table)

    def merge(
        self,
        right: Table | pd.DataFrame,
        how: Literal["inner", "left", "right"] = "inner",
        on: str | Sequence[str] | None = None,
        *,
        left_on: str | Sequence[str] | None = None,
        right_on: str | Sequence[str] | None = None,
        suffixes: tuple[str, str] | None = None,
        validate: Relationship | None = None,
    ) -> Table:
        """A join within each site. A DataFrame is sent to every site, and so to its steward.

        A name that both tables have gets `.x` and `.y`, unless there are `suffixes`. A key that repeats in both is an
        error, unless `validate` is "many_to_many".
        """
        if how not in ("inner", "left", "right"):
            raise ValueError(f"`how` is 'inner', 'left' or 'right', and not {how!r}")
        by, by_x, by_y = (
            keys if keys is None or isinstance(keys, str) else list(keys) for keys in (on, left_on, right_on)
        )
        sides = {"all_x": how == "left" or None, "all_y": how == "right" or None}
        relationship = validate and validate.replace("_", "-")
        return self._derived(
            function(
                "merge", self, right, by=by, by_x=by_x, by_y=by_y, **sides, suffixes=suffixes, relationship=relationship
            )
        )

    def groupby(self, by: str | Sequence[str]) -> GroupBy:
        """For statistics of categories that all sites share. They leave the sites, as results."""
        return GroupBy(self._node, names_of(by))

    def summarise(
        self, /, by: str | Sequence[str], *, order_by: str | None = None, **statistics: tuple[str, str]
    ) -> Table:
        """A row for each person or other group within a site, as in `summarise("patient_id", hdl=("value", "mean"))`.

        The result stays at the sites. "first" and "last" go by the column `order_by`. Missing values are left out.
        """
        return self._derived(groups.summarise(self._node, names_of(by), order_by, statistics))

    def split(self, share: float, *, seed: int = 1) -> tuple[Table, Table]:
        """About this share of the rows, drawn at the sites, and the others. One person's rows may fall in both."""
        if not 0 < share < 1:
            raise ValueError(f"`share` must lie between 0 and 1, and is {share}")
        draws = function("rand", rows=function("nrow", self), cols=1, seed=seed)
        is_drawn = Column(graph.statement(graph.binary(draws, "<", to_node(share)), "is_drawn"))
        return self.filter(is_drawn), self.filter(~is_drawn)

    def to_matrix(self) -> Matrix:
        """Its numbers. A boolean is 0 or 1, a date its days since 1970, and text an error."""
        return Matrix(graph.statement(function("as.matrix", self), "X"))

    def describe(self, by: str | None = None, *, quartiles: bool = True) -> Lazy[pd.DataFrame]:
        """A row of statistics for each column of numbers or, with `by`, a paper's first table. Small counts are NaN."""
        return Value(function("describe", self, by=by, quartiles=None if quartiles else False), typed_json.to_frame)

    def crosstab(self, rows: str, columns: str, *, withhold_small: bool = False) -> Lazy[pd.DataFrame]:
        """The rows in each pair of categories. `withhold_small` gives NaN where a site would refuse the table."""
        node = counts(self[rows]._node, self[columns]._node, withhold_small=withhold_small)
        return Value(node, lambda entry: typed_json.to_frame(entry).rename_axis(index=rows, columns=columns))

    def _by_column(self, node: Node) -> Lazy[pd.Series[Any]]:
        return Value(node, lambda entry: typed_json.to_frame(entry).iloc[0].rename(None))

    def count(self) -> Lazy[pd.Series[Any]]:
        return self._by_column(function("colSums", graph.unary("!", function("is.na", self))))

    def sum(self) -> Lazy[pd.Series[Any]]:
        return self._by_column(function("colSums", self, na_rm=True))

    def mean(self) -> Lazy[pd.Series[Any]]:
        return self._by_column(function("colMeans", self, na_rm=True))

    def std(self) -> Lazy[pd.Series[Any]]:
        return self._by_column(function("colSds", self, na_rm=True))

    def corr(self) -> Lazy[pd.DataFrame]:
        """Pearson's correlations. A missing value is an error, so call `dropna` first."""

        def decode(entry: Entry) -> pd.DataFrame:
            frame = typed_json.to_frame(entry)
            return frame.set_axis(frame.columns)

        return Value(function("cor", self), decode)
