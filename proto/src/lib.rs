//! The code generated from the `.proto` files, and the transport settings that both ends share.
#![allow(
    clippy::large_enum_variant,
    reason = "`JobEvent` carries a whole `Job` once in a stream, so a box would save nothing"
)]

mod study;

use std::time::Duration;

use tonic::transport::{Endpoint, Server};

tonic::include_proto!("fedra.v1");

/// A client of Spark Connect.
pub mod spark {
    tonic::include_proto!("spark.connect");
}

/// The file format of exported models.
pub mod onnx {
    tonic::include_proto!("onnx");
}

pub const PROTOCOL_VERSION: u32 = 2;

/// Matrices travel in chunks of this size, so their size has no limit of its own.
pub const CHUNK_BYTES: usize = 1 << 20;

/// Room for a chunk and the largest graph.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// HTTP/2's default windows would hold a link with a 20 ms round trip to a tenth of its speed.
pub const STREAM_WINDOW_BYTES: u32 = 16 << 20;
pub const CONNECTION_WINDOW_BYTES: u32 = 32 << 20;
pub const MAX_FRAME_BYTES: u32 = 1 << 20;

/// Pings tell a busy peer from a dead one, which nothing else on an open stream would.
pub const PING_INTERVAL: Duration = Duration::from_secs(10);
pub const PING_TIMEOUT: Duration = Duration::from_secs(20);

/// The time for connecting, the TLS handshake, and Hello with its answer.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The time for sending a study with its input files.
pub const STUDY_TIMEOUT: Duration = Duration::from_secs(600);

/// The metadata key of `Switchboard.Answer`.
pub const TICKET_KEY: &str = "fedra-ticket";

/// The metadata key by which an analyst says who calls, in plain text.
pub const ANALYST_KEY: &str = "fedra-analyst";

/// tonic sets no limit of its own.
const MAX_STREAMS_PER_CONNECTION: u32 = 256;

/// A server with these settings.
pub fn server() -> Server {
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES)
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
}

/// A client with these settings, if `address` is `HOST:PORT` or `[IPV6]:PORT`.
pub fn endpoint(address: &str) -> Option<Endpoint> {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).ok()?;
    let (host, port) = (endpoint.uri().host()?, endpoint.uri().port()?);
    let is_valid = !host.is_empty() && address == format!("{host}:{}", port.as_str());
    is_valid.then(|| {
        endpoint
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(MAX_FRAME_BYTES)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
    })
}

/// The outer layers of a transport's error only say "transport error".
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// What the other end said, or what broke the transport.
pub fn reason(status: &tonic::Status) -> String {
    let reason = std::error::Error::source(status).map_or_else(|| status.message().into(), root_cause);
    // rustls adds a link for programmers.
    reason.split(": https://").next().unwrap_or_default().into()
}
