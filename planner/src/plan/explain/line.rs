//! The lines of a plan's table: which nodes each stands for, and what they cost.

use std::collections::{BTreeMap, HashMap, HashSet};

use fedra_dml::Sources;

use crate::placement::{Delivery, Location, Output, rules};
use crate::plan::{Planned, cost};
use crate::{HERE, Pattern, SiteId};

/// The ops of one line of the script that agree in shape and delivery.
#[derive(Default)]
pub struct Line {
    /// The positions of the nodes in the batch.
    pub nodes: Vec<usize>,
    pub seconds: f64,
    pub traffic: BTreeMap<SiteId, Traffic>,
}

/// The bytes that go to a site and come from it.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub to: f64,
    pub from: f64,
}

/// The operands that earlier lines have been charged for, by their positions in the batch.
#[derive(Default)]
struct Sent {
    nodes: HashSet<usize>,
    /// A node, one of its ranges, and the site that it went to.
    ranges: HashSet<(usize, usize, SiteId)>,
}

impl Planned {
    /// The positions of the nodes that the table shows: all pending ones, and the federated values that are fetched.
    pub(super) fn shown(&self) -> impl Iterator<Item = usize> {
        (0..self.batch.len()).filter(|&position| {
            let is_fetched = self.plan.locations[position] == Location::Sites && self.plan.timings[position].moved;
            self.batch[position].is_pending() || is_fetched
        })
    }

    pub(super) fn delivery(&self, position: usize) -> Delivery {
        let (location, moved) = (self.plan.locations[position], self.plan.timings[position].moved);
        rules::delivery(self.batch[position].placement(), location, moved)
    }

    /// The table's lines, in the order of the script's steps.
    pub(super) fn lines(&self, sources: &Sources) -> Vec<Line> {
        let (mut lines, mut numbers, mut sent) = (Vec::<Line>::new(), HashMap::new(), Sent::default());
        for position in self.shown() {
            let (span, shape) = (self.batch[position].node.span, self.batch[position].script_shape());
            let key = (span.file, sources.location(span).line, shape, self.delivery(position));
            let number = *numbers.entry(key).or_insert(lines.len());
            if number == lines.len() {
                lines.push(Line::default());
            }
            lines[number].nodes.push(position);
            self.charge(position, &mut lines[number], &mut sent);
        }
        lines
    }

    /// Adds a node's own costs to its line, and those of the operands that it is first to need at a site.
    fn charge(&self, position: usize, line: &mut Line, sent: &mut Sent) {
        let (entry, item) = (&self.batch[position], &self.problem.items[position]);
        let (node, location) = (&entry.node, self.plan.locations[position]);
        line.seconds += item.run(location).unwrap_or(0.0);
        if location == Location::Coordinator {
            return;
        }
        if node.is_federated() && self.plan.timings[position].moved {
            line.seconds += item.fetch.unwrap_or(0.0);
            for range in (0..node.range_count()).filter(|&range| node.site_of(range) != HERE) {
                line.traffic.entry(node.site_of(range)).or_default().from += node.bytes_of(range);
            }
        }
        let Some(op) = &entry.op else { return };
        for task in op.tasks.iter().filter(|task| task.site != HERE) {
            let traffic = line.traffic.entry(task.site).or_default();
            if op.pattern == Pattern::Reduce {
                traffic.from += cost::partial_bytes(op);
            }
            for &(input, range) in &task.inputs {
                let input = entry.inputs[input];
                let source = &self.problem.items[input];
                let must_be_sent = source.output(self.plan.locations[input]) == Output::Lout
                    && !self.batch[input].is_at_site(task.site, range);
                if must_be_sent && sent.ranges.insert((input, range, task.site)) {
                    traffic.to += self.batch[input].node.bytes_of(range);
                    if sent.nodes.insert(input) {
                        line.seconds += source.send;
                    }
                }
            }
        }
    }
}
