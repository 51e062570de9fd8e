"""The sites that a study runs at: simulated ones, or real ones behind a coordinator."""

from __future__ import annotations

import json
import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd

from fedra import command, errors, graph, inventory, progress, typed_json
from fedra.graph import Node
from fedra.groups import names_of
from fedra.inventory import Inventory
from fedra.job import Job, Outcome
from fedra.lazy import Lazy, function, input_file
from fedra.matrix import Matrix
from fedra.matrix_models import MatrixNetwork
from fedra.models import BoostedTrees, Network, Regression
from fedra.script import Script
from fedra.study import Result, Study
from fedra.table import Table

PathLike = str | os.PathLike[str]


def simulate(
    folder: PathLike,
    *,
    secure_sums: bool = False,
    release: Literal["aggregates", "rows"] | None = None,
    show_progress: bool | None = None,
) -> Federation:
    """A site for each folder in `folder`, as with `fedra run --simulate`. They need no approval."""
    sites = [f"--simulate={_existing(folder)}", *["--secure-sums"] * secure_sums]
    return Federation("run", sites, [f"--release={release}"] if release else [], show_progress)


def connect(
    config: PathLike | None = None,
    *,
    wait: bool = True,
    direct: bool = False,
    insecure: bool = False,
    show_progress: bool | None = None,
) -> Federation:
    """The real sites, through the coordinator that `config` names, or else `$FEDRA_CONFIG`.

    A job waits until the stewards have approved it. With `wait=False` it leaves the script with them, and raises
    RefusedError. With `direct`, `config` is a federation file, and this machine is the coordinator.
    """
    file = config or os.environ.get("FEDRA_CONFIG")
    if not file:
        raise errors.UsageError(
            "no coordinator is named; give `connect` the path of your fedra.toml, or set FEDRA_CONFIG"
        )
    sites = [f"--{'federation' if direct else 'config'}={_existing(file)}", *["--insecure"] * insecure]
    return Federation("run" if direct else "submit", sites, ["--wait"] * wait, show_progress)


def _existing(path: PathLike) -> Path:
    """An absolute path, since a job may run in another folder."""
    absolute = Path(path).expanduser().absolute()
    absolute.stat()
    return absolute


