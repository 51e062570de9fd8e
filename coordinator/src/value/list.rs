//! Lists: values of any type, each perhaps with a name.

use std::rc::Rc;

use fedra_common::memory::Reservation;
use fedra_common::{Error, Result, ensure};

use super::Value;

/// Printing and dropping a list recurse.
const MAX_DEPTH: usize = 200;

pub type Entry = (Option<Rc<str>>, Value);

pub struct List {
    entries: Vec<Entry>,
    depth: usize,
    _room: Reservation,
}

impl List {
    pub fn value(entries: Vec<Entry>) -> Result<Value> {
        let depth = entries.iter().map(|(_, value)| depth_of(value)).max().unwrap_or(0);
        Self::around(entries, depth)
    }

    fn around(entries: Vec<Entry>, inner_depth: usize) -> Result<Value> {
        ensure!(inner_depth < MAX_DEPTH, "lists may be nested at most {MAX_DEPTH} deep");
        let _room = Reservation::of::<Entry>(entries.capacity() + 4)?;
        Ok(Value::List(Rc::new(Self { entries, depth: inner_depth + 1, _room })))
    }

    /// The list after a change that adds `value`, made in place if nothing shares the list.
    pub fn with(self: Rc<Self>, value: Value, change: impl FnOnce(&mut Vec<Entry>, Value)) -> Result<Value> {
        let inner_depth = (self.depth - 1).max(depth_of(&value));
        let mut entries = Rc::try_unwrap(self).map_or_else(|shared| shared.entries.clone(), |only| only.entries);
        change(&mut entries, value);
        Self::around(entries, inner_depth)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.entries.iter().map(|(_, value)| value)
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        self.entries.iter().position(|(own, _)| own.as_deref() == Some(name)).ok_or_else(|| {
            let names = || self.entries.iter().filter_map(|(own, _)| own.as_deref());
            Error::invalid(format!("the list has no entry {name:?}")).with_help(
                match fedra_dml::closest(name, names()) {
                    Some(likely) => format!("did you mean {likely:?}?"),
                    None => format!("its names are {:?}", names().take(20).collect::<Vec<_>>()),
                },
            )
        })
    }
}

fn depth_of(value: &Value) -> usize {
    if let Value::List(list) = value { list.depth } else { 0 }
}
