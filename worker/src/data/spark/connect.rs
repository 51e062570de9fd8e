//! Runs SQL on a cluster through Spark Connect.
//!
//! An error's message says only which step failed. The server's address and its words go in the private part.

use std::sync::atomic::AtomicBool;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use fedra_common::{Error, ErrorKind, Result, check_cancelled};
use fedra_proto::root_cause;
use fedra_proto::spark::spark_connect_service_client::SparkConnectServiceClient;
use fedra_proto::spark::{self as proto, interrupt_request};
use fedra_source::credentials::trusted_roots;
use tokio::runtime::Runtime;
use tokio::time::{sleep, timeout};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};

use super::ClusterSettings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// While a statement runs, the server is asked this often whether it is alive, and has this long to answer.
const PROBE_EVERY: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

const CHECK_CANCELLED_EVERY: Duration = Duration::from_millis(50);
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(2);

/// The most that a statement may give. None gives rows of the data.
const MAX_RESULT_BYTES: usize = 16 << 20;

/// How much of a server's message is kept. The rest is a plan or a stack trace.
const MAX_MESSAGE_CHARS: usize = 600;

const UNREACHABLE: &str = "its Spark cluster cannot be reached";

/// Carries the connections between statements. Callers wait for it on threads that may block.
static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(fedra_net::runtime);

pub struct Client {
    settings: ClusterSettings,
    /// The connection and the id of the session, which are made anew after any failure.
    session: Mutex<Option<(Channel, String)>>,
}

/// The columns and rows that a statement gave.
#[derive(Default)]
pub struct Rows {
    /// The name of each column, and whether its values have parts, as a map or a list has.
    pub columns: Vec<(String, bool)>,
    pub batches: Vec<RecordBatch>,
}

/// One statement's use of a session.
struct Call {
    service: SparkConnectServiceClient<Channel>,
    token: AsciiMetadataValue,
    session_id: String,
    operation_id: String,
}

impl Client {
    pub fn new(settings: ClusterSettings) -> Self {
        Self { settings, session: Mutex::default() }
    }

