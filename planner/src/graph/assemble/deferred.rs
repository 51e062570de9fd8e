//! Deferred edits, for a matrix that a loop fills or extends bit by bit.
//!
//! An edit is an assignment or a bind. Each would copy the whole matrix, and would have to wait for the one before. So
//! after a few edits in a row the matrix is held as [`Pieces`]: an edit changes one of them, a slice reads only those
//! that it covers, and any other op has them joined first.

use std::ops::Range;

use fedra_common::kernel::DENSE_TARGET_CELLS;
use fedra_common::op::{Axis, Op};
use fedra_common::{Result, Shape};

use super::pieces::{Piece, Pieces};
use crate::graph::divide::RangeTask;
use crate::graph::{Graph, Handle, Tensor};
use crate::placement::Partitioning;
use crate::{FederationMap, Node, NodeOp};

/// The number of consecutive edits that are made directly before any is deferred. Shorter runs gain nothing from
/// pieces.
const DIRECT_EDITS: u8 = 8;

/// An edit is deferred only if the matrix is this many times the size of what it touches.
const MIN_GAIN: usize = 4;

/// The fewest cells of a local matrix whose edits are deferred. Copying a smaller one is faster than tracing an op.
const MIN_LOCAL_CELLS: usize = 4096;

/// The edits that made a node.
pub enum Edits {
    /// An ordinary node, which this many edits in a row have made with no other use in between.
    Direct(u8),
    /// The node has neither an op nor cells, and must not be an input until it is [assembled](Graph::assembled).
    Deferred(Box<Pieces>),
    /// The node was deferred, and now stands for this one.
    Assembled(Handle),
}

/// The record of each node's edits.
impl Graph {
    /// The axis along which a slice copies least, and so should be cut first.
    pub fn cheapest_cut(&self, x: &Tensor) -> Axis {
        let stored = self.deferred_axis(&x.node).unwrap_or(Axis::Rows);
        if x.transposed { stored.other() } else { stored }
    }

    /// The axis along which a node's pieces lie, if it is in pieces.
    pub(in crate::graph) fn deferred_axis(&self, node: &Node) -> Option<Axis> {
        self.pieces(node).map(|pieces| pieces.axis)
    }

    fn pieces(&self, node: &Node) -> Option<&Pieces> {
        if let Some(Edits::Deferred(pieces)) = self.annotations.edits.get(node.key) { Some(pieces) } else { None }
    }

    pub(super) fn direct_edits(&self, node: &Node) -> u8 {
        if let Some(&Edits::Direct(count)) = self.annotations.edits.get(node.key) { count } else { 0 }
    }

    pub(in crate::graph) fn set_direct_edits(&mut self, node: &Node, edits: u8) {
        let edits = edits.min(DIRECT_EDITS);
        match self.annotations.edits.get_mut(node.key) {
            Some(Edits::Direct(count)) => *count = edits,
            None if edits > 0 => {
                self.annotations.edits.insert(node.key, Edits::Direct(edits));
            }
            None | Some(Edits::Deferred(_) | Edits::Assembled(_)) => {}
        }
    }

    /// Counts an op that is made directly. An edit extends its inputs' run of edits, whose new length is returned. Any
    /// other use but a slice ends their runs.
    pub(in crate::graph) fn count_edit(&mut self, op: &NodeOp, inputs: &[Handle]) -> Option<u8> {
        match op.shared() {
            Some(Op::Assign { .. } | Op::Bind(_)) => {
                let is_federated = inputs.iter().any(|input| input.is_federated());
                let alike = inputs.iter().filter(|input| input.is_federated() == is_federated);
                alike.map(|input| self.direct_edits(input) + 1).max()
            }
            Some(Op::Slice(..)) => None,
            _ => {
                for input in inputs {
                    self.set_direct_edits(input, 0);
                }
                None
            }
        }
    }

    /// Whether the next edit of an ordinary node should be deferred. A symbolic one costs nothing to edit.
    fn should_defer(&self, node: &Node) -> bool {
        let is_expensive = node.is_federated() || node.shape.cells() >= MIN_LOCAL_CELLS;
        self.direct_edits(node) == DIRECT_EDITS && is_expensive && !self.is_symbolic(node)
    }
}

