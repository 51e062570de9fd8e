//! The categories of a column that the script has made itself, as `cut` does, in their order.

use std::collections::HashSet;
use std::ops::Deref;
use std::rc::Rc;

use fedra_common::Result;
use fedra_common::memory::Reservation;

/// Every text that a category column may hold, each once. Clones share them.
#[derive(Clone)]
pub struct Levels(Rc<(Vec<String>, Reservation)>);

impl Levels {
    /// Keeps the first of each name. An empty name stands for a missing cell, which is no level.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut seen = HashSet::from([""]);
        let names: Vec<&str> = names.into_iter().filter(|name| seen.insert(name)).collect();
        let reservation = Reservation::of::<u8>(names.iter().map(|name| size_of::<String>() + name.len()).sum())?;
        Ok(Self(Rc::new((names.into_iter().map(String::from).collect(), reservation))))
    }

    /// These levels, and then those that only `other` has.
    pub fn union(&self, other: &Self) -> Result<Self> {
        Self::new(self.iter().chain(other.iter()).map(String::as_str))
    }
}

impl Deref for Levels {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0.0
    }
}
