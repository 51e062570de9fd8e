"""Plots of released results, with matplotlib.

Each function takes a result of this package, or the DataFrame that a DML script gave to `output`. It draws in `ax`, or
else in a new figure, and returns the axes. It shows only what the sites have released, and asks them for nothing more.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fedra.lazy import Lazy, Value
from fedra.models import Evaluation, Regression, SiteEstimates, Trained
from fedra.survival import SurvivalCurves

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["calibration", "forest", "histogram", "roc", "survival", "training"]

_GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 1, "linestyle": "--", "zorder": 1}

# The height of a line of text, in points.
_LINE = 14


def forest(result: Regression | SiteEstimates | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each term's or site's estimate with its interval. Ratios are on a log scale, and the intercept is left out."""
    from matplotlib import ticker

    level = result["level"] if isinstance(result, Regression | SiteEstimates) else None
    if isinstance(result, Regression | SiteEstimates):
        result = result.summary if isinstance(result, Regression) else result.estimates
    table = _table(result, "estimate", "lower", "upper").drop(index="(Intercept)", errors="ignore")
    ratio = next((name for name in table.columns if name.endswith("ratio")), None)
    middle, lower, upper = (
        table[name].to_numpy()
        for name in ([ratio, "ratio lower", "ratio upper"] if ratio else ["estimate", "lower", "upper"])
    )
    weights = table["weight"].to_numpy() if "weight" in table else np.full(len(table), 25.0)
    ax = _axes(ax, 7.5, 1.1 + 0.36 * len(table))
    for row in range(len(table)):
        text = "no estimate"
        if np.isfinite([middle[row], lower[row], upper[row]]).all():
            text = _interval(middle[row], lower[row], upper[row])
            if np.isnan(weights[row]):
                ax.fill(
                    [lower[row], middle[row], upper[row], middle[row]], [row, row - 0.28, row, row + 0.28], color="C0"
                )
            else:
                ax.plot([lower[row], upper[row]], [row, row], color="C0", linewidth=1.5)
                ax.plot(middle[row], row, "s", color="C0", markersize=3 + 0.8 * np.sqrt(weights[row]))
        ax.annotate(
            text, (1, row), xycoords=("axes fraction", "data"), xytext=(8, 0), textcoords="offset points", va="center"
        )
    ax.axvline(1 if ratio else 0, **_GUIDE)
    if ratio:
        ax.set_xscale("log")
        decades = np.ptp(np.log10(ax.get_xlim()))
        if decades < 0.9:
            ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        else:
            ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 3 else (1,), numticks=8))
        ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.set_yticks(range(len(table)), [_plain(name) for name in table.index])
    label = (ratio or "estimate").capitalize() + (f" ({100 * level:g}% interval)" if level else "")
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=label)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    return ax


def survival(
    curves: SurvivalCurves | pd.DataFrame, at_risk: pd.DataFrame | None = None, ax: Axes | None = None
) -> Axes:
    """Each group's curve with its interval, over the numbers at risk. From DML it takes `grid` and `atRisk`.

    An exact curve has steps. Where the sites tell only intervals of time, straight lines join the estimates.
    """
    if isinstance(curves, SurvivalCurves):
        return survival(curves.grid, curves.at_risk, ax)
    table = _table(curves, "time", "survival", "std.error", "lower", "upper", "max.bias")
    groups = list(dict.fromkeys([*([] if at_risk is None else at_risk.index), *table.index]))
    title, labels = _group_labels(groups)
    ax, lines = _axes(ax, 7, 4.4 + 0.2 * len(groups)), []
    for number, group in enumerate(groups):
        own = table[table.index == group]
        time, share, lower, upper = (
            np.r_[start, own[name]] for start, name in zip((0, 1, 1, 1), ("time", "survival", "lower", "upper"))
        )
        is_exact = (own["max.bias"] == 0).all()
        style: dict[str, Any] = {"color": f"C{number}", "drawstyle": "steps-post" if is_exact else "default"}
        # The library warns of the same excess.
        is_coarse = np.r_[False, own["max.bias"] > np.maximum(own["std.error"], 0.005)]
        sure = np.argmax(is_coarse) if is_coarse.any() else len(time)
        lines += ax.plot(time[:sure], share[:sure], **style)
        if is_coarse.any():
            ax.plot(time[sure - 1 :], share[sure - 1 :], linestyle=":", **style)
            _note(ax, "dotted: may be off by more than its standard error")
        step: Any = "post" if is_exact else None
        ax.fill_between(time, lower, upper, color=f"C{number}", alpha=0.15, linewidth=0, step=step)
    ax.set(xlabel="Time", ylabel="Survival", ylim=(0, 1.02))
    if len(groups) > 1:
        ax.legend(lines, labels, title=title, frameon=False, alignment="left")
    if at_risk is not None:
        _numbers_at_risk(ax, at_risk.loc[groups], labels, is_estimated=bool((table["max.bias"] > 0).any()))
    ax.set_xlim(left=0)
    return ax


