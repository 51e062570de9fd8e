//! The `fedra` command: parses the command line, and maps each kind of error to its exit status.

mod audit;
mod cli;
mod interrupt;
mod pki;
mod run;
mod serve;
mod simulate;
mod sites;
mod spelling;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use fedra_common::{Error, ErrorKind};
use fedra_coordinator::Failed;

use crate::cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match Cli::parse_from(spelling::translate(std::env::args_os())).command {
        Command::Run(arguments) => run::run(arguments),
        Command::Check { script } => run::check(&script),
        Command::Audit(arguments) => audit::review(&arguments).map_err(Failed::from),
        Command::Pki(arguments) => pki::pki(arguments).map_err(Failed::from),
        Command::Sites(arguments) => sites::sites(arguments).map_err(Failed::from),
        Command::Worker(arguments) => serve::serve(arguments).map_err(Failed::from),
    };
    let Err(Failed { kind, report }) = outcome else { return ExitCode::SUCCESS };
    drop(writeln!(std::io::stderr(), "{report}"));
    ExitCode::from(match kind {
        ErrorKind::Invalid | ErrorKind::TooLarge => 1,
        ErrorKind::Usage => 2,
        ErrorKind::Refused => 3,
        ErrorKind::Unavailable => 4,
    })
}

/// A wrong call or configuration.
fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, message)
}
