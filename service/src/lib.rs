//! The job service. The [`daemon`] runs the jobs that analysts submit, and the [`client`] is their end of `jobs.proto`.
//! Neither prints anything: the daemon logs, and the client returns the plain data of [`view`].

pub mod client;
pub mod daemon;
mod report;
pub mod view;
mod wire;

use fedra_common::{Error, ErrorKind};

pub use self::report::ErrorReport;

/// The exit status of a cancelled job, which is what a shell reports after Ctrl-C.
pub const CANCELLED_STATUS: u8 = 130;

/// A wrong call or configuration.
fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, message)
}
