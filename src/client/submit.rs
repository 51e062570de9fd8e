//! `fedra submit`.

use std::collections::BTreeSet;
use std::io::{Write, stderr};
use std::path::{Component, Path, PathBuf};

use fedra_common::{ErrorKind, Result};
use fedra_coordinator::JobError;
use fedra_coordinator::folder::{expand_inputs, pieces_of};
use fedra_dml::Sources;
use fedra_proto::submission::{Compress, Planner};
use fedra_proto::upload::Part;
use fedra_proto::{Complete, Job, Script, SourceFile, Submission, Upload};
use fedra_service::daemon::CANCELLED_STATUS;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use super::connection::Coordinator;
use super::follow::follow;
use super::report::Report;
use super::{Common, cancel, results};
use crate::cli::{CompressionName, PlannerName, ScriptArguments};
use crate::run::{StatsFile, ensure_exists};
use crate::stops::Stops;
use crate::usage;

pub async fn submit(script: ScriptArguments, detach: bool, common: &Common) -> Result<u8, JobError> {
    let (submission, inputs) = (submission(&script, !detach)?, input_files(&script)?);
    let stats_file = StatsFile::create(&script)?;
    let (mut coordinator, report) = common.connect().await?;
    let job = upload(&mut coordinator, &submission, &inputs).await?;
    if detach {
        report.submitted(&job, true)?;
        return Ok(0);
    }

    let (stops, runtime) = (Stops::new()?, tokio::runtime::Handle::current());
    let (canceller, id) = (coordinator.clone(), job.id.clone());
    // On a thread of its own, since printing can block this one.
    std::thread::spawn(move || runtime.block_on(cancel_on(stops, canceller, &id)));
    let job = attend(&mut coordinator, &job, report).await?;
    if job.exit_status == Some(0) {
        stats_file.write(&job.stats_json)?;
    }
    Ok(report.outcome(&job)?)
}

/// The first signal cancels the job, whose end then ends the command. The second ends the process.
async fn cancel_on(mut stops: Stops, mut coordinator: Coordinator, id: &str) {
    stops.next().await;
    drop(writeln!(stderr(), "cancelling job {id}; press Ctrl-C again to leave without waiting"));
    tokio::select! {
        Err(_) = cancel(&mut coordinator, id) => {}
        () = stops.next() => {}
    }
    std::process::exit(CANCELLED_STATUS.into());
}

/// Follows the job to its end. As with `fedra run`, one that fails leaves the files that it wrote before.
async fn attend(coordinator: &mut Coordinator, job: &Job, report: Report) -> Result<Job> {
    report.submitted(job, false)?;
    let ended = match follow(coordinator, &job.id, false, report).await {
        // Nobody reads the output any more.
        Err(error) if error.kind == ErrorKind::Invalid => return cancel(coordinator, &job.id).await.and(Err(error)),
        Err(error) => return Err(error.with_help(format!("`fedra logs {}` will tell what became of the job", job.id))),
        Ok(ended) => ended,
    };
    let files = results::fetch(coordinator, &job.id, Path::new(".")).await?;
    files.iter().try_for_each(|file| report.fetched(file, false))?;
    Ok(ended)
}

/// Loading the script here finds the files that it sources, and its first errors.
fn submission(arguments: &ScriptArguments, attended: bool) -> Result<Submission, JobError> {
    ensure_exists(&arguments.script)?;
    let mut sources = Sources::default();
    if let Err(errors) = fedra_dml::load(&arguments.script, &mut sources) {
        return Err(JobError::in_script(errors, sources));
    }
    let files = sources.opened().map(|(name, text)| SourceFile { name: name.into(), text: text.into() }).collect();
    let planner = match arguments.planner {
        PlannerName::Cost => Planner::Cost,
        PlannerName::Federated => Planner::Federated,
        PlannerName::Local => Planner::Local,
    };
    let compress = match arguments.compress {
        CompressionName::Auto => Compress::Auto,
        CompressionName::On => Compress::On,
        CompressionName::Off => Compress::Off,
    };
    Ok(Submission {
        script: Some(Script { files, arguments: arguments.values() }),
        planner: planner.into(),
        compress: compress.into(),
        seed: arguments.seed,
        explain: arguments.explain,
        stats: arguments.stats,
        attended,
        wait: arguments.wait,
        key: format!("{:032x}", rand::random::<u128>()),
    })
}

fn input_files(arguments: &ScriptArguments) -> Result<BTreeSet<PathBuf>> {
    let stays_within =
        |path: &&PathBuf| path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
    match arguments.input.iter().find(|path| !stays_within(path)) {
        Some(path) => {
            Err(usage(format!("cannot send the input {path:?}: a submitted job stays within its own folder"))
                .with_help("name it by a relative path with no `..`, the one that the script reads"))
        }
        None => expand_inputs(&arguments.input),
    }
}

async fn upload(coordinator: &mut Coordinator, submission: &Submission, inputs: &BTreeSet<PathBuf>) -> Result<Job> {
    let uploaded = coordinator.call(async |mut jobs| {
        let (parts, queued) = mpsc::channel(2);
        let send = async {
            send_parts(submission, inputs, parts).await?;
            std::future::pending().await
        };
        tokio::select! {
            job = jobs.submit(ReceiverStream::new(queued)) => job.map(|job| Ok(job.into_inner())),
            unreadable = send => Ok(unreadable),
        }
    });
    uploaded.await?
}

/// If the coordinator stops reading, its answer tells why.
async fn send_parts(submission: &Submission, inputs: &BTreeSet<PathBuf>, parts: mpsc::Sender<Upload>) -> Result<()> {
    let send = async |part| parts.send(Upload { part: Some(part) }).await.is_ok();
    send(Part::Submission(submission.clone())).await;
    for path in inputs {
        let mut pieces = pieces_of(path.clone(), path.clone());
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|cause| usage(format!("cannot send the input {path:?}: {cause}")))?;
            if !send(Part::Input(piece)).await {
                return Ok(());
            }
        }
    }
    send(Part::Complete(Complete {})).await;
    Ok(())
}
