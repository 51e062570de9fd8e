//! Which rows a value has: those of a data set, through the filters since. Ops pair their inputs' rows by position,
//! which is right only if those are the same rows. Where the graph cannot see that they are, it notes a [`Pairing`] for
//! the executor to check.
//!
//! Slices, `rev` and `roll` pick rows by position on purpose, so their results count as having their input's rows.
//! Sorted rows, and those that the script makes itself, are not followed.

use std::collections::HashSet;
use std::rc::Rc;

use fedra_common::Shape;
use fedra_common::op::{Algebra, CoordinatorOp, Flow, Form, Move};

use super::{Graph, Handle, Tensor};
use crate::{Node, NodeOp, SiteId};

/// The most filters that a row set remembers, since each keeps its mask alive. The next filter forgets them all.
const MAX_FILTERS: usize = 16;

/// The most pieces in a stacked row set, since each `rbind` copies the list. With more, the rows are not tracked.
const MAX_PIECES: usize = 256;

/// Which of the sites' rows a value has.
#[derive(Clone)]
pub(super) struct RowSet(Rc<History>);

enum History {
    /// All the rows of a data set or, with `None`, of files that were opened by address.
    Opened(Option<Rc<DataSet>>),
    /// Those of the rows `before` that a mask keeps, after `depth` filters in all.
    Filtered { before: RowSet, mask: Handle, depth: usize },
    /// Those that the node with this serial number gives: the index of a grouping or a join, or the last mask of more
    /// filters than are remembered.
    Derived(u64),
    /// Two or more row sets, one below the other. None of them is stacked itself.
    Stacked(Vec<RowSet>),
}

/// A data set that was opened by name.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct DataSet {
    pub holders: Vec<Holder>,
}

/// One site's part of a data set.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    pub site: SiteId,
    /// The data set's name, as that site spells it.
    pub name: String,
    pub rows: usize,
}

/// A condition that must hold for a traced op to pair the right rows.
pub enum Pairing {
    /// The two data sets must have the same people in the same order.
    DataSets([Rc<DataSet>; 2]),
    /// The two filter masks must be equal.
    Masks(Box<[Tensor; 2]>),
    /// The values went through different filters, so the check always fails.
    DifferentFilters,
}

#[derive(Default)]
pub(super) struct Pairings {
    unchecked: Vec<Pairing>,
    /// The pairs that have been noted. Each is checked once, since a failed check ends the job.
    data_sets: HashSet<[Rc<DataSet>; 2]>,
    masks: HashSet<[u64; 2]>,
}

impl RowSet {
    pub fn filtered(self, mask: &Handle) -> Self {
        Self(Rc::new(match self.depth() + 1 {
            depth @ ..=MAX_FILTERS => History::Filtered { before: self, mask: mask.clone(), depth },
            _ => History::Derived(mask.serial),
        }))
    }

    pub fn keyed(index: &Handle) -> Self {
        Self(Rc::new(History::Derived(index.serial)))
    }

    fn stacked<'a>(all: impl Iterator<Item = &'a Self>) -> Option<Self> {
        let mut pieces: Vec<Self> = all.flat_map(Self::pieces).cloned().collect();
        pieces.dedup_by(|a, b| a.is(b));
        match pieces.len() {
            0 | 1 => pieces.pop(),
            ..=MAX_PIECES => Some(Self(Rc::new(History::Stacked(pieces)))),
            _ => None,
        }
    }

    fn pieces(&self) -> &[Self] {
        if let History::Stacked(pieces) = &*self.0 { pieces } else { std::slice::from_ref(self) }
    }

    /// The most filters that it remembers for any of its rows.
    fn depth(&self) -> usize {
        match &*self.0 {
            History::Opened(_) => 0,
            History::Derived(_) => 1,
            History::Filtered { depth, .. } => *depth,
            History::Stacked(pieces) => pieces.iter().map(Self::depth).max().unwrap_or(0),
        }
    }

    /// Whether the two row sets are known to be the same without reading any data.
    fn is(&self, other: &Self) -> bool {
        match (&*self.0, &*other.0) {
            (History::Opened(a), History::Opened(b)) => a == b,
            (History::Filtered { before: ours, mask: a, .. }, History::Filtered { before: theirs, mask: b, .. }) => {
                a.serial == b.serial && ours.is(theirs)
            }
            (History::Derived(a), History::Derived(b)) => a == b,
            _ => Rc::ptr_eq(&self.0, &other.0),
        }
    }
}

