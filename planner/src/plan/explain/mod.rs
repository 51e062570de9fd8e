//! A plan as a table for analysts: the text of `--explain`.

mod line;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fedra_common::protocol::udf::Medium;
use fedra_common::table::{Table, bytes, seconds};
use fedra_dml::{Sources, Span};

use self::line::{Line, Traffic};
use super::{Batch, BatchEntry, Planned, Strategy, search};
use crate::fingerprint::{self, Fingerprint};
use crate::placement::Location;
use crate::{SiteId, SiteProfile};

/// The text that goes before the first plan.
pub const LEGEND: &str = "\
FOUT: the result stays at the sites. LOUT: it is at the coordinator, here. All costs are estimates.
`otherwise` is the cost of the best whole plan that runs those ops in the other place.
";

/// The most characters that are quoted from a line of the script.
const MAX_QUOTED_CHARS: usize = 100;

impl Planned {
    /// A hash that is equal for plans that run the same ops of the script in the same places, however often, on
    /// matrices of the same order of magnitude.
    pub fn signature(&self) -> Fingerprint {
        let identity = |position: usize| {
            let node = &self.batch[position].node;
            (node.span, self.batch.op_name(position), node.shape.cells().checked_ilog10(), self.delivery(position))
        };
        fingerprint::of(&self.shown().map(identity).collect::<BTreeSet<_>>())
    }

    /// A summary, then each line of the script with its ops below it.
    pub fn explain(&self, sites: &[SiteProfile], sources: &Sources) -> String {
        let (batch, lines) = (&self.batch, self.lines(sources));
        let traffic = traffic_columns(&lines, sites);
        let headings = ["line", "op", "shape", "runs", "output", "cost", "otherwise"].map(String::from);
        let mut table = Table::new(headings.into_iter().chain(traffic.iter().map(|(heading, _)| heading.clone())));
        for (row, line) in lines.iter().enumerate() {
            let first = line.nodes[0];
            let cells = [
                line_number(batch[first].node.span, sources),
                names(line, batch),
                shape(&batch[first]),
                self.runs(line) + &self.reads(line, sites),
                self.delivery(first).to_string(),
                seconds(line.seconds),
                self.otherwise(line),
            ];
            table.push(cells.into_iter().chain(traffic.iter().map(|(_, cells)| cells[row].clone())));
        }

        let table = table.to_string();
        let (heading, rows) = table.split_once('\n').expect("a table has a heading");
        let (mut text, mut last_quoted) = (format!("{}\n{heading}\n", self.summary(sources)), String::new());
        for (line, row) in lines.iter().zip(rows.lines()) {
            let span = batch[line.nodes[0]].node.span;
            let number = line_number(span, sources);
            if number != last_quoted {
                text += &format!("  # {}\n", quote(span, sources));
                last_quoted = number;
            }
            text += &format!("{row}\n");
        }
        text
    }

    /// The `runs` column.
    fn runs(&self, line: &Line) -> String {
        let rounds = || line.nodes.iter().map(|&position| self.plan.timings[position].round);
        match (self.plan.locations[line.nodes[0]], rounds().min().unwrap_or(0), rounds().max().unwrap_or(0)) {
            (Location::Coordinator, ..) => "here".into(),
            (Location::Sites, first, last) if first == last => format!("round {first}"),
            (Location::Sites, first, last) => format!("rounds {first}-{last}"),
        }
    }

    /// What the `runs` column adds for ops that make a pass over rows outside memory, such as `, from disk at north`.
    fn reads(&self, line: &Line, sites: &[SiteProfile]) -> String {
        let is_read = |(reader, _): &(usize, usize)| {
            line.nodes.contains(reader) && self.plan.locations[*reader] == Location::Sites
        };
        let mut names = BTreeMap::<Medium, BTreeSet<&str>>::new();
        for node in self.batch.passes().into_iter().filter(is_read).map(|(_, input)| &self.batch[input].node) {
            for site in (0..node.range_count()).map(|range| node.site_of(range)) {
                names.entry(node.media.at(site)).or_default().insert(&sites[site].name);
            }
        }
        let place = |(medium, names): (Medium, BTreeSet<&str>)| match (medium, Vec::from_iter(names).join(" and ")) {
            (Medium::Memory, _) => String::new(),
            (Medium::Disk, names) => format!(", from disk at {names}"),
            (Medium::Spark, names) => format!(", on Spark at {names}"),
        };
        names.into_iter().map(place).collect()
    }

