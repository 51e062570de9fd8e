//! The graph that a script traces. An op whose inputs are at hand runs at once; any other becomes a pending node.

mod assemble;
mod density;
mod divide;
mod filter;
mod labels;
mod levels;
pub(crate) mod lineage;
mod missing;
mod names;
mod node;
mod op;
mod ordered;
mod random;
mod rearrange;
mod rewrite;
mod rows;
mod selection;
mod strata;
mod tensor;
mod training;
mod withhold;
mod written;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};

use fedra_common::data::Datum;
use fedra_common::exec::pipeline;
use fedra_common::kernel;
use fedra_common::memory::Reservation;
use fedra_common::op::{Body, Form, Generator, Op};
use fedra_common::policy::{Exposure, Release};
use fedra_common::protocol::udf::ValueId;
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape};
use fedra_dml::Span;

use self::assemble::Edits;
pub use self::filter::Filter;
use self::lineage::{Known, Lineage};
pub use self::names::Names;
pub use self::node::{Failure, Kind, Node, PendingOp, Task};
use self::node::{NODE_BYTES, Origin, RANGE_BITS, RemoteCopy, Unneeded};
pub use self::op::NodeOp;
pub use self::rewrite::Rewrite;
use self::rows::Pairings;
pub use self::rows::{DataSet, Holder, Pairing};
pub use self::tensor::Tensor;
pub use self::training::TrainingTask;
use crate::{FederationMap, HERE, SiteId, SiteProfile};

/// The most ranges in one federation map.
pub const MAX_RANGES: usize = 1 << RANGE_BITS;

/// A longer chain of ops on generators is computed, since each use at the sites would repeat it.
const MAX_SYMBOLIC_OPS: usize = 16;

pub struct Graph {
    /// The coordinator first.
    pub sites: Vec<SiteProfile>,
    /// Where in the script the next nodes come from.
    pub span: Span,
    /// While a library function runs, the script's call to it.
    pub library_call: Option<Span>,
    pub unneeded: Unneeded,
    /// How often each rewrite has fired.
    pub rewrites: BTreeMap<Rewrite, u64>,
    /// The refusals that were made here in a site's name, as the analyst would read them. Most are never read.
    pub foreseen_refusals: BTreeSet<(SiteId, String)>,
    next_serial: u64,
    known: Known,
    pairings: Pairings,
    /// In the order of tracing. Some have been computed or dropped since.
    traced: Vec<Weak<Node>>,
    /// The [steps](Recipe::steps) of all nodes traced that are not symbolic.
    trace_count: u64,
    /// Whether it stands for one batch of a training.
    is_body: bool,
}

impl Default for Graph {
    fn default() -> Self {
        let here =
            SiteProfile { name: "coordinator".into(), release: Release::Rows, latency: 0.0, bandwidth: f64::INFINITY };
        Self {
            sites: vec![here],
            span: Span::default(),
            library_call: None,
            unneeded: Unneeded::default(),
            rewrites: BTreeMap::new(),
            foreseen_refusals: BTreeSet::new(),
            next_serial: 1,
            known: Known::default(),
            pairings: Pairings::default(),
            traced: Vec::new(),
            trace_count: 0,
            is_body: false,
        }
    }
}

impl Graph {
    /// The line to show for what is traced now.
    pub fn place(&self) -> Span {
        self.library_call.unwrap_or(self.span)
    }

    /// Above the serial number of every node so far.
    pub fn now(&self) -> u64 {
        self.next_serial
    }

    /// Rises whenever there is new work for a plan.
    pub fn trace_count(&self) -> u64 {
        self.trace_count
    }

    /// The nodes that are neither computed nor dropped, inputs first.
    pub fn pending(&mut self) -> Vec<Rc<Node>> {
        let mut pending: Vec<_> = self.traced.drain(..).filter_map(|node| node.upgrade()).collect();
        pending.retain(|node| node.is_pending() && !node.inherit_failure());
        self.traced.extend(pending.iter().map(Rc::downgrade));
        pending
    }

    /// Sets aside a serial number for a [source](Self::source), and gives the id for opening each of its ranges.
    pub fn reserve(&mut self) -> impl Fn(usize) -> ValueId + use<> {
        let serial = self.next_serial;
        self.next_serial += 1;
        move |range| serial << RANGE_BITS | range as u64
    }

