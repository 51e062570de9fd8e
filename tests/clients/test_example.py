"""The example study gives the same numbers in DML, Python and R, and the tutorial's notebook runs."""

import os
import re
import runpy
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import nbclient
import nbformat
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import REPOSITORY, eventually, needs, needs_programs

import fedra

EXAMPLE = REPOSITORY / "examples/cohort"


@pytest.fixture(scope="module")
def sites():
    return fedra.simulate(EXAMPLE / "sites", secure_sums=True)


@pytest.fixture(scope="module")
def in_dml(sites):
    return sites.run(EXAMPLE / "study.dml").outputs


def test_python_gives_the_same_bits(sites, in_dml):
    results = runpy.run_path(str(EXAMPLE / "study.py"))["analysis"](sites).run()
    found = {name: results[name].summary for name in ("logistic", "mixed", "cox")}
    found |= {"table1": results["table1"], "curves": results["survival"].curves}
    assert found.keys() == in_dml.keys()
    for name, table in in_dml.items():
        assert_frame_equal(found[name], table, check_exact=True)


@pytest.fixture(scope="module")
def checked_r_package(tmp_path_factory):
    """The log of `R CMD check`, and an environment in which R finds the package that this has installed."""
    needs_programs("R")
    probe = ["Rscript", "-e", "library(jsonlite); library(processx); library(testthat)"]
    needs(
        "R's jsonlite, processx and testthat", subprocess.run(probe, capture_output=True, check=False).returncode == 0
    )
    folder = tmp_path_factory.mktemp("r")
    # The check would otherwise ask CRAN for its list of packages.
    (folder / "src/contrib").mkdir(parents=True)
    (folder / "src/contrib/PACKAGES").touch()
    (folder / "profile").write_text(f'options(repos = c(CRAN = "{folder.as_uri()}"))\n')
    environment = os.environ | {"R_PROFILE_USER": str(folder / "profile"), "R_LIBS": str(folder / "fedra.Rcheck")}
    subprocess.run(["R", "CMD", "build", REPOSITORY / "clients/r"], cwd=folder, check=True)
    command = ["R", "CMD", "check", "--no-manual", *folder.glob("fedra_*.tar.gz")]
    ran = subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    return ran.stdout, environment


def test_r_cmd_check_is_clean(checked_r_package):
    log, _ = checked_r_package
    assert "Status: OK" in log and "Warning" not in log and "checking tests" in log, log


def test_r_gives_the_same_bits(checked_r_package, in_dml, tmp_path):
    code = """
        source("study.R")
        tables <- c(results["table1"], lapply(results[2:4], `[[`, "summary"), results$survival["curves"])
        for (name in names(tables)) {
          exact <- lapply(tables[[name]], function(column) if (is.numeric(column)) sprintf("%.17g", column) else column)
          write.csv(list2DF(exact), file.path(commandArgs(TRUE), name), row.names = FALSE)
        }
    """
    (tmp_path / "compare.R").write_text(code)
    subprocess.run(["Rscript", tmp_path / "compare.R", tmp_path], cwd=EXAMPLE, env=checked_r_package[1], check=True)
    for name, table in in_dml.items():
        found = pd.read_csv(tmp_path / name, index_col=0, dtype=str).astype(float)
        assert_frame_equal(found, table, check_exact=True, check_dtype=False)


def test_r_submits_and_an_interrupt_cancels_its_job(checked_r_package, practice, tmp_path):
    (tmp_path / "fit.R").write_text(
        """library(fedra)
        patients <- fedra_table(fedra_connect(commandArgs(TRUE)), "patients")
        cat(round(coef(fedra_regression(died ~ 1, patients)) * 1400))"""
    )

    def start():
        command = ["Rscript", tmp_path / "fit.R", practice.config]
        started = subprocess.Popen(
            command, env=checked_r_package[1], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        assert any("not approved yet" in line for line in started.stderr)
        return started

    interrupted = start()
    interrupted.send_signal(signal.SIGINT)
    interrupted.communicate()
    assert [job["state"] for job in practice.jobs()] == ["cancelled"]
    waiting = start()
    practice.decide_next("approve")
    assert waiting.communicate()[0] == "702"


def test_the_notebook_runs_from_the_dictionary_to_a_plot(practice, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "clients/python"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(REPOSITORY / "examples/tutorial/tutorial.ipynb", as_version=4)
    client = nbclient.NotebookClient(notebook, timeout=900, resources={"metadata": {"path": practice.folder.parent}})
    with ThreadPoolExecutor() as pool:
        running = pool.submit(client.execute)
        eventually(lambda: running.done() and running.result() or practice.studies("waiting"))
        practice.decide_next("approve")
        running.result()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "".join(output.get("text", "") + output.get("data", {}).get("text/plain", "") for output in outputs)
    assert "the cohort refuses" in shown and re.search(r"treatmentsurgery +-0\.4316", shown)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert len(practice.jobs()) == 1


@pytest.mark.parametrize("page", ["README.md", "docs/reference/python.md"])
def test_the_first_example_of_a_page_runs(page, monkeypatch, capsys):
    monkeypatch.chdir(REPOSITORY)
    _, code, _, following, *_ = (REPOSITORY / page).read_text().split("```")
    exec(code.removeprefix("python"), {})  # noqa: S102
    printed = [line.rstrip() for line in capsys.readouterr().out.splitlines()]
    assert printed == following.splitlines()[1:] if following.startswith("text") else printed[1].startswith("term")
