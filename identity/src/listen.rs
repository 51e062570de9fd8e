//! Turns a listening socket into the connections that pass their handshakes.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_stream::Stream;
use tokio_stream::wrappers::ReceiverStream;

use crate::{Connection, Credentials, ExpectedPeer, accept};

/// The most handshakes in progress. Past it the oldest is dropped, so that silent callers neither use up the open files
/// nor keep others out.
const MAX_HANDSHAKES: usize = 512;

/// The pause after a failure to accept, as when the process has no file descriptor to spare.
const RETRY_AFTER: Duration = Duration::from_millis(200);

/// The stream of connections that pass their handshakes. Handshakes run concurrently, and each refusal is logged.
/// Dropping the stream closes the socket.
pub fn incoming(
    listener: TcpListener,
    credentials: Option<Credentials>,
    expected: ExpectedPeer,
) -> impl Stream<Item = Result<Connection, Infallible>> {
    if let Some(credentials) = &credentials {
        credentials.log_warnings();
    }
    let (passed, connections) = mpsc::channel(1);
    tokio::spawn(async move {
        let mut handshakes = VecDeque::<JoinHandle<()>>::new();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = passed.closed() => return,
            };
            let (socket, from) = match accepted {
                Ok(accepted) => accepted,
                Err(cause) => {
                    tracing::warn!("cannot accept: {cause}");
                    tokio::time::sleep(RETRY_AFTER).await;
                    continue;
                }
            };
            let _ = socket.set_nodelay(true);
            handshakes.retain(|handshake| !handshake.is_finished());
            if handshakes.len() >= MAX_HANDSHAKES
                && let Some(oldest) = handshakes.pop_front()
            {
                oldest.abort();
            }
            let (credentials, expected, passed) = (credentials.clone(), expected.clone(), passed.clone());
            handshakes.push_back(tokio::spawn(async move {
                match accept(socket, credentials.as_ref(), &expected).await {
                    Ok(connection) => _ = passed.send(Ok(connection)).await,
                    Err(error) => tracing::warn!(help = error.help, "no connection with {from}: {error}"),
                }
            }));
        }
    });
    ReceiverStream::new(connections)
}
