//! Connects to a query's server and logs in.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use fedra_common::{Error, ErrorKind, Result};
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};

use super::{Query, Server};
use crate::credentials::trusted_roots;

/// The limit on finding the host, connecting, the TLS handshake and the login together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

const UNREACHABLE: &str = "its database cannot be reached";
const UNVERIFIED: &str = "it has no verified TLS connection to its database";
const NO_LOGIN: &str = "it cannot log in to its database";

/// Gives the client, and the task that carries its messages until it is dropped.
pub async fn connect(query: &Query) -> Result<(Client, JoinHandle<()>)> {
    let mut config = Config::new();
    config.port(query.port).dbname(&query.database).user(&query.user).application_name("fedra");
    // A name may have several addresses, and one that is silent must leave time for the next.
    config.connect_timeout(CONNECT_TIMEOUT / 2);
    let mut roots = RootCertStore::empty();
    let place = match &query.server {
        Server::Tls { host, authority } => {
            roots = trusted_roots(authority.as_deref()).map_err(|cause| unavailable(UNVERIFIED, cause))?;
            config.host(host).ssl_mode(SslMode::Require);
            host.clone()
        }
        Server::Plain { host } => {
            config.host(host).ssl_mode(SslMode::Disable);
            host.clone()
        }
        Server::Socket(folder) => {
            config.host_path(folder).ssl_mode(SslMode::Disable);
            folder.display().to_string()
        }
    };
    if let Some(password) = &query.password {
        config.password(password.read("password").map_err(|cause| unavailable(NO_LOGIN, cause))?);
    }
    let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("the provider has the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();

    let limit = CONNECT_TIMEOUT.min(query.timeout);
    let (message, cause) = match tokio::time::timeout(limit, config.connect(MakeRustlsConnect::new(tls))).await {
        Ok(Ok((client, connection))) => return Ok((client, tokio::spawn(async { drop(connection.await) }))),
        Ok(Err(cause)) => explain(&cause),
        Err(_) => (UNREACHABLE, format!("no answer in {} s", limit.as_secs())),
    };
    Err(unavailable(message, format!("{place}, port {}: {cause}", query.port)))
}

/// The message for the analyst, and the cause with its remedy for the steward.
fn explain(cause: &tokio_postgres::Error) -> (&'static str, String) {
    let words = in_words(cause);
    let io = cause.source().and_then(|source| source.downcast_ref::<std::io::Error>());
    match (cause.as_db_error(), io.and_then(|io| io.get_ref()?.downcast_ref::<rustls::Error>())) {
        // Class 57 is a server that is starting or stopping, and class 53 one that is full.
        (Some(refusal), _) if matches!(refusal.code().code().get(..2), Some("53" | "57")) => (UNREACHABLE, words),
        (Some(_), _) => (NO_LOGIN, words),
        (_, Some(rustls::Error::InvalidCertificate(_))) => (
            UNVERIFIED,
            format!(
                "{words}; the server's certificate must have `host` among its alternative names, be issued by \
                 `authority`, and not be an authority's own"
            ),
        ),
        (_, Some(_)) => (UNVERIFIED, words),
        // The client library tells the next two apart only in words.
        _ if words.contains("does not support TLS") => {
            (UNVERIFIED, format!("{words}; turn `ssl` on at the server, or give its socket's folder as `host`"))
        }
        _ if words.contains("password missing") => {
            (NO_LOGIN, "the server asks for a password; state `password_file` or `password_env`".into())
        }
        _ => (UNREACHABLE, words),
    }
}

/// An error of the client library with its cause, on one line.
pub fn in_words(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => {
            [Some(refusal.message()), refusal.hint()].into_iter().flatten().collect::<Vec<_>>().join("; ")
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
    .replace(char::is_control, " ")
}

pub fn unavailable(message: &str, cause: String) -> Error {
    Error::new(ErrorKind::Unavailable, message).with_private(cause)
}
