//! The placement rule: how an op on federated inputs divides into one task for each range.

use std::rc::Rc;

use fedra_common::op::{Algebra, Axis, CoordinatorOp, Form, Op};
use fedra_common::{Result, Shape};

use super::{Graph, Kind, Node, PendingOp, Task, assemble};
use crate::{FederationMap, HERE, Range, SiteId};

/// A task, with the number of rows that it gives.
pub(super) type Share = (Task, usize);

impl Graph {
    /// The node for an op.
    pub(super) fn node(&mut self, op: Op, mut inputs: Vec<Rc<Node>>) -> Result<Rc<Node>> {
        for input in inputs.iter_mut().filter(|input| input.deferred_axis().is_none()) {
            *input = self.as_drawn(input)?;
        }
        let shape = op.shape(&Vec::from_iter(inputs.iter().map(|input| input.shape)))?;
        let rows = self.rows_after(&op, &inputs, shape);
        let node = match self.on_pieces(&op, &inputs, shape)? {
            Some(node) => node,
            None => self.direct(op, inputs)?,
        };
        node.has_rows(rows);
        Ok(node)
    }

    /// The node for an op that only the coordinator has. Its inputs are gathered there.
    pub(super) fn coordinator_node(&mut self, op: CoordinatorOp, mut inputs: Vec<Rc<Node>>) -> Result<Rc<Node>> {
        for input in inputs.iter_mut().filter(|input| input.deferred_axis().is_none()) {
            *input = self.as_drawn(input)?;
        }
        let shape = op.shape(&Vec::from_iter(inputs.iter().map(|input| input.shape)))?;
        if op == CoordinatorOp::Algebra(Algebra::Solve) {
            self.pair(&inputs);
        }
        for input in &mut inputs {
            *input = self.assembled(input)?;
            input.set_direct_edits(0);
        }
        if inputs.iter().any(|input| input.map.is_some()) {
            inputs = inputs.iter().map(|input| self.gather(input)).collect::<Result<_>>()?;
        }
        self.whole(op.into(), inputs, shape)
    }

    /// The node for an op that takes its inputs whole, and not as pieces.
    pub(super) fn direct(&mut self, op: Op, inputs: Vec<Rc<Node>>) -> Result<Rc<Node>> {
        let inputs = inputs.iter().map(|input| self.assembled(input)).collect::<Result<Vec<_>>>()?;
        let shapes: Vec<Shape> = inputs.iter().map(|input| input.shape).collect();
        let (shape, edits) = (op.shape(&shapes)?, assemble::edits_after(&op, &inputs));
        let node = self.divided(op, inputs, &shapes, shape)?;
        if let Some(edits) = edits {
            node.set_direct_edits(edits);
        }
        Ok(node)
    }

    /// Where the op cannot be divided, its inputs are gathered at the coordinator.
    fn divided(&mut self, op: Op, inputs: Vec<Rc<Node>>, shapes: &[Shape], shape: Shape) -> Result<Rc<Node>> {
        if inputs.iter().all(|input| input.map.is_none()) {
            return self.whole(op.into(), inputs, shape);
        }
        let first = inputs[0].map.clone();
        match (&op, first) {
            _ if op.form() != Form::Whole => {
                let rows = op.rows_spanned(shapes, shape);
                let cut = inputs.iter().enumerate().filter(|(position, input)| op.cuts(*position, input.shape, rows));
                // The input that cannot move, or else the largest, stays where it is.
                let guides =
                    cut.filter_map(|(_, input)| Some((input.kept_by.is_some(), input.shape.cols, input.map.clone()?)));
                if let Some((.., map)) = guides.rev().max_by_key(|&(is_kept, cols, _)| (is_kept, cols)) {
                    return self.along(op, inputs, shape, &map);
                }
            }
            (Op::Slice(Axis::Rows, rows), Some(map)) if !rows.is_empty() => {
                let shares = map
                    .overlaps(rows.clone())
                    .map(|(range, site, rows)| share(site, rows.len(), Op::Slice(Axis::Rows, rows), [(0, range)]));
                return self.ranges(op.clone(), shares.collect(), inputs, shape);
            }
            (Op::Bind(Axis::Rows), _) if shape.rows > 0 => {
                let ranges = inputs
                    .iter()
                    .enumerate()
                    .flat_map(|(position, input)| (0..input.range_count()).map(move |range| (position, input, range)));
                let shares = ranges.map(|(position, input, range)| {
                    unchanged(input.home(range), input.shape_of(range).rows, (position, range))
                });
                let shares = shares.filter(|(_, rows)| *rows > 0).collect();
                return self.ranges(op, shares, inputs, shape);
            }
            (Op::Assign { row, col }, _) if shapes[1].cells() > 0 => {
                return self.assigned(*row, *col, &inputs[0], &inputs[1]);
            }
            (Op::Reshape(_), Some(map))
                if shape.cells() > 0
                    && map.ranges().iter().all(|range| (range.rows * shapes[0].cols).is_multiple_of(shape.cols)) =>
            {
                let shares = map.ranges().iter().zip(0..).map(|(range, position)| {
                    let rows = range.rows * shapes[0].cols / shape.cols;
                    share(range.site, rows, Op::Reshape(shape.with_rows(rows)), [(0, position)])
                });
                return self.ranges(op, shares.collect(), inputs, shape);
            }
            (Op::Scan(scan, _), Some(map)) => return self.scan_ranges(*scan, &inputs[0], &map, shape),
            (Op::Reverse(_), Some(map)) => {
                let ranges = map.ranges().iter().enumerate().rev();
                let shares = ranges.map(|(position, range)| share(range.site, range.rows, op.clone(), [(0, position)]));
                return self.ranges(op.clone(), shares.collect(), inputs, shape);
            }
            (Op::Transpose, Some(map)) if map.ranges().len() == 1 => {
                return self.ranges(
                    op,
                    vec![share(map.ranges()[0].site, shape.rows, Op::Transpose, [(0, 0)])],
                    inputs,
                    shape,
                );
            }
            _ => {}
        }
        let inputs = inputs.iter().map(|input| self.gather(input)).collect::<Result<_>>()?;
        self.whole(op.into(), inputs, shape)
    }

