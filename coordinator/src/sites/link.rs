//! One job's session with one site. It outlasts a broken stream by resuming, and a restart by rebuilding its values.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fedra_common::protocol::udf::{Request, ValueId};
use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::Peer;
use fedra_masking::Member as CohortMember;
use fedra_net::Backoff;
use fedra_proto::{HANDSHAKE_TIMEOUT, Hello, Unapproved, Welcome};

use super::lineage::{ByteBudget, Lineage};
use super::replay::Replay;
use super::split::{RequestLimits, Split};
use super::stream::{Exchange, HelloResponse, Stream, StreamError, Watchdog, seconds, unavailable};
use super::study::{SiteContext, Study};
use super::{Federation, Member};

/// The most broken streams and restarts that one request survives. The request may itself be what brings the link or
/// the worker down.
const MAX_BREAKS: u32 = 20;
const MAX_RESTARTS: u32 = 3;

/// The first delay between two tries to reach a site. It doubles, up to the time between heartbeats.
const FIRST_DELAY: Duration = Duration::from_millis(20);

pub struct Link<'a> {
    federation: &'a Federation,
    member: Member,
    hello: Hello,
    study: Arc<Study>,
    /// The site's welcome as the job began. A restart changes only the session's id, its introduction and the limits on
    /// requests.
    pub welcome: Welcome,
    /// How far a member of a cohort is to count the people behind a cell, in a replay too.
    pub count_to: u32,
    stream: Stream,
    /// How many requests of this session have been answered.
    answered: u64,
    lineage: Lineage,
    /// The values that a split request has left at the site, to be freed with the next request.
    unneeded: Vec<ValueId>,
}

/// The outcome of connecting to a site.
pub enum Connection<'a> {
    Session(Box<Link<'a>>),
    /// The site waits on this stream for the study, or for Close.
    Unapproved(Box<Stream>, Unapproved),
}

