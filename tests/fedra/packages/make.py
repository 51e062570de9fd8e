"""Writes the Stata, SPSS and SAS files in this folder, with pandas 3.1 and pyreadstat 1.3.

Beside each is a `.expected` file with what those libraries read from it: a line for each column, with its name, its
type and its cells between tabs. A text starts with an apostrophe, and a missing cell is empty.
"""

import ctypes
import datetime as dt
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat
from pyreadstat import _readstat_writer

HERE = Path(__file__).parent
NAN = float("nan")
DAYS = [dt.datetime(2020, 3, 1), dt.datetime(1959, 12, 31), None, dt.datetime(1900, 7, 2), dt.datetime(2099, 12, 31)]
MOMENTS = [
    dt.datetime(2020, 3, 1, 13, 45, 10, 500000),
    dt.datetime(1959, 12, 31, 23, 59, 59),
    None,
    dt.datetime(1969, 12, 31, 18),
    dt.datetime(1970, 1, 1),
]
NUMBERS = [0.1, -1e21, NAN, 151.0, -99.0]
SECONDS = [49510.5, 0.0, NAN, 86399.0, 60.0]
NAMES = ["Zoë", "345.10", "", "two words", "007"]


def shown(cell: Any) -> str:
    if isinstance(cell, str):
        return f"'{cell.rstrip()}" if cell.strip() else ""
    if pd.isna(cell):
        return ""
    if isinstance(cell, dt.time):
        return repr(cell.hour * 3600 + cell.minute * 60 + cell.second + cell.microsecond / 1e6)
    return cell.isoformat() if isinstance(cell, dt.date) else repr(float(cell))


def expect(name: str, table: Any, categories: str = "") -> None:
    lines = []
    for column in table:
        cells = list(table[column])
        first = next((cell for cell in cells if shown(cell)), "")
        kinds = [(str, "text"), (dt.date, "date"), (dt.time, "duration"), (object, "number")]
        kind = "category" if column in categories.split() else next(k for t, k in kinds if isinstance(first, t))
        lines.append("\t".join([column, kind, *map(shown, cells)]) + "\n")
    (HERE / f"{name}.expected").write_text("".join(lines), encoding="utf-8")


def seconds_since(epoch: dt.datetime, moments: list[dt.datetime | None]) -> list[float]:
    return [(moment - epoch).total_seconds() if moment else NAN for moment in moments]


def stata_from_pandas(version: int, byte_order: str) -> None:
    units = {f"date_{unit}": unit for unit in ["td", "tw", "tm", "tq", "th", "ty"]} | {"moment": "tc"}
    table = pd.DataFrame(
        {
            "byte_": pd.array([-127, 100, None, 0, 1], dtype="Int8"),
            "int_": pd.array([-32767, 32740, None, 0, 1], dtype="Int16"),
            "long_": pd.array([-2147483647, 2147483620, None, 0, 1], dtype="Int32"),
            "single": np.array([0.1, 6.1, NAN, -2.5, 999.9], dtype="float32"),
            "number": NUMBERS,
            "name": NAMES,
            "sex": pd.Categorical(["female", "male", None, "female", "männlich"]),
            "pain": np.array([0, 3, 10, -1, 0], dtype="int8"),
            "moment": pd.to_datetime(MOMENTS),
        }
        | {column: pd.to_datetime(DAYS) for column in units if column != "moment"}
    )
    options = {}
    if version >= 117:
        # In the format 117, pandas does not read back a long string that is not ASCII.
        table["note"] = [("é" if version > 117 else "e") + "long " * 420 + "end", "short", "", "short", "last"]
        options["convert_strl"] = ["note"]
    name = f"pandas-{version}.dta"
    table.to_stata(
        HERE / name,
        version=version,
        byteorder=byte_order,
        write_index=False,
        convert_dates=units,
        value_labels={"pain": {0: "none", 10: "worst", -1: "not asked"}},
        time_stamp=dt.datetime(2020, 1, 1),
        **options,
    )
    expect(name, pd.read_stata(HERE / name), "sex pain")


def stata_from_pyreadstat(version: int) -> None:
    name = f"pyreadstat-{version}.dta"
    table = pd.DataFrame(
        {
            "age": [61.5, "a", NAN, "z", 48.0],
            "smoker": [1, 2, "a", 3, 1],
            "old_date": [21975.0, -1.0, NAN, 0.0, 3653.0],
            "padded": ["left  ", "x", "", "y", "z"],
        }
    )
    pyreadstat.write_dta(
        table,
        HERE / name,
        version=version,
        missing_user_values={"age": ["a", "z"], "smoker": ["a"]},
        variable_value_labels={"age": {"a": "refused"}, "smoker": {1: "yes", 2: "no", "a": "refused"}},
        variable_format={"old_date": "%d"},
    )
    expect(name, pyreadstat.read_dta(HERE / name, apply_value_formats=True)[0], "smoker")


