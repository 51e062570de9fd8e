"""Each plot draws the numbers that were released, and no others."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import fedra
from fedra import layers, plot


@pytest.fixture(scope="module")
def results(folder):
    sites = fedra.simulate(folder)
    table = sites.table("people")
    fit = table.regression("died ~ age + arm", family="binomial")
    return sites.study(
        fit=fit,
        by_site=fit.site_estimates(table, "age"),
        curves=table.kaplan_meier("Surv(years, died) ~ arm"),
        cost=table["cost"].histogram([120, 140, 160, 200]),
        scores=fit.evaluate(table),
        network=table.neural_network("died ~ age", [layers.dense(1)], rounds=4, validation=0.3),
    ).run()


@pytest.fixture(autouse=True)
def draws_each_figure():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO())
    pyplot.close("all")


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_a_forest_of_terms_has_their_ratios(results):
    ax, summary = plot.forest(results["fit"]), results["fit"].summary
    assert [label.get_text() for label in ax.get_yticklabels()] == ["age", "armplacebo"]
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio (95% interval)")
    assert_allclose(ax.lines[2].get_xdata(), summary.loc["armplacebo", ["ratio lower", "ratio upper"]])
    assert texts(ax)[1] == "{:.2f} ({:.2f} to {:.2f})".format(*summary.loc["armplacebo"].iloc[-3:])


def test_a_forest_of_sites_has_a_diamond_and_says_what_is_missing(results):
    assert "95%" in plot.forest(results["by_site"]).get_xlabel()
    estimates = results["by_site"].estimates
    estimates.loc["west"] = np.nan
    ax = plot.forest(estimates)
    assert texts(ax)[2] == "no estimate"
    assert ax.patches[0].get_xy()[:, 0].max() == estimates.loc["pooled", "ratio upper"]


def test_survival_has_steps_and_the_numbers_at_risk(results):
    ax, curves = plot.survival(results["curves"]), results["curves"]
    assert ax.lines[0].get_drawstyle() == "steps-post"
    assert_allclose(ax.lines[0].get_ydata(), [1, *curves.grid.loc["arm=drug", "survival"]])
    rows = [[arm, *map(str, curves.at_risk.loc[f"arm={arm}"])] for arm in ("drug", "placebo")]
    assert texts(ax) == ["At risk", *rows[0], *rows[1]] and list(ax.get_xticks()) == list(curves.at_risk.columns)


def test_a_curve_is_dotted_where_it_is_coarse(results):
    grid = results["curves"].grid.loc[["arm=drug"]]
    grid = grid[grid["time"] > 0].assign(**{"max.bias": [0.001, 0.001, 0.09, 0.09]})
    ax = plot.survival(grid, results["curves"].at_risk.iloc[:1])
    sure, coarse = ax.lines
    assert "(estimated)" in texts(ax)
    assert (list(sure.get_xdata()), list(coarse.get_xdata()), coarse.get_linestyle()) == ([0, 1, 2], [2, 3, 4], ":")


def test_a_histogram_counts_the_bins_that_it_cannot_draw(results, people):
    ax, cost = plot.histogram(results["cost"]), people["cost"]
    areas = [900 * bar.get_width() * bar.get_height() for bar in ax.patches]
    assert_allclose(areas, pd.cut(cost, [120, 140, 160, 200], include_lowest=True).value_counts(sort=False))
    assert f"{(cost < 120).sum()} up to 120 and {(cost > 200).sum()} above 200" in ax.get_title("right")


def test_roc_and_calibration(results):
    scores = results["scores"]
    curve = plot.roc(scores, label="logistic").lines[1]
    area = -np.trapezoid(curve.get_ydata(), curve.get_xdata())
    assert area == pytest.approx(scores.scores["AUC"].iloc[0], abs=0.03) and curve.get_label().startswith(
        "logistic, AUC 0."
    )
    assert_allclose(
        plot.calibration(scores).collections[0].get_offsets(), scores.calibration[["predicted", "observed"]]
    )


def test_training_marks_the_round_that_was_kept(results):
    network = results["network"]
    training, held_out, best = plot.training(network).lines
    assert_allclose(np.c_[training.get_ydata(), held_out.get_ydata()], network.history)
    assert list(best.get_xdata()) == [network["rounds"]]


def test_a_label_is_no_formula(results):
    names = {"age": r"$\nonsense{$", "arm=drug": r"_arm=$\a{$"}
    plot.forest(results["fit"].summary.rename(index=names))
    ax = plot.survival(results["curves"].grid.rename(index=names), results["curves"].at_risk.rename(index=names))
    assert len(ax.get_legend().get_texts()) == 2
    with pytest.raises(TypeError, match="columns"):
        plot.histogram(results["fit"].summary)
