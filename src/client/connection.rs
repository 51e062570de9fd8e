//! Finds the coordinator, and finds it again when a connection breaks.

use std::io::{Write, stderr};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::{Credentials, Expected, Files, Named, Role};
use fedra_proto::jobs_client::JobsClient;
use fedra_proto::{self as proto, ANALYST_KEY, GREETING_TIMEOUT};
use serde::Deserialize;
use tokio::net::TcpStream;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

use super::unavailable;
use crate::usage;

const CONFIG_VARIABLE: &str = "FEDRA_CONFIG";

const RETRY_EVERY: Duration = Duration::from_millis(500);

/// If so many connections in a row break at once, the other end is another kind of server.
const MAX_BRIEF_ATTEMPTS: u32 = 5;

pub type Jobs = JobsClient<InterceptedService<Channel, fn(Request<()>) -> Result<Request<()>, Status>>>;

#[derive(Args)]
pub struct Settings {
    /// The coordinator's address and your certificates, in TOML [default: $FEDRA_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// In place of the address in that file
    #[arg(long, value_name = "HOST:PORT")]
    coordinator: Option<String>,
    /// Connect in plain text, for trials
    #[arg(long)]
    insecure: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    coordinator: Option<String>,
    certified_name: Option<String>,
    reconnect_seconds: Option<u32>,
    tls: Option<Files>,
}

#[derive(Clone)]
struct Route {
    address: String,
    credentials: Option<Credentials>,
    certified_name: Option<String>,
}

#[derive(Clone)]
pub struct Coordinator {
    route: Route,
    /// How long to try again after a connection has broken.
    timeouts: Duration,
    pub channel: Channel,
}

impl Settings {
    pub async fn connect(&self) -> Result<Coordinator> {
        let from_environment = || std::env::var_os(CONFIG_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = self.config.clone().or_else(from_environment);
        let File { coordinator, certified_name, reconnect_seconds, tls } =
            path.as_deref().map(read).transpose()?.unwrap_or_default();
        let address = self.coordinator.clone().or(coordinator).ok_or_else(|| {
            usage("no coordinator is named").with_help(format!(
                "give `--config` or {CONFIG_VARIABLE} a file with `coordinator = \"HOST:PORT\"` and a `[tls]` table"
            ))
        })?;
        let credentials = match tls.zip(path) {
            _ if self.insecure => None,
            Some((files, path)) => Some(files.load(&path).map_err(|error| error.within(path.display()))?),
            None => {
                return Err(usage("without certificates nothing connects")
                    .with_help("name them under [tls] in a `--config` file, or for a trial add `--insecure`"));
            }
        };
        let warning = match &credentials {
            Some(credentials) => credentials.warning(Role::Analyst),
            None => Some("plain text: anyone on the network can read the answers, or pose as the coordinator".into()),
        };
        warning.into_iter().for_each(|warning| drop(writeln!(stderr(), "warning: {warning}")));
        let route = Route { address, credentials, certified_name };
        let timeouts = Duration::from_secs(reconnect_seconds.unwrap_or(120).into());
        Ok(Coordinator { channel: route.dial().await?, route, timeouts })
    }
}

fn read(path: &Path) -> Result<File> {
    let text = fedra_disk::read_text(path).map_err(|error| error.to_string());
    let file = text.and_then(|text| toml::from_str(&text).map_err(|cause| cause.to_string()));
    file.map_err(|cause| usage(cause.trim_end()).within(path.display()))
}

impl Route {
    async fn dial(&self) -> Result<Channel> {
        let address = &self.address;
        let endpoint = proto::endpoint(address).ok_or_else(|| usage(format!("{address:?} is not HOST:PORT")))?;
        let unreachable = |cause: String| {
            unavailable(format!("cannot connect: {cause}"))
                .with_help("check that `fedra coordinator` runs there, and that this machine can reach it")
        };
        let connect = async {
            let socket = TcpStream::connect(address).await.and_then(|socket| socket.set_nodelay(true).map(|()| socket));
            let named = self.certified_name.clone().map_or(Named::Anyone, Named::Member);
            let (socket, expected) = (
                socket.map_err(|cause| unreachable(cause.to_string()))?,
                Expected { roles: &[Role::Coordinator], named },
            );
            let connection = fedra_identity::dial(socket, self.credentials.as_ref(), &expected).await?;
            let channel = connection.into_channel(&endpoint).await;
            channel.map_err(|cause| unreachable(proto::root_cause(&cause)))
        };
        let silent = |_| Err(unreachable(format!("no answer within {} seconds", GREETING_TIMEOUT.as_secs())));
        tokio::time::timeout(GREETING_TIMEOUT, connect).await.unwrap_or_else(silent).map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        error.within(format_args!("the coordinator at {}", self.address))
    }
}

impl Coordinator {
    pub fn jobs(&self) -> Jobs {
        JobsClient::with_interceptor(self.channel.clone(), say_who_calls as fn(_) -> _)
    }

    /// Makes a call that is safe to repeat, on a new connection whenever one breaks.
    pub async fn call<T>(&mut self, mut attempt: impl AsyncFnMut(Jobs) -> Result<T, Status>) -> Result<T> {
        let mut brief_attempts = 0;
        loop {
            let started = Instant::now();
            let status = match attempt(self.jobs()).await {
                Ok(answer) => return Ok(answer),
                Err(status) => status,
            };
            brief_attempts = if started.elapsed() < RETRY_EVERY { brief_attempts + 1 } else { 0 };
            let is_broken = std::error::Error::source(&status).is_some() || status.code() == Code::Unknown;
            if !is_broken || brief_attempts > MAX_BRIEF_ATTEMPTS {
                return Err(self.blame(&status));
            }
            drop(writeln!(stderr(), "warning: lost the coordinator ({}); trying again", proto::reason(&status)));
            self.reconnect().await?;
        }
    }

    async fn reconnect(&mut self) -> Result<()> {
        let lost = Instant::now();
        self.channel = loop {
            tokio::time::sleep(RETRY_EVERY).await;
            match self.route.dial().await {
                Ok(channel) => break channel,
                Err(error) if lost.elapsed() >= self.timeouts => return Err(error),
                Err(_) => {}
            }
        };
        Ok(())
    }

    pub fn blame(&self, status: &Status) -> Error {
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
        let error = self.route.blame(Error::new(kind, reason));
        if self.route.credentials.is_none() && std::error::Error::source(status).is_some() {
            return error.with_help("if it has certificates, name yours under [tls] and leave out `--insecure`");
        }
        error
    }
}

/// Counts only in plain text, where no certificate does.
fn say_who_calls(mut request: Request<()>) -> Result<Request<()>, Status> {
    let user = std::env::var("USER").ok().and_then(|user| user.parse().ok());
    user.into_iter().for_each(|user| drop(request.metadata_mut().insert(ANALYST_KEY, user)));
    Ok(request)
}
