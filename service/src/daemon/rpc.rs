//! The calls of `jobs.proto`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fedra_common::Error;
use fedra_coordinator::folder::pieces_of;
use fedra_identity::{Peer, Role};
use fedra_proto::job_event::Event;
use fedra_proto::jobs_server::Jobs;
use fedra_proto::{
    ANALYST_KEY, FilePiece, FollowRequest, Job, JobEvent, JobId, JobList, ListRequest, SiteList, SiteListRequest,
};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::sync::watch;
use tonic::{Request, Response, Status, Streaming};

use super::Daemon;
use super::outcome::JobOutcome;

/// How long Cancel waits for the job's end to be stored.
const CANCEL_WAIT: Duration = Duration::from_secs(30);

const MAX_ANALYST_CHARS: usize = 64;

type RpcResult<T> = Result<Response<T>, Status>;

pub(super) struct JobsService(pub Arc<Daemon>);

impl JobsService {
    /// Splits a request into the caller's name and the message. In plain text the name is only what the caller says.
    async fn identify<T>(&self, request: Request<T>) -> Result<(String, T), Status> {
        let name = match request.extensions().get::<Option<Peer>>().expect("every connection has it").clone() {
            Some(peer) if peer.role == Role::Analyst => {
                self.0
                    .with_store(move |store| store.adopt_jobs_of(&peer.name, peer.certificate_id()).map(|()| peer.name))
                    .await?
            }
            Some(peer) => return Err(Status::permission_denied(format!("jobs are for analysts, and this is {peer}"))),
            None => {
                let claimed = request.metadata().get(ANALYST_KEY).and_then(|name| name.to_str().ok());
                claimed.unwrap_or("anonymous").chars().take(MAX_ANALYST_CHARS).collect()
            }
        };
        Ok((name, request.into_inner()))
    }

    /// Adds what a queued job waits for, which the store does not know.
    fn with_wait(&self, job: Job) -> Job {
        match self.0.queue.wait_of(&job.id) {
            Some(wait) if job.ended.is_none() => Job { waits_for: wait.to_string(), wait: Some(wait.into()), ..job },
            _ => job,
        }
    }

    async fn own_job(&self, analyst: &str, id: &str) -> Result<Job, Status> {
        let (analyst, wanted) = (analyst.to_owned(), id.to_owned());
        let job = self.0.with_store(move |store| store.job(&analyst, &wanted)).await?;
        let job = job.map(|job| self.with_wait(job));
        job.ok_or_else(|| Status::not_found(format!("you have no job {:?}", &id[..id.floor_char_boundary(64)])))
    }

    async fn ended_job(&self, request: Request<JobId>) -> Result<Job, Status> {
        let (analyst, JobId { id }) = self.identify(request).await?;
        let job = Some(self.own_job(&analyst, &id).await?).filter(|job| job.ended.is_some());
        job.ok_or_else(|| Status::failed_precondition(format!("the job {id} has not ended; wait for it, or cancel it")))
    }
}

#[tonic::async_trait]
impl Jobs for JobsService {
    type FollowStream = BoxStream<'static, Result<JobEvent, Status>>;
    type FetchStream = BoxStream<'static, Result<FilePiece, Status>>;

    async fn submit(&self, request: Request<Streaming<fedra_proto::Upload>>) -> RpcResult<Job> {
        let peer = request.extensions().get::<Option<Peer>>().cloned().flatten();
        let (analyst, parts) = self.identify(request).await?;
        let job = self.0.receive(analyst, peer.map(|peer| peer.certificate).unwrap_or_default(), parts).await?;
        Ok(Response::new(self.with_wait(job)))
    }

    async fn follow(&self, request: Request<FollowRequest>) -> RpcResult<Self::FollowStream> {
        let (analyst, request) = self.identify(request).await?;
        self.own_job(&analyst, &request.id).await?;
        let follower =
            Follower { service: Self(self.0.clone()), analyst, request, updates: None, ready: VecDeque::new() };
        let events = stream::try_unfold(Some(follower), |follower| async {
            let Some(mut follower) = follower else { return Ok(None) };
            let event = follower.next().await?;
            let rest = matches!(event, Event::Output(_)).then_some(follower);
            Ok(Some((JobEvent { event: Some(event) }, rest)))
        });
        Ok(Response::new(events.boxed()))
    }

