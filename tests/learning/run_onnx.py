"""Runs each ONNX file of a folder in onnxruntime, and prints its name and how far it is from fedra's predictions."""

import csv
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

NUMBERS = {"": np.nan, "TRUE": 1.0, "FALSE": 0.0}

folder = Path(sys.argv[1])
rows = list(csv.DictReader((folder / "rows.csv").read_text().splitlines()))
for path in sorted(folder.glob("*.onnx")):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    inputs = {}
    for port in session.get_inputs():
        if port.name == "X":
            inputs["X"] = np.loadtxt(folder / "X.csv", delimiter=",")
        elif port.type == "tensor(string)":
            inputs[port.name] = np.array([[row[port.name]] for row in rows], dtype=object)
        else:
            inputs[port.name] = np.array([[float(NUMBERS.get(row[port.name], row[port.name]))] for row in rows])
    [found] = session.run(["predicted"], inputs)
    expected = np.loadtxt(path.with_suffix(".csv"), delimiter=",", ndmin=2)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected), err_msg=path.stem, strict=True)
    print(path.stem, ",".join(sorted(inputs)), np.nanmax(np.abs(found - expected)) / np.nanmax(np.abs(expected)))
