use insta::assert_snapshot;

use crate::builtins::{Builtin, Class};

/// `A` is 3 x 2, and the script starts on line 1.
fn check(script: &str) -> String {
    super::checked(&format!("A = matrix(1, rows=3, cols=2); {script}"))
}

#[test]
fn certain_errors() {
    assert_snapshot!(check("x = A %*% seq(1, 3) %*% A
        x = cbind(A, rowSums(A)) + A
        x = A[nrow(A) + 1, 0] + A[3:2, ]
        A[1, ] = t(A[1, ])
        print('left ' + 3 - 1)
        f(colSums(read('X') %*% A))
        f = function(Double x) {}"), @"
    1 `A %*% seq(1, 3)`: cannot multiply a 3 x 2 matrix by a 3 x 1 matrix [the columns on the left must match the rows on the right: is `t(...)` missing on the left?]
    2 `cbind(A, rowSums(A)) + A`: `+` cannot combine a 3 x 3 matrix with a 3 x 2 matrix [the shapes must be equal, or one a row or column that fits]
    3 `nrow(A) + 1`: index 4 is out of range [the matrix has 3 rows]
    3 `0`: index 0 is out of range [indices start at 1]
    3 `3:2`: the range 3:2 is reversed
    4 `t(A[1, ])`: cannot assign a 2 x 1 matrix to a 1 x 2 block
    5 `'left ' + 3 - 1`: `-` cannot be applied to a string [`+` joins strings from the left, so arithmetic within a message needs parentheses]
    6 `colSums(read('X') %*% A)`: `f` takes a scalar for `x`, but gets a 1 x 2 matrix
    ");
}

#[test]
fn what_branches_and_loops_leave_alone_stays_known() {
    assert_snapshot!(check("if ($a) B = A else B = 2 * A; for (i in 1:2) { B[i, 1] = 0; x = B[i, 3] }"), @"1 `3`: index 3 is out of range [the matrix has 2 columns]");
}

#[test]
fn every_built_in_of_a_class_has_its_shape() {
    for builtin in Builtin::all().filter(|it| it.parameters().iter().filter(|it| !it.optional).count() == 1) {
        let shape = match builtin.class() {
            Class::Map => "3 x 2",
            Class::RowTotals | Class::NumberPerRow => "3 x 1",
            Class::ColumnTotals | Class::NumberPerColumn => "1 x 2",
            _ => continue,
        };
        let errors = check(&format!("x = {}(A) %*% matrix(1, rows=9, cols=9)", builtin.names()[0]));
        assert!(errors.contains(&format!("cannot multiply a {shape} matrix")), "{builtin:?}: {errors}");
    }
}

#[test]
fn no_false_alarms() {
    for script in [
        "x = A + rowSums(A) + colSums(A) + A[1, 1]; x = colSums(A) * A; x = (A[1, 1] - A)[3, 2]",
        "X = read('X'); x = X %*% A + X[100, 100]; x = (X + A[1, ])[5, ]",
        "if ($a) A = t(A); x = A[2, 3]",
        "if (nrow(A) > 5 & $a > 0) x = A[6, ] else if (ncol(A) == 2) x = 1 else x = A %*% A",
        "while (FALSE) x = A %*% A; for (i in seq(1, 0, 1)) x = A[9, ]",
        "for (i in 1:5) { if (i > 2) x = A[4, ]; A = rbind(A, A) }; x = A[9, ]",
        "s = 'a'; while ($a) s = 1; x = s * 2",
        "f(A[1, 1]); f(t(A[, 1]) %*% A[, 2]); f = function(Double x) {}",
        "A[, 1] = A[1, 1]; A[1:2, ] = A[2:3.9, ]",
        "B = A[A[, 1] > 0, ]; x = B[2, ]; x = A[, list(1, 2)] %*% t(A); A[A[, 1] > 0, 2] = A[, 1]",
        "A[, 'new'] = A[, 1]; x = A[, 3]",
    ] {
        assert_eq!(check(script), "", "{script}");
    }
}
