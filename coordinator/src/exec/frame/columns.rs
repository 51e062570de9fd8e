//! The names and types of a frame's columns. An unnamed column has a placeholder, such as `C3` for the third, which
//! changes when the column moves.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::{Deref, Range};
use std::rc::Rc;

use fedra_common::data::frame::{Column, ColumnType};
use fedra_common::memory::Reservation;
use fedra_common::text::folded;
use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_planner::graph::Names;

use super::Levels;

/// The most columns in a frame, since each has a name that takes time to make.
const MAX_COLUMNS: usize = 1 << 22;

/// A frame's columns, which clones share and which are charged to the memory budget.
#[derive(Clone)]
pub struct Columns(Rc<ColumnList>);

#[derive(Default)]
struct ColumnList {
    columns: Vec<Column>,
    /// By position, the levels of the columns whose categories are all known.
    levels: BTreeMap<usize, Levels>,
    /// The names as a matrix has them, made when they are first asked for.
    names: OnceCell<Option<Names>>,
    /// The bytes that the columns take. They are charged to the memory budget in steps as the list grows.
    bytes: usize,
    charged: usize,
    reservation: Vec<Reservation>,
}

impl ColumnList {
    fn extend(&mut self, columns: impl IntoIterator<Item = Column>) -> Result<()> {
        const ALLOCATION_BYTES: usize = 16;
        self.names.take();
        for column in columns {
            self.bytes += size_of::<Column>() + ALLOCATION_BYTES + column.name.capacity();
            if self.bytes > self.charged {
                let step = (self.bytes - self.charged).max(self.charged / 4).max(size_of::<Self>());
                self.reservation.push(Reservation::of::<u8>(step)?);
                self.charged += step;
            }
            self.columns.push(column);
        }
        Ok(())
    }
}

