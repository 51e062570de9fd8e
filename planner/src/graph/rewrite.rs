//! Rewrites, applied as the graph is traced. They look at structure and shapes and never at measured costs, since
//! some change the last bits of a result.

use std::fmt;
use std::rc::Rc;

use fedra_common::Result;
use fedra_common::op::{Axis, Binary, Op};

use super::node::Origin;
use super::{Graph, Node, PendingOp, Tensor};

/// Longer chains of products are multiplied as written, since ordering takes cubic time.
const MAX_ORDERED_FACTORS: usize = 32;

/// Longer chains of `+`, `min` or `max` start a new op, since each fold copies the list of inputs.
const MAX_FOLDED_INPUTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rewrite {
    Gram,
    PushedTranspose,
    OrderedChain,
    SharedSubexpression,
    ReusedValue,
    NaryFold,
    Selection,
}

impl fmt::Display for Rewrite {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Gram => "Gram matrix",
            Self::PushedTranspose => "transpose pushed through a product",
            Self::OrderedChain => "product chain reordered",
            Self::SharedSubexpression => "shared subexpression",
            Self::ReusedValue => "value reused through its lineage",
            Self::NaryFold => "n-ary fold",
            Self::Selection => "product with a one-hot or diagonal matrix avoided",
        })
    }
}

pub(super) fn origin(pending_op: &PendingOp) -> Origin {
    match (pending_op.op.shared(), &pending_op.inputs[..]) {
        (Some(Op::Zip(Binary::Multiply | Binary::Term)), [x, weights] | [weights, x])
            if weights.shape.cols == 1 && x.shape.cols > 1 =>
        {
            Origin::ScaledRows(x.serial)
        }
        _ => Origin::Other,
    }
}

/// `t(X) %*% X` is symmetric, also with weighted rows on one side or both, and so needs one triangle.
fn is_gram(a: &Node, b: &Node) -> bool {
    let base = |node: &Node| match node.origin {
        Origin::ScaledRows(serial) if node.map.is_some() => serial,
        _ => node.serial,
    };
    a.shape == b.shape && a.shape.cols > 1 && (base(a) == base(b) || base(a) == b.serial || a.serial == base(b))
}

/// How a product is computed.
#[derive(Clone, Copy)]
struct ProductForm {
    /// As `t(t(B) %*% t(A))`.
    mirrored: bool,
    /// By the op that reads its left side transposed.
    cross: bool,
}

impl ProductForm {
    fn of(a: &Tensor, b: &Tensor) -> Self {
        let mirrored = || Self { mirrored: true, ..Self::of(&b.t(), &a.t()) };
        let cross = match (a.split(), b.split()) {
            (None | Some(Axis::Cols), Some(Axis::Cols)) => return mirrored(),
            (None | Some(Axis::Cols), Some(Axis::Rows)) | (Some(Axis::Cols), None) => true,
            (Some(Axis::Rows), _) => false,
            (None, None) if a.transposed && b.transposed => return mirrored(),
            // A cross product divides over the inner axis, which must be long enough to share out.
            (None, None) => a.transposed && (a.shape().cols >= a.shape().rows || Rc::ptr_eq(&a.node, &b.node)),
        };
        Self { mirrored: false, cross }
    }
}

impl Graph {
    /// `(A + B) + C` is one op, unless something else needs `A + B`, or that is smaller than the result or is made at
    /// the coordinator for the sites. The order of the additions stays.
    pub(super) fn fold_nary(&mut self, function: Binary, mut inputs: Vec<Tensor>) -> Vec<Tensor> {
        let Tensor { node: first, transposed, labels } = &inputs[0];
        let outgrows = |other: &Tensor| {
            other.node.shape.cells() > first.shape.cells() || (other.node.map.is_some() && first.map.is_none())
        };
        let foldable = matches!(function, Binary::Add | Binary::Min | Binary::Max)
            && Rc::strong_count(first) == 1
            && !inputs.iter().any(outgrows);
        let inner = first
            .pending_op()
            .filter(|inner| foldable && inner.op == Op::Zip(function).into() && inner.inputs.len() < MAX_FOLDED_INPUTS);
        let inner = inner.map(|inner| {
            inner
                .inputs
                .iter()
                .map(|node| Tensor { node: node.clone(), transposed: *transposed, labels: labels.clone() })
                .collect::<Vec<_>>()
        });
        if let Some(inner) = inner {
            self.fired(Rewrite::NaryFold);
            inputs.splice(..1, inner);
        }
        inputs
    }

    /// `A %*% B`, in the form that leaves a federated side in place and transposes no large matrix.
    pub fn product(&mut self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        Op::Product.shape(&[a.shape(), b.shape()])?;
        let form = ProductForm::of(a, b);
        let read_transposed = if form.mirrored { [true, !form.cross] } else { [form.cross, false] };
        if [a, b]
            .into_iter()
            .zip(read_transposed)
            .any(|(side, read)| side.is_written_transposed() && side.transposed == read)
        {
            self.fired(Rewrite::PushedTranspose);
        }
        let since = self.now();
        let product = match form {
            ProductForm { mirrored: false, cross } => self.multiply(a, b, cross)?,
            ProductForm { mirrored: true, cross } => self.multiply(&b.t(), &a.t(), cross)?.t(),
        };
        Ok(product.written_since(since).keeping_missing(a.keeps_missing() || b.keeps_missing()))
    }

