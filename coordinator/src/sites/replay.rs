//! The requests that give a new session the values of a lost one.

use std::collections::{BTreeMap, HashMap, VecDeque};

use bytesize::ByteSize;
use fedra_common::Result;
use fedra_common::protocol::udf::{Open, Reply, Request, Source, Step, ValueId};

use super::lineage::{Lineage, LineageNode, LineageOp};
use super::stream::unavailable;

/// The most steps and operand bytes in one request of a replay, which may cover many of the original rounds.
const MAX_STEPS: usize = 1024;
const MAX_OPERAND_BYTES: usize = 1 << 20;

/// The bit that is set in the id of a value which only the replay needs. The planner's ids stay below it.
const TEMPORARY: ValueId = 1 << 63;

#[derive(Default)]
pub struct Replay(VecDeque<Batch>);

#[derive(Default)]
struct Batch {
    request: Request,
    /// The fingerprints that the site gave the first time, which it must give again.
    fingerprints: Vec<(ValueId, Option<u64>)>,
}

impl Replay {
    pub fn of(lineage: &Lineage, max_steps: usize) -> Result<Self> {
        let roots = lineage.live.values().chain(&lineage.pinned).map(Option::as_deref).collect::<Option<_>>();
        let nodes = ancestry(roots.ok_or_else(|| {
            let limit = ByteSize(lineage.budget.limit as u64).display().si();
            unavailable(format!("their lineage has outgrown its limit of {limit}"))
                .with_help("run the job again; `lineage` under [links] in the federation file raises the limit")
        })?);
        let live: HashMap<u64, ValueId> =
            lineage.live.iter().filter_map(|(&id, node)| Some((node.as_ref()?.serial, id))).collect();
        let id = |serial: u64| live.get(&serial).copied().unwrap_or(TEMPORARY | serial);

        let groups = divide(nodes, max_steps.min(MAX_STEPS));
        let mut last_read = HashMap::new();
        for (position, group) in groups.iter().enumerate() {
            last_read.extend(group.iter().flat_map(|node| &node.inputs).map(|input| (input.serial, position)));
        }
        // There is one more batch than groups, which only frees.
        let mut batches: VecDeque<Batch> = (0..=groups.len()).map(|_| Batch::default()).collect();
        for (position, node) in groups.iter().enumerate().flat_map(|(at, group)| group.iter().map(move |it| (at, it))) {
            let last_read = |serial| last_read.get(&serial).copied().unwrap_or(position);
            let is_wanted = live.contains_key(&node.serial) || last_read(node.serial) > position;
            let held = batches[position].add(node, is_wanted, &id);
            for serial in (node.serial..node.serial + held).filter(|serial| !live.contains_key(serial)) {
                batches[last_read(serial) + 1].request.free.push(id(serial));
            }
        }
        Ok(Self(batches))
    }

    pub fn next(&self) -> Option<&Request> {
        self.0.front().map(|batch| &batch.request)
    }

    /// Checks the reply to [`next`](Self::next).
    pub fn advance(&mut self, reply: Result<Reply>) -> Result<()> {
        let (Batch { request, fingerprints }, reply) = (self.0.pop_front().expect("a request was sent"), reply?);
        if let Some((_, fault)) = reply.faults.into_iter().next() {
            return Err(fault);
        }
        let now: HashMap<ValueId, u64> = reply.fingerprints.into_iter().collect();
        if fingerprints.iter().all(|(id, fingerprint)| now.get(id) == fingerprint.as_ref()) {
            return Ok(());
        }
        Err(unavailable(match request.opens.first().map(|open| &open.source) {
            Some(Source::DataSet { name, .. } | Source::Path(name)) => {
                format!("the data or the policy of {name:?} has changed")
            }
            None => "the secret or the policy of its random numbers has changed".into(),
        }))
    }
}

impl Batch {
    /// Adds a node's op to the request. Returns how many values the site then holds for it.
    fn add(&mut self, node: &LineageNode, is_wanted: bool, id_of: &impl Fn(u64) -> ValueId) -> u64 {
        let (id, request) = (id_of(node.serial), &mut self.request);
        let inputs = node.inputs.iter().map(|input| id_of(input.serial)).collect();
        self.fingerprints.push((id, node.fingerprint));
        match &node.op {
            LineageOp::Open(open) => {
                let texts = open.texts.map(|_| [1, 2].map(|layer| id_of(node.serial + layer)));
                request.opens.push(Open { id, texts, ..Open::clone(open) });
                if texts.is_some() { 3 } else { 1 }
            }
            LineageOp::Layer => 0,
            LineageOp::Operand(matrix) => {
                request.operands.push((id, matrix.clone()));
                1
            }
            LineageOp::Step(op) => {
                request.steps.push(Step { id, op: op.clone(), inputs });
                if is_wanted {
                    request.keep.push(id);
                }
                is_wanted.into()
            }
            LineageOp::Release(op) => {
                request.steps.push(Step { id, op: op.clone(), inputs });
                request.fetch.push(id);
                0
            }
        }
    }
}

/// These nodes and all their ancestors, in the order in which they were made.
fn ancestry(mut unvisited: Vec<&LineageNode>) -> impl Iterator<Item = &LineageNode> {
    let mut nodes = BTreeMap::new();
    while let Some(node) = unvisited.pop() {
        if nodes.insert(node.serial, node).is_none() {
            unvisited.extend(node.inputs.iter().map(|input| &**input));
        }
    }
    nodes.into_values()
}

/// Groups nodes into requests. A file is opened in a request of its own, so that a change shows before anything is
/// computed from it. An op that has an input's rows counted starts a request too.
fn divide<'a>(nodes: impl Iterator<Item = &'a LineageNode>, max_steps: usize) -> Vec<Vec<&'a LineageNode>> {
    let (mut groups, mut steps, mut bytes) = (Vec::<Vec<_>>::new(), 0, 0);
    for node in nodes {
        let (more_steps, more_bytes) = match &node.op {
            LineageOp::Open(_) => (max_steps, 0),
            LineageOp::Layer => (0, 0),
            LineageOp::Operand(matrix) => (1, matrix.bytes()),
            LineageOp::Step(_) | LineageOp::Release(_) => (1, 0),
        };
        (steps, bytes) = (steps + more_steps, bytes + more_bytes);
        let counts_rows = matches!(&node.op, LineageOp::Step(op) if op.counted_input().is_some());
        match groups.last_mut() {
            Some(group) if steps <= max_steps && bytes <= MAX_OPERAND_BYTES && !counts_rows => group.push(node),
            _ => {
                groups.push(vec![node]);
                (steps, bytes) = (more_steps, more_bytes);
            }
        }
    }
    groups
}
