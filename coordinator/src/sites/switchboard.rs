//! The registry of the sites that dial out. Each stays joined, and is called whenever a job needs a stream to it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::{Peer, Role};
use fedra_proto::switchboard_server::{self, SwitchboardServer};
use fedra_proto::{self as proto, Call, FromSite, Joining, ToSite};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::Member;
use super::stream::{Inbox, unavailable};

/// The most calls that may wait for one site, which is more than the jobs that it runs at once. A call that does not
/// fit goes unanswered.
const QUEUED_CALLS: usize = 1024;

/// How long a joined worker has to answer a probe when another asks for its place. If it does not, it has lost its
/// power or its network. This wait and the new worker's joining both fit in the time that a job waits for a site.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

const MAX_DUPLICATES: usize = 64;

/// The sites that dial in, and the calls that wait for them. Clones share one state.
#[derive(Clone, Default)]
pub struct Switchboard(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    is_served: bool,
    /// Each site that may dial in, by its certified name.
    registrations: BTreeMap<String, Registration>,
}

#[derive(Default)]
struct Registration {
    /// The site's name in the federation.
    site: String,
    calls: Option<Calls>,
    /// The instance number of the worker that joined last.
    instance: u64,
    /// The instance numbers of the latest workers that ran at the same time as the joined one. They cannot be restarts
    /// of it, so they do not replace it merely because it is silent.
    duplicates: VecDeque<u64>,
    /// The callers that wait for the site, by ticket.
    unanswered: BTreeMap<String, Caller>,
}

type Calls = mpsc::Sender<Result<Call, Status>>;

enum Caller {
    Job {
        outgoing: mpsc::Receiver<ToSite>,
        answered: oneshot::Sender<Inbox>,
    },
    /// A check that the worker is alive.
    Probe(oneshot::Sender<()>),
}

impl Switchboard {
    /// Takes calls from those of the members that have no address, and hangs up on any other site.
    pub(super) fn expect(&self, members: &BTreeMap<String, Member>) {
        let mut registry = self.registry();
        let mut earlier = std::mem::take(&mut registry.registrations);
        for (site, member) in members {
            if let (None, Some(name)) = (&member.address, &member.certified_name) {
                let registration = Registration { site: site.clone(), ..earlier.remove(name).unwrap_or_default() };
                registry.registrations.insert(name.clone(), registration);
            }
        }
    }

    /// The gRPC service, for a [`fedra_proto::server`] whose connections come from [`fedra_identity::incoming`], and
    /// include sites.
    pub fn service(&self) -> SwitchboardServer<Self> {
        self.registry().is_served = true;
        SwitchboardServer::new(self.clone()).max_decoding_message_size(proto::MAX_MESSAGE_BYTES)
    }

    /// The sites that can be called now, by their names in the federation.
    pub fn joined(&self) -> BTreeSet<String> {
        self.registry()
            .registrations
            .values()
            .filter(|registration| registration.is_joined())
            .map(|registration| registration.site.clone())
            .collect()
    }

    /// Waits for the site to answer, and before that to join.
    pub(super) async fn call(&self, certified_name: &str, outgoing: mpsc::Receiver<ToSite>) -> Result<Inbox> {
        let (answered, answer) = oneshot::channel();
        {
            let mut registry = self.registry();
            if !registry.is_served {
                let cause = "it has no `address`, so it must dial in, and this run does not listen";
                return Err(Error::new(ErrorKind::Usage, cause)
                    .with_help("add `--listen HOST:PORT`, or use `fedra submit` with the coordinator that it dials"));
            }
            let registration = registry.registrations.get_mut(certified_name).ok_or_else(dropped)?;
            registration.call(Caller::Job { outgoing, answered });
        }
        answer.await.map_err(|_| dropped())
    }

    /// Probes the worker that is joined under this name, unless that is `instance`. Gives its instance number if it
    /// does not answer.
    async fn find_dead_worker(&self, name: &str, instance: u64) -> Option<u64> {
        let (answered, answer) = oneshot::channel();
        let (calls, joined) = {
            let mut registry = self.registry();
            let registration = registry
                .registrations
                .get_mut(name)
                .filter(|it| it.is_taken_for(instance) && !it.duplicates.contains(&instance))?;
            registration.call(Caller::Probe(answered));
            (registration.calls.clone()?, registration.instance)
        };
        tokio::select! {
            biased;
            _ = answer => None,
            // A machine that is up again resets the old connection.
            () = calls.closed() => Some(joined),
            () = tokio::time::sleep(PROBE_TIMEOUT) => Some(joined),
        }
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.0.lock().expect("never poisoned")
    }
}