impl Columns {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        let mut list = ColumnList::default();
        list.extend(columns)?;
        Ok(Self(Rc::new(list)))
    }

    /// Other columns in the places of these. A category column keeps its levels.
    fn replaced(&self, columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        let mut list = ColumnList { levels: self.0.levels.clone(), ..ColumnList::default() };
        list.extend(columns)?;
        list.levels.retain(|&at, _| list.columns[at].kind == ColumnType::Category);
        Ok(Self(Rc::new(list)))
    }

    /// Mutable access to the list, which is copied first if it is shared.
    fn owned(&mut self) -> Result<&mut ColumnList> {
        if Rc::get_mut(&mut self.0).is_none() {
            *self = self.replaced(self.iter().cloned())?;
        }
        Ok(Rc::get_mut(&mut self.0).expect("they were just copied"))
    }

    /// Adds columns on the right: in place, unless these are shared.
    pub fn append(&mut self, more: &Self) -> Result<()> {
        self.append_run(more, 0..more.len())
    }

    fn append_run(&mut self, source: &Self, run: Range<usize>) -> Result<()> {
        let width = self.len();
        check_width(width + run.len())?;
        let list = self.owned()?;
        let levels = source.0.levels.range(run.clone());
        list.levels.extend(levels.map(|(at, levels)| (width + at - run.start, levels.clone())));
        list.extend(moved(&source[run.clone()], run.start, width))
    }

    /// These runs of the columns, side by side.
    pub fn picked(&self, runs: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let mut picked = Self::new([])?;
        for run in runs {
            picked.append_run(self, run)?;
        }
        Ok(picked)
    }

    pub fn levels(&self, at: usize) -> Option<&Levels> {
        self.0.levels.get(&at)
    }

    pub fn set_levels(&mut self, at: usize, levels: Option<Levels>) -> Result<()> {
        match levels {
            Some(levels) => self.owned()?.levels.insert(at, levels),
            None if self.levels(at).is_some() => self.owned()?.levels.remove(&at),
            None => None,
        };
        Ok(())
    }

    /// Gives a column the type and levels of another.
    pub fn adopt(&mut self, at: usize, other: &Self, other_at: usize) -> Result<()> {
        self.set_type(at, other[other_at].kind)?;
        self.set_levels(at, other.levels(other_at).cloned())
    }

    /// Widens a column's type and levels, so that it can also hold the cells of another.
    pub fn widen(&mut self, at: usize, other: &Self, other_at: usize) -> Result<()> {
        match (self[at].kind, other[other_at].kind) {
            (_, ColumnType::Unknown) => Ok(()),
            (ColumnType::Unknown, _) => self.adopt(at, other, other_at),
            (ours, theirs) => {
                self.set_type(at, ours.widened(theirs).map_err(|error| error.within(&self[at].name))?)?;
                let both = self.levels(at).zip(other.levels(other_at));
                self.set_levels(at, both.map(|(ours, theirs)| ours.union(theirs)).transpose()?)
            }
        }
    }

    /// Takes in the columns of a frame that goes below these.
    pub fn stack(&mut self, below: &Self) -> Result<()> {
        let named = stacked([&self[..], &below[..]].into_iter())?;
        for at in 0..self.len() {
            self.widen(at, below, at)?;
        }
        *self = self.replaced(named.iter().cloned())?;
        Ok(())
    }

    pub fn renamed(&self, names: Vec<String>) -> Result<Self> {
        self.replaced(self.iter().zip(names).map(|(column, name)| Column { name, kind: column.kind }))
    }

    /// The columns of a matrix that becomes a frame.
    pub fn of_matrix(names: Option<&Names>, width: usize, kind: ColumnType) -> Result<Self> {
        check_width(width)?;
        let name = |at| names.and_then(|names| names.get(at)).map_or_else(|| placeholder(at), |name| name.to_string());
        let columns = Self::new((0..width).map(|at| Column { name: name(at), kind }))?;
        columns.0.names.get_or_init(|| names.cloned());
        Ok(columns)
    }

    /// The names as a matrix has them, which is with no placeholders.
    pub fn names(&self) -> Result<Option<Names>> {
        if let Some(names) = self.0.names.get() {
            return Ok(names.clone());
        }
        let given = |(at, column): (usize, &Column)| Some(column.name.clone()).filter(|name| *name != placeholder(at));
        let given: Vec<String> = self.iter().enumerate().map(given).map(Option::unwrap_or_default).collect();
        let names = given.iter().any(|name| !name.is_empty()).then(|| Names::of_header(given.iter())).transpose()?;
        Ok(self.0.names.get_or_init(|| names).clone())
    }

    /// Finds a column by name. Names match whatever their case and outer spaces, as they do in `federated`.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let mut found = self.names()?.map(|names| names.find(name)).unwrap_or_default();
        let numbered = folded(name).strip_prefix('c').and_then(|digits| digits.parse::<usize>().ok()?.checked_sub(1));
        let is_placeholder = |&at: &usize| {
            self.get(at).is_some_and(|column| column.name == placeholder(at) && folded(&column.name) == folded(name))
        };
        found.extend(numbered.filter(is_placeholder));
        ensure!(found.len() <= 1, "more than one column is named {name:?}");
        Ok(found.pop())
    }

    /// As [`find`](Self::find), for a column that must be there.
    pub fn position(&self, name: &str) -> Result<usize> {
        self.find(name)?.ok_or_else(|| {
            let names = || self.iter().map(|column| column.name.as_str());
            let help = match fedra_dml::closest(name, names()) {
                Some(likely) => format!("did you mean {likely:?}?"),
                None => format!("its columns are {:?}", names().take(20).collect::<Vec<_>>()),
            };
            Error::invalid(format!("the frame has no column {name:?}")).with_help(help)
        })
    }

    /// The runs of neighbouring columns for which `key` is the same.
    pub fn runs_by<K: PartialEq>(&self, key: impl Fn(usize) -> K) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for at in 0..self.len() {
            match runs.last_mut() {
                Some(run) if key(run.start) == key(at) => run.end += 1,
                _ => runs.push(at..at + 1),
            }
        }
        runs
    }

    /// Whether there are columns, and all are of this type.
    pub fn are_all(&self, kind: ColumnType) -> bool {
        !self.is_empty() && self.iter().all(|column| column.kind == kind)
    }

    /// The columns with their names made unique, for showing or writing.
    pub fn distinct(&self) -> Result<Self> {
        self.renamed(distinct(self.names()?.as_ref(), self.len(), placeholder)?)
    }

    /// Changes a column's type: in place, unless the columns are shared.
    fn set_type(&mut self, at: usize, kind: ColumnType) -> Result<()> {
        if self[at].kind == kind {
            return Ok(());
        }
        self.owned()?.columns[at].kind = kind;
        Ok(())
    }

    /// The columns with the type that `kind` gives for each position and column.
    pub fn retyped(&self, kind: impl Fn(usize, &Column) -> Result<ColumnType>) -> Result<Self> {
        let retype = |(at, column): (usize, &Column)| Ok(Column { kind: kind(at, column)?, ..column.clone() });
        self.replaced(self.iter().enumerate().map(retype).collect::<Result<Vec<_>>>()?)
    }
}

