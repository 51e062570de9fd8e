//! Tests of the formats through the public functions, and what those of CSV share with them.

mod properties;
mod streams;

use std::fs::{self, File};
use std::io::Write;

use serde_json::{Value, json};

use super::*;
use fedra_common::text::double;
use fedra_common::{Error, Result, Shape};

pub fn file(bytes: impl AsRef<[u8]>) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

pub fn source_file(data: File, name: &str, mtd: Option<&str>) -> SourceFile {
    SourceFile::new(data, name, mtd.map(file)).unwrap()
}

/// Reads as DML's `read` does.
pub fn read(data: File, name: &str, mtd: Option<&str>, arguments: &Options) -> Result<Contents> {
    Reader::open(source_file(data, name, mtd), arguments)?.read(&[])
}

/// Reads a data set about which its steward has said nothing.
pub fn read_data_set(
    data: File,
    name: &str,
    mtd: Option<&str>,
    as_frame: bool,
    columns: Option<&[String]>,
) -> Result<Contents> {
    Reader::open_data_set(source_file(data, name, mtd), &ReadOptions::default(), as_frame)?
        .read(columns.unwrap_or_default())
}

pub fn options(value: Value) -> Options {
    serde_json::from_value(value).unwrap()
}

/// The names, if any, and the rows: `a b | 1 2 | 3 NaN`. Texts are quoted.
pub fn show(contents: Result<Contents>) -> String {
    let contents = contents.unwrap();
    let names = match &contents {
        Contents::Scalar { text, value_type } => return format!("{value_type} {text:?}"),
        Contents::Matrix { names, .. } => names.clone(),
        Contents::Frame(frame) => Some(frame.columns.iter().map(|column| column.name.clone()).collect()),
    };
    let numbers = contents.numbers().unwrap();
    let cell = |row, col| match &contents {
        Contents::Frame(frame) if let Some(text) = frame.text(row, col) => format!("{text:?}"),
        _ => double(numbers.get(row, col)).trim_end_matches(".0").into(),
    };
    let rows = (0..numbers.shape().rows).map(|row| (0..numbers.shape().cols).map(|col| cell(row, col)).collect());
    names.into_iter().chain(rows).map(|row: Vec<_>| row.join(" ")).collect::<Vec<_>>().join(" | ")
}

/// Asserts that reading failed, and that the message or its help names the cause.
#[track_caller]
pub fn fails(result: Result<Contents>, cause: &str) -> Error {
    let error = result.expect_err(cause);
    assert!(error.message.contains(cause) || error.help.iter().any(|help| help.contains(cause)), "{error:?}");
    error
}

/// Writes a file and gives its bytes and its `.mtd`.
pub fn written(name: &str, contents: &Contents, arguments: Value) -> (Vec<u8>, Option<String>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    write(&path, contents, &options(arguments)).unwrap();
    (fs::read(&path).unwrap(), fs::read_to_string(path.with_added_extension("mtd")).ok())
}

pub fn read_bytes(bytes: impl AsRef<[u8]>, name: &str, arguments: Value) -> Result<Contents> {
    read(file(bytes), name, None, &options(arguments))
}

pub fn matrix(rows: usize, cols: usize, cells: &[f64]) -> Contents {
    Contents::Matrix { cells: Matrix::from_cells(Shape::new(rows, cols), cells).unwrap(), names: None }
}

#[test]
fn scalars_keep_their_text_and_type() {
    for (text, value_type) in [("2.5", "double"), (" two\nlines\n", "string")] {
        let (bytes, mtd) =
            written("s", &Contents::Scalar { text: text.into(), value_type: value_type.into() }, json!({}));
        assert_eq!(show(read(file(bytes), "s", mtd.as_deref(), &Options::new())), format!("{value_type} {text:?}"));
    }
}

