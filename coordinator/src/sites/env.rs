//! What the sessions need to know of the job that they serve.

use fedra_proto::{Hello, PROTOCOL_VERSION};

use super::Federation;
use super::study::Study;
use crate::cancel::Cancel;
use crate::folder::Folder;
use crate::log::Log;
use crate::progress::Progress;

/// The job and the analyst that a site logs a session under.
#[derive(Clone, Copy)]
pub struct JobIdentity<'a> {
    pub id: &'a str,
    pub analyst: &'a str,
}

#[derive(Clone, Copy)]
pub struct JobEnv<'a> {
    pub identity: JobIdentity<'a>,
    pub federation: &'a Federation,
    /// Where the study's input files are.
    pub folder: &'a Folder,
    pub cancel: &'a Cancel,
    pub progress: Option<&'a Progress>,
    pub log: &'a Log<'a>,
}

impl JobIdentity<'_> {
    /// The message that opens a session with `site`.
    pub(super) fn hello(self, site: &str, study: &Study) -> Hello {
        let (job, analyst, script_hash) = (self.id.into(), self.analyst.into(), study.hash.clone());
        Hello { protocol_version: PROTOCOL_VERSION, job, analyst, script_hash, site: site.into(), ..Hello::default() }
    }
}

/// The user of this process, who is the analyst of a job that it runs itself.
pub fn local_user() -> String {
    std::env::var("USER").unwrap_or_default()
}
