//! Marks where each variable dies, so that the interpreter can free its value there.
//!
//! A variable is live where some path reads it before assigning it. The walk goes backwards with one set of live
//! slots and a log of its changes, so a branch or loop costs what it touches, however many variables there are.
//!
//! Loops need no fixed point. A first walk, in which no loop repeats, finds what each loop reads before assigning it.
//! Exactly that is carried from one pass of the loop to the next, so a second walk has all it needs to mark.

use std::collections::HashMap;
use std::mem;

use crate::ast::{Block, Body, Expr, Program, Slot, Statement, StatementKind};

/// How many slots the branches and loops of a program may list. An `if` chain of n branches that each read a variable
/// of their own needs n² of them. When the budget runs out, marking stops, and values merely live longer.
const BUDGET: usize = 1 << 23;

pub fn annotate(program: &mut Program) {
    let mut budget = BUDGET;
    annotate_body(&mut program.main, &[], &[], &mut budget);
    for function in &mut program.functions {
        let parameters: Vec<_> = function.parameters.iter().map(|parameter| parameter.slot).collect();
        let results: Vec<_> = function.results.iter().map(|result| result.slot).collect();
        annotate_body(&mut function.body, &parameters, &results, &mut budget);
    }
}

fn annotate_body(body: &mut Body, parameters: &[Slot], results: &[Slot], budget: &mut usize) -> Option<()> {
    let mut carried = Vec::new();
    for is_marking in [false, true] {
        let live = LiveSet { is_live: vec![false; body.variables.len()], flips: Vec::new() };
        let mut walk = Walk { live, is_marking, carried: &mut carried, loops_seen: 0, budget };
        walk.live.insert(results);
        walk.block(&mut body.block)?;
        walk.mark(&mut body.block.dead_on_entry, || walk.live.dead_among(parameters));
    }
    Some(())
}

struct LiveSet {
    is_live: Vec<bool>,
    /// Each slot whose state changed, in order.
    flips: Vec<Slot>,
}

/// How the live set before some code differs from the one after it. Both lists are sorted.
struct LiveSetChange {
    read: Vec<Slot>,
    overwritten: Vec<Slot>,
}

impl LiveSet {
    fn insert(&mut self, slots: &[Slot]) {
        self.set(slots, true);
    }

    fn remove(&mut self, slots: &[Slot]) {
        self.set(slots, false);
    }

    fn set(&mut self, slots: &[Slot], is_live: bool) {
        for &slot in slots {
            if mem::replace(&mut self.is_live[slot], is_live) != is_live {
                self.flips.push(slot);
            }
        }
    }

    fn dead_among(&self, slots: &[Slot]) -> Vec<Slot> {
        sorted(slots.iter().copied().filter(|&slot| !self.is_live[slot]).collect())
    }

    /// Undoes all but the first `kept` flips, and returns their net change.
    fn rewind(&mut self, kept: usize) -> LiveSetChange {
        let mut flips = self.flips.split_off(kept);
        flips.sort_unstable();
        let changed = flips.chunk_by(Slot::eq).filter(|run| run.len() % 2 == 1).map(|run| run[0]);
        let (read, overwritten): (Vec<_>, Vec<_>) = changed.partition(|&slot| self.is_live[slot]);
        for &slot in read.iter().chain(&overwritten) {
            self.is_live[slot] ^= true;
        }
        LiveSetChange { read, overwritten }
    }
}

/// A backward walk over a body. Each method turns the live set after some code into the one before it, or gives `None`
/// when over budget.
struct Walk<'a> {
    live: LiveSet,
    /// Whether this is the second walk, which writes the marks.
    is_marking: bool,
    /// For each loop in the order met, what its body reads before assigning it, beyond what is live anyway.
    carried: &'a mut Vec<Vec<Slot>>,
    loops_seen: usize,
    budget: &'a mut usize,
}

