//! Groups and joins by key. Both work within each site, so rows of different sites never share a group or match.
//!
//! A result's shape must be known when its node is made. So each of the two starts with an index and with nodes that
//! count its rows, and goes on once the executor has resolved those.

use fedra_common::op::{Gap, Generator, Join, Keyed, Keys, Op, Relationship, Side, Summary};
use fedra_common::{Error, Matrix, Result, Shape, ensure};

use super::divide::RangeTask;
use super::rows::RowSet;
use super::{Graph, Handle, Tensor};
use crate::{HERE, SiteId};

/// Rows that have been grouped by their keys.
pub struct Grouping {
    keys: Tensor,
    index: Handle,
    /// For each site or cohort, the result of [`Keyed::CountGroups`].
    pub counts: Vec<Handle>,
}

/// Two tables whose keys have been matched.
pub struct Matching {
    keys: [Tensor; 2],
    index: Handle,
    joins: Vec<Join>,
    /// For each site or cohort of the left table, the number of its joined rows.
    pub counts: Vec<Handle>,
}

/// The rows of a join, from which either table's columns can be taken.
pub struct Pairs {
    keys: [Tensor; 2],
    /// None if the join has no rows.
    index: Option<Handle>,
}

impl Grouping {
    /// The number of sites that have grouped their rows.
    pub fn sites(&self) -> usize {
        self.index.range_count()
    }
}

impl Graph {
    pub fn group(&mut self, kinds: Keys, keys: &Tensor) -> Result<Grouping> {
        let by_site = self.by_site(keys, keys)?;
        let index = self.at_each_site(vec![by_site], |_| Some(Keyed::Group(kinds.clone())))?;
        Ok(Grouping { keys: keys.clone(), counts: self.count_at_each_site(&index, |_| Keyed::CountGroups)?, index })
    }

    /// A row for each group, given their [counts](Grouping::counts). `inputs` are the values and any order.
    pub fn summarise(
        &mut self,
        of: &Grouping,
        groups: &[usize],
        summary: Summary,
        inputs: &[Tensor],
    ) -> Result<Tensor> {
        let mut nodes = vec![of.index.clone()];
        for input in inputs {
            let is_broadcast = input.shape().rows != of.keys.shape().rows;
            nodes.push(if is_broadcast { input.node.clone() } else { self.by_site(input, &of.keys)? });
        }
        let groups = self.rows_by_range(&of.index, groups);
        let node = match groups.iter().all(Option::is_none) {
            true => self.insert_value(Matrix::zeros(inputs[0].shape().with_rows(0))?),
            false => self.at_each_site(nodes, |site| Some(Keyed::Summarise { summary, groups: groups[site]? }))?,
        };
        Ok(self.with_rows_of(node, &of.index))
    }

    /// For each grouped row, its group's row of a [summary](Self::summarise). The keys must be in one range at each site.
    pub fn back_at_rows(&mut self, of: &Grouping, summary: &Tensor) -> Result<Tensor> {
        let (keys, summary) = (self.stored_node(&of.keys)?, self.stored_node(summary)?);
        ensure!(keys.range_count() == of.sites(), "the rows of each site must lie together");
        let take = Keyed::Take { side: Side::Left, gap: Gap::Nan };
        let node = self.at_each_site(vec![of.index.clone(), summary], |_| Some(take.clone()))?;
        let rows = self.pair([&keys]);
        self.record_rows(&node, rows);
        Ok(node.into())
    }

    /// Starts a join. A right table at the coordinator goes to every site, and a left one cannot be joined to the
    /// sites' rows.
    pub fn match_keys(
        &mut self,
        kinds: Keys,
        keys: [Tensor; 2],
        keeps_unmatched: bool,
        relationship: Relationship,
    ) -> Result<Matching> {
        let [left, right] = [self.by_site(&keys[0], &keys[0])?, self.by_site(&keys[1], &keys[1])?];
        let right = if left.is_federated() || left.shape.rows > 0 { right } else { self.no_rows_of(&right)? };
        ensure!(left.is_federated() || !right.is_federated(), "the first table of a join must be the one at the sites");
        let rows = (0..left.range_count()).map(|range| left.shape_of(range).rows);
        let joins = Vec::from_iter(rows.map(|left_rows| Join { left_rows, keeps_unmatched }));
        let op = |site: usize| Some(Keyed::Match { keys: kinds.clone(), join: joins[site], relationship });
        let index = self.at_each_site(vec![left, right], op)?;
        let counts = self.count_at_each_site(&index, |site| Keyed::CountPairs(joins[site]))?;
        Ok(Matching { keys, index, joins, counts })
    }

