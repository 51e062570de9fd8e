"""A value that has not been computed, and how Python's own values become DML beside it."""

from __future__ import annotations

import datetime
import json
import numbers
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

import numpy as np
import pandas as pd

from fedra import graph, script, typed_json
from fedra.graph import Binding, InputFile, Node
from fedra.typed_json import Array, Entry

if TYPE_CHECKING:
    from fedra.federation import Federation

T = TypeVar("T")

# A matrix with more cells than this goes beside the script as a file.
_MAX_WRITTEN_CELLS = 50


class Lazy(Generic[T]):
    """A step of a study. Nothing runs until `compute` is called, or a study that has it is run."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._entry: Entry | None = None

    def compute(self) -> T:
        """The result. Unless a study has brought it already, this runs a job, which real sites must approve."""
        return self._decode(self._computed())

    @property
    def script(self) -> str:
        """The DML that `compute` would run."""
        return script.write({"result": self._node}).text

    def _computed(self) -> Entry:
        if self._entry is None:
            self._federation().study(result=self).run()
        assert self._entry is not None
        return self._entry

    def _federation(self) -> Federation:
        if self._node.federation is None:
            raise ValueError("this value is of no table or federation, so nothing can compute it")
        return self._node.federation

    def _decode(self, entry: Entry) -> T:
        raise NotImplementedError

    def __repr__(self) -> str:
        # A notebook calls this unasked, so it must not send a study to the stewards.
        return f"<fedra.{type(self).__name__}: `.compute()` runs it, and `.script` has its DML>"

    def _misuse(self, what: str) -> TypeError:
        return TypeError(
            f"a lazy {type(self).__name__} {what}; `.compute()` gives its value, if the sites release that"
        )

    def __bool__(self) -> bool:
        raise self._misuse("is neither true nor false, so combine conditions with &, | and ~")

    def __eq__(self, other: object) -> Any:
        raise self._misuse("cannot be compared")

    def __float__(self) -> float:
        raise self._misuse("is no number")

    def __format__(self, specification: str) -> str:
        if specification:
            raise self._misuse("is no number")
        return repr(self)

    def __iter__(self) -> NoReturn:
        raise self._misuse("has nothing to iterate over")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise self._misuse("is no array, so use its own methods and not those of pandas")


class Value(Lazy[T]):
    """A result that takes no further steps."""

    def __init__(self, node: Node, decode: Callable[[Entry], T]) -> None:
        super().__init__(node)
        self._decoder = decode

    def _decode(self, entry: Entry) -> T:
        return self._decoder(entry)


def function(name: str, /, *arguments: object, **options: object) -> Node:
    """A call in DML. An option that is None is left out, and `na_rm` and `batch_size` are `na.rm` and `batchSize`."""
    named = {_dml_name(key): to_node(value) for key, value in options.items() if value is not None}
    return graph.call(name, [to_node(argument) for argument in arguments], named)


def _dml_name(option: str) -> str:
    first, *rest = option.split("_")
    if option in ("na_rm", "all_x", "all_y", "by_x", "by_y", "include_lowest"):
        return ".".join([first, *rest])
    return first + "".join(word.capitalize() for word in rest)


def to_node(value: object) -> Node:
    match value:
        case Node():
            return value
        case Lazy():
            return value._node
        case str():
            return Node((graph.quoted(value),))
        case bool() | np.bool_():
            return Node(("TRUE" if value else "FALSE",))
        case datetime.timedelta() | np.timedelta64():
            return _number(pd.Timedelta(value) / pd.Timedelta(days=1))
        case numbers.Real():
            return _number(value)
        case datetime.date() | np.datetime64() if not pd.isna(value):
            return _date(pd.Timestamp(value))
        case np.ndarray():
            return _matrix(value)
        case pd.DataFrame():
            return graph.statement(function("as.frame", input_list("table", [typed_json.of_frame(value)])), "table")
        case Mapping():
            return graph.call("list", named={str(key): to_node(entry) for key, entry in value.items()})
        case list() | tuple() | range():
            return function("list", *value)
    is_missing = value is None or value is pd.NA or value is pd.NaT
    hint = "; `isna()` finds missing values, and `np.nan` makes one" if is_missing else ""
    raise TypeError(f"a study cannot take {type(value).__name__} here{hint}")


def input_list(stem: str, entries: Mapping[str, Entry] | list[Entry]) -> Node:
    """A list that is read from a file which goes with the script."""
    return input_file(stem, typed_json.model_file(typed_json.of_list(entries)))


def input_file(stem: str, contents: bytes) -> Node:
    return Node(("read(", InputFile(stem, contents), ")"), name=stem)


def _number(value: numbers.Real | float) -> Node:
    if isinstance(value, numbers.Integral) and abs(int(value)) < 2**63:
        text = str(int(value))
    else:
        text = json.dumps(float(value)).replace("Infinity", "Inf")
    return Node((text,), Binding.SIGN if text.startswith("-") else Binding.ATOM)


def _date(moment: pd.Timestamp) -> Node:
    if moment.tz is not None:
        raise ValueError("the dates of a site have no time zone; take it off with `tz_localize(None)`")
    day = function("as.Date", moment.date().isoformat())
    return day if moment == moment.normalize() else graph.binary(day, "+", to_node(moment - moment.normalize()))


def _matrix(given: np.ndarray[Any, Any]) -> Node:
    """A vector becomes a column."""
    if given.dtype.kind not in "biuf" or given.ndim > 2 or isinstance(given, np.ma.MaskedArray):
        raise TypeError("an array in a study must hold plain numbers, in at most two dimensions")
    if given.ndim == 0:
        return to_node(given.item())
    array: Array = np.asarray(given if given.ndim == 2 else given[:, None], dtype=float)
    if not 0 < array.size <= _MAX_WRITTEN_CELLS or not np.isfinite(array).all():
        return graph.statement(function("as.matrix", input_list("matrix", [typed_json.of_array(array)])), "M")
    cells = " ".join(repr(cell).removesuffix(".0") for cell in array.ravel().tolist())
    return function("matrix", cells, rows=array.shape[0], cols=array.shape[1])
