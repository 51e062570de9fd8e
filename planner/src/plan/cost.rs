//! The cost model: seconds of compute and of transfer for each node, from shapes, densities and the links.

use fedra_common::exec::partial;
use fedra_common::memory;
use fedra_common::op::Cost;

use super::problem::Item;
use crate::graph::{Kind, Node, PendingOp};
use crate::{HERE, SiteId, SiteProfile};

/// Every machine is taken to be this fast. Links differ by far more than machines do.
const BYTES_PER_SECOND: f64 = 2e10;
const FLOPS: f64 = 4e10;
const SECONDS_PER_TASK: f64 = 1e-6;

/// The price of a fetch that would crowd the coordinator's memory, so that it is made only if nothing else will do.
pub const NO_ROOM: f64 = 1e6;

/// The time that a price stands for.
pub fn without_penalties(price: f64) -> f64 {
    price % NO_ROOM
}

/// The memory traffic and arithmetic of one task, which reads these ranges of the inputs at these positions.
fn task_seconds(node: &Node, pending_op: &PendingOp, range: usize, cost: Cost, inputs: &[(usize, usize)]) -> f64 {
    let input = |position: usize| (&pending_op.inputs[inputs[position].0], inputs[position].1);
    let stored = |(node, range): (&std::rc::Rc<Node>, usize)| node.bytes_of(range) / 8.0;
    let written = if pending_op.kind == Kind::Merge { node.bytes_of(0) } else { node.bytes_of(range) };
    let read: f64 = (0..inputs.len()).map(|position| 8.0 * stored(input(position))).sum();
    let (bytes, flops) = match cost {
        Cost::Product => (read + written, 2.0 * stored(input(0)) * node.shape.cols as f64),
        Cost::Gram => (read + written, stored(input(0)) * node.shape.cols as f64),
        Cost::Cubic => (read + written, 2.0 * stored(input(0)) * node.shape.rows as f64),
        Cost::Convolution(kind, window) => {
            let filters = if kind.takes_filters() { input(1).0.shape } else { node.shape };
            let images = input(0).0.shape_of(input(0).1).rows;
            (read + written, 2.0 * images as f64 * filters.cells() as f64 * window.positions() as f64)
        }
        // A dense layer takes one product forward and two back.
        Cost::Training(training) => (read + written, 6.0 * training.rows() as f64 * node.shape.rows as f64),
        Cost::Copy => (written, 0.0),
        Cost::View => (0.0, 0.0),
        Cost::Join if inputs.len() == 1 => (0.0, 0.0),
        Cost::Join | Cost::Light | Cost::Heavy => (read + written, read.max(written) / 2.0),
    };
    SECONDS_PER_TASK + bytes / BYTES_PER_SECOND + flops / FLOPS
}

/// Sites work at the same time, so the one with the largest sum decides.
pub fn slowest(shares: impl Iterator<Item = (SiteId, f64)>) -> f64 {
    let mut shares: Vec<_> = shares.collect();
    shares.sort_by_key(|&(site, _)| site);
    shares.chunk_by(|a, b| a.0 == b.0).map(|site| site.iter().map(|(_, share)| share).sum()).fold(0.0, f64::max)
}

/// The size of one task's partial result.
pub fn partial_bytes(node: &Node, pending_op: &PendingOp) -> f64 {
    match pending_op.tasks[0].op.merge_kind().and_then(|kind| partial::fixed_shape(kind, node.shape)) {
        Some(shape) => 8.0 * shape.cells() as f64,
        None => node.bytes_of(0),
    }
}

/// A node's costs, but for its inputs. `readers` are the sites whose tasks read it, if it is in one piece.
pub fn item(node: &Node, readers: &[SiteId], sites: &[SiteProfile]) -> Item {
    let over_link = |site: SiteId, bytes: f64| (site, bytes / sites[site].bandwidth);
    let ranges = || (0..node.range_count()).map(|range| (node.home(range), range));
    let send = match node.map {
        Some(_) => slowest(
            ranges()
                .filter(|&(site, range)| !node.is_at(site, range))
                .map(|(site, range)| over_link(site, node.bytes_of(range))),
        ),
        None => {
            slowest(readers.iter().filter(|&&site| !node.is_at(site, 0)).map(|&site| over_link(site, node.bytes_of(0))))
        }
    };
    let fetch = node.kept_by.is_none().then(|| {
        let seconds = slowest(ranges().map(|(site, range)| over_link(site, node.bytes_of(range))));
        let crowds = ranges().map(|(_, range)| node.bytes_of(range)).sum::<f64>() > memory::budget() as f64 / 4.0;
        if crowds { NO_ROOM + seconds } else { seconds }
    });

    let Some(pending_op) = node.pending_op() else {
        let is_here = ranges().all(|(_, range)| node.is_at(HERE, range));
        return Item {
            run_at_sites: (!is_here).then_some(0.0),
            run_here: is_here.then_some(0.0),
            fetch,
            send,
            ..Item::default()
        };
    };
    let merges = pending_op.kind == Kind::Merge;
    let tasks = || {
        pending_op
            .tasks
            .iter()
            .enumerate()
            .map(|(range, task)| (task.site, task_seconds(node, &pending_op, range, task.op.cost(), &task.inputs)))
    };
    let partials = if merges {
        slowest(pending_op.tasks.iter().map(|task| over_link(task.site, partial_bytes(node, &pending_op))))
    } else {
        0.0
    };
    let seconds_here = || match pending_op.tasks[..] {
        [] if pending_op.kind == Kind::Whole => {
            let inputs = Vec::from_iter((0..pending_op.inputs.len()).map(|input| (input, 0)));
            task_seconds(node, &pending_op, 0, pending_op.op.cost(), &inputs)
        }
        _ => tasks().map(|(_, seconds)| seconds).sum(),
    };
    let can_leave_here = matches!(pending_op.kind, Kind::Ranges | Kind::Merge);
    Item {
        inputs: Vec::new(),
        run_at_sites: can_leave_here.then(|| slowest(tasks())),
        // What a site keeps to itself, such as its random numbers, cannot be made here either.
        run_here: node.kept_by.is_none().then(seconds_here),
        merges,
        partials,
        fetch,
        send,
        once: false,
    }
}