    /// Finishes a join, given its [counts](Matching::counts).
    pub fn pairs(&mut self, Matching { keys, index, joins, .. }: Matching, rows: &[usize]) -> Result<Pairs> {
        let rows = self.rows_by_range(&index, rows);
        let op = |site: usize| Some(Keyed::Pair { join: joins[site], rows: rows[site]? });
        let index = rows.iter().any(Option::is_some).then(|| self.at_each_site(vec![index], op)).transpose()?;
        Ok(Pairs { keys, index })
    }

    /// The columns of one side's table, with a row for each row of the join.
    pub fn take(&mut self, pairs: &Pairs, side: Side, table: &Tensor, gap: Gap) -> Result<Tensor> {
        let Some(index) = &pairs.index else { return Ok(self.no_rows_of(&table.node)?.into()) };
        let table = self.by_site(table, &pairs.keys[side as usize])?;
        let node = self.at_each_site(vec![index.clone(), table], |_| Some(Keyed::Take { side, gap }))?;
        Ok(self.with_rows_of(node, index))
    }

    /// A table in the ranges of its keys, with those of each site made one.
    fn by_site(&mut self, table: &Tensor, keys: &Tensor) -> Result<Handle> {
        if table.is_transposed() && table.node.is_federated() && table.node.range_count() > 1 {
            return Err(Error::invalid("the table is split by columns, so no site can group or join its rows"));
        }
        if keys.mixes_sites() {
            return Err(Error::invalid("sorting has mixed the rows of several sites, whose keys must be kept apart")
                .with_help(
                    "summarise or join before `order`; `first(x, by=day)` and `last(x, by=day)` need no sorting",
                ));
        }
        let (table, keys) = (self.oriented(table, false)?, self.oriented(keys, false)?);
        let (table, keys) = (self.resolved(table)?, self.resolved(keys)?);
        self.pair([&keys, &table]);
        let Some(map) = keys.map() else { return self.gather(&table) };
        let is_at_sites = map.ranges().iter().all(|range| range.site != HERE);
        ensure!(
            is_at_sites,
            "some rows of the table belong to no site, so they cannot be grouped or joined with the rest"
        );
        // Stacked constants would no longer be known to be the same in every row, so the sites make them whole.
        if let Some((Op::Generate { generator: Generator::Fill(_), .. }, _)) = self.symbolic_op(&table) {
            let stacked = self.grouped_by_site(&keys.clone().into())?.node;
            return self.align_with(&table, &stacked);
        }
        let aligned = self.align_with(&table, &keys)?;
        Ok(self.grouped_by_site(&aligned.into())?.node)
    }

    /// A node with a task for each range of the first input for which `op` gives one. A task reads its site's range of
    /// each other input, which has no rows where the site has none, or else the whole of a local one.
    fn at_each_site(&mut self, mut inputs: Vec<Handle>, op: impl Fn(usize) -> Option<Keyed>) -> Result<Handle> {
        let ops = Vec::from_iter((0..inputs[0].range_count()).filter_map(|at| Some((at, Op::Keyed(op(at)?)))));
        let first_op = ops[0].1.clone();
        if !inputs[0].is_federated() {
            return self.add_op(first_op, inputs);
        }
        let (given, mut tasks, mut shape) = (inputs.len(), Vec::new(), Shape::default());
        for (range, op) in ops {
            let (site, mut reads) = (inputs[0].site_of(range), Vec::new());
            for position in 0..given {
                match range_at(&inputs[position], site) {
                    Some(range) => reads.push((position, range)),
                    None => {
                        reads.push((inputs.len(), 0));
                        inputs.push(self.no_rows_of(&inputs[position])?);
                    }
                }
            }
            let own = op.shape(&Vec::from_iter(reads.iter().map(|&(input, range)| inputs[input].shape_of(range))))?;
            shape = own.with_rows(shape.rows + own.rows).checked()?;
            tasks.push(RangeTask::new(site, own.rows, op, reads));
        }
        self.add_ranges(first_op, tasks, inputs, shape)
    }

    /// The counts that `op` takes of an index, wherever that is.
    fn count_at_each_site(&mut self, index: &Handle, op: impl Fn(usize) -> Keyed) -> Result<Vec<Handle>> {
        if index.is_federated() {
            return self.count_ranges(index, |range| Op::Keyed(op(range)));
        }
        Ok(vec![self.add_op(Op::Keyed(op(0)), vec![index.clone()])?])
    }

    fn no_rows_of(&mut self, table: &Handle) -> Result<Handle> {
        Ok(self.insert_value(Matrix::zeros(table.shape.with_rows(0))?))
    }

    /// Records that a node has the rows that an index gives, which pair by position with no others.
    fn with_rows_of(&mut self, node: Handle, index: &Handle) -> Tensor {
        self.record_rows(&node, index.is_federated().then(|| RowSet::keyed(index)));
        node.into()
    }
}

/// The range of a node that a task at this site reads.
fn range_at(node: &Handle, site: SiteId) -> Option<usize> {
    node.map().map_or(Some(0), |map| map.ranges().iter().position(|range| range.site == site))
}
