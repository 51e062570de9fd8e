"""A lazy result with several parts, such as a fit."""

from __future__ import annotations

import copy
from typing import Any, ClassVar, Self

import pandas as pd

from fedra import graph, typed_json
from fedra.graph import Node
from fedra.lazy import Lazy
from fedra.typed_json import Entry


class Record(Lazy[Any]):
    """Reading any part computes them all, once, unless a study has brought them already."""

    _results: ClassVar[tuple[str, ...]] = ()
    """The results of the DML function, in its order."""

    @classmethod
    def of_call(cls, call: Node, **more: Node) -> Self:
        return cls(graph.call("list", named=dict(zip(cls._results, graph.results(call, *cls._results))) | more))

    def compute(self) -> Self:
        return self._decode(self._computed())

    def _decode(self, entry: Entry) -> Self:
        # A copy keeps these results, even if the study is run again.
        computed = copy.copy(self)
        computed._entry = entry
        return computed

    def __getitem__(self, name: str) -> Any:
        """A part by its name in DML, such as `fit["aic"]`."""
        return typed_json.decode(typed_json.member(self._computed(), name))

    def _frame(self, name: str) -> pd.DataFrame:
        return typed_json.to_frame(typed_json.member(self._computed(), name))

    def _number(self, name: str) -> float:
        return float(self[name])

    def _text(self) -> str:
        return "\n\n".join(f"{name}:\n{self[name]}" for name in self._results)

    def __repr__(self) -> str:
        return super().__repr__() if self._entry is None else self._text()
