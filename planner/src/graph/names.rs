//! The names of a matrix's columns.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use fedra_common::Result;
use fedra_common::memory::Reservation;
use fedra_common::text::folded;

/// The bytes that a name takes apart from its text: its entry, its allocation, and its key and list in the index.
const BYTES_PER_NAME: usize = 192;

/// The names of a matrix's columns, as a range of a shared list. So a slice copies no name, and a `cbind` only those
/// that it adds.
#[derive(Clone)]
pub struct Names {
    list: Rc<RefCell<NameList>>,
    cols: Range<usize>,
    /// Whether these are a run of a table's own columns. If not, the script chose their names or their order.
    is_header: bool,
}

/// The list behind [`Names`]. It only ever grows, at either end. Columns with no name take no memory.
struct NameList {
    /// The columns that the list covers. They are numbered from `usize::MAX / 2`, so that more can be put in front.
    cols: Range<usize>,
    /// Each name with its column, in the order of the columns.
    named: VecDeque<(usize, Rc<str>)>,
    /// The columns of each folded name, among those that are `indexed`. Most lists are never searched.
    index: HashMap<String, Vec<usize>>,
    indexed: Range<usize>,
    reservations: Vec<Reservation>,
}

impl NameList {
    fn empty() -> Self {
        let cols = usize::MAX / 2..usize::MAX / 2;
        Self { indexed: cols.clone(), cols, named: VecDeque::new(), index: HashMap::new(), reservations: Vec::new() }
    }

    fn charge(&mut self, named: &[(usize, Rc<str>)]) -> Result<()> {
        self.reservations
            .push(Reservation::of::<u8>(named.iter().map(|(_, name)| BYTES_PER_NAME + 2 * name.len()).sum())?);
        Ok(())
    }

    /// Adds `width` columns, of which those in `named` have names.
    fn append(&mut self, width: usize, named: Vec<(usize, Rc<str>)>) -> Result<()> {
        self.charge(&named)?;
        self.named.extend(named.into_iter().map(|(col, name)| (self.cols.end + col, name)));
        self.cols.end += width;
        Ok(())
    }

    fn prepend(&mut self, width: usize, named: Vec<(usize, Rc<str>)>) -> Result<()> {
        self.charge(&named)?;
        self.cols.start -= width;
        for (col, name) in named.into_iter().rev() {
            self.named.push_front((self.cols.start + col, name));
        }
        Ok(())
    }

    /// Where the names of these columns are in `named`.
    fn positions(&self, cols: &Range<usize>) -> Range<usize> {
        let [start, end] = [cols.start, cols.end].map(|edge| self.named.partition_point(|(col, _)| *col < edge));
        start..end
    }

    fn update_index(&mut self) {
        for new in [self.cols.start..self.indexed.start, self.indexed.end..self.cols.end] {
            for (col, name) in self.named.range(self.positions(&new)) {
                self.index.entry(folded(name)).or_default().push(*col);
            }
        }
        self.indexed = self.cols.clone();
    }
}

impl Names {
    /// Takes one name for each column. An empty one leaves its column unnamed.
    pub fn new(names: impl ExactSizeIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let width = names.len();
        let named = names.enumerate().map(|(col, name)| (col, Rc::<str>::from(name.as_ref().trim())));
        Self::of_entries(width, named.filter(|(_, name)| !name.is_empty()).collect())
    }

    /// As [`new`](Self::new), for the columns of a table as it was opened.
    pub fn of_header(names: impl ExactSizeIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Ok(Self { is_header: true, ..Self::new(names)? })
    }

    /// Names for columns that have lost theirs, and so take on no other.
    pub(super) fn blank(width: usize) -> Result<Self> {
        Self::of_entries(width, Vec::new())
    }

    fn of_entries(width: usize, named: Vec<(usize, Rc<str>)>) -> Result<Self> {
        let mut list = NameList::empty();
        list.append(width, named)?;
        Ok(Self { cols: list.cols.clone(), list: Rc::new(list.into()), is_header: false })
    }

    /// The names for a `cbind` of these runs of columns, each with its width. The widest run's list is extended in
    /// place, if that run reaches the ends of the list at which the others are added.
    pub(super) fn concat(runs: &[(Option<&Self>, usize)]) -> Result<Self> {
        let can_grow = |&(at, names): &(usize, &Self)| {
            let all = names.list.borrow().cols.clone();
            (at == 0 || names.cols.start == all.start) && (at + 1 == runs.len() || names.cols.end == all.end)
        };
        let named = runs.iter().enumerate().filter_map(|(at, (names, _))| Some((at, (*names)?)));
        let (mut grown, before, after) = match named.rev().max_by_key(|(_, names)| names.width()).filter(can_grow) {
            Some((at, names)) => (names.clone(), &runs[..at], &runs[at + 1..]),
            None => (Self::blank(0)?, &runs[..0], runs),
        };
        for (names, width) in before.iter().rev() {
            let named = names.map(Self::entries).unwrap_or_default();
            grown.list.borrow_mut().prepend(*width, named)?;
            grown.cols.start -= width;
        }
        for (names, width) in after {
            let named = names.map(Self::entries).unwrap_or_default();
            grown.list.borrow_mut().append(*width, named)?;
            grown.cols.end += width;
        }
        Ok(Self { is_header: false, ..grown })
    }

    pub(super) fn slice(&self, cols: &Range<usize>) -> Self {
        Self { cols: self.cols.start + cols.start..self.cols.start + cols.end, ..self.clone() }
    }

    /// The names of the given columns, which must be in rising order.
    pub(super) fn picked(&self, cols: impl Iterator<Item = usize> + Clone) -> Result<Self> {
        let named = cols.clone().enumerate().filter_map(|(at, col)| Some((at, self.get(col)?))).collect();
        Ok(Self { is_header: self.is_header, ..Self::of_entries(cols.count(), named)? })
    }

    pub fn width(&self) -> usize {
        self.cols.len()
    }

    pub fn get(&self, col: usize) -> Option<Rc<str>> {
        let col = self.cols.start + col;
        let list = self.list.borrow();
        list.positions(&(col..col + 1)).next().map(|at| list.named[at].1.clone())
    }

    /// The columns that have a name, with that name.
    pub fn entries(&self) -> Vec<(usize, Rc<str>)> {
        let list = self.list.borrow();
        list.named.range(list.positions(&self.cols)).map(|(col, name)| (col - self.cols.start, name.clone())).collect()
    }

    /// The columns of this name, whatever its case and outer spaces.
    pub fn find(&self, name: &str) -> Vec<usize> {
        let mut list = self.list.borrow_mut();
        list.update_index();
        let found = list.index.get(&folded(name)).into_iter().flatten();
        found.filter(|col| self.cols.contains(col)).map(|col| col - self.cols.start).collect()
    }

    pub fn is_blank(&self) -> bool {
        self.list.borrow().positions(&self.cols).is_empty()
    }

    pub fn is_header(&self) -> bool {
        self.is_header
    }

    /// Whether both are runs of the columns of one matrix.
    pub fn share_a_source(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.list, &other.list)
    }
}

/// Compares names without regard to case.
impl PartialEq for Names {
    fn eq(&self, other: &Self) -> bool {
        if self.share_a_source(other) && self.cols == other.cols {
            return true;
        }
        let (ours, theirs) = (self.entries(), other.entries());
        let all_agree =
            ours.iter().zip(&theirs).all(|(a, b)| a.0 == b.0 && (a.1 == b.1 || folded(&a.1) == folded(&b.1)));
        self.width() == other.width() && ours.len() == theirs.len() && all_agree
    }
}
