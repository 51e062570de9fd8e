//! Numbers that a sheet stores as text, with a decimal comma or marked thousands.

use fedra_common::Result;
use fedra_common::data::frame::{ColumnType, Frame};
use fedra_common::text::folded;

use crate::format::csv::number::{Notation, is_number_in_any_notation, unclear_notation};
use crate::settings::Settings;

/// Gives those texts their numbers, in the columns that hold no words.
pub fn parse(frame: &mut Frame, settings: &Settings) -> Result<()> {
    let is_typeset = |text: &str| text.parse::<f64>().is_err() && is_number_in_any_notation(text.as_bytes());
    if settings.decimal_mark.is_none() && !frame.dictionary.iter().any(|(_, text)| is_typeset(text)) {
        return Ok(());
    }
    let (shape, dictionary, codes) = (frame.numbers.shape(), frame.dictionary.clone(), frame.texts.clone());
    // Beside a decimal comma, the point in `1.200` may mark thousands.
    let fits = |notation: Notation, text: &str| notation.with_groups().parse(text.as_bytes()).is_some();
    let has_decimal_commas = dictionary.iter().any(|(_, it)| fits(Notation::COMMA, it) && !fits(Notation::POINT, it));
    let is_in_doubt = |text: &str| is_typeset(text) || (has_decimal_commas && text.contains('.'));
    for (col, column) in frame.columns.iter().enumerate() {
        let name = folded(&column.name);
        let marks = settings.missing_codes.get(&name).map_or(&[][..], Vec::as_slice);
        let is_mark = |text: &str| {
            settings.is_na_string(text.as_bytes())
                || settings.is_default_mark(text.as_bytes())
                || marks.iter().any(|mark| mark == text)
        };
        let cells = || {
            let all = (0..shape.rows).filter_map(|row| Some((row, dictionary.get(codes.get(row, col))?)));
            all.filter(|(_, text)| !is_mark(text))
        };
        let texts = || cells().map(|(_, text)| text);
        if settings.types.get(&name).copied().is_some_and(ColumnType::holds_text)
            || !texts().all(|text| is_number_in_any_notation(text.as_bytes()))
            || (settings.decimal_mark.is_none() && !texts().any(is_in_doubt))
        {
            continue;
        }
        let notation =
            notation_of(texts, settings).map_err(|error| error.within(format_args!("column {:?}", column.name)))?;
        for (row, text) in cells() {
            frame.numbers.cells_mut()?[row * shape.cols + col] = notation.parse(text.as_bytes()).unwrap_or(f64::NAN);
        }
    }
    Ok(())
}

/// The notation in which all the texts are numbers, unless another would make other numbers of them.
fn notation_of<'a, I: Iterator<Item = &'a str>>(texts: impl Fn() -> I, settings: &Settings) -> Result<Notation> {
    let numbers = |notation: Notation| texts().map(move |text| notation.parse(text.as_bytes()));
    let mut fitting = [Notation::POINT, Notation::COMMA].map(Notation::with_groups).into_iter().filter(|&notation| {
        settings.decimal_mark.is_none_or(|mark| mark == notation.decimal_mark)
            && numbers(notation).all(|it| it.is_some())
    });
    match (fitting.next(), fitting.next()) {
        (Some(only), None) => Ok(only),
        (Some(one), Some(other)) if numbers(one).eq(numbers(other)) => Ok(one),
        _ => Err(unclear_notation()),
    }
}
