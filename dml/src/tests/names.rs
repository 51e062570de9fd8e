use insta::assert_snapshot;

use super::printer::print;
use crate::{Builtin, Sources, load_files};

const GROW: &str = "grow = function(Double x, Double by, Double shift = 0) return (Double y) { y = x }";

fn check(script: &str) -> String {
    super::loaded(script, |program| print(program, false))
}

#[test]
fn arguments_find_their_parameters() {
    assert_snapshot!(check(&format!("grow(1, 2); grow(by=1, 2, 3); eval('f', name=1)\n{GROW}")), @r#"
    grow(x=1, by=2)
    grow(by=1, x=2, shift=3)
    eval("f", ...name=1)
    grow:
    y = x
    "#);
}

#[test]
fn a_script_function_hides_a_builtin() {
    assert_snapshot!(check("t = t(1, 2); x = exists(3)
        t = function(Int a, Int b) return (Int a) {}
        exists = function(Int n) return (Int n) {}"), @"
    t = t(a=1, b=2)
    x = exists(n=3)
    t:

    exists:
    ");
}

#[test]
fn exists_needs_no_value() {
    assert_snapshot!(check("a = exists(b) | exists('a') | exists(c) | exists('d'); b = 1"), @"
    a = (exists(b) | exists(a) | exists(never) | exists(never))
    b = 1
    ");
}

#[test]
fn any_path_may_assign() {
    assert_snapshot!(check("if (1) a = 1; for (i in 1:2) { if (i > 1) print(b); while (0) b = a }; print(i)"), @"
    if 1 {a = 1} else {}
    for i in 1:2 {if (i > 1) {print(b)} else {}; while 0 {b = a}}
    print(i)
    ");
}

#[test]
fn unknown_variables() {
    assert_snapshot!(check("count = 4; a = cuont + cuont
        if (1) b = 1 else print(b)
        Z[1, 1] = NA + true + sum
        f = function(Int n = count, Int m = n + k, Int k = 1) return (Int total) { totl = a }"), @"
    1 `cuont`: unknown variable `cuont` [did you mean `count`?]
    2 `b`: `b` is read before it is assigned [no path to this point gives it a value]
    3 `Z`: unknown variable `Z`
    3 `NA`: unknown variable `NA` [a missing value is `NaN`, and `is.na` tests for it]
    3 `true`: unknown variable `true` [write `TRUE`]
    3 `sum`: unknown variable `sum` [`sum` is a function: call it as `sum(...)`]
    4 `count`: a default value cannot use the variable `count` [it can use the parameters before its own]
    4 `k`: a default value cannot use the variable `k` [it can use the parameters before its own]
    4 `total`: `f` never assigns its result `total` [did you mean `totl`?]
    4 `a`: unknown variable `a` [a function cannot see the variables of the main script: pass `a` as an argument]
    ");
}

#[test]
fn bad_calls() {
    assert_snapshot!(check(&format!("{GROW}
        x = colSum(c(1, 2)) + x(1) + geo::area(1)
        grow(1, 2, 3, 4); grow(1); grow(1, 2, shfit=3); grow(1, 2, x=3)
        [a, b] = grow(1, 2)
        y = print(1) + exists(1) + ifdef(1, 2)")), @r#"
    2 `colSum`: unknown function `colSum` [did you mean `colSums`?]
    2 `c`: unknown function `c` [write `matrix("1 2 3", rows=3, cols=1)` for a column, or `list(1, 2, 3)` for a list]
    2 `x`: unknown function `x` [`x` is a variable: index it as `x[i, j]`]
    2 `geo::area`: unknown namespace `geo` [`source("file.dml") as geo` names a file of functions]
    3 `4`: `grow` takes at most 3 arguments, but the call has 4 [its signature is `grow(x, by, shift?)`]
    3 `grow(1)`: `grow` needs the argument `by` [its signature is `grow(x, by, shift?)`]
    3 `3`: `grow` has no parameter `shfit` [did you mean `shift`?]
    3 `3`: `grow` gets the argument `x` twice [its signature is `grow(x, by, shift?)`]
    4 `grow(1, 2)`: `grow` has 1 result, but there are 2 targets [remove the extra targets]
    5 `print(1)`: `print` has no result [call it as a statement of its own]
    5 `exists(1)`: `exists` takes the name of one variable, and gives a value [write `if (exists(x))` or `if (exists("x"))`]
    5 `ifdef(1, 2)`: `ifdef` takes a command-line argument and its default, and gives a value [write `k = ifdef($k, 10)`]
    "#);
    assert_snapshot!(check("f = function() {}\nf = function() {}"), @"2 `f`: the function `f` is defined twice");
}

#[test]
fn eval_binds_like_a_call() {
    let program = load_files(&[("test.dml", GROW)], &mut Sources::default()).unwrap();
    let grow = &program.functions[0];
    assert_eq!(grow.bind(&[Some("by"), None]).unwrap(), [1, 0]);
    assert_eq!(grow.bind(&[None]).unwrap_err().message, "`grow` needs the argument `by`");
}

#[test]
fn each_name_in_the_table_finds_its_builtin() {
    for builtin in Builtin::all() {
        assert!(builtin.names().iter().all(|name| Builtin::named(name) == Some(builtin)), "{builtin:?}");
    }
}
