//! A plan as a table for analysts.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use fedra_common::table::{Table, bytes, seconds};
use fedra_dml::Sources;

use super::problem::At;
use super::{Planned, cost, search};
use crate::graph::lineage::{self, Lineage};
use crate::graph::{Kind, Node};
use crate::{HERE, SiteId, SiteProfile};

/// One line of the table. Nodes that differ in nothing that it shows are counted on one line.
struct Line {
    first: usize,
    count: usize,
    seconds: f64,
    /// By site, the bytes to it and from it.
    traffic: BTreeMap<SiteId, [f64; 2]>,
}

impl Planned {
    /// Equal for plans whose tables would differ only in their figures.
    pub fn signature(&self, batch: &[Rc<Node>]) -> Lineage {
        lineage::of(&self.shown(batch).map(|node| self.identity(batch, node)).collect::<Vec<_>>())
    }

    /// Values that exist already are shown only if they are federated and move.
    fn shown(&self, batch: &[Rc<Node>]) -> impl Iterator<Item = usize> {
        (0..batch.len()).filter(move |&node| {
            batch[node].is_pending() || (self.plan.places[node] == At::Sites && self.plan.timings[node].moved)
        })
    }

    fn identity(&self, batch: &[Rc<Node>], node: usize) -> impl std::hash::Hash + Eq + use<> {
        (batch[node].span, name(&batch[node]), batch[node].shape, self.plan.places[node], self.output(batch, node))
    }

    /// Where the result goes, and in which placement.
    fn output(&self, batch: &[Rc<Node>], node: usize) -> &'static str {
        let is_split = batch[node].map.is_some();
        match (self.plan.places[node], self.plan.timings[node].moved) {
            (At::Sites, moved) if self.problem.items[node].merges => {
                ["LOUT partial", "LOUT partial, replicated"][usize::from(moved)]
            }
            (At::Sites, false) => "FOUT rows",
            (At::Sites, true) => "LOUT rows fetched",
            (At::Coordinator, true) if is_split => "FOUT rows sent",
            (At::Coordinator, true) => "FOUT replicated",
            (At::Coordinator, false) => "LOUT local",
        }
    }

    /// The bytes that one node sends to and gets from each site, with those of the operands that it is first to need.
    fn traffic(
        &self,
        batch: &[Rc<Node>],
        at: usize,
        sent: &mut Vec<(u64, SiteId)>,
        traffic: &mut BTreeMap<SiteId, [f64; 2]>,
    ) {
        let node = &batch[at];
        if self.plan.places[at] == At::Coordinator {
            return;
        }
        if node.map.is_some() && self.plan.timings[at].moved {
            (0..node.range_count())
                .for_each(|range| traffic.entry(node.home(range)).or_default()[1] += node.bytes_of(range));
        }
        let Some(recipe) = node.recipe() else { return };
        for task in &recipe.tasks {
            let [to, from] = traffic.entry(task.site).or_default();
            *from += if recipe.kind == Kind::Merge { cost::partial_bytes(node, &recipe) } else { 0.0 };
            for &(input, range) in &task.inputs {
                let input = &recipe.inputs[input];
                let place = super::batch::position(batch, input).expect("inputs are in the batch");
                let comes_from_here = self.problem.items[place].home(self.plan.places[place]) == At::Coordinator;
                if comes_from_here && !input.is_at(task.site, range) && !sent.contains(&(input.id(range), task.site)) {
                    sent.push((input.id(range), task.site));
                    *to += input.bytes_of(range);
                }
            }
        }
    }

    /// The cost of the best plan that runs this node in the other place.
    fn otherwise(&self, node: usize) -> String {
        let mut problem = self.spread.clone();
        let item = &mut problem.items[node];
        let (taken, other) = match self.plan.places[node] {
            At::Sites => (&mut item.run_at_sites, item.run_here),
            At::Coordinator => (&mut item.run_here, item.run_at_sites),
        };
        *taken = None;
        other.map_or("-".into(), |_| search::cheapest(&problem).map_or("refused".into(), |(_, total)| seconds(total)))
    }

    pub fn explain(&self, batch: &[Rc<Node>], sites: &[SiteProfile], sources: &Sources) -> String {
        let (mut lines, mut line_of, mut sent) = (Vec::<Line>::new(), HashMap::new(), Vec::new());
        for node in self.shown(batch) {
            let at = *line_of.entry(self.identity(batch, node)).or_insert(lines.len());
            if at == lines.len() {
                lines.push(Line { first: node, count: 0, seconds: 0.0, traffic: BTreeMap::new() });
            }
            let (item, place) = (&self.problem.items[node], self.plan.places[node]);
            let transfer = item.transfer(place, item.home(place).other()).filter(|_| self.plan.timings[node].moved);
            lines[at].count += 1;
            lines[at].seconds += item.run(place).unwrap_or(0.0) + transfer.map_or(0.0, |(seconds, _)| seconds);
            self.traffic(batch, node, &mut sent, &mut lines[at].traffic);
        }

        let mut involved: Vec<SiteId> =
            lines.iter().flat_map(|line| line.traffic.keys().copied()).filter(|&site| site != HERE).collect();
        involved.sort_unstable();
        involved.dedup();
        let headings = ["line", "op", "shape", "runs", "output", "cost", "otherwise"].map(String::from);
        let mut table = Table::new(
            headings.into_iter().chain(involved.iter().map(|&site| format!("to/from {}", sites[site].name))),
        );
        for line in &lines {
            let (node, round) = (&batch[line.first], self.plan.timings[line.first].round);
            let location = sources.location(node.span);
            let cells = [
                if node.span.file == 0 {
                    location.line.to_string()
                } else {
                    format!("{}:{}", location.file, location.line)
                },
                if line.count == 1 { name(node) } else { format!("{} ({} times)", name(node), line.count) },
                node.shape.to_string(),
                if self.plan.places[line.first] == At::Sites { format!("round {round}") } else { "here".into() },
                self.output(batch, line.first).into(),
                seconds(line.seconds),
                self.otherwise(line.first),
            ];
            let traffic = involved.iter().map(|site| match line.traffic.get(site) {
                Some(&[to, from]) if to + from > 0.0 => format!("{} / {}", bytes(to), bytes(from)),
                _ => String::new(),
            });
            table.push(cells.into_iter().chain(traffic));
        }
        format!("{}\n{table}", self.summary(batch))
    }

    fn summary(&self, batch: &[Rc<Node>]) -> String {
        let cost = self.cost();
        let total = self.problem.total(cost);
        let mut summary =
            format!("{} round trip{}, about {}", cost.rounds, if cost.rounds == 1 { "" } else { "s" }, seconds(total));
        let spread = self.spread.evaluate(&self.plan.places, &mut Vec::new()).map(|cost| self.spread.total(cost));
        if let Some(spread) = spread.filter(|&spread| spread < 0.9 * total) {
            summary += &format!(" ({} with one-time costs spread over the loop)", seconds(spread));
        }
        if self.plan.waves.iter().flat_map(|wave| &wave.fetches).any(|&node| batch[node].holds_records()) {
            summary += "; rows come to the coordinator, which their sites allow";
        }
        summary
    }
}

fn name(node: &Node) -> String {
    node.op_name().unwrap_or_else(|| "data".into())
}