class Federation:
    """`simulate` and `connect` make one. Each job is a process of its own, so nothing stays open between jobs."""

    def __init__(self, verb: str, site_flags: list[str], job_flags: list[str], show_progress: bool | None) -> None:
        self._verb = verb
        self._site_flags = site_flags
        self._job_flags = job_flags
        self._show_progress = show_progress
        self._made_up: tempfile.TemporaryDirectory[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Deletes made-up sites that have no folder of the user's. Results that were computed stay usable."""
        if self._made_up:
            self._made_up.cleanup()

    def __repr__(self) -> str:
        return f"<fedra.Federation: {' '.join(self._site_flags)}>"

    def table(self, name: str, columns: Sequence[str] | None = None, *, sites: Sequence[str] | None = None) -> Table:
        """The data set of this name at every site that has it, or at those of `sites`."""
        return Table(self._open(name, columns, sites, "frame"))

    def matrix(self, name: str, columns: Sequence[str] | None = None, *, sites: Sequence[str] | None = None) -> Matrix:
        """The same as plain numbers."""
        return Matrix(self._open(name, columns, sites, None))

    def _open(self, name: str, columns: Sequence[str] | None, sites: Sequence[str] | None, kind: str | None) -> Node:
        chosen, places = (None if names is None else names_of(names) for names in (columns, sites))
        node = function("federated", name, columns=chosen, sites=places, type=kind)
        return replace(graph.statement(node, graph.as_name(name, "data")), federation=self)

    def read_model(self, path: PathLike) -> Any:
        """A fit that was saved, to apply at these sites. The file goes with each study that uses it."""
        contents = Path(path).read_bytes()
        node = replace(graph.statement(input_file("fit", contents), "fit"), federation=self)
        try:
            entry = json.loads(contents)["model"]
            parts = {own["name"]: own.get("value") for own in entry["entries"]}
            kind = {"regression": Regression, "trees": BoostedTrees, "network": Network}[parts["kind"]]
        except (ValueError, KeyError, TypeError) as cause:
            raise errors.ScriptError(f"{os.fspath(path)!r} is not the model file of a fit") from cause
        fit = kind(node) if "design" in parts else MatrixNetwork(node, parts["family"])
        fit._entry = entry
        return fit

    def study(self, name: str = "study", /, **results: Lazy[Any]) -> Study:
        """One script for all these results, so that one approval covers them. The stewards see its name."""
        return Study(self, name, results)

    def run(
        self, script: PathLike, arguments: Mapping[str, object] | None = None, *, inputs: Sequence[PathLike] = ()
    ) -> Result:
        """Runs a DML file in the working folder, shows what it prints, and gives what it names with `output`.

        `arguments` set its `$name`s. `inputs` are the files that it reads, which a coordinator must be sent.
        """
        if isinstance(inputs, str | os.PathLike):
            raise TypeError("`inputs` is a list of paths")
        flags = [f"--nvargs={_argument(name, value)}" for name, value in (arguments or {}).items()]
        flags += [f"--input={os.fspath(path)}" for path in inputs]
        file = os.fspath(script)
        outcome = self._run_job(f"./{file}" if file.startswith("-") else file, flags, None, None)
        return Result({name: typed_json.decode(entry) for name, entry in outcome.entries.items()}, outcome.printed)

    def _run_job(self, file: str, flags: list[str], folder: str | None, written: Script | None) -> Outcome:
        job = Job(file, written, progress.is_watched() if self._show_progress is None else self._show_progress)
        return job.run(self._verb, [*self._site_flags, *self._job_flags, *flags], folder)

    def data_sets(self) -> pd.DataFrame:
        """Each data set's size and policy at each site. Like the next two, this needs no approval."""
        return inventory.data_sets(self._inventory())

    def dictionary(self) -> pd.DataFrame:
        """Each column's type, categories, unit and description, as the stewards publish them."""
        return inventory.dictionary(self._inventory())

    def synthesize(self, folder: PathLike | None = None, *, rows: int = 1000, seed: int = 1) -> Federation:
        """Made-up sites with these sites' columns and thresholds, in a new `folder` or else a temporary one.

        Their values are random, so they show whether a study runs, and nothing about its results.
        """
        listed, temporary = self._inventory(), tempfile.TemporaryDirectory(prefix="fedra-")
        file, sites = Path(temporary.name, "sites.json"), Path(folder or Path(temporary.name, "made-up")).absolute()
        file.write_text(json.dumps(listed))
        command.run(["synthesize", str(sites), f"--dictionary={file}", f"--rows={rows}", f"--seed={seed}"])
        made_up = simulate(sites, secure_sums=inventory.is_cohort(listed), show_progress=self._show_progress)
        made_up._made_up = temporary
        return made_up

    def _inventory(self) -> Inventory:
        """If only some sites fail or disagree, that is a warning."""
        ran = command.completed(["sites", *self._site_flags, "--json"])
        listed: Inventory = json.loads(ran.stdout) if ran.stdout else {"sites": []}
        if not any(own["ok"] for site in listed["sites"] for own in site.get("data_sets") or []):
            raise command.failure(ran.returncode, ran.stderr or "no site has a data set")
        if ran.stderr:
            warnings.warn(progress.printable(ran.stderr.strip()), errors.FedraWarning, stacklevel=3)
        return listed


def _argument(name: str, value: object) -> str:
    if not name or "=" in name:
        raise ValueError(f"{name!r} is no name of an argument")
    return f"{name}={str(value).upper() if isinstance(value, bool) else value}"
