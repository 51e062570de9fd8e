//! The columns that one job has opened, which of them it has used, and which it may not use.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result};

use super::columns::GrowingSet;
use super::naming::Header;
use super::{ColumnSet, InputColumns, Provenance};
use crate::approval::Scope;
use crate::audit::UsedColumns;

/// The most columns that are tracked one by one in a file with no header. A wider file is taken to be sparse, and its
/// columns are approved and logged as a whole.
const MAX_UNNAMED_COLUMNS: usize = 4096;

/// A longer run of neighbouring columns is written as its first and last.
const MAX_NAMES_IN_A_RUN: usize = 40;

#[derive(Default)]
pub struct Usage {
    /// The files that the job has opened. Their columns are numbered on from one to the next.
    files: Vec<File>,
    /// The headers of `files`, for steps to share.
    headers: Arc<Vec<Header>>,
    used: GrowingSet,
    /// The columns of `used` that the audit log does not have yet.
    unlogged: Vec<Range<usize>>,
    /// What the job's approval covers. None while it needs no approval.
    scope: Option<Arc<Scope>>,
    unapproved: ColumnSet,
    /// The `person` columns.
    identifying: ColumnSet,
}

struct File {
    data_set: String,
    header: Header,
    rows: usize,
    /// How many of its columns the job has used.
    used: usize,
}

impl Usage {
    /// Registers a file that the job has opened, and returns the provenance of its cells.
    pub fn add(
        &mut self,
        data_set: &str,
        names: &[String],
        shape: fedra_common::Shape,
        person: Option<&str>,
    ) -> Provenance {
        let is_same = |file: &&File| {
            file.data_set == data_set && *file.header.names == *names && file.header.columns.len() == shape.cols
        };
        if let Some(known) = self.files.iter().find(is_same) {
            return Provenance::of_file(data_set, known.header.columns.clone());
        }
        let first = self.files.last().map_or(0, |last| last.header.columns.end);
        let columns = first..first + shape.cols;
        let file = File {
            data_set: data_set.into(),
            header: Header { columns: columns.clone(), names: names.into() },
            rows: shape.rows,
            used: 0,
        };
        if let Some(person) = person.map(folded) {
            self.identifying =
                ColumnSet::union([&self.identifying, &file.columns_where(|name| folded(name) == person)]);
        }
        if let Some(scope) = &self.scope {
            self.unapproved = ColumnSet::union([&self.unapproved, &file.outside(scope)]);
        }
        Arc::make_mut(&mut self.headers).push(file.header.clone());
        self.files.push(file);
        Provenance::of_file(data_set, columns)
    }

    /// Limits the job to an approval's columns from now on. None lifts the limit.
    pub fn limit_to(&mut self, scope: Option<Arc<Scope>>) {
        if scope.as_ref().map(Arc::as_ptr) != self.scope.as_ref().map(Arc::as_ptr) {
            let outside: Vec<_> =
                scope.iter().flat_map(|scope| self.files.iter().map(|it| it.outside(scope))).collect();
            (self.unapproved, self.scope) = (ColumnSet::union(&outside), scope);
        }
    }

    /// Fails unless the approval lets the job open these columns of a data set. If none are named, each column is
    /// checked only when it is used.
    pub fn check_opening(&self, data_set: &str, asked: &[String]) -> Result<()> {
        let Some(scope) = &self.scope else { return Ok(()) };
        if !scope.has_data_set(data_set) {
            return Err(unapproved("this data set"));
        }
        let outside = asked.iter().find(|name| !scope.may_open(data_set, name));
        outside.map_or(Ok(()), |name| Err(unapproved(&format!("the column {name:?}"))))
    }

    /// Notes columns whose values stay at the site, as in a stored file. They must be approved.
    pub fn use_at_site(&mut self, columns: &ColumnSet) -> Result<()> {
        if let Some((file, name)) = self.first(columns, &self.unapproved) {
            return Err(unapproved(&format!("the column {name:?} of {:?}", file.data_set)));
        }
        for new in columns.ranges().iter().flat_map(|range| self.used.insert(range.clone())) {
            let first = self.files.partition_point(|file| file.header.columns.end <= new.start);
            for file in self.files[first..].iter_mut().take_while(|file| file.header.columns.start < new.end) {
                file.used += file.header.columns.end.min(new.end) - file.header.columns.start.max(new.start);
            }
            self.unlogged.push(new);
        }
        Ok(())
    }

    /// Notes columns that something may be learned from. They must be approved, and none may be a `person` column.
    pub fn use_for_release(&mut self, columns: &ColumnSet) -> Result<()> {
        if let Some((file, name)) = self.first(columns, &self.identifying) {
            let message = format!(
                "the column {name:?} of {:?} says who each row is about (`person`), so nothing that comes from it leaves",
                file.data_set
            );
            return Err(Error::new(ErrorKind::Refused, message)
                .with_help("leave it out, with `columns=list(...)` or by picking the other columns first"));
        }
        self.use_at_site(columns)
    }

