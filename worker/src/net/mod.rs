//! The streams to coordinators. The `server` accepts them, or `join` dials out for them. Each begins with a
//! `handshake`, and its `stream` then carries requests to a session, which `leases` keeps alive across a broken stream.

mod handshake;
pub mod join;
pub mod leases;
pub mod server;
mod stream;
