//! In a rehearsal, one worker also plays the federation's other sites. Each stand-in has this site's own rows, repeated
//! or cut to the other's number, in the other's order of columns. So positions mean what they will in the real job.

use std::collections::BTreeMap;
use std::sync::Arc;

use fedra_common::Result;
use fedra_common::data::Stored;
use fedra_common::exec::pipeline;
use fedra_common::op::{Axis, Op};
use fedra_common::policy::Policy;
use fedra_common::protocol::udf::Source;
use fedra_identity::{Authority, CertificateSpec, Credentials, Role};
use fedra_masking::Cohort;

use crate::access::OpenTable;
use crate::approval::OtherSite;
use crate::data::table::LoadedTable;
use crate::data::texts::Texts;

/// The most data that the stand-ins have together, unless the site itself has more. Past it they are cut short.
const DATA_BYTES: u64 = 200_000_000;

/// No stand-in is cut shorter than this.
const MIN_ROWS: usize = 1000;

pub struct StandIns {
    sites: Vec<OtherSite>,
    /// The size of the site's files.
    own_bytes: u64,
    /// A made-up key for each site that plays a member of the cohort, this one too.
    pub credentials: BTreeMap<String, Credentials>,
}

pub struct StandIn<'a> {
    site: &'a OtherSite,
    all: &'a StandIns,
}

impl StandIns {
    pub fn new(sites: Vec<OtherSite>, own_bytes: u64) -> Self {
        Self { sites, own_bytes, credentials: BTreeMap::new() }
    }

    /// Makes up keys for the members of the site's cohort, and gives the cohort that has those. If the coordinator calls
    /// some member by another name, all its sites are taken to be members.
    pub fn play(&mut self, cohort: &Cohort, own_name: &str) -> Result<Cohort> {
        let mut names = Vec::from_iter(self.sites.iter().map(|site| site.name.as_str()).chain([own_name]));
        let is_member = |name: &&str| cohort.members().contains_key(*name);
        if names.iter().filter(|name| is_member(name)).count() == cohort.members().len() && is_member(&own_name) {
            names.retain(is_member);
        }
        let (authority, _) = Authority::new("rehearsal", 1)?;
        for name in names {
            self.credentials.insert(name.into(), authority.credentials(&CertificateSpec::new(Role::Site, "site", 1))?);
        }
        let keys = self.credentials.iter().map(|(name, credentials)| (name.clone(), credentials.fingerprint()));
        Cohort::new(keys.collect()).map_err(|error| error.within("the coordinator lacks some sites of the `cohort`"))
    }

    /// The most rows that a stand-in may have of a table, as a multiple of the site's own. A query has no file, so the
    /// table's own size counts too.
    fn scale(&self, table: &LoadedTable) -> f64 {
        let own_bytes = self.own_bytes.max(table.cells.plain_bytes() as u64).max(1);
        (DATA_BYTES as f64 / own_bytes as f64).max(1.0) / self.sites.len().max(1) as f64
    }

    /// The stand-in for the site of this name. `None` for the site that plays itself.
    pub fn get(&self, name: &str) -> Option<StandIn<'_>> {
        self.sites.iter().find(|site| site.name == name).map(|site| StandIn { site, all: self })
    }
}

impl StandIn<'_> {
    pub fn has(&self, data_set: &str) -> bool {
        self.site.data_sets.is_none() || self.site.outline(data_set).is_some()
    }

    /// The source to open for a request. A request for all columns gets the other site's columns, in that site's order.
    pub fn source(&self, asked: Source) -> Source {
        match asked {
            Source::DataSet { name, columns } if columns.is_empty() => {
                let columns = self.site.outline(&name).map(|outline| outline.columns.clone()).unwrap_or_default();
                Source::DataSet { name, columns }
            }
            asked => asked,
        }
    }

    /// Resizes the site's own table to the other site's. The result has no threshold, since its cells are not that
    /// site's and a refusal would say nothing of it.
    pub fn resize(&self, own: OpenTable) -> Result<OpenTable> {
        let own_rows = own.loaded.cells.shape().rows;
        let wanted =
            self.site.outline(&own.data_set).and_then(|outline| outline.rows).map_or(own_rows, |it| it as usize);
        let rows = wanted.min(((own_rows as f64 * self.all.scale(&own.loaded)) as usize).max(MIN_ROWS));
        let resized = |cells: &Stored| repeated(cells, if own_rows == 0 { 0 } else { rows });
        let texts = own.loaded.texts.as_ref().map(|texts| Texts::map(texts, resized)).transpose()?;
        let loaded = LoadedTable::new(resized(&own.loaded.cells)?, own.loaded.column_names.clone(), texts);
        let loaded = LoadedTable { column_types: own.loaded.column_types.clone(), ..loaded };
        let policy = Policy { release: own.policy.release, ..Policy::OPEN };
        Ok(OpenTable { loaded: Arc::new(loaded), policy, person: None, ..own })
    }
}

/// The rows of a matrix, repeated or cut to this number.
fn repeated(cells: &Stored, rows: usize) -> Result<Stored> {
    let mut repeated = cells.clone();
    while repeated.shape().rows < rows {
        repeated = pipeline::apply_to_stored(Op::Bind(Axis::Rows), &[&repeated, &repeated])?;
    }
    pipeline::apply_to_stored(Op::Slice(Axis::Rows, 0..rows), &[&repeated])
}
