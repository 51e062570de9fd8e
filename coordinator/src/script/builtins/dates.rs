//! `as.Date`, `year`, `month` and `day`. A date is its number of days since 1970, with a time of day as the fraction.

use fedra_common::data::frame::{ColumnType, date};
use fedra_common::memory::Buffer;
use fedra_common::op::{Binary, Unary};
use fedra_common::{Dense, Error, Result};
use fedra_planner::graph::{Graph, Tensor};
use time::Date;
use time::format_description::parse_strftime_owned;

use super::Invocation;
use crate::exec::frame::{Frame, with_scalar};
use crate::script::Context;
use crate::script::compare::{date_in, warn_of_plain_days};
use crate::script::operators;
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

const STEWARD_HELP: &str = "the steward makes a column one of dates in site.toml, with `types = { seen = \"date\" }`; \
    if its day and month could be swapped, the steward states `dates`; if some words mean missing, the steward lists \
    them in `missing`";

#[derive(Clone, Copy)]
pub(super) enum Part {
    Year,
    Month,
    Day,
}

/// `as.Date`, which drops a time of day.
pub(super) fn as_date(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, format, origin): (Value, Option<String>, _) =
        (call.get("x")?, call.optional("format")?, call.optional("origin")?);
    let is_text = x.is_string() || matches!(&x, Value::Frame(frame) if frame.has_texts());
    let is_days = !is_text && !x.is_date();
    if is_days && format.is_some() {
        let message = format!("`format` says how to read a text, and {} holds none", x.describe());
        return Err(Error::invalid(message).with_help(STEWARD_HELP).into());
    }
    let mut days = days_of(call.cx, x, format.as_deref())?;
    if let Some(origin) = origin.filter(|_| is_days) {
        let origin = days_of(call.cx, origin, None)?;
        days = operators::zip(call.cx, Binary::Add, vec![days, origin])?;
    }
    operators::map(call.cx, Unary::Floor, days)?.into_dates(call.cx)
}

/// `year`, `month` and `day`. A frame gives a frame of integers, so that `table` takes them as categories.
pub(super) fn part(call: &mut Invocation, part: Part) -> ScriptResult<Value> {
    let x: Value = call.get("x")?;
    warn_of_plain_days(call.cx, &x);
    let (is_frame, has_cells) = (matches!(x, Value::Frame(_)), x.has_cells());
    let days = days_of(call.cx, x, None)?;
    let (days, graph): (Tensor, _) = (call.convert("x", days)?, &mut call.cx.graph);
    let result = calendar(graph, &days, part)?;
    if is_frame {
        return Ok(Frame::of_numbers(graph, result, ColumnType::Int64)?.into());
    }
    if has_cells {
        return Ok(Value::Matrix(result));
    }
    let number = call.cx.cells(&result)?.get(0, 0);
    Ok(if number.is_nan() { Numeric::Double } else { Numeric::Integer }.value(number)?)
}

/// A value as days. Texts are read as dates, and anything else stays as it is.
fn days_of(cx: &mut Context, x: Value, format: Option<&str>) -> ScriptResult<Value> {
    let read = reader(format)?;
    let frame = match x {
        Value::Frame(frame) if frame.has_texts() => frame,
        text if text.is_string() => return Ok(Value::Date(read(&cx.get::<String>(text)?)?)),
        days => return Ok(days),
    };
    // The sites compute on a text's code and never on its characters, so the texts must come here.
    if cx.graph.stored_node(&frame.layers[0])?.restricted_by.is_some() {
        let column = frame.columns.iter().find(|column| column.kind.holds_text()).expect("it has texts");
        let message = format!("the column {:?} holds text, which only its site can read as dates", column.name);
        return Err(Error::invalid(message).with_help(STEWARD_HELP).into());
    }
    let mut days = Buffer::new();
    for text in cx.fetch(&frame)?.texts()? {
        days.push(read(&text)?)?;
    }
    let days = cx.graph.constant(Dense::new(frame.shape(), days).into());
    Ok(Value::Matrix(days.keeping_missing(frame.layers[0].keeps_missing()).with_names(frame.columns.names()?)))
}

