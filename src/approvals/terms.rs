//! The limits of an approval on the command line.

use std::num::NonZeroU32;

use clap::Args;
use fedra_worker::steward::StatedTerms;
use time::format_description::well_known::Rfc3339;
use time::macros::format_description;
use time::{Date, OffsetDateTime, UtcOffset};

#[derive(Args)]
pub struct TermArguments {
    /// Its last day, such as 2031-03-31, in UTC; or its end, such as 2031-03-31T17:00:00+02:00 [default: in 30 days]
    #[arg(long, value_name = "DATE", value_parser = end)]
    until: Option<OffsetDateTime>,
    /// How many jobs may run under it [default: any number]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroU32>,
    /// Columns to cover beside those that the rehearsal used, as visits=age,bmi, or visits for all; may be repeated
    #[arg(long, value_name = "DATA_SET[=COLUMN,...]", value_parser = columns)]
    columns: Vec<(String, Vec<String>)>,
}

impl From<TermArguments> for StatedTerms {
    fn from(TermArguments { until, runs, columns }: TermArguments) -> Self {
        Self { until, runs, columns }
    }
}

fn end(text: &str) -> Result<OffsetDateTime, &'static str> {
    let day_after = Date::parse(text, format_description!("[year]-[month]-[day]")).ok().and_then(Date::next_day);
    let end = day_after.map(|day| day.midnight().assume_utc()).or_else(|| OffsetDateTime::parse(text, &Rfc3339).ok());
    end.and_then(|end| end.checked_to_offset(UtcOffset::UTC))
        .filter(|end| end.year() > 0)
        .ok_or("it must be a date such as 2031-03-31")
}

fn columns(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let Some((data_set, columns)) = text.split_once('=') else { return Ok((text.into(), Vec::new())) };
    let columns: Vec<String> = columns.split(',').map(|name| name.trim().into()).collect();
    if columns.iter().any(String::is_empty) { Err("a column has no name") } else { Ok((data_set.into(), columns)) }
}
