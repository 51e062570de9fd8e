//! Rewrites, applied as the graph is traced. They look at structure and shapes and never at measured costs, since
//! some change the last bits of a result.

use std::fmt;

use fedra_common::Result;
use fedra_common::op::{Binary, Op};

use super::trace::NewOp;
use super::{Graph, Tensor};
use crate::Node;
use crate::placement::Placement;
use crate::placement::rules::{self, ProductForm};

/// The most factors that are reordered. Longer chains are multiplied as written, since ordering takes cubic time.
const MAX_ORDERED_FACTORS: usize = 32;

/// The most inputs of a folded `+`, `min` or `max`. A longer chain starts a new op, since each fold copies the list of
/// inputs.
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

/// The [`Node::scaled_rows_of`] of an op's result.
pub(super) fn scaled_rows_of(new: &NewOp) -> Option<u64> {
    match (new.op.shared(), &new.inputs[..]) {
        (Some(Op::Zip(Binary::Multiply | Binary::Term)), [x, weights] | [weights, x])
            if weights.shape.cols == 1 && x.shape.cols > 1 =>
        {
            Some(x.serial)
        }
        _ => None,
    }
}

/// Whether `t(a) %*% b` is a Gram matrix, perhaps with weighted rows on one side or both. That is symmetric, and so
/// needs one triangle.
fn is_gram(a: &Node, b: &Node) -> bool {
    let base = |node: &Node| node.scaled_rows_of.filter(|_| node.is_federated()).unwrap_or(node.serial);
    a.shape == b.shape && a.shape.cols > 1 && (base(a) == base(b) || base(a) == b.serial || a.serial == base(b))
}

impl Graph {
    pub(super) fn record_rewrite(&mut self, rewrite: Rewrite) {
        *self.scope.rewrites.entry(rewrite).or_default() += 1;
    }

    /// Makes `(A + B) + C` one op, by putting `A` and `B` in place of the first input. It holds back if something else
    /// uses `A + B`, or if that is smaller than the result or is made at the coordinator for the sites. The order of
    /// the additions stays.
    pub(super) fn fold_nary(&mut self, function: Binary, mut inputs: Vec<Tensor>) -> Vec<Tensor> {
        let Tensor { node: first, transposed, metadata } = &inputs[0];
        let Some(inner) = self.pending_op(first).cloned() else { return inputs };
        let outgrows = |other: &Tensor| {
            other.node.shape.cells() > first.shape.cells() || (other.node.is_federated() && !first.is_federated())
        };
        let folds = matches!(function, Binary::Add | Binary::Min | Binary::Max)
            && inner.op.shared() == Some(&Op::Zip(function))
            && inner.inputs.len() < MAX_FOLDED_INPUTS
            && !inputs.iter().any(outgrows)
            && self.is_only_use(first);
        if folds {
            let term = |node| Tensor { node: self.handle(node), transposed: *transposed, metadata: metadata.clone() };
            let terms: Vec<_> = inner.inputs.iter().map(|node| term(node)).collect();
            inputs.splice(..1, terms);
            self.record_rewrite(Rewrite::NaryFold);
        }
        inputs
    }

    /// `A %*% B`, in the form that the [rules](rules::product_form) give.
    pub fn product(&mut self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        Op::Product.shape(&[a.shape(), b.shape()])?;
        let form = rules::product_form(a.view(), b.view());
        // Whether the script has transposed a side since it was made, and the product reads it as it is stored.
        let is_pushed = |side: &Tensor, is_read_transposed: bool| {
            side.transposed != self.was_made_transposed(&side.node) && side.transposed == is_read_transposed
        };
        if is_pushed(a, form != ProductForm::Plain) || is_pushed(b, form == ProductForm::Transposed) {
            self.record_rewrite(Rewrite::PushedTranspose);
        }
        let since = self.next_serial;
        let product = match form {
            ProductForm::Plain => self.multiply(a, b, false)?,
            ProductForm::Cross => self.multiply(a, b, true)?,
            ProductForm::Transposed => self.multiply(&b.t(), &a.t(), false)?.t(),
        };
        self.record_orientation(&product, since);
        Ok(product.keeping_missing(a.keeps_missing() || b.keeps_missing()))
    }

    fn multiply(&mut self, a: &Tensor, b: &Tensor, cross: bool) -> Result<Tensor> {
        let (a, b) = (self.oriented(a, cross)?, self.oriented(b, false)?);
        let symmetric = cross && is_gram(&a, &b);
        if symmetric {
            self.record_rewrite(Rewrite::Gram);
        }
        Ok(self.add_op(if cross { Op::Cross { symmetric } } else { Op::Product }, vec![a, b])?.into())
    }

    /// The product of factors whose shapes fit, in the cheapest order if that halves the cost of the written one.
    pub fn product_chain(&mut self, factors: &[Tensor]) -> Result<Tensor> {
        for pair in factors.windows(2) {
            pair[0].ensure_lined_up_with(&pair[1])?;
        }
        let factors = &self.absorb_selections(factors)?;
        if (3..=MAX_ORDERED_FACTORS).contains(&factors.len()) {
            let left_to_right = factors.iter().map(Factor::of).reduce(Factor::times).expect("there are factors");
            let best = cheapest_orders(factors);
            if best[0][factors.len() - 1].0.cost < left_to_right.cost / 2.0 {
                self.record_rewrite(Rewrite::OrderedChain);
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
    placement: Placement,
    cost: f64,
}

impl Factor {
    /// A cell that crosses the network counts as this many multiplications.
    const MOVED_CELL: f64 = 1e4;
    /// A gathered cell of a site's own rows counts as far more multiplications, since the site may refuse to release
    /// it.
    const GATHERED_CELL: f64 = 1e12;

    fn of(tensor: &Tensor) -> Self {
        let shape = tensor.shape();
        Self {
            rows: shape.rows as f64,
            cols: shape.cols as f64,
            density: tensor.node.density,
            placement: tensor.placement(),
            cost: 0.0,
        }
    }

    fn times(self, right: Self) -> Self {
        use Placement::{Columns, Rows};
        let cells = |factor: Self| factor.rows * factor.cols;
        let network = match (self.placement, right.placement) {
            (Rows, Rows | Columns) => Self::GATHERED_CELL * cells(right),
            (Rows, _) => Self::MOVED_CELL * cells(right),
            (Columns, Columns) => Self::GATHERED_CELL * cells(self),
            (_, Columns) => Self::MOVED_CELL * cells(self),
            (Columns, Rows) => Self::MOVED_CELL * self.rows * right.cols,
            (Columns, _) => Self::MOVED_CELL * (self.rows * right.cols + cells(right)),
            (_, Rows) => Self::MOVED_CELL * (self.rows * right.cols + cells(self)),
            _ => 0.0,
        };
        let placement = rules::product(self.placement, right.placement);
        let terms = self.cols * self.density * right.density;
        let cost = self.cost + right.cost + network + self.rows * right.cols * terms;
        Self { rows: self.rows, cols: right.cols, density: terms.min(1.0), placement, cost }
    }
}

/// The table of the matrix-chain algorithm: for each first and last factor, their cheapest product and the last factor
/// of its left side.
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
