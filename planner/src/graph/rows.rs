//! Which rows a value has: those of a data set, through the filters since. Ops pair their inputs' rows by position,
//! which is right only if those are the same rows. Where the graph cannot see that they are, it notes a [`Pairing`] for
//! the engine to check.
//!
//! Slices, `rev` and `roll` pick rows by position on purpose, so their results count as having their input's rows.
//! Sorted rows, and those that the script makes itself, are not followed.

use std::collections::HashSet;
use std::rc::Rc;

use fedra_common::Shape;
use fedra_common::op::{Axis, Form, Op};

use super::{Graph, Node, Tensor};
use crate::SiteId;

/// Each filter keeps its mask alive, so one that follows this many forgets those before it.
const MAX_FILTERS: usize = 16;

/// Each `rbind` copies the list of its pieces, so the rows of one with more are not followed.
const MAX_PIECES: usize = 256;

#[derive(Clone)]
pub(super) struct Rows(Rc<History>);

enum History {
    /// None for files that were opened by address.
    Opened(Option<Rc<DataSet>>),
    Filtered {
        before: Rows,
        mask: Rc<Node>,
        depth: usize,
    },
    /// Filtered too often to remember, and last by the mask with this serial number.
    Forgotten(u64),
    /// Two or more, none of them stacked itself.
    Stacked(Vec<Rows>),
}

/// A data set that was opened by name.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct DataSet {
    pub holders: Vec<Holder>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    pub site: SiteId,
    /// As that site spells it.
    pub name: String,
    pub rows: usize,
}

/// What must hold for an op that was traced to be right.
pub enum Pairing {
    /// These two have the same people in the same order.
    DataSets([Rc<DataSet>; 2]),
    /// These two columns of zeros and ones are equal.
    Masks([Tensor; 2]),
    /// It cannot hold: the values went through different filters.
    FilteredApart,
}

#[derive(Default)]
pub(super) struct Pairings {
    unchecked: Vec<Pairing>,
    /// Each pair is checked once, since a failed check ends the job.
    data_sets: HashSet<[Rc<DataSet>; 2]>,
    masks: HashSet<[u64; 2]>,
}

impl Rows {
    pub fn filtered(self, mask: &Rc<Node>) -> Self {
        Self(Rc::new(match self.depth() + 1 {
            depth @ ..=MAX_FILTERS => History::Filtered { before: self, mask: mask.clone(), depth },
            _ => History::Forgotten(mask.serial),
        }))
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
            History::Forgotten(_) => 1,
            History::Filtered { depth, .. } => *depth,
            History::Stacked(pieces) => pieces.iter().map(Self::depth).max().unwrap_or(0),
        }
    }

    /// Whether the two are the same without a look at any data.
    fn is(&self, other: &Self) -> bool {
        match (&*self.0, &*other.0) {
            (History::Opened(a), History::Opened(b)) => a == b,
            (History::Filtered { before: ours, mask: a, .. }, History::Filtered { before: theirs, mask: b, .. }) => {
                Rc::ptr_eq(a, b) && ours.is(theirs)
            }
            (History::Forgotten(a), History::Forgotten(b)) => a == b,
            _ => Rc::ptr_eq(&self.0, &other.0),
        }
    }
}

impl Pairings {
    fn require_same(&mut self, a: &Rows, b: &Rows) {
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
                    self.unchecked.push(Pairing::FilteredApart);
                } else if a.serial != b.serial && self.masks.insert([a.serial.min(b.serial), a.serial.max(b.serial)]) {
                    self.unchecked.push(Pairing::Masks([a.clone().into(), b.clone().into()]));
                }
            }
            (History::Stacked(a), History::Stacked(b)) if a.len() == b.len() => {
                a.iter().zip(b).for_each(|(a, b)| self.require_same(a, b));
            }
            _ if a.depth() + b.depth() > 0 => self.unchecked.push(Pairing::FilteredApart),
            // Whole files that have no name, or that were stacked in another way, give nothing to compare.
            _ => {}
        }
    }
}

impl Node {
    /// Equal ops share a node, and have the same rows, so only the first call counts.
    pub(super) fn has_rows(&self, rows: Option<Rows>) {
        if let Some(rows) = rows {
            self.rows.get_or_init(|| rows);
        }
    }
}

impl Tensor {
    /// Notes that these are the rows of a data set or, with none, of files that were opened by address.
    pub fn opened_from(self, data_set: Option<Rc<DataSet>>) -> Self {
        let is_named = data_set.is_some();
        self.node.has_rows(Some(Rows(Rc::new(History::Opened(data_set)))));
        self.keeping_missing(is_named)
    }
}

impl Graph {
    /// What the ops that were traced since the last call take for granted.
    pub fn take_pairings(&mut self) -> Vec<Pairing> {
        std::mem::take(&mut self.pairings.unchecked)
    }

    /// The rows of values that are paired by position. A single row is stretched, and so belongs to no other.
    pub(super) fn pair<'a>(&mut self, nodes: impl IntoIterator<Item = &'a Rc<Node>>) -> Option<Rows> {
        let mut all = nodes.into_iter().filter_map(|node| node.rows.get().map(|rows| (rows, node.shape.rows)));
        let (first, _) = all.next()?;
        for (rows, _) in all.filter(|&(_, count)| count > 1) {
            self.pairings.require_same(first, rows);
        }
        Some(first.clone())
    }

    /// The rows of an op's result, which has this shape.
    pub(super) fn rows_after(&mut self, op: &Op, inputs: &[Rc<Node>], shape: Shape) -> Option<Rows> {
        if inputs.iter().all(|input| input.rows.get().is_none()) {
            return None;
        }
        if op.form() != Form::Whole {
            let spanned = op.rows_spanned(&Vec::from_iter(inputs.iter().map(|input| input.shape)), shape);
            let cut = inputs.iter().enumerate().filter(|(at, input)| op.cuts(*at, input.shape, spanned));
            return self.pair(cut.map(|(_, input)| input)).filter(|_| op.form() == Form::RowWise);
        }
        match op {
            Op::Slice(..) | Op::Reverse(_) | Op::Scan(..) => inputs[0].rows.get().cloned(),
            Op::Reshape(_) if shape.rows == inputs[0].shape.rows => inputs[0].rows.get().cloned(),
            Op::Assign { .. } if inputs[1].shape.cols < shape.cols => self.pair(inputs),
            // Whole rows are replaced, so they are paired with nothing.
            Op::Assign { .. } | Op::Bind(Axis::Rows) => Rows::stacked(inputs.iter().filter_map(|it| it.rows.get())),
            _ => None,
        }
    }
}