/// Ops on pieces.
impl Graph {
    /// The result of an op that can work on pieces and gains from it, or else `None`. Inputs that are not in pieces
    /// must be [resolved](Self::resolved).
    pub(in crate::graph) fn on_pieces(
        &mut self,
        op: &NodeOp,
        inputs: &[Handle],
        shape: Shape,
    ) -> Result<Option<Handle>> {
        if self.scope.is_body || shape.cells() == 0 {
            return Ok(None);
        }
        // A cohort's rows have no positions, so only their columns can be pieces.
        let is_masked = inputs.iter().any(|input| input.is_masked());
        if is_masked && matches!(op.shared(), Some(Op::Bind(Axis::Rows))) {
            return Ok(None);
        }
        match op.shared() {
            Some(&Op::Slice(axis, ref positions)) => match self.pieces(&inputs[0]) {
                Some(pieces) if pieces.axis == axis => self.join(axis, pieces.within(positions.clone())).map(Some),
                _ => Ok(None),
            },
            Some(&Op::Assign { row, col }) => self.defer_assignment(&inputs[0], row, col, &inputs[1]),
            Some(&Op::Bind(axis)) => self.defer_bind(axis, inputs, shape),
            _ => Ok(None),
        }
    }

    /// The node itself or, if it is in pieces, the one that joins them.
    pub(in crate::graph) fn assembled(&mut self, node: Handle) -> Result<Handle> {
        let (axis, pieces) = match self.annotations.edits.get(node.key) {
            None | Some(Edits::Direct(_)) => return Ok(node),
            Some(Edits::Assembled(joined)) => return Ok(joined.clone()),
            Some(Edits::Deferred(pieces)) => (pieces.axis, pieces.within(0..pieces.axis.length(node.shape))),
        };
        // The work belongs to the last edit, and not to the line that needs it done.
        let joined = self.on_behalf_of(&node, |graph| graph.join(axis, pieces))?;
        self.set_direct_edits(&joined, 0);
        self.record_rows(&joined, self.annotations.row_sets.get(node.key).cloned());
        self.annotations.edits.insert(node.key, Edits::Assembled(joined.clone()));
        Ok(joined)
    }

    pub(in crate::graph) fn all_assembled(&mut self, nodes: Vec<Handle>) -> Result<Vec<Handle>> {
        nodes.into_iter().map(|node| self.assembled(node)).collect()
    }

    /// The pieces of a node that is being edited. They are taken from it if nothing else uses it.
    fn pieces_to_edit(&mut self, node: &Handle, axis: Axis) -> Pieces {
        let is_only_use = self.is_only_use(node);
        match self.annotations.edits.get_mut(node.key) {
            Some(Edits::Deferred(pieces)) if is_only_use => pieces.take(),
            Some(Edits::Deferred(pieces)) => Pieces::clone(pieces),
            _ => Pieces::of(node.clone(), axis),
        }
    }

    /// Defers an assignment if that gains enough. The block goes into the strip of whole rows or columns that it lies
    /// in, and the strip becomes a piece.
    fn defer_assignment(&mut self, target: &Handle, row: usize, col: usize, block: &Handle) -> Result<Option<Handle>> {
        let touched = |axis: Axis| axis.resize(target.shape, axis.length(block.shape)).cells();
        let (stays_sparse, deferred_axis) = (stays_sparse(target), self.deferred_axis(target));
        let thinner = if stays_sparse || touched(Axis::Rows) <= touched(Axis::Cols) { Axis::Rows } else { Axis::Cols };
        let axis = deferred_axis.unwrap_or(thinner);
        let gains = match deferred_axis {
            Some(_) => touched(axis) / MIN_GAIN <= touched(thinner),
            None => self.should_defer(target) && touched(axis) <= target.shape.cells() / MIN_GAIN,
        };
        let fills_strip = block.shape.cells() == touched(axis);
        let would_fill_in = stays_sparse && target.is_federated() && !fills_strip;
        let would_repartition = block.is_federated() && !target.is_federated();
        let would_cut_cohort = axis == Axis::Rows && (target.is_masked() || block.is_masked());
        if !gains || would_cut_cohort || would_fill_in || would_repartition || block.shape.cells() == 0 {
            return Ok(None);
        }

        let min_rows = target.pooled_min_rows.max(if block.is_masked() { block.pooled_min_rows } else { 0 });
        let (block, mut pieces) = (self.assembled(block.clone())?, self.pieces_to_edit(target, axis));
        let (start, op) = match axis {
            Axis::Rows => (row, Op::Assign { row: 0, col }),
            Axis::Cols => (col, Op::Assign { row, col: 0 }),
        };
        let strip = if !target.is_federated() && fills_strip {
            block
        } else {
            let old = self.join(axis, pieces.within(start..start + axis.length(block.shape)))?;
            match axis {
                Axis::Rows if stays_sparse && !target.is_federated() => self.splice(old, col, block)?,
                _ => self.add_undeferred(op, vec![old, block])?,
            }
        };
        self.put(&mut pieces, start, strip)?;
        let partitioning = match (target.map(), self.deferred_axis(target), axis) {
            (Some(map), None, Axis::Rows) => Partitioning::Rows(FederationMap::coalesced(vec![map.clone()])),
            _ => target.partitioning.clone(),
        };
        Ok(Some(self.insert_deferred(pieces, target, target.shape, partitioning, min_rows)))
    }

