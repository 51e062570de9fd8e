//! Adds nodes to the graph: data at the sites, matrices at the coordinator, and pending ops.

use std::rc::Rc;

use fedra_common::data::Datum;
use fedra_common::exec::pipeline;
use fedra_common::memory::Reservation;
use fedra_common::op::{Body, Form, Generator, Op};
use fedra_common::policy::Exposure;
use fedra_common::policy::suppress::Withholding;
use fedra_common::protocol::udf::ValueId;
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape, kernel};

use super::{Graph, Handle, Rewrite, Tensor, density, rewrite};
use crate::Media;
use crate::node::{NodeKey, RANGE_BITS, value_id};
use crate::placement::Partitioning;
use crate::{FederationMap, HERE, MAX_RANGES, Node, NodeOp, Pattern, PendingOp, SiteId, Task, fingerprint};

/// The bytes that a node takes apart from its cells: its description, its op, and its slots in tables that grow by
/// doubling.
const NODE_BYTES: usize = 944;

/// The bytes that each range of a pending op's result takes in the graph's tables.
const RANGE_BYTES: usize = 128;

/// The most ops in a symbolic value. A longer chain is computed, since each use at the sites would repeat it.
const MAX_SYMBOLIC_OPS: usize = 16;

/// A [`PendingOp`] that has no node yet. It holds its inputs by handles until it becomes their consumer.
pub(super) struct NewOp {
    pub op: NodeOp,
    pub pattern: Pattern,
    pub tasks: Vec<Task>,
    pub inputs: Vec<Handle>,
    pub shape: Shape,
    pub partitioning: Partitioning,
    pub withholding: Option<Withholding>,
    pub symbolic_size: Option<usize>,
}

impl NewOp {
    /// An op with a local result.
    pub fn new(op: impl Into<NodeOp>, pattern: Pattern, tasks: Vec<Task>, inputs: Vec<Handle>, shape: Shape) -> Self {
        let partitioning = Partitioning::Local;
        Self { op: op.into(), pattern, tasks, inputs, shape, partitioning, withholding: None, symbolic_size: None }
    }

    /// The same op with its result in these ranges.
    pub fn split_by(self, map: FederationMap) -> Self {
        Self { partitioning: Partitioning::Rows(map), ..self }
    }

    /// The memory that the op takes beside [`NODE_BYTES`].
    fn bytes(&self) -> usize {
        let task_bytes = |task: &Task| size_of::<Task>() + size_of_val(&task.inputs[..]) + RANGE_BYTES;
        self.inputs.len() * size_of::<Rc<Node>>() + self.tasks.iter().map(task_bytes).sum::<usize>()
    }
}

impl Graph {
    /// Sets aside a serial number for a [source](Self::source), and gives the id for opening each of its ranges.
    pub fn reserve(&mut self) -> impl Fn(usize) -> ValueId + use<> {
        let serial = self.take_serial();
        move |range| value_id(serial, range)
    }

    /// A matrix whose ranges the sites have opened, the first under `first_id`. The last pair has the node's fields of
    /// those names.
    pub fn source(
        &mut self,
        first_id: ValueId,
        map: FederationMap,
        cols: usize,
        density: f64,
        media: Media,
        (restricted_by, pooled_min_rows): (Option<SiteId>, u32),
    ) -> Result<Tensor> {
        let shape = Shape::new(map.ranges().iter().map(|range| range.rows).sum(), cols).checked()?;
        let (serial, partitioning) = (first_id >> RANGE_BITS, Partitioning::Rows(map));
        let node =
            Node { serial, partitioning, media, restricted_by, pooled_min_rows, ..self.describe(shape, density) };
        let handle = self.insert(node);
        self.annotations.exposures.insert(handle.key, Exposure::RECORDS);
        self.annotations.lineages.insert(handle.key, fingerprint::of(&first_id));
        for range in 0..handle.range_count() {
            self.record_copy(&handle, handle.site_of(range), range);
        }
        Ok(handle.into())
    }

    /// A materialised node for a value at the coordinator.
    pub(super) fn insert_value(&mut self, value: impl Into<Datum>) -> Handle {
        let value = value.into();
        let node = match &value {
            Datum::Matrix(cells) => {
                self.describe(cells.shape(), cells.stored().len() as f64 / cells.shape().cells().max(1) as f64)
            }
            Datum::Distinct(distinct) => {
                Node { distinct_count: Some(distinct.values().len()), ..self.describe(Shape::default(), 1.0) }
            }
        };
        let handle = self.insert(node);
        self.cells.insert(&handle, 0, value);
        handle
    }

