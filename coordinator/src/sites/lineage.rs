//! How each value that a site holds was made, so that it can be made again. A value owns its ancestors, so what no
//! live value descends from is dropped.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use fedra_common::Matrix;
use fedra_common::op::Op;
use fedra_common::protocol::udf::{Open, Reply, Request, Source, ValueId};

/// The bytes that a node is charged, apart from an operand's cells.
const NODE_BYTES: usize = 256;

/// The memory that the lineage of all of a job's sites may take.
#[derive(Clone)]
pub struct ByteBudget {
    pub limit: usize,
    used: Rc<Cell<usize>>,
}

/// The lineage of the values at one site.
pub struct Lineage {
    pub budget: ByteBudget,
    /// The node of each value that the site holds. None for a value whose lineage did not fit the budget.
    pub live: HashMap<ValueId, Option<Rc<LineageNode>>>,
    /// The nodes that have changed the session itself, and so outlive their values: a frame brings its texts, a data
    /// set its output folder, and the release of distinct values the right to be told their texts.
    pub pinned: Vec<Option<Rc<LineageNode>>>,
    pinned_opens: Vec<(Source, bool, Option<u64>)>,
    next_serial: u64,
}

/// How one value was made.
pub struct LineageNode {
    /// A number that rises in the order in which the values were made.
    pub serial: u64,
    pub op: LineageOp,
    pub inputs: Vec<Rc<LineageNode>>,
    /// The site's fingerprint of the data or random numbers that it supplied itself. A replay must reproduce it.
    pub fingerprint: Option<u64>,
    bytes: usize,
    used: Rc<Cell<usize>>,
}

pub enum LineageOp {
    /// The opening of a file. A frame's codes and checks have the next two serial numbers.
    Open(Box<Open>),
    /// The codes or checks of its input.
    Layer,
    Operand(Matrix),
    Step(Op),
    /// A step whose result was fetched.
    Release(Op),
}

impl ByteBudget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: Rc::default() }
    }
}

impl Lineage {
    pub fn new(budget: ByteBudget) -> Self {
        Self { budget, live: HashMap::new(), pinned: Vec::new(), pinned_opens: Vec::new(), next_serial: 0 }
    }

    pub fn free(&mut self, ids: &[ValueId]) {
        for id in ids {
            self.live.remove(id);
        }
    }

    /// Records a request that the site has run.
    pub fn record(&mut self, request: Request, reply: &Reply) {
        let fingerprints: HashMap<ValueId, u64> = reply.fingerprints.iter().copied().collect();
        let failed: HashSet<ValueId> = reply.faults.iter().map(|(id, _)| *id).collect();
        for open in request.opens.into_iter().filter(|open| !failed.contains(&open.id)) {
            let has_output = reply.opened.iter().any(|opened| opened.has_output && opened.id == open.id);
            self.record_open(fingerprints.get(&open.id).copied(), has_output, open);
        }
        for (id, matrix) in request.operands {
            let node = self.node(LineageOp::Operand(matrix), Some(Vec::new()), None);
            self.live.insert(id, node);
        }

        let has_frames = self.pinned_opens.iter().any(|(_, is_frame, _)| *is_frame);
        if request.keep.is_empty() && !has_frames {
            return;
        }
        let mut made = HashMap::with_capacity(request.steps.len());
        let keep = HashSet::<&ValueId>::from_iter(&request.keep);
        for step in request.steps {
            let inputs = step.inputs.iter().map(|id| made.get(id).or_else(|| self.live.get(id)).cloned().flatten());
            let inputs = inputs.collect();
            // A member of a cohort keeps its distinct values, and has sent their texts with them.
            if has_frames && step.op == Op::Distinct && !keep.contains(&step.id) && !failed.contains(&step.id) {
                let node = self.node(LineageOp::Release(step.op), inputs, None);
                self.pin(node);
            } else {
                made.insert(step.id, self.node(LineageOp::Step(step.op), inputs, fingerprints.get(&step.id).copied()));
            }
        }
        let kept = request.keep.iter().filter(|id| !failed.contains(id));
        self.live.extend(kept.filter_map(|id| made.remove_entry(id)));
    }

