//! An analyst's client of `fedra coordinator`. `settings` says where the coordinator is, `connection` reaches it again
//! whenever a connection breaks, `submission` sends a job, and `results` brings its files back.

mod connection;
mod results;
mod settings;
mod submission;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fedra_common::{Error, ErrorKind, Result};
use fedra_coordinator::Inventory;
use fedra_net::health;
use fedra_proto::job_event::Event;
use fedra_proto::{FollowRequest, HANDSHAKE_TIMEOUT, JobId, ListRequest, SiteListRequest};
use tonic::Status;

use self::connection::Connection;
pub use self::settings::Settings;
pub use self::submission::{JobOptions, Submission};
use crate::view::{JobView, Output};

/// Room for the data dictionaries of a large federation.
const MAX_SITE_LIST_BYTES: usize = 1 << 30;

/// A connection to a coordinator, as one analyst. Clones can make calls side by side.
///
/// A script that fails is no error of a call: its [`JobView`] tells how it ended.
#[derive(Clone)]
pub struct Client(Connection);

/// Something that the user should know, and that stops no call.
#[derive(Clone, Debug, PartialEq)]
pub enum Warning {
    PlainText,
    /// The analyst's certificates need attention, as when one expires soon.
    Certificate(String),
    /// The connection broke for this reason, and the client is connecting again.
    Reconnecting(String),
}

/// How far [`Client::follow`] goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// To the end of what the job has printed so far.
    Now,
    JobEnds,
}

impl Client {
    pub async fn connect(settings: Settings, on_warning: impl Fn(Warning) + Send + Sync + 'static) -> Result<Self> {
        Connection::open(settings, Arc::new(on_warning)).await.map(Self)
    }

    /// Uploads a job, and returns it once the coordinator has stored it. The same `submission` gives the same job.
    pub async fn submit(&mut self, submission: &Submission) -> Result<JobView> {
        submission.upload(&mut self.0).await.map(JobView::from)
    }

    /// Passes each piece of a job's output to `on_output`, once however often the connection breaks, and then returns
    /// the job. An error of `on_output` ends the call.
    pub async fn follow(
        &mut self,
        id: &str,
        until: Until,
        mut on_output: impl FnMut(Output) -> Result<()>,
    ) -> Result<JobView> {
        let (mut after, so_far) = (0, until == Until::Now);
        let followed = self.0.call_with_retries(async |mut jobs| {
            let mut events = jobs.follow(FollowRequest { id: id.into(), after, so_far }).await?.into_inner();
            while let Some(event) = events.message().await? {
                match event.event {
                    Some(Event::Output(fedra_proto::Output { number, is_log, text })) => {
                        after = number;
                        if let Err(error) = on_output(Output { is_log, text }) {
                            return Ok(Err(error));
                        }
                    }
                    Some(Event::Job(job)) if so_far || job.ended.is_some() => return Ok(Ok(JobView::from(job))),
                    _ => {}
                }
            }
            Err(Status::unknown("the output broke off"))
        });
        followed.await?
    }

    /// Writes the results of an ended job into `folder`, and returns their paths. No file is replaced until all have
    /// arrived. Its named results go to `outputs`, if that is given.
    pub async fn fetch(&mut self, id: &str, folder: &Path, outputs: Option<&Path>) -> Result<Vec<PathBuf>> {
        results::fetch(&mut self.0, id, folder, outputs).await
    }

    /// All of the analyst's jobs, the oldest first.
    pub async fn list(&mut self) -> Result<Vec<JobView>> {
        let mut listed: Vec<JobView> = Vec::new();
        loop {
            let request = ListRequest { before: listed.last().map(|job| job.id.clone()).unwrap_or_default() };
            let page = self.0.call_with_retries(async |mut jobs| jobs.list(request.clone()).await).await?.into_inner();
            if page.jobs.is_empty() {
                listed.reverse();
                return Ok(listed);
            }
            listed.extend(page.jobs.into_iter().map(JobView::from));
        }
    }

    /// Has the coordinator ask every site for its data dictionaries. A site that fails is listed with its error.
    pub async fn sites(&mut self) -> Result<Inventory> {
        let list = self.0.call_with_retries(async |jobs| {
            jobs.max_decoding_message_size(MAX_SITE_LIST_BYTES).list_sites(SiteListRequest {}).await
        });
        let inventory = Inventory::from_json(&list.await?.into_inner().json);
        inventory.map_err(|error| Error { kind: ErrorKind::Unavailable, ..error.within("the coordinator's answer") })
    }

    /// Stops a job, and returns it once it has ended.
    pub async fn cancel(&mut self, id: &str) -> Result<JobView> {
        let cancelled = self.0.call_with_retries(async |mut jobs| jobs.cancel(JobId { id: id.into() }).await).await?;
        Ok(cancelled.into_inner().into())
    }

    /// Removes an ended job with its output and results. The call is not retried, since a second would find no job.
    pub async fn delete(&mut self, id: &str) -> Result<JobView> {
        match self.0.jobs().delete(JobId { id: id.into() }).await {
            Ok(deleted) => Ok(deleted.into_inner().into()),
            Err(status) => Err(self.0.error_for(&status)),
        }
    }
}

/// Connects to a coordinator, and asks whether it takes new jobs.
pub async fn is_serving(settings: Settings, on_warning: impl Fn(Warning) + Send + Sync + 'static) -> Result<bool> {
    within_time_limit(async { health::is_serving(Client::connect(settings, on_warning).await?.0.channel()).await })
        .await
}

/// Asks a coordinator or a worker on this machine, through its health socket, whether it takes new jobs.
pub async fn is_serving_on_socket(socket: &Path) -> Result<bool> {
    within_time_limit(async { health::is_serving(health::connect_to_socket(socket).await?).await }).await
}

async fn within_time_limit(check: impl Future<Output = Result<bool>>) -> Result<bool> {
    tokio::time::timeout(HANDSHAKE_TIMEOUT, check).await.unwrap_or_else(|_| Err(unavailable(no_answer())))
}

fn no_answer() -> String {
    format!("no answer within {} seconds", HANDSHAKE_TIMEOUT.as_secs())
}

fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PlainText => {
                out.write_str("plain text: anyone on the network can read the answers, or pose as the coordinator")
            }
            Self::Certificate(warning) => out.write_str(warning),
            Self::Reconnecting(reason) => write!(out, "lost the coordinator ({reason}); trying again"),
        }
    }
}