    /// Sparse rows with a block in place of their cells from `col` on, and still sparse.
    fn splice(&mut self, rows: Handle, col: usize, block: Handle) -> Result<Handle> {
        let left = self.add_undeferred(Op::Slice(Axis::Cols, 0..col), vec![rows.clone()])?;
        let right = self.add_undeferred(Op::Slice(Axis::Cols, col + block.shape.cols..rows.shape.cols), vec![rows])?;
        self.add_undeferred(Op::Bind(Axis::Cols), vec![left, block, right])
    }

    /// Defers a bind if that gains enough. The longest input is the base, and takes the others as pieces before or
    /// after it.
    fn defer_bind(&mut self, axis: Axis, inputs: &[Handle], shape: Shape) -> Result<Option<Handle>> {
        let length = |input: &Handle| axis.length(input.shape);
        let (base_at, base) = inputs.iter().enumerate().max_by_key(|(_, input)| length(input)).expect("there is one");
        let gains = match self.deferred_axis(base) {
            Some(own) => own == axis,
            // A join's result is large, and a script mostly reads it a column at a time.
            None if axis == Axis::Cols && inputs.iter().all(|input| self.has_keyed_rows(input)) => true,
            None => self.should_defer(base) && axis.length(shape) - length(base) <= length(base) / MIN_GAIN,
        };
        // The base must keep its ranges. In a `cbind`, all inputs move to the ranges of one that may not leave its
        // sites.
        let would_move_base = |input: &Handle| {
            (input.is_federated() && !base.is_federated())
                || (axis == Axis::Cols && input.restricted_by.is_some() && base.restricted_by.is_none())
        };
        if !gains || inputs.iter().any(would_move_base) {
            return Ok(None);
        }

        let (mut pieces, mut maps) = (self.pieces_to_edit(base, axis), Vec::new());
        let base_start: usize = inputs[..base_at].iter().map(length).sum();
        let (mut added, mut start) = (Vec::new(), 0);
        for (at, input) in inputs.iter().enumerate().filter(|(_, input)| length(input) > 0) {
            let mut piece = input.clone();
            if at != base_at {
                piece = self.assembled(piece)?;
                piece = match (base.map(), axis) {
                    (Some(_), Axis::Cols) if base.is_masked() => {
                        self.align_with(&piece, &pieces.within(0..1)[0].node)?
                    }
                    (Some(map), Axis::Cols) => self.align(&piece, map)?,
                    (Some(_), Axis::Rows) if !piece.is_federated() => self.stack(vec![piece])?,
                    _ => piece,
                };
                added.push((start, piece.clone()));
            }
            maps.extend(piece.map().cloned());
            start += length(input);
        }
        // Insert from the base outwards, so that there is never a gap between the pieces.
        pieces.shift(base_start);
        added.sort_by_key(|(start, _)| start.abs_diff(base_start));
        for (start, piece) in added {
            self.put(&mut pieces, start, piece)?;
        }
        let partitioning = match axis {
            Axis::Rows if base.is_federated() => Partitioning::Rows(FederationMap::coalesced(maps)),
            _ => base.partitioning.clone(),
        };
        let min_rows = inputs.iter().filter(|input| input.is_masked()).map(|input| input.pooled_min_rows).max();
        Ok(Some(self.insert_deferred(pieces, base, shape, partitioning, min_rows.unwrap_or(0))))
    }