#[test]
fn options_come_from_the_mtd_and_the_arguments() {
    let mtd = r#"{"format": "csv", "rows": 1, "cols": -1, "header": false, "author": "root", "rows_in_block": 1000}"#;
    let read_with = |arguments| read(file("1,2\n"), "x", Some(mtd), &options(arguments));
    assert_eq!(show(read_with(json!({"format": "CSV", "rows": 1.0, "cols": 2}))), "1 2");
    fails(read_with(json!({"header": true})), "`header` conflicts");
    fails(read_with(json!({"cols": 3})), "stated number of columns");
    fails(read_with(json!({"heder": true})), "no option `heder`");
    fails(read_with(json!({"skip": 1.5})), "`skip` must be");
    fails(read(file(""), "x", Some("{"), &Options::new()), "JSON");
}

#[test]
fn the_mtd_has_the_keys_that_systemds_writes() {
    let (_, mtd) = written("new/folder/x.csv", &matrix(1, 2, &[0.0, 3.0]), json!({"description": "doses"}));
    let expected = json!({"data_type": "matrix", "value_type": "double", "rows": 1, "cols": 2, "nnz": 1,
        "format": "csv", "header": false, "sep": ",", "description": "doses"});
    assert_eq!(serde_json::from_str::<Value>(&mtd.unwrap()).unwrap(), expected);
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x");
    let count_files = || fs::read_dir(&folder).unwrap().count();
    write(&path, &matrix(1, 1, &[2.0]), &Options::new()).unwrap();
    write(&path, &clinics(), &options(json!({"format": "libsvm"}))).unwrap_err();
    assert_eq!((fs::read_to_string(&path).unwrap().as_str(), count_files()), ("1 1 2.0\n", 2));

    write(&path, &matrix(1, 1, &[2.0]), &options(json!({"format": "mm"}))).unwrap();
    assert_eq!(count_files(), 1, "the old .mtd is gone");
    write(folder.path(), &matrix(1, 1, &[2.0]), &Options::new()).unwrap_err();
    fails(read(File::open("/dev/null").unwrap(), "x.csv", None, &Options::new()), "not a regular file");
}

#[test]
fn the_version_follows_the_file_and_its_mtd_however_they_are_read() {
    let (mut data, mut mtd) = (file("1,2\n"), file("{}"));
    let version = |data: &File, mtd: Option<&File>, format| {
        let file = SourceFile::new(data.try_clone().unwrap(), "x", mtd.map(|mtd| mtd.try_clone().unwrap()));
        Reader::open(file.unwrap(), &options(json!({"format": format}))).unwrap().version()
    };
    let first = version(&data, Some(&mtd), "csv");
    for format in format::FORMATS {
        assert_eq!(version(&data, Some(&mtd), format.name), first);
    }
    assert_ne!(version(&data, None, "csv"), first);
    mtd.write_all(b" ").unwrap();
    let second = version(&data, Some(&mtd), "csv");
    data.write_all(b"3,4\n").unwrap();
    assert!(second != first && version(&data, Some(&mtd), "csv") != second);
}

#[test]
fn a_format_that_cannot_be_written_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let refusal =
        |format| write(&folder.path().join("x"), &clinics(), &options(json!({"format": format}))).unwrap_err();
    assert_eq!(refusal("mm").message, "a frame can be written as csv, parquet or binary, not as mm");
    assert_eq!(refusal("federated").message, "fedra reads the format \"federated\", but does not write it");
}

#[test]
fn text_lists_cells_in_any_order() {
    let text = |text: &str| read_bytes(text, "x", json!({"rows": 2, "cols": 2}));
    assert_eq!(show(text("2 1 -1.5\r\n\r\n1\t2  3\r\n")), "0 3 | -1.5 0");
    assert_eq!(show(text("0 0 0\n")), "0 0 | 0 0");
    fails(text("0 1 5\n"), "count from 1");
    fails(text("1 1 5\n1 1 6\n"), "more than once");
    assert_eq!(fails(text("1 1 5\n3 1 5\n"), "outside").private.unwrap(), "line 2: \"3 1 5\"");
    fails(read_bytes("1 1 5\n", "x", json!({})), "needs `rows` and `cols`");
    fails(read_bytes("1 1 5\n", "x", json!({"rows": 2, "cols": 2, "nnz": 2})), "`nnz`");
}

