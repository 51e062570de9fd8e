//! Puts a matrix together from others: `rbind`, `cbind` and assignment to an index.

mod deferred;
mod pieces;

use fedra_common::op::{Axis, Op};
use fedra_common::{Result, kernel};

pub(super) use self::deferred::Edits;
use super::metadata::Metadata;
use super::{Graph, Tensor};
use crate::placement::rules;

impl Graph {
    pub fn bind(&mut self, axis: Axis, inputs: &[Tensor]) -> Result<Tensor> {
        match inputs {
            [only] => Ok(only.clone()),
            _ => self.apply_either(Op::Bind(axis), Op::Bind(axis.other()), inputs),
        }
    }

    /// Writes `block` over `target` from a cell on. That is done in place if both are materialised at the coordinator
    /// and this is the target's last use.
    pub fn assign(&mut self, mut target: Tensor, row: usize, col: usize, block: &Tensor) -> Result<Tensor> {
        let op = Op::Assign { row, col };
        let shape = op.shape(&[target.shape(), block.shape()])?;
        let metadata = Metadata::after(&op, &[target.clone(), block.clone()], shape)?;
        if block.shape() == target.shape() {
            return Ok(Tensor { metadata, ..block.clone() });
        }
        if self.deferred_axis(&target.node).is_none() {
            target.node = self.resolved(target.node)?;
        }
        if target.transposed && !target.node.is_federated() {
            let stored = Tensor::from(target.node);
            return Ok(Tensor { metadata, ..self.assign(stored, col, row, &block.t())?.t() });
        }
        if !target.node.is_federated()
            && !deferred::stays_sparse(&target.node)
            && !self.resolved(block.node.clone())?.is_federated()
            && let (_, Some(block)) = self.local(block)?
            && let Some(cells) = self.materialise(&target.node)?
        {
            let edits = self.direct_edits(&target.node);
            // If the target is dead now, the graph lets go of its cells, and the kernel need not copy them.
            drop(target);
            self.reclaim();
            let changed = self.insert_value(kernel::assign(cells, row, col, &block)?);
            self.set_direct_edits(&changed, edits);
            return Ok(Tensor { metadata, ..changed.into() });
        }
        let transposed = rules::assigns_transposed(target.view(), block.view());
        let inputs = vec![self.oriented(&target, transposed)?, self.oriented(block, transposed)?];
        // The op may then be the target's only use, and take its pieces without a copy.
        drop(target);
        let (op, since) = (if transposed { Op::Assign { row: col, col: row } } else { op }, self.next_serial);
        let result = Tensor { node: self.add_op(op, inputs)?, transposed, metadata };
        self.record_orientation(&result, since);
        Ok(result)
    }
}
