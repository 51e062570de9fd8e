//! One value of a script: how to compute it, or where it is.

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::rc::Rc;

use fedra_common::data::{Datum, DistinctValues};
use fedra_common::memory::Reservation;
use fedra_common::op::Op;
use fedra_common::policy::Exposure;
use fedra_common::protocol::udf::ValueId;
use fedra_common::{Error, Matrix, Shape};
use fedra_dml::Span;

use super::assemble::Edits;
use super::lineage::{self, Lineage};
use super::op::NodeOp;
use super::random::Drawn;
use super::rows::Rows;
use super::selection::Selection;
use crate::{FederationMap, HERE, SiteId};

/// A value's id is its node's serial number, then this many bits for the range.
pub(super) const RANGE_BITS: u32 = 16;

/// A node lives for as long as a variable, a queued effect or a pending node refers to it. Dropping it frees its
/// copies at the sites.
pub struct Node {
    /// Rises in the order of tracing, so inputs come first.
    pub serial: u64,
    pub shape: Shape,
    /// The estimated share of cells that are stored.
    pub density: f64,
    /// The estimated number of values, if the node is of distinct values and so no matrix.
    pub distinct_count: Option<usize>,
    /// None for a value that is in one piece.
    pub map: Option<FederationMap>,
    pub span: Span,
    /// What traced it. That differs from `span` only inside the library.
    pub(super) expression: Span,
    /// A site that will not let this value go.
    pub kept_by: Option<SiteId>,
    pub(super) origin: Origin,
    /// Whether the script sees its transpose, as it does where a matrix is split by columns.
    pub(super) mirrored: Cell<bool>,
    /// Whether the engine needs it of one range, and the script never sees it, as with the rows that a filter keeps.
    pub is_bookkeeping: Cell<bool>,
    /// Which of the sites' rows it has, if that is known.
    pub(super) rows: OnceCell<Rows>,
    pub(super) selection: OnceCell<Selection>,
    pub(super) drawn: OnceCell<Drawn>,
    pub(super) exposure: Cell<Option<Exposure>>,
    pub(super) lineage: Cell<Option<Lineage>>,
    pub(super) pending_op: RefCell<Option<PendingOp>>,
    pub(super) failure: OnceCell<Rc<Failure>>,
    pub(super) edits: RefCell<Edits>,
    /// What the coordinator holds of each range.
    pub(super) parts: RefCell<Vec<Option<Datum>>>,
    pub(super) copies: RefCell<Vec<RemoteCopy>>,
    /// The same value in other arrangements, which live as long as this one so that each is moved once.
    pub(super) rearranged: RefCell<Vec<Rc<Node>>>,
    /// The seconds of waiting that would have been saved with this value at the coordinator.
    pub(crate) rent_paid: Cell<f64>,
    /// What the node takes from the memory budget beside its cells.
    pub(super) _room: Reservation,
}

/// A node with its counts of references, the handles of one range, and its places in the graph's tables.
pub(super) const NODE_BYTES: usize = size_of::<Node>() + 384;

/// What rewrites need to know of how a node was made. It outlasts the recipe, so that they do not depend on when
/// the graph was forced.
#[derive(Clone, Default)]
pub(super) enum Origin {
    #[default]
    Other,
    /// The node with this serial number, with each row multiplied by a weight.
    ScaledRows(u64),
}

/// An op, divided into tasks.
#[derive(Clone)]
pub struct PendingOp {
    pub op: NodeOp,
    pub inputs: Vec<Rc<Node>>,
    pub kind: Kind,
    /// An op that only the coordinator has is not divided, and has none.
    pub tasks: Vec<Task>,
    /// Whether the sites are to withhold small cells of their partial results, rather than refuse them.
    pub withholds: bool,
    /// The number of ops in it, if it is made from generators alone, so that a site can make its own range.
    pub(super) symbolic: Option<usize>,
}

impl PendingOp {
    /// The op and its inputs, if it is made from generators alone.
    pub(super) fn as_symbolic(&self) -> Option<(Op, Vec<Rc<Node>>)> {
        let op = self.op.shared().filter(|_| self.symbolic.is_some())?;
        Some((op.clone(), self.inputs.clone()))
    }

    /// The memory that it takes, with the handles of the ranges that its tasks give.
    pub(super) fn bytes(&self) -> usize {
        const RANGE_BYTES: usize = 128;
        let task_bytes = |task: &Task| size_of::<Task>() + size_of_val(&task.inputs[..]) + RANGE_BYTES;
        size_of_val(&self.inputs[..]) + self.tasks.iter().map(task_bytes).sum::<usize>()
    }

    /// At least the number of its tasks that fall to any one site, and in the usual order of sites exactly that.
    pub fn steps(&self) -> u64 {
        1 + self.tasks.windows(2).filter(|pair| pair[1].site <= pair[0].site).count() as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// One task, at the coordinator.
    Whole,
    /// One task at the coordinator, which joins the ranges of its input.
    Gather,
    /// A task at the coordinator for each range, which cuts it from the input.
    Scatter,
    /// A task for each range of the result.
    Ranges,
    /// A task for each range of the inputs, whose partial results merge.
    Merge,
}

#[derive(Clone)]
pub struct Task {
    /// The site that holds this range, and runs the task unless the plan brings it to the coordinator.
    pub site: SiteId,
    pub op: Op,
    /// Each is a position among the recipe's inputs and one of that input's ranges.
    pub inputs: Vec<(usize, usize)>,
}

/// An error that waits until its value is used.
#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    pub span: Span,
    /// Of the node that raised it. Output that the script asked for after that is withheld.
    pub serial: u64,
}

