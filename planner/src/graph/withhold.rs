//! `withheld(x)`: the same pending value, with the sites giving NaN for small cells in place of a refusal.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use fedra_common::Result;
use fedra_common::op::Op;

use super::{Graph, Kind, Node, PendingOp, Tensor};

/// Whether a withheld input shows as NaN in the result. A comparison would turn it into a wrong number.
fn passes_nan_on(op: &Op) -> bool {
    match op {
        Op::Zip(function) => !function.is_predicate(),
        Op::Map(function) => !function.is_predicate() && function.of(f64::NAN).is_nan(),
        _ => matches!(op, Op::Transpose | Op::Slice(..) | Op::Bind(_) | Op::Reshape(_)),
    }
}

impl Graph {
    /// Traces again the built-in calls that give `x`, and the arithmetic after them. What those calls take in is
    /// left as it is, so that no NaN comes to decide a row's group.
    pub fn withheld(&mut self, x: &Tensor) -> Result<Tensor> {
        let x = &Tensor { node: self.assembled(&x.node)?, ..x.clone() };
        let (pending, mut reached) = (self.pending(), HashSet::from([x.node.serial]));
        for node in pending.iter().rev() {
            let Some(pending_op) = node.pending_op().filter(|_| reached.contains(&node.serial)) else { continue };
            let is_arithmetic = pending_op.kind == Kind::Whole && pending_op.op.shared().is_some_and(passes_nan_on);
            reached.extend(
                pending_op
                    .inputs
                    .iter()
                    .filter(|input| is_arithmetic || input.expression == node.expression)
                    .map(|input| input.serial),
            );
        }

        let (mut twins, call) = (HashMap::<u64, Rc<Node>>::new(), (self.span, self.library_call));
        for node in pending.iter().filter(|node| reached.contains(&node.serial) && node.symbolic().is_none()) {
            let Some(pending_op) = node.pending_op().map(|pending_op| pending_op.clone()) else { continue };
            let inputs =
                pending_op.inputs.iter().map(|input| twins.get(&input.serial).unwrap_or(input).clone()).collect();
            (self.span, self.library_call) = (node.expression, Some(node.span));
            let twin = self.trace(
                PendingOp { inputs, withholds: pending_op.kind == Kind::Merge, ..pending_op },
                node.shape,
                node.map.clone(),
            );
            twins.insert(node.serial, twin?);
        }
        (self.span, self.library_call) = call;
        Ok(Tensor { node: twins.remove(&x.node.serial).unwrap_or_else(|| x.node.clone()), ..x.clone() })
    }
}
