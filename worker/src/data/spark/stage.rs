//! Has Spark write the rows of a query into the work folder, as Parquet files in the order of the steward's key.
//!
//! A table on Spark has no order and may change at any time. The staged copy has one order and stays as it is, so all
//! that a job reads of it lines up.

use std::collections::HashSet;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use fedra_common::data::streamed::Storage;
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result};
use fedra_source::{ReadOptions, Reader, SourceFile, Version};
use serde::{Deserialize, Serialize};

use super::work::Folder;
use super::{Clusters, SparkCluster, SparkQuery};
use crate::data::spool::Charge;

/// The rows that a query gave at one moment.
pub struct Staged {
    place: Place,
    /// What keeps the files. A rehearsal reads those of its parent, and has nothing here.
    owner: Option<(Arc<Folder>, Charge, Arc<SparkCluster>)>,
}

#[derive(Serialize, Deserialize)]
struct Place {
    parts: PathBuf,
    rows: usize,
    /// The names of the columns, and a hash of all rows.
    contents: (Vec<String>, i64),
}

/// What a query gives.
struct Columns {
    names: Vec<String>,
    /// As SQL: the columns of its key, and all that a hash of a row takes in.
    key: String,
    cells: String,
}

/// A column's or a table's name, as SQL takes any.
pub fn quoted_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn query_failed() -> Error {
    Error::invalid("its query failed on Spark")
}

impl SparkQuery {
    /// The query as a table. The line break ends a comment on its last line.
    fn as_table(&self) -> String {
        format!("({}\n)", self.sql)
    }

    fn columns(&self, cluster: &SparkCluster, cancelled: &AtomicBool) -> Result<Columns> {
        let sql = format!("SELECT * FROM {} LIMIT 0", self.as_table());
        let columns = cluster.client.run(&sql, query_failed(), cancelled)?.columns;
        // Spark's hash passes over NULL, so it is told where they are. It takes no maps.
        let cells = columns.iter().map(|(name, is_nested)| match quoted_name(name) {
            name if *is_nested => format!("CAST({name} AS STRING), isnull({name})"),
            name => format!("{name}, isnull({name})"),
        });
        let (cells, names) = (Vec::from_iter(cells).join(", "), Vec::from_iter(columns.into_iter().map(|it| it.0)));
        let mut seen = HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(name.to_lowercase())) {
            return Err(Error::invalid("its query gives two columns one name").with_private(format!("{name:?}")));
        }
        let find = |key: &String| {
            names.iter().find(|name| folded(name) == folded(key)).map(|name| quoted_name(name)).ok_or_else(|| {
                Error::invalid("the site's `key` does not fit its query")
                    .with_private(format!("there is no column {key:?}; the query has {names:?}"))
            })
        };
        let key = self.key.iter().map(find).collect::<Result<Vec<_>>>()?.join(", ");
        Ok(Columns { names, key, cells })
    }
}

impl Clusters {
    /// The names of a query's columns, if the cluster and its work folder can be used. No row is read.
    pub(crate) fn check(&self, query: &SparkQuery) -> Result<Vec<String>> {
        Ok(query.columns(&*self.get(&query.cluster)?, &AtomicBool::new(false))?.names)
    }

    pub(crate) fn stage(&self, query: &SparkQuery, cancelled: &AtomicBool) -> Result<Staged> {
        let cluster = self.get(&query.cluster)?;
        let run = |sql: String| cluster.client.run(&sql, query_failed(), cancelled);
        let (Columns { names, key, cells }, folder) = (query.columns(&cluster, cancelled)?, cluster.new_folder()?);
        let parts = folder.path.join("rows.parquet");
        let (url, table) = (format!("file://{}", parts.display()), query.as_table());
        run(format!("INSERT OVERWRITE DIRECTORY '{url}' USING parquet SELECT * FROM {table} ORDER BY {key}"))?;

        let facts = run(format!(
            "SELECT count(*), count(DISTINCT struct({key})), coalesce(bit_xor(xxhash64({cells})), 0L) \
             FROM parquet.`{url}`"
        ))?;
        let number = |col: usize| {
            let batch = facts.batches.iter().find(|batch| batch.num_rows() == 1 && batch.num_columns() > col)?;
            Some(batch.column(col).as_primitive_opt::<Int64Type>()?.value(0))
        };
        let [Some(rows), Some(keys), Some(hash)] = [0, 1, 2].map(number) else {
            return Err(Error::new(ErrorKind::Unavailable, "its Spark cluster did not count the rows of its query"));
        };
        if keys != rows {
            return Err(Error::invalid("the site's `key` does not tell all rows of its query apart")
                .with_private(format!("{rows} rows have {keys} different values of {key}")));
        }
        let unshared = |cause: Error| {
            Error::new(ErrorKind::Unavailable, "it does not see what Spark wrote in their work folder (`work`)")
                .with_private(format!("{cause}; the worker and all executors must mount it at the same path"))
        };
        let charge = cluster.quota.charge();
        charge.add(SourceFile::at(&parts).map_err(unshared)?.bytes())?;
        let place = Place { parts, rows: rows as usize, contents: (names, hash) };
        Ok(Staged { place, owner: Some((folder, charge, cluster)) })
    }
}

impl Staged {
    /// A hash of the cells, so a query that gives the same rows again has the same version. Whoever has it can test a
    /// guess at the cells, so it must not leave the site as it is.
    pub fn version(&self) -> Version {
        Version::of((self.place.rows, &self.place.contents))
    }

    /// The storage that the cluster's tasks can read.
    pub fn storage(&self) -> Option<Arc<dyn Storage>> {
        self.owner.as_ref().map(|(.., cluster)| cluster.clone() as _)
    }

    /// Opens the rows. A part that the worker does not see is an error, since Spark has counted them.
    pub fn reader(&self, options: &ReadOptions, as_frame: bool) -> Result<Reader> {
        let parts = SourceFile::at(&self.place.parts)?.as_copy_of(self.version());
        Reader::open_data_set(parts, &options.clone().with_rows(self.place.rows), as_frame)
    }

    /// Tells another process of the same build where the rows lie.
    pub fn send(&self, to: &mut impl Write) -> io::Result<()> {
        to.write_all((serde_json::to_string(&self.place)? + "\n").as_bytes())
    }

    pub fn receive(from: &mut impl BufRead) -> io::Result<Self> {
        let mut line = String::new();
        from.read_line(&mut line)?;
        Ok(Self { place: serde_json::from_str(&line)?, owner: None })
    }
}
