//! A job on its way to a coordinator: its script with the files that it sources, its options and its input files.

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use fedra_common::Result;
use fedra_coordinator::folder::{expand_inputs, pieces_of};
use fedra_coordinator::{Compression, JobError, Strategy};
use fedra_dml::Sources;
use fedra_proto::submission::{Compress, Planner};
use fedra_proto::upload::Part;
use fedra_proto::{self as proto, Complete, Script, SourceFile, Upload};
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::connection::Connection;
use crate::usage;

/// How a submitted script is to run.
#[derive(Default)]
pub struct JobOptions {
    /// The script's `$name` and `$1` arguments, by "name" and "1".
    pub arguments: HashMap<String, String>,
    /// The files and folders that the script reads, by relative paths.
    pub inputs: Vec<PathBuf>,
    pub strategy: Strategy,
    pub compression: Compression,
    pub seed: Option<u64>,
    /// Whether to log each distinct plan.
    pub explain: bool,
    /// Whether to log the statistics as well as returning them.
    pub logs_stats: bool,
    /// Whether the coordinator cancels the job once nobody has followed it for a while.
    pub is_attended: bool,
    /// Whether the job waits for the stewards who have not approved the script yet.
    pub waits_for_approval: bool,
}

/// A job that is ready for [`Client::submit`](super::Client::submit).
pub struct Submission {
    message: proto::Submission,
    input_files: BTreeSet<PathBuf>,
}

impl Submission {
    /// Loads the script, which finds the files that it sources and its first errors, and lists the input files.
    pub fn new(script: &Path, options: JobOptions) -> Result<Self, JobError> {
        let mut sources = Sources::default();
        if let Err(diagnostics) = fedra_dml::load(script, &mut sources) {
            return Err(JobError::in_script(diagnostics, sources));
        }
        let files = sources.opened().map(|(name, text)| SourceFile { name: name.into(), text: text.into() }).collect();
        let planner = match options.strategy {
            Strategy::Cost => Planner::Cost,
            Strategy::Federated => Planner::Federated,
            Strategy::Local => Planner::Local,
        };
        let compress = match options.compression {
            Compression::Auto => Compress::Auto,
            Compression::On => Compress::On,
            Compression::Off => Compress::Off,
        };
        let message = proto::Submission {
            script: Some(Script { files, arguments: options.arguments }),
            planner: planner.into(),
            compress: compress.into(),
            seed: options.seed,
            explain: options.explain,
            stats: options.logs_stats,
            attended: options.is_attended,
            wait: options.waits_for_approval,
            key: format!("{:032x}", rand::random::<u128>()),
        };
        Ok(Self { message, input_files: input_files(&options.inputs)? })
    }

    /// Uploads the job, and retries if the connection breaks. The message's key makes that safe.
    pub(super) async fn upload(&self, connection: &mut Connection) -> Result<proto::Job> {
        let uploaded = connection.call_with_retries(async |mut jobs| {
            let (parts, queued) = mpsc::channel(2);
            tokio::select! {
                job = jobs.submit(ReceiverStream::new(queued)) => job.map(|job| Ok(job.into_inner())),
                Err(unreadable) = self.send_parts(parts) => Ok(Err(unreadable)),
            }
        });
        uploaded.await?
    }

    /// Sends the submission, its input files and the end marker. Fails only if an input cannot be read: if the
    /// coordinator stops reading, its response tells why.
    async fn send_parts(&self, parts: mpsc::Sender<Upload>) -> Result<()> {
        let send = async |part| parts.send(Upload { part: Some(part) }).await.is_ok();
        send(Part::Submission(self.message.clone())).await;
        for path in &self.input_files {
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
}

fn input_files(inputs: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    for path in inputs {
        if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(usage(format!("cannot send the input {path:?}: a submitted job stays within its own folder"))
                .with_help("name it by a relative path with no `..`, the one that the script reads"));
        }
    }
    expand_inputs(inputs)
}
