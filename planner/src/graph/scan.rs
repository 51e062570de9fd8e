//! Running values down the rows of a federated matrix, in which each range must know something of those before it.

use fedra_common::op::{Axis, Binary, CoordinatorOp, Op, Over, Reduction, Scan};
use fedra_common::{Result, Shape};

use super::divide::RangeTask;
use super::trace::NewOp;
use super::{Graph, Handle, Tensor};
use crate::{FederationMap, Node, Pattern, SiteId, Task};

impl Graph {
    /// Carries out [`Division::Scan`](crate::placement::rules::Division::Scan).
    pub(super) fn scan_ranges(&mut self, scan: Scan, x: &Handle, map: &FederationMap, shape: Shape) -> Result<Handle> {
        let (op, mut inputs, mut tasks) = (Op::Scan(scan, Axis::Rows), vec![x.clone()], Vec::new());
        // The carry of the ranges so far, and the positions of its rows among the inputs.
        let (mut before, mut carried) = (None, 0..0);
        for (range, (site, rows)) in map.spans().enumerate() {
            let reads = [(0, range)].into_iter().chain(carried.clone().map(|input| (input, 0)));
            tasks.push(RangeTask::new(site, rows.len(), op.clone(), Vec::from_iter(reads)));
            if rows.end < shape.rows {
                let part = self.slice(&x.clone().into(), Axis::Rows, rows)?;
                let carry = self.carry(scan, &part, site, before.take())?;
                carried = inputs.len()..inputs.len() + scan.carry_rows();
                for row in 0..scan.carry_rows() {
                    let row = self.slice(&carry, Axis::Rows, row..row + 1)?;
                    inputs.push(self.local(&row)?.0);
                }
                before = Some(carry);
            }
        }
        self.add_ranges(op, tasks, inputs, shape)
    }

    /// The carry that `part`, one range at `site`, hands on to the next, if it was handed `before`.
    fn carry(&mut self, scan: Scan, part: &Tensor, site: SiteId, before: Option<Tensor>) -> Result<Tensor> {
        if matches!(scan, Scan::Min | Scan::Max) {
            let own = self.summarise_range(scan.total(), Over::Rows, part.clone())?;
            let Some(before) = before else { return Ok(own) };
            return self.zip(if scan == Scan::Min { Binary::Min } else { Binary::Max }, vec![before, own]);
        }
        let (op, shape) = (CoordinatorOp::Carry(scan), part.shape().with_rows(scan.carry_rows()));
        let total = Task { site, op: Op::Reduce(scan.total(), Over::Rows), inputs: vec![(0, 0)] };
        let own = self.trace(NewOp::new(op, Pattern::Reduce, vec![total], vec![part.node.clone()], shape))?;
        self.annotations.bookkeeping.insert(own.key, ());
        let Some(before) = before else { return Ok(own.into()) };
        Ok(self.add_op(op, vec![before.node, own])?.into())
    }

    /// Carries out [`Division::Chain`](crate::placement::rules::Division::Chain), for a recurrence. Any summary of a
    /// range would round differently, and could not tell what an infinite factor makes of the sign of the value before
    /// it.
    pub(super) fn chain_ranges(&mut self, x: &Handle, map: &FederationMap) -> Result<Handle> {
        let (op, mut parts) = (Op::Scan(Scan::Recurrence, Axis::Rows), Vec::<Handle>::new());
        for (site, rows) in map.spans() {
            let mut inputs = vec![self.slice(&x.clone().into(), Axis::Rows, rows.clone())?.node];
            if let Some(before) = parts.last() {
                let last = self.slice(&before.clone().into(), Axis::Rows, before.shape.rows - 1..before.shape.rows)?;
                inputs.push(self.summarise_range(Reduction::Sum, Over::All, last)?.node);
            }
            let reads = Vec::from_iter((0..inputs.len()).map(|input| (input, 0)));
            let task = RangeTask::new(site, rows.len(), op.clone(), reads);
            parts.push(self.add_ranges(op.clone(), vec![task], inputs, Shape::new(rows.len(), 1))?);
        }
        self.add_op(Op::Bind(Axis::Rows), parts)
    }

    /// A reduction of one range, as [bookkeeping](Self::is_bookkeeping).
    pub(super) fn summarise_range(&mut self, reduction: Reduction, over: Over, part: Tensor) -> Result<Tensor> {
        let summary = self.reduce(reduction, over, &[part])?;
        self.annotations.bookkeeping.insert(summary.node.key, ());
        Ok(summary)
    }

    /// Whether a node is a summary of one range that another op needs and the script never sees, such as a carry or the
    /// number of rows that a filter keeps.
    pub fn is_bookkeeping(&self, node: &Node) -> bool {
        self.annotations.bookkeeping.contains_key(node.key)
    }
}
