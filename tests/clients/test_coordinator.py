"""The package against a real coordinator, whose sites need approval."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from support import REPOSITORY, eventually

import fedra

POOLED = pd.concat(pd.read_csv(file) for file in (REPOSITORY / "examples/cohort/sites").glob("*/patients.csv"))


def analysis(federation):
    weights = pd.DataFrame({"sex": ["female", "male"], "weight": [1, 3]})
    patients = federation.table("patients").merge(weights, on="sex")
    return federation.study(died=patients["died"].mean(), weight=patients["weight"].mean())


def test_one_approval_covers_the_study_that_ran_on_made_up_sites(practice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    real = fedra.connect(practice.config, wait=False)
    assert real.dictionary().loc[("patients", "sex"), "categories"] == ["female", "male"]
    assert real.data_sets().loc["patients", "rows"].sum() == len(POOLED)
    with real.synthesize(rows=200) as made_up:
        assert 0 < analysis(made_up).run()["died"] < 1
        assert analysis(made_up).script == analysis(real).script
    assert practice.studies("waiting") == []

    with pytest.raises(fedra.RefusedError, match="approved"):
        analysis(real).run()
    practice.decide_next("approve")
    expected = {"died": POOLED["died"].mean(), "weight": 1 + 2 * (POOLED["sex"] == "male").mean()}
    assert analysis(real).run().outputs == pytest.approx(expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["practice"]


def test_a_job_waits_for_the_steward_and_tells_a_rejection(practice, capsys):
    mean = fedra.connect(practice.config, show_progress=True).table("patients")["died"].mean()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(mean.compute)
        eventually(lambda: "elapsed, waiting for approval at north" in capsys.readouterr().err)
        practice.decide_next("reject", "--reason", "Not in the protocol")
        with pytest.raises(fedra.RefusedError, match="Not in the protocol"):
            job.result()


def test_an_error_at_the_coordinator_points_at_the_python_line(practice):
    fit = fedra.connect(practice.config).table("patients").regression("died ~ (sex")
    with pytest.raises(fedra.ScriptError, match=r'regression\("died ~ \(sex"\)'):
        fit.compute()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_job_ends_with_the_program_that_waits_for_it(practice, stop):
    code = "import fedra, signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
    code += "fedra.connect(sys.argv[1]).table('patients')['died'].mean().compute()"
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "clients/python")}
    python = subprocess.Popen(
        [sys.executable, "-c", code, practice.config], env=environment, stderr=subprocess.PIPE, text=True
    )
    assert any("not approved yet" in line for line in python.stderr)
    python.send_signal(stop)
    assert stop == signal.SIGKILL or "KeyboardInterrupt" in python.stderr.read()
    python.wait()
    [job] = eventually(lambda: [job for job in practice.jobs() if job["state"] == "cancelled"])
    assert job["error"] == "error: the job was cancelled"
