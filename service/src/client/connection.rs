//! The channel to a coordinator, which is dialled again when it breaks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::{ExpectedName, ExpectedPeer, Role};
use fedra_net::{Backoff, DialError, Route};
use fedra_proto::jobs_client::JobsClient;
use fedra_proto::{self as proto, ANALYST_KEY, HANDSHAKE_TIMEOUT};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

use super::{Settings, Warning, no_answer, unavailable};
use crate::usage;

const RETRY_EVERY: Duration = Duration::from_millis(500);

/// How many connections in a row may break at once before the other end is taken for another kind of server.
const MAX_BRIEF_ATTEMPTS: u32 = 5;

pub type Jobs = JobsClient<InterceptedService<Channel, fn(Request<()>) -> Result<Request<()>, Status>>>;

#[derive(Clone)]
pub struct Connection {
    settings: Settings,
    channel: Channel,
    on_warning: Arc<dyn Fn(Warning) + Send + Sync>,
}

impl Connection {
    /// Connects to the coordinator. If it is down, this fails without a retry.
    pub async fn open(settings: Settings, on_warning: Arc<dyn Fn(Warning) + Send + Sync>) -> Result<Self> {
        let warning = match &settings.credentials {
            Some(credentials) => credentials.warning(Role::Analyst).map(Warning::Certificate),
            None => Some(Warning::PlainText),
        };
        if let Some(warning) = warning {
            on_warning(warning);
        }
        Ok(Self { channel: dial(&settings).await?, settings, on_warning })
    }

    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    pub fn jobs(&self) -> Jobs {
        JobsClient::with_interceptor(self.channel(), add_user_name as fn(_) -> _)
    }

    /// Makes a call that is safe to repeat, on a new connection whenever one breaks.
    pub async fn call_with_retries<T>(&mut self, mut attempt: impl AsyncFnMut(Jobs) -> Result<T, Status>) -> Result<T> {
        let mut brief_attempts = 0;
        loop {
            let started = Instant::now();
            let status = match attempt(self.jobs()).await {
                Ok(response) => return Ok(response),
                Err(status) => status,
            };
            brief_attempts = if started.elapsed() < RETRY_EVERY { brief_attempts + 1 } else { 0 };
            let is_broken = is_transport_error(&status) || status.code() == Code::Unknown;
            if !is_broken || brief_attempts > MAX_BRIEF_ATTEMPTS {
                return Err(self.error_for(&status));
            }
            (self.on_warning)(Warning::Reconnecting(proto::reason(&status)));
            self.reconnect().await?;
        }
    }

    async fn reconnect(&mut self) -> Result<()> {
        let (lost_at, mut backoff) = (Instant::now(), Backoff::constant(RETRY_EVERY));
        self.channel = loop {
            backoff.wait().await;
            match dial(&self.settings).await {
                Ok(channel) => break channel,
                Err(error) if lost_at.elapsed() >= self.settings.reconnect_timeout => return Err(error),
                Err(_) => {}
            }
        };
        Ok(())
    }

    /// The error of a failed call, which names the coordinator.
    pub fn error_for(&self, status: &Status) -> Error {
        let (kind, reason) = match status.code() {
            Code::NotFound | Code::InvalidArgument | Code::FailedPrecondition => {
                (ErrorKind::Usage, status.message().into())
            }
            Code::ResourceExhausted | Code::PermissionDenied | Code::OutOfRange => {
                (ErrorKind::Refused, status.message().into())
            }
            Code::Unimplemented => (ErrorKind::Unavailable, "it does not answer as a fedra coordinator".into()),
            _ => (ErrorKind::Unavailable, proto::reason(status)),
        };
        let error = at_coordinator(&self.settings, Error::new(kind, reason));
        if self.settings.credentials.is_none() && is_transport_error(status) {
            return error.with_help("if it has certificates, name yours under [tls] and leave out `--insecure`");
        }
        error
    }
}

/// Dials the coordinator once, never through a proxy.
async fn dial(settings: &Settings) -> Result<Channel> {
    let Settings { address, credentials, certified_name, .. } = settings;
    let route = Route::direct(address).ok_or_else(|| usage(format!("{address:?} is not HOST:PORT")))?;
    let named = certified_name.clone().map_or(ExpectedName::Anyone, ExpectedName::Member);
    let expected = ExpectedPeer { roles: &[Role::Coordinator], named };
    let dialled = tokio::time::timeout(HANDSHAKE_TIMEOUT, route.dial(credentials.as_ref(), &expected)).await;
    let error = match dialled.unwrap_or_else(|_| Err(DialError::Unreachable(no_answer()))) {
        Ok(coordinator) => return Ok(coordinator.channel),
        Err(DialError::Unreachable(cause)) => unavailable(format!("cannot connect: {cause}"))
            .with_help("check that `fedra coordinator` runs there, and that this machine can reach it"),
        Err(DialError::Handshake(error) | DialError::Aborted(error)) => error,
    };
    Err(at_coordinator(settings, error))
}

fn at_coordinator(settings: &Settings, error: Error) -> Error {
    error.within(format_args!("the coordinator at {}", settings.address))
}

/// Whether a status comes from a broken connection. One that the coordinator itself sent has no source.
fn is_transport_error(status: &Status) -> bool {
    std::error::Error::source(status).is_some()
}

/// Names the analyst in plain text. A coordinator with certificates ignores this name.
fn add_user_name(mut request: Request<()>) -> Result<Request<()>, Status> {
    if let Some(user) = std::env::var("USER").ok().and_then(|user| user.parse().ok()) {
        request.metadata_mut().insert(ANALYST_KEY, user);
    }
    Ok(request)
}
