//! Writing Parquet, one column of one row group at a time. A missing cell becomes a null.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType as Arrow, Field, Schema, TimeUnit};
use fedra_common::data::frame::{ColumnType, Frame, date, spelling};
use fedra_common::memory::Reservation;
use fedra_common::{Error, Result, ensure};
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};

use super::fields::UNTYPED_KEY;
use crate::output::Output;

const GROUP_ROWS: usize = 1 << 17;
/// A generous guess at what the library keeps for each column of each row group until it writes the footer.
const CHUNK_METADATA_BYTES: usize = 2048;

/// About 270,000 years, whose microseconds still fit 64 bits.
const MAX_DAYS: f64 = 1e8;

pub fn write(out: &mut Output, frame: &Frame) -> Result<()> {
    let shape = frame.numbers.shape();
    ensure!(shape.cols > 0, "a Parquet file needs at least one column");
    let _footer = Reservation::of::<[u8; CHUNK_METADATA_BYTES]>(shape.cols * (shape.rows / GROUP_ROWS + 1))?;
    let fields: Vec<_> = (0..shape.cols).map(|col| field(frame, col)).collect::<Result<_>>()?;
    write_groups(out, frame, &Schema::new(fields))
        .map_err(|cause| Error::invalid("cannot write the Parquet file").with_private(cause.to_string()))
}

fn field(frame: &Frame, col: usize) -> Result<Field> {
    let column = &frame.columns[col];
    let numbers = || (0..frame.numbers.shape().rows).map(|row| frame.numbers.get(row, col)).filter(|it| !it.is_nan());
    if matches!(column.kind, ColumnType::Date | ColumnType::Duration) {
        let fits = numbers().all(|days| days.abs() <= MAX_DAYS);
        ensure!(fits, "column {} has a {} that is too large for Parquet", col + 1, column.kind.noun());
    }
    let arrow = match column.kind {
        ColumnType::String | ColumnType::Text => Arrow::Utf8,
        ColumnType::Category => Arrow::Dictionary(Box::new(Arrow::Int32), Box::new(Arrow::Utf8)),
        ColumnType::Int64 => Arrow::Int64,
        ColumnType::Int32 => Arrow::Int32,
        ColumnType::Fp64 => Arrow::Float64,
        ColumnType::Fp32 => Arrow::Float32,
        ColumnType::Boolean => Arrow::Boolean,
        ColumnType::Date if numbers().all(|days| days.fract() == 0.0) => Arrow::Date32,
        ColumnType::Date => Arrow::Timestamp(TimeUnit::Microsecond, None),
        ColumnType::Duration => Arrow::Duration(TimeUnit::Microsecond),
        ColumnType::Unknown => Arrow::Null,
    };
    let mut field = Field::new(&column.name, arrow, true);
    if column.kind == ColumnType::String {
        field.metadata_mut().insert(UNTYPED_KEY.to_string(), "true".to_string());
    }
    Ok(field)
}

fn write_groups(out: &mut Output, frame: &Frame, schema: &Schema) -> ParquetResult<()> {
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    add_encoded_arrow_schema_to_metadata(schema, &mut properties);
    let root = ArrowSchemaConverter::new().convert(schema)?.root_schema_ptr();
    let mut file = SerializedFileWriter::new(out, root, Arc::new(properties))?;
    let rows = frame.numbers.shape().rows;
    for first_row in (0..rows).step_by(GROUP_ROWS) {
        let mut group = file.next_row_group()?;
        for (col, field) in schema.fields().iter().enumerate() {
            let writer = group.next_column()?.expect("the schema has a field for each column");
            write_column(writer, field.data_type(), frame, first_row..rows.min(first_row + GROUP_ROWS), col)?;
        }
        group.close()?;
    }
    file.close().map(drop)
}

fn write_column(
    writer: SerializedColumnWriter,
    arrow: &Arrow,
    frame: &Frame,
    rows: Range<usize>,
    col: usize,
) -> ParquetResult<()> {
    let number = |row| Some(frame.numbers.get(row, col)).filter(|number| !number.is_nan());
    match arrow {
        Arrow::Utf8 | Arrow::Dictionary(..) => {
            let bare_number = |row| Some(spelling(number(row)?).into_bytes().into());
            write_cells::<ByteArrayType>(writer, rows, |row| {
                frame.text(row, col).map(Into::into).or_else(|| bare_number(row))
            })
        }
        Arrow::Int64 => write_cells::<Int64Type>(writer, rows, |row| Some(number(row)? as i64)),
        Arrow::Int32 | Arrow::Date32 => write_cells::<Int32Type>(writer, rows, |row| Some(number(row)? as i32)),
        Arrow::Null => write_cells::<Int32Type>(writer, rows, |_| None),
        Arrow::Timestamp(..) | Arrow::Duration(_) => {
            write_cells::<Int64Type>(writer, rows, |row| Some(microseconds(number(row)?)))
        }
        Arrow::Float32 => write_cells::<FloatType>(writer, rows, |row| Some(number(row)? as f32)),
        Arrow::Boolean => write_cells::<BoolType>(writer, rows, |row| Some(number(row)? != 0.0)),
        _ => write_cells::<DoubleType>(writer, rows, number),
    }
}

/// The microseconds in some days. Far from 1970 a double holds less than microseconds, so whole milliseconds are
/// preferred if they give the same days.
fn microseconds(days: f64) -> i64 {
    let rounded_to = |step: i64| {
        let per_day = 86_400_000_000 / step;
        (days.trunc() as i64 * per_day + (days.fract() * per_day as f64).round() as i64) * step
    };
    Some(rounded_to(1000)).filter(|&whole| date::days_in(whole.into()) == days).unwrap_or_else(|| rounded_to(1))
}

fn write_cells<T: DataType>(
    mut writer: SerializedColumnWriter,
    rows: Range<usize>,
    cell: impl Fn(usize) -> Option<T::T>,
) -> ParquetResult<()> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    for cell in rows.map(cell) {
        levels.push(i16::from(cell.is_some()));
        values.extend(cell);
    }
    writer.typed::<T>().write_batch(&values, Some(&levels), None)?;
    writer.close()
}
