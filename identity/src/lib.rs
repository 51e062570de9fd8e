//! Certificates and mutual TLS. Internal to fedra: no stable interface.
//!
//! Nothing here knows which role listens. Any member can [`dial`] or [`accept`] over any byte stream, states its
//! [`ExpectedPeer`], and gets a [`Connection`] with the verified [`Peer`] or an error with the cause and the remedy.

mod authority;
mod bundle;
mod certificate;
mod connection;
mod credentials;
mod defects;
mod errors;
mod handshake;
mod listen;
mod pem;
mod registry;
mod revocation_list;
mod revocations;
mod signing;
mod subject;
mod trust_store;
mod verify;

use fedra_common::{Error, ErrorKind};

pub use authority::{Authority, CertificateSpec, new_key};
pub use bundle::Bundle;
pub use certificate::{Certificate, Peer, Role, date};
pub use connection::{CloseReason, Connection};
pub use credentials::{Credentials, TlsFiles};
pub use handshake::{accept, dial};
pub use listen::incoming;
pub use registry::{Issued, KeySource, Registry};
pub use signing::{Signed, is_fingerprint};
pub use verify::{ExpectedName, ExpectedPeer};

/// An error in the command line or a configuration file.
fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, message)
}
