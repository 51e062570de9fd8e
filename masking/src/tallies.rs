//! How many people lie behind each cell at one site, and which of those counts a gate takes.

use fedra_common::memory::Buffer;
use fedra_common::policy::suppress;
use fedra_common::protocol::sums::Gate;
use fedra_common::{Error, Result, Shape, ensure};

/// What lies behind one cell at one site.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tally {
    /// It may be too low, but is never too high.
    pub people: u32,
    /// Whether any row has a term in the cell, even one that counts as no one.
    pub has_terms: bool,
}

impl Tally {
    pub fn of(people: u32) -> Self {
        Self { people, has_terms: people > 0 }
    }

    /// Whether all its terms are from rows that count as no one. No count suits a gate then: 0 would pass for an empty
    /// cell, and the 1s of several sites would add up to people.
    fn is_uncounted(self) -> bool {
        self.has_terms && self.people == 0
    }

    fn plus(self, other: Self) -> Self {
        Self { people: self.people.saturating_add(other.people), has_terms: self.has_terms || other.has_terms }
    }
}

/// A site's tallies for one sum. Every member has as many.
#[derive(Default)]
pub struct Tallies {
    /// A list for each way in which people contribute to the cells.
    pub counters: Vec<Buffer<Tally>>,
    /// If single cells can be withheld, their shape. Each list then has a tally for each cell.
    pub cells: Option<Shape>,
    /// Whether each cell is a statistic of one column, and so may be withheld alone.
    pub are_columns: bool,
    /// The tally of all the rows, where their number is not public.
    pub rows: Option<Tally>,
}

/// What a site's tallies mean for one kind of gate.
pub struct Gated {
    /// The counts that the gate takes.
    pub counts: Buffer<u32>,
    /// How many of them in a row are shuffled together.
    pub group: usize,
    /// With [`Gate::ByCell`], two flags for each cell: whether it has terms, and whether they are all uncounted.
    pub cell_flags: Buffer<bool>,
    /// Whether the site must send noise, since the gate would not stop a cell that may be small.
    pub is_unsafe: bool,
}

impl Tallies {
    /// Takes in the tallies of another range at the same site. It may have the same people, so the greater count stands.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        let fits = self.counters.iter().map(|it| it.len()).eq(other.counters.iter().map(|it| it.len()));
        ensure!(fits && self.cells == other.cells, "these partial results do not add");
        for (own, theirs) in self.counters.iter_mut().zip(&other.counters) {
            own.iter_mut().zip(theirs.iter()).for_each(|(own, &theirs)| *own = theirs.max(*own));
        }
        self.rows = self.rows.max(other.rows);
        Ok(())
    }

    /// For each cell, whether it is among these.
    pub fn blanks(&self, cells: &[u32]) -> Result<Buffer<bool>> {
        let mut is_blank = Buffer::filled(self.shape()?.cells(), false)?;
        for &cell in cells {
            ensure!((cell as usize) < is_blank.len(), "there is no cell {cell} to withhold");
            is_blank[cell as usize] = true;
        }
        Ok(is_blank)
    }

    pub(crate) fn gated(&self, gate: &Gate, min_rows: u32) -> Result<Gated> {
        let is_uncounted = |tally: Tally| min_rows > 1 && tally.is_uncounted();
        let (mut group, mut cell_flags) = (None, Buffer::new());
        let tallies = match gate {
            Gate::None => Buffer::new(),
            Gate::Pooled => Buffer::collect_all(self.all())?,
            Gate::ByCell => {
                let (cells, of_cell) = (0..self.shape()?.cells(), |cell| self.of_cell(cell).chain(self.rows));
                let flags = |cell| [self.of_cell(cell).any(|it| it.has_terms), of_cell(cell).any(is_uncounted)];
                cell_flags = Buffer::collect_all(cells.clone().flat_map(flags))?;
                group = Some(self.counters.len() + usize::from(self.rows.is_some()));
                Buffer::collect_all(cells.flat_map(of_cell))?
            }
            Gate::Without(cells) => self.without(&self.blanks(cells)?)?,
            Gate::WithoutColumns(cells) => {
                ensure!(self.are_columns, "the cells of this result cannot be withheld alone");
                self.shown(&self.blanks(cells)?)?
            }
        };
        let is_unsafe = match gate {
            Gate::None => self.all().any(|tally| is_uncounted(tally) || (1..min_rows).contains(&tally.people)),
            _ => tallies.iter().copied().any(is_uncounted),
        };
        let counts = Buffer::collect(tallies.iter().map(|tally| tally.people))?;
        Ok(Gated { group: group.unwrap_or(counts.len()), counts, cell_flags, is_unsafe })
    }

    fn shown(&self, is_blank: &[bool]) -> Result<Buffer<Tally>> {
        let shown = (0..is_blank.len()).filter(|&cell| !is_blank[cell]);
        let mut tallies = Buffer::collect_all(shown.flat_map(|cell| self.of_cell(cell)))?;
        if !tallies.is_empty() {
            tallies.extend_from_slice(self.rows.as_slice())?;
        }
        Ok(tallies)
    }

    /// The tallies of the cells that are shown. A known total of a row or column would give away the sum of its blanks,
    /// so those count as one more cell, unless they are all that it has.
    fn without(&self, is_blank: &[bool]) -> Result<Buffer<Tally>> {
        let mut tallies = self.shown(is_blank)?;
        for line in suppress::lines(self.shape()?) {
            let blanks = line.clone().filter(|&cell| is_blank[cell]);
            if (1..line.len()).contains(&blanks.clone().count()) {
                tallies.push(blanks.filter_map(|cell| self.of_cell(cell).max()).fold(Tally::of(0), Tally::plus))?;
            }
        }
        Ok(tallies)
    }

    fn all(&self) -> impl Iterator<Item = Tally> {
        self.counters.iter().flat_map(|counter| counter.iter().copied()).chain(self.rows)
    }

    fn of_cell(&self, cell: usize) -> impl Iterator<Item = Tally> {
        self.counters.iter().map(move |counter| counter[cell])
    }

    fn shape(&self) -> Result<Shape> {
        self.cells.ok_or_else(|| Error::invalid("no cells of this result can be withheld"))
    }
}
