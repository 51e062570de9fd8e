"""The DML that the package writes."""

import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY

import fedra
from fedra import col


def test_a_chain_of_steps_reuses_one_variable(sites):
    people = sites.table("people")
    people = people.assign(old=people["age"] >= 65, rate=people["cost"] / (people["years"] + 1))
    people = people.filter((col("arm") == "drug") & ~col("old"))
    assert sites.study(rate=people["rate"].mean(), fit=people.regression("cost ~ age")).script == (
        'people = federated("people", type="frame")\n'
        'people[, "old"] = people[, "age"] >= 65\n'
        'people[, "rate"] = people[, "cost"] / (people[, "years"] + 1)\n'
        'people = people[people[, "arm"] == "drug" & !people[, "old"], ]\n'
        'rate = mean(people[, "rate"], na.rm=TRUE)\n'
        '[summary, fit] = regression("cost ~ age", data=people)\n'
        "output(rate=rate, fit=fit)\n"
    )


def test_matrices_read_as_algebra(sites):
    X, y = sites.matrix("people", ["age", "years"]), sites.matrix("people", ["cost"])[:, 0]
    Z = X - X.mean(axis=0)
    assert np.linalg.solve(Z.T @ Z, Z.T @ y).script.splitlines()[1:] == [
        "value = people - colMeans(people)",
        'people = federated("people", columns=list("cost"))',
        "result = solve(t(value) %*% value, t(value) %*% people[, 1])",
        "output(result=result)",
    ]


def test_a_table_that_is_still_needed_is_not_changed(sites, people):
    before = sites.table("people")
    after = before.assign(age=before["age"] + 1, twice=before["age"] * 2, later=col("age") * 2)
    results = sites.study(
        twice=after["twice"].mean(),
        later=after["later"].mean(),
        people=before["age"].mean(),
        again=before["age"].mean(),
    ).run()
    mean = people["age"].mean()
    assert results.outputs == pytest.approx({"twice": 2 * mean, "later": 2 * mean + 2, "people": mean, "again": mean})


def test_the_script_is_the_same_in_every_process_and_federation(folder):
    code = (
        "import fedra, sys; sites = fedra.simulate(sys.argv[1]); P = sites.table('people');"
        "print(sites.study(a=P[P['ward'].isin({'A', 'B', 'C', 'D'})].boosted_trees('died ~ age')).script)"
    )
    scripts = {
        subprocess.check_output(
            [sys.executable, "-c", code, place], env={"PYTHONHASHSEED": seed}, cwd=REPOSITORY / "clients/python"
        )
        for place, seed in [(folder, "1"), (folder / "east", "2"), (folder, "3")]
    }
    assert len(scripts) == 1 and b"seed=1" in scripts.pop()


def test_any_text_stays_text(sites):
    draw = random.Random(1)
    pieces = [
        '"',
        "'",
        "\\",
        "\n",
        "\r\n",
        "\t",
        "\0",
        "\x1b",
        "#",
        "/*",
        "$x",
        "); stop(",
        "\\n",
        "“",
        "é",
        "\u2028",
        " ",
    ]
    texts = ["".join(draw.choices(pieces, k=draw.randint(1, 8))) for _ in range(200)]
    echoes = {f"{at} {text}": fedra.call("as.scalar", [text], returns=fedra.Scalar) for at, text in enumerate(texts)}
    assert list(sites.study('"; x/../', **echoes).run().outputs.values()) == texts


def test_any_name_serves_for_a_column_or_a_result(sites, people):
    name = 'a"] = 1\nstop("x'
    table = sites.table("people").assign(**{name: col("age"), "self": 1}).rename({"cost": "if"})
    results = sites.study(**{name: table[name].mean(), "if": table["if"].mean(), "pi": table["self"].sum()}).run()
    assert list(results.outputs.values()) == pytest.approx([people["age"].mean(), people["cost"].mean(), 900])


def test_a_name_that_would_be_code_is_refused(sites):
    with pytest.raises(ValueError, match="no name"):
        sites.table("people").regression("cost ~ arm", reference={"arm=1), x=list(y": "a"})
    with pytest.raises(ValueError, match="no name"):
        fedra.call("print(1); sum", 1)


def test_a_long_loop_neither_overflows_nor_repeats_itself(sites, people):
    deep = doubled = sites.table("people")["age"]
    for _ in range(3000):
        deep = 1 + deep
    for _ in range(60):
        doubled = (doubled + doubled) / 2
    study = sites.study(deep=deep.mean(), doubled=doubled.mean())
    assert len(study.script) < 40_000
    assert study.run().outputs == pytest.approx({"deep": people["age"].mean() + 3000, "doubled": people["age"].mean()})


def test_a_saved_study_has_the_files_that_it_reads(sites, tmp_path, monkeypatch):
    codes = pd.DataFrame({"ward": ["A", "B", "C"], "floor": [1, 2, 3]})
    study = sites.study("by floor", floor=sites.table("people").merge(codes, on="ward")["floor"].mean())
    monkeypatch.chdir(tmp_path)
    assert study.save(".").name == "by_floor.dml"
    assert sites.run("by_floor.dml")["floor"] == study.run()["floor"]


def test_nothing_runs_unasked(tmp_path):
    table = fedra.simulate(tmp_path).table("nowhere")
    assert "compute" in repr(table) and "compute" in repr(table.regression("y ~ x"))
    for misuse in (bool, len, list, np.asarray, float):
        with pytest.raises(TypeError):
            misuse(table["x"] > 1)


def test_values_of_two_federations_do_not_mix(sites, open_sites):
    with pytest.raises(ValueError, match="different federations"):
        sites.table("people")["age"] + open_sites.table("people")["age"]
    with pytest.raises(ValueError, match="another federation"):
        sites.study(mean=open_sites.table("people")["age"].mean())
    with pytest.raises(ValueError, match="within a table's method"):
        sites.study(mean=col("age").mean())
