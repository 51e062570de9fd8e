//! One side of an index, and the rows or columns that it picks.

use std::ops::Range;
use std::rc::Rc;

use fedra_common::op::Axis;
use fedra_common::{Error, Result, Shape, bail, ensure};
use fedra_planner::graph::{Names, Tensor};

use crate::script::Context;
use crate::script::filter::Mask;
use crate::script::value::{List, Text, Value};
use crate::script_error::ScriptResult;

/// One side of an index, evaluated.
pub enum Subscript {
    All,
    /// A range of positions from 1, with both ends included.
    Between(i64, i64),
    Name(Text),
    /// Names and positions.
    List(Rc<List>),
    Condition(Tensor),
}

/// What a subscript picks along an axis, counted from 0.
pub enum Picked {
    Run(Range<usize>),
    /// One or more runs, in the order in which they were asked for.
    Runs(Vec<Range<usize>>),
    /// The rows for which a condition holds.
    Where(Mask),
}

impl Subscript {
    /// The subscript for a value that stands alone, and not in a range.
    pub fn of(cx: &mut Context, value: Value) -> ScriptResult<Self> {
        Ok(match value {
            Value::Integer(position) => Self::Between(position, position),
            Value::List(list) => Self::List(list),
            name if name.is_string() => Self::Name(cx.get(name)?),
            other => match other.into_numbers(cx)? {
                Value::Matrix(cells) if cells.shape() != Shape::SCALAR || cells.is_boolean() => Self::Condition(cells),
                position => cx.get(position).map(|position| Self::Between(position, position))?,
            },
        })
    }

    /// The subscript for an entry of a list.
    pub fn of_entry(cx: &mut Context, entry: &Value) -> ScriptResult<Self> {
        if entry.is_string() {
            return Ok(Self::Name(cx.get(entry.clone())?));
        }
        ensure!(!matches!(entry, Value::Boolean(_)), "a list in an index holds names and positions, not TRUE or FALSE");
        cx.get(entry.clone()).map(|position| Self::Between(position, position))
    }

    /// Picks among the rows or columns of a matrix or frame. `effect` says what becomes of a row whose condition is
    /// missing.
    pub fn pick(&self, cx: &mut Context, target: &Value, axis: Axis, effect: &str) -> ScriptResult<Picked> {
        let length = axis.length(cells_of(target).shape());
        let positions = match self {
            Self::Name(name) => vec![position_of(name, target, axis)?],
            Self::List(list) => {
                ensure!(list.len() > 0, "the list in the index is empty");
                let position = |entry| match Self::of_entry(cx, entry)? {
                    Self::Name(name) => Ok(position_of(&name, target, axis)?),
                    position => Ok(position.within(cx, length, axis.noun())?.start),
                };
                list.values().map(position).collect::<ScriptResult<_>>()?
            }
            // One cell is a position, unless there is just one row or column for it to be the condition of.
            Self::Condition(condition) if condition.shape() != Shape::SCALAR || length == 1 => {
                let mask = Mask::new(cx, condition, axis, length, effect)?;
                if axis == Axis::Rows {
                    return Ok(Picked::Where(mask));
                }
                mask.verify(cx)?;
                let mask = cx.cells(&mask.cells)?;
                (0..length).filter(|&at| mask.get(at, 0) != 0.0).collect()
            }
            _ => return Ok(Picked::Run(self.within(cx, length, axis.noun())?)),
        };
        let runs: Vec<_> = positions.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect();
        Ok(if runs.len() > 1 { Picked::Runs(runs) } else { Picked::Run(runs.into_iter().next().unwrap_or(0..0)) })
    }

    /// The positions, from 0, among `length` things called `noun`.
    pub fn within(&self, cx: &mut Context, length: usize, noun: &str) -> ScriptResult<Range<usize>> {
        let (first, last) = match self {
            Self::All => return Ok(0..length),
            &Self::Between(first, last) => (first, last),
            Self::Condition(cell) => cx.get(Value::Matrix(cell.clone())).map(|position| (position, position))?,
            Self::Name(_) | Self::List(_) => bail!("these {noun} cannot be picked by a list or by name"),
        };
        ensure!(first <= last, "the index {first}:{last} runs backwards");
        if first >= 1 && last as u64 <= length as u64 {
            return Ok(first as usize - 1..last as usize);
        }
        let index = if first == last { first.to_string() } else { format!("{first}:{last}") };
        let error = Error::invalid(format!("the index {index} is out of range: the number of {noun} is {length}"));
        Err(if first < 1 { error.with_help("indices start at 1") } else { error }.into())
    }
}

/// A matrix itself, or a frame's numbers.
pub fn cells_of(target: &Value) -> &Tensor {
    match target {
        Value::Matrix(matrix) => matrix,
        Value::Frame(frame) => &frame.layers[0],
        _ => unreachable!("only matrices and frames have rows and columns"),
    }
}

/// Whether a matrix or frame has names for its columns, and not this one.
pub fn lacks_column(target: &Value, name: &str) -> Result<bool> {
    Ok(match target {
        Value::Frame(frame) => frame.columns.find(name)?.is_none(),
        matrix => cells_of(matrix).names().is_some_and(|names| names.find(name).is_empty()),
    })
}

fn position_of(name: &str, target: &Value, axis: Axis) -> Result<usize> {
    let (names, noun) = match (target, axis) {
        (Value::Frame(frame), Axis::Cols) => return frame.columns.position(name),
        (Value::Frame(_), Axis::Rows) => {
            let help = format!("write `[, {name:?}]` for a column, or a condition for rows");
            return Err(Error::invalid("the rows of a frame have no names").with_help(help));
        }
        (matrix, Axis::Rows) => (cells_of(matrix).row_names(), "row"),
        (matrix, Axis::Cols) => (cells_of(matrix).names(), "column"),
    };
    let Some(names) = names else { bail!("the {} of this matrix have no names", axis.noun()) };
    position_among(name, names, noun)
}

/// The one row or column of this name. Case matters only between names that differ in nothing else, as categories may.
fn position_among(name: &str, names: &Names, noun: &str) -> Result<usize> {
    let found = names.find(name);
    let exact: Vec<usize> = found.iter().copied().filter(|&at| names.get(at).is_some_and(|it| *it == *name)).collect();
    match (&found[..], &exact[..]) {
        ([at], _) | (_, [at]) => Ok(*at),
        ([], _) => {
            let named = names.entries();
            let likely = fedra_dml::closest(name, named.iter().map(|(_, name)| &**name));
            let help = likely.map(|likely| format!("did you mean {likely:?}?"));
            Err(Error { help, ..Error::invalid(format!("the matrix has no {noun} {name:?}")) })
        }
        _ => bail!("the matrix has several {noun}s called {name:?}"),
    }
}
