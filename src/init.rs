//! `fedra worker --init`.

use std::io::{Write, stderr, stdout};
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::Args;
use fedra_common::policy::{Policy, Release};
use fedra_common::table::counted;
use fedra_common::{Error, Result};
use fedra_worker::init::{FileReport, InitOptions, Summary, init};

use crate::cli::Switch;
use crate::sites::escaped;
use crate::usage;

#[derive(Args)]
#[command(next_help_heading = "Drafting a configuration")]
pub struct InitArguments {
    /// Write a site.toml for these files or folders of parts, and stop. `--config` says where
    #[arg(long, value_name = "FILE", num_args = 1..)]
    #[arg(conflicts_with_all = ["check", "data", "listen", "connect", "release", "model_updates", "audit"])]
    pub init: Vec<PathBuf>,
    /// A read option, such as header=true; with NAME, for that data set alone. May be repeated
    #[arg(long, value_name = "[NAME.]KEY=VALUE", requires = "init")]
    read: Vec<String>,
    /// The column that says who a row is about; may be repeated [default: each file's likeliest]
    #[arg(long, value_name = "COLUMN", requires = "init")]
    person: Vec<String>,
    /// The fewest people behind a result, and behind a published category [default: 5]
    #[arg(long, value_name = "N", requires = "init")]
    min_rows: Option<NonZeroU32>,
    /// Whether extremes, quantiles and categories may leave [default: on]
    #[arg(long, value_enum, requires = "init")]
    single_values: Option<Switch>,
}

pub fn run(arguments: InitArguments, config: Option<PathBuf>) -> Result<()> {
    let InitArguments { init: files, read, person, min_rows, single_values } = arguments;
    let default = Policy::default_for(Release::Aggregates);
    let min_rows = min_rows.map_or(default.min_rows, NonZeroU32::get);
    let policy = Policy { min_rows, single_values: single_values != Some(Switch::Off), ..default };
    let options = InitOptions { files, config: config.unwrap_or("site.toml".into()), read, person, policy };
    let reports = init(&options)?;
    for report in &reports {
        print(report);
    }

    let is_written = reports.iter().any(|report| report.outcome.is_ok());
    if is_written {
        drop(writeln!(
            stdout(),
            "wrote {}: read it, since analysts will see what it publishes",
            options.config.display()
        ));
    }
    let is_incomplete = |report: &&FileReport| !report.outcome.as_ref().is_ok_and(|it| it.unreadable.is_empty());
    let incomplete: Vec<&FileReport> = reports.iter().filter(is_incomplete).collect();
    let Some(first) = incomplete.first() else { return Ok(()) };
    let removal = if is_written { format!("remove {} and ", options.config.display()) } else { String::new() };
    Err(usage(format!("{} of {} cannot be read in full", incomplete.len(), counted(reports.len(), "file"))).with_help(
        format!("to state an option, {removal}run this again with `--read {}.KEY=VALUE`", escaped(&first.data_set)),
    ))
}

fn print(FileReport { file, data_set, outcome }: &FileReport) {
    let Summary { visible, person, left_out, unreadable } = match outcome {
        Ok(summary) => summary,
        Err(error) => return warn(&file.display().to_string(), error),
    };
    let mut line = format!("{data_set}: {}", counted(*visible, "column"));
    line += &person.as_ref().map_or("; no person, so rows are counted".into(), |it| format!("; the person is {it}"));
    if !left_out.is_empty() {
        line += &format!("; left out: {}", left_out.join(", "));
    }
    drop(writeln!(stdout(), "{}", escaped(&line)));
    for (column, error) in unreadable {
        warn(&format!("the column {column:?} of {}", file.display()), error);
    }
}

/// Shows the error's private part too, since whoever runs this holds the data.
fn warn(what: &str, error: &Error) {
    drop(writeln!(stderr(), "warning: {}", escaped(&format!("{what} is left out: {error}"))));
    if let Some(help) = &error.help {
        drop(writeln!(stderr(), "  help: {}", escaped(help)));
    }
}
