"""Writes the workbooks in this folder, and `visits.txt`, which holds the values that pandas reads from them.

It needs pandas, openpyxl, xlsxwriter, xlwt, odfpy, xlrd and msoffcrypto-tool.
"""

import datetime
import io
import struct
import zipfile
from pathlib import Path

import pandas as pd
import xlsxwriter
import xlwt
from msoffcrypto.format.ooxml import OOXMLFile
from odf import opendocument, table

HERE = Path(__file__).parent
DAY = pd.Timedelta(days=1)
VISITS = pd.DataFrame(
    {
        "id": [1, 2, 3, 4, 5],
        "dose": [0.1, None, -2.5, 1e-7, 123456.789],
        "born": pd.to_datetime(["1957-07-02", "1904-03-01", None, "2000-02-29", "1970-01-01"]),
        "seen": pd.to_datetime(
            ["2020-03-01 08:30:00", "2021-12-31 23:59:59", "2019-06-15 00:00:00", None, "2024-02-29 12:00:01"]
        ),
        "insured": [True, False, True, True, False],
        "town": ["Malmö", "São Paulo", None, "old town", "Malmö"],
    }
)


def rows() -> list[list[object]]:
    """The header and the records, with None for a gap."""
    cells = VISITS.astype(object).where(VISITS.notna(), None)
    return [list(VISITS.columns), *cells.to_numpy().tolist()]


def write_xls(path: Path) -> None:
    book = xlwt.Workbook()
    sheet, moment = book.add_sheet("visits"), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss")
    sheet.write_merge(0, 0, 0, 5, "Visits")
    for row, cells in enumerate(rows(), start=2):
        for col, cell in enumerate(cells):
            if isinstance(cell, pd.Timestamp):
                sheet.write(row, col, cell.to_pydatetime(), moment)
            elif cell is not None:
                sheet.write(row, col, cell)
    book.save(path)


def record(kind: int, body: bytes = b"") -> bytes:
    """A record of an .xlsb file. No library writes that format, so this follows its specification, MS-XLSB."""
    return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(body)]) + body


def wide(text: str) -> bytes:
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def xlsb_cell(col: int, cell: object) -> bytes:
    place = struct.pack("<II", col, isinstance(cell, pd.Timestamp))
    if isinstance(cell, pd.Timestamp):
        return record(5, place + struct.pack("<d", (cell - pd.Timestamp("1899-12-30")) / DAY))
    if isinstance(cell, bool):
        return record(4, place + bytes([cell]))
    if isinstance(cell, str):
        return record(6, place + wide(cell))
    return b"" if cell is None else record(5, place + struct.pack("<d", cell))


def write_xlsb(path: Path) -> None:
    sheet = record(129) + record(148, struct.pack("<4I", 0, 5, 0, 5)) + record(145)
    for row, cells in enumerate(rows()):
        sheet += record(0, struct.pack("<I13x", row)) + b"".join(xlsb_cell(*cell) for cell in enumerate(cells))
    tab = record(156, struct.pack("<II", 0, 1) + wide("rId1") + wide("visits"))
    formats = b"".join(record(47, struct.pack("<HH12x", 0, code)) for code in (0, 22))
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", link.format(f"{kinds}/officeDocument", "xl/workbook.bin"))
        archive.writestr("xl/workbook.bin", record(131) + record(143) + tab + record(144) + record(157) + record(132))
        archive.writestr("xl/_rels/workbook.bin.rels", link.format(f"{kinds}/worksheet", "worksheets/sheet1.bin"))
        archive.writestr("xl/styles.bin", record(617, struct.pack("<I", 2)) + formats + record(618))
        archive.writestr("xl/worksheets/sheet1.bin", sheet + record(146) + record(130))


def write_visits() -> None:
    VISITS.to_excel(HERE / "openpyxl.xlsx", index=False, engine="openpyxl")
    VISITS.to_excel(HERE / "odfpy.ods", index=False, startrow=3, startcol=1)
    options = {"options": {"date_1904": True}}
    with pd.ExcelWriter(HERE / "from-1904.xlsx", engine="xlsxwriter", engine_kwargs=options) as writer:
        VISITS.to_excel(writer, sheet_name="visits", index=False, startrow=4, startcol=2)
        sheet = writer.sheets["visits"]
        sheet.merge_range("A1:H1", "Visits")
        sheet.write("C13", "Source: made up")
        sheet.set_row(6, options={"hidden": True})
        sheet.set_column("D:D", options={"hidden": True})
        writer.book.add_worksheet("empty")
    write_xls(HERE / "xlwt.xls")
    write_xlsb(HERE / "by-hand.xlsb")


