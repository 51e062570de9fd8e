//! Reading Parquet, one column of one row group at a time.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::Type;

use super::pages::{BATCH_TEXTS, Pages, cause_of};
use super::{damaged, durations};
use crate::columns;
use crate::settings::Settings;
use crate::source::Projection;
use fedra_common::data::frame::{Column, ColumnType, Dictionary, Frame};
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::{Dense, Error, Matrix, Result, Shape, bail, ensure};
use fedra_disk::utf8;

const BATCH_ROWS: usize = 1024;

/// The most memory that a byte of the footer takes once it is decoded.
const FOOTER_GROWTH: usize = 16;

/// The names of the columns that can be read.
pub fn column_names(file: &File) -> Result<Vec<String>> {
    let (metadata, _charge) = read_footer(file)?;
    let fields = metadata.file_metadata().schema().get_fields().iter();
    Ok(fields
        .filter(|field| is_data(field) && Conversion::of(field).is_ok())
        .map(|field| field.name().into())
        .collect())
}

/// Whether a column holds data, and not the unnamed row labels that pandas and Dask save beside it.
fn is_data(field: &Type) -> bool {
    !field.name().starts_with("__index_level_") && field.name() != "__null_dask_index__"
}

/// The file's metadata, and its charge to the memory budget.
fn read_footer(file: &File) -> Result<(ParquetMetaData, Reservation)> {
    let (size, mut length) = (file.metadata().map_err(damaged)?.len(), [0; 4]);
    file.read_exact_at(&mut length, size.saturating_sub(8)).map_err(damaged)?;
    let charge = Reservation::of::<[u8; FOOTER_GROWTH]>(size.min(u32::from_le_bytes(length).into()) as usize)?;
    Ok((ParquetMetaDataReader::new().parse_and_finish(file).map_err(damaged)?, charge))
}

pub fn read_frame(file: &Arc<File>, settings: &Settings, wanted: Projection) -> Result<Frame> {
    let (metadata, _charge) = read_footer(file)?;
    let schema = metadata.file_metadata().schema_descr();
    let fields = schema.root_schema().get_fields();
    let picks = match wanted {
        Some(wanted) => columns::pick(&fields.iter().map(|field| field.name()).collect::<Vec<_>>(), wanted)?,
        None => (0..fields.len()).filter(|&at| is_data(&fields[at])).collect(),
    };
    let in_column = |pick: usize| move |error: Error| error.within(format_args!("column {}", pick + 1));
    let units_per_day = durations::units_per_day(metadata.file_metadata())?;
    let conversion = |&pick: &usize| match (Conversion::of(&fields[pick]), units_per_day.get(pick)) {
        (Ok(Conversion::Plain(ColumnType::Int64)), Some(&Some(units_per_day))) => {
            Ok(Conversion::Duration { units_per_day })
        }
        (Ok(Conversion::Plain(ColumnType::Fp32)), _) if settings.is_data_set => Ok(Conversion::ShortDecimal),
        (conversion, _) => conversion.map_err(in_column(pick)),
    };
    let conversions: Vec<_> = picks.iter().map(conversion).collect::<Result<_>>()?;
    // A nested field has several leaves, and a flat one has one.
    let mut leaves = vec![0; fields.len()];
    for leaf in 0..schema.num_columns() {
        leaves[schema.get_column_root_idx(leaf)] = leaf;
    }

    let rows = usize::try_from(metadata.file_metadata().num_rows()).map_err(damaged)?;
    let shape = Shape::new(rows, picks.len()).checked()?;
    settings.confirm_size(Shape::new(rows, if wanted.is_some() { fields.len() } else { shape.cols }))?;
    let has_text = conversions.contains(&Conversion::Text);
    let mut table = Table {
        settings,
        numbers: Buffer::filled(shape.cells(), 0.0)?,
        texts: Buffer::filled(if has_text { shape.cells() } else { 0 }, 0.0)?,
        dictionary: Dictionary::default(),
    };

    let mut first_row = 0;
    for group in metadata.row_groups() {
        let height = usize::try_from(group.num_rows()).ok().filter(|&height| height <= rows - first_row);
        let height = height.ok_or_else(|| damaged("the row groups have too many rows"))?;
        for (col, (&pick, &conversion)) in picks.iter().zip(&conversions).enumerate() {
            let pages = Pages::of(file.clone(), group.column(leaves[pick]), height)?;
            let places = (first_row..first_row + height).map(|row| row * shape.cols + col);
            let values = get_column_reader(schema.column(leaves[pick]), Box::new(pages));
            table
                .fill(places, values, conversion, &settings.missing_numbers_in(fields[pick].name()))
                .map_err(in_column(pick))?;
        }
        first_row += height;
    }
    if first_row != rows {
        return Err(damaged("the row groups have too few rows"));
    }

    let column = |(&pick, conversion): (&usize, &Conversion)| Column {
        name: fields[pick].name().into(),
        kind: conversion.kind(),
    };
    let matrix = |cells| Matrix::from(Dense::new(shape, cells)).by_density();
    Ok(Frame {
        columns: picks.iter().zip(&conversions).map(column).collect(),
        numbers: matrix(table.numbers)?,
        texts: if has_text { matrix(table.texts)? } else { Matrix::zeros(shape)? },
        dictionary: Arc::new(table.dictionary),
    })
}

