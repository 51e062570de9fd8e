//! The requests that give a new session the values of a lost one.

use std::collections::{BTreeMap, HashMap, VecDeque};

use bytesize::ByteSize;
use fedra_common::Result;
use fedra_common::protocol::udf::{Open, Reply, Request, Source, Step, ValueId};

use super::lineage::{Lineage, Making, Origin};
use super::stream::unavailable;

/// The history of many rounds goes in one request, up to these sizes.
const MAX_STEPS: usize = 1024;
const MAX_OPERAND_BYTES: usize = 1 << 20;

/// In the id of a value that is only made on the way. The planner's ids stay below it.
const PASSING: ValueId = 1 << 63;

#[derive(Default)]
pub struct Replay(VecDeque<Batch>);

#[derive(Default)]
struct Batch {
    request: Request,
    /// What the site said the first time.
    marks: Vec<(ValueId, Option<u64>)>,
}

impl Replay {
    pub fn of(lineage: &Lineage, max_steps: usize) -> Result<Self> {
        let roots = lineage.live.values().chain(&lineage.lasting).map(Option::as_deref).collect::<Option<_>>();
        let origins = ancestry(roots.ok_or_else(|| {
            let limit = ByteSize(lineage.allowance.limit as u64).display().si();
            unavailable(format!("their lineage has outgrown its limit of {limit}"))
                .with_help("run the job again; `lineage` under [links] in the federation file raises the limit")
        })?);
        let live: HashMap<u64, ValueId> =
            lineage.live.iter().filter_map(|(&id, origin)| Some((origin.as_ref()?.serial, id))).collect();
        let id = |serial: u64| live.get(&serial).copied().unwrap_or(PASSING | serial);

        let groups = divide(origins, max_steps.min(MAX_STEPS));
        let mut last_read = HashMap::new();
        for (position, group) in groups.iter().enumerate() {
            last_read.extend(group.iter().flat_map(|origin| &origin.inputs).map(|input| (input.serial, position)));
        }
        // The one after the last only frees.
        let mut batches: VecDeque<Batch> = (0..=groups.len()).map(|_| Batch::default()).collect();
        for (position, origin) in groups.iter().enumerate().flat_map(|(at, group)| group.iter().map(move |it| (at, it)))
        {
            let last_read = |serial| last_read.get(&serial).copied().unwrap_or(position);
            let is_wanted = live.contains_key(&origin.serial) || last_read(origin.serial) > position;
            let held = batches[position].add(origin, is_wanted, &id);
            for serial in (origin.serial..origin.serial + held).filter(|serial| !live.contains_key(serial)) {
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
        let (Batch { request, marks }, reply) = (self.0.pop_front().expect("a request was sent"), reply?);
        if let Some((_, fault)) = reply.faults.into_iter().next() {
            return Err(fault);
        }
        let now: HashMap<ValueId, u64> = reply.marks.into_iter().collect();
        if marks.iter().all(|(id, mark)| now.get(id) == mark.as_ref()) {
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
    /// Returns how many values the site then holds for it.
    fn add(&mut self, origin: &Origin, is_wanted: bool, id_of: &impl Fn(u64) -> ValueId) -> u64 {
        let (id, request) = (id_of(origin.serial), &mut self.request);
        let inputs = origin.inputs.iter().map(|input| id_of(input.serial)).collect();
        self.marks.push((id, origin.mark));
        match &origin.making {
            Making::Open(open) => {
                let texts = open.texts.map(|_| [1, 2].map(|layer| id_of(origin.serial + layer)));
                request.opens.push(Open { id, texts, ..Open::clone(open) });
                if texts.is_some() { 3 } else { 1 }
            }
            Making::Layer => 0,
            Making::Operand(matrix) => {
                request.operands.push((id, matrix.clone()));
                1
            }
            Making::Step(op) => {
                request.steps.push(Step { id, op: op.clone(), inputs });
                request.keep.extend(is_wanted.then_some(id));
                is_wanted.into()
            }
            Making::Release { op, withholds } => {
                request.steps.push(Step { id, op: op.clone(), inputs });
                request.fetch.push(id);
                request.withhold.extend(withholds.then_some(id));
                0
            }
        }
    }
}

/// These and all that they descend from, in the order of making.
fn ancestry(mut unvisited: Vec<&Origin>) -> impl Iterator<Item = &Origin> {
    let mut origins = BTreeMap::new();
    while let Some(origin) = unvisited.pop() {
        if origins.insert(origin.serial, origin).is_none() {
            unvisited.extend(origin.inputs.iter().map(|input| &**input));
        }
    }
    origins.into_values()
}

/// A file is opened in a request of its own, so that a change shows before anything is computed from it.
fn divide<'a>(origins: impl Iterator<Item = &'a Origin>, max_steps: usize) -> Vec<Vec<&'a Origin>> {
    let (mut groups, mut steps, mut bytes) = (Vec::<Vec<_>>::new(), 0, 0);
    for origin in origins {
        let (more_steps, more_bytes) = match &origin.making {
            Making::Open(_) => (max_steps, 0),
            Making::Layer => (0, 0),
            Making::Operand(matrix) => (1, matrix.bytes()),
            Making::Step(_) | Making::Release { .. } => (1, 0),
        };
        (steps, bytes) = (steps + more_steps, bytes + more_bytes);
        match groups.last_mut() {
            Some(group) if steps <= max_steps && bytes <= MAX_OPERAND_BYTES => group.push(origin),
            _ => {
                groups.push(vec![origin]);
                (steps, bytes) = (more_steps, more_bytes);
            }
        }
    }
    groups
}
