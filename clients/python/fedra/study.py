"""Several results as one script, which one approval covers."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedra import graph, script
from fedra.lazy import Lazy

if TYPE_CHECKING:
    from fedra.federation import Federation


@dataclass(frozen=True)
class Result:
    outputs: dict[str, Any] = field(repr=False)
    """The results by name, as pandas and numpy objects, numbers and fits."""
    printed: str = field(repr=False)
    """What the script printed, which for a study is the library's own report of each result."""

    def __getitem__(self, name: str) -> Any:
        if name not in self.outputs:
            raise KeyError(f"{name!r}; the results are {', '.join(self.outputs) or 'none'}")
        return self.outputs[name]

    def __repr__(self) -> str:
        return f"<fedra.Result: {', '.join(self.outputs)}>"


class Study:
    def __init__(self, federation: Federation, name: str, results: Mapping[str, Lazy[Any]]) -> None:
        if not results:
            raise ValueError("a study needs results by name, as in `federation.study(fit=fit)`")
        for key, result in results.items():
            if not isinstance(result, Lazy):
                raise TypeError(
                    f"{key!r} is a {type(result).__name__}, and a study takes lazy values, such as `fit` itself"
                )
            if result._node.federation not in (federation, None):
                raise ValueError(f"{key!r} belongs to another federation; make it anew from this one's tables")
        self._federation = federation
        self._file = graph.as_name(name, "study") + ".dml"
        # A table may get more columns later, and is then no longer the one that this study computes.
        self._results = {key: (result, result._node) for key, result in results.items()}
        self._script = script.write({key: result._node for key, result in results.items()})

    @property
    def script(self) -> str:
        """The DML that the stewards read and approve."""
        return self._script.text

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the script and any files that it reads, for `fedra submit`. Returns the script's path."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, contents in {self._file: self.script.encode(), **self._script.inputs}.items():
            Path(folder, name).write_bytes(contents)
        return Path(folder, self._file)

    def run(self) -> Result:
        """Runs one job. The lazy values then have their results too, so `fit.summary` needs no other."""
        with tempfile.TemporaryDirectory(prefix="fedra-") as folder:
            self.save(folder)
            inputs = [f"--input={name}" for name in self._script.inputs]
            outcome = self._federation._run_job(self._file, inputs, folder, self._script)
        outputs = {}
        for key, (result, node) in self._results.items():
            entry = outcome.entries[self._script.output_names[key]]
            outputs[key] = result._decode(entry)
            if result._node is node:
                result._entry = entry
        return Result(outputs, outcome.printed)

    def __repr__(self) -> str:
        return self.script
