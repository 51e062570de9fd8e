//! Takes in a job: its submission, then its input files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fedra_coordinator::folder::{MAX_FILES, confine};
use fedra_dml::library::is_library_name;
use fedra_proto::submission::{Compress, Planner};
use fedra_proto::upload::Part;
use fedra_proto::{FilePiece, Job, Submission, Upload};
use prost::Message;
use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;
use tonic::{Status, Streaming};

use super::store::{QueuedJob, StoreResult, new_id};
use super::{Daemon, supervisor};

/// How long an upload may stall while it holds a permit of the queue.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

const MAX_NAME_BYTES: usize = 4096;
const MAX_KEY_BYTES: usize = 128;

/// The input files of a job that is being uploaded. They are removed on drop, unless it has been stored by then.
struct PendingJob {
    daemon: Arc<Daemon>,
    id: String,
    is_stored: bool,
    /// The input that is arriving, with its name.
    open: Option<(String, File)>,
    files: usize,
    bytes: u64,
}

impl Daemon {
    pub(super) async fn receive(
        self: &Arc<Self>,
        analyst: String,
        certificate: Vec<u8>,
        mut parts: Streaming<Upload>,
    ) -> Result<Job, Status> {
        let Part::Submission(submission) = next(&mut parts).await? else {
            return Err(Status::invalid_argument("an upload must start with a Submission"));
        };
        let script = check(&submission)?.to_owned();
        let (who, key) = (analyst.clone(), submission.key.clone());
        let (earlier, stored) =
            self.with_store(move |store| Ok((store.job_with_key(&who, &key)?, store.stored_bytes(&who)?))).await?;
        if let Some(earlier) = earlier {
            return Ok(earlier);
        }
        self.check_room(stored)?;
        let permit = self.queue.try_acquire(&analyst).ok_or_else(|| {
            let limit = self.limits.queued;
            Status::resource_exhausted(format!(
                "an analyst may have {limit} jobs waiting (`limits.queued`); try again later"
            ))
        })?;

        let mut pending =
            PendingJob { daemon: self.clone(), id: new_id(), is_stored: false, open: None, files: 0, bytes: 0 };
        pending.count(submission.encoded_len())?;
        loop {
            match next(&mut parts).await? {
                Part::Input(piece) => pending.add(piece).await?,
                Part::Complete(_) => break pending.close().await?,
                Part::Submission(_) => return Err(Status::invalid_argument("an upload has one Submission")),
            }
        }
        let job = QueuedJob {
            id: pending.id.clone(),
            analyst: analyst.clone(),
            certificate,
            is_attended: submission.attended,
            awaits_approval: submission.wait,
        };
        // Storing and queueing are one task, so that a caller who hangs up cannot leave a job stored and not queued.
        self.with_store(move |store| {
            pending.store(&job, &script, &submission)?;
            if !pending.is_stored {
                return Ok(store.job_with_key(&analyst, &submission.key)?.ok_or("the job is gone")?);
            }
            supervisor::spawn(&pending.daemon, job, permit);
            Ok(store.job(&analyst, &pending.id)?.ok_or("the job is gone")?)
        })
        .await
    }

    fn check_room(&self, stored: u64) -> Result<(), Status> {
        if self.queue.is_draining() {
            return Err(Status::unavailable("it is shutting down, and takes no new jobs"));
        }
        let limit = self.limits.stored;
        if stored >= limit.bytes() {
            return Err(Status::resource_exhausted(format!(
                "an analyst's jobs may take {limit} (`limits.stored`); make room with `fedra jobs` and `fedra delete JOB`"
            )));
        }
        Ok(())
    }
}

async fn next(parts: &mut Streaming<Upload>) -> Result<Part, Status> {
    let message = tokio::time::timeout(STALL_TIMEOUT, parts.message()).await;
    let message = message.map_err(|_| Status::deadline_exceeded("the upload has stalled"))??;
    message.and_then(|it| it.part).ok_or_else(|| Status::invalid_argument("an upload must end with Complete"))
}

/// Checks a submission, and returns the name of its script.
fn check(submission: &Submission) -> Result<&str, Status> {
    let files = submission.script.as_ref().map_or(&[][..], |script| &script.files);
    let is_ill_named = |name: &str| name.is_empty() || name.len() > MAX_NAME_BYTES || is_library_name(name);
    let fault = if files.is_empty() {
        "the submission has no script".into()
    } else if files.iter().any(|file| is_ill_named(&file.name)) {
        format!("each file of a script needs a name of at most {MAX_NAME_BYTES} bytes, outside `<library>`")
    } else if submission.key.len() > MAX_KEY_BYTES {
        format!("a key may have {MAX_KEY_BYTES} bytes")
    } else if Planner::try_from(submission.planner).is_err() || Compress::try_from(submission.compress).is_err() {
        "it does not know this `planner` or `compress`".into()
    } else {
        return Ok(&files[0].name);
    };
    Err(Status::invalid_argument(fault))
}

impl PendingJob {
    /// Adds the job to the store, unless the analyst has used the submission's key before.
    fn store(&mut self, job: &QueuedJob, script: &str, submission: &Submission) -> StoreResult<()> {
        self.is_stored = self.daemon.store.add(job, script, submission)?;
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<(), Status> {
        self.bytes += bytes as u64;
        let limit = self.daemon.limits.upload;
        if self.bytes > limit.bytes() || self.files > MAX_FILES {
            let message = format!("a job's script and inputs may take {limit} (`limits.upload`), in {MAX_FILES} files");
            return Err(Status::resource_exhausted(message));
        }
        Ok(())
    }

    async fn add(&mut self, piece: FilePiece) -> Result<(), Status> {
        let is_new = self.open.as_ref().is_none_or(|(path, _)| *path != piece.path);
        self.files += usize::from(is_new);
        self.count(piece.encoded_len())?;
        if is_new {
            self.close().await?;
            let refused = |cause: String| Status::invalid_argument(format!("the input {:.300?}: {cause}", piece.path));
            let destination = confine(&self.daemon.store.inputs(&self.id), Path::new(&piece.path));
            let file = create(destination.map_err(|error| refused(error.message))?).await;
            self.open = Some((piece.path.clone(), file.map_err(|cause| refused(cause.kind().to_string()))?));
        }
        let (_, file) = self.open.as_mut().expect("it was just opened");
        file.write_all(&piece.data).await.map_err(unwritable)
    }

    async fn close(&mut self) -> Result<(), Status> {
        let Some((_, mut file)) = self.open.take() else { return Ok(()) };
        file.flush().await.map_err(unwritable)?;
        // A queued job outlives a power cut, and must not find half of its input.
        file.sync_all().await.map_err(unwritable)
    }
}

async fn create(destination: PathBuf) -> std::io::Result<File> {
    fs::create_dir_all(destination.parent().expect("it is within the job's folder")).await?;
    File::create_new(destination).await
}

fn unwritable(cause: std::io::Error) -> Status {
    tracing::error!("cannot store an input: {cause}");
    Status::internal(format!("it cannot store the input: {}", cause.kind()))
}

impl Drop for PendingJob {
    fn drop(&mut self) {
        if !self.is_stored {
            // Files that cannot be removed now are removed at the next start.
            drop(self.daemon.store.remove_files(&self.id));
        }
    }
}
