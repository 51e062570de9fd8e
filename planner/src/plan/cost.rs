//! The cost model: seconds of computing and of transfer for each node, from shapes, densities and the links.

use fedra_common::exec::partial;
use fedra_common::op::Cost;

use super::problem::{Item, Problem};
use super::{Batch, BatchEntry};
use crate::{Node, Pattern, PendingOp, SiteId, SiteProfile};
use fedra_common::protocol::udf::Medium;

/// The memory bandwidth that is assumed for every machine, as `FLOPS` is its speed. Links differ by far more than
/// machines do.
const BYTES_PER_SECOND: f64 = 2e10;
const FLOPS: f64 = 4e10;
const SECONDS_PER_TASK: f64 = 1e-6;

/// The speed that is assumed for a site's disk, and for all disks of a cluster together with the least time of its job.
const DISK_BYTES_PER_SECOND: f64 = 1e9;
const SPARK_BYTES_PER_SECOND: f64 = 4e9;
const SECONDS_PER_SPARK_JOB: f64 = 0.1;

/// A value is oversized if it would take more than this share of the coordinator's memory.
const MAX_FETCHED_SHARE: f64 = 0.25;

pub struct CostModel<'a> {
    pub sites: &'a [SiteProfile],
    /// The bytes that the coordinator may use.
    pub memory_limit: usize,
}

impl CostModel<'_> {
    /// Prices each node of a batch.
    pub fn problem(&self, batch: &Batch) -> Problem {
        // For each local node, the sites whose tasks read it.
        let mut readers: Vec<Vec<SiteId>> = vec![Vec::new(); batch.len()];
        let (mut problem, passes) = (Problem::default(), batch.passes());
        // Go backwards, so that all of a node's readers are known when it is priced.
        for (position, entry) in batch.iter().enumerate().rev() {
            readers[position].sort_unstable();
            readers[position].dedup();
            let mut item = self.item(entry, &readers[position]);
            if let Some(seconds) = &mut item.run_at_sites {
                let read = passes.iter().filter(|&&(reader, _)| reader == position);
                *seconds += read.map(|&(_, input)| reading(&batch[input].node)).sum::<f64>();
            }
            if let Some(op) = entry.op.as_ref().filter(|op| op.pattern.can_run_at_sites()) {
                for &input in item.inputs.iter().filter(|&&input| !batch[input].node.is_federated()) {
                    readers[input].extend(op.tasks.iter().map(|task| task.site));
                }
            }
            for range in 0..entry.node.range_count() {
                problem.latency = problem.latency.max(self.sites[entry.node.site_of(range)].latency);
            }
            problem.items.push(item);
        }
        problem.items.reverse();
        problem
    }

    fn item(&self, entry: &BatchEntry, readers: &[SiteId]) -> Item {
        let node = &entry.node;
        let ranges = || (0..node.range_count()).map(|range| (node.site_of(range), range));
        let with_size = |(site, range)| (site, node.bytes_of(range));
        let is_lacking = |&(site, range): &(SiteId, usize)| !entry.is_at_site(site, range);
        let send = if node.is_federated() {
            self.transfer(ranges().filter(is_lacking).map(with_size))
        } else {
            self.transfer(readers.iter().map(|&site| (site, 0)).filter(is_lacking).map(with_size))
        };
        let may_leave = node.restricted_by.is_none();
        let bytes: f64 = ranges().map(|(_, range)| node.bytes_of(range)).sum();
        let transfers = Item {
            fetch: may_leave.then(|| reading(node) + self.transfer(ranges().map(with_size))),
            is_oversized: may_leave && bytes > MAX_FETCHED_SHARE * self.memory_limit as f64,
            send,
            ..Item::default()
        };
        let Some(op) = &entry.op else {
            let (run_at_sites, run_here) = if entry.is_here { (None, Some(0.0)) } else { (Some(0.0), None) };
            return Item { run_at_sites, run_here, ..transfers };
        };

        let mut inputs = entry.inputs.clone();
        inputs.sort_unstable();
        inputs.dedup();
        let merges = op.pattern == Pattern::Reduce;
        let partials = op.tasks.iter().map(|task| (task.site, partial_bytes(op)));
        Item {
            inputs,
            run_at_sites: op.pattern.can_run_at_sites().then(|| slowest(seconds_by_task(op))),
            // What a site keeps to itself, such as its random numbers, cannot be made here either.
            run_here: may_leave.then(|| seconds_here(op)),
            merges,
            partials: if merges { self.transfer(partials) } else { 0.0 },
            ..transfers
        }
    }

    /// The seconds that it takes to move these bytes to or from their sites, all sites at once.
    fn transfer(&self, bytes: impl Iterator<Item = (SiteId, f64)>) -> f64 {
        slowest(bytes.map(|(site, bytes)| (site, bytes / self.sites[site].bandwidth)))
    }
}

