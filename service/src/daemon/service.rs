//! The calls of `jobs.proto`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fedra_common::Error;
use fedra_coordinator::folder::pieces_of;
use fedra_identity::{Peer, Role};
use fedra_proto::job_event::Event;
use fedra_proto::jobs_server::Jobs;
use fedra_proto::{ANALYST_KEY, FilePiece, FollowRequest, Job, JobEvent, JobId, JobList, ListRequest};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::sync::watch;
use tonic::{Request, Response, Status, Streaming};

use super::Daemon;
use super::ending::Ending;

/// How long Cancel waits for the job's end to be stored.
const CANCEL_WAIT: Duration = Duration::from_secs(30);

const MAX_ANALYST_CHARS: usize = 64;

type Answer<T> = Result<Response<T>, Status>;

pub struct Service(pub Arc<Daemon>);

impl Service {
    /// The caller's name, and the message. In plain text the name is only what the caller says.
    async fn identify<T>(&self, request: Request<T>) -> Result<(String, T), Status> {
        let name = match request.extensions().get::<Option<Peer>>().expect("every connection has it").clone() {
            Some(peer) if peer.role == Role::Analyst => {
                self.0
                    .with_store(move |store| store.claim(&peer.name, peer.certificate_id()).map(|()| peer.name))
                    .await?
            }
            Some(peer) => return Err(Status::permission_denied(format!("jobs are for analysts, and this is {peer}"))),
            None => {
                let said = request.metadata().get(ANALYST_KEY).and_then(|name| name.to_str().ok());
                said.unwrap_or("anonymous").chars().take(MAX_ANALYST_CHARS).collect()
            }
        };
        Ok((name, request.into_inner()))
    }

    async fn own_job(&self, analyst: &str, id: &str) -> Result<Job, Status> {
        let (analyst, wanted) = (analyst.to_owned(), id.to_owned());
        let job = self.0.with_store(move |store| store.job(&analyst, &wanted)).await?;
        let job = job.map(|job| self.0.with_wait(job));
        job.ok_or_else(|| Status::not_found(format!("you have no job {:?}", &id[..id.floor_char_boundary(64)])))
    }

    async fn ended_job(&self, request: Request<JobId>) -> Result<Job, Status> {
        let (analyst, JobId { id }) = self.identify(request).await?;
        let job = Some(self.own_job(&analyst, &id).await?).filter(|job| job.ended.is_some());
        job.ok_or_else(|| Status::failed_precondition(format!("the job {id} has not ended; wait for it, or cancel it")))
    }
}

#[tonic::async_trait]
impl Jobs for Service {
    type FollowStream = BoxStream<'static, Result<JobEvent, Status>>;
    type FetchStream = BoxStream<'static, Result<FilePiece, Status>>;

    async fn submit(&self, request: Request<Streaming<fedra_proto::Upload>>) -> Answer<Job> {
        let peer = request.extensions().get::<Option<Peer>>().cloned().flatten();
        let (analyst, parts) = self.identify(request).await?;
        let job = self.0.receive(analyst, peer.map(|peer| peer.certificate).unwrap_or_default(), parts).await?;
        Ok(Response::new(self.0.with_wait(job)))
    }

    async fn follow(&self, request: Request<FollowRequest>) -> Answer<Self::FollowStream> {
        let (analyst, request) = self.identify(request).await?;
        self.own_job(&analyst, &request.id).await?;
        let follower = Follower { service: Self(self.0.clone()), analyst, request, news: None, ready: VecDeque::new() };
        let events = stream::try_unfold(Some(follower), |follower| async {
            let Some(mut follower) = follower else { return Ok(None) };
            let event = follower.next().await?;
            let rest = matches!(event, Event::Output(_)).then_some(follower);
            Ok(Some((JobEvent { event: Some(event) }, rest)))
        });
        Ok(Response::new(events.boxed()))
    }

    async fn get(&self, request: Request<JobId>) -> Answer<Job> {
        let (analyst, JobId { id }) = self.identify(request).await?;
        self.own_job(&analyst, &id).await.map(Response::new)
    }

    async fn list(&self, request: Request<ListRequest>) -> Answer<JobList> {
        let (analyst, ListRequest { before }) = self.identify(request).await?;
        let page = self.0.with_store(move |store| store.page(&analyst, &before)).await?;
        Ok(Response::new(JobList { jobs: page.into_iter().map(|job| self.0.with_wait(job)).collect() }))
    }

    async fn cancel(&self, request: Request<JobId>) -> Answer<Job> {
        let (analyst, JobId { id }) = self.identify(request).await?;
        self.own_job(&analyst, &id).await?;
        if let Some(mut news) = self.0.queue.find(&id).map(|live| {
            live.halt(Ending::cancelled(Error::invalid("the job was cancelled")));
            live.news.subscribe()
        }) {
            let gone = async { while news.changed().await.is_ok() {} };
            drop(tokio::time::timeout(CANCEL_WAIT, gone).await);
        }
        self.own_job(&analyst, &id).await.map(Response::new)
    }

    async fn fetch(&self, request: Request<JobId>) -> Answer<Self::FetchStream> {
        let (Job { id, .. }, daemon) = (self.ended_job(request).await?, self.0.clone());
        let folder = daemon.store.results(&id);
        let files = daemon.with_store(move |store| Ok(store.result_files(&id)?)).await?;
        let pieces = stream::iter(files).flat_map(move |(path, _)| pieces_of(folder.join(&path), path));
        let unreadable = |cause: std::io::Error| Status::internal(format!("it cannot read a result: {}", cause.kind()));
        Ok(Response::new(pieces.map_err(unreadable).inspect(move |_| daemon.served()).boxed()))
    }

    async fn delete(&self, request: Request<JobId>) -> Answer<Job> {
        let job = self.ended_job(request).await?;
        self.0.with_store(move |store| store.delete(&job.id).map(|()| Response::new(job))).await
    }
}

struct Follower {
    service: Service,
    analyst: String,
    request: FollowRequest,
    /// Also keeps the job from counting as abandoned.
    news: Option<watch::Receiver<()>>,
    ready: VecDeque<fedra_proto::Output>,
}

impl Follower {
    async fn next(&mut self) -> Result<Event, Status> {
        let daemon = &self.service.0;
        while self.ready.is_empty() {
            // In this order, nothing that happens in between is missed.
            self.news = daemon.queue.find(&self.request.id).map(|live| live.news.subscribe());
            let job = self.service.own_job(&self.analyst, &self.request.id).await?;
            let FollowRequest { id, after, so_far } = self.request.clone();
            self.ready = daemon.with_store(move |store| store.output(&id, after)).await?.into();
            if job.ended.is_some() {
                daemon.served();
            }
            match &mut self.news {
                _ if !self.ready.is_empty() => {}
                Some(news) if job.ended.is_none() && !so_far => drop(news.changed().await),
                _ => return Ok(Event::Job(job)),
            }
        }
        let output = self.ready.pop_front().expect("it is not empty");
        self.request.after = output.number;
        Ok(Event::Output(output))
    }
}