/// A function from a text in this form to its days. An empty text is missing.
fn reader(format: Option<&str>) -> Result<impl Fn(&str) -> Result<f64>> {
    let items = format.map(|format| {
        // A day or month may then have one digit or two.
        parse_strftime_owned(&format.replace("%d", "%-d").replace("%m", "%-m"))
            .map_err(|_| Error::invalid(format!("{format:?} is not a format of dates")).with_help(FORMAT_HELP))
    });
    let form = items.transpose()?.zip(format);
    Ok(move |text: &str| match &form {
        _ if text.is_empty() => Ok(f64::NAN),
        None => date_in(&text.replace('/', "-")).or_else(|_| date_in(text)),
        Some((items, format)) => match Date::parse(&capitalised(text.trim()), items) {
            Ok(day) => Ok(date::days(day.midnight())),
            Err(_) => {
                Err(Error::invalid(format!("{text:?} is not a date of the form {format:?}")).with_help(FORMAT_HELP))
            }
        },
    })
}

const FORMAT_HELP: &str = "a format has %d for the day, %m for the month or %b or %B for its English name, and %Y for a \
    year of four digits";

/// The text with each word in the case in which `time` knows the months.
fn capitalised(text: &str) -> String {
    let before = [' '].into_iter().chain(text.chars());
    let cased = |(c, before): (char, char)| {
        if before.is_alphabetic() { c.to_ascii_lowercase() } else { c.to_ascii_uppercase() }
    };
    text.chars().zip(before).map(cased).collect()
}

/// A part of each date, by arithmetic on whole numbers, which doubles do exactly. Years are counted from March, so that
/// a leap day is the last of its year.
fn calendar(graph: &mut Graph, days: &Tensor, part: Part) -> Result<Tensor> {
    const MARCH_OF_YEAR_0_TO_1970: f64 = 719_468.0;
    let whole = graph.map(Unary::Floor, days)?;
    let since_start = with_scalar(graph, &whole, Binary::Add, MARCH_OF_YEAR_0_TO_1970)?;
    let (centuries, in_century) = Cycle { periods: 4.0, days: 146_097.0, phase: 3.0 }.split(graph, &since_start)?;
    let (years, in_year) = Cycle { periods: 4.0, days: 1461.0, phase: 3.0 }.split(graph, &in_century)?;
    let (months, in_month) = Cycle { periods: 5.0, days: 153.0, phase: 2.0 }.split(graph, &in_year)?;
    let is_next_year = with_scalar(graph, &months, Binary::GreaterOrEqual, 10.0)?;
    let terms = match part {
        Part::Year => vec![with_scalar(graph, &centuries, Binary::Multiply, 100.0)?, years, is_next_year],
        Part::Month => vec![with_scalar(graph, &is_next_year, Binary::Multiply, -12.0)?, months, graph.scalar(3.0)?],
        Part::Day => vec![in_month, graph.scalar(1.0)?],
    };
    graph.zip(Binary::Add, terms)
}

/// Periods whose lengths repeat: so many of them have so many days. The phase says which are the longer ones.
struct Cycle {
    periods: f64,
    days: f64,
    phase: f64,
}

impl Cycle {
    /// The whole periods in some days, and the days that are left.
    fn split(&self, graph: &mut Graph, days: &Tensor) -> Result<(Tensor, Tensor)> {
        let scaled = with_scalar(graph, days, Binary::Multiply, self.periods)?;
        let scaled = with_scalar(graph, &scaled, Binary::Add, self.phase)?;
        let count = floor_of_quotient(graph, &scaled, self.days)?;
        let used = with_scalar(graph, &count, Binary::Multiply, self.days)?;
        let left = graph.zip(Binary::Subtract, vec![scaled, used])?;
        Ok((count, floor_of_quotient(graph, &left, self.periods)?))
    }
}

fn floor_of_quotient(graph: &mut Graph, x: &Tensor, divisor: f64) -> Result<Tensor> {
    let quotient = with_scalar(graph, x, Binary::Divide, divisor)?;
    graph.map(Unary::Floor, &quotient)
}

#[cfg(test)]
mod tests {
    use fedra_common::Shape;

    use super::*;

    #[test]
    fn every_day_of_six_centuries_has_its_year_month_and_day() {
        let (mut graph, shape) = (Graph::new(1 << 30), Shape::new(220_000, 1));
        let days = |row: usize| row as f64 - 140_000.0 + (row % 4) as f64 * 0.33;
        let x = graph.constant(Dense::from_fn(shape, |row, _| days(row)).unwrap().into());
        let parts = [Part::Year, Part::Month, Part::Day].map(|part| {
            let result = calendar(&mut graph, &x, part).unwrap();
            graph.local(&result).unwrap().1.unwrap()
        });
        for row in 0..shape.rows {
            let (year, month, day) = date::moment(days(row)).unwrap().to_calendar_date();
            let wanted = [f64::from(year), f64::from(u8::from(month)), f64::from(day)];
            assert_eq!(parts.each_ref().map(|part| part.get(row, 0)), wanted);
        }
    }
}
