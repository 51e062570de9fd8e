//! What the job commands print, as text or as JSON lines.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};
use std::path::PathBuf;

use fedra_common::table::{self, Table};
use fedra_common::{Error, Result};
use fedra_service::view::{JobView, Output, state_name};
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::events;

#[derive(Clone, Copy)]
pub struct Printer {
    pub json: bool,
}

impl Printer {
    /// Announces a job that the command goes on to follow.
    pub fn submitted(self, job: &JobView) -> Result<()> {
        if self.json {
            return print_line(describe("job", job));
        }
        log(format_args!("job {}", job.id));
        Ok(())
    }

    /// Announces a job that the command leaves running.
    pub fn detached(self, job: &JobView) -> Result<()> {
        if self.json {
            return print_line(describe("job", job));
        }
        if let Some(wait) = &job.waits_for {
            log(format_args!("notice: the job is queued, and waits for {wait}"));
        }
        print_line(&job.id)
    }

    pub fn output(self, Output { is_log, text }: &Output) -> Result<()> {
        match (self.json, is_log) {
            (true, _) => print_line(events::text(*is_log, text)),
            (false, true) => {
                drop(stderr().write_all(text.as_bytes()));
                Ok(())
            }
            (false, false) => print(text),
        }
    }

    /// Says how a job ended, or that it has not.
    pub fn outcome(self, job: &JobView) -> Result<()> {
        match job.exit_status {
            _ if self.json => print_line(describe("job", job))?,
            Some(0) => {}
            Some(_) => log(job.error.as_deref().unwrap_or_default()),
            None => log(format_args!("job {} is {}", job.id, state_name(job.state))),
        }
        Ok(())
    }

    pub fn state(self, job: &JobView) -> Result<()> {
        if self.json {
            print_line(describe("job", job))
        } else {
            print_line(format_args!("job {}: {}", job.id, state_name(job.state)))
        }
    }

    pub fn deleted(self, job: &JobView) -> Result<()> {
        if self.json {
            print_line(describe("deleted", job))
        } else {
            print_line(format_args!("job {}: deleted", job.id))
        }
    }

    pub fn fetched(self, files: &[PathBuf]) -> Result<()> {
        for path in files.iter().map(|file| file.to_string_lossy()) {
            if self.json {
                print_line(json!({"event": "result", "path": path}))?;
            } else {
                print_line(path.escape_debug())?;
            }
        }
        Ok(())
    }

    pub fn jobs(self, jobs: &[JobView]) -> Result<()> {
        if self.json {
            return jobs.iter().try_for_each(|job| print_line(describe("job", job)));
        }
        let waits_for = if jobs.iter().all(|job| job.waits_for.is_none()) { "" } else { "waits for" };
        let mut table = Table::new(["job", "state", "exit", "submitted", "seconds", "stored", "script", waits_for]);
        let now = OffsetDateTime::now_utc().unix_timestamp();
        for job in jobs {
            let shown = |number: Option<i64>| number.map(|number| number.to_string()).unwrap_or_default();
            table.push([
                job.id.clone(),
                state_name(job.state).into(),
                shown(job.exit_status.map(i64::from)),
                date(job.submitted).unwrap_or_default(),
                shown(job.started.map(|started| job.ended.unwrap_or(now).saturating_sub(started).max(0))),
                table::bytes(job.stored_bytes as f64),
                job.script.escape_debug().to_string(),
                job.waits_for.clone().unwrap_or_default(),
            ]);
        }
        print(&table.to_string())
    }
}

/// The object that `docs/reference/command-line.md` describes.
fn describe(event: &str, job: &JobView) -> Value {
    json!({
        "event": event,
        "id": job.id,
        "analyst": job.analyst,
        "script": job.script,
        "state": state_name(job.state),
        "waits_for": job.waits_for,
        "submitted": date(job.submitted),
        "started": job.started.and_then(date),
        "ended": job.ended.and_then(date),
        "exit_status": job.exit_status,
        "error": job.error,
        "failure": job.failure,
        "stats": job.stats,
        "stored_bytes": job.stored_bytes,
    })
}

fn date(seconds: i64) -> Option<String> {
    OffsetDateTime::from_unix_timestamp(seconds).ok()?.format(&Rfc3339).ok()
}

fn print(text: &str) -> Result<()> {
    let mut out = stdout().lock();
    let printed = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    printed.map_err(|cause| Error::invalid(format!("cannot print: {cause}")))
}

fn print_line(line: impl Display) -> Result<()> {
    print(&format!("{line}\n"))
}

/// Writes a line to standard error. A log that cannot be written stops nothing.
fn log(line: impl Display) {
    drop(writeln!(stderr(), "{line}"));
}
