//! The `fedra` command: arguments, signals and printing, with a module for each command. The work is in the other
//! crates. Only `simulate` and `approvals::rehearsal` do more, since they join a coordinator to a worker in one
//! process.

mod approvals;
mod audit;
mod cli;
mod console;
mod coordinator;
mod events;
mod init;
mod interrupt;
mod jobs;
mod logging;
mod pki;
mod run;
mod signals;
mod simulate;
mod sites;
mod spelling;
mod worker;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use fedra_common::{Error, ErrorKind};
use fedra_coordinator::JobError;

use crate::cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    fedra_source::child::set_enabled(true);
    match dispatch(Cli::parse_from(spelling::translate(std::env::args_os())).command) {
        Ok(status) => status.into(),
        Err(error) => {
            drop(writeln!(std::io::stderr(), "{error}"));
            fedra_coordinator::exit_status(error.kind).into()
        }
    }
}

/// Runs a command, and returns its exit status.
fn dispatch(command: Command) -> Result<u8, JobError> {
    match command {
        Command::Run(arguments) => run::run(arguments)?,
        Command::Check { script } => run::check(&script)?,
        Command::Console(arguments) => console::run(&arguments)?,
        Command::Audit(arguments) => audit::run(&arguments)?,
        Command::Pki(arguments) => pki::run(arguments)?,
        Command::Sites(arguments) => sites::run(arguments)?,
        Command::Synthesize(arguments) => sites::synthesize::run(arguments)?,
        Command::Worker(arguments) => worker::run(arguments)?,
        Command::Approvals(arguments) => approvals::run(arguments)?,
        Command::Coordinator(arguments) => coordinator::run(arguments)?,
        Command::RunJob { .. } => fedra_service::daemon::run_job()?,
        Command::DecodeFile => fedra_source::child::serve()?,
        Command::SparkTask { pass } => fedra_worker::spark::run_task(&pass)?,
        Command::SparkSweep { work } => fedra_worker::spark::sweep_after_parent(&work),
        Command::Jobs(command) => return jobs::run(command),
    }
    Ok(0)
}

/// An error in the command line or the configuration.
fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, message)
}
