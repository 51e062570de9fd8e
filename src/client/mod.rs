//! The analyst's commands for a coordinator's jobs.

mod connection;
mod follow;
mod health;
mod report;
mod results;
mod submit;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use fedra_common::{Error, ErrorKind};
use fedra_coordinator::JobError;
use fedra_proto::{Job, JobId, ListRequest};

use self::connection::{Coordinator, Settings};
use self::report::Report;
use crate::cli::ScriptArguments;

#[derive(Subcommand)]
pub enum Command {
    /// Run a script at a coordinator, show its output and bring its results back
    #[command(override_usage = "fedra submit SCRIPT [-nvargs NAME=VALUE ...] [-args VALUE ...] [OPTIONS]")]
    Submit {
        #[command(flatten)]
        script: ScriptArguments,
        /// Print the job's id and leave it running
        #[arg(long, conflicts_with = "stats_json")]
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
    Health(health::Arguments),
}

#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    settings: Settings,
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

impl Common {
    async fn connect(&self) -> fedra_common::Result<(Coordinator, Report)> {
        Ok((self.settings.connect().await?, Report { json: self.json }))
    }
}

/// Gives the exit status, which may be that of a job.
pub fn run(command: Command) -> Result<u8, JobError> {
    let runtime = crate::serve::runtime()?;
    let status = runtime.block_on(async {
        match command {
            Command::Submit { script, detach, common } => {
                return submit::submit(script, detach, &common).await;
            }
            Command::Health(arguments) => return Ok(health::check(&arguments).await),
            Command::Jobs(common) => {
                let (mut coordinator, report) = common.connect().await?;
                report.jobs(&list(&mut coordinator).await?)?;
            }
            Command::Logs { job, follow, common } => {
                let (mut coordinator, report) = common.connect().await?;
                let job = follow::follow(&mut coordinator, &job, !follow, report).await?;
                let status = report.outcome(&job)?;
                return Ok(if follow { status } else { 0 });
            }
            Command::Fetch { job, into, common } => {
                let (mut coordinator, report) = common.connect().await?;
                let files = results::fetch(&mut coordinator, &job, &into).await?;
                files.iter().try_for_each(|file| report.fetched(file, true))?;
            }
            Command::Cancel(OneJob { job, common }) => {
                let (mut coordinator, report) = common.connect().await?;
                report.state(&cancel(&mut coordinator, &job).await?)?;
            }
            Command::Delete(OneJob { job: id, common }) => {
                let (coordinator, report) = common.connect().await?;
                let deleted = coordinator.jobs().delete(JobId { id }).await;
                report.deleted(deleted.map_err(|status| coordinator.blame(&status))?.get_ref())?;
            }
        }
        Ok(0)
    });
    // A call to cancel may still be under way, and would panic on a runtime that has shut down.
    std::mem::forget(runtime);
    status
}

/// The oldest first.
async fn list(coordinator: &mut Coordinator) -> fedra_common::Result<Vec<Job>> {
    let mut jobs: Vec<Job> = Vec::new();
    loop {
        let before = jobs.last().map(|job| job.id.clone()).unwrap_or_default();
        let page = coordinator.call(async |mut jobs| jobs.list(ListRequest { before: before.clone() }).await).await?;
        if page.get_ref().jobs.is_empty() {
            return Ok(jobs.into_iter().rev().collect());
        }
        jobs.extend(page.into_inner().jobs);
    }
}

async fn cancel(coordinator: &mut Coordinator, id: &str) -> fedra_common::Result<Job> {
    Ok(coordinator.call(async |mut jobs| jobs.cancel(JobId { id: id.into() }).await).await?.into_inner())
}

fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}
