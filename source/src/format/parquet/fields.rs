//! The columns of a Parquet file: their types, and how the library is to read each.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field as ArrowField, Fields, IntervalUnit, TimeUnit};
use fedra_common::data::frame::{Column, ColumnType};
use fedra_common::text::folded;
use fedra_common::{Error, Result};
use parquet::arrow::{
    ARROW_SCHEMA_META_KEY, FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema,
    parquet_to_arrow_schema_by_columns,
};
use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use serde::Deserialize;

use super::footer::Footer;
use super::{catching_panics, damaged};
use crate::columns::check_width;

/// Marks a `STRING` column in the Arrow schema of a file that fedra wrote, which would otherwise read back as `TEXT`.
pub const UNTYPED_KEY: &str = "fedra:untyped";

const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

pub const UUID_BYTES: i32 = 16;
pub const INTERVAL_BYTES: i32 = 12;

pub struct Field {
    pub column: Column,
    pub storage: Storage,
}

pub enum Storage {
    /// The position among the file's columns of single values, and what the library needs to read it.
    Leaf(usize, FieldLevels),
    /// Evenly spaced integers, which pandas describes and does not store.
    Range { start: i64, step: i64 },
    /// Values that fedra has no type for, and what they are called.
    Unreadable(&'static str),
}

impl Field {
    /// Whether it holds data, and not the unnamed row labels that pandas and Dask save beside it.
    pub fn is_data(&self) -> bool {
        !self.column.name.starts_with("__index_level_") && self.column.name != "__null_dask_index__"
    }

    pub fn check_readable(&self) -> Result<()> {
        let Storage::Unreadable(what) = self.storage else { return Ok(()) };
        Err(Error::invalid(format!("{what} cannot be read"))
            .with_help("name the other columns with `columns`, or export this one as numbers or text"))
    }

    pub fn is_offered(&self) -> bool {
        self.is_data() && !matches!(self.storage, Storage::Unreadable(_))
    }
}

pub fn offered_names(fields: &[Field]) -> Vec<String> {
    fields.iter().filter(|field| field.is_offered()).map(|field| field.column.name.clone()).collect()
}

pub fn of(footer: &Footer) -> Result<Vec<Field>> {
    let file = footer.metadata.file_metadata();
    check_width(file.schema().get_fields().len())?;
    let mut fields = catching_panics(|| stored_fields(file).map_err(damaged))?;
    let is_new = |index: &Field| fields.iter().all(|field| folded(&field.column.name) != folded(&index.column.name));
    let index = named_range(file, footer.rows).filter(is_new);
    fields.extend(index);
    Ok(fields)
}

fn stored_fields(file: &FileMetaData) -> ParquetResult<Vec<Field>> {
    let (schema, roots) = (file.schema_descr(), file.schema().get_fields());
    // A nested field has several leaves, and a flat one has one.
    let mut leaves: Vec<Option<usize>> = vec![None; roots.len()];
    for leaf in 0..schema.num_columns() {
        let root = schema.get_column_root_idx(leaf);
        if is_flat(&roots[root]) && parquet_to_arrow_schema(&alone(roots[root].clone())?, None).is_ok() {
            leaves[root] = Some(leaf);
        }
    }
    // Arrow's writers add a schema of their own, which alone tells durations and categories.
    let mask = ProjectionMask::leaves(schema, leaves.iter().flatten().copied());
    let arrow = parquet_to_arrow_schema_by_columns(schema, mask, file.key_value_metadata())?;
    let (mut arrow_fields, is_from_arrow) = (arrow.fields().iter(), entry(file, ARROW_SCHEMA_META_KEY).is_some());
    let intervals = spark_intervals(file).unwrap_or_default();
    let field = |(root, leaf): (&TypePtr, Option<usize>)| {
        let readable = leaf.and_then(|leaf| Some((leaf, types(root, arrow_fields.next()?, is_from_arrow)?)));
        let (kind, storage) = match readable {
            Some((leaf, _)) if intervals.get(root.name()) == Some(&IntervalUnit::DayTime) => {
                let read_as = DataType::Duration(TimeUnit::Microsecond);
                (ColumnType::Duration, Storage::Leaf(leaf, levels(root, read_as)?))
            }
            Some(_) if intervals.contains_key(root.name()) => {
                (ColumnType::Unknown, Storage::Unreadable("intervals of months, which are no fixed number of days,"))
            }
            Some((leaf, (kind, read_as))) => (kind, Storage::Leaf(leaf, levels(root, read_as)?)),
            None if is_flat(root) => (ColumnType::Unknown, Storage::Unreadable("binary values")),
            None => (ColumnType::Unknown, Storage::Unreadable("nested values")),
        };
        Ok(Field { column: Column { name: root.name().into(), kind }, storage })
    };
    roots.iter().zip(leaves).map(field).collect()
}

fn is_flat(field: &Type) -> bool {
    field.is_primitive() && field.get_basic_info().repetition() != Repetition::REPEATED
}

fn alone(field: TypePtr) -> ParquetResult<SchemaDescriptor> {
    Ok(SchemaDescriptor::new(Arc::new(Type::group_type_builder("").with_fields(vec![field]).build()?)))
}

fn entry<'a>(file: &'a FileMetaData, key: &str) -> Option<&'a str> {
    file.key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.as_deref()
}

