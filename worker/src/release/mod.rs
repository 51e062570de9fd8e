//! Decides what leaves the site.

pub mod flags;
pub mod guard;
pub mod provenance;
pub mod reply;
pub mod secret;
pub mod strings;
