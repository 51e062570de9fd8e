//! The reference: a pooled matrix, with every operation written as its definition.

use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Cells {
    pub rows: usize,
    pub cols: usize,
    /// By row.
    pub values: Vec<f64>,
}

pub fn scalar(value: f64) -> Cells {
    column(vec![value])
}

pub fn column(values: Vec<f64>) -> Cells {
    Cells { rows: values.len(), cols: 1, values }
}

pub fn seq(rows: usize) -> Cells {
    Cells::new(rows, 1, |row, _| (row + 1) as f64)
}

pub fn rbind(parts: &[&Cells]) -> Cells {
    let values = parts.iter().flat_map(|part| part.values.clone()).collect();
    Cells { rows: parts.iter().map(|part| part.rows).sum(), cols: parts[0].cols, values }
}

pub fn cbind(parts: &[&Cells]) -> Cells {
    let turned: Vec<Cells> = parts.iter().map(|part| part.t()).collect();
    rbind(&turned.iter().collect::<Vec<_>>()).t()
}

impl Cells {
    pub fn new(rows: usize, cols: usize, mut cell: impl FnMut(usize, usize) -> f64) -> Self {
        Self { rows, cols, values: (0..rows * cols).map(|at| cell(at / cols, at % cols)).collect() }
    }

    /// A single row or column is broadcast.
    pub fn at(&self, row: usize, col: usize) -> f64 {
        self.values[if self.rows == 1 { 0 } else { row } * self.cols + if self.cols == 1 { 0 } else { col }]
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.cols..][..self.cols]
    }

    pub fn t(&self) -> Self {
        Self::new(self.cols, self.rows, |row, col| self.at(col, row))
    }

    /// Here and in `zip` and `select`, a result holds no negative zero.
    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        self.with_places(|_, _, cell| function(cell) + 0.0)
    }

    pub fn with_places(&self, function: impl Fn(usize, usize, f64) -> f64) -> Self {
        Self::new(self.rows, self.cols, |row, col| function(row, col, self.at(row, col)))
    }

    pub fn zip(&self, other: &Self, function: impl Fn(f64, f64) -> f64) -> Self {
        let (rows, cols) = (self.rows.max(other.rows), self.cols.max(other.cols));
        Self::new(rows, cols, |row, col| function(self.at(row, col), other.at(row, col)) + 0.0)
    }

    pub fn select(&self, yes: &Self, no: &Self) -> Self {
        let cols = self.cols.max(yes.cols).max(no.cols);
        Self::new(self.rows, cols, |row, col| if self.at(row, col) != 0.0 { yes } else { no }.at(row, col) + 0.0)
    }

    pub fn all(&self, statistic: impl Fn(&[f64]) -> f64) -> Self {
        scalar(statistic(&self.values))
    }

    pub fn by_row(&self, statistic: impl Fn(&[f64]) -> f64) -> Self {
        Self::new(self.rows, 1, |row, _| statistic(self.row(row)))
    }

    pub fn by_col(&self, statistic: impl Fn(&[f64]) -> f64) -> Self {
        self.t().by_row(statistic).t()
    }

    /// A factor of zero makes its term zero, even beside NaN.
    pub fn times(&self, other: &Self) -> Self {
        let term = |a: f64, b: f64| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
        Self::new(self.rows, other.cols, |row, col| {
            (0..self.cols).map(|k| term(self.at(row, k), other.at(k, col))).sum()
        })
    }

    pub fn part(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self::new(rows.len(), cols.len(), |row, col| self.at(rows.start + row, cols.start + col))
    }

    pub fn pick(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let rows: Vec<usize> = rows.into_iter().collect();
        Self::new(rows.len(), self.cols, |row, col| self.at(rows[row], col))
    }

    pub fn filter(&self, keeps: impl Fn(usize) -> bool) -> Self {
        self.pick((0..self.rows).filter(|&row| keeps(row)))
    }

    pub fn assign(&self, top: usize, left: usize, block: &Self) -> Self {
        self.with_places(|row, col, cell| match (row.wrapping_sub(top), col.wrapping_sub(left)) {
            (row, col) if row < block.rows && col < block.cols => block.at(row, col),
            _ => cell,
        })
    }

    pub fn reshape(&self, rows: usize, cols: usize) -> Self {
        Self { rows, cols, ..self.clone() }
    }

    pub fn scan(&self, function: impl Fn(f64, f64) -> f64) -> Self {
        let mut running = self.clone();
        for at in self.cols..self.values.len() {
            running.values[at] = function(running.values[at - self.cols], self.values[at]);
        }
        running
    }

    pub fn diagonal_matrix(&self) -> Self {
        Self::new(self.rows, self.rows, |row, col| if row == col { self.at(row, 0) } else { 0.0 })
    }

    /// The first place where the two differ by more than rounding.
    pub fn difference(&self, found: &Self) -> Option<String> {
        if (self.rows, self.cols) != (found.rows, found.cols) {
            return Some(format!("wanted {} x {}, found {} x {}", self.rows, self.cols, found.rows, found.cols));
        }
        let agree = |a: f64, b: f64| {
            a == b || (a.is_nan() && b.is_nan()) || (a.is_finite() && (a - b).abs() <= 1e-11 * a.abs().max(1.0))
        };
        let at = (0..self.values.len()).find(|&at| !agree(self.values[at], found.values[at]))?;
        let (row, col) = (at / self.cols + 1, at % self.cols + 1);
        Some(format!("at [{row}, {col}] wanted {}, found {}", self.values[at], found.values[at]))
    }
}