    /// A matrix whose ranges the sites have opened, the first under `first_id`.
    pub fn source(
        &mut self,
        first_id: ValueId,
        map: FederationMap,
        cols: usize,
        density: f64,
        kept_by: Option<SiteId>,
    ) -> Result<Tensor> {
        let shape = Shape::new(map.ranges().iter().map(|range| range.rows).sum(), cols).checked()?;
        let node = Rc::new(Node {
            serial: first_id >> RANGE_BITS,
            kept_by,
            map: Some(map),
            exposure: Cell::new(Some(Exposure::RECORDS)),
            lineage: Cell::new(Some(lineage::of(&first_id))),
            ..self.blank(shape, density)
        });
        (0..node.range_count()).for_each(|range| self.copied(&node, node.home(range), range));
        Ok(node.into())
    }

    fn blank(&mut self, shape: Shape, density: f64) -> Node {
        self.next_serial += 1;
        Node {
            serial: self.next_serial - 1,
            shape,
            density,
            distinct_count: None,
            map: None,
            span: self.place(),
            expression: self.span,
            kept_by: None,
            origin: Origin::Other,
            mirrored: Cell::new(false),
            is_bookkeeping: Cell::new(false),
            rows: OnceCell::new(),
            selection: OnceCell::new(),
            drawn: OnceCell::new(),
            exposure: Cell::new(None),
            lineage: Cell::new(None),
            pending_op: RefCell::new(None),
            failure: OnceCell::new(),
            edits: RefCell::new(Edits::Direct(0)),
            parts: RefCell::default(),
            copies: RefCell::default(),
            rearranged: RefCell::default(),
            rent_paid: Cell::new(0.0),
            // Where the budget has no room for this, it has none for the next matrix, op or list entry, which fails.
            _room: Reservation::of::<u8>(NODE_BYTES).unwrap_or_default(),
        }
    }

    fn at_hand(&mut self, value: impl Into<Datum>) -> Rc<Node> {
        let value = value.into();
        let node = match &value {
            Datum::Matrix(matrix) => {
                self.blank(matrix.shape(), matrix.stored().len() as f64 / matrix.shape().cells().max(1) as f64)
            }
            Datum::Distinct(distinct) => {
                Node { distinct_count: Some(distinct.values().len()), ..self.blank(Shape::default(), 1.0) }
            }
        };
        node.hold(0, value);
        Rc::new(node)
    }

    /// The first of these sites that releases only aggregates.
    fn guarded(&self, sites: impl IntoIterator<Item = SiteId>) -> Option<SiteId> {
        sites.into_iter().find(|&site| self.sites[site].release == Release::Aggregates)
    }

    /// An op on values that are in one piece.
    fn whole(&mut self, op: NodeOp, inputs: Vec<Rc<Node>>, shape: Shape) -> Result<Rc<Node>> {
        // Random numbers in a body are drawn anew for each batch, so they are never at hand.
        let varies = self.is_body
            && matches!(
                op.shared(),
                Some(Op::Generate { generator: Generator::Random { .. } | Generator::Permutation { .. }, .. })
            );
        let symbolic = op.shared().and_then(|op| symbolic_size(op, &inputs, shape)).filter(|_| !varies);
        if symbolic.is_none()
            && !varies
            && let Some(matrices) =
                inputs.iter().map(|input| self.settle(input).transpose()).collect::<Option<Result<Vec<_>>>>()
        {
            return self.compute_or_recall(&op, &inputs, &matrices?, shape);
        }
        if self.is_body {
            op.for_body()?;
            Body::check_length(self.trace_count as usize)?;
        }
        let task =
            |op: &Op| Task { site: HERE, op: op.clone(), inputs: (0..inputs.len()).map(|input| (input, 0)).collect() };
        let tasks = Vec::from_iter(op.shared().map(task));
        self.trace(PendingOp { op, inputs, kind: Kind::Whole, tasks, symbolic, withholds: false }, shape, None)
    }

    /// A value in one piece, if it can be had without asking a site.
    fn settle(&mut self, node: &Rc<Node>) -> Result<Option<Matrix>> {
        let Some((op, inputs)) = node.pending_op().and_then(|pending_op| pending_op.as_symbolic()) else {
            return Ok(node.part(0).filter(|_| node.map.is_none()));
        };
        let Some(inputs) =
            inputs.iter().map(|input| self.settle(input).transpose()).collect::<Option<Result<Vec<_>>>>()
        else {
            return Ok(None);
        };
        node.hold(0, compute(&op.into(), &inputs?)?);
        self.complete(node);
        Ok(node.part(0))
    }