    fn multiply(&mut self, a: &Tensor, b: &Tensor, cross: bool) -> Result<Tensor> {
        let (a, b) = (self.oriented(a, cross)?, self.oriented(b, false)?);
        let symmetric = cross && is_gram(&a, &b);
        if symmetric {
            self.fired(Rewrite::Gram);
        }
        Ok(self.node(if cross { Op::Cross { symmetric } } else { Op::Product }, vec![a, b])?.into())
    }

    /// The product of factors whose shapes fit, in the cheapest order if that halves the cost of the written one.
    pub fn product_chain(&mut self, factors: &[Tensor]) -> Result<Tensor> {
        factors.windows(2).try_for_each(|pair| pair[0].ensure_lined_up_with(&pair[1]))?;
        let factors = &self.absorb_selections(factors)?;
        if (3..=MAX_ORDERED_FACTORS).contains(&factors.len()) {
            let written = factors.iter().map(Factor::of).reduce(Factor::times).expect("there are factors");
            let best = cheapest_orders(factors);
            if best[0][factors.len() - 1].0.cost < written.cost / 2.0 {
                self.fired(Rewrite::OrderedChain);
                return self.multiply_in_order(factors, &best, 0, factors.len() - 1);
            }
        }
        factors[1..].iter().try_fold(factors[0].clone(), |so_far, next| self.product(&so_far, next))
    }

    fn multiply_in_order(
        &mut self,
        factors: &[Tensor],
        best: &[Vec<(Factor, usize)>],
        first: usize,
        last: usize,
    ) -> Result<Tensor> {
        if first == last {
            return Ok(factors[first].clone());
        }
        let middle = best[first][last].1;
        let left = self.multiply_in_order(factors, best, first, middle)?;
        let right = self.multiply_in_order(factors, best, middle + 1, last)?;
        self.product(&left, &right)
    }
}

/// A product of neighbouring factors, with its cost in multiplications.
#[derive(Clone, Copy)]
struct Factor {
    rows: f64,
    cols: f64,
    density: f64,
    split: Option<Axis>,
    cost: f64,
}

impl Factor {
    /// A cell that crosses the network counts as this many multiplications.
    const MOVED_CELL: f64 = 1e4;
    /// A cell of a site's own rows counts as far more, since it may not be allowed to.
    const GATHERED_CELL: f64 = 1e12;

    fn of(tensor: &Tensor) -> Self {
        let shape = tensor.shape();
        Self {
            rows: shape.rows as f64,
            cols: shape.cols as f64,
            density: tensor.node.density,
            split: tensor.split(),
            cost: 0.0,
        }
    }

    fn times(self, right: Self) -> Self {
        let cells = |factor: Self| factor.rows * factor.cols;
        let (split, network) = match (self.split, right.split) {
            (None, None) => (None, 0.0),
            (Some(Axis::Rows), None) => (self.split, Self::MOVED_CELL * cells(right)),
            (None, Some(Axis::Cols)) => (right.split, Self::MOVED_CELL * cells(self)),
            (Some(Axis::Rows), Some(_)) => (self.split, Self::GATHERED_CELL * cells(right)),
            (Some(Axis::Cols), Some(Axis::Cols)) => (right.split, Self::GATHERED_CELL * cells(self)),
            (Some(Axis::Cols), Some(Axis::Rows)) => (None, Self::MOVED_CELL * self.rows * right.cols),
            (Some(Axis::Cols), None) => (None, Self::MOVED_CELL * (self.rows * right.cols + cells(right))),
            (None, Some(Axis::Rows)) => (None, Self::MOVED_CELL * (self.rows * right.cols + cells(self))),
        };
        let terms = self.cols * self.density * right.density;
        let cost = self.cost + right.cost + network + self.rows * right.cols * terms;
        Self { rows: self.rows, cols: right.cols, density: terms.min(1.0), split, cost }
    }
}

/// For each first and last factor, their cheapest product and the last factor of its left side.
fn cheapest_orders(factors: &[Tensor]) -> Vec<Vec<(Factor, usize)>> {
    let count = factors.len();
    let mut best: Vec<_> = (0..count).map(|first| vec![(Factor::of(&factors[first]), first); count]).collect();
    for length in 1..count {
        for (first, last) in (0..count - length).zip(length..) {
            let orders =
                (first..last).rev().map(|middle| (best[first][middle].0.times(best[middle + 1][last].0), middle));
            best[first][last] = orders.min_by(|a, b| a.0.cost.total_cmp(&b.0.cost)).expect("there are two factors");
        }
    }
    best
}
