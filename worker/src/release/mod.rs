//! Decides what leaves the site.

pub mod flags;
pub mod guard;
pub mod held;
pub mod provenance;
pub mod secret;
