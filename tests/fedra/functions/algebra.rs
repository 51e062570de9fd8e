use super::{assert_errors, assert_holds, assert_holds_in, assert_stays_at_sites, study};

const REFLECT: &str = "reflect = function(Matrix[Double] A, Matrix[Double] H) return (Matrix[Double] A) {
  for (k in 1:min(nrow(H), ncol(H))) A = A - H[, k] %*% (t(H[, k]) %*% A) * (2 / sum(H[, k] ^ 2))
}";

/// The larger sizes take faer's blocked and divide-and-conquer paths.
#[test]
fn factors_give_the_matrix_back() {
    let random = |rows, cols| format!("rand(rows={rows}, cols={cols}, min=-1, max=1, seed=1)");
    let dependent = format!("cbind({0}, {0}, matrix(0, 9, 1), {1})", random(9, 2), random(9, 3));
    let mut matrices =
        vec![dependent, "diag(seq(1, 4))".into(), "matrix(1, 150, 140)".into(), "matrix(0, 3, 3)".into()];
    matrices.extend([(1, 1), (1, 5), (5, 1), (4, 7), (160, 140)].map(|(rows, cols)| random(rows, cols)));
    let checks = matrices.iter().map(|matrix| {
        format!(
            "A = {matrix}; [U, S, V] = svd(A); [H, R] = qr(A); G = t(A) %*% A; [e, E] = eigen(G)
             ?near(U %*% S %*% t(V), A) & near(t(V) %*% V, diag(matrix(1, ncol(V), 1))) /* {matrix} */
             ?near(reflect(A, H), R) & sum(lower.tri(target=R, values=TRUE) != 0) == 0 /* {matrix} */
             ?near(E %*% diag(e) %*% t(E), G) & near(e, cummax(e), 0) /* {matrix} */
             ?near(sqrtMatrixJava(G) %*% sqrtMatrixJava(G), G) /* {matrix} */\n"
        )
    });
    assert_holds(&(checks.collect::<String>() + REFLECT));
}

#[test]
fn determinants_pivots_and_signs() {
    assert_holds(
        "A = rand(rows=40, cols=40, min=-1, max=1, seed=2); [P, L, U] = lu(A); G = t(A) %*% A
         ?near(L %*% U, P %*% A) & max(abs(L)) == 1
         ?near(det(A), det(P) * prod(diag(U))) & near(det(A) ^ 2, prod(diag(cholesky(G))) ^ 2, 1e-8)
         ?det(matrix('0 1 1 0', 2, 2)) == -1 & det(matrix('0 1 0  0 0 1  1 0 0', 3, 3)) == 1
         ?det(matrix(0, 3, 3)) == 0 & det(matrix(1, 3, 3)) == 0
         ?near(det(diag(matrix('1e200 1e200 1e-200 1e-200', 4, 1))), 1)
         [e, E] = eigen(G); [big, B] = eigen(G * 1e290); [U, S, V] = svd(A); [U, Tiny, W] = svd(A * 1e-290)
         ?near(big / 1e290, e) & near(Tiny * 1e290, S)
         ?near(B, E, 1e-8) & near(W, V, 1e-8) & min(colMaxs(E) + colMins(E)) > 0",
    );
}

#[test]
fn units_do_not_make_a_system_singular() {
    assert_holds(
        "d = 10 ^ matrix('-60 0 70 -20 30', 5, 1); b = seq(1, 5); A = rand(rows=5, cols=5, min=-1, max=1, seed=3)
         T = diag(matrix(2, 5, 1)) - (abs(outer(b, t(b), '-')) == 1); Tall = rand(rows=9, cols=5, seed=4)
         ?near(solve(A * d * t(rev(d)), A %*% b * d) * rev(d), b)
         ?near(solve(T * d * t(d), T %*% b * d) * d, b)
         ?near(solve(T * d * t(rev(d)), T %*% b * d) * rev(d), b)
         L = lower.tri(target=A, diag=TRUE, values=TRUE)
         ?near(solve(L * d * t(d), L %*% b * d) * d, b, 1e-9)
         ?near(inv(T * d * t(d)) * d * t(d), inv(T))
         ?near(cholesky(T * d * t(d)) / d, cholesky(T))
         ?near(solve(Tall * t(d), Tall %*% b) * d, b)
         Hilbert = 1 / outer(seq(1, 9), t(seq(0, 8)), '+')
         ?near(solve(Hilbert, rowSums(Hilbert)), matrix(1, 9, 1), 1e-3)",
    );
}

#[test]
fn dependent_columns_are_singular_despite_rounding() {
    for seed in 1..=12 {
        let (rows, cols) = (40 * seed * seed, 1 + seed * seed / 3);
        let x = format!(
            "X = rand(rows={rows}, cols={cols}, seed={seed})
             X = cbind(X, X %*% rand(rows={cols}, cols=1, min=-30, max=30, seed=99))\n"
        );
        assert_errors(&[
            (&(x.clone() + "B = inv(t(X) %*% X)"), "singular"),
            (&(x + "b = solve(X, X[, 1])"), "singular"),
        ]);
    }
}

#[test]
fn mistakes_are_named() {
    assert_errors(&[
        ("B = inv(matrix(seq(1, 9), 3, 3))", "singular"),
        ("B = inv(matrix(0, 2, 2))", "singular"),
        ("B = inv(matrix('1 1 1  1 0 0  1 0 0', 3, 3))", "singular"),
        ("[P, L, U] = lu(matrix(1, 3, 3))", "singular"),
        ("[e, V] = eigen(matrix(seq(1, 4), 2, 2))", "not symmetric"),
        ("L = cholesky(matrix('1e12 0 0  0 1 0.5  0 0 1', 3, 3))", "not symmetric"),
        ("L = cholesky(matrix('1 2 2 1', 2, 2))", "not positive definite"),
        ("v = matrix('0.1 0.7', 2, 1); L = cholesky(v %*% t(v))", "not positive definite"),
        ("R = sqrtMatrixJava(matrix('1 2 2 1', 2, 2))", "negative eigenvalue"),
        ("[U, S, V] = svd(matrix(NaN, 2, 2))", "NaN or infinite"),
        ("d = det(matrix(1, 2, 3))", "square matrix"),
        ("[H, R] = qr(matrix(0, 0, 3))", "empty"),
        ("[e, V] = eigen(matrix(1, 1e5, 1e5))", "too large"),
        ("x = solve(matrix(1e-200, 1, 1), matrix(1e200, 1, 1))", "overflows"),
    ]);
}

#[test]
fn rows_are_fetched_only_where_the_sites_allow() {
    let script = "[U, S, V] = svd(federated('x'))\n?near(U %*% S %*% t(V), read('x.csv', format='csv'))";
    let scratch = study();
    assert_holds_in(&scratch, script, &["--simulate", "sites", "--release", "rows"]);
    let ran = scratch.run("[U, S, V] = svd(federated('x')); print(sum(S))", &["--simulate", "sites"]);
    ran.assert_fails(3, &["a value for each of its rows"]);
    let axes = "axes = function(Matrix[Double] G) return (Matrix[Double] V) { [e, V] = eigen(G) }";
    assert_stays_at_sites(axes, &["det(t(X) %*% X)", "colMaxs(X %*% axes(t(X) %*% X))"]);
}
