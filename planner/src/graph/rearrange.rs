//! The same value in another arrangement of ranges.

use std::rc::Rc;

use fedra_common::Result;
use fedra_common::op::{Axis, Op};

use super::divide::share;
use super::{Graph, Kind, Node, PendingOp, Task};
use crate::{FederationMap, HERE, Range};

impl Graph {
    /// The value in one piece, at the coordinator.
    pub(super) fn gather(&mut self, node: &Rc<Node>) -> Result<Rc<Node>> {
        let node = &self.as_drawn(node)?;
        if node.map.is_none() {
            return Ok(node.clone());
        }
        let op = Op::Bind(Axis::Rows);
        let task =
            Task { site: HERE, op: op.clone(), inputs: (0..node.range_count()).map(|range| (0, range)).collect() };
        self.trace(
            PendingOp {
                op: op.into(),
                inputs: vec![node.clone()],
                kind: Kind::Gather,
                tasks: vec![task],
                symbolic: None,
                withholds: false,
            },
            node.shape,
            None,
        )
    }

    /// The value in the ranges of `map`.
    pub(super) fn align(&mut self, node: &Rc<Node>, map: &FederationMap) -> Result<Rc<Node>> {
        let node = &self.as_drawn(node)?;
        let symbolic = node.pending_op().and_then(|pending_op| pending_op.as_symbolic());
        match (&node.map, symbolic) {
            (Some(own), _) if own == map => Ok(node.clone()),
            (Some(own), _) if node.shape.rows > 0 => self.realign(node, own, map),
            // Each site makes its own part.
            (None, Some((op, inputs))) if self.draw_at(node, map) => self.along(op, inputs, node.shape, map),
            _ => self.scatter(node, map),
        }
    }

    /// Cuts a value at the coordinator, so that each site is sent only its own rows.
    fn scatter(&mut self, node: &Rc<Node>, map: &FederationMap) -> Result<Rc<Node>> {
        let inputs = vec![self.gather(node)?];
        let tasks = map
            .spans()
            .map(|(site, rows)| Task { site, op: Op::Slice(Axis::Rows, rows), inputs: vec![(0, 0)] })
            .collect();
        let op = Op::Slice(Axis::Rows, 0..node.shape.rows);
        self.trace(
            PendingOp { op: op.into(), inputs, kind: Kind::Scatter, tasks, symbolic: None, withholds: false },
            node.shape,
            Some(map.clone()),
        )
    }

    /// Only the rows that change their site pass through the coordinator.
    fn realign(&mut self, node: &Rc<Node>, own: &FederationMap, map: &FederationMap) -> Result<Rc<Node>> {
        let (mut pieces, mut shares) = (Vec::new(), Vec::new());
        for (site, rows) in map.spans() {
            let (first_piece, mut start) = (pieces.len(), rows.start);
            for (_, holder, held) in own.overlaps(rows.clone()) {
                let piece = self.node(Op::Slice(Axis::Rows, start..start + held.len()), vec![node.clone()])?;
                if let Some(keeper) = piece.kept_by.filter(|_| holder != site) {
                    let reason = "it releases only aggregates, and the operands' rows lie at different sites";
                    let error = fedra_common::Error::new(fedra_common::ErrorKind::Refused, reason)
                        .with_help("combine only matrices that are split, sliced and filtered alike");
                    return Ok(self.refused(node.shape, Some(map.clone()), keeper, error));
                }
                start += held.len();
                pieces.push(if holder == site {
                    piece
                } else {
                    self.scatter(&piece, &[Range { site, rows: held.len() }].into_iter().collect())?
                });
            }
            shares.push(share(
                site,
                rows.len(),
                Op::Bind(Axis::Rows),
                (first_piece..pieces.len()).map(|piece| (piece, 0)).collect::<Vec<_>>(),
            ));
        }
        self.ranges(Op::Bind(Axis::Rows), shares, pieces, node.shape)
    }
}
