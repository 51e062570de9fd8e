//! What a job asks of the sites about compression, and what came of it.

use std::cell::OnceCell;
use std::collections::HashSet;

use fedra_common::data::compressed::{CompressionMode, is_ultra_sparse};
use fedra_common::protocol::udf::Opened;
use fedra_common::table::Table;
use fedra_dml::{Program, Span};
use fedra_planner::SiteId;
use fedra_planner::compression::Advice;

use super::Engine;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// Where the planner recommends it and the site agrees.
    #[default]
    Auto,
    On,
    Off,
}

pub struct Compressor<'a> {
    choice: Compression,
    program: &'a Program,
    /// Worked out at the first federated read.
    advice: OnceCell<Advice>,
    explained: HashSet<Span>,
}

impl<'a> Compressor<'a> {
    pub fn new(choice: Compression, program: &'a Program) -> Self {
        Self { choice, program, advice: OnceCell::new(), explained: HashSet::new() }
    }

    fn advice(&self) -> &Advice {
        self.advice.get_or_init(|| Advice::for_program(self.program))
    }

    pub fn mode(&self, read: Span) -> CompressionMode {
        match self.choice {
            Compression::On => CompressionMode::Compressed,
            Compression::Auto if self.advice().recommends(read) => CompressionMode::IfWorthwhile,
            Compression::Auto | Compression::Off => CompressionMode::Plain,
        }
    }
}

impl Engine<'_> {
    /// Puts the files that the current read has opened into the statistics and, once for each read, the explanation.
    pub(super) fn report_compression(&mut self, what: &str, files: &[(SiteId, &Opened)]) {
        let (read, mut outcomes) = (self.graph.span, Vec::new());
        for &(site, file) in files {
            let site = &self.graph.sites[site].name;
            file.compression.into_iter().for_each(|ratio| self.stats.compressed(what, site, ratio));
            outcomes.push(match file.compression {
                Some(ratio) => format!("{site} holds it compressed, about {ratio} to 1"),
                None => format!("{site} holds it plain"),
            });
        }
        if self.explained.is_none() || !self.compressor.explained.insert(read) {
            return;
        }
        let mut conditions = Vec::new();
        if self.compressor.choice == Compression::Auto {
            conditions = self.compressor.advice().conditions(read, self.sources);
            let is_dense_enough = files.iter().any(|(_, file)| !is_ultra_sparse(file.density));
            conditions.push(("not ultra-sparse", is_dense_enough, String::new()));
        }
        let decision = match self.compressor.choice {
            Compression::On => "on",
            Compression::Off => "off",
            Compression::Auto if conditions.iter().all(|&(_, holds, _)| holds) => "recommended",
            Compression::Auto => "not recommended",
        };
        let mut table = Table::new(["condition", "holds", "see"]);
        for (condition, holds, place) in &conditions {
            table.push([condition.to_string(), if *holds { "yes" } else { "no" }.into(), place.clone()]);
        }
        let (place, table) =
            (self.sources.location(read), if conditions.is_empty() { String::new() } else { table.to_string() });
        self.note(format_args!("compression of the read at {place}: {decision}; {}\n{table}", outcomes.join("; ")));
    }
}