#[test]
fn matrix_market_has_several_layouts() {
    let market = |text: &str| read_bytes(format!("%%MatrixMarket matrix {text}"), "x", json!({}));
    assert_eq!(show(market("coordinate real symmetric\n% note\n2 2 2\n1 1 2\n2 1 -1.5")), "2 -1.5 | -1.5 0");
    assert_eq!(show(market("Coordinate Pattern General\n1 3 1\n1 2")), "0 1 0");
    assert_eq!(show(market("array integer general\n2 2\n1\n2\n3\n4")), "1 3 | 2 4");
    assert_eq!(show(market("array real symmetric\n2 2\n1\n2\n3")), "1 2 | 2 3");
    assert_eq!(show(market("array real skew-symmetric\n3 3\n1\n2\n3")), "0 -1 -2 | 1 0 -3 | 2 3 0");
    fails(market("coordinate complex general\n1 1 1\n1 1 1 1"), "only real");
    fails(market("coordinate real general\n2 2 1e12\n1 1 1"), "fewer entries");
    fails(market("coordinate real general\n1000000000000 2 0"), "too large");
    fails(market("array real general\n4000000000 4000000000\n1"), "fewer entries");

    let wide = market("coordinate real general\n3 4000000000 1\n3 3999999999 7").unwrap();
    assert_eq!(wide.numbers().unwrap().get(2, 3_999_999_998), 7.0);
}

#[test]
fn the_label_of_libsvm_is_the_last_column() {
    let libsvm = |text: &str, arguments| read_bytes(text, "x.libsvm", arguments);
    assert_eq!(show(libsvm("+1 1:0.5 2:2 # note\n-1,2:-4\n0\n", json!({}))), "0.5 2 1 | 0 -4 -1 | 0 0 0");
    assert_eq!(show(libsvm("1;1=2", json!({"cols": 2, "sep": ";", "indSep": "="}))), "2 0 1");
    fails(libsvm("1 3:1", json!({"cols": 2})), "outside");
    fails(libsvm("1 3", json!({})), "index:value");
}

const CLINICS: &str = r#"clinic visits cost open | "north" 12 80.5 1 | "old town" NaN 0.25 0 | NaN 30 -1 NaN"#;

fn clinics() -> Contents {
    let text = "clinic,visits,cost,open\nnorth,12,80.5,true\nold town,,0.25,false\n,30,-1,\n";
    let arguments = json!({"data_type": "frame", "header": true, "schema": "STRING,INT64,FP32,BOOLEAN"});
    read_bytes(text, "x.csv", arguments).unwrap()
}

