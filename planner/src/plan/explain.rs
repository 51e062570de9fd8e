//! A plan as a table for analysts.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use fedra_common::table::{Table, bytes, seconds};
use fedra_dml::{Sources, Span};

use super::line::Line;
use super::problem::At;
use super::{Planned, Strategy, cost, search};
use crate::graph::Node;
use crate::graph::lineage::{self, Lineage};
use crate::{SiteId, SiteProfile};

/// Goes before the first plan.
pub const LEGEND: &str = "\
FOUT: the result stays at the sites. LOUT: it is at the coordinator, here. All costs are estimates.
`otherwise` is the cost of the best whole plan that runs those ops in the other place.
";

/// Longer lines of the script are cut.
const MAX_QUOTED_CHARS: usize = 100;

impl Planned {
    /// Equal for plans that run the same ops of the script in the same places, however often, on matrices of the same
    /// order of magnitude.
    pub fn signature(&self, batch: &[Rc<Node>]) -> Lineage {
        let identity = |at: usize| {
            let node = &batch[at];
            (node.span, node.written_name(), node.shape.cells().checked_ilog10(), self.output(batch, at))
        };
        lineage::of(&self.shown(batch).map(identity).collect::<BTreeSet<_>>())
    }

    /// A summary, then each line of the script with its ops below it.
    pub fn explain(&self, batch: &[Rc<Node>], sites: &[SiteProfile], sources: &Sources) -> String {
        let lines = self.lines(batch, sources);
        let traffic = traffic_columns(&lines, sites);
        let headings = ["line", "op", "shape", "runs", "output", "cost", "otherwise"].map(String::from);
        let mut table = Table::new(headings.into_iter().chain(traffic.iter().map(|(heading, _)| heading.clone())));
        for (row, line) in lines.iter().enumerate() {
            let first = line.nodes[0];
            let cells = [
                line_number(batch[first].span, sources),
                names(line, batch),
                if batch[first].distinct_count.is_some() {
                    "list".into()
                } else {
                    batch[first].written_shape().to_string()
                },
                self.runs(line),
                self.output(batch, first).into(),
                seconds(line.seconds),
                self.otherwise(line, batch),
            ];
            table.push(cells.into_iter().chain(traffic.iter().map(|(_, cells)| cells[row].clone())));
        }

        let table = table.to_string();
        let (heading, rows) = table.split_once('\n').expect("a table has a heading");
        let (mut text, mut quoted) = (format!("{}\n{heading}\n", self.summary(batch, sources)), String::new());
        for (line, row) in lines.iter().zip(rows.lines()) {
            let span = batch[line.nodes[0]].span;
            if std::mem::replace(&mut quoted, line_number(span, sources)) != quoted {
                text += &format!("  # {}\n", quote(span, sources));
            }
            text += &format!("{row}\n");
        }
        text
    }

    fn runs(&self, line: &Line) -> String {
        let rounds = || line.nodes.iter().map(|&node| self.plan.timings[node].round);
        match (self.plan.places[line.nodes[0]], rounds().min().unwrap_or(0), rounds().max().unwrap_or(0)) {
            (At::Coordinator, ..) => "here".into(),
            (At::Sites, first, last) if first == last => format!("round {first}"),
            (At::Sites, first, last) => format!("rounds {first}-{last}"),
        }
    }

    /// The best plan that runs a line's ops in the other place, or leaves its data where it is.
    fn otherwise(&self, line: &Line, batch: &[Rc<Node>]) -> String {
        let (mut problem, place) = (self.spread.clone(), self.plan.places[line.nodes[0]]);
        let mut has_choice = false;
        for &node in &line.nodes {
            let item = &mut problem.items[node];
            match place {
                At::Sites if !batch[node].is_pending() => item.fetch = None,
                At::Sites => item.run_at_sites = None,
                At::Coordinator if item.run_at_sites.is_some() => item.run_here = None,
                At::Coordinator => continue,
            }
            has_choice = true;
        }
        let is_kept = !batch[line.nodes[0]].is_pending();
        match has_choice.then(|| search::cheapest(&problem)) {
            None => "-".into(),
            Some(None) if is_kept => "-".into(),
            Some(None) => "refused".into(),
            Some(Some((_, cost::NO_ROOM..))) => "no room here".into(),
            Some(Some((_, total))) if place == At::Sites && !is_kept => format!("{} here", seconds(total)),
            Some(Some((_, total))) => format!("{} at the sites", seconds(total)),
        }
    }

