//! Seeded tests: a table that is read in batches is the table that one read gives, or fails as that does.

use std::sync::{Arc, Mutex};

use fedra_common::data::frame::ColumnType;
use fedra_common::data::streamed::{SpoolFile, Storage};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

/// The rows of each batch as text, and what the last says of the columns.
#[derive(Default, Debug, PartialEq)]
struct Collected {
    rows: Vec<String>,
    types: Vec<ColumnType>,
    warnings: Vec<Error>,
}

impl TableSink for Collected {
    fn push(&mut self, batch: Typed) -> Result<()> {
        let numbers = batch.contents.numbers().unwrap();
        let row = |row| {
            let cell = |col| match &batch.contents {
                Contents::Frame(frame) => format!("{:?} {:?}", numbers.get(row, col), frame.text(row, col)),
                _ => format!("{:?}", numbers.get(row, col)),
            };
            Vec::from_iter((0..numbers.shape().cols).map(cell)).join(", ")
        };
        self.rows.extend((0..numbers.shape().rows).map(row));
        let is_frame = matches!(batch.contents, Contents::Frame(_));
        (self.types, self.warnings) = (if is_frame { batch.column_types } else { Vec::new() }, batch.warnings);
        Ok(())
    }
}

/// Returns whether the table could be read.
#[track_caller]
fn assert_streams_alike(open: impl Fn() -> Reader, context: &str) -> bool {
    let mut whole = Collected::default();
    let whole = open().read_typed(&[]).and_then(|table| whole.push(table)).map(|()| whole);
    for reader in [open(), open().with_scratch(Arc::new(Scratch::default()))] {
        match (&whole, reader.stream(&[], || Ok(Collected::default()))) {
            (Ok(whole), Ok(streamed)) => assert_eq!(streamed, *whole, "{context}"),
            (Err(_), Err(_)) => {}
            (whole, streamed) => panic!("{context}: {:?} against {:?}", streamed.err(), whole.as_ref().err()),
        }
    }
    whole.is_ok()
}

/// A storage in memory that a stream must use wherever it can, and also one of its files.
#[derive(Default)]
struct Scratch(Mutex<Vec<u8>>);

impl Storage for Scratch {
    fn create(&self) -> Result<Arc<dyn SpoolFile>> {
        Ok(Arc::new(Self::default()))
    }

    fn room(&self) -> usize {
        usize::MAX
    }

    fn takes_all(&self) -> bool {
        true
    }
}

impl SpoolFile for Scratch {
    fn append(&self, parts: &[&[u8]]) -> Result<u64> {
        let (mut bytes, more) = (self.0.lock().unwrap(), parts.concat());
        bytes.extend(&more);
        Ok((bytes.len() - more.len()) as u64)
    }

    fn read_at(&self, out: &mut [u8], offset: u64) -> Result<()> {
        out.copy_from_slice(&self.0.lock().unwrap()[offset as usize..][..out.len()]);
        Ok(())
    }
}

/// Kinds of cell, of which a column has mostly one.
const KINDS: [&[&str]; 13] = [
    &["", "NA"],
    &["0", "1"],
    &["3", "-999", "12"],
    &["2.50", "345.10"],
    &["007", "12345678901234567890"],
    &["TRUE", "false"],
    &["2020-03-01", "1999-12-31"],
    &["01/02/2020", "03/04/2021"],
    &["13/02/2020"],
    &["02/13/2020"],
    &["3 days"],
    &["north", "NA", "nan"],
    &["V10.3"],
];

/// A CSV file whose columns may each change their kind of cell far down.
fn surprising_rows(rng: &mut ChaCha8Rng) -> Vec<String> {
    let column = |rng: &mut ChaCha8Rng| {
        let ([usual, late], from) = ([(); 2].map(|()| *KINDS.choose(rng).unwrap()), rng.random_range(300..700));
        let is_late = |rng: &mut ChaCha8Rng, row| row >= from && rng.random_bool(0.1);
        Vec::from_iter((0..600).map(|row| *if is_late(rng, row) { late } else { usual }.choose(rng).unwrap()))
    };
    let [a, b] = [(); 2].map(|()| column(rng));
    (0..600).map(|row| format!("{},{},{}\n", 600 - row, a[row], b[row])).collect()
}

#[test]
fn types_that_show_late_hold_for_the_first_rows_too() {
    let mut readable = 0;
    for seed in 0..250 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (rows, folder) = (surprising_rows(rng), tempfile::tempdir().unwrap());
        let mut stated =
            ReadOptions::new(options(json!({"header": true})), [("a".into(), vec!["-999".into()])]).unwrap();
        if seed % 4 == 0 {
            stated = stated
                .with_types([("b", *[ColumnType::Date, ColumnType::Text, ColumnType::Fp64].choose(rng).unwrap())]);
        }
        fs::write(folder.path().join("one.csv"), format!("id,a,b\n{}", rows.concat())).unwrap();
        for (at, part) in rows.chunks(250).enumerate() {
            fs::create_dir_all(folder.path().join(format!("parts.csv/site={at}"))).unwrap();
            fs::write(folder.path().join(format!("parts.csv/site={at}/0.csv")), format!("id,a,b\n{}", part.concat()))
                .unwrap();
        }
        let texts = read(
            file(format!("id,a,b\n{}", rows.concat())),
            "x.csv",
            None,
            &options(json!({"data_type": "frame", "header": true})),
        );
        write(&folder.path().join("texts.parquet"), &texts.unwrap(), &options(json!({"format": "parquet"}))).unwrap();
        for (name, as_frame) in
            ["one.csv", "parts.csv", "texts.parquet"].into_iter().flat_map(|it| [(it, true), (it, false)])
        {
            let open = || {
                Reader::open_data_set(SourceFile::at(&folder.path().join(name)).unwrap(), &stated, as_frame).unwrap()
            };
            readable +=
                usize::from(assert_streams_alike(open, &format!("seed {seed}, {name}, as a frame: {as_frame}")));
        }
    }
    assert!(readable > 600, "{readable}");
}

#[test]
fn every_fixture_streams_as_it_reads() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let (mut folders, mut readable) = (vec![root.join("fixtures"), root.join("../tests/fedra/packages")], 0);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
                continue;
            }
            for as_frame in [true, false].into_iter().filter(|_| has_known_extension(&path)) {
                let open = || Reader::open_data_set(SourceFile::at(&path).unwrap(), &ReadOptions::default(), as_frame);
                readable +=
                    usize::from(open().is_ok() && assert_streams_alike(|| open().unwrap(), &format!("{path:?}")));
            }
        }
    }
    assert!(readable > 20, "{readable}");
}