#[test]
fn binary_files_of_version_1_stay_readable() {
    let frame = include_bytes!("../../fixtures/frame.v1.bin");
    assert_eq!(show(read_bytes(frame, "x", json!({}))), CLINICS);
    let wanted = ["COST".into(), "visits".into()];
    assert_eq!(
        show(read_data_set(file(frame), "x", None, false, Some(&wanted))),
        "cost visits | 80.5 12 | 0.25 NaN | -1 30"
    );
    fails(read_data_set(file(frame), "x", None, false, None), r#"column "clinic" holds text"#);

    let sparse = read_bytes(include_bytes!("../../fixtures/sparse.v1.bin"), "x", json!({})).unwrap();
    let cells = sparse.numbers().unwrap();
    assert_eq!((cells.shape(), cells.stored()), (Shape::new(3, 1000), &[1.5, -2.0][..]));
    assert_eq!((cells.get(0, 6), cells.get(2, 999)), (1.5, -2.0));
}

/// A frame with each type that version 2 of the binary format added, and with a bare number among texts.
pub fn visits() -> Contents {
    use crate::builder::{FrameBuilder, RowSink, Value::*};
    use fedra_common::data::frame::{Column, ColumnType as Type, date};
    let kinds = [Type::Text, Type::Category, Type::Date, Type::Date, Type::Duration, Type::Unknown];
    let names = ["icd", "sex", "born", "seen", "stay", "none"];
    let settings = settings::Settings::new(None, &options(json!({"data_type": "frame"}))).unwrap();
    let mut builder = FrameBuilder::new(&settings);
    builder
        .columns(names.into_iter().zip(kinds).map(|(name, kind)| Column { name: name.into(), kind }).collect())
        .unwrap();
    let at = |text| Date(date::parse(text).unwrap());
    let rows = [
        [
            Text("345.10"),
            Labelled(1.0, "male"),
            at("1950-06-30"),
            at("2020-03-01 08:15:30.250"),
            Duration(1.5),
            Missing,
        ],
        [Text("NA"), Number(3.0), Missing, at("9999-12-31 23:59:59"), Duration(-0.125), Missing],
    ];
    rows.iter().for_each(|row| builder.row(row).unwrap());
    builder.finish().unwrap()
}

#[test]
fn typed_columns_read_back_from_every_format_that_holds_a_frame() {
    let Contents::Frame(frame) = visits() else { panic!() };
    let mut files = vec![(include_bytes!("../../fixtures/frame.v2.bin").to_vec(), None)];
    files.extend(
        ["csv", "parquet", "binary"].map(|format| written("x", &visits(), json!({"format": format, "header": true}))),
    );
    for (bytes, mtd) in files {
        let back = read(file(bytes), "x", mtd.as_deref(), &Options::new());
        let Ok(Contents::Frame(Frame { columns, .. })) = &back else { panic!("{back:?}") };
        assert_eq!(*columns, frame.columns, "{mtd:?}");
        assert_eq!(show(back).replace("\"3\"", "3"), show(Ok(visits())), "{mtd:?}");
    }
    let version = |contents| written("x", &contents, json!({"format": "binary"})).0[8];
    assert_eq!([version(clinics()), version(visits())], [1, 2]);
}

#[test]
fn other_binary_files_get_advice() {
    fails(read_bytes([*b"\x89FEDRA\r\n", 3u64.to_le_bytes()].concat(), "x", json!({})), "upgrade fedra");
    fails(read_bytes(b"SEQ\x062org.apache.sysds", "x", json!({"format": "binary"})), "convert it with SystemDS");
    assert_eq!(show(read_bytes("SEQ,PAR1\n1,2", "x.csv", json!({"header": true}))), "SEQ PAR1 | 1 2");
}

#[test]
fn a_slice_of_a_frame_is_written_without_the_texts_of_other_rows() {
    let Contents::Frame(frame) = clinics() else { panic!() };
    let slice = Frame { numbers: frame.numbers.slice_rows(1..2), texts: frame.texts.slice_rows(1..2), ..frame };
    let (bytes, _) = written("x", &Contents::Frame(slice), json!({"format": "binary"}));
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains("old town") && !text.contains("north"));
}

#[test]
fn parquet_from_pyarrow_is_read_by_column() {
    let pick = |names: &[&str], as_frame| {
        let names: Vec<_> = names.iter().map(|&name| name.into()).collect();
        read_data_set(file(include_bytes!("../../fixtures/pyarrow.parquet")), "x", None, as_frame, Some(&names))
    };
    let numbers = "cost visits count open | 80.15 12 4.0E9 1 | -0.07 NaN 0 0 | NaN -3 1 NaN";
    assert_eq!(show(pick(&["Cost", "visits", "count", "open"], false)), numbers);
    assert_eq!(show(pick(&["clinic"], true)), r#"clinic | "north" | NaN | "north""#);
    fails(pick(&["clinic"], false), "holds text");
    fails(pick(&["tags"], true), "nested");
    fails(pick(&["id"], false), "too large");
}

#[test]
fn federated_parts_are_listed() {
    let parts = |list: &str, mtd| federated_parts(&source_file(file(list), "x", mtd), &Options::new());
    let listed = |list: &str| parts(list, Some(r#"{"format": "federated"}"#));
    let list =
        r#"[{"dataType": "FRAME", "address": "north:8001", "filepath": "x.csv", "begin": [0, 0], "end": [5, 2]}]"#;
    let (address, filepath) = ("north:8001".into(), "x.csv".into());
    let part = FederatedPart { address, filepath, is_frame: true, begin: [0, 0], end: [5, 2] };
    assert_eq!(listed(list).unwrap().unwrap(), [part]);
    assert_eq!(parts(list, None).unwrap(), None);
    listed(&list.replace("[0, 0]", "[6, 0]")).unwrap_err();
    listed("{}").unwrap_err();
}
