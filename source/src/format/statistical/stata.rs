//! Stata's `.dta` files, of the formats 102 to 119.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::FileExt;

use dta::stata::dta::dta_error::DtaError;
use dta::stata::dta::dta_reader::DtaReader;
use dta::stata::dta::long_string_ref::LongStringRef;
use dta::stata::dta::record_reader::RecordReader;
use dta::stata::dta::release::Release;
use dta::stata::dta::value::Value;
use dta::stata::dta::value_label::ValueLabelSet;
use dta::stata::dta::variable::Variable as StataVariable;
use dta::stata::dta::variable_type::VariableType;
use encoding_rs::{UTF_8, X_USER_DEFINED};
use fedra_common::Result;
use fedra_common::data::frame::ColumnType;
use fedra_disk::unreadable;

use super::table::{Stored, Table, Variable};
use super::text::TextEncoding;
use super::time_unit::TimeUnit;
use super::{DecodeOptions, PackageFile};
use crate::builder::RowSink;
use crate::child::{Decoder, Request};
use crate::format::{Format, Magic, Mtd};

pub static FORMAT: Format = Format {
    name: "stata",
    extensions: &["dta"],
    // Files from before Stata 13 have no magic.
    magic: Magic::Bytes(b"<stata_dta>"),
    open: |file, settings| Box::new(PackageFile { decoder: &DECODER, file, settings }),
    write_matrix: None,
    write_frame: None,
    mtd: Mtd::None,
};

pub static DECODER: Decoder = Decoder { name: "Stata", decode };

const CLOSING_TAG: [u8; 12] = *b"</stata_dta>";

/// The code under which a set of labels has `.`. Those of `.a` to `.z` follow it.
const FIRST_MISSING_CODE: i32 = 2_147_483_621;

type Records<'a> = RecordReader<BufReader<&'a File>>;

/// The bytes of the strL values, by the variable and the observation in which each first occurs.
type LongStrings = HashMap<(u32, u64), Vec<u8>>;

fn decode(file: &File, request: &Request, sink: &mut dyn RowSink) -> Result<()> {
    let options = DecodeOptions::from_request(request)?;
    let mut records = open(file).map_err(damaged)?;
    let release = records.header().release();
    if release.is_xml_like() {
        check_closing_tag(file)?;
    }
    let own_encoding = if release >= Release::V118 { TextEncoding::Known(UTF_8) } else { TextEncoding::Western };
    let encoding = options.encoding_or(own_encoding);

    let described = records.schema().variables().to_vec();
    let names = described.iter().map(|it| decoded(it.name().into(), encoding)).collect::<Result<Vec<_>>>()?;
    let picks = request.pick(&names)?;
    let mut variables = Vec::from_iter(picks.iter().map(|&at| variable(&names[at], &described[at])));
    if request.names_only || picks.is_empty() {
        return Table::start(variables, &options, sink).map(drop);
    }

    // The labels and the long strings come after the rows.
    let (mut label_sets, mut long_strings) = (HashMap::new(), LongStrings::new());
    records = read_label_sets(records, &mut label_sets).map_err(damaged)?;
    if picks.iter().any(|&at| described[at].variable_type() == VariableType::LongString) {
        records = read_long_strings(records, &mut long_strings).map_err(damaged)?;
    }
    for (variable, &at) in variables.iter_mut().zip(&picks).filter(|(it, _)| it.storage != ColumnType::Text) {
        let labels = label_sets.get(described[at].value_label_name()).map_or(&[][..], ValueLabelSet::entries);
        for entry in labels.iter().filter(|entry| entry.value() < FIRST_MISSING_CODE) {
            variable.add_label(Stored::Number(entry.value().into()), &decoded(entry.label().into(), encoding)?);
        }
    }

    let mut table = Table::start(variables, &options, sink)?;
    while let Some(record) = records.read_lazy_record().map_err(damaged)? {
        table.row(picks.iter().map(|&at| stored(record.value(at).map_err(damaged)?, &long_strings, encoding)))?;
    }
    Ok(())
}

/// Reads up to the first row. The library is given an encoding that keeps every byte, so that a text which is not
/// used, such as a variable's label, cannot fail the file. [`decoded`] gives a text its real encoding.
fn open(file: &File) -> Result<Records<'_>, DtaError> {
    let reader = DtaReader::new().encoding(X_USER_DEFINED).from_reader(BufReader::with_capacity(1 << 16, file));
    let mut notes = reader.read_header()?.read_schema()?;
    notes.skip_to_end()?;
    notes.into_record_reader()
}

