//! The matrices of one trial. Cells are multiples of a quarter, so that sums are exact and ties are common.

use std::ops::Range;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::cells::Cells;

/// The mean of `Z`.
pub const OFFSET: f64 = 1e9;

/// A script knows each by the name in its comment, and knows `n` and `m`.
#[derive(Clone)]
pub struct Operands {
    /// `X` and `Y`: n x m.
    pub x: Cells,
    pub y: Cells,
    /// `Z`: n x m, and always finite, with a mean of [`OFFSET`] and a deviation of about 1.
    pub z: Cells,
    /// `v` and `u`: n x 1.
    pub v: Cells,
    pub u: Cells,
    /// `w`: n x 1 weights from 0 to 3.
    pub w: Cells,
    /// `g` and `h`: n x 1 labels from 1 to 4.
    pub g: Cells,
    pub h: Cells,
    /// `r`: 1 x m.
    pub r: Cells,
    /// `B`: m x 4.
    pub b: Cells,
    /// `S`: square.
    pub s: Cells,
    /// `i:j`, a range of the n rows.
    pub rows: Range<usize>,
    /// `k:l`, a range of the m columns.
    pub cols: Range<usize>,
}

/// The share of cells that are not zero, and the share of those that are NaN or infinite.
#[derive(Clone, Copy, Debug)]
pub struct Filling {
    pub density: f64,
    pub non_finite: f64,
}

impl Filling {
    fn draw(self, rng: &mut ChaCha8Rng, rows: usize, cols: usize) -> Cells {
        Cells::new(rows, cols, |_, _| match (rng.random_bool(self.density), rng.random_bool(self.non_finite)) {
            (false, _) => 0.0,
            (true, true) => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][rng.random_range(0..3)],
            (true, false) => f64::from(rng.random_range(-16..=16)) / 4.0,
        })
    }
}

impl Operands {
    pub fn draw(rng: &mut ChaCha8Rng, n: usize, m: usize, filling: Filling) -> Self {
        let other = Filling { density: [filling.density, 1.0][rng.random_range(0..2)], ..filling };
        let mut range = |length: usize| {
            let [a, b] = [(); 2].map(|()| rng.random_range(0..length));
            a.min(b)..a.max(b) + 1
        };
        let (rows, cols) = (range(n), range(m));
        // The first rows have no weight, so that a whole site may have none.
        let (weightless, side) = (rng.random_range(0..=n / 4), n.min(23));
        Self {
            x: filling.draw(rng, n, m),
            y: other.draw(rng, n, m),
            z: Cells::new(n, m, |_, _| OFFSET + rng.random_range(-1.7..1.7)),
            v: filling.draw(rng, n, 1),
            u: other.draw(rng, n, 1),
            w: Cells::new(n, 1, |row, _| if row < weightless { 0.0 } else { rng.random_range(0..=3).into() }),
            g: Cells::new(n, 1, |_, _| rng.random_range(1..=4).into()),
            h: Cells::new(n, 1, |row, _| (1 + 4 * row / n) as f64),
            r: other.draw(rng, 1, m),
            b: other.draw(rng, m, 4),
            s: filling.draw(rng, side, side),
            rows,
            cols,
        }
    }

    pub fn matrices(&self) -> [(&'static str, &Cells); 11] {
        let Self { x, y, z, v, u, w, g, h, r, b, s, .. } = self;
        [("X", x), ("Y", y), ("Z", z), ("v", v), ("u", u), ("w", w), ("g", g), ("h", h), ("r", r), ("B", b), ("S", s)]
    }

    pub fn scalars(&self) -> String {
        let Self { x, rows, cols, .. } = self;
        let (i, j, k, l) = (rows.start + 1, rows.end, cols.start + 1, cols.end);
        format!("n = {}; m = {}; i = {i}; j = {j}; k = {k}; l = {l}\n", x.rows, x.cols)
    }
}
