//! Writing Parquet. A missing cell becomes a null.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use crate::output::Output;
use fedra_common::data::frame::{Column, ColumnType, Frame};
use fedra_common::memory::Reservation;
use fedra_common::{Error, Result, ensure};

const GROUP_ROWS: usize = 1 << 17;
/// A generous guess at what the library keeps for each column of each row group until it writes the footer.
const CHUNK_METADATA_BYTES: usize = 2048;

pub fn write(out: &mut Output, frame: &Frame) -> Result<()> {
    let shape = frame.numbers.shape();
    ensure!(shape.cols > 0, "a Parquet file needs at least one column");
    let _footer = Reservation::of::<[u8; CHUNK_METADATA_BYTES]>(shape.cols * (shape.rows / GROUP_ROWS + 1))?;
    write_groups(out, frame)
        .map_err(|cause| Error::invalid("cannot write the Parquet file").with_private(cause.to_string()))
}

fn write_groups(out: &mut Output, frame: &Frame) -> ParquetResult<()> {
    let fields = frame.columns.iter().map(field).collect::<ParquetResult<_>>()?;
    let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties))?;
    let rows = frame.numbers.shape().rows;
    for first_row in (0..rows).step_by(GROUP_ROWS) {
        let mut group = file.next_row_group()?;
        for col in 0..frame.columns.len() {
            let writer = group.next_column()?.expect("the schema has a field for each column");
            write_column(writer, frame, first_row..rows.min(first_row + GROUP_ROWS), col)?;
        }
        group.close()?;
    }
    file.close().map(drop)
}

fn field(column: &Column) -> ParquetResult<Arc<Type>> {
    let physical = match column.kind {
        ColumnType::String | ColumnType::Text | ColumnType::Category => Physical::BYTE_ARRAY,
        ColumnType::Int64 => Physical::INT64,
        ColumnType::Int32 => Physical::INT32,
        ColumnType::Fp64 | ColumnType::Date | ColumnType::Duration | ColumnType::Unknown => Physical::DOUBLE,
        ColumnType::Fp32 => Physical::FLOAT,
        ColumnType::Boolean => Physical::BOOLEAN,
    };
    Type::primitive_type_builder(&column.name, physical)
        .with_logical_type(column.kind.holds_text().then_some(LogicalType::String))
        .with_repetition(Repetition::OPTIONAL)
        .build()
        .map(Arc::new)
}

fn write_column(writer: SerializedColumnWriter, frame: &Frame, rows: Range<usize>, col: usize) -> ParquetResult<()> {
    let number = |row| Some(frame.numbers.get(row, col)).filter(|number| !number.is_nan());
    match frame.columns[col].kind {
        ColumnType::String | ColumnType::Text | ColumnType::Category => {
            write_cells::<ByteArrayType>(writer, rows, |row| Some(frame.text(row, col)?.into()))
        }
        ColumnType::Int64 => write_cells::<Int64Type>(writer, rows, |row| Some(number(row)? as i64)),
        ColumnType::Int32 => write_cells::<Int32Type>(writer, rows, |row| Some(number(row)? as i32)),
        ColumnType::Fp64 | ColumnType::Date | ColumnType::Duration | ColumnType::Unknown => {
            write_cells::<DoubleType>(writer, rows, number)
        }
        ColumnType::Fp32 => write_cells::<FloatType>(writer, rows, |row| Some(number(row)? as f32)),
        ColumnType::Boolean => write_cells::<BoolType>(writer, rows, |row| Some(number(row)? != 0.0)),
    }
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
