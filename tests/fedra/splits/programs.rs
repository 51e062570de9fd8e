//! Random programs, with loops and branches, print the same on split data as on pooled data. The tables try each op
//! on fresh operands; these try what one round leaves for the next: values that are kept, moved, reused and freed.
//!
//! All cells are small integers, so no order of summation may change a digit.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::cells::Cells;
use super::placement::{Placement, Sites, draw_split};
use super::seeds;
use crate::support::difference;

/// Rows and columns, each as the script spells it: `n`, `m` or `1`.
type Shape = [char; 2];

const VARIABLES: [(&str, Shape); 7] = [
    ("X", ['n', 'm']),
    ("Y", ['n', 'm']),
    ("v", ['n', '1']),
    ("u", ['n', '1']),
    ("r", ['1', 'm']),
    ("Q", ['m', 'm']),
    ("s", ['1', '1']),
];

/// Ways to make an `a` x `b` matrix. `{ak}` is any expression of that shape, and `{a}` a length, where `k` and `l`
/// are drawn anew each time.
const EXPRESSIONS: &[&str] = &[
    "({ab} + {ab})",
    "({ab} + {a1} + {1b})",
    "({11} - {ab})",
    "({ab} * {a1} %% 7)",
    "({1b} > {ab})",
    "({ab} * as.scalar(s) %% 5)",
    "max({ab}, {ab}, 1)",
    "ifelse({ab}, {ab}, {ab})",
    "t({ba})",
    "({ak} %*% {kb} %% 7)",
    "({ak} %*% {kl} %*% {lb} %% 7)",
    "(diag({a1}) %*% {ab} %% 7)",
    "({ab} - colSums({kb}) %% 7)",
    "({ab} - rowMaxs({ak}))",
    "({ab} + rowIndexMax({ak}))",
    "({ab} == min({kl}))",
    "(cumsum({ab}) %% 7)",
    "rev({ab})",
    "order(target={ab}, by=1)",
    "middle(rbind({ab}, {ab}))",
    "t(middle(t(cbind({ab}, {ab}))))",
    "matrix({ba}, rows={a}, cols={b})",
    "table(seq(1, {a}), 1 + abs({a1}) %% {b}, {a}, {b})",
    "(aggregate(target={kb}, groups=1 + abs({k1}) %% {a}, fn=\"sum\", ngroups={a}) %% 7)",
];

const CONSTANTS: &[&str] = &[
    "matrix(0, {a}, {b})",
    "matrix(sum(v), {a}, {b})",
    "round(rand(rows={a}, cols={b}, max=4, seed=1))",
    "matrix(seq(1, {a} * {b}), {a}, {b})",
];

/// `$` is an `a` x `b` variable, and `{}` some more statements.
const STATEMENTS: &[&str] = &[
    "$ = {ab} %% 11",
    "$ = {ab} %% 11",
    "$ = $ + {ab} %% 3",
    "$[, ceil({b} / 2)] = {a1} %% 11",
    "$[ceil({a} / 3), ] = {1b} %% 11",
    "print({ab})",
    "print(removeEmpty(target=$, margin=\"rows\", select={a1}))",
    "if (sum({kl}) > 0) { {} } else { {} }",
    "for (step in 1:3) { {} }",
];

const MIDDLE: &str = "middle = function(Matrix[Double] A) return (Matrix[Double] A) {
  A = A[ceil(nrow(A) / 4) + 1:ceil(nrow(A) / 4) + nrow(A) / 2, ]
}";

struct Author(ChaCha8Rng);

impl Author {
    fn statements(&mut self, count: usize, is_nested: bool) -> String {
        let statement = |_| {
            let (name, shape) = *VARIABLES.choose(&mut self.0).unwrap();
            let choices: Vec<_> = STATEMENTS.iter().filter(|form| !(is_nested && form.contains("{}"))).collect();
            let form = choices.choose(&mut self.0).unwrap().replace('$', name);
            self.fill(&form, shape, 2) + "\n"
        };
        (0..count).map(statement).collect()
    }

    fn expression(&mut self, shape @ [a, b]: Shape, most_depth: usize) -> String {
        let depth = self.0.random_range(most_depth / 2..=most_depth);
        let named = |wanted: Shape| VARIABLES.iter().filter(move |(_, own)| *own == wanted).map(|(name, _)| name);
        let mut forms: Vec<String> = named(shape).map(|name| name.to_string()).collect();
        forms.extend(named([b, a]).map(|name| format!("t({name})")));
        if depth > 0 || forms.is_empty() || self.0.random_bool(0.15) {
            forms = if depth > 0 { EXPRESSIONS } else { CONSTANTS }.iter().map(|form| form.to_string()).collect();
        }
        let form = forms.choose(&mut self.0).unwrap();
        self.fill(form, shape, depth.saturating_sub(1))
    }

    fn fill(&mut self, form: &str, [a, b]: Shape, depth: usize) -> String {
        let [k, l] = [(); 2].map(|()| *['n', 'm', '1'].choose(&mut self.0).unwrap());
        let length = |letter: u8| b"abkl".iter().position(|&own| own == letter).map_or('1', |at| [a, b, k, l][at]);
        let mut pieces = form.split('{');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            text += &match piece.as_bytes() {
                [b' ', ..] => format!("{{{piece}"),
                [b'}', ..] => self.statements(3, true) + &piece[1..],
                [only, b'}', ..] => format!("{}{}", length(*only), &piece[2..]),
                _ => self.expression([0, 1].map(|at| length(piece.as_bytes()[at])), depth) + &piece[3..],
            };
        }
        text
    }
}

#[test]
fn random_programs_print_the_pooled_answer() {
    let mut sites = Sites::start();
    // A program is cheap, so there are three for each trial of a table.
    for seed in 3 * seeds().start..3 * seeds().end {
        let mut author = Author(ChaCha8Rng::seed_from_u64(seed));
        let body = author.statements(20, false) + &VARIABLES.map(|(name, _)| format!("print({name})\n")).concat();

        let rng = &mut author.0;
        let (n, m) = (rng.random_range(1..=9), rng.random_range(1..=4));
        let (common, mut scripts) = (draw_split(rng, n), [(); 2].map(|()| format!("{MIDDLE}\nn = {n}; m = {m}\n")));
        for (name, shape) in VARIABLES {
            let [rows, cols] = shape.map(|length| {
                if length == 'n' {
                    n
                } else if length == 'm' {
                    m
                } else {
                    1
                }
            });
            let density = *[1.0, 0.5, 0.1].choose(rng).unwrap();
            let cells = Cells::new(rows, cols, |_, _| {
                f64::from(rng.random_range(-4..=6) * i32::from(rng.random_bool(density)))
            });
            let placement = match (rng.random_bool(0.6), shape) {
                (true, ['n', _]) => Placement::Rows(common.clone()),
                (true, _) => Placement::Local,
                (false, _) => Placement::draw(rng, rows, cols),
            };
            for (script, placement) in scripts.iter_mut().zip([Placement::Local, placement]) {
                *script += &format!("{name} = {}\n", sites.place(&cells, &placement));
            }
        }

        let [pooled, split] = scripts.map(|opening| opening + &body);
        let planner = ["cost", "federated", "local"][seed as usize % 3];
        let (wanted, found) =
            (sites.scratch.run(&pooled, &[]), sites.scratch.run(&split, &["--insecure", "--planner", planner]));
        assert_eq!(found.status, Some(0), "seed {seed}: {}\n{split}", found.stderr);
        assert_eq!(difference(wanted.printed(), &found.stdout, 0.0), None, "seed {seed}:\n{split}");
    }
}