/// The columns that Spark has written from intervals. They are plain integers, of microseconds or of months, and only a
/// schema of Spark's own tells what they are.
fn spark_intervals(file: &FileMetaData) -> Option<HashMap<String, IntervalUnit>> {
    let schema: serde_json::Value = serde_json::from_str(entry(file, SPARK_SCHEMA_KEY)?).ok()?;
    let interval = |field: &serde_json::Value| {
        let units = field["type"].as_str()?.strip_prefix("interval ")?;
        let is_of_months = units.starts_with("year") || units.starts_with("month");
        Some((
            field["name"].as_str()?.into(),
            if is_of_months { IntervalUnit::YearMonth } else { IntervalUnit::DayTime },
        ))
    };
    Some(schema["fields"].as_array()?.iter().filter_map(interval).collect())
}

/// The type of a flat column, and the Arrow type to read it in. `None` if it holds binary values.
fn types(stored: &Type, arrow: &ArrowField, is_from_arrow: bool) -> Option<(ColumnType, DataType)> {
    use DataType::*;
    let info = stored.get_basic_info();
    let (values, is_category) = match arrow.data_type() {
        Dictionary(_, values) => (&**values, true),
        values => (values, info.converted_type() == ConvertedType::ENUM),
    };
    let text = match (is_category, arrow.metadata().contains_key(UNTYPED_KEY)) {
        (true, _) => ColumnType::Category,
        (false, true) => ColumnType::String,
        (false, false) => ColumnType::Text,
    };
    // Hive and Impala do not mark their texts as such.
    let is_unmarked = info.logical_type_ref().is_none() && info.converted_type() == ConvertedType::NONE;
    let kind = match values {
        Utf8 | LargeUtf8 | Utf8View => return Some((text, BinaryView)),
        Binary if info.converted_type() == ConvertedType::ENUM || (is_unmarked && !is_from_arrow) => {
            return Some((text, BinaryView));
        }
        // In nanoseconds, a time before 1677 or after 2262 would wrap round.
        Timestamp(..) if stored.get_physical_type() == Physical::INT96 => {
            return Some((ColumnType::Date, Timestamp(TimeUnit::Microsecond, None)));
        }
        Interval(_) => return Some((ColumnType::Duration, FixedSizeBinary(INTERVAL_BYTES))),
        FixedSizeBinary(UUID_BYTES) if info.logical_type_ref() == Some(&LogicalType::Uuid) => ColumnType::Text,
        Null => ColumnType::Unknown,
        Boolean => ColumnType::Boolean,
        Int8 | Int16 | Int32 | UInt8 | UInt16 => ColumnType::Int32,
        Int64 | UInt32 | UInt64 | Decimal32(_, 0) | Decimal64(_, 0) | Decimal128(_, 0) => ColumnType::Int64,
        Float16 | Float32 => ColumnType::Fp32,
        Float64 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => ColumnType::Fp64,
        Date32 | Date64 | Timestamp(..) => ColumnType::Date,
        Time32(_) | Time64(_) | Duration(_) => ColumnType::Duration,
        _ => return None,
    };
    Some(match *values {
        Decimal32(precision, scale) | Decimal64(precision, scale) => (kind, Decimal128(precision, scale)),
        _ => (kind, values.clone()),
    })
}

fn levels(stored: &TypePtr, read_as: DataType) -> ParquetResult<FieldLevels> {
    // Bytes are read as they are. The library would drop an interval's months, and checks only some texts for UTF-8.
    let stored = if let DataType::FixedSizeBinary(_) | DataType::BinaryView = read_as {
        let length = if let DataType::FixedSizeBinary(length) = read_as { length } else { -1 };
        let bytes = Type::primitive_type_builder(stored.name(), stored.get_physical_type()).with_length(length);
        Arc::new(bytes.with_repetition(stored.get_basic_info().repetition()).build()?)
    } else {
        stored.clone()
    };
    let hint = Fields::from(vec![ArrowField::new(stored.name(), read_as, true)]);
    parquet_to_arrow_field_levels(&alone(stored)?, ProjectionMask::all(), Some(&hint))
}

/// The index of a table from pandas, if it has a name and is evenly spaced, as an identifier of 1, 2, 3 is.
fn named_range(file: &FileMetaData, rows: usize) -> Option<Field> {
    #[derive(Deserialize)]
    struct Pandas {
        index_columns: [Range; 1],
    }
    #[derive(Deserialize)]
    struct Range {
        name: String,
        start: i64,
        stop: i64,
        step: i64,
    }
    let Pandas { index_columns: [Range { name, start, stop, step }] } =
        serde_json::from_str(entry(file, "pandas")?).ok()?;
    let span = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
    // A part of a table has the description of the whole.
    let fits = step != 0 && (span.max(0) as u128).div_ceil(step.unsigned_abs().into()) == rows as u128;
    fits.then_some(Field { column: Column { name, kind: ColumnType::Int64 }, storage: Storage::Range { start, step } })
}
