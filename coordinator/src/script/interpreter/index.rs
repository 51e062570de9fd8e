//! Reading and assigning parts of matrices, frames and lists.

use std::ops::Range;
use std::rc::Rc;

use fedra_common::op::Axis;
use fedra_common::{Error, Result, Shape, bail, ensure};
use fedra_planner::graph::{Graph, Names, Tensor};

use crate::exec::frame::Frame;
use crate::script::Context;
use crate::script::value::{List, Text, Value};
use crate::script_error::ScriptResult;

/// One side of an index, evaluated.
pub enum Subscript {
    All,
    /// A range of positions from 1, with both ends included.
    Between(i64, i64),
    Name(Text),
}

pub struct Subscripts {
    pub rows: Subscript,
    pub cols: Subscript,
}

impl Subscript {
    /// The positions, from 0, among `length` things called `noun`.
    fn within(&self, length: usize, noun: &str) -> Result<Range<usize>> {
        let (first, last) = match *self {
            Self::All => return Ok(0..length),
            Self::Between(first, last) => (first, last),
            Self::Name(_) => bail!("the {noun} of this matrix have no names"),
        };
        ensure!(first <= last, "the index {first}:{last} runs backwards");
        if first >= 1 && last as u64 <= length as u64 {
            return Ok(first as usize - 1..last as usize);
        }
        let index = if first == last { first.to_string() } else { format!("{first}:{last}") };
        let error = Error::invalid(format!("the index {index} is out of range: the number of {noun} is {length}"));
        Err(if first < 1 { error.with_help("indices start at 1") } else { error })
    }
}

/// The one column of this name, in any case, as for a data set's columns.
fn position_of(name: &str, names: &Names) -> Result<usize> {
    match names.find(name)[..] {
        [col] => Ok(col),
        [] => {
            let named = names.entries();
            let likely = fedra_dml::closest(name, named.iter().map(|(_, name)| &**name));
            let help = likely.map(|likely| format!("did you mean {likely:?}?"));
            Err(Error { help, ..Error::invalid(format!("the matrix has no column {name:?}")) })
        }
        _ => bail!("the matrix has several columns called {name:?}"),
    }
}

fn in_cheapest_order(
    graph: &Graph,
    cells: &Tensor,
    rows: Range<usize>,
    cols: Range<usize>,
) -> std::array::IntoIter<(Axis, Range<usize>), 2> {
    let mut cuts = [(Axis::Rows, rows), (Axis::Cols, cols)];
    cuts.rotate_left(usize::from(graph.cheapest_cut(cells) == Axis::Cols));
    cuts.into_iter()
}

impl Subscripts {
    fn of_matrix(&self, matrix: &Tensor) -> Result<[Range<usize>; 2]> {
        let cols = match (&self.cols, matrix.names()) {
            (Subscript::Name(name), Some(names)) => position_of(name, names).map(|col| col..col + 1)?,
            (cols, _) => cols.within(matrix.shape().cols, "columns")?,
        };
        Ok([self.rows.within(matrix.shape().rows, "rows")?, cols])
    }

    /// The rows and columns of a frame that are meant. A column may also go by its name.
    fn of_frame(&self, frame: &Frame) -> Result<[Range<usize>; 2]> {
        let Subscript::Name(name) = &self.cols else { return self.of_matrix(&frame.layers[0]) };
        let col = frame.columns.position(name)?;
        Ok([self.rows.within(frame.shape().rows, "rows")?, col..col + 1])
    }

    fn of_list(&self, list: &List) -> Result<Range<usize>> {
        ensure!(matches!(self.cols, Subscript::All | Subscript::Between(1, 1)), "a list takes one index");
        match &self.rows {
            Subscript::Name(name) => list.position(name).map(|position| position..position + 1),
            other => other.within(list.len(), "entries"),
        }
    }

    pub fn read(&self, cx: &mut Context, target: Value) -> ScriptResult<Value> {
        match target {
            Value::Matrix(matrix) => Ok(Value::Matrix(self.read_matrix(cx, &matrix)?)),
            Value::Frame(frame) => {
                let ([rows, cols], graph) = (self.of_frame(&frame)?, &mut cx.graph);
                let mut cuts = in_cheapest_order(graph, &frame.layers[0], rows, cols);
                Ok(cuts.try_fold(Frame::clone(&frame), |part, (axis, range)| part.slice(graph, axis, range))?.into())
            }
            Value::List(list) => {
                let positions = self.of_list(&list)?;
                Ok(list.part(positions)?.into())
            }
            other => Err(other.type_error("a matrix or list to index").into()),
        }
    }

    fn read_matrix(&self, cx: &mut Context, matrix: &Tensor) -> Result<Tensor> {
        let [rows, cols] = self.of_matrix(matrix)?;
        let mut cuts = in_cheapest_order(&cx.graph, matrix, rows, cols);
        cuts.try_fold(matrix.clone(), |part, (axis, range)| cx.graph.slice(&part, axis, range))
    }

    pub fn assign(&self, cx: &mut Context, target: Value, value: Value) -> ScriptResult<Value> {
        match target {
            Value::Matrix(matrix) => Ok(Value::Matrix(self.assign_matrix(cx, matrix, value)?)),
            Value::Frame(frame) => self.assign_frame(cx, Rc::unwrap_or_clone(frame), value),
            Value::List(list) => {
                let positions = self.of_list(&list)?;
                // Indexing gives a list, so a list as long as the index stands for its entries.
                let new = match &value {
                    Value::List(new) if new.len() == 1 || positions.len() != 1 => cx.get::<Vec<Value>>(value)?,
                    _ => vec![value],
                };
                ensure!(new.len() == positions.len(), "cannot assign {} entries to {}", new.len(), positions.len());
                let mut list = list.owned()?;
                for (position, value) in positions.zip(new) {
                    list.replace(position, value)?;
                }
                Ok(list.into())
            }
            other => Err(other.type_error("a matrix or list to index").into()),
        }
    }

    fn assign_frame(&self, cx: &mut Context, target: Frame, value: Value) -> ScriptResult<Value> {
        let [rows, cols] = self.of_frame(&target)?;
        let block = match value {
            Value::Frame(_) | Value::Matrix(_) => value.into_frame(cx)?,
            scalar => scalar.into_frame_row(cx, &target.columns[cols.clone()])?.repeated(&mut cx.graph, rows.len())?,
        };
        let shape = Shape::new(rows.len(), cols.len());
        ensure!(block.shape() == shape, "cannot assign {} cells to an index of {shape}", block.shape());
        Ok(target.assign(&mut cx.graph, rows.start, cols.start, &block)?.into())
    }

    fn assign_matrix(&self, cx: &mut Context, matrix: Tensor, value: Value) -> ScriptResult<Tensor> {
        let [rows, cols] = self.of_matrix(&matrix)?;
        let shape = Shape::new(rows.len(), cols.len());
        let block = match value {
            Value::Matrix(block) => block,
            scalar => crate::script::builtins::filled(cx, scalar, shape)?,
        };
        if block.shape() != shape {
            let help = (block.shape() == shape.transposed()).then(|| "did you mean to transpose it with `t()`?".into());
            return Err(Error {
                help,
                ..Error::invalid(format!("cannot assign a {} matrix to an index of {shape}", block.shape()))
            }
            .into());
        }
        Ok(cx.graph.assign(matrix, rows.start, cols.start, &block)?)
    }
}