impl Registration {
    fn is_joined(&self) -> bool {
        self.calls.as_ref().is_some_and(|calls| !calls.is_closed())
    }

    /// Whether another worker than `instance` is joined. A worker may always replace its own connection, which can be
    /// dead without this end knowing yet.
    fn is_taken_for(&self, instance: u64) -> bool {
        self.is_joined() && self.instance != instance
    }

    fn add_duplicate(&mut self, instance: u64) {
        if !self.duplicates.contains(&instance) {
            self.duplicates.truncate(MAX_DUPLICATES - 1);
            self.duplicates.push_front(instance);
        }
    }

    fn call(&mut self, caller: Caller) {
        let ticket = format!("{:032x}", rand::random::<u128>());
        self.unanswered.retain(|_, caller| caller.waits());
        self.send_call(&ticket);
        self.unanswered.insert(ticket, caller);
    }

    fn send_call(&self, ticket: &str) {
        if let Some(calls) = &self.calls {
            _ = calls.try_send(Ok(Call { ticket: ticket.into() }));
        }
    }
}

impl Caller {
    fn waits(&self) -> bool {
        match self {
            Self::Job { answered, .. } => !answered.is_closed(),
            Self::Probe(answered) => !answered.is_closed(),
        }
    }
}

fn dropped() -> Error {
    unavailable("it has been dropped from the sites that dial this coordinator")
}

/// The site that made a request, by its certificate. None in plain text.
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
        let name: String =
            site_of(&request)?.map_or_else(|| request.get_ref().name.chars().take(64).collect(), |peer| peer.name);
        let instance = request.get_ref().instance;
        let dead = self.find_dead_worker(&name, instance).await;
        let mut registry = self.registry();
        let Some(registration) = registry.registrations.get_mut(&name) else {
            tracing::warn!("{name:?} cannot join: the federation has no such site without an `address`");
            return Err(Status::permission_denied(format!("its federation has no site {name:?} that dials out")));
        };
        // Two workers of one name may serve different data, so a change from one to the other is always logged.
        if registration.is_taken_for(instance) {
            if dead != Some(registration.instance) {
                registration.add_duplicate(instance);
                tracing::warn!(site = registration.site, "a second worker cannot join under this name");
                return Err(Status::already_exists(format!("another worker is joined as {name:?}")));
            }
            registration.add_duplicate(registration.instance);
            tracing::warn!(site = registration.site, "the joined worker does not answer, so a new one takes its place");
            if let Some(calls) = &registration.calls {
                let reason = format!("another worker is joined as {name:?}, since this one did not answer");
                _ = calls.try_send(Err(Status::already_exists(reason)));
            }
        } else if registration.instance != instance && registration.duplicates.contains(&instance) {
            tracing::warn!(
                site = registration.site,
                "the first worker of this name has left, and the second takes its place"
            );
        }
        let (calls, queued) = mpsc::channel(QUEUED_CALLS);
        (registration.calls, registration.instance) = (Some(calls), instance);
        registration.unanswered.retain(|_, caller| caller.waits());
        for ticket in registration.unanswered.keys() {
            registration.send_call(ticket);
        }
        tracing::info!(site = registration.site, "site joined");
        Ok(Response::new(ReceiverStream::new(queued)))
    }

    async fn answer(&self, request: Request<Streaming<FromSite>>) -> Result<Response<Self::AnswerStream>, Status> {
        let peer = site_of(&request)?;
        let ticket = request.metadata().get(proto::TICKET_KEY).and_then(|ticket| ticket.to_str().ok());
        let claim = |registration: &mut Registration| registration.unanswered.remove(ticket?);
        let caller = match &peer {
            Some(peer) => self.registry().registrations.get_mut(&peer.name).and_then(claim),
            None => self.registry().registrations.values_mut().find_map(claim),
        };
        let unwanted = || Status::not_found("no job waits for this answer");
        let (outgoing, answered) = match caller.ok_or_else(unwanted)? {
            Caller::Job { outgoing, answered } => (outgoing, answered),
            Caller::Probe(answered) => {
                _ = answered.send(());
                return Err(Status::already_exists("it called only because a second worker dials it under this name"));
            }
        };
        let (messages, hello_sent_at) = (request.into_inner(), Instant::now());
        let inbox = Inbox { messages, peer, close_reason: Default::default(), hello_sent_at, is_relayed: false };
        answered.send(inbox).map_err(|_| unwanted())?;
        Ok(Response::new(ReceiverStream::new(outgoing).map(Ok).boxed()))
    }
}
