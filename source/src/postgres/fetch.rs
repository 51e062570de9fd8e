//! Runs a query in a read-only transaction, and streams its rows into a snapshot.

use std::pin::pin;
use std::time::Duration;

use fedra_common::data::streamed::Storage;
use fedra_common::{Error, Result};
use futures_util::TryStreamExt;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, Type};
use tokio_postgres::{IsolationLevel, Transaction};

use super::Query;
use super::connect::{connect, in_words, unavailable};
use super::snapshot::{Snapshot, SnapshotBuilder};
use super::types::Kind;
use crate::columns;

/// How long after the server should have cancelled a query the client gives up on it.
const GRACE: Duration = Duration::from_secs(2);

const QUERY_FAILED: &str = "its query failed";
const TIMED_OUT: &str = "its query took longer than the site allows (`timeout_seconds`)";

impl Query {
    /// Runs the query and waits for all of its rows. If they are many, they go to `storage`.
    pub fn fetch(&self, storage: &dyn Storage) -> Result<Snapshot> {
        let cannot_start = |cause: std::io::Error| unavailable("it cannot start its query", cause.to_string());
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
            let snapshot = runtime.block_on(self.run(storage));
            // Dropping the runtime would wait for a look-up of the host's name that has timed out.
            runtime.shutdown_background();
            snapshot
        };
        // The caller may be on a runtime's thread, where no other runtime can run.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, run).map_err(cannot_start)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    async fn run(&self, storage: &dyn Storage) -> Result<Snapshot> {
        let (mut client, connection) = connect(self).await?;
        let read = async {
            let start = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).read_only(true);
            let transaction = start.start().await.map_err(failed)?;
            let limit = format!("SET LOCAL statement_timeout = {}", self.timeout.as_millis());
            transaction.batch_execute(&limit).await.map_err(failed)?;
            let snapshot = self.read_rows(&transaction, storage).await?;
            transaction.rollback().await.map_err(failed)?;
            Ok(snapshot)
        };
        let outcome = tokio::time::timeout(self.timeout + GRACE, read).await;
        let snapshot = outcome.unwrap_or_else(|_| Err(unavailable(TIMED_OUT, "the server has gone silent".into())))?;
        // This lets the client say goodbye, so that the server logs no broken connection.
        drop(client);
        drop(tokio::time::timeout(GRACE, connection).await);
        Ok(snapshot)
    }

    async fn read_rows(&self, transaction: &Transaction<'_>, storage: &dyn Storage) -> Result<Snapshot> {
        let sql = self.sql.trim_end_matches(|mark: char| mark == ';' || mark.is_whitespace());
        // The server prepares only one whole statement, so text that passes cannot break out of the brackets below.
        let statement = transaction.prepare(sql).await.map_err(failed)?;
        if statement.columns().is_empty() || !statement.params().is_empty() {
            return Err(Error::invalid(QUERY_FAILED).with_private("`query` must be one SELECT, with no parameters"));
        }
        let names: Vec<&str> = statement.columns().iter().map(|column| column.name()).collect();
        let key = columns::pick(&names, &self.key).map_err(|cause| {
            Error::invalid("the site's `key` does not fit its query")
                .with_private(format!("{}; the query has {names:?}", cause.message))
        })?;
        let columns = Vec::from_iter(statement.columns().iter().map(|it| (it.name().to_owned(), Kind::of(it.type_()))));

        let ordered = ordered_by_key(sql, &columns, &key);
        let mut stream = pin!(transaction.query_raw(&ordered, [0i32; 0]).await.map_err(failed)?);
        let (width, mut snapshot, mut rows) = (columns.len(), SnapshotBuilder::new(columns, storage), 0);
        while let Some(row) = stream.try_next().await.map_err(failed)? {
            rows += 1;
            self.check_rank(row.try_get(width).map_err(failed)?, rows)?;
            for col in 0..width {
                snapshot.push(col, row.try_get::<_, Option<Bytes>>(col).map_err(failed)?.map(|cell| cell.0))?;
            }
            snapshot.end_row()?;
        }
        snapshot.finish()
    }

    /// Fails unless a row has a key of its own. Rows with equal keys share a rank, which then falls behind their number.
    fn check_rank(&self, rank: Option<i64>, row: usize) -> Result<()> {
        let cause = match rank {
            Some(rank) if rank == row as i64 => return Ok(()),
            Some(_) => format!("rows {} and {row}, in the order of {:?}, have the same key", row - 1, self.key),
            None => format!("row {row}, in the order of {:?}, has NULL in its key", self.key),
        };
        Err(Error::invalid("the site's `key` does not tell all rows of its query apart").with_private(cause))
    }
}

/// The statement that gives each column in the form that its kind is decoded from, and then the rank of the row's key,
/// or NULL if the key has one. Columns go by their positions, so that no name needs quoting.
fn ordered_by_key(sql: &str, columns: &[(String, Kind)], key: &[usize]) -> String {
    let alias = |position: usize| format!("c{position}");
    let aliases: Vec<String> = (0..columns.len()).map(alias).collect();
    let cells: Vec<String> =
        columns.iter().zip(&aliases).map(|((_, kind), alias)| kind.select(&format!("q.{alias}"))).collect();
    let key: Vec<String> = key.iter().map(|&position| format!("q.{}", alias(position))).collect();
    let (aliases, cells, key) = (aliases.join(", "), cells.join(", "), key.join(", "));
    // The line break ends a comment on the query's last line.
    format!(
        "SELECT {cells}, CASE WHEN ROW({key}) IS NOT NULL THEN pg_catalog.rank() OVER (ORDER BY {key}) END \
         FROM ({sql}\n) AS q({aliases}) ORDER BY {key}"
    )
}

fn failed(cause: tokio_postgres::Error) -> Error {
    let words = in_words(&cause);
    match cause.code() {
        Some(&SqlState::QUERY_CANCELED) => unavailable(TIMED_OUT, words),
        Some(&SqlState::SYNTAX_ERROR | &SqlState::FEATURE_NOT_SUPPORTED | &SqlState::READ_ONLY_SQL_TRANSACTION) => {
            Error::invalid(QUERY_FAILED).with_private(format!("{words}; `query` must be one SELECT that only reads"))
        }
        // Class 57 is a server that is stopping.
        Some(state) if !state.code().starts_with("57") => Error::invalid(QUERY_FAILED).with_private(words),
        _ => unavailable("it lost the connection to its database", words),
    }
}

/// A cell of any type, in the server's binary form.
struct Bytes<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Bytes<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
