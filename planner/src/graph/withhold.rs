//! `withheld(x)`: the same pending value, with the sites giving NaN for small cells in place of a refusal.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use fedra_common::Result;
use fedra_common::op::Op;
use fedra_common::policy::suppress::Withholding;

use super::trace::NewOp;
use super::{Graph, Handle, Tensor};
use crate::{Node, Pattern, PendingOp};

impl Graph {
    /// Traces again the built-in calls that give `x`, and the arithmetic after them, with small cells withheld. The
    /// arguments of those calls are not traced again, so that a withheld NaN never decides a row's group.
    pub fn withheld(&mut self, x: &Tensor, way: Withholding) -> Result<Tensor> {
        let node = self.assembled(x.node.clone())?;
        // The new node for each old one, by the old one's serial number.
        let mut retraced = HashMap::<u64, Handle>::new();
        for op in ops_to_retrace(self.pending(), &node) {
            let input = |input: &Rc<Node>| retraced.get(&input.serial).cloned().unwrap_or_else(|| self.handle(input));
            let inputs = op.inputs.iter().map(input).collect();
            let new = NewOp {
                partitioning: op.node.partitioning.clone(),
                withholding: (op.pattern == Pattern::Reduce).then_some(way),
                ..NewOp::new(op.op.clone(), op.pattern, op.tasks.clone(), inputs, op.node.shape)
            };
            retraced.insert(op.node.serial, self.on_behalf_of(&op.node, |graph| graph.trace(new))?);
        }
        Ok(Tensor { node: retraced.remove(&node.serial).unwrap_or(node), ..x.clone() })
    }
}

/// Those of the pending ops that lead to `result` within one expression or through arithmetic, inputs first.
fn ops_to_retrace(mut pending: Vec<Rc<PendingOp>>, result: &Node) -> Vec<Rc<PendingOp>> {
    let mut reached = HashSet::from([result.serial]);
    for op in pending.iter().rev() {
        if reached.contains(&op.node.serial) {
            let is_arithmetic = op.pattern == Pattern::Local && op.op.shared().is_some_and(propagates_nan);
            let followed = op.inputs.iter().filter(|input| is_arithmetic || input.expression == op.node.expression);
            reached.extend(followed.map(|input| input.serial));
        }
    }
    pending.retain(|op| reached.contains(&op.node.serial) && !op.is_symbolic());
    pending
}

/// Whether a withheld input shows as NaN in the result. A comparison would turn it into a wrong number.
fn propagates_nan(op: &Op) -> bool {
    match op {
        Op::Zip(function) => !function.is_predicate(),
        Op::Map(function) => !function.is_predicate() && function.of(f64::NAN).is_nan(),
        _ => matches!(op, Op::Transpose | Op::Slice(..) | Op::Bind(_) | Op::Reshape(_)),
    }
}