    /// Notes the columns behind the keys of a grouping or a join, of which those that are `revealed` count as used for
    /// a release.
    pub fn use_as_keys<'a>(&mut self, keys: impl Iterator<Item = &'a ColumnSet>, revealed: &ColumnSet) -> Result<()> {
        self.use_at_site(&ColumnSet::union(keys))?;
        self.use_for_release(revealed).map_err(|refusal| {
            refusal
                .with_help("as a key it must be unchanged, and joined only to the `person` column of the other table")
        })
    }

    /// Whether the job could use all of these for a release.
    pub fn allows(&self, columns: &ColumnSet) -> bool {
        self.first(columns, &self.identifying).or(self.first(columns, &self.unapproved)).is_none()
    }

    /// Fails unless the current approval covers every column that the job has used.
    pub fn check_used(&mut self) -> Result<()> {
        if self.unapproved.is_empty() { Ok(()) } else { self.use_at_site(&self.used.to_set()) }
    }

    /// The first column that is in both sets.
    fn first(&self, a: &ColumnSet, b: &ColumnSet) -> Option<(&File, String)> {
        let column = a.ranges().iter().find_map(|range| b.within(range.clone()).next())?.start;
        let file = &self.files[self.files.partition_point(|file| file.header.columns.end <= column)];
        Some((file, file.header.name(column)))
    }

    /// The columns that have been used since the last call.
    pub fn newly_used(&mut self) -> Vec<UsedColumns> {
        let new = ColumnSet::of(self.unlogged.drain(..));
        let used = self.parts(&new).map(|(file, ranges)| {
            let named = ranges.into_iter().filter(|_| !file.is_one_unit()).flatten();
            UsedColumns {
                data_set: file.data_set.clone(),
                columns: named.map(|column| file.header.name(column)).collect(),
            }
        });
        used.collect()
    }

    /// Captures what is needed to name the columns behind a step's inputs later, in a refusal.
    pub fn input_columns(&self, inputs: &[(&Provenance, fedra_common::Shape)]) -> InputColumns {
        let inputs = inputs.iter().map(|(input, shape)| (input.sources.clone(), *shape)).collect();
        InputColumns { headers: self.headers.clone(), inputs }
    }

    /// The columns' names, for people to read. Where they come from several data sets, each name says from which.
    pub fn names(&self, columns: &ColumnSet) -> Vec<String> {
        let parts: Vec<_> = self.parts(columns).collect();
        let is_mixed = parts.iter().any(|(file, _)| file.data_set != parts[0].0.data_set);
        let (mut names, mut seen) = (Vec::new(), HashSet::new());
        for (file, range) in parts.iter().flat_map(|(file, ranges)| ranges.iter().map(move |range| (file, range))) {
            let own = match range.len() {
                ..=MAX_NAMES_IN_A_RUN => range.clone().map(|column| file.header.name(column)).collect(),
                _ => vec![format!("{} to {}", file.header.name(range.start), file.header.name(range.end - 1))],
            };
            let qualified =
                own.into_iter().map(|name| if is_mixed { format!("{name} of {}", file.data_set) } else { name });
            names.extend(qualified.filter(|name| seen.insert(name.clone())));
        }
        names
    }

    /// A cheap lower bound on the cells that [`used_of`](Self::used_of) counts.
    pub fn cells_used_at_least(&self, data_set: &str) -> usize {
        let own = self.files.iter().filter(|file| file.data_set == data_set);
        own.map(|file| file.rows.saturating_mul(file.used)).max().unwrap_or(0)
    }

    /// The columns that the job has used of a data set, and how many cells they hold. A column that was opened twice
    /// counts once.
    pub fn used_of(&self, data_set: &str) -> (ColumnSet, usize) {
        let used = self.used.to_set();
        let own = || self.parts(&used).filter(|(file, _)| file.data_set == data_set);
        let (mut names, mut unnamed, mut rows) = (BTreeSet::new(), 0, 0);
        for (file, ranges) in own() {
            rows = file.rows;
            match file.is_one_unit() {
                true => unnamed = ranges.iter().map(Range::len).sum(),
                false => names.extend(ranges.into_iter().flatten().map(|column| folded(&file.header.name(column)))),
            }
        }
        (ColumnSet::of(own().flat_map(|(_, ranges)| ranges)), rows.saturating_mul(names.len() + unnamed))
    }

    /// Splits a set of columns by file, and leaves out the files that have none of them.
    fn parts<'a>(&'a self, columns: &'a ColumnSet) -> impl Iterator<Item = (&'a File, Vec<Range<usize>>)> {
        let parts = self.files.iter().map(|file| (file, Vec::from_iter(columns.within(file.header.columns.clone()))));
        parts.filter(|(_, ranges)| !ranges.is_empty())
    }
}

impl File {
    /// Whether its columns are approved and logged as a whole.
    fn is_one_unit(&self) -> bool {
        self.header.names.is_empty() && self.header.columns.len() > MAX_UNNAMED_COLUMNS
    }

    fn columns_where(&self, test: impl Fn(&str) -> bool) -> ColumnSet {
        ColumnSet::of(
            self.header
                .columns
                .clone()
                .filter(|&column| test(&self.header.name(column)))
                .map(|column| column..column + 1),
        )
    }

    /// Its columns that an approval does not cover.
    fn outside(&self, scope: &Scope) -> ColumnSet {
        if scope.may_use_all(&self.data_set) {
            ColumnSet::default()
        } else if self.is_one_unit() {
            ColumnSet::of([self.header.columns.clone()])
        } else {
            self.columns_where(|name| !scope.may_use(&self.data_set, name))
        }
    }
}

fn unapproved(what: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("the approval of this script does not cover {what} (`require_approval`)"))
        .with_help("its steward can add it: `fedra approvals approve HASH --columns DATA_SET=COLUMN`")
}
