//! The limits of an approval on the command line.

use std::num::NonZeroU32;

use clap::Args;
use fedra_worker::steward::{StatedTerms, parse_columns, parse_end};
use time::OffsetDateTime;

#[derive(Args)]
pub struct TermArguments {
    /// Its last day, such as 2031-03-31, in UTC; or its end, such as 2031-03-31T17:00:00+02:00 [default: in 30 days]
    #[arg(long, value_name = "DATE", value_parser = parse_end)]
    until: Option<OffsetDateTime>,
    /// How many jobs may run under it [default: any number]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroU32>,
    /// Columns to cover beside those that the rehearsal used, as visits=age,bmi, or visits for all; may be repeated
    #[arg(long, value_name = "DATA_SET[=COLUMN,...]", value_parser = parse_columns)]
    columns: Vec<(String, Vec<String>)>,
}

impl From<TermArguments> for StatedTerms {
    fn from(TermArguments { until, runs, columns }: TermArguments) -> Self {
        Self { until, runs, columns }
    }
}
