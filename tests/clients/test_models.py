"""The library's models, through their methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fedra
from fedra import layers


def test_a_regression_is_that_of_the_pooled_rows(sites, people):
    fit = sites.table("people").regression("cost ~ dose + arm", reference={"arm": "placebo"})
    complete = people.dropna(subset="dose")
    X = np.column_stack([np.ones(len(complete)), complete["dose"], complete["arm"] == "drug"])
    coefficients, [squares], *_ = np.linalg.lstsq(X, complete["cost"])
    assert fit.summary.index.name == "term" and list(fit.summary.index) == ["(Intercept)", "dose", "armdrug"]
    assert_allclose(fit.coefficients, coefficients)
    assert_allclose(fit.covariance, np.linalg.inv(X.T @ X) * squares / (len(X) - 3), atol=1e-12)
    assert fit["omitted"] == 900 - len(X) and f"{fit['omitted']} rows are left out for missing values" in fit.notes
    assert "armdrug" in repr(fit) and fit.notes[-1] in repr(fit)


def test_one_study_brings_all_its_results(folder, tmp_path):
    (tmp_path / "sites").symlink_to(folder)
    sites = fedra.simulate(tmp_path / "sites")
    table = sites.table("people")
    fit, cox = (
        table.regression("died ~ age + arm", family="binomial"),
        table.regression("Surv(years, died) ~ age + strata(site)"),
    )
    weights, balance = table.propensity_weights("smoker ~ age")
    results = sites.study(
        fit=fit,
        terms=fit.drop1(table),
        by_site=fit.site_estimates(table, "age"),
        risk=fit.predict(table).mean(),
        zph=cox.cox_zph(table, "identity"),
        rank=table.log_rank_test("Surv(years, died) ~ arm + strata(site)"),
        balance=balance,
        weighted=table.assign(w=weights).regression("cost ~ smoker", weights="w", robust=True),
        pooled=table.impute(["cost", "dose", "age"], m=2, iterations=1).regression("cost ~ dose"),
    ).run()
    died = table["died"].mean().compute()
    (tmp_path / "sites").unlink()
    assert_frame_equal(fit.summary, results["fit"].summary)
    assert list(results["terms"].index) == ["age", "arm"] and list(results["zph"].index) == ["age", "GLOBAL"]
    assert results["by_site"].estimates.loc["pooled", "estimate"] == fit.coefficients["age"]
    assert results["by_site"].heterogeneity["df"] == 2 and results["rank"].df == 1
    assert results["risk"] == pytest.approx(died) and results["rank"].events["observed"].sum() == round(900 * died)
    assert list(results["balance"].index) == ["age"] and "weighted by w" in results["weighted"].notes
    assert results["pooled"]["rows"] == 900 and "fmi" in results["pooled"].summary


def test_numbers_at_risk(sites, people):
    table = sites.table("people")
    curves, stated = table.kaplan_meier("Surv(years, died) ~ arm"), table.kaplan_meier("Surv(years, died) ~ arm", [2.5])
    sites.study(curves=curves, stated=stated).run()
    assert_frame_equal(curves.curves, curves.grid)
    assert list(stated.curves["time"]) == [2.5, 2.5] and {1, 2, 3, 4} <= set(stated.grid["time"])
    for at_risk in (curves.at_risk, stated.at_risk):
        for arm, own in people.groupby("arm"):
            assert list(at_risk.loc[f"arm={arm}"]) == [(own["years"] >= time).sum() for time in at_risk.columns]
    assert list(stated.at_risk.columns) == [0, 2.5] and curves.at_risk.columns[-1] == 4


def test_each_job_fits_the_same_model(sites, tmp_path):
    table = sites.table("people")
    trees = table.boosted_trees("died ~ age + dose + ward", trees=10, depth=2, min_leaf=20, validation=0.3)
    assert trees.importance.index[0] == "age"
    trees.save(tmp_path / "trees.model")
    saved = sites.read_model(tmp_path / "trees.model")
    assert_frame_equal(saved.history, trees.history)
    assert saved.predict(table).std().compute() == trees.predict(table).std().compute()


def test_many_classes_do_not_pass_for_one_column(sites):
    table = sites.table("people").dropna("ward")
    network = table.neural_network(
        "ward ~ age + arm", [layers.dense(4, "tanh"), layers.dense(3)], rounds=2, batch_size=64
    )
    assert network.predict_proba(table).mean(axis=0).to_pandas().compute().sum() == pytest.approx(1)
    with pytest.raises(fedra.ScriptError, match="predicted"):
        network.predict(table).mean().compute()


def test_a_fit_is_exported_with_no_site(sites, tmp_path):
    sites.table("people").regression("cost ~ age").save(tmp_path / "fit.model")
    fedra.simulate(tmp_path).read_model(tmp_path / "fit.model").export_onnx(tmp_path / "fit.onnx")
    assert b"predicted" in (tmp_path / "fit.onnx").read_bytes()
    with pytest.raises(fedra.ScriptError, match="not the model file"):
        sites.read_model(tmp_path / "fit.onnx")
