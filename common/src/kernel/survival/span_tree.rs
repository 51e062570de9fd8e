//! A segment tree of rows of numbers. It adds over spans of positions with no subtraction, so a heavy row that has left
//! a risk set costs the others no digits.

use std::ops::Range;

use crate::Result;
use crate::memory::Buffer;

pub struct SpanTree {
    /// Node `i` has the children `2 i` and `2 i + 1`, and position `p` is node `leaves + p`.
    cells: Buffer<f64>,
    leaves: usize,
    width: usize,
}

impl SpanTree {
    pub fn new(leaves: usize, width: usize) -> Result<Self> {
        Ok(Self { cells: Buffer::filled((2 * leaves).saturating_mul(width), 0.0)?, leaves, width })
    }

    pub fn leaf(&mut self, position: usize) -> &mut [f64] {
        &mut self.cells[(self.leaves + position) * self.width..][..self.width]
    }

    /// Adds to every position of a span. The leaves show it after [`push_down`](Self::push_down).
    pub fn add(&mut self, span: Range<usize>, values: &[f64]) {
        cover(self.leaves, span, |node| add_scaled(&mut self.cells[node * self.width..], 1.0, values));
    }

    pub fn push_down(&mut self) {
        for node in 2..2 * self.leaves {
            let (above, own) = self.cells.split_at_mut(node * self.width);
            add_scaled(own, 1.0, &above[node / 2 * self.width..][..self.width]);
        }
    }

    /// Prepares for [`sum`](Self::sum), once the leaves are filled.
    pub fn pull_up(&mut self) {
        for node in (2..2 * self.leaves).rev() {
            let (above, own) = self.cells.split_at_mut(node * self.width);
            add_scaled(&mut above[node / 2 * self.width..], 1.0, &own[..self.width]);
        }
    }

    /// Adds the leaves of a span to `total`.
    pub fn sum(&self, span: Range<usize>, total: &mut [f64]) {
        cover(self.leaves, span, |node| add_scaled(total, 1.0, &self.cells[node * self.width..]));
    }
}

/// Visits the few nodes that together have just the leaves of a span below them.
fn cover(leaves: usize, span: Range<usize>, mut visit: impl FnMut(usize)) {
    let (mut start, mut end) = (leaves + span.start, leaves + span.end);
    while start < end {
        if start % 2 == 1 {
            visit(start);
        }
        if end % 2 == 1 {
            visit(end - 1);
        }
        (start, end) = (start.div_ceil(2), end / 2);
    }
}

/// Goes as far as the shorter of the two.
pub fn add_scaled(total: &mut [f64], factor: f64, values: &[f64]) {
    total.iter_mut().zip(values).for_each(|(total, value)| *total += factor * value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_span_is_covered_once() {
        for leaves in 1..20 {
            for (start, end) in (0..leaves).flat_map(|start| (start..=leaves).map(move |end| (start, end))) {
                let (mut spread, mut summed) = (SpanTree::new(leaves, 1).unwrap(), SpanTree::new(leaves, 1).unwrap());
                spread.add(start..end, &[1.0]);
                spread.push_down();
                for at in 0..leaves {
                    assert_eq!(spread.leaf(at)[0], f64::from((start..end).contains(&at)));
                    summed.leaf(at)[0] = f64::from(1 << at);
                }
                let mut total = [0.0];
                summed.pull_up();
                summed.sum(start..end, &mut total);
                assert_eq!(total[0], f64::from((1 << end) - (1 << start)));
            }
        }
    }
}