    fn summary(&self, batch: &[Rc<Node>], sources: &Sources) -> String {
        let total = self.seconds();
        let mut summary = match self.cost().rounds {
            0 => "no round trip".into(),
            1 => "1 round trip".into(),
            rounds => format!("{rounds} round trips"),
        };
        summary += &format!(", about {}", seconds(total));
        let spread = self.spread.evaluate(&self.plan.places, &mut Vec::new()).map(|cost| self.spread.total(cost));
        if let Some(spread) = spread.filter(|&spread| spread < 0.9 * total) {
            summary += &format!(", or {} with one-time costs spread over the loop", seconds(spread));
        }
        summary + &self.rows_fetched(batch, sources)
    }

    /// Says which values for single rows come to the coordinator, and why.
    fn rows_fetched(&self, batch: &[Rc<Node>], sources: &Sources) -> String {
        let mut if_kept = Vec::new();
        self.problem.evaluate(&self.problem.always(At::Sites), &mut if_kept);
        let comes = |&node: &usize| {
            let arrives = self.plan.timings[node].moved || self.problem.items[node].merges;
            self.plan.places[node] == At::Sites && arrives && batch[node].holds_records()
        };
        let notes = (0..batch.len()).filter(comes).map(|node| {
            let is_needed = self.problem.items[node].merges || if_kept.get(node).is_some_and(|timing| timing.moved);
            let reason = match self.strategy {
                _ if is_needed => "an op needs them here",
                Strategy::Local => "`--planner local` asks for it",
                Strategy::Cost | Strategy::Federated => "that is cheaper",
            };
            (batch[node].span, reason)
        });
        let notes = notes.collect::<BTreeSet<_>>().into_iter().map(|(span, reason)| {
            let line = line_number(span, sources);
            format!("\n  rows of line {line} come to the coordinator: their sites allow it, and {reason}")
        });
        let mut notes: Vec<String> = notes.collect();
        notes.dedup();
        if notes.is_empty() { "; no rows are fetched".into() } else { notes.concat() }
    }
}

/// A heading and a cell for each line. Sites with the same traffic share a column.
fn traffic_columns(lines: &[Line], sites: &[SiteProfile]) -> Vec<(String, Vec<String>)> {
    let involved: BTreeSet<SiteId> = lines.iter().flat_map(|line| line.traffic.keys().copied()).collect();
    let mut columns: Vec<(Vec<&str>, Vec<String>)> = Vec::new();
    for site in involved {
        let cell = |line: &Line| match line.traffic.get(&site) {
            Some(&[to, from]) if to + from > 0.0 => format!("{} / {}", bytes(to), bytes(from)),
            _ => String::new(),
        };
        let cells: Vec<String> = lines.iter().map(cell).collect();
        match columns.iter_mut().find(|(_, theirs)| *theirs == cells) {
            Some((names, _)) => names.push(&sites[site].name),
            None => columns.push((vec![&sites[site].name], cells)),
        }
    }
    let heading = |names: Vec<&str>| match names[..] {
        [only] => format!("to / from {only}"),
        _ => format!("to / from each of {}", names.join(", ")),
    };
    columns.into_iter().map(|(names, cells)| (heading(names), cells)).collect()
}

/// Each op once, then how often the most frequent runs.
fn names(line: &Line, batch: &[Rc<Node>]) -> String {
    let (mut names, mut runs) = (Vec::new(), HashMap::new());
    for node in line.nodes.iter().map(|&node| &batch[node]) {
        let name = node.written_name().unwrap_or_else(|| "data".into());
        *runs.entry((node.span, name.clone())).or_insert(0) += 1;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    match runs.into_values().max() {
        Some(times @ 2..) => format!("{} ({times} times)", names.join(", ")),
        _ => names.join(", "),
    }
}

/// With its file, unless that is the script itself.
fn line_number(span: Span, sources: &Sources) -> String {
    let location = sources.location(span);
    if span.file == 0 { location.line.to_string() } else { format!("{}:{}", location.file, location.line) }
}

/// A line of the script, safe to put on a terminal.
fn quote(span: Span, sources: &Sources) -> String {
    let line = sources.line_text(span);
    let mut chars = line.trim().chars().map(|char| if char.is_control() { ' ' } else { char });
    let quoted: String = chars.by_ref().take(MAX_QUOTED_CHARS).collect();
    if chars.next().is_some() { quoted + "..." } else { quoted }
}