/// The values that sites hold and no node needs, to be freed with the next request.
pub type Unneeded = Rc<RefCell<Vec<(SiteId, ValueId)>>>;

pub(super) struct RemoteCopy {
    pub site: SiteId,
    pub id: ValueId,
    pub unneeded: Unneeded,
}

impl Drop for RemoteCopy {
    fn drop(&mut self) {
        self.unneeded.borrow_mut().push((self.site, self.id));
    }
}

impl Node {
    pub fn pending_op(&self) -> Option<Ref<'_, PendingOp>> {
        Ref::filter_map(self.pending_op.borrow(), Option::as_ref).ok()
    }

    pub fn is_pending(&self) -> bool {
        self.pending_op.borrow().is_some()
    }

    pub fn failure(&self) -> Option<&Rc<Failure>> {
        self.failure.get()
    }

    /// Ends a pending node with the failure of one of its inputs, if any has failed.
    pub fn inherit_failure(&self) -> bool {
        let inherited = self
            .pending_op()
            .and_then(|pending_op| pending_op.inputs.iter().find_map(|input| input.failure().cloned()));
        if let Some(failure) = inherited {
            self.pending_op.take();
            self.failure.get_or_init(|| failure);
        }
        self.failure().is_some()
    }

    /// Ends a node with this error, unless an input's failure is the cause.
    pub fn fail(&self, error: Error) {
        self.inherit_failure();
        self.pending_op.take();
        self.failure.get_or_init(|| Rc::new(Failure { error, span: self.span, serial: self.serial }));
    }

    pub fn range_count(&self) -> usize {
        self.map.as_ref().map_or(1, |map| map.ranges().len())
    }

    /// The site that a range belongs to.
    pub fn home(&self, range: usize) -> SiteId {
        self.map.as_ref().map_or(HERE, |map| map.ranges()[range].site)
    }

    pub fn shape_of(&self, range: usize) -> Shape {
        self.map.as_ref().map_or(self.shape, |map| self.shape.with_rows(map.ranges()[range].rows))
    }

    /// The estimated size of a range.
    pub fn bytes_of(&self, range: usize) -> f64 {
        const BYTES_PER_DISTINCT_VALUE: f64 = 24.0;
        match self.distinct_count {
            Some(count) => BYTES_PER_DISTINCT_VALUE * count as f64,
            None => self.shape_of(range).cells() as f64 * (12.0 * self.density).min(8.0),
        }
    }

    /// Names a range, or the partial result of a task, at every site.
    pub fn id(&self, range: usize) -> ValueId {
        self.serial << RANGE_BITS | range as u64
    }

    /// A range that the coordinator holds.
    pub fn part(&self, range: usize) -> Option<Matrix> {
        match self.parts.borrow().get(range)? {
            Some(Datum::Matrix(matrix)) => Some(matrix.clone()),
            Some(Datum::Distinct(_)) | None => None,
        }
    }

    /// The distinct values that the coordinator holds.
    pub fn distinct_values(&self) -> Option<DistinctValues> {
        match self.parts.borrow().first()? {
            Some(Datum::Distinct(values)) => Some(values.clone()),
            Some(Datum::Matrix(_)) | None => None,
        }
    }

    /// A range that the coordinator holds, from a node that is about to be dropped.
    pub fn take_part(&self, range: usize) -> Option<Matrix> {
        self.parts.borrow_mut().get_mut(range)?.take()?.into_matrix().ok()
    }

    pub fn is_at(&self, site: SiteId, range: usize) -> bool {
        match site {
            HERE => self.parts.borrow().get(range).is_some_and(Option::is_some),
            _ => {
                self.copies.borrow().binary_search_by_key(&(self.id(range), site), |copy| (copy.id, copy.site)).is_ok()
            }
        }
    }

    pub fn hold(&self, range: usize, value: impl Into<Datum>) {
        let mut parts = self.parts.borrow_mut();
        if parts.is_empty() {
            *parts = vec![None; self.range_count()];
        }
        parts[range] = Some(value.into());
    }

    /// Whether it is pending and bound for the coordinator, rather than waiting to see where it is used.
    pub fn is_result(&self) -> bool {
        self.map.is_none() && self.pending_op().is_some_and(|pending_op| pending_op.symbolic.is_none())
    }

    /// Whether it has values for single rows of the sites' data: in its ranges or, if it is yet to be merged, in its
    /// partial results.
    pub fn holds_records(&self) -> bool {
        let Some(pending_op) = self.pending_op().filter(|pending_op| pending_op.kind == Kind::Merge) else {
            return self.map.is_some() && self.exposure().holds_records();
        };
        let inputs: Vec<Exposure> = pending_op.inputs.iter().map(|input| input.exposure()).collect();
        // A reduction over the rows keeps only what runs along its inputs' columns.
        inputs.iter().any(|input| input.has_records_across())
            && pending_op.op.exposure(&inputs, self.shape).ok().is_none_or(Exposure::holds_records)
    }

    pub(super) fn lineage(&self) -> Lineage {
        let lineage =
            self.lineage.get().unwrap_or_else(|| lineage::of_cells(&self.part(0).expect("a value is at hand")));
        self.lineage.set(Some(lineage));
        lineage
    }

    pub(super) fn exposure(&self) -> Exposure {
        let exposure = self.exposure.get().or_else(|| self.part(0).map(|cells| Exposure::of_operand(&cells)));
        self.exposure.set(exposure);
        exposure.unwrap_or(Exposure::of_shape(self.shape))
    }

    pub(crate) fn symbolic(&self) -> Option<usize> {
        self.pending_op()?.symbolic
    }
}