/// The seconds that the sites take to read a value that is not in their memory.
fn reading(node: &Node) -> f64 {
    let seconds = |range: usize| match node.media.at(node.site_of(range)) {
        Medium::Memory => None,
        Medium::Disk => Some(node.bytes_of(range) / DISK_BYTES_PER_SECOND),
        Medium::Spark => Some(SECONDS_PER_SPARK_JOB + node.bytes_of(range) / SPARK_BYTES_PER_SECOND),
    };
    slowest((0..node.range_count()).filter_map(|range| Some((node.site_of(range), seconds(range)?))))
}

/// The time of work that the sites do at once: the largest sum of one site's seconds.
pub fn slowest(seconds: impl Iterator<Item = (SiteId, f64)>) -> f64 {
    let mut seconds: Vec<_> = seconds.collect();
    seconds.sort_by_key(|&(site, _)| site);
    seconds.chunk_by(|a, b| a.0 == b.0).map(|site| site.iter().map(|(_, seconds)| seconds).sum()).fold(0.0, f64::max)
}

/// The size of the partial result of one task of a reducing op.
pub fn partial_bytes(pending: &PendingOp) -> f64 {
    let node = &pending.node;
    match pending.tasks[0].op.merge_kind().and_then(|kind| partial::fixed_shape(kind, node.shape)) {
        Some(shape) => 8.0 * shape.cells() as f64,
        None => node.bytes_of(0),
    }
}

fn seconds_by_task(op: &PendingOp) -> impl Iterator<Item = (SiteId, f64)> {
    op.tasks.iter().enumerate().map(|(range, task)| (task.site, task_seconds(op, range, task.op.cost(), &task.inputs)))
}

/// The seconds that the coordinator takes for all of an op.
fn seconds_here(op: &PendingOp) -> f64 {
    if op.pattern == Pattern::Local {
        task_seconds(op, 0, op.op.cost(), &Vec::from_iter((0..op.inputs.len()).map(|input| (input, 0))))
    } else {
        seconds_by_task(op).map(|(_, seconds)| seconds).sum()
    }
}

/// The memory traffic and arithmetic of the task for one range, which reads these [inputs](crate::Task::inputs).
fn task_seconds(op: &PendingOp, range: usize, cost: Cost, inputs: &[(usize, usize)]) -> f64 {
    let node = &op.node;
    let bytes_of = |&(input, range): &(usize, usize)| op.inputs[input].bytes_of(range);
    let first_cells = || bytes_of(&inputs[0]) / 8.0;
    let read: f64 = inputs.iter().map(bytes_of).sum();
    let written = node.bytes_of(if op.pattern == Pattern::Reduce { 0 } else { range });
    let (bytes, flops) = match cost {
        Cost::Product => (read + written, 2.0 * first_cells() * node.shape.cols as f64),
        Cost::Gram => (read + written, first_cells() * node.shape.cols as f64),
        Cost::Cubic => (read + written, 2.0 * first_cells() * node.shape.rows as f64),
        Cost::Convolution(kind, window) => {
            let filters = if kind.takes_filters() { op.inputs[inputs[1].0].shape } else { node.shape };
            let images = op.inputs[inputs[0].0].shape_of(inputs[0].1).rows;
            (read + written, 2.0 * images as f64 * filters.cells() as f64 * window.positions() as f64)
        }
        // A dense layer takes one product forward and two back.
        Cost::Training(training) => {
            let rows = training.rows(op.inputs[inputs[0].0].shape_of(inputs[0].1).rows);
            (read + written, 6.0 * rows * node.shape.rows as f64)
        }
        Cost::Copy => (written, 0.0),
        Cost::View => (0.0, 0.0),
        Cost::Join if inputs.len() == 1 => (0.0, 0.0),
        Cost::Join | Cost::Light | Cost::Heavy => (read + written, read.max(written) / 2.0),
    };
    SECONDS_PER_TASK + bytes / BYTES_PER_SECOND + flops / FLOPS
}
