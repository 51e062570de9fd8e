//! Where sites that dial out wait. Each stays joined, and is called whenever a job needs a stream to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::{Peer, Role};
use fedra_proto::switchboard_server::{self, SwitchboardServer};
use fedra_proto::{self as proto, Call, FromSite, Joining, ToSite};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::stream::{Inbox, unavailable};

/// More than a site runs jobs. A call that does not fit goes unanswered.
const QUEUED_CALLS: usize = 1024;

/// Clones share one state.
#[derive(Clone, Default)]
pub struct Switchboard(Arc<Mutex<Board>>);

#[derive(Default)]
struct Board {
    is_served: bool,
    /// By certified name.
    lines: BTreeMap<String, Line>,
}

#[derive(Default)]
struct Line {
    /// The site's name in the federation.
    site: String,
    calls: Option<mpsc::Sender<Result<Call, Status>>>,
    /// Of the worker that joined last.
    instance: u64,
    /// By ticket.
    unanswered: BTreeMap<String, Caller>,
}

struct Caller {
    outgoing: mpsc::Receiver<ToSite>,
    answered: oneshot::Sender<Inbox>,
}

impl Switchboard {
    pub(super) fn expect(&self, site: &str, certified_name: &str) {
        self.board().lines.insert(certified_name.into(), Line { site: site.into(), ..Line::default() });
    }

    /// For a [`fedra_proto::server`] whose connections come from [`fedra_identity::incoming`], and include sites.
    pub fn service(&self) -> SwitchboardServer<Self> {
        self.board().is_served = true;
        SwitchboardServer::new(self.clone()).max_decoding_message_size(proto::MAX_MESSAGE_BYTES)
    }

    /// The sites that can be called now, by their names in the federation.
    pub fn joined(&self) -> BTreeSet<String> {
        self.board().lines.values().filter(|line| line.is_joined()).map(|line| line.site.clone()).collect()
    }

    /// Waits for the site to answer, and before that to join.
    pub(super) async fn call(&self, certified_name: &str, outgoing: mpsc::Receiver<ToSite>) -> Result<Inbox> {
        let (answered, answer) = oneshot::channel();
        {
            let mut board = self.board();
            let is_served = board.is_served;
            let line = board.lines.get_mut(certified_name).filter(|_| is_served).ok_or_else(|| {
                Error::new(ErrorKind::Usage, "it has no `address`, so it must dial in, and this run does not listen")
                    .with_help("add `--listen HOST:PORT`, or use `fedra submit` with the coordinator that it dials")
            })?;
            let ticket = format!("{:032x}", rand::random::<u128>());
            line.unanswered.retain(|_, caller| !caller.answered.is_closed());
            line.ring(&ticket);
            line.unanswered.insert(ticket, Caller { outgoing, answered });
        }
        answer.await.map_err(|_| unavailable("the call was dropped"))
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.0.lock().expect("never poisoned")
    }
}

impl Line {
    fn is_joined(&self) -> bool {
        self.calls.as_ref().is_some_and(|calls| !calls.is_closed())
    }

    fn ring(&self, ticket: &str) {
        self.calls.iter().for_each(|calls| drop(calls.try_send(Ok(Call { ticket: ticket.into() }))));
    }
}

/// None in plain text.
fn site_of<T>(request: &Request<T>) -> Result<Option<Peer>, Status> {
    match request.extensions().get::<Option<Peer>>() {
        Some(peer) if peer.as_ref().is_none_or(|peer| peer.role == Role::Site) => Ok(peer.clone()),
        _ => Err(Status::permission_denied("only a site's certificate can join")),
    }
}

#[tonic::async_trait]
impl switchboard_server::Switchboard for Switchboard {
    type JoinStream = ReceiverStream<Result<Call, Status>>;
    type AnswerStream = BoxStream<'static, Result<ToSite, Status>>;

    async fn join(&self, request: Request<Joining>) -> Result<Response<Self::JoinStream>, Status> {
        let name =
            site_of(&request)?.map_or_else(|| request.get_ref().name.chars().take(64).collect(), |peer| peer.name);
        let mut board = self.board();
        let Some(line) = board.lines.get_mut(&name) else {
            tracing::warn!("{name:?} cannot join: the federation has no such site without an `address`");
            return Err(Status::permission_denied(format!("its federation has no site {name:?} that dials out")));
        };
        // A worker's own earlier line may be dead without this end knowing yet. Another's may serve other data.
        let (instance, (calls, queued)) = (request.get_ref().instance, mpsc::channel(QUEUED_CALLS));
        if line.is_joined() && line.instance != instance {
            tracing::warn!(site = line.site, "a second worker cannot join under this name");
            return Err(Status::already_exists(format!("another worker is joined as {name:?}")));
        }
        (line.calls, line.instance) = (Some(calls), instance);
        line.unanswered.retain(|_, caller| !caller.answered.is_closed());
        line.unanswered.keys().for_each(|ticket| line.ring(ticket));
        tracing::info!(site = line.site, "site joined");
        Ok(Response::new(ReceiverStream::new(queued)))
    }

    async fn answer(&self, request: Request<Streaming<FromSite>>) -> Result<Response<Self::AnswerStream>, Status> {
        let peer = site_of(&request)?;
        let ticket = request.metadata().get(proto::TICKET_KEY).and_then(|ticket| ticket.to_str().ok());
        let claim = |line: &mut Line| line.unanswered.remove(ticket?);
        let caller = match &peer {
            Some(peer) => self.board().lines.get_mut(&peer.name).and_then(claim),
            None => self.board().lines.values_mut().find_map(claim),
        };
        let unwanted = || Status::not_found("no job waits for this answer");
        let Caller { outgoing, answered } = caller.ok_or_else(unwanted)?;
        let (messages, greeted_at) = (request.into_inner(), Instant::now());
        answered.send(Inbox { messages, peer, fault: Default::default(), greeted_at }).map_err(|_| unwanted())?;
        Ok(Response::new(ReceiverStream::new(outgoing).map(Ok).boxed()))
    }
}