fn decoded(kept: Cow<'_, str>, encoding: TextEncoding) -> Result<Cow<'_, str>> {
    match kept {
        Cow::Borrowed(ascii) if ascii.is_ascii() => encoding.decode(ascii.as_bytes()),
        kept => Ok(encoding.decode(&X_USER_DEFINED.encode(&kept).0)?.into_owned().into()),
    }
}

/// The library takes the end of a file for the end of its labels, so it does not notice every cut.
fn check_closing_tag(file: &File) -> Result<()> {
    let mut tail = [0; 64];
    let start = file.metadata().map_err(unreadable)?.len().saturating_sub(tail.len() as u64);
    file.read_exact_at(&mut tail, start).map_err(unreadable)?;
    memchr::memmem::find(&tail, &CLOSING_TAG).map(drop).ok_or_else(|| DECODER.damaged("it has no closing tag"))
}

fn read_label_sets<'a>(
    records: Records<'a>,
    sets: &mut HashMap<String, ValueLabelSet>,
) -> Result<Records<'a>, DtaError> {
    let mut reader = records.seek_value_labels()?;
    while let Some(set) = reader.read_value_label_set()? {
        if !set.name().is_empty() {
            sets.insert(set.name().into(), set);
        }
    }
    reader.seek_records()
}

fn read_long_strings<'a>(records: Records<'a>, strings: &mut LongStrings) -> Result<Records<'a>, DtaError> {
    let mut reader = records.seek_long_strings()?;
    while let Some(string) = reader.read_long_string()? {
        strings.insert((string.variable(), string.observation()), string.data().into());
    }
    reader.seek_records()
}

fn variable(name: &str, described: &StataVariable) -> Variable {
    let storage = match described.variable_type() {
        VariableType::Byte | VariableType::Int | VariableType::Long => ColumnType::Int64,
        VariableType::Float => ColumnType::Fp32,
        VariableType::Double => ColumnType::Fp64,
        VariableType::FixedString(_) | VariableType::LongString => ColumnType::Text,
    };
    Variable::new(name.into(), storage, time_unit(described.format()))
}

/// The unit of a display format such as `%tdCCYY-NN-DD`. A minus sign in it only aligns the column.
fn time_unit(format: &str) -> Option<TimeUnit> {
    Some(match format.strip_prefix('%')?.trim_start_matches('-').as_bytes() {
        [b'd', ..] | [b't', b'd', ..] => TimeUnit::Days,
        [b't', b'c', ..] => TimeUnit::Milliseconds,
        [b't', b'C', ..] => TimeUnit::LeapMilliseconds,
        [b't', b'w', ..] => TimeUnit::Weeks,
        [b't', b'm', ..] => TimeUnit::Months(1),
        [b't', b'q', ..] => TimeUnit::Months(3),
        [b't', b'h', ..] => TimeUnit::Months(6),
        [b't', b'y', ..] => TimeUnit::Year,
        _ => return None,
    })
}

fn stored<'a>(value: Value<'a>, long_strings: &'a LongStrings, encoding: TextEncoding) -> Result<Stored<'a>> {
    let number = match value {
        Value::Byte(value) => value.present().map(f64::from),
        Value::Int(value) => value.present().map(f64::from),
        Value::Long(value) => value.present().map(f64::from),
        Value::Float(value) => value.present().map(f64::from),
        Value::Double(value) => value.present(),
        Value::String(text) => return decoded(text, encoding).map(Stored::Text),
        Value::LongStringRef(place) => return encoding.decode(long_string(place, long_strings)?).map(Stored::Text),
    };
    Ok(Stored::Number(number.unwrap_or(f64::NAN)))
}

fn long_string(place: LongStringRef, long_strings: &LongStrings) -> Result<&[u8]> {
    match (place.variable(), place.observation()) {
        (0, 0) => Ok(&[]),
        key => long_strings.get(&key).map(Vec::as_slice).ok_or_else(|| DECODER.damaged("a long string is absent")),
    }
}

fn damaged(cause: DtaError) -> fedra_common::Error {
    DECODER.damaged(cause)
}
