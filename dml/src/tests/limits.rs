//! Hostile and huge scripts. A pass that turned quadratic would make these tests take hours.

use std::thread;

use super::Random;
use crate::loader::Script;
use crate::{Sources, check_script};

/// Runs every pass on a 2 MB stack, and returns the rendered errors.
fn check(script: &str) -> Vec<String> {
    let run = || {
        let mut sources = Sources::default();
        let errors = check_script(Script::InMemory(&[("test.dml", script)]), &mut sources);
        errors.iter().map(|error| sources.render(error)).collect()
    };
    thread::scope(|scope| thread::Builder::new().stack_size(2 << 20).spawn_scoped(scope, run).unwrap().join().unwrap())
}

/// The start, the opener, the core and the closer of each way to nest.
const NESTS: &[[&str; 4]] = &[
    ["y = ", "(", "x", ")"],
    ["y = ", "-", "x", ""],
    ["y = ", "x^", "x", ""],
    ["y = ", "", "x", "[1]"],
    ["y = ", "(x[1:", "1", "])"],
    ["y = ", "(abs(", "x", "))"],
    ["y = ", "ifdef($a, ", "x", ")"],
    ["y = ", "[", "x", "]"],
    ["y = ", "x + (", "x", ")"],
    ["y = ", "(", "x", " + x)"],
    ["", "if (x) ", "y = x", ""],
    ["", "if (x) {} else {", "y = x", "}"],
    ["", "while (x) {", "y = x", "}"],
    ["", "for (i in 1:2) {", "y = x", "}"],
];

fn nest([start, open, core, close]: [&str; 4], depth: usize) -> String {
    format!("x = $x; {start}{}{core}{}", open.repeat(depth), close.repeat(depth))
}

fn numbered(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

#[test]
fn nesting_within_the_limit_works() {
    for &parts in NESTS {
        assert_eq!(check(&nest(parts, 198)), [""; 0], "{parts:?}");
    }
}

#[test]
fn deeper_nesting_gets_one_error() {
    // In the last, each level of parentheses holds many levels of the tree.
    let scripts = NESTS.iter().map(|&parts| nest(parts, 100_000));
    for script in scripts.chain([nest(["y = ", "(", "x", "[1][1]^2 * 3 + 4)"], 100)]) {
        let errors = check(&script);
        assert!(matches!(&errors[..], [error] if error.contains("nested deeper")), "{script:.40}: {errors:?}");
    }
}

#[test]
fn width_has_no_limit() {
    let assignments = |count| numbered(count, |n| format!("v{n} = $x\n"));
    let sum = |count| format!("y = 0{}", numbered(count, |n| format!(" + v{n}")));
    for script in [
        assignments(100_000) + &sum(100_000),
        assignments(20_000) + &numbered(20_000, |n| format!("while (v{n}) if ($x) v{n} = 0\n")) + &sum(20_000),
        assignments(20_000) + &numbered(20_000, |n| format!("if ($x) y = v{n} else ")) + "{}",
        assignments(500) + &"while ($x) {".repeat(190) + &sum(500) + &"}".repeat(190),
        numbered(20_000, |n| format!("f{n} = function() {{ f{}() }}\n", (n + 1) % 20_000)),
        format!(
            "x = '{0}' /*{0}*/ #{0}\ny = 0.{1}{2}",
            "é\\n".repeat(200_000),
            "1".repeat(200_000),
            " ".repeat(200_000)
        ),
    ] {
        assert_eq!(check(&script), [""; 0], "{script:.40}");
    }
}

#[test]
fn errors_are_capped() {
    assert_eq!(check(&"x = )\n".repeat(10_000)).len(), 20);
    assert_eq!(check(&numbered(10_000, |n| format!("v{n} = w{n}\n"))).len(), 20);
    for long in ["a", "1", "1a", "%a", "$a", "“"] {
        assert!(!check(&long.repeat(300_000)).is_empty(), "{long}");
    }
}

#[test]
fn mutated_scripts_load_or_get_placed_errors() {
    const SCRIPT: &str = "f = function ( Matrix [ Double ] X , Int k = 2 ) return ( Double s , Int k ) { \n \
        s = 0 ; parfor ( i in seq ( 1 , k , 1 ) , check = 0 ) s += sum ( X [ i , ] ) ^ - 2 } \n \
        A = matrix ( '1 2' , rows = 1 , cols = 2 ) \n [ a , b ] = f ( A %*% t ( A ) , k = ifdef ( $k , 1 ) ) \n \
        while ( ! exists ( c ) & a < 1e3 ) { if ( b ) c <- [ a ] else if ( pi ) A [ 1 , 1 : b + 1 ] += 1 else { } }";
    let original: Vec<_> = SCRIPT.split(' ').collect();
    let wide = format!("'{}'", "界\té😀".repeat(30));
    let strays =
        ["\"", "/*", "#", "“", "é", "\0", "\t", "\r", "::", "0", "99999999999", "elif", "break", &wide, "\u{301}", ""];
    let pool = [&original[..], &strays].concat();
    let mut random = Random::default();
    assert_eq!(check(SCRIPT), [""; 0]);
    for _ in 0..3000 {
        let mut words = original.clone();
        for _ in 0..=random.below(3) {
            let start = random.below(words.len());
            words.splice(start..(start + random.below(3)).min(words.len()), [pool[random.below(pool.len())]]);
        }
        let script = words.join([" ", " ", "\n", ""][random.below(4)]);
        assert!(check(&script).iter().all(|error| error.contains("--> test.dml:")), "{script}");
    }
}