    async fn get(&self, request: Request<JobId>) -> RpcResult<Job> {
        let (analyst, JobId { id }) = self.identify(request).await?;
        self.own_job(&analyst, &id).await.map(Response::new)
    }

    async fn list(&self, request: Request<ListRequest>) -> RpcResult<JobList> {
        let (analyst, ListRequest { before }) = self.identify(request).await?;
        let page = self.0.with_store(move |store| store.page(&analyst, &before)).await?;
        Ok(Response::new(JobList { jobs: page.into_iter().map(|job| self.with_wait(job)).collect() }))
    }

    async fn cancel(&self, request: Request<JobId>) -> RpcResult<Job> {
        let (analyst, JobId { id }) = self.identify(request).await?;
        self.own_job(&analyst, &id).await?;
        if let Some(active) = self.0.queue.find(&id) {
            active.abort(JobOutcome::cancelled(Error::invalid("the job was cancelled")));
            let mut updates = active.follow();
            // The channel cannot close while this task holds the job.
            drop(active);
            let has_ended = async { while updates.changed().await.is_ok() {} };
            drop(tokio::time::timeout(CANCEL_WAIT, has_ended).await);
        }
        self.own_job(&analyst, &id).await.map(Response::new)
    }

    async fn fetch(&self, request: Request<JobId>) -> RpcResult<Self::FetchStream> {
        let (Job { id, .. }, daemon) = (self.ended_job(request).await?, self.0.clone());
        let folder = daemon.store.results(&id);
        let files = daemon.with_store(move |store| Ok(store.result_files(&id)?)).await?;
        let pieces = stream::iter(files).flat_map(move |(path, _)| pieces_of(folder.join(&path), path));
        let unreadable = |cause: std::io::Error| Status::internal(format!("it cannot read a result: {}", cause.kind()));
        Ok(Response::new(pieces.map_err(unreadable).inspect(move |_| daemon.note_delivery()).boxed()))
    }

    async fn delete(&self, request: Request<JobId>) -> RpcResult<Job> {
        let job = self.ended_job(request).await?;
        self.0.with_store(move |store| store.delete(&job.id).map(|()| Response::new(job))).await
    }

    async fn list_sites(&self, request: Request<SiteListRequest>) -> RpcResult<SiteList> {
        let (analyst, _) = self.identify(request).await?;
        Ok(Response::new(SiteList { json: self.0.list_sites(analyst).await? }))
    }
}

/// The state of one Follow call.
struct Follower {
    service: JobsService,
    analyst: String,
    request: FollowRequest,
    /// The subscription to the job's updates. None once the job has ended.
    updates: Option<watch::Receiver<()>>,
    /// Output that has been read from the store and not sent yet.
    ready: VecDeque<fedra_proto::Output>,
}

impl Follower {
    async fn next(&mut self) -> Result<Event, Status> {
        let daemon = &self.service.0;
        while self.ready.is_empty() {
            // Subscribing comes before reading the job, and that before reading its output, so nothing is missed.
            self.updates = daemon.queue.find(&self.request.id).map(|active| active.follow());
            let job = self.service.own_job(&self.analyst, &self.request.id).await?;
            let FollowRequest { id, after, so_far } = self.request.clone();
            self.ready = daemon.with_store(move |store| store.output(&id, after)).await?.into();
            if job.ended.is_some() {
                daemon.note_delivery();
            }
            match &mut self.updates {
                _ if !self.ready.is_empty() => {}
                Some(updates) if job.ended.is_none() && !so_far => drop(updates.changed().await),
                _ => return Ok(Event::Job(job)),
            }
        }
        let output = self.ready.pop_front().expect("it is not empty");
        self.request.after = output.number;
        Ok(Event::Output(output))
    }
}
