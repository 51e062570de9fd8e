"""Tables give what pandas gives on the pooled rows."""

import datetime

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import fedra
from fedra import col

pytestmark = pytest.mark.filterwarnings("ignore::fedra.FedraWarning")

LOOSELY = {"check_dtype": False, "check_index_type": False}

COLUMNS = {
    "floor division": lambda t: (t["age"] - 60) // 7,
    "remainder": lambda t: (t["age"] - 60) % -7,
    "signs and powers": lambda t: -(t["dose"] ** 2) - (-2) ** t["years"] - (1 - t["age"]) / (2 / t["years"]),
    "halves": lambda t: (t["age"] / 2 - 30).round(),
    "decimals": lambda t: (t["cost"] / 7).round(2) + t["cost"].round(-1),
    "numpy": lambda t: np.log10(t["cost"]) * np.sqrt(abs(t["dose"])) + np.maximum(t["dose"], 0),
    "centred": lambda t: (t["dose"] - t["dose"].mean()) / t["dose"].std(),
    "logic": lambda t: (t["age"] > 50) & ~t["smoker"] | (t["arm"] == "drug") ^ t["dose"].isna(),
    "filled": lambda t: t["dose"].fillna(t["dose"].median()).clip(-1, 1),
    "filled text": lambda t: t["ward"].fillna("none"),
    "swapped": lambda t: t["ward"].replace({"A": "B", "B": "A"}),
    "kept": lambda t: t["cost"].where(t["age"].between(40, 50)),
    "or else": lambda t: t["dose"].where(t["dose"] > 0, 0),
    "mapped": lambda t: t["ward"].map({"A": 1, "B": 2.5}),
    "blanked": lambda t: t["ward"].replace({"A": None}).isna(),
    "whole": lambda t: ((t["cost"] - 160) / 7).astype(int) + t["smoker"].astype(int),
    "finite": lambda t: np.isfinite(t["dose"]) * np.log1p(t["cost"].abs()),
    "listed": lambda t: t["ward"].isin(["A", "C"]),
    "not listed": lambda t: ~t["dose"].isin([0.5, -1, float("nan")]),
    "none listed": lambda t: t["ward"].isin([]),
    "year": lambda t: t["seen"].dt.year * 100 + t["seen"].dt.month,
    "days": lambda t: (t["seen"] - pd.Timestamp("2020-06-01 12:00")).dt.days,
    "later": lambda t: t["seen"] + datetime.timedelta(days=30),
    "after": lambda t: t["seen"] >= "2021-01-01",
}


def test_new_columns(open_sites, people):
    computed = open_sites.table("people").assign(**COLUMNS).compute()
    assert_frame_equal(computed, people.assign(**COLUMNS), **LOOSELY)


STATISTICS = {
    **{
        name: lambda t, name=name: getattr(t["dose"], name)()
        for name in ("count", "sum", "mean", "std", "var", "min", "median")
    },
    "missing": lambda t: t["dose"].mean(skipna=False),
    "numpy's": lambda t: np.mean(t["dose"]) + np.std(t["dose"]) + np.max(t["dose"]),
    "quantile": lambda t: t["cost"].quantile(0.333),
    "categories": lambda t: t["ward"].nunique(),
    "of some": lambda t: t["cost"][t["age"] > 60].max() - t[t["smoker"]]["cost"].mean(),
    "complete": lambda t: t.dropna().shape[0],
    "partly complete": lambda t: t.dropna(subset=["ward"]).shape[0],
}


@pytest.mark.parametrize("secure_sums", [False, True])
def test_statistics(folder, people, secure_sums):
    sites = fedra.simulate(folder, secure_sums=secure_sums)
    results = sites.study(**{name: of(sites.table("people")) for name, of in STATISTICS.items()}).run()
    assert results.outputs == pytest.approx({name: of(people) for name, of in STATISTICS.items()}, nan_ok=True)


def test_statistics_of_dates_are_dates(sites, people):
    seen = sites.table("people")["seen"]
    results = sites.study(first=seen.min(), third=seen.quantile(0.3)).run()
    assert results["first"] == people["seen"].min()
    assert abs(results["third"] - people["seen"].quantile(0.3)) < pd.Timedelta(seconds=1)


@pytest.mark.parametrize("secure_sums", [False, True])
def test_groups_are_pooled_over_the_sites(folder, people, secure_sums):
    sites = fedra.simulate(folder, secure_sums=secure_sums)
    table = sites.table("people")
    statistics = {
        name: ("dose", name) for name in ("size", "count", "sum", "mean", "std", "var", "min", "max", "median")
    }
    statistics |= {"again": ("dose", "mean"), "latest": ("seen", "max"), "wards": ("ward", "count")}
    results = sites.study(
        all=table.groupby(["smoker", "arm"]).agg(**statistics),
        mean=table.groupby("years")["cost"].mean(),
        size=table[(table["ward"] == "A") | (table["died"] == 1)].groupby(["ward", "died"]).size(),
    ).run()
    assert_frame_equal(results["all"], people.groupby(["smoker", "arm"]).agg(**statistics), **LOOSELY)
    assert_series_equal(results["mean"], people.groupby("years")["cost"].mean())
    some = people[(people["ward"] == "A") | (people["died"] == 1)]
    assert_series_equal(results["size"], some.groupby(["ward", "died"]).size().rename("size"), **LOOSELY)


