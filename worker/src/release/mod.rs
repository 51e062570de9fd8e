//! Decides what leaves the site.

pub mod delegated;
pub mod flags;
pub mod guard;
pub mod provenance;
pub mod reply;
pub mod secret;
pub mod strings;