impl Pairings {
    fn require_same(&mut self, a: &RowSet, b: &RowSet) {
        match (&*a.0, &*b.0) {
            _ if a.is(b) => {}
            (History::Opened(Some(a)), History::Opened(Some(b))) => {
                let pair = [a.clone(), b.clone()];
                if !self.data_sets.contains(&[b.clone(), a.clone()]) && self.data_sets.insert(pair.clone()) {
                    self.unchecked.push(Pairing::DataSets(pair));
                }
            }
            (History::Filtered { before: ours, mask: a, .. }, History::Filtered { before: theirs, mask: b, .. }) => {
                self.require_same(ours, theirs);
                if a.shape != b.shape {
                    self.unchecked.push(Pairing::DifferentFilters);
                } else if a.serial != b.serial && self.masks.insert([a.serial.min(b.serial), a.serial.max(b.serial)]) {
                    self.unchecked.push(Pairing::Masks([a.clone().into(), b.clone().into()].into()));
                }
            }
            (History::Stacked(a), History::Stacked(b)) if a.len() == b.len() => {
                for (a, b) in a.iter().zip(b) {
                    self.require_same(a, b);
                }
            }
            _ if a.depth() + b.depth() > 0 => self.unchecked.push(Pairing::DifferentFilters),
            // Whole files that have no name, or that were stacked in another way, give nothing to compare.
            _ => {}
        }
    }
}

impl Graph {
    /// Records that `x` has the rows of a data set or, with `None`, of files that were opened by address.
    pub fn opened_from(&mut self, x: Tensor, data_set: Option<Rc<DataSet>>) -> Tensor {
        let is_named = data_set.is_some();
        self.record_rows(&x.node, Some(RowSet(Rc::new(History::Opened(data_set)))));
        x.keeping_missing(is_named)
    }

    /// Takes the unchecked pairings that the ops traced since the last call rely on.
    pub fn take_pairings(&mut self) -> Vec<Pairing> {
        std::mem::take(&mut self.scope.pairings.unchecked)
    }

    /// Records a node's rows, if they are known. Equal ops share a node and have the same rows, so only the first call
    /// counts.
    pub(super) fn record_rows(&mut self, node: &Node, rows: Option<RowSet>) {
        if let Some(rows) = rows {
            self.annotations.row_sets.entry(node.key).expect("the node is live").or_insert(rows);
        }
    }

    /// Whether a node is at the sites with [derived](History::Derived) rows, as after a grouping or a join.
    pub(super) fn has_keyed_rows(&self, node: &Node) -> bool {
        let rows = self.annotations.row_sets.get(node.key);
        node.is_federated() && rows.is_some_and(|rows| matches!(*rows.0, History::Derived(_)))
    }

    /// Requires values that are paired by position to have the same rows, and returns those. A single row is broadcast,
    /// and so is paired with no other.
    pub(super) fn pair<'a>(&mut self, nodes: impl IntoIterator<Item = &'a Handle>) -> Option<RowSet> {
        let row_sets = &self.annotations.row_sets;
        let mut known = nodes.into_iter().filter_map(|node| Some((row_sets.get(node.key)?, node.shape.rows)));
        let (first, _) = known.next()?;
        for (rows, _) in known.filter(|&(_, count)| count > 1) {
            self.scope.pairings.require_same(first, rows);
        }
        Some(first.clone())
    }

    /// The rows of an op's result, which has this shape. It also notes the pairings that the op relies on.
    pub(super) fn rows_after(&mut self, op: &NodeOp, inputs: &[Handle], shape: Shape) -> Option<RowSet> {
        let rows_of = |input: &Handle| self.annotations.row_sets.get(input.key);
        if inputs.iter().all(|input| rows_of(input).is_none()) {
            return None;
        }
        let NodeOp::Shared(op) = op else {
            if *op == CoordinatorOp::Algebra(Algebra::Solve).into() {
                self.pair(inputs);
            }
            return None;
        };
        if op.form() != Form::Whole {
            let spanned = op.rows_spanned(&Vec::from_iter(inputs.iter().map(|input| input.shape)), shape);
            let cut = inputs.iter().enumerate().filter(|(at, input)| op.cuts(*at, input.shape, spanned));
            return self.pair(cut.map(|(_, input)| input)).filter(|_| op.form() == Form::RowWise);
        }
        match op.flow() {
            Flow::Move(Move::Slice(..) | Move::Reverse(_)) | Flow::Scan(_) => rows_of(&inputs[0]).cloned(),
            Flow::Move(Move::Reshape) if shape.rows == inputs[0].shape.rows => rows_of(&inputs[0]).cloned(),
            Flow::Move(Move::Assign { .. }) if inputs[1].shape.cols < shape.cols => self.pair(inputs),
            // Whole rows are replaced, so they are paired with nothing.
            Flow::Move(Move::Assign { .. } | Move::Bind(_)) => RowSet::stacked(inputs.iter().filter_map(rows_of)),
            Flow::ElementWise(_) | Flow::WithinRows | Flow::Lookup => self.pair(inputs),
            // These ops' rows come from a mask or an index, and the methods that trace them record those.
            Flow::Move(Move::Filter(_)) | Flow::Keyed(_) => None,
            Flow::Move(Move::Transpose | Move::Reshape | Move::Diagonal { .. }) | Flow::Generated(_) => None,
            Flow::Product { .. } | Flow::Reduce(_) | Flow::AcrossRows(_) | Flow::Table | Flow::Training(_) => None,
        }
    }
}