    /// A row-wise or reducing op, range by range along `map`. Inputs that it cuts are aligned with the map, and
    /// the others are broadcast.
    pub(super) fn along(
        &mut self,
        op: Op,
        mut inputs: Vec<Rc<Node>>,
        shape: Shape,
        map: &FederationMap,
    ) -> Result<Rc<Node>> {
        let rows = map.ranges().iter().map(|range| range.rows).sum();
        for (position, input) in inputs.iter_mut().enumerate() {
            let is_cut = op.cuts(position, input.shape, rows) && (rows != 1 || input.map.is_some());
            *input = if is_cut { self.align(input, map)? } else { self.gather(input)? };
        }
        let tasks = map.spans().enumerate().map(|(range, (site, rows))| Task {
            site,
            op: op.for_rows(rows.start, rows.len()),
            inputs: inputs
                .iter()
                .enumerate()
                .map(|(position, input)| (position, if input.map.is_some() { range } else { 0 }))
                .collect(),
        });
        let tasks = tasks.collect();
        let (kind, map) =
            if op.form() == Form::Reducing { (Kind::Merge, None) } else { (Kind::Ranges, Some(map.clone())) };
        self.trace(PendingOp { op: op.into(), inputs, kind, tasks, symbolic: None, withholds: false }, shape, map)
    }

    /// A node with one range for each share.
    pub(super) fn ranges(
        &mut self,
        op: Op,
        shares: Vec<Share>,
        inputs: Vec<Rc<Node>>,
        shape: Shape,
    ) -> Result<Rc<Node>> {
        let map = shares.iter().map(|(task, rows)| Range { site: task.site, rows: *rows }).collect();
        let tasks = shares.into_iter().map(|(task, _)| task).collect();
        self.trace(
            PendingOp { op: op.into(), inputs, kind: Kind::Ranges, tasks, symbolic: None, withholds: false },
            shape,
            Some(map),
        )
    }

    /// A target in one piece takes on the ranges of a federated block, so that the block need not move.
    fn assigned(&mut self, row: usize, col: usize, target: &Rc<Node>, block: &Rc<Node>) -> Result<Rc<Node>> {
        let rows = row..row + block.shape.rows;
        let map = target.map.clone().unwrap_or_else(|| {
            let [above, below] = [rows.start, target.shape.rows - rows.end].map(|rows| Range { site: HERE, rows });
            let theirs = block.map.iter().flat_map(|map| map.ranges().iter().copied());
            [above].into_iter().chain(theirs).chain([below]).filter(|range| range.rows > 0).collect()
        });
        let touched: Vec<_> = map.overlaps(rows).collect();
        let block_map = touched.iter().map(|(_, site, rows)| Range { site: *site, rows: rows.len() }).collect();
        let inputs = vec![self.align(target, &map)?, self.align(block, &block_map)?];
        let shares = map.ranges().iter().enumerate().map(|(position, range)| {
            let piece = position.wrapping_sub(touched[0].0);
            match touched.get(piece) {
                Some((.., rows)) => {
                    share(range.site, range.rows, Op::Assign { row: rows.start, col }, [(0, position), (1, piece)])
                }
                None => unchanged(range.site, range.rows, (0, position)),
            }
        });
        self.ranges(Op::Assign { row, col }, shares.collect(), inputs, target.shape)
    }
}

pub(super) fn share(site: SiteId, rows: usize, op: Op, inputs: impl Into<Vec<(usize, usize)>>) -> Share {
    (Task { site, op, inputs: inputs.into() }, rows)
}

/// Binding one input gives that input, with no copy.
fn unchanged(site: SiteId, rows: usize, input: (usize, usize)) -> Share {
    share(site, rows, Op::Bind(Axis::Rows), [input])
}