    /// Adds a pending node, unless an equal one exists.
    fn trace(&mut self, mut pending_op: PendingOp, shape: Shape, map: Option<FederationMap>) -> Result<Rc<Node>> {
        if pending_op.tasks.len() > MAX_RANGES {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("a federated matrix may have at most {MAX_RANGES} ranges"),
            ));
        }
        for input in &mut pending_op.inputs {
            *input = self.assembled(input)?;
        }
        if let Some(failure) = pending_op.inputs.iter().find_map(|input| input.failure()) {
            let node = Node { map, failure: failure.clone().into(), ..self.blank(shape, 1.0) };
            return Ok(Rc::new(node));
        }
        for input in pending_op.inputs.iter_mut().filter(|input| input.map.is_none() && !input.is_pending()) {
            // Equal matrices become one node, so that a site is sent one copy.
            match self.known.get(input.lineage()).filter(|equal| equal.is_at(HERE, 0)) {
                Some(equal) => *input = equal,
                None => self.known.insert(input.lineage(), input),
            }
        }
        if pending_op.symbolic.is_none() {
            pending_op.inputs.iter().for_each(random::draw_here);
        }
        let lineage = lineage_of(&pending_op, &map);
        if let Some(equal) = self.known.get(lineage) {
            if pending_op.symbolic.is_none() {
                self.fired(if equal.is_pending() { Rewrite::SharedSubexpression } else { Rewrite::ReusedValue });
            }
            return Ok(equal);
        }

        let (origin, _room) = (rewrite::origin(&pending_op), Reservation::of::<u8>(NODE_BYTES + pending_op.bytes())?);
        let mut node = Node { map, origin, _room, ..self.blank(shape, density::estimate(&pending_op, shape)) };
        node.distinct_count = density::distinct_count(&pending_op);
        node.lineage.set(Some(lineage));
        node.mirrored.set(written::inherits_mirror(&pending_op));
        if let Err((site, reason)) = self.apply_policy(&mut node, &pending_op) {
            return Ok(self.refused(shape, node.map, site, reason));
        }
        self.trace_count += if pending_op.symbolic.is_none() { pending_op.steps() } else { 0 };
        let node = Rc::new(Node { pending_op: RefCell::new(Some(pending_op)), ..node });
        self.known.insert(lineage, &node);
        if self.traced.len() == self.traced.capacity() {
            self.traced.retain(|node| node.upgrade().is_some_and(|node| node.is_pending()));
            self.traced.reserve(self.traced.len());
        }
        self.traced.push(Rc::downgrade(&node));
        Ok(node)
    }

    /// Works out what the sites will allow for a new node, or which of them leaves nowhere to run it, and why.
    fn apply_policy(&self, node: &mut Node, pending_op: &PendingOp) -> Result<(), (SiteId, Error)> {
        let inputs: Vec<Exposure> = pending_op.inputs.iter().map(|input| input.exposure()).collect();
        let keeper = pending_op.inputs.iter().find_map(|input| input.kept_by);
        let guarded = || self.guarded(pending_op.tasks.iter().map(|task| task.site));
        let after = || pending_op.op.exposure(&inputs, node.shape);
        let (exposure, keeper) = match (pending_op.kind, pending_op.op.is_random()) {
            (Kind::Gather | Kind::Scatter, _) => (Ok(inputs[0]), keeper),
            (Kind::Whole, true) => (Ok(Exposure::of_shape(node.shape)), None),
            (_, true) => (after(), guarded()),
            // A slice may leave that site behind.
            (_, false) => (
                after(),
                keeper.and_then(|keeper| {
                    pending_op.tasks.iter().any(|task| task.site == keeper).then_some(keeper).or_else(guarded)
                }),
            ),
        };
        let exposure = match keeper {
            Some(site) if node.map.is_none() => {
                exposure.and_then(|it| it.may_leave().map(|()| it)).map_err(|reason| (site, reason))?
            }
            Some(site) => exposure.map_err(|reason| (site, reason))?,
            None => exposure.unwrap_or(Exposure::RECORDS),
        };
        node.kept_by = keeper.filter(|_| exposure.holds_records());
        // What reaches the coordinator comes back to a site as an operand like any other.
        let has_left = matches!(pending_op.kind, Kind::Gather | Kind::Merge);
        node.exposure.set(Some(if has_left { Exposure::of_shape(node.shape) } else { exposure }));
        Ok(())
    }

    /// A node that fails, if it is used, as the site would have it fail.
    fn refused(&mut self, shape: Shape, map: Option<FederationMap>, site: SiteId, reason: Error) -> Rc<Node> {
        let node = Node { map, ..self.blank(shape, 1.0) };
        node.fail(self.refusal(site, reason));
        Rc::new(node)
    }

    /// A refusal in the name of a site that has not been asked. If the analyst gets it, the site is told.
    pub fn refusal(&mut self, site: SiteId, reason: Error) -> Error {
        let refusal = self.sites[site].attribute(reason);
        self.foreseen_refusals.insert((site, refusal.message.clone()));
        refusal
    }

    /// Records that a site holds a range of a node.
    pub fn copied(&mut self, node: &Rc<Node>, site: SiteId, range: usize) {
        let (id, mut copies) = (node.id(range), node.copies.borrow_mut());
        if copies.is_empty() && node.map.is_none() && node.bytes_of(0) >= 256.0 {
            self.known.remember(node);
        }
        if let Err(position) = copies.binary_search_by_key(&(id, site), |copy| (copy.id, copy.site)) {
            copies.insert(position, RemoteCopy { site, id, unneeded: self.unneeded.clone() });
        }
    }

    /// Ends a node's time as pending, which lets go of its inputs.
    pub fn complete(&mut self, node: &Rc<Node>) {
        let Some(pending_op) = node.pending_op.take() else { return };
        match pending_op.kind {
            Kind::Gather | Kind::Scatter => pending_op.inputs[0].rearranged.borrow_mut().push(node.clone()),
            Kind::Merge => self.known.remember(node),
            Kind::Whole | Kind::Ranges => {}
        }
        // The inputs now go by their cells, as they will when a loop traces the same op again.
        let lineage = (pending_op.kind != Kind::Whole).then(|| lineage_of(&pending_op, &node.map));
        lineage.into_iter().for_each(|lineage| self.known.insert(lineage, node));
        if node.map.is_some() {
            node.lineage.set(lineage);
        } else {
            node.lineage.set(None);
            node.exposure.set(None);
        }
    }

    fn fired(&mut self, rewrite: Rewrite) {
        *self.rewrites.entry(rewrite).or_default() += 1;
    }
}

