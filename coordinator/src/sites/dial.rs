//! Reaches a site: TCP, then TLS, then HTTP/2.

use std::io;

use fedra_common::{Error, Result};
use fedra_identity::{Expected, Fault, Named, Peer, Role};
use fedra_proto as proto;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tonic::transport::{Channel, Endpoint};

use super::federation::host;
use super::link::{root_cause, unavailable};
use super::{Member, Security};

pub struct Dialled {
    pub channel: Channel,
    pub peer: Option<Peer>,
    pub fault: Fault,
}

pub async fn dial(member: &Member, security: &Security) -> Result<Dialled> {
    let address = &member.address;
    let (host, endpoint) = host(address)
        .zip(Endpoint::from_shared(format!("http://{address}")).ok())
        .ok_or_else(|| Error::invalid("this is neither HOST:PORT nor the name of a site in the federation"))?;
    let credentials = match security {
        Security::Unset => return Err(Security::unset()),
        Security::PlainText => None,
        Security::Tls(credentials) => Some(credentials),
    };

    let socket = TcpStream::connect(address).await.and_then(|socket| socket.set_nodelay(true).map(|()| socket));
    let socket = socket.map_err(|cause| member.unreachable(unavailable(cause.to_string())))?;
    let named = member.certified_name.clone().map_or_else(|| Named::Host(host.into()), Named::Member);
    let connection = fedra_identity::dial(socket, credentials, &Expected { roles: &[Role::Site], named }).await?;
    let (peer, fault) = (connection.peer().cloned(), connection.fault());

    // A channel would dial again by itself, but a session belongs to the connection that was verified.
    let mut unused = Some(TokioIo::new(connection));
    let once = tower::service_fn(move |_| std::future::ready(unused.take().ok_or(io::Error::other("it hung up"))));
    let endpoint = endpoint
        .initial_stream_window_size(proto::STREAM_WINDOW_BYTES)
        .initial_connection_window_size(proto::CONNECTION_WINDOW_BYTES)
        .max_frame_size(proto::MAX_FRAME_BYTES)
        .http2_keep_alive_interval(proto::PING_INTERVAL)
        .keep_alive_timeout(proto::PING_TIMEOUT)
        .keep_alive_while_idle(true);
    let channel = endpoint.connect_with_connector(once).await;
    let channel = channel.map_err(|cause| member.unreachable(unavailable(root_cause(&cause))))?;
    Ok(Dialled { channel, peer, fault })
}

impl Member {
    pub(super) fn unreachable(&self, error: Error) -> Error {
        error.with_help(format!(
            "check that `fedra worker` runs at {}, and that this machine can reach it",
            self.address
        ))
    }
}
