//! What the job commands print, as text or as JSON lines.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};
use std::path::Path;

use fedra_common::table::{self, Table};
use fedra_common::{Error, Result};
use fedra_proto::{Job, Output};
use fedra_service::daemon::state_name;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

#[derive(Clone, Copy)]
pub struct Report {
    pub json: bool,
}

impl Report {
    pub fn submitted(self, job: &Job, is_detached: bool) -> Result<()> {
        match (self.json, is_detached) {
            (true, _) => print_line(describe("job", job)),
            (false, true) if job.waits_for.is_empty() => print_line(&job.id),
            (false, true) => {
                note(format_args!("notice: the job is queued, and waits for {}", job.waits_for))?;
                print_line(&job.id)
            }
            (false, false) => note(format_args!("job {}", job.id)),
        }
    }

    pub fn output(self, Output { is_log, text, .. }: &Output) -> Result<()> {
        match (self.json, is_log) {
            (true, _) => print_line(json!({"event": if *is_log { "log" } else { "output" }, "text": text})),
            (false, true) => {
                drop(stderr().write_all(text.as_bytes()));
                Ok(())
            }
            (false, false) => print(text),
        }
    }

    /// Gives the job's exit status.
    pub fn outcome(self, job: &Job) -> Result<u8> {
        match job.exit_status {
            _ if self.json => print_line(describe("job", job))?,
            Some(0) => {}
            Some(_) => note(&job.error)?,
            None => note(format_args!("job {} is {}", job.id, state_name(job.state())))?,
        }
        Ok(job.exit_status.map_or(0, |status| status.try_into().unwrap_or(u8::MAX)))
    }

    pub fn state(self, job: &Job) -> Result<()> {
        if self.json {
            print_line(describe("job", job))
        } else {
            print_line(format_args!("job {}: {}", job.id, state_name(job.state())))
        }
    }

    pub fn deleted(self, job: &Job) -> Result<()> {
        if self.json {
            print_line(describe("deleted", job))
        } else {
            print_line(format_args!("job {}: deleted", job.id))
        }
    }

    /// Where a script's output is shown, standard output is the script's alone.
    pub fn fetched(self, file: &Path, is_wanted_as_text: bool) -> Result<()> {
        match (self.json, file.to_string_lossy()) {
            (true, path) => print_line(json!({"event": "result", "path": path})),
            (false, path) if is_wanted_as_text => print_line(path.escape_debug()),
            _ => Ok(()),
        }
    }

    pub fn jobs(self, jobs: &[Job]) -> Result<()> {
        if self.json {
            return jobs.iter().try_for_each(|job| print_line(describe("job", job)));
        }
        let waits_for = if jobs.iter().all(|job| job.waits_for.is_empty()) { "" } else { "waits for" };
        let mut table = Table::new(["job", "state", "exit", "submitted", "seconds", "stored", "script", waits_for]);
        let now = OffsetDateTime::now_utc().unix_timestamp();
        for job in jobs {
            let shown = |number: Option<i64>| number.map(|number| number.to_string()).unwrap_or_default();
            table.push([
                job.id.clone(),
                state_name(job.state()).into(),
                shown(job.exit_status.map(i64::from)),
                date(job.submitted).unwrap_or_default(),
                shown(job.started.map(|started| job.ended.unwrap_or(now).saturating_sub(started).max(0))),
                table::bytes(job.stored_bytes as f64),
                job.script.escape_debug().to_string(),
                job.waits_for.clone(),
            ]);
        }
        print(&table.to_string())
    }
}

fn describe(event: &str, job: &Job) -> Value {
    json!({
        "event": event,
        "id": job.id,
        "analyst": job.analyst,
        "script": job.script,
        "state": state_name(job.state()),
        "waits_for": Some(&job.waits_for).filter(|what| !what.is_empty()),
        "submitted": date(job.submitted),
        "started": job.started.and_then(date),
        "ended": job.ended.and_then(date),
        "exit_status": job.exit_status,
        "error": Some(&job.error).filter(|error| !error.is_empty()),
        "stats": serde_json::from_str::<Value>(&job.stats_json).ok(),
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

/// A log that cannot be written stops nothing.
fn note(line: impl Display) -> Result<()> {
    drop(writeln!(stderr(), "{line}"));
    Ok(())
}
