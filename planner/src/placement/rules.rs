//! The placement rules: how an op divides, given where its inputs lie, and where its result then lies.
//!
//! The tables under "Placement rules" in `docs/internals/planner.md` have the same rows in the same order, and
//! `tests/plans/placement.rs` holds the two together. The rules read only structure and shapes, never costs, so that no
//! plan changes a bit of a result. They decide, and `graph` carries out what they name.

use std::ops::{Deref, Range};

use fedra_common::Shape;
use fedra_common::op::{Axis, Form, Op, Scan};

use super::Placement::{self, Columns, Local, Partial, Replicated, Rows};
use super::{Delivery, Location, Output, Transfer};
use crate::{FederationMap, Node, NodeOp, SiteId};

/// How an op divides into tasks. Where a variant has a map, the tasks follow its ranges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Division {
    /// The op runs at the coordinator, where its inputs are.
    Local,
    /// The inputs are gathered at the coordinator, and the op runs there.
    Gather,
    /// Each range gives the same range of the result. See [`operand`] for the inputs.
    Map(FederationMap),
    /// Each range gives a partial result. See [`operand`] for the inputs.
    Reduce(FederationMap),
    /// Each range gives those of these rows that it has.
    Slice(FederationMap, Range<usize>),
    /// Each range of each input becomes a range of the result, where it is.
    Concatenate,
    /// The block goes to the target's ranges that it covers. A local target takes on the ranges of the block instead.
    Assign { row: usize, col: usize },
    /// Each range is reshaped on its own.
    Reshape(FederationMap),
    /// Each range waits for the last value of the range before it.
    Chain(FederationMap),
    /// All ranges report their totals in one round, and each then carries on from those before it.
    Scan(FederationMap, Scan),
    /// Each range is reversed, and so is their order.
    Reverse(FederationMap),
    /// The value and its mask are aligned. Each range reports how many rows pass, and then keeps those.
    Filter(FederationMap),
    /// The only range is transposed at its site.
    Transpose(SiteId),
}

impl Division {
    /// Where the result lies.
    pub fn placement(&self) -> Placement {
        match self {
            Self::Local | Self::Gather => Local,
            Self::Reduce(_) => Partial,
            Self::Map(_) | Self::Slice(..) | Self::Concatenate | Self::Assign { .. } | Self::Reshape(_) => Rows,
            Self::Chain(_) | Self::Scan(..) | Self::Reverse(_) | Self::Filter(_) | Self::Transpose(_) => Rows,
        }
    }
}

/// The table of ops: how `op` divides, where its result has this shape. The first row that fits applies.
///
/// The inputs are nodes as they are stored, and so are local or split by rows. [`runs_transposed`] brings those that
/// are split by columns into that form.
pub fn divide<N: Deref<Target = Node>>(op: &NodeOp, inputs: &[N], shape: Shape) -> Division {
    let Some(map) = first_map(inputs).cloned() else { return Division::Local };
    let NodeOp::Shared(op) = op else { return Division::Gather };
    match (op.form(), op) {
        // These two gather if the only federated inputs are those that every range must see whole.
        (Form::RowWise, _) => leading_map(op, inputs, shape).map_or(Division::Gather, Division::Map),
        (Form::Reducing, _) => leading_map(op, inputs, shape).map_or(Division::Gather, Division::Reduce),

        (Form::Whole, Op::Slice(Axis::Rows, rows)) if !rows.is_empty() => Division::Slice(map, rows.clone()),
        (Form::Whole, Op::Bind(Axis::Rows)) if shape.rows > 0 => Division::Concatenate,
        (Form::Whole, &Op::Assign { row, col }) if inputs[1].shape.cells() > 0 => Division::Assign { row, col },
        (Form::Whole, Op::Reshape(_)) if keeps_rows_whole(&map, inputs[0].shape, shape) => Division::Reshape(map),
        (Form::Whole, Op::Scan(Scan::Recurrence, _)) => Division::Chain(map),
        (Form::Whole, &Op::Scan(scan, _)) => Division::Scan(map, scan),
        (Form::Whole, Op::Reverse(_)) => Division::Reverse(map),
        (Form::Whole, Op::Filter { .. }) => Division::Filter(map),
        (Form::Whole, Op::Transpose) if map.ranges().len() == 1 => Division::Transpose(map.ranges()[0].site),

        // The op's own properties say that it needs its inputs whole.
        (Form::Whole, _) => Division::Gather,
    }
}

/// Whether each range's cells fill whole rows after a reshape.
fn keeps_rows_whole(map: &FederationMap, from: Shape, to: Shape) -> bool {
    to.cells() > 0 && map.ranges().iter().all(|range| (range.rows * from.cols).is_multiple_of(to.cols))
}

/// The ranges of the first federated input, which values that are paired row by row take on.
pub fn first_map<N: Deref<Target = Node>>(inputs: &[N]) -> Option<&FederationMap> {
    inputs.iter().find_map(|input| input.deref().map())
}

/// The ranges that a row-wise or reducing op follows. Of the federated inputs that it cuts, one that may not leave its
/// sites stays where it is, or else the widest, or else the first.
fn leading_map<N: Deref<Target = Node>>(op: &Op, inputs: &[N], shape: Shape) -> Option<FederationMap> {
    let rows = op.rows_spanned(&Vec::from_iter(inputs.iter().map(|input| input.shape)), shape);
    let inputs = inputs.iter().map(Deref::deref).enumerate();
    let cut = inputs.filter(|(position, input)| input.is_federated() && op.cuts(*position, input.shape, rows));
    let (_, leader) = cut.rev().max_by_key(|(_, input)| (input.restricted_by.is_some(), input.shape.cols))?;
    leader.map().cloned()
}

