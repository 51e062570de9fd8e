//! Builds an op's tasks, by the [`Division`] that the placement rules name for it.

use fedra_common::op::{Axis, Op};
use fedra_common::{Result, Shape};

use super::trace::NewOp;
use super::{Graph, Handle, cohort};
use crate::placement::Placement;
use crate::placement::rules::{self, Division};
use crate::{FederationMap, HERE, NodeOp, Pattern, Range, SiteId, Task};

/// The task for one range of a result, with the number of rows that it gives.
pub(super) struct RangeTask {
    task: Task,
    rows: usize,
}

impl RangeTask {
    pub fn new(site: SiteId, rows: usize, op: Op, inputs: impl Into<Vec<(usize, usize)>>) -> Self {
        Self { task: Task { site, op, inputs: inputs.into() }, rows }
    }

    /// Passes one range of an input on. Binding a single input gives that input, with no copy.
    fn unchanged(site: SiteId, rows: usize, input: (usize, usize)) -> Self {
        Self::new(site, rows, Op::Bind(Axis::Rows), [input])
    }
}

impl Graph {
    /// The node for an op on nodes as they are stored.
    pub(super) fn add_op(&mut self, op: impl Into<NodeOp>, inputs: Vec<Handle>) -> Result<Handle> {
        // An input that is in pieces stays so for now, since the op may be able to work on those.
        let resolve =
            |input: Handle| if self.deferred_axis(&input).is_some() { Ok(input) } else { self.resolved(input) };
        let (op, inputs) = (op.into(), inputs.into_iter().map(resolve).collect::<Result<Vec<_>>>()?);
        let shape = shape_after(&op, &inputs)?;
        let rows = self.rows_after(&op, &inputs, shape);
        let handle = match self.on_pieces(&op, &inputs, shape)? {
            Some(handle) => handle,
            None => self.add_undeferred(op, inputs)?,
        };
        self.record_rows(&handle, rows);
        Ok(handle)
    }

    /// As [`add_op`](Self::add_op), but never as a deferred edit. Inputs that are in pieces are assembled first.
    pub(super) fn add_undeferred(&mut self, op: impl Into<NodeOp>, inputs: Vec<Handle>) -> Result<Handle> {
        let (op, inputs) = (op.into(), self.all_assembled(inputs)?);
        let shape = shape_after(&op, &inputs)?;
        let edits = self.count_edit(&op, &inputs);
        let division = rules::divide(&op, &inputs, shape);
        let handle = match self.divide_in_cohort(&division, &op, &inputs, shape)? {
            Some(handle) => handle,
            None => self.apply_division(&division, op, inputs, shape)?,
        };
        let is_placed = handle.is_federated() == (division.placement() == Placement::Rows);
        debug_assert!(is_placed || self.failure(&handle).is_some(), "{division:?}");
        if let Some(edits) = edits {
            self.set_direct_edits(&handle, edits);
        }
        Ok(handle)
    }

    fn apply_division(&mut self, division: &Division, op: NodeOp, inputs: Vec<Handle>, shape: Shape) -> Result<Handle> {
        match (division, op) {
            (Division::Local, op) => self.local_op(op, inputs, shape),
            (Division::Gather, op) => {
                let inputs = inputs.iter().map(|input| self.gather(input)).collect::<Result<_>>()?;
                self.local_op(op, inputs, shape)
            }
            (Division::Map(map), NodeOp::Shared(op)) => self.add_per_range(map, Pattern::Map, op, inputs, shape),
            (Division::Reduce(map), NodeOp::Shared(op)) => self.add_per_range(map, Pattern::Reduce, op, inputs, shape),
            (Division::Map(_) | Division::Reduce(_), NodeOp::Coordinator(_)) => {
                unreachable!("the rules divide no op that only the coordinator has")
            }
            (Division::Slice(map, rows), op) => self.add_ranges(op, slice_tasks(map, rows.clone()), inputs, shape),
            (Division::Concatenate, op) => self.add_ranges(op, self.concatenate_tasks(&inputs), inputs, shape),
            (&Division::Assign { row, col }, _) => self.assign_ranges(row, col, &inputs[0], &inputs[1]),
            (Division::Reshape(map), op) => {
                self.add_ranges(op, reshape_tasks(map, inputs[0].shape, shape), inputs, shape)
            }
            (Division::Chain(map), _) => self.chain_ranges(&inputs[0], map),
            (Division::Scan(map, scan), _) => self.scan_ranges(*scan, &inputs[0], map, shape),
            (Division::Reverse(map), op) => self.add_ranges(op, reverse_tasks(map), inputs, shape),
            (Division::Filter(_), _) => unreachable!("`Graph::filtered` builds these tasks, once it has their counts"),
            (&Division::Transpose(site), op) => {
                self.add_ranges(op, vec![RangeTask::new(site, shape.rows, Op::Transpose, [(0, 0)])], inputs, shape)
            }
        }
    }

