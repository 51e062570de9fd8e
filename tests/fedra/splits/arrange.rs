//! Ops that move cells, and running values.

use super::cells::{Cells, cbind, column, rbind, scalar};
use super::cellwise::sign;
use super::statistics::{max, min, sum};
use super::{Case, Operands, cases};

/// These round nothing, so their results can be the operands of other cases.
pub fn moves(operands: &Operands) -> Vec<Case> {
    let Operands { x, y, v, w, g, r, s, rows, cols, .. } = operands;
    let (n, m, i, k) = (x.rows, x.cols, rows.start, cols.start);
    let block = |of: &Cells| of.part(rows.clone(), cols.clone());
    let reversed = |x: &Cells| x.pick((0..x.rows).rev());
    let without_empty = |x: &Cells| x.filter(|row| x.row(row).iter().any(|&cell| cell != 0.0));
    let or_zeros = |x: Cells| if x.rows == 0 { Cells::new(1, x.cols, |_, _| 0.0) } else { x };
    let positions = |rows: Vec<usize>| column(rows.into_iter().map(|row| (row + 1) as f64).collect());
    let band = |x: &Cells, keeps: fn(usize, usize) -> bool| x.with_places(|i, j, x| if keeps(i, j) { x } else { 0.0 });
    let diagonal = Cells::new(s.rows, 1, |row, _| s.at(row, row));
    cases![
        "t(X)" => x.t(),
        "X[i:j, k:l]" => block(x),
        "X[i:j, ]" => x.pick(rows.clone()),
        "X[, k:l]" => x.part(0..n, cols.clone()),
        "as.scalar(X[i, k])" => scalar(x.at(i, k)),
        "T = t(X); T[k:l, i:j]" => block(x).t(),
        "T = X; T[i:j, k:l] = Y[i:j, k:l]; T" => x.assign(i, k, &block(y)),
        "T = X; T[1:(j - i + 1), 1:(l - k + 1)] = Y[i:j, k:l]; T" => x.assign(0, 0, &block(y)),
        "T = X; T[, k] = v; T" => x.assign(0, k, v),
        "T = X; T[i, ] = r; T" => x.assign(i, 0, r),
        "T = X; T[i:j, k:l] = 0; T" => x.assign(i, k, &block(x).map(|_| 0.0)),
        "T = X; T[i, k] = max(g); T" => x.assign(i, k, &g.all(max)),
        "T = matrix(1, n, m); T[i:j, k:l] = X[i:j, k:l]; T" => x.map(|_| 1.0).assign(i, k, &block(x)),
        "T = t(X); T[k, ] = t(v); t(T)" => x.assign(0, k, v),
        "T = matrix(0, n, m); for (c in 1:m) T[, c] = X[, m + 1 - c]; T" => reversed(&x.t()).t(),
        "cbind(X, v, Y, matrix(1, n, 1))" => cbind(&[x, v, y, &v.map(|_| 1.0)]),
        "cbind(t(X), t(r), t(Y))" => rbind(&[x, r, y]).t(),
        "cbind(matrix(0, n, 0), X)" => x.clone(),
        "rbind(X, r, Y, X)" => rbind(&[x, r, y, x]),
        "rbind(t(v), t(X))" => cbind(&[v, x]).t(),
        "rbind(list(matrix(0, 0, m), X))" => x.clone(),
        "T = rbind(Y, X); T[(i + 1):(i + n), ]" => rbind(&[y, x]).pick(i + 1..i + 1 + n),
        "F = cbind(as.frame(X), frame(\"a\", n, 1)); F = rbind(F, F[i:j, ]); as.matrix(F[, k:l])" => rbind(&[x, &x.pick(rows.clone())]).part(0..n + rows.len(), cols.clone()),
        "F = as.frame(X); F[i:j, k:l] = Y[i:j, k:l]; as.matrix(F)" => x.assign(i, k, &block(y)),
        "rev(X)" => reversed(x),
        "t(rev(t(X)))" => reversed(&x.t()).t(),
        "matrix(X, rows=1, cols=n * m)" => x.reshape(1, n * m),
        "matrix(X, rows=n * m, cols=1)" => x.reshape(n * m, 1),
        "matrix(X, rows=m, cols=n)" => x.reshape(m, n),
        "matrix(t(X), rows=n, cols=m)" => x.t().reshape(n, m),
        "matrix(X, rows=m, cols=n, byrow=FALSE)" => x.t().reshape(n, m).t(),
        "matrix(rbind(X, Y), rows=n, cols=2 * m)" => rbind(&[x, y]).reshape(n, 2 * m),
        "matrix(cbind(X, Y), rows=2 * n, cols=m)" => cbind(&[x, y]).reshape(2 * n, m),
        "removeEmpty(target=X, margin=\"rows\")" => or_zeros(without_empty(x)),
        "removeEmpty(target=X, margin=\"cols\")" => or_zeros(without_empty(&x.t())).t(),
        "removeEmpty(target=t(X), margin=\"cols\", empty.return=FALSE)" => without_empty(x).t(),
        "removeEmpty(target=X, margin=\"rows\", select=w)" => or_zeros(x.filter(|row| w.at(row, 0) != 0.0)),
        "removeEmpty(target=X, margin=\"cols\", select=r)" => or_zeros(x.t().filter(|col| r.at(0, col) != 0.0)).t(),
        "order(target=X, by=k)" => x.pick(sorted_rows(x, &[k], false)),
        "order(target=X, by=k, decreasing=TRUE, index.return=TRUE)" => positions(sorted_rows(x, &[k], true)),
        "order(target=cbind(g, v), by=seq(1, 2), index.return=TRUE)" => positions(sorted_rows(&cbind(&[g, v]), &[0, 1], false)),
        "diag(S)" => diagonal.clone(),
        "diag(t(S))" => diagonal.clone(),
        "diag(diag(S))" => diagonal.diagonal_matrix(),
        "trace(S)" => diagonal.all(sum),
        "lower.tri(target=S)" => band(&s.map(|_| 1.0), |i, j| i > j),
        "lower.tri(target=X, diag=TRUE, values=TRUE)" => band(x, |i, j| i >= j),
        "upper.tri(target=S, values=TRUE)" => band(s, |i, j| i < j),
        "upper.tri(target=t(X), diag=TRUE, values=TRUE)" => band(&x.t(), |i, j| i <= j),
    ]
}

