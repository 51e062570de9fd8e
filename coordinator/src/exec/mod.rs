//! Turns the traced graph into values: decides when to force it, has it planned, runs the plan, and lets the
//! script's output out in order.

mod compression;
mod effects;
mod flush_policy;
mod open;
mod pairing;
mod parts;
mod remarks;
mod stage;
mod stats;
mod store;
mod texts;
mod tiling;
mod training;
mod warnings;

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use fedra_common::data::frame::Dictionary;
use fedra_common::{Error, Matrix, Result};
use fedra_dml::{Program, Sources};
use fedra_planner::SiteId;
use fedra_planner::graph::{Graph, Node, Tensor};
use fedra_planner::plan::batch::{self, Speculation};
use fedra_planner::plan::{LEGEND, Planner};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub use self::compression::Compression;
use self::compression::Compressor;
use self::effects::Effects;
use self::flush_policy::FlushPolicy;
use self::remarks::Pools;
pub use self::stats::Stats;
use self::store::Outputs;
pub use self::tiling::Tile;
use self::warnings::Warnings;
use crate::folder::Folder;
use crate::script_error::ScriptResult;
use crate::sites::Sites;
use crate::study::Draft;
use crate::{Cancel, Job};

pub struct Engine<'a> {
    pub graph: Graph,
    pub dictionary: Dictionary,
    pub folder: &'a Folder,
    planner: Planner,
    compressor: Compressor<'a>,
    sites: Sites<'a>,
    cancel: &'a Cancel,
    min_rows: HashMap<SiteId, u32>,
    outputs: Outputs,
    pools: Pools,
    effects: Effects<'a>,
    flush_policy: FlushPolicy,
    stats: Stats,
    started: Instant,
    seeds: ChaCha8Rng,
    sources: &'a Sources,
    log: &'a mut dyn Write,
    /// The plans shown so far, if plans are shown.
    explained: Option<HashSet<u128>>,
    warnings: Warnings,
}

impl<'a> Engine<'a> {
    pub fn new(
        job: &'a Job,
        draft: Draft,
        program: &'a Program,
        sources: &'a Sources,
        output: &'a mut dyn Write,
        log: &'a mut dyn Write,
    ) -> Self {
        Self {
            graph: Graph::default(),
            dictionary: Dictionary::default(),
            folder: &job.folder,
            planner: Planner::new(job.strategy),
            compressor: Compressor::new(job.compression, program),
            sites: Sites::new(job, draft),
            cancel: &job.cancel,
            min_rows: HashMap::new(),
            outputs: Outputs::default(),
            pools: Pools::default(),
            effects: Effects::new(output),
            flush_policy: FlushPolicy::default(),
            stats: Stats::default(),
            started: Instant::now(),
            seeds: ChaCha8Rng::seed_from_u64(job.seed.unwrap_or_else(rand::random)),
            sources,
            log,
            explained: job.explain.then(HashSet::new),
            warnings: Warnings::default(),
        }
    }

    pub fn next_seed(&mut self) -> u64 {
        self.seeds.next_u64()
    }

    /// Nanoseconds since the start, once all that was traced has been done.
    pub fn time(&mut self) -> ScriptResult<i64> {
        self.force(self.effects.needs(), Speculation::All)?;
        Ok(self.started.elapsed().as_nanos() as i64)
    }

    /// A matrix's cells, now.
    pub fn cells(&mut self, tensor: &Tensor) -> ScriptResult<Matrix> {
        match self.graph.local(tensor)? {
            (_, Some(cells)) => Ok(cells),
            (node, None) => Ok(self.resolve(vec![node])?.remove(0)),
        }
    }

    /// The cells of nodes that are in one piece, now.
    pub fn resolve(&mut self, nodes: Vec<Rc<Node>>) -> ScriptResult<Vec<Matrix>> {
        if nodes.iter().any(|node| node.part(0).is_none()) {
            self.force(nodes.clone(), Speculation::Within(0))?;
        }
        Ok(nodes.iter().map(|node| node.part(0).expect("forcing gives a value or an error")).collect())
    }

    /// Carries out all queued effects.
    pub fn flush(&mut self) -> ScriptResult<()> {
        // A failure drops the effects after its cause, which leaves the ones before it to do.
        let mut outcome = Ok(());
        while !self.effects.is_empty() {
            let queued = self.effects.len();
            outcome = self.force(self.effects.needs(), Speculation::None).and(outcome);
            if self.effects.len() == queued {
                // A site is lost. What has its values can still come out.
                return self.effects.run_up_to(u64::MAX).and(outcome);
            }
        }
        outcome
    }

    /// Computes the needed nodes and their riders, and lets out the effects that are then due.
    fn force(&mut self, needed: Vec<Rc<Node>>, speculation: Speculation) -> ScriptResult<()> {
        self.cancel.check()?;
        self.ensure_not_in_batch()?;
        let wanted: Vec<_> = needed.iter().cloned().chain(self.warnings.needs()).collect();
        let batch = batch::select(&self.graph.pending(), &wanted, speculation);
        drop(wanted);
        if !batch.is_empty() {
            let started = Instant::now();
            let planned = self.planner.plan(&batch, &self.graph.sites);
            let planning = started.elapsed();
            if self.explained.as_mut().is_some_and(|shown| shown.insert(planned.signature(&batch))) {
                let number = self.explained.as_ref().map_or(0, HashSet::len);
                if number == 1 {
                    self.note(format_args!("\n{LEGEND}"));
                }
                self.note(format_args!("plan {number}: {}", planned.explain(&batch, &self.graph.sites, self.sources)));
            }
            let stages = stage::prepare(&planned, batch);
            let started = Instant::now();
            let mut stages = stages.into_iter().peekable();
            while let Some(stage) = stages.next() {
                self.run_stage(stage)?;
                if stages.peek().is_some_and(|next| next.at_sites) {
                    self.emit(&needed, false)?;
                }
            }
            self.stats.planned(planning, planned.seconds(), started.elapsed());
        }
        self.decide_warnings();
        self.flush_policy.forced(self.graph.trace_count(), speculation);
        self.emit(&needed, speculation == Speculation::None)
    }

    /// Writes a line to the log. A log that cannot be written does not stop the job.
    pub fn note(&mut self, line: std::fmt::Arguments<'_>) {
        drop(writeln!(self.log, "{line}"));
    }

    /// Fails if a steward's approval must cover the file that the script is about to read, and does not.
    pub fn check_read(&mut self, path: &Path) -> Result<()> {
        self.sites.draft.note_read(path);
        self.sites.check_reads(&mut self.graph)
    }

    pub fn note_write(&mut self, path: &Path) {
        self.sites.draft.note_write(path);
    }

    /// `failure` is what the analyst is about to be told.
    pub fn finish(mut self, failure: Option<&Error>) -> Stats {
        self.send_last_remarks(failure);
        self.stats.finish(&self.graph, &self.planner, self.sources, self.started.elapsed());
        self.stats
    }
}
