//! The analyst's commands for a coordinator's jobs.

mod printer;
mod submit;

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use fedra_common::Result;
use fedra_coordinator::JobError;
use fedra_service::client::{self, Client, Settings, Until, Warning};

use self::printer::Printer;
use crate::cli::ScriptArguments;
use crate::events;

#[derive(Subcommand)]
pub enum Command {
    /// Run a script at a coordinator, show its output and bring its results back
    #[command(override_usage = "fedra submit SCRIPT [-nvargs NAME=VALUE ...] [-args VALUE ...] [OPTIONS]")]
    Submit {
        #[command(flatten)]
        script: ScriptArguments,
        /// Print the job's id and leave it running
        #[arg(long, conflicts_with_all = ["stats_json", "outputs", "attached"])]
        detach: bool,
        #[command(flatten)]
        common: Common,
    },
    /// List your jobs at a coordinator
    Jobs(Common),
    /// Show a job's output so far
    Logs {
        job: String,
        /// Go on to the job's end, and exit as it did
        #[arg(long)]
        follow: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Bring back the files that an ended job wrote
    Fetch {
        job: String,
        /// The folder to put them in
        #[arg(long, value_name = "DIR", default_value = ".")]
        into: PathBuf,
        #[command(flatten)]
        common: Common,
    },
    /// Stop a job
    Cancel(OneJob),
    /// Remove an ended job from the coordinator, with its output and results
    Delete(OneJob),
    /// Exit with 0 if a coordinator or worker is serving, and else with 1
    Health {
        /// The socket that `health` names in the configuration of a daemon on this machine [default: ask your coordinator]
        #[arg(conflicts_with_all = ["config", "coordinator", "insecure"])]
        socket: Option<PathBuf>,
        #[command(flatten)]
        settings: SettingsArguments,
    },
}

#[derive(Args)]
pub struct SettingsArguments {
    /// The coordinator's address and your certificates, in TOML [default: $FEDRA_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// In place of the address in that file
    #[arg(long, value_name = "HOST:PORT")]
    coordinator: Option<String>,
    /// Connect in plain text, for trials
    #[arg(long)]
    pub insecure: bool,
}

#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    settings: SettingsArguments,
    /// Print one JSON object a line, for programs
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct OneJob {
    job: String,
    #[command(flatten)]
    common: Common,
}

impl SettingsArguments {
    pub fn load(self) -> Result<Settings> {
        Settings::load(self.config, self.coordinator, self.insecure)
    }
}

impl Common {
    async fn connect(self) -> Result<(Client, Printer)> {
        Ok((Client::connect(self.settings.load()?, print_warning).await?, Printer { json: self.json }))
    }
}

/// Runs a job command. Returns the exit status, which may be that of a job.
pub fn run(command: Command) -> Result<u8, JobError> {
    let runtime = fedra_net::runtime()?;
    let status = runtime.block_on(dispatch(command));
    // A call to cancel may still be under way, and would panic on a runtime that has shut down.
    std::mem::forget(runtime);
    status
}

async fn dispatch(command: Command) -> Result<u8, JobError> {
    match command {
        Command::Submit { script, detach, common } => {
            let json = common.json;
            return submit::submit(script, detach, common).await.inspect_err(|error| {
                if json {
                    events::error(error);
                }
            });
        }
        Command::Health { socket, settings } => return Ok(health(socket, settings).await),
        Command::Jobs(common) => {
            let (mut client, printer) = common.connect().await?;
            printer.jobs(&client.list().await?)?;
        }
        Command::Logs { job, follow, common } => {
            let (mut client, printer) = common.connect().await?;
            let until = if follow { Until::JobEnds } else { Until::Now };
            let job = client.follow(&job, until, |output| printer.output(&output)).await?;
            printer.outcome(&job)?;
            if follow {
                return Ok(job.exit_status.unwrap_or(0));
            }
        }
        Command::Fetch { job, into, common } => {
            let (mut client, printer) = common.connect().await?;
            printer.fetched(&client.fetch(&job, &into, None).await?)?;
        }
        Command::Cancel(OneJob { job, common }) => {
            let (mut client, printer) = common.connect().await?;
            printer.state(&client.cancel(&job).await?)?;
        }
        Command::Delete(OneJob { job, common }) => {
            let (mut client, printer) = common.connect().await?;
            printer.deleted(&client.delete(&job).await?)?;
        }
    }
    Ok(0)
}

/// Runs `fedra health`. Returns 0 or 1 even for an error, since container engines know only these exit statuses.
async fn health(socket: Option<PathBuf>, settings: SettingsArguments) -> u8 {
    let is_serving = async {
        match socket {
            Some(socket) => client::is_serving_on_socket(&socket).await,
            None => client::is_serving(settings.load()?, print_warning).await,
        }
    };
    match is_serving.await {
        Ok(is_serving) => {
            drop(writeln!(stdout(), "{}", if is_serving { "serving" } else { "not serving" }));
            u8::from(!is_serving)
        }
        Err(error) => {
            drop(writeln!(stderr(), "{}", JobError::from(error)));
            1
        }
    }
}

pub fn print_warning(warning: Warning) {
    drop(writeln!(stderr(), "warning: {warning}"));
}