/// How an input reaches the tasks of a row-wise or reducing op that spans this many rows: cut into the op's ranges, or
/// whole at every site.
pub fn operand(op: &Op, position: usize, input: &Node, rows: usize) -> Placement {
    // A single local row is the same either way, and a replica can serve other ops too.
    let is_cut = op.cuts(position, input.shape, rows) && (rows != 1 || input.is_federated());
    if is_cut { Rows } else { Replicated }
}

/// How a value comes to lie in the ranges of some map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// It has those ranges already.
    Aligned,
    /// It has these other ranges. Only the rows that change their site pass through the coordinator.
    Repartition(FederationMap),
    /// It is symbolic, so each site makes its own range.
    Generate,
    /// It is cut at the coordinator, and each site is sent its range.
    Scatter,
}

/// The table of alignments: how `value` comes to lie in the ranges of `target`.
pub fn align(value: &Node, is_symbolic: bool, target: &FederationMap) -> Alignment {
    match value.map() {
        Some(own) if own == target => Alignment::Aligned,
        Some(own) if value.shape.rows > 0 => Alignment::Repartition(own.clone()),
        None if is_symbolic => Alignment::Generate,
        Some(_) | None => Alignment::Scatter,
    }
}

/// A node as the script sees it, which may be as its transpose.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub node: &'a Node,
    pub transposed: bool,
}

impl View<'_> {
    pub fn placement(self) -> Placement {
        self.node.partitioning.placement(self.transposed)
    }

    pub fn shape(self) -> Shape {
        if self.transposed { self.node.shape.transposed() } else { self.node.shape }
    }
}

/// Whether an op runs as its mirror image on the transposes of its inputs, which is how every rule for rows also serves
/// columns. The input that costs most to move stays as it is stored: a federated one, or else the largest, or else one
/// that is not symbolic, or else the first.
pub fn runs_transposed<'a>(
    inputs: impl DoubleEndedIterator<Item = View<'a>>,
    is_symbolic: impl Fn(&Node) -> bool,
) -> bool {
    let weight = |&View { node, .. }: &View| (node.is_federated(), node.shape.cells(), !is_symbolic(node));
    inputs.rev().max_by_key(weight).is_some_and(|input| input.transposed)
}

/// As [`runs_transposed`], for an assignment. The target stays as it is stored, unless only the block is federated.
pub fn assigns_transposed(target: View, block: View) -> bool {
    target.transposed || (target.placement() == Local && block.placement() == Columns)
}

/// The table of products: where `left %*% right` lies.
#[rustfmt::skip]
pub fn product(left: Placement, right: Placement) -> Placement {
    match (left, right) {
        (Rows,                          _)                            => Rows,
        (_,                             Columns)                      => Columns,
        (Columns,                       _)                            => Partial,
        (_,                             Rows)                         => Partial,
        (Local | Partial | Replicated,  Local | Partial | Replicated) => Local,
    }
}

/// The op that computes `A %*% B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProductForm {
    /// The row-wise product, as written.
    Plain,
    /// The row-wise product `t(B) %*% t(A)`, which gives the transpose.
    Transposed,
    /// The reducing product, which reads its left side transposed.
    Cross,
}

/// The form of a [`product`] that leaves its federated side in place and transposes no large matrix.
pub fn product_form(left: View, right: View) -> ProductForm {
    // A cross product divides over the inner axis, which must be long enough to share among threads.
    let suits_cross = left.shape().cols >= left.shape().rows || left.node.serial == right.node.serial;
    match product(left.placement(), right.placement()) {
        Rows => ProductForm::Plain,
        Columns => ProductForm::Transposed,
        Partial => ProductForm::Cross,
        Local | Replicated if left.transposed && right.transposed => ProductForm::Transposed,
        Local | Replicated if left.transposed && suits_cross => ProductForm::Cross,
        Local | Replicated => ProductForm::Plain,
    }
}

/// Each run of a matrix's rows with the site that holds it, for the ops that treat a site as a stratum. There are none
/// if the rows are spread over several ranges of columns.
pub fn sites_of_rows(matrix: View) -> Option<Vec<(SiteId, Range<usize>)>> {
    match (matrix.node.map(), matrix.transposed) {
        (Some(map), false) => Some(map.spans().collect()),
        (Some(map), true) if map.ranges().len() > 1 => None,
        (Some(_), true) | (None, _) => Some(vec![(matrix.node.site_of(0), 0..matrix.shape().rows)]),
    }
}

/// The table of outputs: what becomes of a result with this placement, given where the plan runs its op and whether a
/// consumer needs it at the other location.
#[rustfmt::skip]
pub fn delivery(placement: Placement, location: Location, is_moved: bool) -> Delivery {
    use Location::{Coordinator, Sites};
    use Output::{Fout, Lout};
    let (output, placement, transfer) = match (placement, location, is_moved) {
        (Rows | Columns,               Sites,       false) => (Fout, placement,  None),
        (Rows | Columns,               Sites,       true)  => (Lout, Local,      Some(Transfer::Fetch)),
        (Rows | Columns,               Coordinator, true)  => (Fout, placement,  Some(Transfer::Send)),
        (Local | Partial | Replicated, Sites,       false) => (Lout, Partial,    None),
        (Local | Partial | Replicated, Sites,       true)  => (Lout, Partial,    Some(Transfer::Broadcast)),
        (Local | Partial | Replicated, Coordinator, true)  => (Fout, Replicated, None),
        (_,                            Coordinator, false) => (Lout, Local,      None),
    };
    Delivery { output, placement, transfer }
}