/// Runs an op at the coordinator, on matrices that are in one piece.
pub fn compute(op: &NodeOp, inputs: &[Matrix]) -> Result<Datum> {
    let op = match op {
        NodeOp::Shared(op) => op,
        NodeOp::Coordinator(op) => return kernel::run_at_coordinator(*op, &Vec::from_iter(inputs)).map(Datum::Matrix),
    };
    // Single cells stand in for pending scalars, and so must behave as those do, down to the sign of a zero.
    if inputs.iter().all(|input| input.shape() == Shape::SCALAR) {
        let cells = inputs.iter().map(|input| input.get(0, 0));
        match *op {
            Op::Map(function) => return Matrix::scalar(function.of(inputs[0].get(0, 0))).map(Datum::Matrix),
            Op::Zip(function) => {
                return Matrix::scalar(cells.reduce(|a, b| function.of(a, b)).expect("there are inputs"))
                    .map(Datum::Matrix);
            }
            _ => {}
        }
    }
    match pipeline::evaluate(op, &inputs.iter().collect::<Vec<_>>())? {
        // The other ops keep their input's form, and some take less time than counting zeros would.
        Datum::Matrix(result) if matches!(op, Op::Map(_) | Op::Zip(_) | Op::Select | Op::Product) => {
            result.by_density().map(Datum::Matrix)
        }
        result => Ok(result),
    }
}

fn lineage_of(pending_op: &PendingOp, map: &Option<FederationMap>) -> Lineage {
    let inputs: Vec<Lineage> = pending_op.inputs.iter().map(|input| input.lineage()).collect();
    lineage::of(&(&pending_op.op, pending_op.kind, pending_op.withholds, map, inputs))
}

/// The number of ops that make a value from generators and scalars alone, if they are few.
fn symbolic_size(op: &Op, inputs: &[Rc<Node>], shape: Shape) -> Option<usize> {
    let is_cheap = op.form() == Form::RowWise && op.cost().is_light();
    if !is_cheap
        || shape == Shape::SCALAR
        || !(inputs.is_empty() || inputs.iter().any(|input| input.symbolic().is_some()))
    {
        return None;
    }
    let sizes = inputs.iter().map(|input| input.symbolic().or((input.shape == Shape::SCALAR).then_some(0)));
    Some(1 + sizes.sum::<Option<usize>>()?).filter(|&size| size <= MAX_SYMBOLIC_OPS)
}
