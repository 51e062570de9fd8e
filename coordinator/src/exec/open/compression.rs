//! Decides whether to ask the sites to compress what a read opens, and explains that decision.

use std::cell::OnceCell;
use std::collections::HashSet;

use fedra_common::data::compressed::{CompressionMode, is_ultra_sparse};
use fedra_common::protocol::udf::Medium;
use fedra_common::table::Table;
use fedra_dml::{Program, Span};
use fedra_planner::SiteProfile;
use fedra_planner::compression::Advice;

use super::Part;
use crate::log::Log;

/// The analyst's setting for compression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// Compress where the planner recommends it and the site agrees.
    #[default]
    Auto,
    On,
    Off,
}

pub struct CompressionAdvisor<'a> {
    setting: Compression,
    program: &'a Program,
    /// The planner's analysis of the program, which is made at the first federated read.
    advice: OnceCell<Advice>,
    /// The reads that have been explained. None without `--explain`.
    explained: Option<HashSet<Span>>,
}

impl<'a> CompressionAdvisor<'a> {
    pub fn new(setting: Compression, program: &'a Program, explain: bool) -> Self {
        Self { setting, program, advice: OnceCell::new(), explained: explain.then(HashSet::new) }
    }

    fn advice(&self) -> &Advice {
        self.advice.get_or_init(|| Advice::for_program(self.program))
    }

    /// What to ask of the sites for the read at this span.
    pub fn mode(&self, read: Span) -> CompressionMode {
        match self.setting {
            Compression::On => CompressionMode::Compressed,
            Compression::Auto if self.advice().recommends(read) => CompressionMode::IfWorthwhile,
            Compression::Auto | Compression::Off => CompressionMode::Plain,
        }
    }

    /// Logs the decision for a read and what each site made of it, the first time that the read runs.
    pub fn explain(&mut self, read: Span, sites: &[SiteProfile], parts: &[Part], log: &Log) {
        if !self.explained.as_mut().is_some_and(|explained| explained.insert(read)) {
            return;
        }
        let outcome = |part: &Part| match (&sites[part.site].name, part.file.compression) {
            (site, Some(ratio)) => format!("{site} holds it compressed, about {ratio} to 1"),
            (site, None) => match part.file.medium {
                Medium::Memory => format!("{site} holds it plain"),
                Medium::Disk => format!("{site} streams it from disk"),
                Medium::Spark => format!("{site} holds it on Spark"),
            },
        };
        let outcomes = parts.iter().map(outcome).collect::<Vec<_>>().join("; ");
        let (decision, table) = match self.setting {
            Compression::On => ("on", String::new()),
            Compression::Off => ("off", String::new()),
            Compression::Auto => {
                let mut conditions = self.advice().conditions(read, log.sources());
                let is_dense_enough = parts.iter().any(|part| !is_ultra_sparse(part.file.density));
                conditions.push(("not ultra-sparse", is_dense_enough, String::new()));
                let all_hold = conditions.iter().all(|&(_, holds, _)| holds);
                let mut table = Table::new(["condition", "holds", "see"]);
                for (condition, holds, place) in conditions {
                    table.push([condition.into(), if holds { "yes" } else { "no" }.into(), place]);
                }
                (if all_hold { "recommended" } else { "not recommended" }, table.to_string())
            }
        };
        let place = log.sources().location(read);
        log.line(format_args!("compression of the read at {place}: {decision}; {outcomes}\n{table}"));
    }
}
