//! `fedra audit`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use fedra_common::{Error, Result};
use fedra_worker::audit::Review;

#[derive(Args)]
pub struct Arguments {
    /// The log, and the files that it was rotated to, in any order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show a row for each job, and not for each caller
    #[arg(long)]
    jobs: bool,
    /// The last hash of an earlier check. A log that was cut short or written anew does not have it
    #[arg(long, value_name = "HASH")]
    expect: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let review = Review::of(&arguments.files, arguments.expect.as_deref())?;
    let mut report = review.summary.render(arguments.jobs) + "\n";
    report.extend(review.notes.iter().map(|note| format!("note: {note}\n")));
    if let Some((number, hash)) = review.head().filter(|_| review.breaks.is_empty()) {
        report += &format!("The chain holds up to entry {number}, whose hash is {hash}\n");
        report += "It cannot show that the end was cut off, or that all was written anew: \
                   keep that hash elsewhere, and give it to `--expect` next time.\n";
    }
    drop(std::io::stdout().write_all(report.as_bytes()));
    if review.breaks.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("the audit log is not as it was written:\n  {}", review.breaks.join("\n  "))))
}