    /// Runs a statement to its end. If Spark rejects or fails it, the error is `failure` with Spark's words.
    pub fn run(&self, sql: &str, failure: Error, cancelled: &AtomicBool) -> Result<Rows> {
        let runtime = RUNTIME.as_ref().map_err(Error::clone)?;
        let run = || {
            let mut outcome = runtime.block_on(self.try_once(sql, cancelled))?;
            // The server ends a session that has been idle for an hour.
            if outcome.as_ref().is_err_and(|status| status.message().contains("INVALID_HANDLE.SESSION")) {
                outcome = runtime.block_on(self.try_once(sql, cancelled))?;
            }
            outcome.map_err(|status| self.explain(&status, failure))
        };
        // The caller may be on a runtime's thread, where no other runtime can run.
        std::thread::scope(|scope| scope.spawn(run).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    async fn try_once(&self, sql: &str, cancelled: &AtomicBool) -> Result<Result<Rows, Status>> {
        let call = self.start_call().await?;
        let outcome = tokio::select! {
            rows = call.execute(sql) => Ok(rows),
            status = call.until_silent() => Ok(Err(status)),
            error = until_cancelled(cancelled) => Err(error),
            () = sleep(self.settings.timeout) => {
                Err(Error::new(ErrorKind::Unavailable, "Spark took longer than the site allows (`timeout_seconds`)"))
            }
        };
        match &outcome {
            Ok(Ok(_)) => {}
            Ok(Err(_)) => *self.session.lock().expect("never poisoned") = None,
            Err(_) => drop(timeout(INTERRUPT_TIMEOUT, call.interrupt()).await),
        }
        outcome
    }

    async fn start_call(&self) -> Result<Call> {
        let no_login = |cause: String| unavailable("it cannot log in to its Spark cluster", cause);
        let token = format!("Bearer {}", self.settings.token.read("token").map_err(no_login)?);
        let mut token: AsciiMetadataValue =
            token.parse().map_err(|_| no_login("the token must be one line of ASCII".into()))?;
        token.set_sensitive(true);
        let known = self.session.lock().expect("never poisoned").clone();
        let (channel, session_id) = match known {
            Some(session) => session,
            None => {
                let session = (self.connect().await?, new_uuid());
                self.session.lock().expect("never poisoned").get_or_insert(session).clone()
            }
        };
        Ok(Call { service: SparkConnectServiceClient::new(channel), token, session_id, operation_id: new_uuid() })
    }

    async fn connect(&self) -> Result<Channel> {
        let ClusterSettings { host, uses_tls, authority, .. } = &self.settings;
        let unreachable = |cause: tonic::transport::Error| self.at_server(UNREACHABLE, &root_cause(&cause));
        let scheme = if *uses_tls { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{}", self.address())).map_err(unreachable)?;
        if *uses_tls {
            let roots = trusted_roots(authority.as_deref()).map_err(|cause| unavailable(UNREACHABLE, cause))?;
            let tls = ClientTlsConfig::new().domain_name(host).trust_anchors(roots.roots);
            endpoint = endpoint.tls_config(tls).map_err(unreachable)?;
        }
        let connected = timeout(CONNECT_TIMEOUT, endpoint.connect()).await;
        connected.map_err(|_| self.at_server(UNREACHABLE, "it does not answer"))?.map_err(unreachable)
    }

    fn address(&self) -> String {
        let ClusterSettings { host, port, .. } = &self.settings;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    fn at_server(&self, message: &str, cause: &str) -> Error {
        unavailable(message, format!("{}: {cause}", self.address()))
    }

    fn explain(&self, status: &Status, failure: Error) -> Error {
        let words: String = status.message().chars().take(MAX_MESSAGE_CHARS).collect();
        // A status with a source was made at this end, from a connection that broke.
        let is_from_server = std::error::Error::source(status).is_none();
        match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => {
                self.at_server("its Spark cluster refuses its token", &words)
            }
            Code::Internal | Code::Unknown | Code::InvalidArgument if is_from_server => failure.with_private(words),
            _ => self.at_server(UNREACHABLE, &words),
        }
    }
}

impl Call {
    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", self.token.clone());
        request
    }

    async fn execute(&self, sql: &str) -> Result<Rows, Status> {
        let root = proto::Relation { sql: Some(proto::Statement { text: sql.into() }) };
        let request = self.request(proto::ExecutePlanRequest {
            session_id: self.session_id.clone(),
            user: user(),
            plan: Some(proto::Plan { root: Some(root) }),
            operation_id: self.operation_id.clone(),
        });
        let mut responses = self.service.clone().execute_plan(request).await?.into_inner();
        let (mut rows, mut bytes) = (Rows::default(), 0);
        while let Some(response) = responses.message().await? {
            let Some(proto::Batch { data }) = response.batch else { continue };
            bytes += data.len();
            if bytes > MAX_RESULT_BYTES {
                return Err(Status::internal("a statement gave far more than it should"));
            }
            let malformed = |cause| Status::internal(format!("a result is not in Arrow's format: {cause}"));
            let reader = StreamReader::try_new(&data[..], None).map_err(malformed)?;
            let schema = reader.schema();
            rows.columns = schema.fields().iter().map(|it| (it.name().clone(), it.data_type().is_nested())).collect();
            rows.batches.extend(reader.collect::<Result<Vec<_>, _>>().map_err(malformed)?);
        }
        Ok(rows)
    }

    /// Returns once the server stops answering. A statement may rightly give nothing for an hour.
    async fn until_silent(&self) -> Status {
        loop {
            sleep(PROBE_EVERY).await;
            let (session_id, spark_version) = (self.session_id.clone(), Some(proto::Ignored {}));
            let request = self.request(proto::AnalyzePlanRequest { session_id, user: user(), spark_version });
            if timeout(PROBE_TIMEOUT, self.service.clone().analyze_plan(request)).await.is_err() {
                return Status::unavailable("it has gone silent");
            }
        }
    }

    async fn interrupt(&self) {
        let request = self.request(proto::InterruptRequest {
            session_id: self.session_id.clone(),
            user: user(),
            kind: interrupt_request::Kind::ByOperationId.into(),
            operation_id: self.operation_id.clone(),
        });
        drop(self.service.clone().interrupt(request).await);
    }
}

async fn until_cancelled(cancelled: &AtomicBool) -> Error {
    loop {
        if let Err(error) = check_cancelled(cancelled) {
            return error;
        }
        sleep(CHECK_CANCELLED_EVERY).await;
    }
}

fn user() -> Option<proto::User> {
    Some(proto::User { id: "fedra".into() })
}

fn new_uuid() -> String {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string()
}

fn unavailable(message: &str, cause: String) -> Error {
    Error::new(ErrorKind::Unavailable, message).with_private(cause)
}