/// The decimal of up to seven digits that a single-precision number stands for, if there is one. Widened as it is,
/// 6.1 would be below the 6.1 of a script or of another site.
fn short_decimal(single: f32) -> f64 {
    // These powers of ten are exact, so dividing by one rounds once.
    const MAX_PLACES: f64 = 22.0;
    let exact = f64::from(single);
    let places = 6.0 - exact.abs().log10().floor();
    let mut rounded =
        [places - 1.0, places].into_iter().filter(|places| (0.0..=MAX_PLACES).contains(places)).map(|places| {
            let scale = 10u128.pow(places as u32) as f64;
            (exact * scale).round() / scale
        });
    rounded.find(|&decimal| decimal as f32 == single).unwrap_or(exact)
}

/// How a column's stored values become cells.
#[derive(Clone, Copy, PartialEq)]
enum Conversion {
    Plain(ColumnType),
    Unsigned,
    Decimal {
        scale: i32,
    },
    /// Single precision, read by [`short_decimal`].
    ShortDecimal,
    /// A duration, read as days.
    Duration {
        units_per_day: f64,
    },
    Text,
}

impl Conversion {
    fn of(field: &Type) -> Result<Self> {
        use ConvertedType as C;
        let info = field.get_basic_info();
        ensure!(field.is_primitive() && info.repetition() != Repetition::REPEATED, "nested values cannot be read");
        // Types that came after the converted ones, such as times in nanoseconds, are told only by the logical type.
        let is_plain = info.logical_type_ref().is_none_or(|logical| *logical == LogicalType::Unknown);
        Ok(match (field.get_physical_type(), info.converted_type()) {
            (_, C::DECIMAL) => Self::Decimal { scale: field.get_scale() },
            (_, C::UTF8 | C::ENUM | C::JSON) => Self::Text,
            (_, C::UINT_8 | C::UINT_16 | C::UINT_32 | C::UINT_64) => Self::Unsigned,
            (_, C::INT_8 | C::INT_16 | C::INT_32) => Self::Plain(ColumnType::Int32),
            (_, C::INT_64) => Self::Plain(ColumnType::Int64),
            (Physical::BOOLEAN, C::NONE) => Self::Plain(ColumnType::Boolean),
            (Physical::FLOAT, C::NONE) => Self::Plain(ColumnType::Fp32),
            (Physical::DOUBLE, C::NONE) => Self::Plain(ColumnType::Fp64),
            (Physical::INT32, C::NONE) if is_plain => Self::Plain(ColumnType::Int32),
            (Physical::INT64, C::NONE) if is_plain => Self::Plain(ColumnType::Int64),
            (Physical::BYTE_ARRAY, C::NONE) if is_plain => Self::Text,
            _ => {
                return Err(Error::invalid(
                    "only numbers, booleans and text can be read, not dates, times or other types",
                )
                .with_help("leave the column out, or save it as numbers or text"));
            }
        })
    }

    fn kind(self) -> ColumnType {
        match self {
            Self::Plain(kind) => kind,
            Self::Unsigned => ColumnType::Int64,
            Self::Decimal { .. } | Self::ShortDecimal | Self::Duration { .. } => ColumnType::Fp64,
            Self::Text => ColumnType::String,
        }
    }

