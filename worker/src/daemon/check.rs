//! Finds what is wrong with a site's data and settings: on request, at the start, and after each reload.

use std::io;
use std::path::Path;

use fedra_common::Result;
use fedra_identity::Role;

use super::{BudgetDefaults, Options, cohort_credentials, credentials};
use crate::config::Config;
use crate::{Finding, Severity, usage};

/// How much of a folder is checked at start-up. Nobody has chosen its files, and a job may use few of them.
const FOLDER_CHECK_BYTES: u64 = 16 << 20;

/// What `fedra worker --check` found. The check stops at the first faulty setting, so the later fields may be None.
pub struct CheckReport {
    pub findings: Vec<Finding>,
    pub certificate_warning: Option<String>,
    /// Who may connect, and what may leave.
    pub access: Option<String>,
    /// An error unless the worker could serve all of its data sets.
    pub verdict: Result<()>,
}

/// Reads every data set and the certificates. It leaves the address and the audit log alone, so it can run beside the
/// worker itself.
pub fn check(config: &Config, options: &Options) -> Result<CheckReport> {
    BudgetDefaults::new(options).apply(config);
    let findings = config.inspect(u64::MAX)?;
    let mut report = CheckReport { findings, certificate_warning: None, access: None, verdict: Ok(()) };
    report.verdict = check_settings(config, options, &mut report);
    Ok(report)
}

fn check_settings(config: &Config, options: &Options, report: &mut CheckReport) -> Result<()> {
    let (has_file, insecure) = (config.origin.is_some(), options.insecure);
    // A draft says nothing yet of how it is reached, and its data sets can be checked all the same.
    let has_address =
        [&config.listen, &config.connect, &options.listen, &options.connect].iter().any(|it| it.is_some());
    let is_draft = has_file && !insecure && !has_address && config.tls.is_none();
    if has_file
        && !is_draft
        && let Some(credentials) = credentials(config, insecure)?
    {
        credentials.check(Role::Site)?;
        report.certificate_warning = credentials.warning(Role::Site);
    }
    if !is_draft {
        cohort_credentials(config, None)?;
    }
    check_outputs(config)?;
    report.access = Some(if is_draft {
        "Nobody can get anything yet: to serve, the file needs `listen` or `connect`, `allow` and `[tls]`.".into()
    } else {
        config.access_summary(has_file && !insecure)
    });
    match report.findings.iter().filter(|finding| finding.severity == Severity::Fault).count() {
        0 if report.findings.is_empty() => Err(usage("the site has no data sets")),
        0 => Ok(()),
        faults => Err(usage(format!("{faults} of the data sets cannot be read"))),
    }
}

/// Checks the data sets of a running worker, and logs the findings. It never fails, since one unreadable file is no
/// reason to withhold the other data sets.
pub(super) fn log_findings(config: &Config, has_certificates: bool) {
    tracing::info!("{}", config.access_summary(has_certificates));
    if let Err(error) = check_outputs(config) {
        tracing::warn!(help = error.help, "{error}");
    }
    let max_bytes = if config.origin.is_some() { u64::MAX } else { FOLDER_CHECK_BYTES };
    let findings = config.inspect(max_bytes).inspect_err(|error| tracing::error!("{error}"));
    for Finding { data_set, severity, text } in findings.unwrap_or_default() {
        match severity {
            Severity::Fact => tracing::info!("{}: {text}", data_set.escape_debug()),
            Severity::Warning | Severity::Fault => tracing::warn!("{}: {text}", data_set.escape_debug()),
        }
    }
}

/// Fails if a job could not store a file in some data set's `output`.
fn check_outputs(config: &Config) -> Result<()> {
    for (name, data_set) in config.data_sets() {
        let Some(folder) = &data_set.output else { continue };
        try_writing(folder).map_err(|cause| {
            usage(format!("data set {name:?}: cannot write in its `output` {folder:?}: {}", cause.kind()))
                .with_help("name a folder that the worker's user can write in, or can create")
        })?;
    }
    Ok(())
}

/// Tests that `folder` can be written. The worker creates missing folders, so this tries its nearest existing ancestor.
fn try_writing(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let existing = folder.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(&folder);
    tempfile::tempdir_in(existing)?.close()
}