impl<'a> Link<'a> {
    /// Opens a session. A site that is down now is not waited for.
    pub async fn connect(
        federation: &'a Federation,
        member: &Member,
        hello: Hello,
        study: Arc<Study>,
        budget: ByteBudget,
    ) -> Result<Connection<'a>> {
        let [heartbeat_millis, lease_millis] =
            [federation.timeouts.heartbeat(), federation.timeouts.lease()].map(|time| time.as_millis() as u64);
        let hello = Hello { heartbeat_millis, lease_millis, ..hello };
        let opened = Stream::open(federation, member, hello.clone(), HANDSHAKE_TIMEOUT).await;
        let (stream, hello_response) = opened.map_err(StreamError::into_error).map_err(|error| match error.kind {
            ErrorKind::Unavailable => error.within("cannot connect"),
            _ => error,
        })?;
        let (member, lineage) = (member.clone(), Lineage::new(budget));
        Ok(match hello_response {
            HelloResponse::Unapproved(unapproved) => Connection::Unapproved(stream.into(), unapproved),
            HelloResponse::Welcome(welcome) => Connection::Session(
                Self {
                    federation,
                    member,
                    hello,
                    study,
                    welcome,
                    count_to: 0,
                    stream,
                    answered: 0,
                    lineage,
                    unneeded: Vec::new(),
                }
                .into(),
            ),
        })
    }

    /// The site's certified identity. None in plain text.
    pub fn peer(&self) -> Option<&Peer> {
        self.stream.inbox.peer.as_ref()
    }

    pub fn handshake_time(&self) -> Duration {
        self.stream.handshake_time
    }

    /// Sends a request, in parts if it is over the site's limits. An error here means that the session is lost.
    /// `notify` gets what the analyst should know meanwhile.
    pub async fn exchange(&mut self, mut request: Request, notify: &dyn Fn(&str)) -> Result<Exchange> {
        request.free.append(&mut self.unneeded);
        let bytes = self.welcome.max_operand_bytes.map_or(usize::MAX, |bytes| bytes as usize);
        let limits = RequestLimits {
            steps: self.welcome.max_steps as usize,
            bytes,
            counts_rows: self.welcome.introduction.is_some(),
        };
        if limits.allow(&request) {
            return self.send(request, notify).await;
        }
        let (mut split, started) = (Split::new(request, limits), Instant::now());
        let (mut requests, mut bytes_sent, mut bytes_received) = (0, 0, 0);
        let reply = loop {
            let Some(part) = split.next_part() else {
                let (reply, leftovers) = split.finish();
                self.unneeded = leftovers;
                break reply;
            };
            let exchange = self.send(part, notify).await?;
            requests += 1;
            bytes_sent += exchange.bytes_sent;
            bytes_received += exchange.bytes_received;
            match exchange.reply {
                Ok(reply) => split.answered(reply),
                Err(refusal) => {
                    self.unneeded = split.abandon();
                    break Err(refusal);
                }
            }
        };
        Ok(Exchange { reply, requests, bytes_sent, bytes_received, elapsed: started.elapsed() })
    }

    /// Sends a request as it is, and records how the values that it leaves at the site were made.
    async fn send(&mut self, request: Request, notify: &dyn Fn(&str)) -> Result<Exchange> {
        self.lineage.free(&request.free);
        if !request.stores.is_empty() {
            // A request that stores cannot be repeated in a new session, so an earlier restart must show first.
            self.send_with_recovery(&Request::default(), notify).await?;
        }
        let exchange = self.send_with_recovery(&request, notify).await?;
        if let Ok(reply) = &exchange.reply {
            self.lineage.record(request, reply);
        }
        Ok(exchange)
    }

    /// Sends a request until it is answered: reconnects after a broken stream, and replays the lineage after a restart.
    async fn send_with_recovery(&mut self, request: &Request, notify: &dyn Fn(&str)) -> Result<Exchange> {
        let (timeouts, mut replay) = (self.federation.timeouts, Replay::default());
        let (mut breaks, mut restarts) = (0, 0);
        loop {
            let give_up_after = timeouts.give_up_after(breaks == 0);
            let watchdog = Watchdog { warn_after: timeouts.warn_after(), give_up_after, notify };
            let mut next = replay.next().unwrap_or(request).clone();
            next.masking.count_to = self.count_to;
            let cause = match self.stream.exchange(self.answered + 1, next, &watchdog).await {
                Ok(exchange) => {
                    self.answered += 1;
                    if replay.next().is_none() {
                        return Ok(exchange);
                    }
                    replay.advance(exchange.reply).map_err(unrecoverable)?;
                    if replay.next().is_none() {
                        notify("its values are rebuilt, and the job goes on");
                    }
                    continue;
                }
                Err(StreamError::Fatal(error)) => return Err(error.within(LOST)),
                Err(error) => error.into_error().within(LOST),
            };
            breaks += 1;
            if breaks > MAX_BREAKS {
                return Err(cause.within(format_args!("one request was cut short {breaks} times")));
            }
            // Time that this process spent suspended is not held against the site.
            let left = timeouts.grace - self.stream.heard_at.elapsed().min(give_up_after);
            notify(&format!("{}; trying to reach it for {}", cause.message, seconds(left)));
            if Box::pin(self.reconnect(Instant::now() + left)).await? == Session::Resumed {
                notify("it is back, and the job goes on");
                continue;
            }
            restarts += 1;
            notify("it is back without this job's values, as after a restart");
            if restarts > MAX_RESTARTS {
                return Err(unrecoverable(unavailable(format!("that happened {restarts} times in one request"))));
            }
            replay = self.plan_replay(request).map_err(unrecoverable)?;
        }
    }

    /// Opens a new stream, to the same session if the site still has it. The same request number makes a site that has
    /// the session answer again, and not run the request again.
    async fn reconnect(&mut self, deadline: Instant) -> Result<Session> {
        let timeouts = self.federation.timeouts;
        let mut backoff = Backoff::exponential(FIRST_DELAY, timeouts.heartbeat());
        let mut session = self.welcome.session.clone();
        loop {
            let limit = deadline.saturating_duration_since(Instant::now()).max(FIRST_DELAY).min(HANDSHAKE_TIMEOUT);
            let hello = Hello { session: session.clone(), ..self.hello.clone() };
            match Stream::open(self.federation, &self.member, hello, limit).await {
                Ok((stream, HelloResponse::Unapproved(unapproved))) => {
                    let refusal = stream.submit(&self.study, &unapproved, SiteContext::default()).await;
                    return Err(refusal.within(LOST));
                }
                Ok((stream, HelloResponse::Welcome(welcome))) => {
                    self.stream = stream;
                    return if session.is_empty() { self.start_new_session(welcome) } else { Ok(Session::Resumed) };
                }
                Err(StreamError::UnknownSession) if !session.is_empty() => session.clear(),
                Err(StreamError::Transient(_)) if Instant::now() + 2 * backoff.next_delay() < deadline => {
                    backoff.wait().await
                }
                Err(StreamError::Transient(cause)) => {
                    return Err(cause.within(format_args!("{LOST}, and not regained in {}", seconds(timeouts.grace))));
                }
                Err(error) => return Err(error.into_error().within(LOST)),
            }
        }
    }

    fn start_new_session(&mut self, welcome: Welcome) -> Result<Session> {
        let (old, new) = (&self.welcome.software_version, &welcome.software_version);
        if old != new {
            return Err(unrecoverable(unavailable(format!("it ran fedra {old:?}, and now runs {new:?}"))));
        }
        let cohort = |welcome: &Welcome| Some(CohortMember::read(welcome.introduction.as_ref()?).ok()?.cohort);
        if cohort(&self.welcome) != cohort(&welcome) {
            return Err(unrecoverable(unavailable("its `cohort` has changed")));
        }
        self.welcome.introduction = welcome.introduction;
        (self.welcome.session, self.welcome.max_steps, self.answered) = (welcome.session, welcome.max_steps, 0);
        self.welcome.max_operand_bytes = welcome.max_operand_bytes;
        Ok(Session::New)
    }

    fn plan_replay(&self, interrupted: &Request) -> Result<Replay> {
        if let Some(store) = interrupted.stores.first() {
            return Err(unavailable(format!("it was storing {:?}, which may or may not be written", store.name)));
        }
        Replay::of(&self.lineage, self.welcome.max_steps as usize)
    }

    pub async fn close(self) {
        self.stream.close().await;
    }
}

#[derive(PartialEq)]
enum Session {
    Resumed,
    New,
}

const LOST: &str = "the connection was lost";

fn unrecoverable(cause: Error) -> Error {
    let error = cause.within("it lost this job's values, and they cannot be rebuilt");
    Error { kind: ErrorKind::Unavailable, help: error.help.or(Some("run the job again".into())), ..error }
}