impl Walk<'_> {
    fn mark(&self, place: &mut Vec<Slot>, dead: impl FnOnce() -> Vec<Slot>) {
        if self.is_marking {
            *place = dead();
        }
    }

    fn spend(&mut self, slots: usize) -> Option<()> {
        *self.budget = self.budget.checked_sub(slots)?;
        Some(())
    }

    fn block(&mut self, block: &mut Block) -> Option<()> {
        for Statement { kind, dead_after, last_read, .. } in block.statements.iter_mut().rev() {
            match kind {
                StatementKind::Assign { target, value } => {
                    self.simple_statement(&[*target], reads([&*value]), dead_after, last_read)
                }
                StatementKind::AssignIndex { target, index, value } => {
                    let mut reads = reads(index.bounds().chain([&*value]));
                    reads.push(*target);
                    self.simple_statement(&[], reads, dead_after, last_read);
                }
                StatementKind::Call { targets, call, .. } => {
                    let reads = reads(call.arguments.iter().map(|argument| &argument.value));
                    self.simple_statement(targets, reads, dead_after, last_read);
                }
                StatementKind::If { branches, otherwise } => self.if_chain(branches, otherwise)?,
                StatementKind::While { condition, body } => {
                    self.loop_statement(&[], &reads([&*condition]), &[], body, dead_after)?;
                }
                StatementKind::For { variable, from, to, step, body } => {
                    let bounds = reads([&*from, &*to].into_iter().chain(&*step));
                    self.loop_statement(&bounds, &[], &[*variable], body, dead_after)?;
                }
            }
        }
        Some(())
    }

    fn simple_statement(
        &mut self,
        targets: &[Slot],
        mut reads: Vec<Slot>,
        dead_after: &mut Vec<Slot>,
        last_read: &mut Vec<Slot>,
    ) {
        self.mark(dead_after, || self.live.dead_among(&[targets, &reads].concat()));
        self.live.remove(targets);
        self.mark(last_read, || {
            reads.sort_unstable();
            reads.iter().copied().filter(|&slot| !self.live.is_live[slot]).collect()
        });
        self.live.insert(&reads);
    }

    /// Walks a block that may or may not run, and leaves the live set as it was.
    fn change(&mut self, block: &mut Block) -> Option<LiveSetChange> {
        let before = self.live.flips.len();
        self.block(block)?;
        let change = self.live.rewind(before);
        self.spend(change.read.len() + change.overwritten.len())?;
        Some(change)
    }

    /// Walks an `if` chain. On entry to a branch, each variable dies that is live before the chain and that this branch
    /// does not need.
    fn if_chain(&mut self, branches: &mut [(Expr, Block)], otherwise: &mut Block) -> Option<()> {
        let mut read = reads(branches.iter().map(|(condition, _)| condition));
        let mut arms = Vec::with_capacity(branches.len() + 1);
        let mut overwrites = HashMap::<Slot, usize>::new();
        for block in branches.iter_mut().map(|(_, block)| block).chain([otherwise]) {
            let change = self.change(block)?;
            read.extend(&change.read);
            for &slot in &change.overwritten {
                *overwrites.entry(slot).or_default() += 1;
            }
            arms.push((block, change));
        }
        let last_read_here = self.live.dead_among(&read);
        overwrites.retain(|_, count| *count == arms.len());
        self.live.remove(&overwrites.into_keys().collect::<Vec<_>>());
        self.live.insert(&read);
        if self.is_marking {
            self.spend(arms.len().saturating_mul(last_read_here.len()))?;
            for (block, change) in arms {
                let unread = last_read_here.iter().filter(|slot| change.read.binary_search(slot).is_err());
                let stale = change.overwritten.iter().filter(|&&slot| self.live.is_live[slot]);
                block.dead_on_entry = sorted(unread.chain(stale).copied().collect());
            }
        }
        Some(())
    }

    /// Walks a loop that reads `bounds` once, then reads `condition` and assigns `counter` before each pass.
    fn loop_statement(
        &mut self,
        bounds: &[Slot],
        condition: &[Slot],
        counter: &[Slot],
        body: &mut Block,
        dead_after: &mut Vec<Slot>,
    ) -> Option<()> {
        let number = self.loops_seen;
        self.loops_seen += 1;
        if !self.is_marking {
            self.carried.push(Vec::new());
        }
        let every_pass = [condition, &self.carried[number]].concat();
        self.mark(dead_after, || self.live.dead_among(&[bounds, &every_pass].concat()));
        self.live.insert(&every_pass);

        let LiveSetChange { mut read, overwritten } = self.change(body)?;
        self.mark(&mut body.dead_on_entry, || {
            let mut unread = self.live.dead_among(&[bounds, counter].concat());
            unread.retain(|slot| read.binary_search(slot).is_err());
            sorted([unread, overwritten].concat())
        });
        read.retain(|slot| !counter.contains(slot));
        self.live.insert(&read);
        self.live.insert(bounds);
        self.carried[number] = read;
        Some(())
    }
}

fn reads<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> Vec<Slot> {
    let mut reads = Vec::new();
    for expression in expressions {
        expression.collect_reads(&mut reads);
    }
    reads
}

fn sorted(mut slots: Vec<Slot>) -> Vec<Slot> {
    slots.sort_unstable();
    slots.dedup();
    slots
}
