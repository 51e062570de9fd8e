"""Scripts, errors, warnings and progress."""

import inspect

import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY

import fedra


def this_line():
    return inspect.currentframe().f_back.f_lineno


def test_a_script_gives_its_outputs_with_their_types(sites, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outputs = sites.run(REPOSITORY / "tests/methods/outputs.dml").outputs
    assert [outputs[name] for name in ("count", "share", "holds", "text")] == [3, 0.25, True, 'say "hi"\n']
    assert outputs["day"] == pd.Timestamp("2024-02-29") and outputs["list"][0] == 11e9
    np.testing.assert_equal(outputs["matrix"], [[1e10, 1e9], [np.nan, -np.inf]])
    assert outputs["table"].loc["first", "b"] == 1e9 and outputs["table"].index.name == "term"
    assert [kind.kind for kind in outputs["frame"].dtypes] == list("ffObM")
    assert list(tmp_path.iterdir()) == []


def test_a_script_takes_arguments_and_shows_what_it_prints(sites, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-a.dml").write_text('if ($on) print($text + " " + 2 * $k)')
    result = sites.run("-a.dml", {"on": True, "text": "--stats a=b", "k": -2})
    assert result.printed == capsys.readouterr().out == "--stats a=b -4\n" and result.outputs == {}


def test_an_error_in_a_script_has_its_line(sites, tmp_path):
    (tmp_path / "a.dml").write_text("x = 1\nprint(colMean(x))\n")
    with pytest.raises(fedra.ScriptError, match=r"print\(colMean\(x\)\)") as raised:
        sites.run(tmp_path / "a.dml")
    assert (raised.value.lineno, raised.value.help) == (2, "did you mean `colMeans`?")
    with pytest.raises(fedra.UsageError, match="cannot read the script"):
        sites.run(tmp_path / "missing.dml")


def test_an_error_points_at_the_python_line_that_caused_it(sites):
    table = sites.table("people")
    misspelt, line = table["agee"], this_line()
    table = table.assign(ratio=table["cost"] / misspelt)
    with pytest.raises(fedra.ScriptError, match="agee") as raised:
        table["ratio"].mean().compute()
    assert (raised.value.filename, raised.value.lineno) == (__file__, line)
    assert f'line {line}\n    misspelt, line = table["agee"]' in str(raised.value)


def test_so_does_an_error_within_the_library(sites):
    table = sites.table("people")
    fit, line = table.regression("cost ~ age", family="binomial"), this_line()
    with pytest.raises(fedra.ScriptError) as raised:
        sites.study(mean=table["age"].mean(), fit=fit).run()
    assert (raised.value.filename, raised.value.lineno) == (__file__, line)


def test_so_does_a_refusal(sites):
    table = sites.table("people")
    oldest, line = (table["id"] == "p7").sum(), this_line()
    with pytest.raises(fedra.RefusedError, match="min_rows") as raised:
        sites.study(mean=table["age"].mean(), oldest=oldest).run()
    assert raised.value.lineno == line and "widen" in raised.value.help
    with pytest.raises(fedra.RefusedError):
        table.compute()


def test_so_does_a_warning(sites):
    table = sites.table("people")
    some, line = table[table["dose"] > 0], this_line()
    with pytest.warns(fedra.FedraWarning, match="missing") as caught:
        some["age"].mean().compute()
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)


def test_a_site_out_of_reach(tmp_path):
    (tmp_path / "federation.toml").write_text('sites.north.address = "127.0.0.1:1"')
    sites = fedra.connect(tmp_path / "federation.toml", direct=True, insecure=True, wait=False)
    with pytest.warns(fedra.FedraWarning, match="plain text"), pytest.raises(fedra.UnavailableError, match="north"):
        sites.table("people")["age"].mean().compute()


def test_a_long_job_shows_its_round_and_stops_on_any_exception(folder, tmp_path, monkeypatch):
    (tmp_path / "a.dml").write_text('X = federated("people", columns=list("age"))\nwhile (sum(X) > 0) { X = X + 1 }')

    class Screen:
        def write(self, text):
            if "elapsed, round" in text:
                raise InterruptedError(text)

        def flush(self):
            pass

    monkeypatch.setattr("sys.stderr", Screen())
    with pytest.raises(InterruptedError, match=r"0:\d\d elapsed, round \d+, slowest site \w+"):
        fedra.simulate(folder, show_progress=True).run(tmp_path / "a.dml")
