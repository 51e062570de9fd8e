//! The names and types of a frame's columns. `C3` in third place is no name, and changes with its place.

use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;

use fedra_common::format::folded;
use fedra_common::frame::{Column, ColumnType};
use fedra_common::memory::Reservation;
use fedra_common::op::Axis;
use fedra_common::{Error, ErrorKind, Result};

/// Each column has a name, so this bounds the memory that they take before it is charged.
const MAX_COLUMNS: usize = 1 << 22;

/// Shared, and charged to the memory budget.
#[derive(Clone)]
pub struct Columns(Rc<(Vec<Column>, Reservation)>);

impl Columns {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        let columns = Vec::from_iter(columns);
        let room = Reservation::of::<u8>(columns.iter().map(|it| size_of::<Column>() + it.name.capacity()).sum())?;
        Ok(Self(Rc::new((columns, room))))
    }

    /// With the type that `kind` gives for each position and column.
    pub fn retyped(&self, kind: impl Fn(usize, &Column) -> Result<ColumnType>) -> Result<Self> {
        let retype = |(at, column): (usize, &Column)| Ok(Column { kind: kind(at, column)?, ..column.clone() });
        Self::new(self.iter().enumerate().map(retype).collect::<Result<Vec<_>>>()?)
    }
}

impl Deref for Columns {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.0.0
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

/// Each run of columns comes with the position that its first has had.
pub fn side_by_side<'a>(runs: impl IntoIterator<Item = (&'a [Column], usize)>) -> Result<Columns> {
    let columns = runs.into_iter().flat_map(|(run, first)| run.iter().zip(first..));
    let moved = |(now, (column, before)): (usize, (&Column, usize))| Column {
        name: if column.name == placeholder(before) { placeholder(now) } else { column.name.clone() },
        kind: column.kind,
    };
    Columns::new(columns.enumerate().map(moved))
}

/// The columns of frames that are joined so that the axis grows. Stacked frames take the first one's names.
pub fn bound<'a>(axis: Axis, mut all: impl Iterator<Item = &'a [Column]> + Clone) -> Result<Columns> {
    if axis == Axis::Cols {
        check_width(all.clone().map(<[_]>::len).sum())?;
        return side_by_side(all.map(|run| (run, 0)));
    }
    let mut columns = all.next().unwrap_or_default().to_vec();
    for below in all {
        ensure_same_order(&columns, below)?;
        for (column, other) in columns.iter_mut().zip(below) {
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

/// Matching columns by position is surely a mistake if one name has two positions. Gives the first such name, with
/// both positions counted from 1.
pub fn moved_name(ours: &[Option<String>], theirs: &[Option<String>]) -> Option<(String, usize, usize)> {
    let positions: HashMap<&String, usize> =
        theirs.iter().zip(1..).filter_map(|(name, position)| Some((name.as_ref()?, position))).collect();
    let mut misplaced = ours.iter().enumerate().filter(|&(at, name)| theirs.get(at) != Some(name));
    misplaced.find_map(|(at, name)| {
        let name = name.as_ref()?;
        positions.get(name).map(|&there| (name.clone(), at + 1, there))
    })
}

/// Names match whatever their case and outer spaces, as they do in `federated`.
pub fn position(columns: &[Column], name: &str) -> Result<usize> {
    let wanted = folded(name);
    let mut found = (0..columns.len()).filter(|&at| folded(&columns[at].name) == wanted);
    match (found.next(), found.next()) {
        (Some(at), None) => Ok(at),
        (Some(_), Some(_)) => Err(Error::invalid(format!("more than one column is named {name:?}"))),
        (None, _) => {
            let names = || columns.iter().map(|column| column.name.as_str());
            Err(Error::invalid(format!("the frame has no column {name:?}")).with_help(
                match fedra_dml::closest(name, names()) {
                    Some(likely) => format!("did you mean {likely:?}?"),
                    None => format!("its columns are {:?}", names().take(20).collect::<Vec<_>>()),
                },
            ))
        }
    }
}
