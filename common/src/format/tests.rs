//! Tests of the formats through the public functions, and what those of CSV share with them.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use super::*;
use crate::text::double;

pub fn file(bytes: impl AsRef<[u8]>) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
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
    (fs::read(&path).unwrap(), File::open(path.with_added_extension("mtd")).ok().map(|mtd| read_mtd(mtd).unwrap()))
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
