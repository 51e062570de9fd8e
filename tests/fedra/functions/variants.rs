//! Rarer spellings that existing scripts use, and sizes past 32 bits.

use super::{assert_errors, assert_holds, assert_holds_in, assert_stays_at_sites, study};

#[test]
fn the_size_of_a_table_by_position_or_name() {
    assert_holds(
        "a = matrix('1 2 2', 3, 1); b = matrix('3 1 1', 3, 1); T = matrix('0 0 1 0  2 0 0 0', 2, 4)
         ?near(table(a, b, 5, 2, 4, FALSE), 5 * T)
         ?near(table(a, b, 2, cols=4), T) & near(table(a, b, 2, odim2=4), T) & near(table(a, b, cols=4, rows=2), T)
         ?near(table(a, b, 5, 2, cols=4), 5 * T) & near(table(a, b, 5, rows=2, cols=4), 5 * T)",
    );
    assert_errors(&[("T = table(seq(1, 2), seq(1, 2), 5, rows=2)", "both of its sizes")]);
}

#[test]
fn a_default_uses_earlier_parameters() {
    assert_holds(
        "f = function(Matrix[Double] X, Int n = nrow(X), Int twice = 2 * n) return (Int twice) {}
         ?f(seq(1, 3)) == 6 & f(X=seq(1, 3), n=5) == 10 & as.scalar(eval('f', seq(1, 4))) == 8",
    );
}

#[test]
fn rolls_running_rows_and_named_operators() {
    assert_holds(
        "v = seq(1, 4); X = matrix(seq(1, 6), 2, 3)
         ?near(roll(v, 1), matrix('4 1 2 3', 4, 1)) & near(roll(v, -5), matrix('2 3 4 1', 4, 1)) & near(roll(v, 8), v)
         ?near(rowcumsum(X), matrix('1 3 6  4 9 15', 2, 3)) & near(ppred(X, 2, '>'), X > 2)
         ?near(outer(v[1:2], X, '-'), v[1:2] - X)",
    );
    assert_stays_at_sites("", &["colSums(roll(X, 100))", "colSums(roll(X, n))", "colSums(rowcumsum(X))"]);
}

#[test]
fn a_sparse_matrix_of_billions_of_cells_is_reshaped_at_the_sites() {
    let script = "X = federated('x'); labels = ceil(abs(X[, 1]) * 1e8); T = table(seq(1, 300), labels, 300, 1e8)
         Joined = matrix(T, rows=100, cols=3e8); Cut = matrix(T, rows=600, cols=5e7)
         ?length(Joined) == 3e10 & sum(Joined) == 300 & sum(rowSums(Joined) == 3) == 100
         ?sum(Cut) == 300 & sum(matrix(Cut, rows=300, cols=1e8) * T) == 300";
    assert_holds_in(
        &study(),
        script,
        &["--simulate", "sites", "--release", "rows", "--planner", "federated", "--memory", "200MB"],
    );
}
