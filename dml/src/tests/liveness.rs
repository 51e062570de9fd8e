use insta::assert_snapshot;

use super::Random;
use super::printer::print;
use crate::ast::{Block, Expr, Slot, StatementKind};
use crate::{Sources, load_files};

fn check(script: &str) -> String {
    super::loaded(script, |program| print(program, true))
}

#[test]
fn straight_code() {
    assert_snapshot!(check("a = 1; unused = a; a = a + 1; X = a; X[1] = 2; print(exists(a))"), @"
    a = 1
    unused = a †unused
    a = (a + 1)
    X = a †a
    X[1,] = 2 †X
    print(exists(a))
    ");
}

#[test]
fn a_branch_drops_what_only_others_read() {
    assert_snapshot!(check("a = 1; b = 2; c = 3; d = 4; if (c) print(a) else if (b) d = 5; print(d)"), @"
    a = 1
    b = 2
    c = 3
    d = 4
    if c {†b †c; print(a) †a} else if b {†a †b †c †d; d = 5} else {†a †b †c}
    print(d) †d
    ");
    assert_snapshot!(check("a = 1; if (1) a = 2 else a = 3; print(a)"), @"
    a = 1 †a
    if 1 {a = 2} else {a = 3}
    print(a) †a
    ");
}

#[test]
fn a_loop_keeps_what_the_next_pass_reads() {
    assert_snapshot!(check("X = 1; w = 2; go = 3; while (go) { g = X * w; w = w - g; go = w }; print(w)"), @"
    X = 1
    w = 2
    go = 3
    while go {†go; g = (X * w); w = (w - g) †g; go = w} †X †go
    print(w) †w
    ");
    assert_snapshot!(check("n = 1; for (i in 1:n) { if (i > 1) print(last); last = i }; for (j in 1:2) {}"), @"
    n = 1
    for i in 1:n {†n; if (i > 1) {print(last) †last} else {†last}; last = i †i} †n †last
    for j in 1:2 {†j}
    ");
}

#[test]
fn an_inner_loop_keeps_what_the_outer_reads() {
    assert_snapshot!(check("a = 1; while (1) { b = a; for (i in 1:2) { c = b; a = c } }"), @"
    a = 1
    while 1 {b = a; for i in 1:2 {†a †i; c = b; a = c †c} †b} †a
    ");
}

#[test]
fn results_outlive_the_body() {
    assert_snapshot!(check("f = function(Int a, Int unused, Int kept) return (Int b, Int kept) { b = a }"), @"
    f:
    †unused
    b = a †a
    ");
}

#[test]
fn a_value_is_handed_over_where_it_is_read_for_the_last_time() {
    let script = "l = list(); a = 1; b = 2; l = append(l, a); b = b + b; a = a + b; l[1] = l; print(a); print(l)";
    let main = load_files(&[("test.dml", script)], &mut Sources::default()).unwrap().main;
    let names = |slots: &[Slot]| slots.iter().map(|&slot| main.variables[slot].as_str()).collect::<String>();
    let handed_over: Vec<_> = main.block.statements.iter().map(|statement| names(&statement.last_read)).collect();
    assert_eq!(handed_over, ["", "", "", "l", "bb", "ab", "", "a", "l"]);
}

#[test]
fn random_runs_read_nothing_dropped_and_leave_nothing_behind() {
    let mut random = Random::default();
    for _ in 0..500 {
        let script = format!("a = 0; b = 0; c = 0; d = 0; {}", random_block(&mut random, 3));
        let program = load_files(&[("test.dml", &script)], &mut Sources::default()).unwrap();
        for _ in 0..10 {
            let mut run = Run { script: &script, holds: [false; 4], random: &mut random };
            run.block(&program.main.block);
            assert_eq!(run.holds, [false; 4], "{script}");
        }
    }
}

fn random_block(random: &mut Random, depth: usize) -> String {
    let statement = |_| {
        let [x, y] = [(); 2].map(|()| ["a", "b", "c", "d"][random.below(4)]);
        let choice = random.below(if depth == 0 { 3 } else { 6 });
        let mut body = || random_block(random, depth - 1);
        match choice {
            0 => format!("{x} = 0;"),
            1 => format!("{x} = {y};"),
            2 => format!("{x}[1] = {y};"),
            3 => format!("while ({x}) {{ {} }}", body()),
            4 => format!("for ({x} in 1:{y}) {{ {} }}", body()),
            _ => format!("if ({x}) {{ {} }} else if ({y}) {{ {} }} else {{ {} }}", body(), body(), body()),
        }
    };
    (0..2).map(statement).collect()
}

/// Takes a random path, and tracks only which variables hold a value.
struct Run<'a> {
    script: &'a str,
    holds: [bool; 4],
    random: &'a mut Random,
}

impl Run<'_> {
    fn drop(&mut self, slots: &[Slot]) {
        for &slot in slots.iter() {
            self.holds[slot] = false;
        }
    }

    /// Returns the toss of a coin.
    fn evaluate(&mut self, expression: &Expr) -> bool {
        let mut reads = Vec::new();
        expression.collect_reads(&mut reads);
        assert!(reads.iter().all(|&slot| self.holds[slot]), "{}", self.script);
        self.random.below(2) == 0
    }

    fn block(&mut self, block: &Block) {
        self.drop(&block.dead_on_entry);
        for statement in &block.statements {
            match &statement.kind {
                StatementKind::Assign { target, value } => {
                    self.evaluate(value);
                    self.drop(&statement.last_read);
                    self.holds[*target] = true;
                }
                StatementKind::AssignIndex { target, value, .. } => {
                    self.evaluate(value);
                    assert!(self.holds[*target], "{}", self.script);
                }
                StatementKind::If { branches, otherwise } => {
                    let taken = branches.iter().find(|(condition, _)| self.evaluate(condition));
                    self.block(taken.map_or(otherwise, |(_, block)| block));
                }
                StatementKind::While { condition, body } => {
                    while self.evaluate(condition) {
                        self.block(body);
                    }
                }
                StatementKind::For { variable, to, body, .. } => {
                    self.evaluate(to);
                    for _ in 0..self.random.below(3) {
                        self.holds[*variable] = true;
                        self.block(body);
                    }
                }
                StatementKind::Call { .. } => unreachable!("the scripts have no calls"),
            }
            self.drop(&statement.dead_after);
        }
    }
}
