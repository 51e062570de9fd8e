//! SPSS's system files: `.sav`, plain or compressed, and `.zsav`. A file is a `dictionary` and then its `cases`, which
//! are rows of 8-byte slots.

mod cases;
mod dictionary;
mod input;

use std::fs::File;
use std::io::{self, BufReader};

use fedra_common::data::frame::ColumnType;
use fedra_common::{Error, Result};

use self::cases::Cases;
use self::dictionary::{Dictionary, Entry};
use self::input::Input;
use super::table::{Stored, Table, Variable};
use super::text::TextEncoding;
use super::time_unit::{GREGORIAN_START, TimeUnit};
use super::{DecodeOptions, PackageFile};
use crate::builder::RowSink;
use crate::child::{Decoder, Request};
use crate::format::{Format, Magic, Mtd};

pub static FORMAT: Format = Format {
    name: "spss",
    extensions: &["sav", "zsav"],
    // A `.zsav` starts with `$FL3`, and is known by its extension.
    magic: Magic::Bytes(b"$FL2@(#)"),
    open: |file, settings| Box::new(PackageFile { decoder: &DECODER, file, settings }),
    write_matrix: None,
    write_frame: None,
    mtd: Mtd::None,
};

pub static DECODER: Decoder = Decoder { name: "SPSS", decode };

/// The number that stands for no value.
const SYSTEM_MISSING: f64 = f64::MIN;

fn decode(file: &File, request: &Request, sink: &mut dyn RowSink) -> Result<()> {
    let options = DecodeOptions::from_request(request)?;
    let mut input = Input::new(BufReader::with_capacity(1 << 16, file));
    let dictionary = Dictionary::read(&mut input).map_err(damaged)?;
    let encoding = options.encoding_or(dictionary.encoding());

    let names = dictionary.entries.iter().map(|it| encoding.decode_field(&it.name)).collect::<Result<Vec<_>>>()?;
    let picks = request.pick(&names)?;
    let mut variables = Vec::from_iter(picks.iter().map(|&at| variable(&names[at], &dictionary.entries[at])));
    if request.names_only {
        return Table::start(variables, &options, sink).map(drop);
    }
    let picked = Vec::from_iter(picks.iter().map(|&at| &dictionary.entries[at]));
    for (variable, entry) in variables.iter_mut().zip(&picked) {
        add_codes(variable, entry, &dictionary, encoding)?;
    }

    let mut table = Table::start(variables, &options, sink)?;
    let mut cases = Cases::new(input, &dictionary).map_err(damaged)?;
    while let Some(case) = cases.next().map_err(damaged)? {
        table.row(picked.iter().map(|entry| match &entry.pieces[..] {
            [piece] if entry.is_text => encoding.decode_field(&case[piece.clone()]).map(Stored::Text),
            [piece] => Ok(Stored::Number(dictionary.number(&case[piece.clone()]))),
            pieces => {
                let joined = Vec::from_iter(pieces.iter().map(|piece| &case[piece.clone()])).concat();
                Ok(Stored::Text(encoding.decode_field(&joined)?.into_owned().into()))
            }
        }))?;
    }
    Ok(())
}

fn variable(name: &str, entry: &Entry) -> Variable {
    let unit = match entry.format {
        // DATE, ADATE, JDATE, MOYR, QYR, WKYR, EDATE and SDATE.
        20 | 23 | 24 | 28 | 29 | 30 | 38 | 39 => Some(TimeUnit::DayInSecondsSince(GREGORIAN_START)),
        // DATETIME and YMDHMS.
        22 | 41 => Some(TimeUnit::SecondsSince(GREGORIAN_START)),
        // TIME, DTIME and MTIME.
        21 | 25 | 40 => Some(TimeUnit::Seconds),
        _ => None,
    };
    Variable::new(name.into(), if entry.is_text { ColumnType::Text } else { ColumnType::Fp64 }, unit)
}

/// Gives a variable its missing values and its labels.
fn add_codes(variable: &mut Variable, entry: &Entry, dictionary: &Dictionary, encoding: TextEncoding) -> Result<()> {
    for code in &entry.missing_codes {
        if entry.is_text {
            variable.missing_texts.push(encoding.decode_field(code)?.into());
        } else {
            variable.missing_numbers.push(dictionary.number(code)..=dictionary.number(code));
        }
    }
    variable.missing_numbers.extend(entry.missing_range.clone());
    for (code, label) in entry.label_sets.iter().flat_map(|&set| &dictionary.label_sets[set]) {
        let code = match entry.is_text {
            true => Stored::Text(encoding.decode_field(code)?),
            false => Stored::Number(dictionary.number(code)),
        };
        variable.add_label(code, &encoding.decode_field(label)?);
    }
    Ok(())
}

fn damaged(cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| DECODER.damaged(cause))
}