def write_values() -> None:
    """Writes the numbers of each record on a line, with dates as days since 1970."""
    read = pd.read_excel(HERE / "openpyxl.xlsx")
    for other in [
        pd.read_excel(HERE / "odfpy.ods", skiprows=3, usecols="B:G"),
        pd.read_excel(HERE / "from-1904.xlsx", skiprows=4, usecols="C:H", nrows=5),
        pd.read_excel(HERE / "xlwt.xls", skiprows=2),
    ]:
        pd.testing.assert_frame_equal(read, other, check_dtype=False)
    for name in ["born", "seen"]:
        read[name] = (read[name] - pd.Timestamp(0)) / DAY
    read.drop(columns="town").astype(float).to_csv(
        HERE / "visits.txt", sep=" ", header=False, index=False, na_rep="NaN"
    )


def write_times() -> None:
    with xlsxwriter.Workbook(HERE / "times.xlsx") as book:
        sheet = book.add_worksheet()
        clock, span = book.add_format({"num_format": "hh:mm"}), book.add_format({"num_format": "[h]:mm:ss"})
        sheet.write_row(0, 0, ["at", "stay"])
        for row, (hour, hours) in enumerate([(6, 36), (18, 3)], start=1):
            sheet.write_datetime(row, 0, datetime.time(hour), clock)
            sheet.write_datetime(row, 1, datetime.timedelta(hours=hours), span)
    document, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="times")
    header = [{"valuetype": "string", "stringvalue": name} for name in ["at", "stay"]]
    times = [["PT06H00M00S", "PT36H00M00S"], ["PT18H00M00S", "PT03H00M00S"]]
    for cells in [header, *([{"valuetype": "time", "timevalue": time} for time in row] for row in times)]:
        line = table.TableRow(parent=sheet)
        for cell in cells:
            line.addElement(table.TableCell(**cell))
    document.spreadsheet.addElement(sheet)
    document.save(HERE / "times.ods")


def write_merged() -> None:
    """pandas merges the cells of an index that has several levels."""
    doses = pd.DataFrame({"id": [7, 7, 7, 8, 8], "visit": [1, 2, 3, 1, 2], "dose": [0.5, 1.5, 2.5, 3.5, 4.5]})
    for name in ["merged.xlsx", "merged.ods"]:
        doses.set_index(["id", "visit"]).to_excel(HERE / name)


def write_formulas() -> None:
    """These writers cannot calculate. openpyxl saves no value, XlsxWriter saves 0, and xlwt an empty text."""
    doubled = pd.DataFrame({"dose": [1.5, 2.5], "twice": ["=A2*2", "=A3*2"]})
    for engine in ["openpyxl", "xlsxwriter"]:
        doubled.to_excel(HERE / f"formulas-{engine}.xlsx", index=False, engine=engine)
    book = xlwt.Workbook()
    sheet = book.add_sheet("doses")
    lines: list[list[object]] = [["dose", "twice"], [1.5, xlwt.Formula("A2*2")], [2.5, xlwt.Formula("A3*2")]]
    for row, cells in enumerate(lines):
        for col, cell in enumerate(cells):
            sheet.write(row, col, cell)
    book.save(HERE / "formulas-xlwt.xls")


def write_huge() -> None:
    """A few bytes that stand for 90 million cells."""
    document, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="ones")
    line = table.TableRow(parent=sheet, numberrowsrepeated=1_000_000)
    line.addElement(table.TableCell(valuetype="float", value=1, numbercolumnsrepeated=90))
    document.spreadsheet.addElement(sheet)
    document.save(HERE / "huge.ods")


def write_protected() -> None:
    with (HERE / "protected.xlsx").open("wb") as out:
        OOXMLFile(io.BytesIO((HERE / "openpyxl.xlsx").read_bytes())).encrypt("made up", out)


if __name__ == "__main__":
    write_visits()
    write_values()
    write_times()
    write_merged()
    write_formulas()
    write_huge()
    write_protected()
