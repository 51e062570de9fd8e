//! Brings a value into another partitioning: to the coordinator, or into the ranges of a federation map.

use fedra_common::op::{Axis, Op};
use fedra_common::{Error, ErrorKind, Result};

use super::divide::RangeTask;
use super::trace::NewOp;
use super::{Graph, Handle};
use crate::placement::Partitioning;
use crate::placement::rules::{self, Alignment};
use crate::{FederationMap, HERE, Node, Pattern, Range, Task};

impl Graph {
    /// The value as a local node.
    pub(super) fn gather(&mut self, value: &Handle) -> Result<Handle> {
        let value = self.resolved(value.clone())?;
        if !value.is_federated() {
            return Ok(value);
        }
        let (op, shape) = (Op::Bind(Axis::Rows), value.shape);
        let task =
            Task { site: HERE, op: op.clone(), inputs: (0..value.range_count()).map(|range| (0, range)).collect() };
        self.trace(NewOp::new(op, Pattern::Gather, vec![task], vec![value], shape))
    }

    /// The value in the ranges of `map`.
    pub(super) fn align(&mut self, value: &Handle, map: &FederationMap) -> Result<Handle> {
        let value = self.resolved(value.clone())?;
        match rules::align(&value, self.is_symbolic(&value), map) {
            Alignment::Aligned => Ok(value),
            Alignment::Repartition(own) => self.repartition(&value, &own, map),
            Alignment::Generate if self.try_draw_at(&value, map) => {
                let (op, inputs) = self.symbolic_op(&value).expect("the value is symbolic");
                self.add_per_range(map, Pattern::Map, op, inputs, value.shape)
            }
            // Random numbers that the coordinator draws are scattered too, so that the matrix has one value everywhere.
            Alignment::Generate | Alignment::Scatter => self.scatter(&value, map),
        }
    }

    /// Keeps a gathered or scattered value alive for as long as its source, so that it is moved only once.
    pub(super) fn keep_with_source(&mut self, moved: &Handle, source: &Node) {
        let kept = self.annotations.repartitioned.entry(source.key).expect("the source is live");
        kept.or_default().push(moved.clone());
    }

    pub(super) fn scatter(&mut self, value: &Handle, map: &FederationMap) -> Result<Handle> {
        let inputs = vec![self.gather(value)?];
        let tasks =
            map.spans().map(|(site, rows)| Task { site, op: Op::Slice(Axis::Rows, rows), inputs: vec![(0, 0)] });
        let op = Op::Slice(Axis::Rows, 0..value.shape.rows);
        self.trace(NewOp::new(op, Pattern::Scatter, tasks.collect(), inputs, value.shape).split_by(map.clone()))
    }

    /// Builds each range of `map` from slices of the value's `own` ranges.
    fn repartition(&mut self, value: &Handle, own: &FederationMap, map: &FederationMap) -> Result<Handle> {
        let (mut slices, mut tasks) = (Vec::new(), Vec::new());
        for (site, rows) in map.spans() {
            let (first_slice, mut start) = (slices.len(), rows.start);
            for (_, holder, held) in own.overlaps(rows.clone()) {
                let slice = self.add_op(Op::Slice(Axis::Rows, start..start + held.len()), vec![value.clone()])?;
                start += held.len();
                if holder == site {
                    slices.push(slice);
                } else if let Some(refuser) = slice.restricted_by {
                    let reason = "it releases only aggregates, and the operands' rows lie at different sites";
                    let error = Error::new(ErrorKind::Refused, reason)
                        .with_help("combine only matrices that are split, sliced and filtered alike");
                    return Ok(self.refused(value.shape, Partitioning::Rows(map.clone()), refuser, error));
                } else {
                    slices.push(self.scatter(&slice, &FederationMap::from_iter([Range { site, rows: held.len() }]))?);
                }
            }
            let reads = Vec::from_iter((first_slice..slices.len()).map(|slice| (slice, 0)));
            tasks.push(RangeTask::new(site, rows.len(), Op::Bind(Axis::Rows), reads));
        }
        self.add_ranges(Op::Bind(Axis::Rows), tasks, slices, value.shape)
    }
}
