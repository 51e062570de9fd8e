//! Look-ups in the table of built-in functions.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::binding::FormalParameter;
use crate::builtins::{Builtin, Class, Line, TABLE};

/// A line of the table, taken apart.
struct Entry {
    names: Vec<&'static str>,
    parameters: Vec<FormalParameter<'static>>,
    is_variadic: bool,
}

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| TABLE.iter().map(Entry::parse).collect());

static BY_NAME: LazyLock<HashMap<&str, Builtin>> = LazyLock::new(|| {
    Builtin::all().flat_map(|builtin| builtin.names().iter().map(move |&name| (name, builtin))).collect()
});

impl Entry {
    fn parse(&Line { names, parameters, .. }: &Line) -> Entry {
        let names: Vec<_> = names.split('|').map(str::trim).collect();
        let words = parameters.split(',').map(str::trim).filter(|word| !matches!(*word, "" | "..."));
        Entry {
            names,
            parameters: words
                .map(|word| FormalParameter {
                    name: word.trim_end_matches(['?', '=']),
                    optional: word.ends_with(['?', '=']),
                    by_name: word.ends_with('='),
                })
                .collect(),
            is_variadic: parameters.ends_with("..."),
        }
    }
}

impl Builtin {
    pub fn all() -> impl Iterator<Item = Builtin> {
        TABLE.iter().map(|line| line.builtin)
    }

    pub fn named(name: &str) -> Option<Builtin> {
        BY_NAME.get(name).copied()
    }

    pub fn class(self) -> Class {
        TABLE[self as usize].class
    }

    /// The name, then its aliases.
    pub fn names(self) -> &'static [&'static str] {
        &self.entry().names
    }

    /// The parameters, without the `...` of a variadic function.
    pub fn parameters(self) -> &'static [FormalParameter<'static>] {
        &self.entry().parameters
    }

    pub fn is_variadic(self) -> bool {
        self.entry().is_variadic
    }

    pub fn results(self) -> usize {
        TABLE[self as usize].results
    }

    fn entry(self) -> &'static Entry {
        &ENTRIES[self as usize]
    }
}
