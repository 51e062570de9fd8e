//! SAS's `.sas7bdat` files. The library finds and unpacks the rows, and their cells are read here.

use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::os::fd::AsRawFd;

use fedra_common::Result;
use fedra_common::data::frame::ColumnType;
use sas7bdat::{ColumnMeta, Dataset, Endianness, IoBackendPreference, LogicalType, OpenOptions};

use super::table::{Stored, Table, Variable};
use super::text::TextEncoding;
use super::time_unit::{TimeUnit, YEAR_1960};
use super::{DecodeOptions, PackageFile};
use crate::builder::RowSink;
use crate::child::{Decoder, Request};
use crate::format::{Format, Magic, Mtd};

pub static FORMAT: Format = Format {
    name: "sas",
    extensions: &["sas7bdat"],
    magic: Magic::Bytes(b"\0\0\0\0\0\0\0\0\0\0\0\0\xc2\xea\x81\x60"),
    open: |file, settings| Box::new(PackageFile { decoder: &DECODER, file, settings }),
    write_matrix: None,
    write_frame: None,
    mtd: Mtd::None,
};

pub static DECODER: Decoder = Decoder { name: "SAS", decode };

/// The display formats of values that count days. Whole names are compared, since a user's own format may start like one.
const DATE_FORMATS: &str = "DATE DAY DOWNAME HDATE HEBDATE JULDAY JULIAN MINGUO MONNAME MONTH MONYY NENGO PDJULG \
    PDJULI QTR QTRR WEEKDATE WEEKDATX WEEKDAY WEEKU WEEKV WEEKW WORDDATE WORDDATX YEAR YYMON YYWEEKU YYWEEKV YYWEEKW \
    B8601DA E8601DA IS8601DA ND8601DA EURDFDD EURDFDE EURDFDN EURDFDWN EURDFMN EURDFMY EURDFWDX EURDFWKX";

/// More of them, whose names may end in a letter for the separator, as `YYMMDDN` does.
const SEPARATED_DATE_FORMATS: &str = "DDMMYY MMDDYY MMYY YYMM YYMMDD YYQ YYQR";

/// The formats of values that count seconds since 1960, even where only the date is shown.
const DATE_TIME_FORMATS: &str = "DATETIME DATEAMPM MDYAMPM DTDATE DTMONYY DTWKDATX DTYEAR DTYYQC EURDFDT B8601DN \
    B8601DT B8601DX B8601DZ B8601LX E8601DN E8601DT E8601DX E8601DZ E8601LX IS8601DN IS8601DT IS8601DZ ND8601DT";

const TIME_FORMATS: &str = "TIME TIMEAMPM TOD HHMM HOUR MMSS NLTIME NLTIMAP B8601LZ B8601TM B8601TX B8601TZ E8601LZ \
    E8601TM E8601TX E8601TZ IS8601LZ IS8601TM IS8601TZ ND8601TM";

fn decode(file: &File, request: &Request, sink: &mut dyn RowSink) -> Result<()> {
    let options = DecodeOptions::from_request(request)?;
    // The library streams only from a path. This one leads to the file that is open, whatever has its name by now.
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let buffered = OpenOptions::builder().io_backend(IoBackendPreference::Buffered).build();
    let dataset = Dataset::open_with(path, buffered).map_err(|cause| DECODER.damaged(cause))?;
    let (metadata, described) = (dataset.metadata(), dataset.columns());
    let encoding = options.encoding_or(metadata.encoding.as_deref().map_or(TextEncoding::Western, TextEncoding::named));

    let picks = request.pick(&Vec::from_iter(described.iter().map(ColumnMeta::name)))?;
    let picked = Vec::from_iter(picks.iter().map(|&at| &described[at]));
    let mut table = Table::start(picked.iter().map(|it| variable(it)).collect::<Result<_>>()?, &options, sink)?;
    if request.names_only || picked.is_empty() {
        return Ok(());
    }

    let (mut rows, mut outcome) = (0, Ok(()));
    let scanned = dataset.visit_raw_rows(|row| {
        rows += 1;
        outcome = table.row(picked.iter().map(|column| stored(row.bytes, column, metadata.endianness, encoding)));
        Ok(if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    });
    outcome?;
    scanned.map_err(|cause| DECODER.damaged(cause))?;
    let stated_rows = metadata.row_count.saturating_sub(metadata.deleted_row_count);
    if rows != stated_rows {
        return Err(DECODER.damaged(format!("it states {stated_rows} rows, and has {rows}")));
    }
    Ok(())
}

fn variable(column: &ColumnMeta) -> Result<Variable> {
    let storage = match column.logical_type {
        LogicalType::String => ColumnType::Text,
        kind if kind.is_numeric() && (2..=8).contains(&column.physical_width) => ColumnType::Fp64,
        _ => return Err(DECODER.damaged(format!("the column `{}` has an unknown type", column.name))),
    };
    Ok(Variable::new(column.name.clone(), storage, column.format.as_deref().and_then(time_unit)))
}

fn time_unit(format: &str) -> Option<TimeUnit> {
    // No name ends in a digit, but some writers store the width with it.
    let name = format.trim().trim_end_matches(|it: char| it == '.' || it.is_ascii_digit()).to_ascii_uppercase();
    let is_in = |list: &str, name: &str| list.split(' ').any(|listed| listed == name);
    let stem = name.strip_suffix(['B', 'C', 'D', 'N', 'P', 'S']).unwrap_or(&name);
    let is_separated_date = is_in(SEPARATED_DATE_FORMATS, &name) || is_in(SEPARATED_DATE_FORMATS, stem);
    if is_separated_date || is_in(DATE_FORMATS, &name) || name.starts_with("NLDATE") {
        Some(TimeUnit::Days)
    } else if is_in(DATE_TIME_FORMATS, &name) || name.starts_with("NLDATM") {
        Some(TimeUnit::SecondsSince(YEAR_1960))
    } else {
        is_in(TIME_FORMATS, &name).then_some(TimeUnit::Seconds)
    }
}

fn stored<'a>(row: &'a [u8], column: &ColumnMeta, order: Endianness, encoding: TextEncoding) -> Result<Stored<'a>> {
    let place = Range { start: column.offset as usize, end: column.offset as usize + column.physical_width as usize };
    let field = row.get(place).ok_or_else(|| DECODER.damaged("a column lies outside its row"))?;
    if column.logical_type == LogicalType::String {
        return encoding.decode_field(field).map(Stored::Text);
    }
    // A number is the most significant bytes of a double. Each missing value, from `.` to `.Z`, is a NaN.
    let mut bytes = [0; 8];
    bytes[..field.len()].copy_from_slice(field);
    if order == Endianness::Little {
        bytes[..field.len()].reverse();
    }
    Ok(Stored::Number(f64::from_be_bytes(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_is_known_by_its_whole_name() {
        for date in ["DATE", "date9.", "YYMMDD10", "YYMMDDN", "DDMMYYP", "E8601DA", "NLDATEL", "YYQ"] {
            assert_eq!(time_unit(date), Some(TimeUnit::Days), "{date}");
        }
        for moment in ["DATETIME22.3", "DTDATE", "E8601DT", "NLDATM"] {
            assert_eq!(time_unit(moment), Some(TimeUnit::SecondsSince(YEAR_1960)), "{moment}");
        }
        assert_eq!(["TIME8", "HHMM"].map(time_unit), [Some(TimeUnit::Seconds); 2]);
        assert_eq!(["BEST12", "", "YEARS", "DAYS", "FMONTH", "TIMEPT"].map(time_unit), [None; 6]);
    }
}
