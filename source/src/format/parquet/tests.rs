//! `fixtures/parquet/make.py` wrote the files, and what pyarrow or pandas read from them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fedra_common::data::compressed::CompressionMode;
use fedra_common::{ErrorKind, Result};
use parquet::basic::Compression;
use parquet::data_type::{ByteArrayType, DataType, FixedLenByteArrayType};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::tests::{fails, file, options, read_bytes, read_data_set, show, source_file};
use crate::{Contents, ReadOptions, Reader, SourceFile};

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/parquet").join(name)
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(path(name)).unwrap()
}

fn pick(name: &str, as_frame: bool, columns: &[&str]) -> Result<Contents> {
    let columns: Vec<_> = columns.iter().map(|&name| name.into()).collect();
    read_data_set(file(fixture(name)), name, None, as_frame, Some(&columns))
}

fn read_frame(bytes: &[u8]) -> Result<Contents> {
    read_bytes(bytes, "x.parquet", json!({"data_type": "frame"}))
}

/// A file of one column, as the library's own writer makes it.
fn one_column<T: DataType>(field: &str, compression: Compression, values: &[T::T]) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ required {field}; }}")).unwrap());
    let properties = Arc::new(WriterProperties::builder().set_compression(compression).build());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, properties).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn values_equal_those_of_pyarrow_and_pandas() {
    let expected: BTreeMap<String, Vec<(String, String)>> = serde_json::from_slice(&fixture("expected.json")).unwrap();
    assert_eq!(expected.len(), 9);
    for (name, columns) in expected {
        let reader = Reader::open(SourceFile::at(&path(&name)).unwrap(), &options(json!({"data_type": "frame"})));
        let (names, contents) = reader.map(|it| (it.column_names(), it.read(&[]))).expect(&name);
        let Contents::Frame(frame) = contents.expect(&name) else { panic!("{name} is no frame") };
        assert_eq!(names.unwrap(), Vec::from_iter(columns.iter().map(|(name, _)| name.clone())), "{name}");
        assert_eq!(frame.columns.len(), columns.len(), "{name}");
        for (col, (column, cells)) in columns.iter().enumerate() {
            assert_eq!(Some(&*frame.columns[col].kind.to_string()), column.split(' ').next(), "{name}: {column}");
            let number = |number: f64| format!("{number:?}");
            let ours = (0..frame.numbers.shape().rows)
                .map(|row| frame.text(row, col).map_or(number(frame.numbers.get(row, col)), |text| format!("'{text}")));
            let theirs = cells.split('|').map(|cell| cell.parse().map_or(cell.into(), number));
            assert_eq!(Vec::from_iter(ours), Vec::from_iter(theirs), "{name}: {column}");
        }
    }
}

#[test]
fn a_data_set_has_the_decimals_that_low_precision_stands_for() {
    let shown = show(pick("types.parquet", false, &["FP32", "FP32 half"]));
    assert_eq!(shown, "FP32 FP32 half | 0.1 0.1 | NaN NaN | 3.0E-20 4112");
    fails(pick("types.parquet", false, &["TEXT long integers"]), "too large to be held exactly");
}

#[test]
fn nested_and_binary_columns_are_an_error_only_where_they_would_be_missed() {
    assert_eq!(show(pick("nested.parquet", false, &["stay", "x"])), "stay x | 1 1.5 | 0 2.5");
    assert_eq!(show(pick("nested.parquet", true, &[])), "x stay | 1.5 1 | 2.5 0");
    fails(pick("nested.parquet", false, &[]), "column \"tags\": nested values");
    fails(pick("nested.parquet", true, &["point"]), "nested values");
    fails(pick("nested.parquet", true, &["scan"]), "binary values");
    fails(read_frame(&fixture("nested.parquet")), "nested values");
}

