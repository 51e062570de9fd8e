//! Rows that lie in a cohort, whose sites release only masked shares of a total.
//!
//! The masks cancel only if every member is sent the same steps, so no op may tell the members' rows apart by position.
//! Nor does the coordinator learn how many rows a filter, a summary or a join leaves at each. Such ranges have *nominal*
//! numbers of rows, which add up to the true total, and each site puts its own in their place.

use fedra_common::op::{Axis, Generator, Number, Op};
use fedra_common::policy::by_position;
use fedra_common::{Error, ErrorKind, Result, Shape};

use super::divide::RangeTask;
use super::trace::NewOp;
use super::{Graph, Handle};
use crate::placement::Partitioning;
use crate::placement::rules::{self, Alignment, Division};
use crate::{FederationMap, Node, NodeOp, Pattern, SiteId, Task};

/// The distance between the seeds of one site's ranges: an odd number that no script's seeds differ by.
const SEED_STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

impl Graph {
    pub fn is_member(&self, site: SiteId) -> bool {
        self.sites[site].member.is_some()
    }

    /// Whether a range of a node is one that its site releases only under masks.
    pub fn masks(&self, node: &Node, range: usize) -> bool {
        node.is_masked() && self.is_member(node.site_of(range))
    }

    /// The [threshold](Node::pooled_min_rows) for an op's result.
    pub(super) fn pooled_min_rows(&self, new: &NewOp) -> u32 {
        let inherited = new.inputs.iter().filter(|input| input.is_masked()).map(|input| input.pooled_min_rows).max();
        // A site's random numbers come under its strictest policy.
        let members = self.sites.iter().filter_map(|site| site.member).filter(|_| new.op.is_random());
        inherited.map_or(0, |min_rows| members.map(|member| member.min_rows).fold(min_rows, u32::max))
    }

    /// The node for an op on masked rows, if it divides in another way than on other rows.
    pub(super) fn divide_in_cohort(
        &mut self,
        division: &Division,
        op: &NodeOp,
        inputs: &[Handle],
        shape: Shape,
    ) -> Result<Option<Handle>> {
        let Some(leader) = inputs.iter().find(|input| input.is_masked()) else { return Ok(None) };
        Ok(Some(match *division {
            Division::Local | Division::Gather | Division::Map(_) | Division::Reduce(_) => return Ok(None),
            Division::Concatenate | Division::Filter(_) | Division::Reshape(_) => return Ok(None),
            Division::Assign { row, col } if inputs[1].shape.rows == shape.rows => {
                let both = vec![self.align_with(&inputs[0], leader)?, self.align_with(&inputs[1], leader)?];
                let op = Op::Assign { row, col };
                let task =
                    |at| RangeTask::new(leader.site_of(at), leader.shape_of(at).rows, op.clone(), [(0, at), (1, at)]);
                self.add_ranges(op.clone(), (0..leader.range_count()).map(task).collect(), both, shape)?
            }
            Division::Slice(..)
            | Division::Assign { .. }
            | Division::Reverse(_)
            | Division::Chain(_)
            | Division::Scan(..)
            | Division::Transpose(_) => {
                self.refused_by_cohort(leader, shape, Partitioning::Local, by_position(&op.to_string()))
            }
        }))
    }

    fn refused_by_cohort(&mut self, masked: &Node, shape: Shape, partitioning: Partitioning, reason: Error) -> Handle {
        let mut sites = (0..masked.range_count()).map(|range| masked.site_of(range));
        let member = sites.find(|&site| self.is_member(site)).expect("masked rows lie at members");
        self.refused(shape, partitioning, member, reason)
    }

    /// The value in the ranges of `leader`, which is federated and not in pieces.
    pub(super) fn align_with(&mut self, value: &Handle, leader: &Handle) -> Result<Handle> {
        let (value, map) = (self.resolved(value.clone())?, leader.map().expect("the leader is federated"));
        if !leader.is_masked() {
            return self.align(&value, map);
        }
        match (rules::align(&value, self.is_symbolic(&value), map), self.symbolic_op(&value)) {
            (Alignment::Aligned, _) => Ok(value),
            (Alignment::Repartition(_), _) => {
                let reason =
                    "it releases only shares of sums (`cohort`), and the operands' rows lie at different sites";
                let error = Error::new(ErrorKind::Refused, reason)
                    .with_help("combine only matrices that are stacked and filtered alike");
                Ok(self.refused_by_cohort(leader, value.shape, Partitioning::Rows(map.clone()), error))
            }
            (_, Some((Op::Generate { generator, .. }, _))) if self.try_draw_beside(&value, generator, leader) => {
                self.generate_beside(leader, value.shape, |_| generator)
            }
            (_, Some((op, mut inputs))) if !inputs.is_empty() => {
                for (position, input) in inputs.iter_mut().enumerate() {
                    if op.cuts(position, input.shape, value.shape.rows) {
                        *input = self.align_with(input, leader)?;
                    }
                }
                self.add_per_range(map, Pattern::Map, op, inputs, value.shape)
            }
            // Each site would be sent another number of rows, so it gets one to repeat.
            _ if self.has_equal_rows(&value) => {
                let row = self.add_op(Op::Slice(Axis::Rows, 0..1), vec![value.clone()])?;
                let ones =
                    self.generate_beside(leader, Shape::new(value.shape.rows, 1), |_| Generator::Fill(Number(1.0)))?;
                self.add_per_range(map, Pattern::Map, Op::Select, vec![ones, row.clone(), row], value.shape)
            }
            _ => self.scatter(&value, map),
        }
    }