impl Deref for Columns {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.0.columns
    }
}

fn placeholder(position: usize) -> String {
    format!("C{}", position + 1)
}

pub fn check_width(width: usize) -> Result<()> {
    if width > MAX_COLUMNS {
        return Err(Error::new(ErrorKind::TooLarge, format!("a frame may have at most {MAX_COLUMNS} columns")));
    }
    Ok(())
}

pub fn unnamed(width: usize, kind: impl Fn(usize) -> ColumnType) -> Result<Columns> {
    check_width(width)?;
    Columns::new((0..width).map(|at| Column { name: placeholder(at), kind: kind(at) }))
}

/// A run of columns moved from one position to another, with its placeholders renumbered.
fn moved(run: &[Column], from: usize, to: usize) -> impl Iterator<Item = Column> {
    run.iter().enumerate().map(move |(at, column)| Column {
        name: if column.name == placeholder(from + at) { placeholder(to + at) } else { column.name.clone() },
        kind: column.kind,
    })
}

/// The columns of frames that are stacked. Each takes the first name that it has.
pub fn stacked<'a>(mut all: impl Iterator<Item = &'a [Column]>) -> Result<Columns> {
    let mut columns = all.next().unwrap_or_default().to_vec();
    for below in all {
        ensure_same_order(&columns, below)?;
        for (at, (column, other)) in columns.iter_mut().zip(below).enumerate() {
            if column.name == placeholder(at) {
                column.name.clone_from(&other.name);
            }
            column.kind = column.kind.widened(other.kind).map_err(|error| error.within(&column.name))?;
        }
    }
    Columns::new(columns)
}

pub fn ensure_same_order(ours: &[Column], theirs: &[Column]) -> Result<()> {
    let names = |columns: &[Column]| {
        let given = |(at, column): (usize, &Column)| (column.name != placeholder(at)).then(|| folded(&column.name));
        columns.iter().enumerate().map(given).collect::<Vec<_>>()
    };
    let Some((name, here, there)) = moved_name(&names(ours), &names(theirs)) else { return Ok(()) };
    Err(Error::invalid(format!("{name:?} is column {here} of one frame and column {there} of the other"))
        .with_help("put the columns in one order"))
}

/// The first name that has different positions in the two lists, with both positions counted from 1. Such a name shows
/// that matching the columns by position is a mistake.
pub fn moved_name(ours: &[Option<String>], theirs: &[Option<String>]) -> Option<(String, usize, usize)> {
    let positions: HashMap<&String, usize> =
        theirs.iter().zip(1..).filter_map(|(name, position)| Some((name.as_ref()?, position))).collect();
    let mut misplaced = ours.iter().enumerate().filter(|&(at, name)| theirs.get(at) != Some(name));
    misplaced.find_map(|(at, name)| {
        let name = name.as_ref()?;
        positions.get(name).map(|&there| (name.clone(), at + 1, there))
    })
}

/// A name for each column to be shown under. One with no name gets that of its position, and one whose name an earlier
/// column has gets `.1`, `.2` and so on after it.
pub fn distinct(names: Option<&Names>, width: usize, by_position: impl Fn(usize) -> String) -> Result<Vec<String>> {
    const BYTES_PER_COLUMN: usize = 192;
    let given = names.map(Names::entries).unwrap_or_default();
    let _reservation =
        Reservation::of::<u8>(width * BYTES_PER_COLUMN + given.iter().map(|(_, name)| 3 * name.len()).sum::<usize>())?;
    let mut first_with: HashMap<String, usize> = given.iter().rev().map(|(col, name)| (folded(name), *col)).collect();
    let mut repeats = HashMap::<String, usize>::new();
    let name_of = |col: usize| {
        let own = names.and_then(|names| names.get(col)).map_or_else(|| by_position(col), |name| name.to_string());
        let mut name = own.clone();
        while *first_with.entry(folded(&name)).or_insert(col) != col {
            let count = repeats.entry(folded(&own)).or_default();
            *count += 1;
            name = format!("{own}.{count}");
        }
        name
    };
    Ok((0..width).map(name_of).collect())
}
