//! The daemon beside a site's data. It opens the files that its steward names, runs UDFs on them for many jobs at once,
//! and decides what leaves. It never parses or runs script text, and trusts nothing that a coordinator says about a
//! value.
//!
//! A process uses this crate in one of three ways: as the [`daemon`], as the site's [`steward`], or to [`simulate`]
//! sites. [`init`] drafts a site's configuration from its files, and [`synthetic`] makes up sites from their
//! dictionaries. The daemon serves the steward's page from [`console`].

mod access;
pub mod approval;
pub mod audit;
mod cohort;
mod column_name;
pub mod config;
pub mod console;
pub mod daemon;
mod data;
pub mod init;
mod metrics;
mod net;
mod release;
mod session;
pub mod simulate;
mod stand_in;
mod state;
pub mod steward;
pub mod synthetic;

use fedra_common::{Error, ErrorKind};

pub use data::inspect::{Finding, Severity};
pub use data::spark;

/// An error in the command line or the configuration.
fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, message)
}
