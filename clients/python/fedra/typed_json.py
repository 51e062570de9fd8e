"""Values as the JSON of named results and model files, which docs/reference/results.md describes."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Entry = dict[str, Any]
Array = NDArray[np.float64]

_INTEGERS = ("INT32", "INT64")


def decode(entry: Entry) -> Any:
    """A matrix is a DataFrame if it has any names, and a list is a dict if its entries all have their own."""
    match entry["type"]:
        case "double":
            return float(entry["value"])
        case "date":
            return pd.Timestamp(entry["value"])
        case "matrix" if entry["rowNames"] is None and entry["columnNames"] is None:
            return to_array(entry)
        case "matrix" | "table" | "frame":
            return to_frame(entry)
        case "list":
            names = [own["name"] for own in entry["entries"]]
            values = [decode(own) for own in entry["entries"]]
            return dict(zip(names, values)) if names and all(names) and len(set(names)) == len(names) else values
        case _:
            return entry["value"]


def member(entry: Entry, name: str) -> Entry:
    for own in entry["entries"]:
        if own["name"] == name:
            return dict(own)
    raise KeyError(f"{name!r}; there are {', '.join(own['name'] for own in entry['entries'] if own['name'])}")


def to_array(entry: Entry) -> Array:
    if entry["type"] == "frame":
        return to_frame(entry).to_numpy(dtype=float, na_value=np.nan)
    if "cells" not in entry:
        return np.array([[float(entry["value"])]])
    # numpy reads the strings "NaN" and "Infinity" too.
    return np.array(entry["cells"], dtype=float).reshape(entry["shape"])


def to_frame(entry: Entry) -> pd.DataFrame:
    if entry["type"] == "frame":
        return pd.concat([_to_column(column) for column in entry["columns"]], axis="columns")
    rows = None if entry["rowNames"] is None else pd.Index(entry["rowNames"], name=entry["heading"])
    return pd.DataFrame(to_array(entry), index=rows, columns=entry["columnNames"])


def _to_column(column: Entry) -> "pd.Series[Any]":
    cells, kind, name = column["cells"], column["type"], column["name"]
    if kind in ("STRING", "TEXT", "CATEGORY"):
        return pd.Series(cells, name=name)
    if kind == "DATE":
        return pd.to_datetime(pd.Series(cells, name=name), format="ISO8601")
    if kind == "BOOLEAN":
        return pd.Series(cells, name=name, dtype="boolean" if None in cells else "bool")
    if kind in _INTEGERS:
        return pd.Series(cells, name=name, dtype="Int64" if None in cells else "int64")
    numbers = pd.Series(np.array(cells, dtype=float), name=name)
    return pd.to_timedelta(numbers, unit="D") if kind == "DURATION" else numbers


def model_file(entry: Entry) -> bytes:
    """A file that DML's `read` takes as this list."""
    text = json.dumps({"fedraModel": 1, "model": entry | {"name": None}}, allow_nan=False, ensure_ascii=False)
    return (text + "\n").encode()


def of_list(entries: Mapping[str, Entry] | list[Entry]) -> Entry:
    if isinstance(entries, Mapping):
        entries = [entry | {"name": name} for name, entry in entries.items()]
    return {"type": "list", "entries": entries}


def of_array(array: Array) -> Entry:
    return {
        "type": "matrix",
        "shape": array.shape,
        "cells": [[_number(cell) for cell in row] for row in array.tolist()],
    }


def of_frame(frame: pd.DataFrame) -> Entry:
    return {"type": "frame", "columns": [_of_column(str(name), column) for name, column in frame.items()]}


def _of_column(name: str, column: "pd.Series[Any]") -> Entry:
    present = column.dropna().astype(object)
    kind = pd.api.types.infer_dtype(present)
    if kind in ("string", "empty"):
        type_name, cells = "TEXT", list(present)
    elif kind == "boolean":
        type_name, cells = "BOOLEAN", [bool(cell) for cell in present]
    elif kind in ("integer", "floating", "mixed-integer-float"):
        if any(isinstance(cell, int) and abs(cell) > 2**53 for cell in present):
            raise ValueError(f"the column {name!r} has whole numbers that a double cannot hold; make it text")
        type_name, cells = "FP64", [_number(float(cell)) for cell in present]
    elif kind in ("date", "datetime", "datetime64") and all(pd.Timestamp(cell).tz is None for cell in present):
        type_name, cells = "DATE", [pd.Timestamp(cell).isoformat(" ") for cell in present]
    else:
        raise TypeError(f"the column {name!r} must hold only text, numbers, booleans, or dates with no time zone")
    remaining = iter(cells)
    return {"name": name, "type": type_name, "cells": [None if gap else next(remaining) for gap in column.isna()]}


def _number(cell: float) -> float | str:
    return cell if math.isfinite(cell) else json.dumps(cell)
