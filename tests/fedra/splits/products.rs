//! Products, in each of the forms that the planner treats in its own way, and the solvers that follow them.

use super::cells::{Cells, scalar};
use super::{Case, Operands, cases};

pub fn cases(operands: &Operands) -> Vec<Case> {
    let Operands { x, y, v, w, g, r, b, s, rows, .. } = operands;
    let scaled = |x: &Cells, w: &Cells| x.zip(w, |x, w| x * w);
    let one_hot = Cells::new(x.rows, 4, |row, col| (g.at(row, 0) == (col + 1) as f64).into());
    let few = y.pick(rows.clone().take(3));
    let mut all = cases![
        "X %*% B" => x.times(b),
        "X %*% t(r)" => x.times(&r.t()),
        "t(B) %*% t(X)" => b.t().times(&x.t()),
        "t(X) %*% X" => x.t().times(x),
        "t(X) %*% Y" => x.t().times(y),
        "t(X) %*% v" => x.t().times(v),
        "t(w) %*% X" => w.t().times(x),
        "t(v) %*% v" => v.t().times(v),
        "v %*% r" => v.times(r),
        "t(r) %*% t(v)" => r.t().times(&v.t()),
        "S %*% S" => s.times(s),
        "S %*% t(S)" => s.times(&s.t()),
        "X %*% t(Y[i:min(j, i + 2), ])" => x.times(&few.t()),
        "t(X) %*% (X %*% B)" => x.t().times(&x.times(b)),
        "t(X) %*% (w * (X %*% t(r)))" => x.t().times(&scaled(&x.times(&r.t()), w)),
        "t(X * w) %*% (X * w)" => scaled(x, w).t().times(&scaled(x, w)),
        "t(X) %*% matrix(1, rows=n, cols=2)" => x.t().times(&Cells::new(x.rows, 2, |_, _| 1.0)),
        "diag(w) %*% X" => w.diagonal_matrix().times(x),
        "diag(v) %*% X" => v.diagonal_matrix().times(x),
        "X %*% diag(t(r))" => x.times(&r.t().diagonal_matrix()),
        "table(seq(1, n), g, n, 4) %*% t(B)" => one_hot.times(&b.t()),
        "t(table(seq(1, n), g, n, 4)) %*% X" => one_hot.t().times(x),
        "t(X) %*% table(seq(1, n), g, n, 4)" => x.t().times(&one_hot),
        "trace(t(X) %*% Y)" => scalar((0..x.cols).map(|k| x.t().times(y).at(k, k)).sum()),
    ];
    // Beside NaN and infinities, the order of a chain and the side that takes the weights can show in the result.
    if [x, y, v, b].iter().all(|cells| cells.values.iter().all(|cell| cell.is_finite())) {
        let identity = Cells::new(x.cols, x.cols, |row, col| (row == col).into());
        let ridge = x.t().times(x).zip(&identity, |gram, one| gram + one * x.rows as f64);
        all.extend(cases![
            "t(X) %*% (X * w)" => x.t().times(&scaled(x, w)),
            "t(X * v) %*% (X * w)" => scaled(x, v).t().times(&scaled(x, w)),
            "t(X) %*% diag(w) %*% X" => x.t().times(&scaled(x, w)),
            "t(X) %*% Y %*% B" => x.t().times(y).times(b),
            "X %*% t(Y) %*% v" => x.times(&y.t().times(v)),
            "A = t(X) %*% X + diag(matrix(n, m, 1)); solve(A, A %*% B)" => b.clone(),
            "inv(A) %*% A" => identity,
            "cholesky(A) %*% t(cholesky(A))" => ridge,
        ]);
    }
    all
}