def spss(name: str, **compression: bool) -> None:
    start = dt.datetime(1582, 10, 14)
    dates = {form.lower()[:-2]: form for form in ["DATE11", "ADATE10", "EDATE10", "SDATE10"]} | {"jdate": "JDATE7"}
    table = pd.DataFrame(
        {
            "a_long_variable_name": NUMBERS,
            "größe": [170.0, 999.0, -3.0, -1.0, 0.0],
            "sex": [1.0, 2.0, 9.0, NAN, 3.0],
            "name": NAMES,
            "ward": ["a", "b", "x", "", "c"],
            "region": ["north-east", "south-west", "unknown", "other", ""],
            "note": ["é" * 400 + "end", "short", "", "x" * 255, "y" * 256],
            "seen": seconds_since(start, DAYS[:4]) + [0.0],
            "moment": seconds_since(start, MOMENTS),
            "ymdhms": seconds_since(start, MOMENTS),
            "time": SECONDS,
        }
        | {column: seconds_since(start, MOMENTS) for column in dates}
    )
    pyreadstat.write_sav(
        table,
        HERE / name,
        variable_format=dates | {"seen": "DATE11", "moment": "DATETIME23.2", "ymdhms": "YMDHMS22.2", "time": "TIME11.2"},
        variable_value_labels={
            "größe": {999: "not measured"},
            "sex": {1: "male", 2: "female", 9: "unknown"},
            "ward": {"a": "Ästhetik", "b": "surgery"},
            "region": {"north-east": "NE", "south-west": "SW"},
        },
        missing_ranges={
            "größe": [{"lo": -9, "hi": -1}, 999],
            "sex": [9],
            "ward": ["x"],
            "region": ["unknown", "other"],
            "seen": [0],
        },
        **compression,
    )
    expect(name, pyreadstat.read_sav(HERE / name, apply_value_formats=True)[0], "sex ward region")


def old_spss() -> None:
    """No library writes this kind: big-endian, in a code page, and with no count of its cases."""

    def ints(*values: int) -> bytes:
        return struct.pack(f">{len(values)}i", *values)

    header = b"$FL2" + b"@(#) SPSS DATA FILE".ljust(60) + ints(2, 2, 1, 0, -1) + struct.pack(">d", 100)
    header += b"01 Jan 9900:00:00".ljust(84)
    variables = ints(2, 0, 0, 1, 0x050802, 0x050802) + b"DOSE    " + struct.pack(">d", 9)
    variables += ints(2, 8, 0, 0, 0x010800, 0x010800) + b"CITY    "
    machine = ints(7, 3, 4, 8, 6, 1, 0, -1, 1, 1, 1, 1251)
    cases = bytes([253, 253, 102, 254, 109, 254, 255, 253])
    cases += struct.pack(">d", 0.1) + "Київ".encode("cp1251").ljust(8) + b"Lviv    "
    (HERE / "old.sav").write_bytes(header + variables + machine + ints(999, 0) + cases)
    expect("old.sav", pyreadstat.read_sav(HERE / "old.sav")[0])


def sas(name: str, is_64_bit: bool, is_compressed: bool) -> None:
    """pyreadstat has no function for this, but the ReadStat library inside it has."""
    start = dt.datetime(1960, 1, 1)
    days = [seconds / 86400 for seconds in seconds_since(start, DAYS)]
    columns: list[tuple[str, str, list[Any]]] = [
        ("number", "", NUMBERS),
        ("special", "BEST", [1.0, "A", "Z", "_", NAN]),
        ("name", "", NAMES),
        ("time", "TIME", SECONDS),
        *((form.lower(), form, days) for form in ["DATE", "DDMMYY", "MMDDYY", "YYMMDD", "E8601DA"]),
        *((form.lower(), form, seconds_since(start, MOMENTS)) for form in ["DATETIME", "E8601DT"]),
    ]
    library, chunks = ctypes.CDLL(_readstat_writer.__file__), []

    def make(function: str, *arguments: Any) -> ctypes.c_void_p:
        getattr(library, f"readstat_{function}").restype = ctypes.c_void_p
        return ctypes.c_void_p(getattr(library, f"readstat_{function}")(*arguments))

    def call(function: str, *arguments: Any) -> None:
        assert getattr(library, f"readstat_{function}")(*arguments) == 0, function

    def collect(data: int, length: int, _context: int) -> int:
        chunks.append(ctypes.string_at(data, length))
        return length

    callback = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)(collect)
    writer, variables = make("writer_init"), []
    call("set_data_writer", writer, callback)
    call("writer_set_file_format_is_64bit", writer, is_64_bit)
    call("writer_set_compression", writer, is_compressed)
    for column, form, _ in columns:
        kind, width = (0, 12) if column == "name" else (5, 8)
        variables.append(make("add_variable", writer, column.encode(), kind, ctypes.c_size_t(width)))
        library.readstat_variable_set_format(variables[-1], form.encode())
    call("begin_writing_sas7bdat", writer, None, ctypes.c_long(len(NUMBERS)))
    for row in range(len(NUMBERS)):
        call("begin_row", writer)
        for variable, (column, _, cells) in zip(variables, columns):
            cell = cells[row]
            if column == "name":
                call("insert_string_value", writer, variable, cell.encode())
            elif isinstance(cell, str):
                call("insert_tagged_missing_value", writer, variable, ord(cell))
            elif np.isnan(cell):
                call("insert_missing_value", writer, variable)
            else:
                call("insert_double_value", writer, variable, ctypes.c_double(cell))
        call("end_row", writer)
    call("end_writing", writer)
    (HERE / name).write_bytes(b"".join(chunks))
    expect(name, pyreadstat.read_sas7bdat(HERE / name)[0])


def visits() -> None:
    """Enough people for a site to answer. Their mean age is 59.5."""
    table = pd.DataFrame({"age": np.arange(30, 90, dtype="int8")})
    table.to_stata(HERE / "visits.dta", version=118, write_index=False, time_stamp=dt.datetime(2020, 1, 1))


warnings.simplefilter("ignore")
stata_from_pandas(114, "little")
stata_from_pandas(117, "big")
stata_from_pandas(118, "little")
stata_from_pandas(119, "big")
stata_from_pyreadstat(8)
stata_from_pyreadstat(14)
spss("plain.sav")
spss("bytecode.sav", row_compress=True)
spss("zlib.zsav", compress=True)
old_spss()
sas("plain-32.sas7bdat", is_64_bit=False, is_compressed=False)
sas("compressed-64.sas7bdat", is_64_bit=True, is_compressed=True)
visits()