    /// A matrix that each site generates in the ranges of `leader`. A member reads its number of rows off that.
    pub(super) fn generate_beside(
        &mut self,
        leader: &Handle,
        shape: Shape,
        generator_at: impl Fn(SiteId) -> Generator,
    ) -> Result<Handle> {
        let (map, mut tasks) = (leader.map().expect("the leader is federated"), Vec::new());
        let mut ranges_at = vec![0_u64; self.sites.len()];
        for (range, (site, rows)) in map.spans().enumerate() {
            let (mut generator, shape) = (generator_at(site), shape.with_rows(rows.len()));
            tasks.push(if self.is_member(site) {
                // Every member starts at row 0 of its own secret numbers, so each of its ranges needs another seed.
                if let Generator::Random { seed, .. } = &mut generator {
                    *seed = seed.wrapping_add(SEED_STRIDE.wrapping_mul(ranges_at[site]));
                }
                ranges_at[site] += 1;
                RangeTask::new(site, rows.len(), Op::Generate { generator, first_row: 0, shape }, [(0, range)])
            } else {
                RangeTask::new(site, rows.len(), Op::Generate { generator, first_row: rows.start, shape }, [])
            });
        }
        let op = Op::Generate { generator: generator_at(leader.site_of(0)), first_row: 0, shape };
        self.add_ranges(op, tasks, vec![leader.clone()], shape)
    }

    /// The ranges of a node whose rows are counted together: first all those that are masked, then each other alone.
    pub(super) fn counted_together(&self, node: &Node) -> Vec<Vec<usize>> {
        let (masked, others): (Vec<_>, Vec<_>) = (0..node.range_count()).partition(|&range| self.masks(node, range));
        let alone = others.into_iter().map(|range| vec![range]);
        [masked].into_iter().filter(|masked| !masked.is_empty()).chain(alone).collect()
    }

    /// For each set of a federated node's ranges that are [counted together](Self::counted_together), a local node with
    /// the total of `op` over them.
    pub(super) fn count_ranges(&mut self, node: &Handle, op: impl Fn(usize) -> Op) -> Result<Vec<Handle>> {
        let mut counts = Vec::new();
        for ranges in self.counted_together(node) {
            let task = |&range: &usize| Task { site: node.site_of(range), op: op(range), inputs: vec![(0, range)] };
            let (tasks, op) = (ranges.iter().map(task).collect(), op(ranges[0]));
            let shape = op.shape(&[node.shape_of(ranges[0])])?;
            let count = self.trace(NewOp::new(op, Pattern::Reduce, tasks, vec![node.clone()], shape))?;
            self.annotations.bookkeeping.insert(count.key, ());
            counts.push(count);
        }
        Ok(counts)
    }

    /// The number of rows in each range of a result, from the values of [its counts](Self::count_ranges). A pooled count
    /// is spread in proportion to the rows of `node`. None is for a range that is known to be empty, and so left out.
    pub(super) fn rows_by_range(&self, node: &Node, counts: &[usize]) -> Vec<Option<usize>> {
        let mut rows = vec![None; node.range_count()];
        for (ranges, &count) in self.counted_together(node).iter().zip(counts) {
            let weights = ranges.iter().map(|&range| node.shape_of(range).rows as u128);
            let (all, mut before) = (weights.clone().sum::<u128>().max(1), 0);
            for (&range, weight) in ranges.iter().zip(weights) {
                let [start, end] = [before, before + weight].map(|edge| edge * count as u128 / all);
                (rows[range], before) = ((count > 0).then_some((end - start) as usize), before + weight);
            }
        }
        rows
    }
}

/// The first of these nodes that is masked and lies in the ranges of `map`.
pub(super) fn leader_of(map: &FederationMap, nodes: &[Handle]) -> Option<Handle> {
    nodes.iter().find(|node| node.is_masked() && node.map() == Some(map)).cloned()
}
