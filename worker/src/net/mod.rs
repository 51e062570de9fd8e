//! The streams to coordinators, whether the site listens or dials out.

pub mod greeting;
pub mod join;
pub mod leases;
pub mod server;
pub mod stream;