pub fn running(operands: &Operands) -> Vec<Case> {
    let Operands { x, v, w, .. } = operands;
    // A factor of zero restarts the recurrence, whatever came before.
    let mut last = 0.0;
    let recurrence = Cells::new(v.rows, 1, |row, _| {
        last = v.at(row, 0) + if w.at(row, 0) == 0.0 { 0.0 } else { w.at(row, 0) / 4.0 * last };
        last
    });
    cases![
        "cumsum(X)" => x.scan(|a, b| a + b),
        "cumsum(t(X))" => x.t().scan(|a, b| a + b),
        "cumprod(1 + X / 64)" => x.map(|x| 1.0 + x / 64.0).scan(|a, b| a * b),
        "cumprod(sign(X))" => x.map(sign).scan(|a, b| a * b),
        "cummin(X)" => x.scan(|a, b| min(&[a, b])),
        "cummax(X)" => x.scan(|a, b| max(&[a, b])),
        "cumsumprod(cbind(v, w / 4))" => recurrence,
    ]
}

/// Ties keep their order, and NaN counts as the largest.
fn sorted_rows(x: &Cells, by: &[usize], decreasing: bool) -> Vec<usize> {
    let key = |row: usize| -> Vec<_> {
        by.iter().map(|&col| x.at(row, col)).map(|cell| (cell.is_nan(), cell.max(f64::NEG_INFINITY))).collect()
    };
    let mut rows: Vec<usize> = (0..x.rows).collect();
    rows.sort_by(|&a, &b| if decreasing { key(b).partial_cmp(&key(a)) } else { key(a).partial_cmp(&key(b)) }.unwrap());
    rows
}