def _group_labels(groups: list[str]) -> tuple[str | None, list[str]]:
    """Groups such as `arm=a` and `arm=b` are shown as `a` and `b`, under the title `arm`."""
    prefix = groups[0].partition("=")[0] + "="
    if all(group.startswith(prefix) and group.count("=") == 1 for group in groups):
        return _plain(prefix[:-1]), [_plain(group.removeprefix(prefix)) for group in groups]
    return None, [_plain(group) for group in groups]


def _numbers_at_risk(ax: Axes, at_risk: pd.DataFrame, labels: list[str], is_estimated: bool) -> None:
    def write(text: str, x: float, shift: float, line: float, **style: Any) -> None:
        place: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
        ax.annotate(text, (x, 0), xytext=(shift, -_LINE * line), va="top", annotation_clip=False, **place, **style)

    # More numbers than this would run into each other.
    shown = at_risk.iloc[:, :: -(-len(at_risk.columns) // 12)]
    times = [float(time) for time in shown.columns]
    if len(times) > 1:
        ax.set_xticks(times)
    write("At risk", 0, -22, 2.6, ha="right", fontweight="bold")
    if is_estimated:
        write("(estimated)", 0, -18, 2.6, color="0.35")
    for number, (label, counts) in enumerate(zip(labels, shown.to_numpy())):
        write(label, 0, -22, 3.7 + number, ha="right", color=f"C{number}")
        for time, count in zip(times, counts):
            write(f"{count:.0f}", time, 0, 3.7 + number, ha="center")


def histogram(counts: Lazy[pd.DataFrame] | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The density of each bin, so that merged bins are in proportion. A note gives the count of a bin with no end."""
    table = _table(counts, "from", "to", "count", "density")
    is_closed = np.isfinite(table["to"] - table["from"])
    closed, ax = table[is_closed], _axes(ax, 6.4, 4)
    # The outline keeps a wide bin with few rows in sight.
    widths = closed["to"] - closed["from"]
    ax.bar(closed["from"], closed["density"], widths, align="edge", facecolor=("C0", 0.45), edgecolor="C0", zorder=3)
    notes = [
        f"{count:.0f} above {start:g}" if np.isfinite(start) else f"{count:.0f} up to {end:g}"
        for start, end, count in table.loc[~is_closed, ["from", "to", "count"]].to_numpy()
    ]
    note = f"{table['count'].sum():.0f} values" + (f"; not drawn: {' and '.join(notes)}" if notes else "")
    _note(ax, note)
    ax.set(xlabel=_plain(table.index.name or ""), ylabel="Density")
    return ax


def roc(result: Evaluation | pd.DataFrame, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """The points that the sites release, joined by lines. Several models can be drawn in one `ax`."""
    table = _table(result.curve if isinstance(result, Evaluation) else result, "recall", "specificity")
    table = table.dropna(subset=["recall", "specificity"])
    if table.empty:
        raise ValueError("there is no ROC curve: it needs two classes, and enough rows of each at the sites")
    area = result.scores["AUC"].iloc[0] if isinstance(result, Evaluation) else np.nan
    text = ", ".join(part for part in (label, None if np.isnan(area) else f"AUC {area:.3f}") if part)
    ax = _unit_square(ax, "1 \N{MINUS SIGN} specificity", "Sensitivity")
    ax.plot(
        np.r_[1, 1 - table["specificity"], 0],
        np.r_[1, table["recall"], 0],
        marker=".",
        label=_plain(text),
        clip_on=False,
    )
    if text:
        ax.legend(loc="lower right", frameon=False)
    return ax


def calibration(result: Evaluation | pd.DataFrame, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """The share of cases against the mean predicted chance, with a point for each interval, sized by its rows."""
    table = _table(result.calibration if isinstance(result, Evaluation) else result, "rows", "predicted", "observed")
    if table.empty:
        raise ValueError("there is no calibration: it needs an outcome with classes, and enough rows at the sites")
    ax = _unit_square(ax, "Predicted chance", "Observed share")
    (line,) = ax.plot(table["predicted"], table["observed"], linewidth=1, label=_plain(label or ""))
    sizes = 12 + 110 * table["rows"] / table["rows"].max()
    ax.scatter(
        table["predicted"],
        table["observed"],
        sizes,
        color=line.get_color(),
        edgecolors="white",
        zorder=3,
        clip_on=False,
    )
    if label:
        ax.legend(loc="upper left", frameon=False)
    return ax


def training(result: Trained | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The loss after each round or tree, with a mark where that of the held-out rows is lowest."""
    from matplotlib import ticker

    table = _table(result.history if isinstance(result, Trained) else result, "training").rename(index=int)
    if table.empty:
        raise ValueError("there is no history: boosted trees keep one only with `validation`")
    ax = _axes(ax, 6.4, 4)
    ax.plot(table["training"], label="training rows", marker="." if len(table) < 30 else None)
    if "validation" in table and table["validation"].notna().any():
        (line,) = ax.plot(table["validation"], label="held-out rows", marker="." if len(table) < 30 else None)
        best = table.index[int(table["validation"].argmin())]
        ax.plot(
            [best],
            [table["validation"].min()],
            "o",
            color=line.get_color(),
            markerfacecolor="white",
            label=f"lowest, at {best}",
        )
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.set(xlabel=str(table.index.name or "round").capitalize(), ylabel="Loss")
    ax.legend(frameon=False)
    return ax


def _table(given: Lazy[pd.DataFrame] | pd.DataFrame, *columns: str) -> pd.DataFrame:
    table = given.compute() if isinstance(given, Value) else given
    if not isinstance(table, pd.DataFrame) or not set(columns) <= set(table.columns):
        raise TypeError(f"this plot takes a result with the columns {', '.join(columns)}")
    return table


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is None:
        # It takes a second to import, which a study with no plot need not spend.
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _unit_square(ax: Axes | None, across: str, up: str) -> Axes:
    ax = _axes(ax, 4.6, 4.6)
    if not ax.lines:
        ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel=across, ylabel=up, aspect="equal")
    return ax


def _note(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="right", fontsize="small", color="0.35")


def _plain(text: object) -> str:
    """matplotlib would read what lies between two dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def _interval(middle: float, lower: float, upper: float) -> str:
    """All three numbers get the decimals that give the interval's width two digits, and at least two."""
    size, width = max(abs(lower), abs(upper)), upper - lower
    decimals = max(2 if size < 100 else 0, 1 - int(np.floor(np.log10(width)))) if width > 0 else 2
    form = f".{decimals}f" if decimals <= 6 and size < 1e7 else ".3g"
    return f"{middle:{form}} ({lower:{form}} to {upper:{form}})".replace("-", "\N{MINUS SIGN}")
