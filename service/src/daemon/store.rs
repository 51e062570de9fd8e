//! The state folder: jobs and their output in `jobs.sqlite`, and each job's files under `jobs/ID`.
//!
//! A change is on the disk when its method returns, and a job's files are there before the row that counts on them.
//! Only the output of a running job may lag behind.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use fedra_coordinator::folder::{files_in, remove_unfinished};
use fedra_disk::durable;
use fedra_proto::job::State;
use fedra_proto::{self as proto, Job, JobFailure, Submission};
use prost::Message;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::outcome::JobOutcome;
use crate::view::Output;

const VERSION: u32 = 1;

const JOBS_PER_PAGE: u32 = 500;

/// The pieces of output that are read at once. With the size of a piece, it bounds what a follower holds in memory.
const PIECES_PER_PAGE: u32 = 16;

/// What a job counts for even if it has no output, so that the limit on bytes also bounds the number of jobs.
const JOB_BYTES: usize = 16 << 10;

const COLUMNS: &str = "id, analyst, script, state, submitted, started, ended, exit_status, stored_bytes";

pub type StoreResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// What a supervisor needs to know of a job that has not started.
pub struct QueuedJob {
    pub id: String,
    pub analyst: String,
    /// Identifies the analyst's certificate. It is empty in plain text.
    pub certificate: Vec<u8>,
    pub is_attended: bool,
    pub awaits_approval: bool,
}

pub struct Store {
    database: Mutex<Connection>,
    jobs: PathBuf,
    /// The certificates whose jobs [`Store::adopt_jobs_of`] has already updated since the start.
    seen_certificates: Mutex<HashSet<Vec<u8>>>,
    /// The lock on the state folder, which keeps a second coordinator out.
    _lock: File,
}

impl Store {
    /// Opens or creates the folder, and interrupts the jobs that were running when the last coordinator stopped.
    pub fn open(folder: &Path) -> StoreResult<Self> {
        let jobs = folder.join("jobs");
        durable::create_folder_with_mode(&jobs, 0o700)?;
        let lock = File::create(folder.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err("another coordinator is using it".into()),
            locked => locked?,
        }
        let path = folder.join("jobs.sqlite");
        // The folder may have been there, open to others. SQLite gives its other files the same mode.
        File::options().append(true).create(true).mode(0o600).open(&path)?;
        let database = Connection::open(path)?;
        match database.pragma_query_value(None, "user_version", |row| row.get(0))? {
            // With a new database, every job's folder would be taken for a broken upload and removed.
            0 if fs::read_dir(&jobs)?.next().is_some() => {
                return Err("it has files under `jobs` but no database".into());
            }
            0 => database.execute_batch(&format!(
                "PRAGMA auto_vacuum = FULL; BEGIN; {} PRAGMA user_version = {VERSION}; COMMIT",
                include_str!("schema.sql")
            ))?,
            VERSION => {}
            other => return Err(format!("it is of version {other}, and this fedra knows version {VERSION}").into()),
        }
        database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
        database.execute_batch(include_str!("failures.sql"))?;
        durable::sync_folder(folder)?;

        let store = Self { database: Mutex::new(database), jobs, seen_certificates: Mutex::default(), _lock: lock };
        for id in store.ids("state = 'STATE_RUNNING'", [])? {
            store.end(&id, &JobOutcome::interrupted())?;
        }
        store.remove_orphaned_files()?;
        Ok(store)
    }

