//! Sheets as people lay them out. `tests/fedra/excel.rs` has the workbooks that other programs wrote.

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::cell::{letters, summarises_column};
use crate::tests::{fails, file, options, read_bytes, show, source_file};
use crate::{Contents, ReadOptions, Reader, data_set_name};
use fedra_common::Result;

/// The XML of a sheet whose rows are separated by `|` and cells by `;`. A cell is a number, `@` and a date's serial
/// number, an error, `=FORMULA=VALUE`, or text, which may start with an apostrophe. `^A1:A2` merges cells.
fn sheet(text: &str) -> String {
    let (text, merged) = text.split_once('^').unwrap_or((text, ""));
    let cell = |row: usize, (col, text): (usize, &str)| {
        let (attributes, inner) = match text.split_at_checked(1).unwrap_or_default() {
            ("", _) => ("", String::new()),
            ("@", serial) => (r#"s="1""#, format!("<v>{serial}</v>")),
            ("#", _) => (r#"t="e""#, format!("<v>{text}</v>")),
            ("=", formula) => ("", format!("<f>{}</v>", formula.replace('=', "</f><v>"))),
            _ if text.parse::<f64>().is_ok() => ("", format!("<v>{text}</v>")),
            _ => (r#"t="inlineStr""#, format!("<is><t>{}</t></is>", text.trim_start_matches('\''))),
        };
        format!(r#"<c r="{}{}" {attributes}>{inner}</c>"#, letters(col), row + 1)
    };
    let row = |(row, text): (usize, &str)| {
        format!("<row>{}</row>", String::from_iter(text.split(';').enumerate().map(|it| cell(row, it))))
    };
    let merges = String::from_iter(merged.split_terminator('^').map(|range| format!(r#"<mergeCell ref="{range}"/>"#)));
    let rows = String::from_iter(text.split('|').enumerate().map(row));
    format!("<worksheet><sheetData>{rows}</sheetData><mergeCells>{merges}</mergeCells></worksheet>")
}

/// A workbook of sheets with these names and cells. A name that starts with `_` is hidden.
fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, text: &str| {
        zip.start_file(name, SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored)).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    };
    let (mut listed, mut links) = (String::new(), String::new());
    for (id, (name, cells)) in sheets.iter().enumerate() {
        let state = if name.starts_with('_') { "hidden" } else { "visible" };
        listed += &format!(r#"<sheet name="{name}" state="{state}" r:id="r{id}"/>"#);
        links += &format!(r#"<Relationship Id="r{id}" Type="{KINDS}/worksheet" Target="worksheets/{id}.xml"/>"#);
        add(&format!("xl/worksheets/{id}.xml"), &sheet(cells));
    }
    let book = format!(r#"<Relationship Id="r" Type="{KINDS}/officeDocument" Target="xl/workbook.xml"/>"#);
    add("_rels/.rels", &format!("<Relationships>{book}</Relationships>"));
    add("xl/workbook.xml", &format!("<workbook><sheets>{listed}</sheets></workbook>"));
    add("xl/_rels/workbook.xml.rels", &format!("<Relationships>{links}</Relationships>"));
    add("xl/styles.xml", r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#);
    zip.finish().unwrap().into_inner()
}

fn at_site(bytes: Vec<u8>, stated: Value, columns: &[&str]) -> Result<Contents> {
    let stated = ReadOptions::new(options(stated), [])?;
    let columns = Vec::from_iter(columns.iter().map(|&name| name.to_owned()));
    Reader::open_data_set(source_file(file(bytes), "x.xlsx", None), &stated, true)?.read(&columns)
}

fn table(cells: &str, stated: Value) -> Result<Contents> {
    at_site(workbook(&[("data", cells)]), stated, &[])
}

const HEADER: &str = "name;age;dose";
const RECORDS: &str = "Roe;41;2.5|Poe;58;|Doe;63;4";
const CLEAN: &str = r#"name age dose | "Roe" 41 2.5 | "Poe" 58 NaN | "Doe" 63 4"#;

#[test]
fn what_surrounds_a_table_is_left_out() {
    for above in ["", "Visits|", "Visits||", "||", "Site:;North|Exported:;@45000|", "Site;North||", ";measured;|"] {
        for below in ["", "||Source: the registry", "||Doses are in mg|Checked|Exported by:;Ann"] {
            let cells = format!("{above}{HEADER}|{RECORDS}{below}");
            assert_eq!(show(table(&cells, json!({}))), CLEAN, "{cells}");
        }
    }
    for cells in [
        "Visits||||;;name;age;dose|;;Roe;41;2.5|;;Poe;58|;;Doe;63;4||Notes",
        "name;;age;dose||Roe ;;41;2.5| |Poe;;58;#N/A|Doe;;63;4",
        "name;age;dose|;years;mg|Roe;41;2.5|Poe;58|Doe;63;4",
        "name;age;dose|(text);(years);(mg)|Roe;41;2.5|Poe;58|Doe;63;4",
        "name;measured|;age;dose|Roe;41;2.5|Poe;58|Doe;63;4^A1:A2^B1:C1",
        "name;age;dose|Ward A|Roe;41;2.5|Poe;58|Ward B|Doe;63;4^A2:C2^A5:C5",
    ] {
        assert_eq!(show(table(cells, json!({}))), CLEAN, "{cells}");
    }
    assert_eq!(show(table(&format!("a;b;c|1;2;3|{HEADER}|{RECORDS}"), json!({"skip": 2}))), CLEAN);
}

#[test]
fn totals_and_doubtful_notes_need_the_option_footer() {
    for below in [
        "|Total;;6.5",
        "|All;=AVERAGE(B2:B4)=54",
        "||Mean;54;3.25",
        "|Total;162|Mean;54||Source: the registry",
        "|Source: the registry",
        "||Zoe",
        "||Checked by;Ann",
    ] {
        let cells = format!("{HEADER}|{RECORDS}{below}");
        fails(table(&cells, json!({})), "`footer`");
        assert_eq!(show(table(&cells, json!({"footer": true}))), CLEAN, "{cells}");
        assert!(show(table(&cells, json!({"footer": false}))).len() > CLEAN.len(), "{cells}");
    }
    let unlabelled = workbook(&[("data", "a;b|1;3|2;4|3;3|4;5|5;1|15;16")]);
    fails(at_site(unlabelled, json!({}), &["a"]), "totals");
    let sections = "name;age;dose|Roe;41;2.5|Ward B|Poe;58|Doe;63;4|End^A3:C3^A6:C6";
    for stated in [json!({}), json!({"footer": true})] {
        assert_eq!(show(table(sections, stated)), CLEAN);
    }
    fails(table("a;b|1;3|2;4|;=SUM(B2:B3)=7|5;1", json!({})), "subtotals");
    assert_eq!(show(table("a;b|1;3|2;4|7;7", json!({"footer": true}))), "a b | 1 3 | 2 4");
    assert!(show(table(&format!("{HEADER}|{RECORDS}|Zoe"), json!({}))).ends_with(r#""Zoe" NaN NaN"#));
}

#[test]
fn only_a_formula_over_its_own_column_is_a_summary() {
    for formula in ["SUM(B2:B40)", "ROUND(AVERAGE($B$2:$B$9),1)", "of:=SUM([.B2:.B9])", "SUBTOTAL(109,visits[dose])"] {
        assert!(summarises_column(formula, 1), "{formula}");
    }
    for formula in ["SUM(C2:F2)", "SUM(A$2:A9)", "SUM(AB2:AB9)", "MAX(B$1:B8)+1", "SUM(other!B2:B9)"] {
        assert!(!summarises_column(formula, 1), "{formula}");
    }
}

#[test]
fn a_record_never_gives_the_names() {
    assert_eq!(show(table("Roe;41;2.5|Poe;58;3", json!({"header": false}))), r#"C1 C2 C3 | "Roe" 41 2.5 | "Poe" 58 3"#);
    assert_eq!(show(table("41;;2.5|58;;3", json!({}))), "C1 C2 C3 | 41 NaN 2.5 | 58 NaN 3");
    for cells in ["Roe;north|Poe;south|Doe;north", "Roe;n/a|Poe;41|Doe;58", "Roe;#N/A|Poe;41|Doe;58"] {
        fails(table(cells, json!({})), "`header`");
    }
    // A record with one word among its numbers is no row of units.
    fails(table("name;age|Roe;withheld|Poe;41|Doe;58", json!({})), "`header`");
    let only_row = |name| show(at_site(workbook(&[("data", "Roe;north")]), json!({}), &[name]));
    assert_eq!([only_row("Roe"), only_row("Poe")], ["Roe", "Poe"]);
}

#[test]
fn a_cell_that_is_merged_downwards_is_in_each_of_its_rows() {
    assert_eq!(show(table("id;dose|7;1|;2|;3|8;4|;5^A2:A4", json!({}))), "id dose | 7 1 | 7 2 | 7 3 | 8 4 | NaN 5");
}

#[test]
fn a_blank_row_is_a_missing_value_only_in_a_single_column() {
    assert_eq!(show(table("dose|1||3", json!({}))), "dose | 1 | NaN | 3");
    assert_eq!(show(table("a;b|1;2||3;4", json!({}))), "a b | 1 2 | 3 4");
    assert_eq!(show(table("a;b|1;2||3;4", json!({"rows": 3}))), "a b | 1 2 | NaN NaN | 3 4");
}

#[test]
fn data_in_a_column_with_no_name_is_never_dropped_unseen() {
    let bytes = workbook(&[("data", &format!("a;b{}|1;2;3", "|1;2".repeat(300)))]);
    fails(at_site(bytes.clone(), json!({}), &[]), "no name");
    assert_eq!(show(at_site(bytes, json!({}), &["b"])), format!("b{}", " | 2".repeat(301)));
}

#[test]
fn errors_and_formulas_with_no_value_are_not_missing() {
    let cells = "a;b|1;=A2*2=2|2;#DIV/0!";
    let error = fails(table(cells, json!({})), "`naStrings`");
    assert_eq!(error.private.as_deref(), Some("cell B3"));
    assert_eq!(show(table(cells, json!({"naStrings": ["#DIV/0!"]}))), "a b | 1 2 | 2 NaN");
    let bytes = workbook(&[("data", "a;b|1;=A2*2=|2;4")]);
    fails(at_site(bytes.clone(), json!({}), &[]), "without its value");
    assert_eq!(show(at_site(bytes, json!({}), &["a"])), "a | 1 | 2");
}

#[test]
fn days_are_counted_around_the_leap_day_that_1900_did_not_have() {
    let read = |cells| show(read_bytes(workbook(&[("data", cells)]), "x.xlsx", json!({})));
    assert_eq!(read("day|@1|@59|@61|@25569.5|@-1"), "day | -25567 | -25509 | -25508 | 0.5 | -25570");
    assert_eq!(read("time|@0.25|@0"), "time | 0.25 | 0");
}

#[test]
fn numbers_may_be_stored_as_text() {
    let read = |cells, stated| read_bytes(workbook(&[("data", cells)]), "x.xlsx", stated);
    assert_eq!(show(read("a;b;c|'1.5;'1,5;'1,234.5|2;'\u{2212}3;7", json!({}))), "a b c | 1.5 1.5 1234.5 | 2 -3 7");
    fails(read("a|'1,234|5", json!({})), "dec=");
    fails(read("a;b|'60,25;'1.200|5;6", json!({})), "dec=");
    assert_eq!(show(read("a;b|'1,234;'1.234|5;6", json!({"dec": ","}))), "a b | 1.234 1234 | 5 6");
    assert_eq!(show(read("a;b|1;|5;6", json!({}))), "a b | 1 NaN | 5 6");
    assert_eq!(show(read("a;b|1;|5;6", json!({"default": 0}))), "a b | 1 0 | 5 6");
}

#[test]
fn the_sheet_is_the_only_visible_one_with_data_or_is_stated() {
    let read = |sheets: &[_], stated| at_site(workbook(sheets), stated, &[]);
    let [first, second, hidden] = [("Ward 7", "a|1"), ("Ward 9", "a|2"), ("_codes", "a|3")];
    let others = [("Read me", "Visits in May||Ask Ann"), hidden, first, ("Sheet3", "")];
    assert_eq!(show(read(&others, json!({}))), "a | 1");
    for stated in [json!({}), json!({"sheet": "Ward 8"}), json!({"sheet": 3})] {
        let error = fails(read(&[hidden, first, second], stated), "`sheet`");
        assert!(!format!("{}{:?}", error.message, error.help).contains("Ward"));
        assert!(error.private.unwrap().contains("Ward 9"));
    }
    for (sheet, expected) in [(json!(2), "a | 2"), (json!("ward 7 "), "a | 1"), (json!("_codes"), "a | 3")] {
        assert_eq!(show(read(&[hidden, first, second], json!({"sheet": sheet}))), expected);
    }
    fails(read(&[first], json!({"sheet": 0})), "counted from 1");
    fails(read(&[hidden, ("Sheet1", "")], json!({})), "`sheet`");
    assert_eq!(show(at_site(workbook(&[("Sheet1", "")]), json!({}), &["a"])), "a");
}

#[test]
fn a_changed_digit_is_damage() {
    let mut bytes = workbook(&[("data", "a|12345")]);
    let at = memchr::memmem::find(&bytes, b"12345").unwrap();
    bytes[at] = b'9';
    fails(at_site(bytes, json!({}), &[]), "damaged");
}

#[test]
fn other_files_with_the_ending_of_a_workbook_are_told_apart() {
    fails(read_bytes("a\tb\n1\t2\n", "x.xls", json!({})), r#"format="csv""#);
    assert_eq!(show(read_bytes(workbook(&[("data", "a|1")]), "x.csv", json!({}))), "a | 1");
    assert_eq!(["Visits.XLSX", "~$Visits.xlsx"].map(|name| data_set_name(name.as_ref())), [Some("Visits"), None]);
}
