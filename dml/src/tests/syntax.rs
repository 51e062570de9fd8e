use insta::assert_snapshot;

use super::printer::print;
use crate::{Operator, Program};

fn check(script: &str) -> String {
    super::loaded(script, |program| print(program, false))
}

/// For scripts that must not affect each other.
fn check_each(scripts: &[&str]) -> String {
    scripts.iter().map(|script| check(script)).collect::<Vec<_>>().join("\n")
}

#[test]
fn precedence() {
    assert_snapshot!(check("
        x = -2^2; x = 2^-1; x = 2^3^4
        x = 1 * 2 %*% -3 %*% 4; x = 2 * 7 %% 4 %/% 3
        x = 1 - 2 + 3 * 4 / 5 - (6 - 7)
        x = !1 == 2 & 3 < 4 | !!TRUE && FALSE || 5"), @"
    x = Minus((2 ^ 2))
    x = (2 ^ Minus(1))
    x = (2 ^ (3 ^ 4))
    x = (1 * (2 %*% Minus(3) %*% 4))
    x = (2 * (7 %% 4 %/% 3))
    x = (1 - 2 + (3 * 4 / 5) - (6 - 7))
    x = ((Not((1 == 2)) & (3 < 4)) | (Not(Not(true)) & false) | 5)
    ");
}

#[test]
fn literals() {
    assert_snapshot!(check(r##"x = [007, 3., .25, 1e3, 2.5E-2, pi, Inf, NaN, $1, ifdef($k, -1)]
        x = ['it\'s', "a\\b\t\d", "# /* kept */"] /* # */ # /*"##), @r##"
    x = [7, 3.0, 0.25, 1000.0, 0.025, 3.141592653589793, inf, NaN, $1, ($k or Minus(1))]
    x = ["it's", "a\\b\t\\d", "# /* kept */"]
    "##);
}

#[test]
fn line_breaks_are_white_space() {
    assert_snapshot!(check("a <- 1;; b = a\n - 1 c = b\n[d, e] = remove(c, 1)\nf = d\n[a, b] + t(e)[1:2][, 3]"), @"
    a = 1
    b = (a - 1)
    c = b
    [d, e] = remove(c, 1)
    f = (d[a,b] + t(e)[1:2,][,3])
    ");
}

#[test]
fn control_flow() {
    assert_snapshot!(check("
        if (1) if (2) a = 1; else a = 2
        if (1) {} else if (2) {}; else { while (0) a = 3 }
        for (i in a - 1:a + 1) {}
        parfor (i in seq(incr=2, 1, 9), check=0, mode=LOCAL) {}"), @"
    if 1 {if 2 {a = 1} else {a = 2}} else {}
    if 1 {} else if 2 {} else {while 0 {a = 3}}
    for i in (a - 1):(a + 1) {}
    for i in 1:9 by 2 {}
    ");
}

#[test]
fn accumulation_evaluates_an_index_once() {
    assert_snapshot!(check("X = 1; X += 2 - 3; i = 1; X[i, 1:time()] += 4"), @"
    X = 1
    X = (X + (2 - 3))
    i = 1
    (last column) = time()
    X[i,1:(last column)] = (X[i,1:(last column)] + 4)
    ");
}

#[test]
fn each_error_is_reported_once() {
    assert_snapshot!(check("a = (1 + ) * 2
        X = matrix(1 2,
            rows = 2,
            cols = 3)
        b = sum(X
        if (a = 1) {
            c = * 2
        } else {
            d = 1 ? 2
        }
        while (a +)
            a = 1
        f = function(x)
            return (Double y)
        { y = ] }
        ok = 1
        if (ok) { e = 1"), @"
    1 `)`: expected an expression, found `)`
    2 `2`: expected `,` or `)`, found `2`
    5 `X`: expected `,` or `)`, found `if`
    6 `=`: expected `)`, found `=` [`=` assigns; write `==` to compare]
    7 `*`: expected an expression, found `*`
    9 `?`: DML has no `?` operator [write `ifelse(test, yes, no)`]
    11 `)`: expected an expression, found `)`
    13 `x`: a parameter or result needs a type and a name [write, for example, `Double x` or `Matrix[Double] X`]
    15 `]`: expected an expression, found `]`
    17 `{`: this `{` is never closed
    ");
}

#[test]
fn habits_of_other_languages() {
    assert_snapshot!(check_each(&[
        "while (1) { break }",
        "f = function() { return(1) }",
        "x = X[-1]",
        "x = X[2:, :]",
        "x = 1:10",
        "x = 1 %in% 2",
        "x = 2 ** 3",
        "x -= 1",
        "x = 1L",
        "x = l$a",
        "if (1) {} elif (2) {} else {}",
        "if (a and b) {}",
        "if (x<-1) {}",
        "for (x in X) {}",
        "x",
    ]), @r#"
    1 `break`: DML has no `break` statement [put the test into the condition of a `while` loop]
    1 `return`: DML has no `return` statement [name the results in the header, as in `function(Double x) return (Double y)`, and assign them]
    1 `-1`: an index cannot be negative [the last row is `X[nrow(X), ]`, and all but the first are `X[2:nrow(X), ]`]
    1 `,`: a range needs both ends [write `X[2:nrow(X), ]`; an empty place, as in `X[, 1]`, takes the whole axis]
    1 `:`: expected a statement, found `:` [`a:b` works only in an index or a `for` loop; write `seq(a, b)` for a column]
    1 `%in%`: DML has no `%in%` operator [write `contains(target=X, pattern=value)`]
    1 `**`: DML has no `**` operator [write `^` for a power]
    1 `-=`: DML has no `-=` operator [write `x = x - y`]
    1 `1L`: malformed number [numbers look like `12`, `0.5` or `1e-3`]
    1 `$a`: expected a statement, found `$a` [write `l["key"]` for an entry of a list]
    1 `elif`: DML has no `elif` [write `else if`]
    1 `and`: expected `)`, found `and` [write `&`]
    1 `<-`: expected `)`, found `<-` [`<-` assigns; write `< -` with a space to compare with a negative number]
    1 `X`: a `for` loop runs over `from:to` or `seq(from, to, step)` [to visit the rows of `X`, write `for (i in 1:nrow(X))`]
    1 `x`: expected `=` or `(` after `x` [a statement assigns a value or calls a function; `print(x)` shows a value]
    "#);
}

#[test]
fn pasted_characters_and_unclosed_tokens() {
    assert_snapshot!(check_each(&[
        "print(“it's”)\nprint('b')",
        "x =\u{a0}1",
        "x = 2 − 1",
        "print(\"a)",
        "print(\"a)\nprint(\"b\")",
        "x = 1 /* a",
    ]), @r#"
    1 `“it's”`: curly quote `“` where DML needs a straight one [write `"` or `'`]
    1 ` `: non-breaking space (U+00A0) [replace it with a plain space]
    1 `−`: typographic dash `−` (U+2212) [write `-`]
    1 `"a)`: this string is never closed [end it with the quote that it starts with]
    1 `"a)
    print("`: this string runs on into later lines [is its closing quote missing?]
    1 `/* a`: this comment is never closed [end it with `*/`]
    "#);
}

#[test]
fn types() {
    let script = "f = function(int a, Scalar[Double] b, matrix[double] c, Frame[Unknown] d, List e, Unknown f) {}";
    let kinds = |program: &Program| program.functions[0].parameters.iter().map(|it| format!("{} ", it.kind)).collect();
    assert_eq!(super::loaded(script, kinds), "Integer Double Matrix Frame List Unknown ");
}

#[test]
fn bad_declarations() {
    assert_snapshot!(check("pi = 3; for (Inf in 1:2) {}
        x = 9223372036854775808
        f = function(Float a) {}
        g = function(Int a, Int a) {}
        if (1) { h = function() {} }
        source('a.dml')"), @"
    1 `pi`: `pi` is a constant and cannot be assigned [choose another name]
    1 `Inf`: `Inf` is a constant and cannot be assigned [choose another name]
    2 `9223372036854775808`: this integer does not fit in 64 bits [add `.0` to make it a double]
    3 `Float`: unknown type `Float` [the types are Double, Integer, Boolean, String, Matrix[Double], Frame[Unknown], List[Unknown] and Unknown]
    4 `a`: the parameter `a` is declared twice
    5 `h`: a function can be defined only at the top level of a file
    6 `source('a.dml')`: `source` needs a namespace [add `as name`, and call the file's functions as `name::f(...)`]
    ");
}

#[test]
fn operators_are_found_by_symbol() {
    assert_eq!(Operator::from_symbol("%*%"), Some(Operator::MatrixProduct));
    assert_eq!(["", "=", "+ ", "+-"].map(Operator::from_symbol), [None; 4]);
}
