//! The code generated from the `.proto` files, and the transport settings that both ends share.

use std::time::Duration;

tonic::include_proto!("fedra.v1");

pub const PROTOCOL_VERSION: u32 = 1;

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

/// For connecting, the TLS handshake and the greeting.
pub const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