def test_a_group_with_no_value_has_no_statistic(sites, people):
    def by_arm(table):
        only = table.assign(only=table["dose"].where(table["arm"] == "drug"))
        return only.groupby("arm")["only"].agg(["count", "sum", "min", "mean", "std", "median"])

    assert_frame_equal(by_arm(sites.table("people")).compute(), by_arm(people), **LOOSELY)


def test_summaries_and_joins(open_sites, people, visits):
    statistics = {"n": ("day", "size"), "data": ("value, mg", "mean"), "last value": ("value, mg", "last")}
    summary = open_sites.table("visits").summarise("id", order_by="day", **statistics)
    joined = open_sites.table("people")[["id", "age"]].merge(summary, how="left", on="id", validate="one_to_one")
    pooled = visits.sort_values("day").groupby("id").agg(**statistics).reset_index()
    assert_frame_equal(joined.compute(), people[["id", "age"]].merge(pooled, how="left", on="id"), **LOOSELY)


def test_a_local_table_keeps_its_types_in_a_join(open_sites, people):
    wards = pd.DataFrame(
        {
            "name": ["A", "B"],
            "code": ["007", "NA"],
            "age": [1.5, np.nan],
            "is_new": [True, False],
            "opened": pd.to_datetime(["2001-02-03", None]),
        }
    )
    options = {"left_on": "ward", "right_on": "name", "suffixes": ("", " of ward")}
    joined = open_sites.table("people")[["ward", "age"]].merge(wards, **options).compute()
    assert_frame_equal(joined, people[["ward", "age"]].merge(wards, **options).drop(columns="name"), **LOOSELY)


def test_columns_by_name(sites, people):
    def changed(table):
        return table.drop(columns=["id", "seen"]).rename(columns={"age": "cost", "cost": "age"})

    table = changed(sites.table("people"))
    results = sites.study(names=table.columns, means=table[["age", "cost", "dose"]].mean(), counts=table.count()).run()
    assert results["names"] == list(changed(people))
    assert_series_equal(results["means"], changed(people)[["age", "cost", "dose"]].mean())
    assert_series_equal(results["counts"], changed(people).count(), **LOOSELY)
    with pytest.raises(fedra.ScriptError, match="agee"):
        table.drop("agee").count().compute()


def test_counts_and_descriptions(sites, people):
    table = sites.table("people").assign(band=col("age").cut([30, 50, 70, 90], ["young", "middle", "old"], right=False))
    results = sites.study(
        bands=table["band"].value_counts(),
        cross=table.crosstab("arm", "ward"),
        described=table[["age", "dose"]].describe(),
        corr=table[["age", "cost"]].corr(),
    ).run()
    bands = pd.cut(people["age"], [30, 50, 70, 90], labels=["young", "middle", "old"], right=False)
    assert results["bands"].to_dict() == bands.value_counts().to_dict()
    assert list(results["bands"].index) == ["young", "middle", "old"]
    assert_frame_equal(results["cross"], pd.crosstab(people["arm"], people["ward"]), **LOOSELY)
    assert results["described"].loc["dose", "sd"] == pytest.approx(people["dose"].std())
    assert_frame_equal(results["corr"], people[["age", "cost"]].corr())


def test_small_counts_can_be_withheld(sites):
    rare = sites.table("people")["age"].cut([0, 30, 50, 70, 100])
    with pytest.raises(fedra.RefusedError):
        rare.value_counts().compute()
    assert rare.value_counts(withhold_small=True).compute().isna().iloc[0]


def test_a_split_is_the_same_in_every_job(sites, people):
    first, second = sites.table("people").split(0.7)
    assert first["cost"].sum().compute() + second["cost"].sum().compute() == pytest.approx(people["cost"].sum())
    assert 550 < first.shape[0].compute() < 700


def test_assigning_forgets_an_earlier_result(open_sites):
    table = open_sites.table("people")[["age"]]
    study = open_sites.study(table=table)
    table["twice"] = table["age"] * 2
    assert list(study.run()["table"]) == ["age"] and list(table.compute()) == ["age", "twice"]


def test_keys_of_any_name_or_type(sites, people):
    day = pd.Timestamp("2020-01-01 06:00")
    table = sites.table("people").assign(size=col("smoker"), day=np.where(col("age") > 60, day, day.normalize()))
    pooled = people.assign(size=people["smoker"], day=np.where(people["age"] > 60, day, day.normalize()))
    statistics = {"size": ("age", "size"), "mean": ("age", "mean")}
    found = table.groupby(["size", "day"]).agg(**statistics).compute()
    assert_frame_equal(found, pooled.groupby(["size", "day"]).agg(**statistics), **LOOSELY)


def test_several_quantiles_and_a_recoding_that_is_a_number(sites, people):
    table = sites.table("people")
    trend = table.assign(grade=table["ward"].map({"A": 1, "B": 2, "C": 3})).regression("cost ~ grade")
    results = sites.study(trend=trend, quartiles=table["cost"].quantile([0.25, 0.75])).run()
    assert_series_equal(results["quartiles"], people["cost"].quantile([0.25, 0.75]))
    assert list(trend.summary.index) == ["(Intercept)", "grade"]


def test_what_pandas_would_do_otherwise_is_refused(sites):
    table = sites.table("people")
    for remedy, misuse in {
        "`map`": lambda: table["ward"].replace({"A": 1}),
        "parentheses": lambda: table["age"] & 1,
        "isna": lambda: np.not_equal(table["ward"], np.nan),
        "compute": lambda: table[["age", "cost"]] == 2,
        "by name": lambda: table.groupby("arm").agg({"age": "mean"}),
    }.items():
        with pytest.raises(TypeError, match=remedy):
            misuse()