#[test]
fn the_forms_of_hadoop_and_duckdb_are_read() {
    let bytes = |field, compression, values: &[&[u8]]| {
        let values: Vec<_> = values.iter().map(|value| value.to_vec().into()).collect();
        read_frame(&one_column::<ByteArrayType>(field, compression, &values))
    };
    let long = "a".repeat(5000);
    assert_eq!(show(bytes("binary x", Compression::LZ4, &[long.as_bytes()])), format!("x | {long:?}"));
    assert_eq!(show(bytes("binary x (ENUM)", Compression::LZ4_RAW, &[long.as_bytes()])), format!("x | {long:?}"));
    assert_eq!(show(bytes("binary x (DECIMAL(9, 1))", Compression::SNAPPY, &[&[1, 1], &[0xff]])), "x | 25.7 | -0.1");
    fails(bytes("binary x", Compression::SNAPPY, &[b"\xff"]), "not UTF-8");

    let interval = |parts: [u32; 3]| {
        let value = parts.map(u32::to_le_bytes).concat().into();
        let field = "fixed_len_byte_array(12) x (INTERVAL)";
        read_frame(&one_column::<FixedLenByteArrayType>(field, Compression::SNAPPY, &[value]))
    };
    assert_eq!(show(interval([0, 3, 43_200_000])), "x | 3.5");
    fails(interval([1, 0, 0]), "months");
}

#[test]
fn batches_give_the_table_that_a_whole_read_gives() {
    let options = ReadOptions::new(Default::default(), [("INT64 lz4".into(), vec!["2".into()])]).unwrap();
    let source = source_file(file(fixture("pages-2.parquet")), "x", None);
    let reader = Reader::open_data_set(source, &options, false).unwrap();
    let columns = ["INT64 lz4", "FP64 split", "INT64 zstd"].map(String::from);
    let matrix = reader.read_compressed(&columns, CompressionMode::Compressed).unwrap().unwrap();
    let streamed = Contents::Matrix { cells: matrix.cells.whole().unwrap(), names: matrix.names };
    assert_eq!(show(Ok(streamed)), show(reader.read(&columns)));
    assert!(reader.read_compressed(&["TEXT lengths".into()], CompressionMode::Compressed).unwrap().is_none());
}

/// A file whose schema is a chain of this many groups, in Thrift's compact protocol.
fn nested_schema(depth: usize, group: &[u8]) -> Vec<u8> {
    let count = [(depth + 1) as u8 | 0x80, ((depth + 1) >> 7) as u8 | 0x80, ((depth + 1) >> 14) as u8];
    let (start, leaf, end) = (b"\x15\x02\x19\xfc", b"\x15\x02\x25\x00\x18\x01x\x00", b"\x16\x00\x19\x0c\x00");
    let footer = [&start[..], &count, &group.repeat(depth), leaf, end].concat();
    [&b"PAR1"[..], &footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[test]
fn a_deep_schema_is_refused_before_the_library_follows_it() {
    let group = b"\x35\x00\x18\x01g\x15\x02\x00";
    assert_eq!(show(read_frame(&nested_schema(1, group))), "x");
    fails(read_frame(&nested_schema(40, group)), "nested values");
    fails(read_frame(&nested_schema(200_000, group)), "levels deep");
    // The number of children is stated to be of another type, which the library would not notice.
    fails(read_frame(&nested_schema(200_000, b"\x35\x00\x18\x01g\x13\x02\x00")), "damaged");
}

#[test]
fn seeded_damage_is_an_error_or_a_table_and_never_passes_a_checksum_as_other_values() {
    let checked = show(read_frame(&fixture("pages-2.parquet")));
    let mut caught = 0;
    for (seed, name) in (0..).zip(["types", "pages-1", "pages-2", "int96", "nested", "polars", "index-range"]) {
        let (mut rng, intact) = (ChaCha8Rng::seed_from_u64(seed), fixture(&format!("{name}.parquet")));
        for _ in 0..200 {
            let (mut bytes, at) = (intact.clone(), rng.random_range(0..intact.len()));
            match rng.random_range(0..4) {
                0 => bytes[at..intact.len().min(at + 4)].fill(0xff),
                1 => bytes[at] = rng.random(),
                _ => bytes[at] ^= 1 << rng.random_range(0..8),
            }
            match read_frame(&bytes) {
                Err(error) => {
                    assert!(matches!(error.kind, ErrorKind::Invalid | ErrorKind::TooLarge), "{name}, {at}: {error}");
                    caught += usize::from(error.message.contains("checksum"));
                }
                // No checksum covers the footer, which has the names.
                Ok(table) if name == "pages-2" && at < intact.len() / 2 => assert_eq!(show(Ok(table)), checked, "{at}"),
                Ok(_) => {}
            }
        }
        fails(read_frame(&intact[..intact.len() - 1]), "damaged");
    }
    assert!(caught > 20, "{caught}");
}