    /// The description of a new local node at the current place in the script, for the caller to adjust and insert.
    pub(super) fn describe(&mut self, shape: Shape, density: f64) -> Node {
        Node {
            key: NodeKey::default(),
            serial: self.take_serial(),
            shape,
            density,
            distinct_count: None,
            partitioning: Partitioning::Local,
            media: Media::default(),
            restricted_by: None,
            pooled_min_rows: 0,
            span: self.reported_span(),
            expression: self.span,
            scaled_rows_of: None,
        }
    }

    /// Adds a node that has no state yet.
    pub(super) fn insert(&mut self, node: Node) -> Handle {
        self.reclaim();
        // A failed reservation is ignored: with the budget that full, the next matrix, op or list entry reports the
        // error.
        self.nodes.insert(node, Reservation::of::<u8>(NODE_BYTES).unwrap_or_default())
    }

    fn take_serial(&mut self) -> u64 {
        self.next_serial += 1;
        self.next_serial - 1
    }

    /// An op on local inputs. It runs at once, unless an input is pending or the op is symbolic.
    pub(super) fn local_op(&mut self, op: NodeOp, inputs: Vec<Handle>, shape: Shape) -> Result<Handle> {
        // Random numbers in a body are drawn anew for each batch, so they stay pending.
        let varies = self.scope.is_body
            && matches!(
                op.shared(),
                Some(Op::Generate { generator: Generator::Random { .. } | Generator::Permutation { .. }, .. })
            );
        let symbolic_size = if varies { None } else { self.symbolic_size(&op, &inputs, shape) };
        if symbolic_size.is_none()
            && !varies
            && let Some(cells) = self.materialise_all(&inputs)?
        {
            return self.compute_or_reuse(&op, &inputs, &cells, shape);
        }
        if self.scope.is_body {
            op.for_body()?;
            Body::check_length(self.scope.steps as usize)?;
        }
        let reads = || (0..inputs.len()).map(|input| (input, 0)).collect();
        let tasks = Vec::from_iter(op.shared().map(|op| Task { site: HERE, op: op.clone(), inputs: reads() }));
        self.trace(NewOp { symbolic_size, ..NewOp::new(op, Pattern::Local, tasks, inputs, shape) })
    }

    /// The number of ops that would make this value from generators and scalars alone, if they are few and cheap.
    fn symbolic_size(&self, op: &NodeOp, inputs: &[Handle], shape: Shape) -> Option<usize> {
        if shape == Shape::SCALAR || !(inputs.is_empty() || inputs.iter().any(|input| self.is_symbolic(input))) {
            return None;
        }
        if !op.shared().is_some_and(|op| op.form() == Form::RowWise && op.cost().is_light()) {
            return None;
        }
        let size_of_input = |input: &Handle| {
            self.pending_op(input).and_then(|op| op.symbolic_size).or((input.shape == Shape::SCALAR).then_some(0))
        };
        Some(1 + inputs.iter().map(size_of_input).sum::<Option<usize>>()?).filter(|&size| size <= MAX_SYMBOLIC_OPS)
    }

    pub(super) fn is_symbolic(&self, node: &Node) -> bool {
        self.pending_op(node).is_some_and(|op| op.is_symbolic())
    }

    /// The op and inputs of a node that is symbolic.
    pub(super) fn symbolic_op(&self, node: &Node) -> Option<(Op, Vec<Handle>)> {
        let pending = self.pending_op(node).filter(|op| op.is_symbolic())?;
        Some((pending.op.shared()?.clone(), pending.inputs.iter().map(|input| self.handle(input)).collect()))
    }

    /// The cells of a local node, if they can be had without asking a site. A symbolic node is computed for that.
    pub(super) fn materialise(&mut self, handle: &Handle) -> Result<Option<Matrix>> {
        if let Some((op, inputs)) = self.symbolic_op(handle) {
            let Some(inputs) = self.materialise_all(&inputs)? else { return Ok(None) };
            self.reclaim();
            self.cells.insert(handle, 0, compute(&op.into(), &inputs)?);
            self.complete(handle);
        }
        Ok(if handle.is_federated() { None } else { self.cells(handle, 0) })
    }

    /// As [`materialise`](Self::materialise), for all of some nodes. It stops at the first that has to wait.
    fn materialise_all(&mut self, handles: &[Handle]) -> Result<Option<Vec<Matrix>>> {
        handles.iter().map(|handle| self.materialise(handle)).collect()
    }

