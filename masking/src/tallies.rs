//! How many people lie behind each cell at one site, and which of those counts a gate takes.

use fedra_common::memory::Buffer;
use fedra_common::protocol::sums::Gate;
use fedra_common::{Result, Shape, ensure};

/// A site's counts of people for one sum. Each may be too low, but is never too high, and is zero only for no one.
/// Every member has as many.
#[derive(Default)]
pub struct Tallies {
    /// A list of counts for each way in which people contribute to the cells.
    pub counters: Vec<Buffer<u32>>,
    /// If single cells can be withheld, their shape. Each list then has a count for each cell.
    pub cells: Option<Shape>,
    /// The people in all the rows, where that number is not public.
    pub rows: Option<u32>,
}

/// The counts that a gate takes, and how many in a row are shuffled together.
pub struct Gated {
    pub counts: Buffer<u32>,
    pub group: usize,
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

    fn all(&self) -> impl Iterator<Item = u32> {
        self.counters.iter().flat_map(|counter| counter.iter().copied()).chain(self.rows)
    }

    fn of_cell(&self, cell: usize) -> impl Iterator<Item = u32> {
        self.counters.iter().map(move |counter| counter[cell])
    }

    pub(crate) fn has_small_count(&self, min_rows: u32) -> bool {
        self.all().any(|count| (1..min_rows).contains(&count))
    }

    fn shape(&self) -> Result<Shape> {
        self.cells.ok_or_else(|| fedra_common::Error::invalid("no cells of this result can be withheld"))
    }

    /// For each cell, whether anyone is behind it.
    pub(crate) fn filled_cells(&self) -> Result<Buffer<bool>> {
        Buffer::collect((0..self.shape()?.cells()).map(|cell| self.of_cell(cell).any(|count| count > 0)))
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

    pub(crate) fn gated(&self, gate: &Gate) -> Result<Gated> {
        let counts = match gate {
            Gate::None => Buffer::new(),
            Gate::Pooled => Buffer::collect_all(self.all())?,
            Gate::ByCell => {
                let cells = (0..self.shape()?.cells()).flat_map(|cell| self.of_cell(cell).chain(self.rows));
                let group = self.counters.len() + usize::from(self.rows.is_some());
                return Ok(Gated { counts: Buffer::collect_all(cells)?, group });
            }
            Gate::Without(cells) => self.without(&self.blanks(cells)?)?,
        };
        Ok(Gated { group: counts.len(), counts })
    }

    /// The counts of the cells that are shown. A known total of a row or column would give away the sum of its blanks, so
    /// those count as one more cell, unless they are all that it has.
    fn without(&self, is_blank: &[bool]) -> Result<Buffer<u32>> {
        let shown = (0..is_blank.len()).filter(|&cell| !is_blank[cell]);
        let mut counts = Buffer::collect_all(shown.flat_map(|cell| self.of_cell(cell)))?;
        if !counts.is_empty() {
            counts.extend_from_slice(self.rows.as_slice())?;
        }
        for line in fedra_common::policy::suppress::lines(self.shape()?) {
            let blanks = line.clone().filter(|&cell| is_blank[cell]);
            if (1..line.len()).contains(&blanks.clone().count()) {
                counts.push(blanks.filter_map(|cell| self.of_cell(cell).max()).fold(0, u32::saturating_add))?;
            }
        }
        Ok(counts)
    }
}
