//! Ops in which the order of the rows matters, so that ranges must know something of each other.

use std::rc::Rc;

use fedra_common::op::{Axis, Binary, CoordinatorOp, Op, Over, Reduction, Scan};
use fedra_common::{Result, Shape};

use super::divide::share;
use super::{Graph, Kind, Node, PendingOp, Task, Tensor};
use crate::{FederationMap, SiteId};

impl Graph {
    pub fn reverse(&mut self, x: &Tensor) -> Result<Tensor> {
        self.apply_either(Op::Reverse(Axis::Rows), Op::Reverse(Axis::Cols), std::slice::from_ref(x))
    }

    /// The cells whose column less their row is within `from..=to`.
    pub fn band(&mut self, x: &Tensor, from: i64, to: i64) -> Result<Tensor> {
        self.apply_either(Op::Band { from, to }, Op::Band { from: -to, to: -from }, std::slice::from_ref(x))
    }

    /// Running values down the columns.
    pub fn scan(&mut self, scan: Scan, x: &Tensor) -> Result<Tensor> {
        let (op, x) = (Op::Scan(scan, Axis::Rows), std::slice::from_ref(x));
        if scan == Scan::Recurrence { self.apply(op, x) } else { self.apply_either(op, Op::Scan(scan, Axis::Cols), x) }
    }

    /// Each range reports its total, all in the same round, and then gets what it carries on from.
    pub(super) fn scan_ranges(
        &mut self,
        scan: Scan,
        x: &Rc<Node>,
        map: &FederationMap,
        shape: Shape,
    ) -> Result<Rc<Node>> {
        if scan == Scan::Recurrence {
            return self.recur_in_turn(x, map);
        }
        let (op, mut inputs, mut shares) = (Op::Scan(scan, Axis::Rows), vec![x.clone()], Vec::new());
        let (mut before, mut carried) = (None, 0..0);
        for (range, (site, rows)) in map.spans().enumerate() {
            let own = [(0, range)].into_iter().chain(carried.clone().map(|input| (input, 0)));
            shares.push(share(site, rows.len(), op.clone(), Vec::from_iter(own)));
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
        self.ranges(op, shares, inputs, shape)
    }

    /// What `part`, one range at `site`, hands on to the next, if it was handed `before`.
    fn carry(&mut self, scan: Scan, part: &Tensor, site: SiteId, before: Option<Tensor>) -> Result<Tensor> {
        if matches!(scan, Scan::Min | Scan::Max) {
            let own = self.reduce_range(scan.total(), Over::Rows, part.clone())?;
            let function = if scan == Scan::Min { Binary::Min } else { Binary::Max };
            return before.map_or(Ok(own.clone()), |before| self.zip(function, vec![before, own]));
        }
        let (op, inputs) = (CoordinatorOp::Carry(scan), vec![part.node.clone()]);
        let tasks = vec![Task { site, op: Op::Reduce(scan.total(), Over::Rows), inputs: vec![(0, 0)] }];
        let pending_op =
            PendingOp { op: op.into(), inputs, kind: Kind::Merge, tasks, symbolic: None, withholds: false };
        let own = self.trace(pending_op, part.shape().with_rows(scan.carry_rows()), None)?;
        own.is_bookkeeping.set(true);
        Ok(before.map_or(Ok(own.clone()), |before| self.coordinator_node(op, vec![before.node, own]))?.into())
    }

    /// What the other ranges need to know of one.
    pub(super) fn reduce_range(&mut self, reduction: Reduction, over: Over, part: Tensor) -> Result<Tensor> {
        let reduced = self.reduce(reduction, over, &[part])?;
        reduced.node.is_bookkeeping.set(true);
        Ok(reduced)
    }

    /// Each range waits for the last value of the one before. Any summary of a range would round differently, and
    /// could not tell what an infinite factor makes of the sign of the value before it.
    fn recur_in_turn(&mut self, x: &Rc<Node>, map: &FederationMap) -> Result<Rc<Node>> {
        let (op, mut pieces) = (Op::Scan(Scan::Recurrence, Axis::Rows), Vec::<Rc<Node>>::new());
        for (site, rows) in map.spans() {
            let mut inputs = vec![self.slice(&x.clone().into(), Axis::Rows, rows.clone())?.node];
            if let Some(before) = pieces.last() {
                let last = self.slice(&before.clone().into(), Axis::Rows, before.shape.rows - 1..before.shape.rows)?;
                inputs.push(self.reduce_range(Reduction::Sum, Over::All, last)?.node);
            }
            let own = share(site, rows.len(), op.clone(), Vec::from_iter((0..inputs.len()).map(|input| (input, 0))));
            pieces.push(self.ranges(op.clone(), vec![own], inputs, Shape::new(rows.len(), 1))?);
        }
        self.node(Op::Bind(Axis::Rows), pieces)
    }
}
