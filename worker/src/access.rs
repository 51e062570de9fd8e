//! What one job may open, and whether it may go on once the rules have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fedra_common::data::compressed::CompressionMode;
use fedra_common::policy::{Policy, Release};
use fedra_common::protocol::udf::Source;
use fedra_common::{Error, ErrorKind, Result, ensure};

use crate::audit::Caller;
use crate::config::{Config, Data, DataSet};
use crate::data::catalog::{Catalog, fingerprint};
use crate::data::snapshots::Pins;
use crate::data::table::{LoadedTable, TableKey};
use crate::release::provenance::Usage;

/// One job's access to the site's data sets, with a record of what it has relied on.
pub struct Access {
    pub caller: Caller,
    /// The latest configuration that the job has been checked against.
    pub config: Arc<Config>,
    /// The columns that the job has opened, by data set.
    opened: BTreeMap<String, BTreeSet<String>>,
    /// The version hash that the job first saw, by the hash of each origin and of each data set's name.
    versions: BTreeMap<u64, u64>,
    /// The query results that the job keeps to.
    pub pins: Pins,
    /// Whether the site has drawn random numbers for the job.
    has_drawn: bool,
}

/// The form in which a job asks for a table.
#[derive(Clone, Copy, Default)]
pub struct Form<'a> {
    pub as_frame: bool,
    pub mode: CompressionMode,
    /// The positions of a frame's columns that are to be text.
    pub text_columns: &'a [usize],
    pub min_features: usize,
}

impl Form<'_> {
    fn apply(self, key: TableKey) -> TableKey {
        key.with_compression(self.mode).with_text_columns(self.text_columns).with_min_features(self.min_features)
    }
}

/// A table that a job may open, with the policy that it comes under.
pub struct OpenTable {
    pub data_set: String,
    pub loaded: Arc<LoadedTable>,
    pub policy: Policy,
    /// Whether the data set has a folder for results that stay at the site.
    pub has_output: bool,
    /// The column that says who each row is about.
    pub person: Option<String>,
}

impl OpenTable {
    /// The column names that the job may see. A protected file with no rows shows none, since its only line may be a
    /// record that was taken for a header.
    pub fn column_names(&self) -> &[String] {
        let may_be_a_record = self.loaded.cells.shape().rows == 0 && self.policy.release == Release::Aggregates;
        if may_be_a_record { &[] } else { &self.loaded.column_names }
    }
}

impl Access {
    pub fn new(caller: Caller, config: Arc<Config>) -> Self {
        Self {
            caller,
            config,
            opened: BTreeMap::new(),
            versions: BTreeMap::new(),
            pins: Pins::default(),
            has_drawn: false,
        }
    }

    /// Loads a table for the job, if the configuration lets it have that.
    pub fn open(&mut self, source: &Source, form: Form, catalog: &Catalog, usage: &Usage) -> Result<OpenTable> {
        let (Source::DataSet { name: label, .. } | Source::Path(label)) = source;
        let table = match self.config.data {
            Data::Folder(policy) => {
                let loaded = catalog
                    .key(source, form.as_frame)
                    .and_then(|key| catalog.load_pinned(&form.apply(key), &self.pins));
                loaded.map(|loaded| OpenTable {
                    data_set: label.clone(),
                    loaded,
                    policy,
                    has_output: false,
                    person: None,
                })
            }
            Data::Named(_) => self.open_named(source, form, catalog, usage),
        };
        let table = table.map_err(|error| error.within(format_args!("{label:?}")))?;
        self.check_version(&table.data_set, &table.loaded)?;
        let columns = self.opened.entry(table.data_set.clone()).or_default();
        columns.extend(table.loaded.column_names.iter().cloned());
        // The empty name stands for unnamed columns, which any later list of visible columns will hide.
        if table.loaded.column_names.is_empty() {
            columns.insert(String::new());
        }
        Ok(table)
    }

    /// Fails if the job has opened another version of this data set or of its origin. Columns from two exports would
    /// pair one person's values with another's.
    pub fn check_version(&mut self, label: &str, loaded: &LoadedTable) -> Result<()> {
        for key in [loaded.origin_hash, fingerprint(label)] {
            if *self.versions.entry(key).or_insert(loaded.version_hash) != loaded.version_hash {
                return Err(Error::invalid(format!("{label:?}: its data has changed since this job first opened it"))
                    .with_help("run the job again"));
            }
        }
        Ok(())
    }