    /// Removes the folders of uploads that did not become jobs.
    fn remove_orphaned_files(&self) -> StoreResult<()> {
        for entry in fs::read_dir(&self.jobs)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if is_id(&name) && self.ids("id = ?", [&name])?.is_empty() {
                self.remove_files(&name)?;
            }
        }
        Ok(())
    }

    fn database(&self) -> MutexGuard<'_, Connection> {
        self.database.lock().expect("never poisoned")
    }

    fn ids(&self, condition: &str, values: impl rusqlite::Params) -> StoreResult<Vec<String>> {
        let database = self.database();
        let mut query = database.prepare_cached(&format!("SELECT id FROM jobs WHERE {condition} ORDER BY number"))?;
        Ok(query.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn inputs(&self, id: &str) -> PathBuf {
        self.jobs.join(id).join("inputs")
    }

    pub fn results(&self, id: &str) -> PathBuf {
        self.jobs.join(id).join("results")
    }

    pub fn result_files(&self, id: &str) -> io::Result<Vec<(PathBuf, u64)>> {
        let results = self.results(id);
        if results.exists() { files_in(&results) } else { Ok(Vec::new()) }
    }

    pub fn remove_files(&self, id: &str) -> io::Result<()> {
        remove_folder(&self.jobs.join(id))
    }

    /// Puts the jobs that a certificate has submitted under its holder's name. The first release stored that
    /// certificate's id alone, and knew every analyst by the first common name, which several may share.
    pub fn adopt_jobs_of(&self, analyst: &str, certificate: &[u8]) -> StoreResult<()> {
        let mut seen_certificates = self.seen_certificates.lock().expect("never poisoned");
        if !seen_certificates.contains(certificate) {
            let update = "UPDATE OR IGNORE jobs SET analyst = ?1 WHERE certificate = ?2 AND analyst != ?1";
            self.database().execute(update, params![analyst, certificate])?;
            seen_certificates.insert(certificate.into());
        }
        Ok(())
    }

    /// Adds a job, whose inputs' contents must have been synced. Returns false, and adds nothing, if the analyst has
    /// used the submission's key before.
    pub fn add(&self, job: &QueuedJob, script: &str, submission: &Submission) -> StoreResult<bool> {
        let QueuedJob { id, analyst, certificate, is_attended, .. } = job;
        let (key, message) = (Some(&submission.key).filter(|key| !key.is_empty()), submission.encode_to_vec());
        let files = self.jobs.join(id);
        if files.try_exists()? {
            durable::sync_tree(&files)?;
        }
        let mut database = self.database();
        let change = database.transaction()?;
        let added = change.execute(
            "INSERT INTO jobs (id, analyst, key, script, stored_bytes, is_attended, certificate)
             VALUES (?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT (analyst, key) DO NOTHING",
            params![id, analyst, key, script, JOB_BYTES + message.len(), is_attended, certificate],
        )?;
        if added == 1 {
            change.execute("INSERT INTO submissions VALUES (?, ?)", params![id, message])?;
        }
        change.commit()?;
        Ok(added == 1)
    }

    /// The jobs that have not started, the oldest first.
    pub fn queued(&self) -> StoreResult<Vec<QueuedJob>> {
        let database = self.database();
        let mut query = database.prepare(
            "SELECT id, analyst, certificate, is_attended, message FROM jobs JOIN submissions ON job = id
             WHERE state = 'STATE_QUEUED' ORDER BY number",
        )?;
        let job = |row: &Row| {
            let (id, analyst, certificate, is_attended, message) = <(_, _, _, _, Vec<u8>)>::try_from(row)?;
            let awaits_approval = Submission::decode(&message[..]).is_ok_and(|submission| submission.wait);
            Ok(QueuedJob { id, analyst, certificate, is_attended, awaits_approval })
        };
        Ok(query.query_map([], job)?.collect::<Result<_, _>>()?)
    }

    pub fn start(&self, id: &str) -> StoreResult<()> {
        self.database().execute("UPDATE jobs SET state = 'STATE_RUNNING', started = unixepoch() WHERE id = ?", [id])?;
        Ok(())
    }

    /// The job's Submission, as protobuf.
    pub fn submission(&self, id: &str) -> StoreResult<Vec<u8>> {
        Ok(self.database().query_row("SELECT message FROM submissions WHERE job = ?", [id], |it| it.get(0))?)
    }

    /// Adds pieces to a job's output, and numbers them.
    pub fn append(&self, id: &str, pieces: &[Output]) -> StoreResult<()> {
        let mut database = self.database();
        // Output comes many times a second, and waiting for the disk would hold up every other job. The sync at the
        // job's end covers it.
        database.pragma_update(None, "synchronous", "NORMAL")?;
        let appended = insert_output(&mut database, id, pieces);
        database.pragma_update(None, "synchronous", "FULL")?;
        Ok(appended?)
    }

    /// Records a job's outcome, and removes its inputs and its unfinished results.
    pub fn end(&self, id: &str, outcome: &JobOutcome) -> StoreResult<()> {
        remove_folder(&self.inputs(id))?;
        if self.results(id).exists() {
            remove_unfinished(&self.results(id))?;
        }
        let results: u64 = self.result_files(id)?.iter().map(|(_, bytes)| bytes).sum();
        let error = outcome.error().map_or("", |report| &report.rendered);
        let stats = outcome.stats().map(serde_json::to_string_pretty).transpose()?.unwrap_or_default();
        let failure = outcome.error().map(|report| JobFailure::from(report.failure.clone()).encode_to_vec());
        let added_bytes = results + (error.len() + failure.as_ref().map_or(0, Vec::len)) as u64;
        let mut database = self.database();
        let change = database.transaction()?;
        change.execute(
            "UPDATE jobs SET state = ?, ended = unixepoch(), exit_status = ?, error = ?, stats = ?,
                stored_bytes = stored_bytes + ? WHERE id = ?",
            params![outcome.state().as_str_name(), outcome.exit_status(), error, stats, added_bytes, id],
        )?;
        if let Some(message) = failure {
            change
                .execute("INSERT OR REPLACE INTO failures SELECT id, ? FROM jobs WHERE id = ?", params![message, id])?;
        }
        Ok(change.commit()?)
    }

    pub fn job(&self, analyst: &str, id: &str) -> StoreResult<Option<Job>> {
        self.find("id", analyst, id)
    }

    pub fn job_with_key(&self, analyst: &str, key: &str) -> StoreResult<Option<Job>> {
        self.find("key", analyst, key)
    }

    fn find(&self, column: &'static str, analyst: &str, value: &str) -> StoreResult<Option<Job>> {
        let query = format!(
            "SELECT {COLUMNS}, error, stats, failures.message FROM jobs LEFT JOIN failures ON job = id
             WHERE analyst = ? AND {column} = ?"
        );
        Ok(self.database().prepare_cached(&query)?.query_row([analyst, value], job_from_row).optional()?)
    }

    /// One page of an analyst's jobs, the newest first, from the one that was submitted before the job `before`.
    pub fn page(&self, analyst: &str, before: &str) -> StoreResult<Vec<Job>> {
        let database = self.database();
        let mut query = database.prepare_cached(&page_query())?;
        Ok(query.query_map([analyst, before], job_from_row)?.collect::<Result<_, _>>()?)
    }

    /// One page of a job's output, from the piece after number `after`.
    pub fn output(&self, id: &str, after: u64) -> StoreResult<Vec<proto::Output>> {
        let database = self.database();
        let mut query = database.prepare_cached(
            "SELECT number, is_log, text FROM output WHERE job = ? AND number > ? ORDER BY number LIMIT ?",
        )?;
        let piece = |row: &Row| Ok(proto::Output { number: row.get(0)?, is_log: row.get(1)?, text: row.get(2)? });
        let after = i64::try_from(after).unwrap_or(i64::MAX);
        Ok(query.query_map(params![id, after, PIECES_PER_PAGE], piece)?.collect::<Result<_, _>>()?)
    }

    pub fn stored_bytes(&self, analyst: &str) -> StoreResult<u64> {
        let query = "SELECT coalesce(sum(stored_bytes), 0) FROM jobs WHERE analyst = ?";
        Ok(self.database().query_row(query, [analyst], |row| row.get(0))?)
    }

    /// Deletes the row before the files, so that a job is never seen with only some of its results.
    pub fn delete(&self, id: &str) -> StoreResult<()> {
        self.database().execute("DELETE FROM jobs WHERE id = ?", [id])?;
        Ok(self.remove_files(id)?)
    }

    pub fn delete_older_than(&self, days: u32) -> StoreResult<()> {
        for id in self.ids("ended < unixepoch() - 86400 * ?", [days])? {
            self.delete(&id)?;
        }
        Ok(())
    }
}

/// The query for one page of jobs. It scans the table from where the last page ended, since with the index on analysts
/// each page would sort all of the analyst's jobs again.
fn page_query() -> String {
    format!(
        "SELECT {COLUMNS}, substr(error, 1, 500), '', NULL FROM jobs NOT INDEXED
         WHERE analyst = ?1 AND number < iif(?2 = '', {}, (SELECT number FROM jobs WHERE analyst = ?1 AND id = ?2))
         ORDER BY number DESC LIMIT {JOBS_PER_PAGE}",
        i64::MAX
    )
}

fn insert_output(database: &mut Connection, id: &str, pieces: &[Output]) -> rusqlite::Result<()> {
    let change = database.transaction()?;
    for Output { is_log, text } in pieces {
        let insert = "INSERT INTO output SELECT ?1, coalesce(max(number), 0) + 1, ?2, ?3 FROM output WHERE job = ?1";
        change.prepare_cached(insert)?.execute(params![id, is_log, text])?;
    }
    let bytes: usize = pieces.iter().map(|piece| piece.text.len()).sum();
    change.execute("UPDATE jobs SET stored_bytes = stored_bytes + ? WHERE id = ?", params![bytes, id])?;
    change.commit()
}

pub fn new_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

fn is_id(name: &str) -> bool {
    name.len() == 16 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn remove_folder(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}

/// Reads a row of [`COLUMNS`], the error, the statistics and the failure.
fn job_from_row(row: &Row) -> rusqlite::Result<Job> {
    let (id, analyst, script, state, submitted, started, ended, exit_status, stored_bytes, error, stats_json, failure) =
        <(_, _, _, String, _, _, _, _, _, _, _, Option<Vec<u8>>)>::try_from(row)?;
    Ok(Job {
        id,
        analyst,
        script,
        state: State::from_str_name(&state).unwrap_or(State::Failed).into(),
        submitted,
        started,
        ended,
        exit_status,
        error,
        stats_json,
        stored_bytes,
        failure: failure.and_then(|message| JobFailure::decode(&message[..]).ok()),
        waits_for: String::new(),
        wait: None,
    })
}

#[cfg(test)]
mod tests {
    use rusqlite::StatementStatus;

    use super::*;

    /// SQLite's steps for listing that many jobs of one analyst, which lie among as many of another.
    fn steps_to_list(count: usize) -> i32 {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let fill = "WITH RECURSIVE each(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each WHERE n < ?)
                    INSERT INTO jobs (id, analyst, key, script, stored_bytes, is_attended)
                    SELECT n, iif(n % 2, 'bob', 'ada'), random(), '', 0, 0 FROM each";
        store.database().execute(fill, [2 * count]).unwrap();
        let mut ids: Vec<String> = Vec::new();
        while let page @ [_, ..] = &store.page("ada", ids.last().map_or("", String::as_str)).unwrap()[..] {
            ids.extend(page.iter().map(|job| job.id.clone()));
        }
        assert_eq!(ids, Vec::from_iter((1..=count).rev().map(|job| (2 * job).to_string())));
        store.database().prepare_cached(&page_query()).unwrap().get_status(StatementStatus::VmStep)
    }

    #[test]
    fn listing_jobs_takes_linear_work() {
        let (few, many) = (steps_to_list(1_000), steps_to_list(8_000));
        assert!(few > 1_000 && many < 9 * few, "{few} and {many} steps");
    }
}
