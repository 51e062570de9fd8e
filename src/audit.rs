//! `fedra audit`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use fedra_common::{Error, Result};
use fedra_worker::audit::Verification;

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
    let verification = Verification::of(&arguments.files, arguments.expect.as_deref())?;
    let mut report = verification.summary.render(arguments.jobs) + "\n";
    report.extend(verification.notes.iter().map(|note| format!("note: {note}\n")));
    if let Some((number, hash)) = verification.head().filter(|_| verification.breaks.is_empty()) {
        report += &format!("The chain holds up to entry {number}, whose hash is {hash}\n");
        report += "It cannot show that the end was cut off, or that all was written anew: \
                   keep that hash elsewhere, and give it to `--expect` next time.\n";
    }
    drop(std::io::stdout().write_all(report.as_bytes()));
    if verification.breaks.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("the audit log is not as it was written:\n  {}", verification.breaks.join("\n  "))))
}