    fn record_open(&mut self, fingerprint: Option<u64>, has_output: bool, open: Open) {
        let (id, texts, file) = (open.id, open.texts, (open.source.clone(), open.texts.is_some(), fingerprint));
        let node = self.node(LineageOp::Open(Box::new(open)), Some(Vec::new()), fingerprint);
        for layer in texts.into_iter().flatten() {
            let node = self.node(LineageOp::Layer, node.clone().map(|frame| vec![frame]), None);
            self.live.insert(layer, node);
        }
        if (texts.is_some() || has_output) && !self.pinned_opens.contains(&file) {
            self.pinned_opens.push(file);
            self.pin(node.clone());
        }
        self.live.insert(id, node);
    }

    /// Keeps a node for the rest of the session. Once one is missing, the session can never be rebuilt, and the others
    /// are of no use.
    fn pin(&mut self, node: Option<Rc<LineageNode>>) {
        match (node, self.pinned.last()) {
            (None, _) | (_, Some(None)) => self.pinned = vec![None],
            (node, _) => self.pinned.push(node),
        }
    }

    /// Makes a node. None if it does not fit the budget, or if an input's node did not.
    fn node(
        &mut self,
        op: LineageOp,
        inputs: Option<Vec<Rc<LineageNode>>>,
        fingerprint: Option<u64>,
    ) -> Option<Rc<LineageNode>> {
        self.next_serial += 1;
        let (inputs, ByteBudget { limit, used }) = (inputs?, &self.budget);
        let cells = if let LineageOp::Operand(matrix) = &op { matrix.bytes() } else { 0 };
        let bytes = NODE_BYTES + size_of_val(&inputs[..]) + cells;
        if used.get() + bytes > *limit {
            return None;
        }
        used.update(|used| used + bytes);
        Some(Rc::new(LineageNode { serial: self.next_serial, op, inputs, fingerprint, bytes, used: used.clone() }))
    }
}

/// A loop makes chains that are too long to drop by recursion.
impl Drop for LineageNode {
    fn drop(&mut self) {
        self.used.update(|used| used - self.bytes);
        let mut ancestors = std::mem::take(&mut self.inputs);
        while let Some(ancestor) = ancestors.pop() {
            if let Some(mut last) = Rc::into_inner(ancestor) {
                ancestors.append(&mut last.inputs);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fedra_common::protocol::udf::Step;

    use super::*;

    /// Value `id` is made from the one before, which is then freed.
    fn extend_chain(lineage: &mut Lineage, id: ValueId) {
        let steps = vec![Step { id, op: Op::Transpose, inputs: vec![id - 1] }];
        lineage.record(Request { steps, keep: vec![id], ..Request::default() }, &Reply::default());
        lineage.free(&[id - 1]);
    }

    fn send_operand(lineage: &mut Lineage, id: ValueId) {
        let operands = vec![(id, Matrix::scalar(1.0).unwrap())];
        lineage.record(Request { operands, ..Request::default() }, &Reply::default());
    }

    #[test]
    fn a_chain_is_kept_up_to_the_limit_and_then_dropped_whole() {
        let mut lineage = Lineage::new(ByteBudget::new(100_000 * (NODE_BYTES + 8)));
        send_operand(&mut lineage, 0);
        for id in 1..99_000 {
            extend_chain(&mut lineage, id);
        }
        assert!(lineage.live[&98_999].is_some());
        for id in 99_000..101_000 {
            extend_chain(&mut lineage, id);
        }
        assert!(lineage.live[&100_999].is_none());
        assert_eq!(lineage.budget.used.get(), 0);

        lineage.free(&[100_999]);
        send_operand(&mut lineage, 0);
        assert!(lineage.live.values().all(Option::is_some), "later values can be rebuilt again");
    }
}
