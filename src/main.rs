//! The `fedra` command: parses the command line, and maps each kind of error to its exit status.

mod approvals;
mod audit;
mod check;
mod cli;
mod client;
mod coordinate;
mod interrupt;
mod monitor;
mod pki;
mod run;
mod run_job;
mod serve;
mod simulate;
mod sites;
mod spelling;
mod stops;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use fedra_common::{Error, ErrorKind};
use fedra_coordinator::JobError;

use crate::cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match Cli::parse_from(spelling::translate(std::env::args_os())).command {
        Command::Run(arguments) => run::run(arguments),
        Command::Check { script } => run::check(&script),
        Command::Audit(arguments) => audit::review(&arguments).map_err(JobError::from),
        Command::Pki(arguments) => pki::pki(arguments).map_err(JobError::from),
        Command::Sites(arguments) => sites::sites(arguments).map_err(JobError::from),
        Command::Worker(arguments) => serve::serve(arguments).map_err(JobError::from),
        Command::Approvals(arguments) => approvals::approvals(arguments).map_err(JobError::from),
        Command::Coordinator(arguments) => coordinate::coordinate(arguments).map_err(JobError::from),
        Command::RunJob { .. } => run_job::run_job().map_err(JobError::from),
        Command::Client(command) => match client::run(command) {
            Ok(status) => return status.into(),
            Err(failure) => Err(failure),
        },
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    drop(writeln!(std::io::stderr(), "{failure}"));
    fedra_coordinator::exit_status(failure.kind).into()
}

/// A wrong call or configuration.
fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, message)
}
