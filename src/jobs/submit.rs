//! `fedra submit`.

use std::io::{Write, stderr};
use std::path::Path;

use fedra_common::{ErrorKind, Result};
use fedra_coordinator::JobError;
use fedra_service::CANCELLED_STATUS;
use fedra_service::client::{Client, JobOptions, Submission, Until};
use fedra_service::view::JobView;
use tokio_stream::StreamExt;

use super::Common;
use super::printer::Printer;
use crate::cli::ScriptArguments;
use crate::run::{StatsFile, ensure_exists};
use crate::signals::Signals;

/// Submits a job and, unless it is to `detach`, follows it to its end. Returns the exit status.
pub async fn submit(script: ScriptArguments, detach: bool, common: Common) -> Result<u8, JobError> {
    script.attach()?;
    ensure_exists(&script.script)?;
    let options = JobOptions {
        arguments: script.values(),
        inputs: script.input.clone(),
        strategy: script.planner.into(),
        compression: script.compress.into(),
        seed: script.seed,
        explain: script.explain,
        logs_stats: script.stats,
        is_attended: !detach,
        waits_for_approval: script.wait,
    };
    let submission = Submission::new(&script.script, options)?;
    let stats_file = StatsFile::create(&script)?;
    let (mut client, printer) = common.connect().await?;
    let job = client.submit(&submission).await?;
    if detach {
        printer.detached(&job)?;
        return Ok(0);
    }

    let (signals, runtime) = (Signals::terminations_and_interrupts()?, tokio::runtime::Handle::current());
    let (canceller, id) = (client.clone(), job.id.clone());
    // Cancelling has a thread of its own, since printing can block this one.
    std::thread::spawn(move || runtime.block_on(cancel_on(signals, canceller, &id)));
    printer.submitted(&job)?;
    let job = follow_and_fetch(&mut client, &job.id, script.outputs.as_deref(), printer).await?;
    if let Some(stats) = &job.stats {
        stats_file.write(stats)?;
    }
    printer.outcome(&job)?;
    Ok(job.exit_status.unwrap_or(0))
}

/// The first signal cancels the job, whose end then ends the command. The second ends the process.
async fn cancel_on(mut signals: Signals, mut client: Client, id: &str) {
    signals.next().await;
    drop(writeln!(stderr(), "cancelling job {id}; press Ctrl-C again to leave without waiting"));
    tokio::select! {
        Err(_) = client.cancel(id) => {}
        _ = signals.next() => {}
    }
    std::process::exit(CANCELLED_STATUS.into());
}

/// Follows the job to its end. As with `fedra run`, one that fails leaves the files that it wrote before.
async fn follow_and_fetch(client: &mut Client, id: &str, outputs: Option<&Path>, printer: Printer) -> Result<JobView> {
    let job = match client.follow(id, Until::JobEnds, |output| printer.output(&output)).await {
        Ok(job) => job,
        // Only printing fails with this kind, so nobody reads the output any more.
        Err(error) if error.kind == ErrorKind::Invalid => {
            client.cancel(id).await?;
            return Err(error);
        }
        Err(error) => return Err(error.with_help(format!("`fedra logs {id}` will tell what became of the job"))),
    };
    let files = client.fetch(id, Path::new("."), outputs).await?;
    // Without `--json`, standard output has only what the script printed.
    if printer.json {
        printer.fetched(&files)?;
    }
    Ok(job)
}
