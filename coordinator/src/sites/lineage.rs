//! How each value that a site holds was made, so that it can be made again. A value owns its ancestors, so what no
//! live value descends from is dropped.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use fedra_common::Matrix;
use fedra_common::op::Op;
use fedra_common::protocol::udf::{Open, Reply, Request, Source, ValueId};

/// What an origin counts as, apart from an operand's cells.
const ORIGIN_BYTES: usize = 256;

/// The memory that the lineage of all of a job's sites may take.
#[derive(Clone)]
pub struct Allowance {
    pub limit: usize,
    taken: Rc<Cell<usize>>,
}

pub struct Lineage {
    pub allowance: Allowance,
    /// None for a value whose lineage did not fit.
    pub live: HashMap<ValueId, Option<Rc<Origin>>>,
    /// What has changed the session itself: a frame brings its texts, a data set its output folder, and the release
    /// of distinct values the right to be told their texts.
    pub lasting: Vec<Option<Rc<Origin>>>,
    lasting_opens: Vec<(Source, bool, Option<u64>)>,
    next_serial: u64,
}

pub struct Origin {
    /// Rises in the order of making.
    pub serial: u64,
    pub making: Making,
    pub inputs: Vec<Rc<Origin>>,
    /// The site's mark for what it put in itself.
    pub mark: Option<u64>,
    bytes: usize,
    taken: Rc<Cell<usize>>,
}

pub enum Making {
    /// A frame's codes and checks have the next two serial numbers.
    Open(Box<Open>),
    /// The codes or checks of its input.
    Layer,
    Operand(Matrix),
    Step(Op),
    /// A step whose result was fetched.
    Release {
        op: Op,
        withholds: bool,
    },
}

impl Allowance {
    pub fn new(limit: usize) -> Self {
        Self { limit, taken: Rc::default() }
    }
}

impl Lineage {
    pub fn new(allowance: Allowance) -> Self {
        Self { allowance, live: HashMap::new(), lasting: Vec::new(), lasting_opens: Vec::new(), next_serial: 0 }
    }

    pub fn free(&mut self, ids: &[ValueId]) {
        ids.iter().for_each(|id| drop(self.live.remove(id)));
    }

    /// Takes in a request that the site has run.
    pub fn record(&mut self, request: Request, reply: &Reply) {
        let marks: HashMap<ValueId, u64> = reply.marks.iter().copied().collect();
        let failed: HashSet<ValueId> = reply.faults.iter().map(|(id, _)| *id).collect();
        for open in request.opens.into_iter().filter(|open| !failed.contains(&open.id)) {
            let has_output = reply.opened.iter().any(|opened| opened.has_output && opened.id == open.id);
            self.record_open(marks.get(&open.id).copied(), has_output, open);
        }
        for (id, matrix) in request.operands {
            let origin = self.origin(Making::Operand(matrix), Some(Vec::new()), None);
            self.live.insert(id, origin);
        }

        let has_frames = self.lasting_opens.iter().any(|(_, is_frame, _)| *is_frame);
        if request.keep.is_empty() && !has_frames {
            return;
        }
        let mut made = HashMap::with_capacity(request.steps.len());
        for step in request.steps {
            let inputs = step.inputs.iter().map(|id| made.get(id).or_else(|| self.live.get(id)).cloned().flatten());
            let inputs = inputs.collect();
            if has_frames && step.op == Op::Distinct && !failed.contains(&step.id) {
                let release = Making::Release { op: step.op, withholds: request.withhold.contains(&step.id) };
                let origin = self.origin(release, inputs, None);
                self.make_lasting(origin);
            } else {
                made.insert(step.id, self.origin(Making::Step(step.op), inputs, marks.get(&step.id).copied()));
            }
        }
        let kept = request.keep.iter().filter(|id| !failed.contains(id));
        self.live.extend(kept.filter_map(|id| made.remove_entry(id)));
    }

    fn record_open(&mut self, mark: Option<u64>, has_output: bool, open: Open) {
        let (id, texts, file) = (open.id, open.texts, (open.source.clone(), open.texts.is_some(), mark));
        let origin = self.origin(Making::Open(Box::new(open)), Some(Vec::new()), mark);
        for layer in texts.into_iter().flatten() {
            let origin = self.origin(Making::Layer, origin.clone().map(|frame| vec![frame]), None);
            self.live.insert(layer, origin);
        }
        if (texts.is_some() || has_output) && !self.lasting_opens.contains(&file) {
            self.lasting_opens.push(file);
            self.make_lasting(origin.clone());
        }
        self.live.insert(id, origin);
    }

    /// Once one is missing, the session can never be rebuilt, and the others are of no use.
    fn make_lasting(&mut self, origin: Option<Rc<Origin>>) {
        match (origin, self.lasting.last()) {
            (None, _) | (_, Some(None)) => self.lasting = vec![None],
            (origin, _) => self.lasting.push(origin),
        }
    }

    fn origin(&mut self, making: Making, inputs: Option<Vec<Rc<Origin>>>, mark: Option<u64>) -> Option<Rc<Origin>> {
        self.next_serial += 1;
        let (inputs, Allowance { limit, taken }) = (inputs?, &self.allowance);
        let cells = if let Making::Operand(matrix) = &making { matrix.bytes() } else { 0 };
        let bytes = ORIGIN_BYTES + size_of_val(&inputs[..]) + cells;
        taken.set(Some(taken.get() + bytes).filter(|total| total <= limit)?);
        Some(Rc::new(Origin { serial: self.next_serial, making, inputs, mark, bytes, taken: taken.clone() }))
    }
}

/// A loop makes chains that are too long to drop by recursion.
impl Drop for Origin {
    fn drop(&mut self) {
        self.taken.update(|taken| taken - self.bytes);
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
        let mut lineage = Lineage::new(Allowance::new(100_000 * (ORIGIN_BYTES + 8)));
        send_operand(&mut lineage, 0);
        (1..99_000).for_each(|id| extend_chain(&mut lineage, id));
        assert!(lineage.live[&98_999].is_some());
        (99_000..101_000).for_each(|id| extend_chain(&mut lineage, id));
        assert!(lineage.live[&100_999].is_none());
        assert_eq!(lineage.allowance.taken.get(), 0);

        lineage.free(&[100_999]);
        send_operand(&mut lineage, 0);
        assert!(lineage.live.values().all(Option::is_some), "later values can be rebuilt again");
    }
}
