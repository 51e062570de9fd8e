//! `fedra health`.

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;

use clap::Args;
use fedra_common::Result;
use fedra_proto::{self as proto, GREETING_TIMEOUT};
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::connection::Settings;
use super::unavailable;

#[derive(Args)]
pub struct Arguments {
    /// The socket that `health` names in the configuration of a daemon on this machine [default: ask your coordinator]
    #[arg(conflicts_with_all = ["config", "coordinator", "insecure"])]
    socket: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

/// Container engines know only these two exit statuses.
pub async fn check(arguments: &Arguments) -> u8 {
    let silent = |_| Err(unavailable(format!("no answer within {} seconds", GREETING_TIMEOUT.as_secs())));
    match tokio::time::timeout(GREETING_TIMEOUT, is_serving(arguments)).await.unwrap_or_else(silent) {
        Ok(is_serving) => {
            drop(writeln!(stdout(), "{}", if is_serving { "serving" } else { "not serving" }));
            u8::from(!is_serving)
        }
        Err(error) => {
            drop(writeln!(stderr(), "{}", fedra_coordinator::JobError::from(error)));
            1
        }
    }
}

async fn is_serving(Arguments { socket, settings }: &Arguments) -> Result<bool> {
    let channel = match socket {
        Some(socket) => {
            let path = socket.clone();
            let connect = tower::service_fn(move |_| {
                let path = path.clone();
                async { UnixStream::connect(path).await.map(TokioIo::new) }
            });
            let channel = Endpoint::from_static("http://localhost").connect_with_connector(connect).await;
            channel
                .map_err(|cause| unavailable(format!("cannot connect to {socket:?}: {}", proto::root_cause(&cause))))?
        }
        None => settings.connect().await?.channel,
    };
    let answer = HealthClient::new(channel).check(HealthCheckRequest::default()).await;
    Ok(answer.map_err(|status| unavailable(proto::reason(&status)))?.get_ref().status() == ServingStatus::Serving)
}