    /// A row-wise or reducing op, with a task for each range of `map`.
    pub(super) fn add_per_range(
        &mut self,
        map: &FederationMap,
        pattern: Pattern,
        op: Op,
        mut inputs: Vec<Handle>,
        shape: Shape,
    ) -> Result<Handle> {
        let rows = map.ranges().iter().map(|range| range.rows).sum();
        let masked = cohort::leader_of(map, &inputs);
        for (position, input) in inputs.iter_mut().enumerate() {
            *input = match (rules::operand(&op, position, input, rows), &masked) {
                (Placement::Replicated, _) => self.gather(input)?,
                (_, Some(leader)) => self.align_with(input, leader)?,
                (_, None) => self.align(input, map)?,
            };
        }
        let tasks = map.spans().enumerate().map(|(range, (site, rows))| {
            let read = |(position, input): (usize, &Handle)| (position, if input.is_federated() { range } else { 0 });
            Task {
                site,
                op: op.for_rows(rows.start, rows.len()),
                inputs: inputs.iter().enumerate().map(read).collect(),
            }
        });
        let tasks = tasks.collect();
        let new = NewOp::new(op, pattern, tasks, inputs, shape);
        self.trace(if pattern == Pattern::Map { new.split_by(map.clone()) } else { new })
    }

    /// A federated node with one range for each task.
    pub(super) fn add_ranges(
        &mut self,
        op: impl Into<NodeOp>,
        tasks: Vec<RangeTask>,
        inputs: Vec<Handle>,
        shape: Shape,
    ) -> Result<Handle> {
        let map = tasks.iter().map(|range| Range { site: range.task.site, rows: range.rows }).collect();
        let tasks = tasks.into_iter().map(|range| range.task).collect();
        self.trace(NewOp::new(op, Pattern::Map, tasks, inputs, shape).split_by(map))
    }

    /// A task for each range that may have rows.
    fn concatenate_tasks(&self, inputs: &[Handle]) -> Vec<RangeTask> {
        let mut tasks = Vec::new();
        for (position, input) in inputs.iter().enumerate() {
            for range in (0..input.range_count()).filter(|&at| input.shape_of(at).rows > 0 || self.masks(input, at)) {
                tasks.push(RangeTask::unchanged(input.site_of(range), input.shape_of(range).rows, (position, range)));
            }
        }
        tasks
    }

    /// Carries out [`Division::Assign`].
    fn assign_ranges(&mut self, row: usize, col: usize, target: &Handle, block: &Handle) -> Result<Handle> {
        let rows = row..row + block.shape.rows;
        let map = target.map().cloned().unwrap_or_else(|| {
            let [above, below] = [rows.start, target.shape.rows - rows.end].map(|rows| Range { site: HERE, rows });
            let of_block = block.map().map_or(&[][..], FederationMap::ranges);
            [&[above], of_block, &[below]].concat().into_iter().filter(|range| range.rows > 0).collect()
        });
        let covered: Vec<_> = map.overlaps(rows).collect();
        let block_map = covered.iter().map(|(_, site, rows)| Range { site: *site, rows: rows.len() }).collect();
        let inputs = vec![self.align(target, &map)?, self.align(block, &block_map)?];
        let tasks = map.ranges().iter().enumerate().map(|(position, range)| {
            match position.checked_sub(covered[0].0).filter(|&piece| piece < covered.len()) {
                Some(piece) => {
                    let op = Op::Assign { row: covered[piece].2.start, col };
                    RangeTask::new(range.site, range.rows, op, [(0, position), (1, piece)])
                }
                None => RangeTask::unchanged(range.site, range.rows, (0, position)),
            }
        });
        self.add_ranges(Op::Assign { row, col }, tasks.collect(), inputs, target.shape)
    }
}

fn shape_after(op: &NodeOp, inputs: &[Handle]) -> Result<Shape> {
    op.shape(&Vec::from_iter(inputs.iter().map(|input| input.shape)))
}

fn slice_tasks(map: &FederationMap, rows: std::ops::Range<usize>) -> Vec<RangeTask> {
    let overlaps = map.overlaps(rows);
    overlaps
        .map(|(range, site, rows)| RangeTask::new(site, rows.len(), Op::Slice(Axis::Rows, rows), [(0, range)]))
        .collect()
}

fn reshape_tasks(map: &FederationMap, from: Shape, to: Shape) -> Vec<RangeTask> {
    let task = |(position, range): (usize, &Range)| {
        let rows = range.rows * from.cols / to.cols;
        RangeTask::new(range.site, rows, Op::Reshape(to.with_rows(rows)), [(0, position)])
    };
    map.ranges().iter().enumerate().map(task).collect()
}

fn reverse_tasks(map: &FederationMap) -> Vec<RangeTask> {
    let ranges = map.ranges().iter().enumerate().rev();
    ranges.map(|(position, it)| RangeTask::new(it.site, it.rows, Op::Reverse(Axis::Rows), [(0, position)])).collect()
}
