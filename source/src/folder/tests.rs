use std::fs;
use std::os::unix::fs::symlink;

use fedra_common::data::compressed::CompressionMode;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::tests::{fails, options, show};
use crate::{Contents, ReadOptions, Reader, SourceFile};

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn open(folder: &TempDir) -> Result<SourceFile> {
    SourceFile::new(File::open(folder).unwrap(), "x.csv", None)
}

fn read(folder: &TempDir, columns: &[&str]) -> Result<Contents> {
    let columns: Vec<_> = columns.iter().map(|&name| name.into()).collect();
    let options = ReadOptions::new(options(json!({"header": true})), [])?;
    Reader::open_data_set(open(folder)?, &options, false)?.read(&columns)
}

#[test]
fn parts_come_in_natural_order_and_are_matched_by_name() {
    let notes = [("_SUCCESS", ""), (".part.2.csv.crc", "x"), ("_metadata", "x"), ("part.0.csv", "")];
    let parts = [("part.10.csv", "B,a\n6,5\n"), ("part.2.csv", "a,b\n1,2\n3,4\n"), ("part.1.csv", "a,b\n")];
    let folder = folder(&[&notes[..], &parts].concat());
    assert_eq!(show(read(&folder, &[])), "a b | 1 2 | 3 4 | 5 6");
    assert_eq!(show(read(&folder, &["b"])), "b | 2 | 4 | 6");
    let stated = |rows| Reader::open(open(&folder)?, &options(json!({"header": true, "rows": rows})))?.read(&[]);
    fails(stated(4), "stated number of rows");

    let version = open(&folder).unwrap().version;
    fs::write(folder.path().join("part.11.csv"), "a,b,c\n7,8,9\n").unwrap();
    assert_ne!(open(&folder).unwrap().version, version);
    fails(read(&folder, &[]), "the same columns");
    assert_eq!(show(read(&folder, &["a"])), "a | 1 | 3 | 5 | 7");
}

#[test]
fn parts_with_the_same_columns_are_compressed_as_they_are_read() {
    let compressed = |second, rows| {
        let folder = folder(&[("0.csv", "a,b\n1,2\n3,4\n"), ("1.csv", "a,b\n"), ("2.csv", second)]);
        let reader = Reader::open(open(&folder)?, &options(json!({"header": true, "rows": rows})))?;
        reader.read_compressed(&[], CompressionMode::Compressed)
    };
    let matrix = compressed("a,b\n5,6\n", 3).unwrap().unwrap();
    assert_eq!(matrix.cells.whole().unwrap().stored(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert!(compressed("b,a\n6,5\n", 3).unwrap().is_none());
    assert!(compressed("a,b\n5,6\n", 4).is_err());
}

#[test]
fn the_keys_of_subfolders_are_columns() {
    let missing = format!("year=2021/dose={MISSING_KEY}/0.csv");
    let folder = folder(&[("year=2020/dose=%2D1.5/0.csv", "a,b\n1,2\n3,4\n"), (&missing, "a,b\n5,6\n")]);
    assert_eq!(show(read(&folder, &[])), "a b year dose | 1 2 2020 -1.5 | 3 4 2020 -1.5 | 5 6 2021 NaN");
    assert_eq!(show(read(&folder, &["YEAR", "b"])), "year b | 2020 2 | 2020 4 | 2021 6");
    assert_eq!(show(read(&folder, &["year"])), "year | 2020 | 2020 | 2021");

    let repeated = self::folder(&[("a=1/0.csv", "a,b\n1,2\n"), ("a=3/0.csv", "a,b\n3,4\n")]);
    assert_eq!(show(read(&repeated, &[])), "a b | 1 2 | 3 4");
}

#[test]
fn a_folder_that_is_not_plainly_one_table_is_refused() {
    let with = |path| read(&folder(&[("0.csv", "a\n1\n"), (path, "a\n2\n")]), &[]);
    fails(with("old/0.csv"), "not named `key=value`");
    assert!(!fails(with("name=Meier/0.csv"), "the same keys").message.contains("Meier"));
    fails(with("_delta_log/0.json"), "Delta Lake");
    fails(with("_temporary/0"), "has not finished");
    fails(with("README.txt"), "not all of one format");
    fails(read(&folder(&[("_SUCCESS", "")]), &[]), "no part files");
}

#[test]
fn no_link_leads_out_of_the_folder_or_round_in_it() {
    let outside = folder(&[("secret.csv", "a\n1\n")]);
    for (link, target) in [("1.csv", outside.path().join("secret.csv")), ("k=1", "..".into())] {
        let folder = folder(&[("0.csv", "a\n1\n")]);
        symlink(target, folder.path().join(link)).unwrap();
        assert_eq!(fails(read(&folder, &[]), "leads outside").kind, ErrorKind::Refused);
    }
    let folder = folder(&[]);
    symlink(".", folder.path().join("k=1")).unwrap();
    fails(read(&folder, &[]), "levels");
}
