use insta::assert_snapshot;

use crate::{Sources, load_files};

fn check(script: &str) -> String {
    let mut sources = Sources::default();
    let errors = load_files(&[("test.dml", script)], &mut sources).unwrap_err();
    sources.render(&errors[0])
}

#[test]
fn shows_place_line_and_help() {
    assert_snapshot!(check("count = 4\nprint('é' + cuont)"), @"
    error: unknown variable `cuont`
     --> test.dml:2:13
      |
    2 | print('é' + cuont)
      |             ^^^^^
      |
      = help: did you mean `count`?
    ");
}

#[test]
fn shows_notes() {
    assert_snapshot!(check("f = function() {}\nf = function() {}"), @"
    error: the function `f` is defined twice
     --> test.dml:2:1
      |
    2 | f = function() {}
      | ^
      |
    note: also defined here
     --> test.dml:1:1
      |
    1 | f = function() {}
      | ^
    ");
}

#[test]
fn marks_the_end_of_the_file() {
    assert_snapshot!(check("x = 1 +\n\n"), @"
    error: expected an expression, found the end of the file
     --> test.dml:1:8
      |
    1 | x = 1 +
      |        ^
    ");
}

#[test]
fn cuts_a_long_line_but_keeps_the_column() {
    assert_snapshot!(check(&format!("x = {0}y + {0}1", "1 + ".repeat(1000))), @"
    error: unknown variable `y`
     --> test.dml:1:4005
      |
    1 | ...1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + y + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 ...
      |                                                                    ^
    ");
}

#[test]
fn control_characters_are_harmless() {
    assert_snapshot!(check("x = '\x1b[2J\u{9b}\u{202e}' + y"), @"
    error: unknown variable `y`
     --> test.dml:1:16
      |
    1 | x = '�[2J��' + y
      |                ^
    ");
}