    /// The number for an integer that is stored in `bits` bits.
    fn integer(self, stored: i128, bits: u32) -> Result<f64> {
        let integer = match self {
            // The decimal is parsed from text, which rounds once where a division would round twice.
            Self::Decimal { scale } => return format!("{stored}e{}", -i64::from(scale)).parse().map_err(damaged),
            Self::Duration { units_per_day } => return Ok(stored as f64 / units_per_day),
            Self::Unsigned => stored.rem_euclid(1 << bits),
            _ => stored,
        };
        ColumnType::Int64
            .fit(integer as f64)
            .ok_or_else(|| Error::invalid("an integer is too large to be held exactly"))
    }

    /// The number for a decimal that is stored as a big-endian integer.
    fn decimal(self, bytes: &[u8]) -> Result<f64> {
        let Some((&first, others)) = bytes.split_first().filter(|_| bytes.len() <= 16) else {
            bail!("a decimal has more than 38 digits");
        };
        self.integer(others.iter().fold(i128::from(first as i8), |high, &low| high << 8 | i128::from(low)), 128)
    }
}

/// The cells of the frame that is being read, in row-major order.
struct Table<'a> {
    settings: &'a Settings,
    numbers: Buffer<f64>,
    texts: Buffer<f64>,
    dictionary: Dictionary,
}

impl Table<'_> {
    /// Reads one value for each of `places`, which are positions among the cells. The `codes` mean missing.
    fn fill(
        &mut self,
        places: impl ExactSizeIterator<Item = usize> + Clone,
        values: ColumnReader,
        conversion: Conversion,
        codes: &[f64],
    ) -> Result<()> {
        use ColumnReader::*;
        let Self { settings, numbers, texts, dictionary } = self;
        let filled = places.clone();
        match values {
            BoolColumnReader(values) => copy(values, places, numbers, |&value, _| Ok(f64::from(value))),
            FloatColumnReader(values) => copy(values, places, numbers, |&value, _| {
                Ok(match conversion {
                    _ if codes.iter().any(|&code| code as f32 == value) => f64::NAN,
                    Conversion::ShortDecimal => short_decimal(value),
                    _ => f64::from(value),
                })
            }),
            DoubleColumnReader(values) => copy(values, places, numbers, |&value, _| Ok(value)),
            Int32ColumnReader(values) => {
                copy(values, places, numbers, |&value, _| conversion.integer(value.into(), 32))
            }
            Int64ColumnReader(values) => {
                copy(values, places, numbers, |&value, _| conversion.integer(value.into(), 64))
            }
            ByteArrayColumnReader(values) if conversion == Conversion::Text => {
                copy(values, places, numbers, |value, place| {
                    let text = utf8(value.data())?;
                    if settings.is_na_string(text.trim().as_bytes()) || (settings.is_data_set && text.is_empty()) {
                        return Ok(f64::NAN);
                    }
                    texts[place] = dictionary.insert(text)?;
                    Ok(fast_float2::parse(text.trim()).unwrap_or(f64::NAN))
                })
            }
            ByteArrayColumnReader(values) => copy(values, places, numbers, |value, _| conversion.decimal(value.data())),
            FixedLenByteArrayColumnReader(values) => {
                copy(values, places, numbers, |value, _| conversion.decimal(value.data()))
            }
            Int96ColumnReader(_) => Err(damaged("a timestamp is marked as another type")),
        }?;
        if conversion != Conversion::Text && !codes.is_empty() {
            for place in filled {
                if codes.contains(&numbers[place]) {
                    numbers[place] = f64::NAN;
                }
            }
        }
        Ok(())
    }
}

/// Decodes one value into each of `places`, through `number`. A null is NaN.
fn copy<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    mut places: impl ExactSizeIterator<Item = usize>,
    numbers: &mut [f64],
    mut number: impl FnMut(&T::T, usize) -> Result<f64>,
) -> Result<()> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let most = match T::get_physical_type() {
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => BATCH_TEXTS,
        _ => BATCH_ROWS,
    };
    while places.len() > 0 {
        levels.clear();
        values.clear();
        let batch = most.min(places.len());
        let (rows, ..) = reader.read_records(batch, Some(&mut levels), None, &mut values).map_err(cause_of)?;
        if rows == 0 {
            return Err(damaged("a column has too few values"));
        }
        // A null has the level 0 and no value. A column that cannot have nulls has no levels.
        let mut values = values.iter();
        for (row, place) in (0..rows).zip(&mut places) {
            numbers[place] = match levels.get(row) {
                Some(0) => f64::NAN,
                _ => number(values.next().ok_or_else(|| damaged("a page has too few values"))?, place)?,
            };
        }
    }
    Ok(())
}