    /// The cache key for these columns, hidden ones too, of a data set that the job has opened. It is only for the
    /// site's own checks.
    pub fn internal_key(&self, name: &str, columns: &[String], catalog: &Catalog) -> Result<TableKey> {
        ensure!(self.opened.contains_key(name), "the data set {name:?} is not open");
        match self.config.data_set(name) {
            Some(data_set) => Ok(TableKey::of(data_set, columns, true)),
            None => catalog.key(&Source::DataSet { name: name.into(), columns: columns.to_vec() }, true),
        }
    }

    fn open_named(&self, source: &Source, form: Form, catalog: &Catalog, usage: &Usage) -> Result<OpenTable> {
        let ((name, data_set), asked) = match source {
            Source::DataSet { name, columns } => (self.find(name, false)?, &columns[..]),
            Source::Path(path) => (self.find(path, true)?, &[][..]),
        };
        if !data_set.allow.admits(self.caller.peer.as_deref()) {
            return Err(refusal(format!("it does not let {} use this data set (`allow`)", self.caller.certified()))
                .with_help("ask its steward for access, or leave the site out with `sites=list(...)`"));
        }
        // Decided without the file, so a hidden column and one that does not exist look the same.
        if let Some(hidden) = data_set.first_hidden(asked) {
            let visible = data_set.visible.as_deref().unwrap_or_default();
            return Err(Error::invalid(format!("there is no column `{hidden}`"))
                .with_help(format!("the columns that it offers are {visible:?}")));
        }
        usage.check_opening(name, asked)?;
        let loaded = catalog.load_pinned(&form.apply(TableKey::of(data_set, asked, form.as_frame)), &self.pins)?;
        let DataSet { policy, output, person, .. } = data_set;
        Ok(OpenTable {
            data_set: name.clone(),
            loaded,
            policy: *policy,
            has_output: output.is_some(),
            person: person.clone(),
        })
    }

    /// Finds the data set named `label` or, with `by_file`, the only one whose file's path ends in `label`.
    fn find(&self, label: &str, by_file: bool) -> Result<(&String, &DataSet)> {
        let has_file = |data_set: &DataSet| {
            by_file
                && !label.is_empty()
                && data_set
                    .origin
                    .file()
                    .and_then(|file| std::path::absolute(file).ok())
                    .is_some_and(|path| path.ends_with(label))
        };
        let by_name = self.config.data_sets().find(|(name, _)| *name == label);
        let found: Vec<_> = self.config.data_sets().filter(|(_, data_set)| has_file(data_set)).collect();
        match (by_name, &found[..]) {
            (Some(only), _) | (None, &[only]) => Ok(only),
            _ => {
                let names: Vec<_> = self.config.data_sets().map(|(name, _)| name).collect();
                Err(refusal("it serves only its named data sets (`data_sets`), and this does not name one of them")
                    .with_help(format!("its data sets are {names:?}")))
            }
        }
    }

    /// Notes that the site draws random numbers for this job, and gives their policy.
    pub fn draw_random_numbers(&mut self) -> Policy {
        self.has_drawn = true;
        self.config.strictest()
    }

    /// The data sets that the job has opened.
    pub fn data_sets(&self) -> impl Iterator<Item = &String> {
        self.opened.keys()
    }

    /// Moves the job to the rules in force. Its values were made and counted under the old ones, so it cannot go on
    /// if those that it has relied on are tighter now.
    pub fn update_config(&mut self, current: Arc<Config>) -> Result<()> {
        if Arc::ptr_eq(&self.config, &current) {
            return Ok(());
        }
        let (peer, who) = (self.caller.peer.as_deref(), self.caller.certified());
        let is_tighter = |old: Policy, new: Policy| old.stricter(new) != old;
        let changed = |change: String| {
            Err(refusal(format!("while this job ran, {change}")).with_help("run the job again, under the new rules"))
        };
        if !current.allow.admits(peer) {
            return changed(format!("it withdrew the access of {who} (`allow`)"));
        }
        if current.cohort != self.config.cohort {
            return changed("it changed its `cohort`".into());
        }
        for (name, columns) in &self.opened {
            let Some(old) = self.config.data_set(name) else { continue };
            let Some(new) = current.data_set(name).filter(|new| new.allow.admits(peer)) else {
                return changed(format!("it withdrew the data set {name:?} from {who}"));
            };
            let counts_otherwise = new.person.is_some() && new.person != old.person;
            if is_tighter(old.policy, new.policy) || counts_otherwise || new.first_hidden(columns).is_some() {
                return changed(format!("it tightened the policy of the data set {name:?}"));
            }
        }
        if self.has_drawn && is_tighter(self.config.strictest(), current.strictest()) {
            return changed("it tightened the policy of its random numbers".into());
        }
        self.config = current;
        Ok(())
    }
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Refused, message)
}
