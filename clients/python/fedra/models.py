"""Models that were fitted to a table, and the results that go on from them."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fedra import command, graph, typed_json
from fedra.column import Column
from fedra.graph import Node
from fedra.lazy import Lazy, Value, function
from fedra.matrix import Matrix
from fedra.record import Record

# Each job fits a model anew. A seed makes that the same model, whose scores and predictions so belong together.
SEED = 1

Rows = Lazy[pd.DataFrame]


class Evaluation(Record):
    """How good predictions are. A figure that a site withholds is NaN."""

    _results = ("scores", "confusion", "calibration", "curve")

    @property
    def scores(self) -> pd.DataFrame:
        return self._frame("scores")

    @property
    def confusion(self) -> pd.DataFrame:
        return self._frame("confusion")

    @property
    def calibration(self) -> pd.DataFrame:
        return self._frame("calibration")

    @property
    def curve(self) -> pd.DataFrame:
        """Recall, specificity and precision at rising thresholds, for two classes."""
        return self._frame("curve")

    def _text(self) -> str:
        return str(self.scores)


class SiteEstimates(Record):
    _results = ("estimates", "heterogeneity")

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each site, and one for the pooled fit."""
        return self._frame("estimates")

    @property
    def heterogeneity(self) -> dict[str, float]:
        """Cochran's Q with its df and p, I2 and tau2."""
        return dict(self["heterogeneity"])


class Fit(Record):
    """Any fitted model. Saving and exporting it need no site, and so no approval."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model file, for `Federation.read_model` or DML's `read`."""
        Path(path).write_bytes(typed_json.model_file(self._computed()))

    def _predicted(self, data: Lazy[Any], type: str) -> Node:
        return function("predict", self, data, type=None if type == "response" else type)

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        with tempfile.TemporaryDirectory(prefix="fedra-") as folder:
            self.save(Path(folder, "fit.model"))
            Path(folder, "export.dml").write_text('exportOnnx(read("fit.model"), "fit.onnx")\n')
            command.run(["run", "export.dml"], folder)
            shutil.copyfile(Path(folder, "fit.onnx"), path)


class Model(Fit):
    """A fit with a formula, which applies to any table that has the formula's columns."""

    def predict(self, table: Rows, type: Literal["response", "link", "class"] = "response") -> Column:
        """A value for each row, at its site. For more than two classes, ask for the "class" or use `predict_proba`."""
        node = self._predicted(table, type)
        # With many classes there is no such column, which gives an error in place of a matrix that passes for one.
        return Column(node if type == "class" else graph.column(graph.statement(node, "predicted"), "predicted"))

    def predict_proba(self, table: Rows) -> Matrix:
        """For more than two classes, a column of chances for each."""
        return Matrix(graph.statement(self._predicted(table, "response"), "chances"))

    def evaluate(self, table: Rows, *, threshold: float | None = None, by_site: bool | None = None) -> Evaluation:
        return Evaluation.of_call(function("evaluate", self, table, threshold=threshold, by_site=by_site))


class Regression(Model):
    @property
    def summary(self) -> pd.DataFrame:
        """A row for each term: its estimate, error, test and interval, and any odds, rate or hazard ratio."""
        return self._frame("summary")

    @property
    def coefficients(self) -> pd.Series[Any]:
        return self.summary["estimate"]

    @property
    def covariance(self) -> pd.DataFrame:
        return self._frame("covariance")

    @property
    def notes(self) -> list[str]:
        """What a paper should say beside the table: rows left out, reference levels, and any approximation."""
        return list(self["notes"])

    def predict(self, table: Rows, type: Literal["response", "link", "class"] = "response") -> Column:
        """A value for each row, at its site."""
        return Column(self._predicted(table, type))

    def drop1(self, table: Rows) -> Lazy[pd.DataFrame]:
        """A test of each whole term. `table` is the one that the model was fitted to, as in the next two."""
        return Value(function("drop1", self, table), typed_json.to_frame)

    def site_estimates(self, table: Rows, term: str | None = None) -> SiteEstimates:
        """One coefficient as each site would estimate it alone."""
        level = function("as.scalar", graph.entry(self._node, "level"))
        return SiteEstimates.of_call(function("siteEstimates", self, table, term=term), level=level)

    def cox_zph(self, table: Rows, transform: Literal["km", "identity", "log"] | None = None) -> Lazy[pd.DataFrame]:
        """A test of proportional hazards for each term."""
        return Value(function("cox.zph", self, table, transform=transform), typed_json.to_frame)

    def _text(self) -> str:
        return "\n".join([self["title"], self.summary.to_string(float_format="{:.4g}".format), *self.notes])


class Trained(Fit):
    @property
    def history(self) -> pd.DataFrame:
        """The loss after each tree or round."""
        return self._frame("history").rename(index=int)


class BoostedTrees(Model, Trained):
    @property
    def importance(self) -> pd.DataFrame:
        return self._frame("importance")

    def _text(self) -> str:
        return f"{self['trees']} boosted trees on {self['rows']} rows, {self['family']}\n{self.importance}"


class TrainedNetwork(Trained):
    def _text(self) -> str:
        return f"A network on {self['rows']} rows, {self['family']}, as of round {self['rounds']}"


class Network(Model, TrainedNetwork):
    pass
