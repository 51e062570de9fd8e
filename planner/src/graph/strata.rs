//! Ops whose meaning depends on which site holds a row.

use std::ops::Range;

use fedra_common::op::{Axis, Binary, Generator, Number, Op};
use fedra_common::{Error, Result, ensure};

use super::divide::RangeTask;
use super::{Graph, Handle, Tensor};
use crate::placement::rules;
use crate::{HERE, SiteId};

/// The site of each range of rows, with those rows. A local matrix is the coordinator's.
fn ranges_of(x: &Tensor) -> Result<Vec<(SiteId, Range<usize>)>> {
    let no_site = || Error::invalid("the matrix is split by columns, so its rows belong to no one site");
    rules::sites_of_rows(x.view()).ok_or_else(no_site)
}

/// The sites of some ranges, each once, in the order of their first rows.
fn sites_of(ranges: &[(SiteId, Range<usize>)]) -> Vec<SiteId> {
    let mut sites = Vec::new();
    for (site, _) in ranges {
        if !sites.contains(site) {
            sites.push(*site);
        }
    }
    sites
}

impl Graph {
    /// A column for each site, named after it, with 1 in that site's rows. With `pools_cohort`, the sites of a cohort
    /// share one column.
    pub fn site_indicator(&mut self, x: &Tensor, pools_cohort: bool) -> Result<Tensor> {
        ensure!(x.shape().cols > 0, "the matrix has no columns");
        let ranges = ranges_of(x)?;
        let sites = sites_of(&ranges);
        // Ones that are made from a column of the data lie along its rows, wherever those are.
        let column = self.slice(x, Axis::Cols, 0..1)?;
        let ones = self.zip(Binary::Matches, vec![column.clone(), column])?;
        let stored = self.stored_node(&ones)?;
        if stored.is_masked() {
            return self.indicator_in_cohort(ones, &stored, sites, pools_cohort);
        }
        let labels = ranges.into_iter().map(|(site, rows)| {
            let label = sites.iter().take_while(|&&other| other != site).count() + 1;
            let factors = vec![self.slice(&ones, Axis::Rows, rows)?, self.scalar(label as f64)?];
            self.zip(Binary::Multiply, factors)
        });
        let labels = labels.collect::<Result<Vec<_>>>()?;
        let labels = self.bind(Axis::Rows, &labels)?;
        let names = Vec::from_iter(sites.iter().map(|&site| self.name_of(site)));
        self.one_hot(labels, None, sites.len())?.named(&names)
    }

    /// Every member is sent the same op, and fills in its own label. Their columns come first.
    fn indicator_in_cohort(
        &mut self,
        ones: Tensor,
        stored: &Handle,
        mut sites: Vec<SiteId>,
        pools: bool,
    ) -> Result<Tensor> {
        sites.sort_by_key(|&site| self.sites[site].member.map_or(usize::MAX, |member| member.place));
        let members = sites.iter().filter(|&&site| self.is_member(site)).count();
        let merged = if pools { members - 1 } else { 0 };
        let generator = |site| match sites.iter().take_while(|&&other| other != site).count() {
            at if at < members && !pools => Generator::Site,
            at => Generator::Fill(Number(at.saturating_sub(merged) as f64 + 1.0)),
        };
        let labels = self.generate_beside(stored, stored.shape, generator)?;
        let labels = self.zip(Binary::Multiply, vec![ones, labels.into()])?;
        let names = Vec::from_iter(sites[merged..].iter().map(|&site| self.name_of(site)));
        self.one_hot(labels, None, names.len())?.named(&names)
    }

    fn name_of(&self, site: SiteId) -> String {
        if site == HERE { "local".into() } else { self.sites[site].name.clone() }
    }

    /// The same rows in one range for each site, for an op that takes a range whole and ignores the order of its rows.
    pub fn grouped_by_site(&mut self, x: &Tensor) -> Result<Tensor> {
        let ranges = ranges_of(x)?;
        let sites = sites_of(&ranges);
        if sites.len() == ranges.len() {
            return Ok(x.clone());
        }
        let op = Op::Bind(Axis::Rows);
        let tasks = sites.into_iter().map(|site| {
            let own = || ranges.iter().enumerate().filter(move |(_, (holder, _))| *holder == site);
            let inputs: Vec<_> = own().map(|(range, _)| (0, range)).collect();
            RangeTask::new(site, own().map(|(_, (_, rows))| rows.len()).sum(), op.clone(), inputs)
        });
        Ok(self.add_ranges(op.clone(), tasks.collect(), vec![x.node.clone()], x.shape())?.into())
    }
}
