"""The results of the survival methods. docs/reference/survival.md says how exact each is."""

import pandas as pd

from fedra.record import Record


class SurvivalCurves(Record):
    _results = ("curves", "medians", "grid", "atRisk")

    @property
    def curves(self) -> pd.DataFrame:
        """A row for each group and each of the times that were asked for, or else the whole `grid`."""
        return self._frame("curves")

    @property
    def medians(self) -> pd.DataFrame:
        return self._frame("medians")

    @property
    def grid(self) -> pd.DataFrame:
        """Each group's curve, as finely as the thresholds allow."""
        return self._frame("grid")

    @property
    def at_risk(self) -> pd.DataFrame:
        """A row for each group, and a column for 0 and each of the times, or else for a few round ones.

        Unless the curves are exact, these counts are estimates too.
        """
        return self._frame("atRisk").rename(columns=float).rename_axis(columns="time").astype("int64")

    def _text(self) -> str:
        return f"{self.medians}\n\nat risk:\n{self.at_risk}"


class LogRankTest(Record):
    _results = ("statistic", "p", "df", "events")

    @property
    def statistic(self) -> float:
        return self._number("statistic")

    @property
    def p(self) -> float:
        return self._number("p")

    @property
    def df(self) -> int:
        return int(self["df"])

    @property
    def events(self) -> pd.DataFrame:
        """Each group's observed and expected events."""
        return self._frame("events")

    def _text(self) -> str:
        return f"Log-rank test: {self.statistic:.4f} on {self.df} degrees of freedom, p = {self.p:.3g}\n{self.events}"