    /// The `otherwise` column: the best plan that runs a line's ops at the other location, or leaves its data where it
    /// is.
    fn otherwise(&self, line: &Line) -> String {
        let (mut problem, location) = (self.amortised.clone(), self.plan.locations[line.nodes[0]]);
        let mut has_choice = false;
        for &position in &line.nodes {
            let item = &mut problem.items[position];
            match location {
                Location::Sites if !self.batch[position].is_pending() => item.fetch = None,
                Location::Sites => item.run_at_sites = None,
                Location::Coordinator if item.run_at_sites.is_some() => item.run_here = None,
                Location::Coordinator => continue,
            }
            has_choice = true;
        }
        if !has_choice {
            return "-".into();
        }
        let is_data = !self.batch[line.nodes[0]].is_pending();
        match search::cheapest(&problem).and_then(|(locations, _)| problem.evaluate(&locations, &mut Vec::new())) {
            None if is_data => "-".into(),
            None => "refused".into(),
            Some(cost) if cost.oversized_fetches > 0 => "no room here".into(),
            Some(cost) if location == Location::Sites && !is_data => format!("{} here", seconds(problem.seconds(cost))),
            Some(cost) => format!("{} at the sites", seconds(problem.seconds(cost))),
        }
    }

    fn summary(&self, sources: &Sources) -> String {
        let (full, amortised) = (self.cost(&self.problem), self.cost(&self.amortised));
        let mut summary = match full.rounds {
            0 => "no round trip".into(),
            1 => "1 round trip".into(),
            rounds => format!("{rounds} round trips"),
        };
        let [full_seconds, amortised_seconds] = [full, amortised].map(|cost| self.problem.seconds(cost));
        summary += &format!(", about {}", seconds(full_seconds));
        if amortised.oversized_fetches == 0 && amortised_seconds < 0.9 * full_seconds {
            summary += &format!(", or {} with one-time costs spread over the loop", seconds(amortised_seconds));
        }
        summary + &self.rows_fetched(sources)
    }

    /// Says which values for single rows come to the coordinator, and why.
    fn rows_fetched(&self, sources: &Sources) -> String {
        let mut if_federated = Vec::new();
        self.problem.evaluate(&self.problem.always(Location::Sites), &mut if_federated);
        let mut fetched = BTreeSet::new();
        for (position, entry) in self.batch.iter().enumerate() {
            let merges = self.problem.items[position].merges;
            let arrives = merges || self.plan.timings[position].moved;
            if self.plan.locations[position] == Location::Sites && arrives && entry.holds_records {
                let is_needed = merges || if_federated.get(position).is_some_and(|timing| timing.moved);
                let reason = match self.strategy {
                    _ if is_needed => "an op needs them here",
                    Strategy::Local => "`--planner local` asks for it",
                    Strategy::Cost | Strategy::Federated => "that is cheaper",
                };
                fetched.insert((entry.node.span, reason));
            }
        }
        let notes = fetched.into_iter().map(|(span, reason)| {
            let line = line_number(span, sources);
            format!("\n  rows of line {line} come to the coordinator: their sites allow it, and {reason}")
        });
        let mut notes: Vec<String> = notes.collect();
        notes.dedup();
        if notes.is_empty() { "; no rows are fetched".into() } else { notes.concat() }
    }
}

/// The `to / from` columns, each a heading and a cell for each line. Sites with the same traffic share a column.
fn traffic_columns(lines: &[Line], sites: &[SiteProfile]) -> Vec<(String, Vec<String>)> {
    let involved: BTreeSet<SiteId> = lines.iter().flat_map(|line| line.traffic.keys().copied()).collect();
    let mut columns: Vec<(Vec<&str>, Vec<String>)> = Vec::new();
    for site in involved {
        let cell = |line: &Line| match line.traffic.get(&site) {
            Some(&Traffic { to, from }) if to + from > 0.0 => format!("{} / {}", bytes(to), bytes(from)),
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

/// The `shape` column.
fn shape(entry: &BatchEntry) -> String {
    if entry.node.distinct_count.is_some() { "list".into() } else { entry.script_shape().to_string() }
}

/// The `op` column: each of a line's ops once, then how often the most frequent runs.
fn names(line: &Line, batch: &Batch) -> String {
    let (mut names, mut runs) = (Vec::new(), HashMap::new());
    for &position in &line.nodes {
        let name = batch.op_name(position).unwrap_or_else(|| "data".into());
        *runs.entry((batch[position].node.span, name.clone())).or_insert(0) += 1;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    match runs.into_values().max() {
        Some(times @ 2..) => format!("{} ({times} times)", names.join(", ")),
        _ => names.join(", "),
    }
}

/// A span's line number, with its file unless that is the script itself.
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