    /// The node for the pieces that an edit has made of `base`.
    fn insert_deferred(
        &mut self,
        pieces: Pieces,
        base: &Node,
        shape: Shape,
        partitioning: Partitioning,
        pooled_min_rows: u32,
    ) -> Handle {
        let node = Node {
            partitioning,
            media: base.media.clone(),
            restricted_by: base.restricted_by,
            pooled_min_rows,
            ..self.describe(shape, base.density)
        };
        let handle = self.insert(node);
        self.annotations.edits.insert(handle.key, Edits::Deferred(Box::new(pieces)));
        handle
    }

    /// Puts a node among the pieces, and joins each run of them that this makes full.
    fn put(&mut self, pieces: &mut Pieces, mut position: usize, node: Handle) -> Result<()> {
        self.draw_here(&node);
        pieces.put(position, node, 0);
        for level in 0..u8::MAX {
            let Some(run) = pieces.full_run(position, level) else { break };
            position = run.start;
            let joined = self.join(pieces.axis, pieces.within(run))?;
            pieces.put(position, joined, level + 1);
        }
        Ok(())
    }

    /// An ordinary node for pieces that follow one another along an axis.
    fn join(&mut self, axis: Axis, pieces: Vec<Piece>) -> Result<Handle> {
        let mut parts = Vec::with_capacity(pieces.len());
        for Piece { node, span, .. } in pieces {
            let is_whole = span.len() == axis.length(node.shape);
            parts.push(if is_whole { node } else { self.part_of(node, axis, span)? });
        }
        match (&parts[..], axis) {
            ([only], _) => Ok(only.clone()),
            ([first, ..], Axis::Rows) if first.is_federated() => self.stack(parts),
            _ => self.add_undeferred(Op::Bind(axis), parts),
        }
    }

    /// A slice of a piece. Columns of a slice that has not run yet come from its source, so that it need not run.
    fn part_of(&mut self, piece: Handle, axis: Axis, span: Range<usize>) -> Result<Handle> {
        if let Some(pending) = self.pending_op(&piece).cloned()
            && let (Axis::Cols, Some(Op::Slice(Axis::Cols, outer))) = (axis, pending.op.shared())
        {
            let columns = outer.start + span.start..outer.start + span.end;
            return self.add_undeferred(Op::Slice(axis, columns), vec![self.handle(&pending.inputs[0])]);
        }
        self.add_undeferred(Op::Slice(axis, span), vec![piece])
    }

    /// `rbind`, with the neighbouring ranges of a site made one, as [`FederationMap::coalesced`] has them.
    fn stack(&mut self, inputs: Vec<Handle>) -> Result<Handle> {
        let (op, shapes) = (Op::Bind(Axis::Rows), Vec::from_iter(inputs.iter().map(|input| input.shape)));
        let rows = |&(at, range): &(usize, usize)| inputs[at].shape_of(range).rows;
        let site = |&(at, range): &(usize, usize)| inputs[at].site_of(range);
        let ranges = (0..inputs.len()).flat_map(|at| (0..inputs[at].range_count()).map(move |range| (at, range)));
        let ranges: Vec<_> = ranges.filter(|range| rows(range) > 0).collect();
        let runs = ranges.chunk_by(|a, b| site(a) == site(b));
        let tasks =
            runs.map(|run| RangeTask::new(site(&run[0]), run.iter().map(rows).sum(), op.clone(), run)).collect();
        let shape = op.shape(&shapes)?;
        self.add_ranges(op, tasks, inputs, shape)
    }
}

/// Whether a matrix is sparse and too large to be made dense, so that it cannot change in place either.
pub fn stays_sparse(node: &Node) -> bool {
    node.shape.cells() > DENSE_TARGET_CELLS && node.density < 0.2
}
