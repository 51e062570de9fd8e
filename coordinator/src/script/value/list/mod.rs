//! Lists: values of any type, each perhaps with a name. A list that nothing shares changes in place, and adding,
//! finding, replacing or removing an entry takes logarithmic time wherever it is.

mod ranks;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use fedra_common::memory::Reservation;
use fedra_common::{Error, Result, ensure};

use self::ranks::Ranks;
use super::Value;

/// The deepest nesting, since printing and dropping a list recurse.
const MAX_DEPTH: usize = 200;

/// The bytes that a name takes apart from its text: its allocation, and its place in the index.
const NAME_BYTES: usize = 80;

/// The bytes of the first node of a B-tree, as `names` and `depths` are.
const INDEX_BYTES: usize = 320;

pub type Entry = (Option<Rc<str>>, Value);

#[derive(Default)]
pub struct List {
    /// The entries, in order. A removed entry leaves an empty slot, and the list is compacted once half of the slots
    /// are empty.
    slots: Vec<Option<Entry>>,
    ranks: Ranks,
    len: usize,
    /// The name and slot of each entry that has a name.
    names: BTreeSet<(Rc<str>, usize)>,
    name_bytes: usize,
    /// For each depth of nesting, how many entries are lists of that depth.
    depths: BTreeMap<usize, usize>,
    reservation: Reservation,
}

impl From<List> for Value {
    fn from(list: List) -> Self {
        Self::List(Rc::new(list))
    }
}

impl List {
    pub fn value(entries: Vec<Entry>) -> Result<Value> {
        Ok(Self::new(entries.len(), entries)?.into())
    }

    pub fn named<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Value> {
        Self::value(entries.into_iter().map(|(name, value)| (Some(name.into()), value)).collect())
    }

    pub fn of_texts(texts: &[String]) -> Result<Value> {
        Self::value(texts.iter().map(|text| Ok((None, Value::string(text)?))).collect::<Result<_>>()?)
    }

    pub fn joined(lists: &[Rc<Self>]) -> Result<Self> {
        Self::new(lists.iter().map(|list| list.len).sum(), lists.iter().flat_map(|list| list.entries().cloned()))
    }

    fn new(len: usize, entries: impl IntoIterator<Item = Entry>) -> Result<Self> {
        let mut list = Self::default();
        list.charge(len)?;
        (list.slots, list.ranks) = (Vec::with_capacity(len), Ranks::filled(len));
        for entry in entries {
            list.fill_next_slot(entry)?;
        }
        list.charge(len)?;
        Ok(list)
    }

    /// The list itself if nothing shares it, and else a copy.
    pub fn owned(self: Rc<Self>) -> Result<Self> {
        Rc::try_unwrap(self).or_else(|shared| Self::new(shared.len, shared.entries().cloned()))
    }

    /// Takes from the memory budget what the list needs with room for this many slots. The values pay for themselves.
    fn charge(&mut self, slots: usize) -> Result<()> {
        let indexes = usize::from(!self.names.is_empty()) + usize::from(!self.depths.is_empty());
        let slots = slots.saturating_mul(size_of::<(Option<Entry>, usize)>());
        self.reservation = Reservation::default();
        self.reservation =
            Reservation::of::<u8>(2 * size_of::<Self>() + slots + self.name_bytes + indexes * INDEX_BYTES)?;
        Ok(())
    }

    fn fill_next_slot(&mut self, (name, value): Entry) -> Result<()> {
        self.record_depth(&value)?;
        if let Some(name) = &name {
            self.names.insert((name.clone(), self.slots.len()));
            self.name_bytes += NAME_BYTES + name.len();
        }
        self.slots.push(Some((name, value)));
        self.len += 1;
        Ok(())
    }

    fn depth(&self) -> usize {
        1 + self.depths.last_key_value().map_or(0, |(&deepest, _)| deepest)
    }

    fn record_depth(&mut self, value: &Value) -> Result<()> {
        if let Value::List(inner) = value {
            ensure!(inner.depth() < MAX_DEPTH, "lists may be nested at most {MAX_DEPTH} deep");
            *self.depths.entry(inner.depth()).or_default() += 1;
        }
        Ok(())
    }

    fn forget_depth(&mut self, value: &Value) {
        if let Value::List(inner) = value {
            let count = self.depths.remove(&inner.depth()).expect("it was counted in");
            if count > 1 {
                self.depths.insert(inner.depth(), count - 1);
            }
        }
    }

    pub fn push(&mut self, value: Value) -> Result<()> {
        if self.slots.len() == self.slots.capacity() {
            // The old slots and the new are both there while the entries move.
            let (old, more) = (self.slots.len(), self.slots.len() / 2 + 1);
            self.charge(2 * old + more)?;
            self.slots.reserve_exact(more);
            self.charge(old + more)?;
        }
        self.ranks.push();
        self.fill_next_slot((None, value))
    }

    /// Replaces the value of an entry, which keeps its name.
    pub fn replace(&mut self, position: usize, value: Value) -> Result<()> {
        self.record_depth(&value)?;
        let (_, own) = self.slots[self.ranks.slot(position)].as_mut().expect("the position is within the list");
        let old = std::mem::replace(own, value);
        self.forget_depth(&old);
        Ok(())
    }

    pub fn remove(&mut self, position: usize) -> Result<Entry> {
        let slot = self.ranks.slot(position);
        let (name, value) = self.slots[slot].take().expect("the position is within the list");
        self.ranks.vacate(slot);
        self.len -= 1;
        self.forget_depth(&value);
        if let Some(name) = &name {
            self.names.remove(&(name.clone(), slot));
            self.name_bytes -= NAME_BYTES + name.len();
        }
        if self.len < self.slots.len() / 2 {
            *self = Self::new(self.len, std::mem::take(&mut self.slots).into_iter().flatten())?;
        }
        Ok((name, value))
    }

    /// The entries at these positions. Cutting a few off a list that nothing shares costs only those few.
    pub fn part(mut self: Rc<Self>, positions: Range<usize>) -> Result<Self> {
        let is_shared = Rc::get_mut(&mut self).is_none();
        if is_shared || positions.len() <= self.len / 2 {
            return Self::new(positions.len(), positions.map(|position| self.entry(position).clone()));
        }
        let mut list = self.owned()?;
        for position in (0..positions.start).chain(positions.end..list.len).rev() {
            list.remove(position)?;
        }
        Ok(list)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn entry(&self, position: usize) -> &Entry {
        self.slots[self.ranks.slot(position)].as_ref().expect("the position is within the list")
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.slots.iter().flatten()
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.entries().map(|(_, value)| value)
    }

    /// The position of the first entry with this name.
    pub fn position(&self, name: &str) -> Result<usize> {
        if let Some((_, slot)) = self.names.range((name.into(), 0)..).next().filter(|(own, _)| &**own == name) {
            return Ok(self.ranks.position(*slot));
        }
        let names = || self.entries().filter_map(|(own, _)| own.as_deref());
        Err(Error::invalid(format!("the list has no entry {name:?}")).with_help(
            match fedra_dml::closest(name, names()) {
                Some(likely) => format!("did you mean {likely:?}?"),
                None => format!("its names are {:?}", names().take(20).collect::<Vec<_>>()),
            },
        ))
    }
}