    /// Adds a pending node, unless an equal one exists. If the op cannot succeed, the node has failed already.
    pub(super) fn trace(&mut self, mut new: NewOp) -> Result<Handle> {
        if new.tasks.len() > MAX_RANGES {
            let message = format!("a federated matrix may have at most {MAX_RANGES} ranges");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        new.inputs = self.all_assembled(new.inputs)?;
        if let Some(failure) = new.inputs.iter().find_map(|input| self.failure(input)).cloned() {
            let node = Node { partitioning: new.partitioning, ..self.describe(new.shape, 1.0) };
            let handle = self.insert(node);
            self.failures.insert(handle.key, failure);
            return Ok(handle);
        }
        for input in &mut new.inputs {
            self.share_equal_operand(input);
        }
        let is_symbolic = new.symbolic_size.is_some();
        if !is_symbolic {
            for input in &new.inputs {
                self.draw_here(input);
            }
        }
        let lineage = self.lineage_of_new(&new);
        if let Some(equal) = self.find_equal(lineage) {
            if !is_symbolic {
                self.record_rewrite(if self.is_pending(&equal) {
                    Rewrite::SharedSubexpression
                } else {
                    Rewrite::ReusedValue
                });
            }
            return Ok(equal);
        }

        let reservation = Reservation::of::<u8>(NODE_BYTES + new.bytes())?;
        let permit = match self.check_policy(&new) {
            Ok(permit) => permit,
            Err((site, reason)) => return Ok(self.refused(new.shape, new.partitioning, site, reason)),
        };
        let node = Node {
            partitioning: new.partitioning.clone(),
            media: Media::of_result(
                new.inputs.iter().filter(|_| new.pattern == Pattern::Map).map(|input| &input.media),
            ),
            restricted_by: permit.restricted_by,
            pooled_min_rows: self.pooled_min_rows(&new),
            distinct_count: density::distinct_count(&new),
            scaled_rows_of: rewrite::scaled_rows_of(&new),
            ..self.describe(new.shape, density::estimate(&new))
        };
        let handle = self.nodes.insert(node, reservation);
        self.annotations.exposures.insert(handle.key, permit.exposure);
        self.annotations.lineages.insert(handle.key, lineage);
        self.scope.lineage_cache.insert(lineage, &handle, &self.nodes);
        self.inherit_orientation(&handle, &new);
        self.begin_pending(&handle, new);
        Ok(handle)
    }

    /// Makes a new node pending, and its op a consumer of each input.
    fn begin_pending(&mut self, handle: &Handle, new: NewOp) {
        let NewOp { op, pattern, tasks, inputs, withholding, symbolic_size, .. } = new;
        for input in &inputs {
            self.nodes.add_consumer(input.key);
        }
        let (node, inputs) = (handle.node().clone(), inputs.iter().map(|input| input.node().clone()).collect());
        let op = PendingOp { node, op, inputs, pattern, tasks, withholding, symbolic_size };
        if !op.is_symbolic() {
            self.scope.steps += op.steps();
        }
        self.pending.insert(handle.key, Rc::new(op));

        // When the list is full, drop the nodes that are no longer pending and reserve as much room again, so that a
        // push takes amortised constant time.
        let traced = &mut self.scope.traced;
        if traced.len() == traced.capacity() {
            traced.retain(|&key| self.pending.contains_key(key));
            traced.reserve(traced.len());
        }
        traced.push(handle.key);
    }
}

/// Runs an op at the coordinator, on whole matrices.
pub fn compute(op: &NodeOp, inputs: &[Matrix]) -> Result<Datum> {
    let op = match op {
        NodeOp::Shared(op) => op,
        NodeOp::Coordinator(op) => return kernel::run_at_coordinator(*op, &Vec::from_iter(inputs)).map(Datum::Matrix),
    };
    if let Some(cell) = compute_scalar(op, inputs) {
        return Matrix::scalar(cell).map(Datum::Matrix);
    }
    match pipeline::evaluate(op, &Vec::from_iter(inputs))? {
        // Other ops keep their input's dense or sparse form, and some take less time than counting zeros would.
        Datum::Matrix(result) if matches!(op, Op::Map(_) | Op::Zip(_) | Op::Select | Op::Product) => {
            result.by_density().map(Datum::Matrix)
        }
        result => Ok(result),
    }
}

/// Computes an element-wise op if all its inputs are 1 x 1. Such matrices stand in for pending scalars, and so must
/// behave as scalars do, down to the sign of a zero.
fn compute_scalar(op: &Op, inputs: &[Matrix]) -> Option<f64> {
    if inputs.iter().any(|input| input.shape() != Shape::SCALAR) {
        return None;
    }
    match *op {
        Op::Map(function) => Some(function.of(inputs[0].get(0, 0))),
        Op::Zip(function) => inputs.iter().map(|input| input.get(0, 0)).reduce(|a, b| function.of(a, b)),
        _ => None,
    }
}
