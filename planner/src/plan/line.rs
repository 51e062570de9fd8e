//! The lines of a plan's table: which nodes each stands for, and what they cost.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use fedra_common::op::Axis;
use fedra_common::protocol::udf::ValueId;
use fedra_dml::Sources;

use super::problem::At;
use super::{Planned, batch, cost};
use crate::graph::{Kind, Node};
use crate::{HERE, SiteId};

/// The ops of one line of the script that agree in shape, place and output.
#[derive(Default)]
pub struct Line {
    pub nodes: Vec<usize>,
    pub seconds: f64,
    /// By site, the bytes to it and from it.
    pub traffic: BTreeMap<SiteId, [f64; 2]>,
}

impl Planned {
    /// Values that exist already are shown only if they are federated and move.
    pub(super) fn shown(&self, batch: &[Rc<Node>]) -> impl Iterator<Item = usize> {
        (0..batch.len()).filter(move |&node| {
            batch[node].is_pending() || (self.plan.places[node] == At::Sites && self.plan.timings[node].moved)
        })
    }

    /// Where the result goes, and in which placement.
    pub(super) fn output(&self, batch: &[Rc<Node>], node: usize) -> &'static str {
        match (self.plan.places[node], batch[node].written_split(), self.plan.timings[node].moved) {
            (At::Sites, None, false) => "LOUT partial",
            (At::Sites, None, true) => "LOUT partial, replicated",
            (At::Sites, Some(Axis::Rows), false) => "FOUT rows",
            (At::Sites, Some(Axis::Cols), false) => "FOUT columns",
            (At::Sites, Some(_), true) => "LOUT fetched",
            (At::Coordinator, Some(Axis::Rows), true) => "FOUT rows, sent",
            (At::Coordinator, Some(Axis::Cols), true) => "FOUT columns, sent",
            (At::Coordinator, None, true) => "FOUT replicated",
            (At::Coordinator, _, false) => "LOUT local",
        }
    }

    /// In the order of the script's steps.
    pub(super) fn lines(&self, batch: &[Rc<Node>], sources: &Sources) -> Vec<Line> {
        let (mut lines, mut positions, mut sent) = (Vec::<Line>::new(), HashMap::new(), Sent::default());
        for node in self.shown(batch) {
            let (span, shape) = (batch[node].span, batch[node].written_shape());
            let key = (span.file, sources.location(span).line, shape, self.output(batch, node));
            let position = *positions.entry(key).or_insert(lines.len());
            lines.resize_with(lines.len().max(position + 1), Line::default);
            lines[position].nodes.push(node);
            self.charge(batch, node, &mut lines[position], &mut sent);
        }
        lines
    }

    /// Adds a node's own costs to its line, and those of the operands that it is first to need at a site.
    fn charge(&self, batch: &[Rc<Node>], at: usize, line: &mut Line, sent: &mut Sent) {
        let (node, item, place) = (&batch[at], &self.problem.items[at], self.plan.places[at]);
        line.seconds += item.run(place).unwrap_or(0.0);
        if place == At::Coordinator {
            return;
        }
        if node.map.is_some() && self.plan.timings[at].moved {
            line.seconds += item.fetch.map_or(0.0, cost::without_penalties);
            for range in (0..node.range_count()).filter(|&range| node.home(range) != HERE) {
                line.traffic.entry(node.home(range)).or_default()[1] += node.bytes_of(range);
            }
        }
        let Some(pending_op) = node.pending_op() else { return };
        for task in pending_op.tasks.iter().filter(|task| task.site != HERE) {
            let [to, from] = line.traffic.entry(task.site).or_default();
            *from += if pending_op.kind == Kind::Merge { cost::partial_bytes(node, &pending_op) } else { 0.0 };
            for &(input, range) in &task.inputs {
                let input = &pending_op.inputs[input];
                let position = batch::position(batch, input).expect("inputs are in the batch");
                let source = &self.problem.items[position];
                let comes_from_here = source.home(self.plan.places[position]) == At::Coordinator;
                if comes_from_here && !input.is_at(task.site, range) && sent.ranges.insert((input.id(range), task.site))
                {
                    *to += input.bytes_of(range);
                    line.seconds += if sent.nodes.insert(position) { source.send } else { 0.0 };
                }
            }
        }
    }
}

/// What earlier lines have been charged for.
#[derive(Default)]
struct Sent {
    nodes: HashSet<usize>,
    ranges: HashSet<(ValueId, SiteId)>,
}
