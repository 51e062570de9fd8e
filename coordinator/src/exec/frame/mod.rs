//! A frame as a script holds it: names and types, and a matrix for each of a [cell's](Cell) three numbers. Whatever
//! moves cells is the matrix op on each of them, so frames stay at the sites wherever matrices do.

pub mod columns;
mod compare;
mod fetched;
mod levels;
mod numbers;

use std::collections::BTreeSet;
use std::ops::Range;

use fedra_common::data::frame::{Cell, ColumnType};
use fedra_common::op::Axis;
use fedra_common::{Matrix, Result, Shape, ensure};
use fedra_planner::SiteId;
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::placement::Placement;

pub use self::columns::Columns;
pub use self::compare::with_scalar;
pub use self::fetched::FetchedFrame;
pub use self::levels::Levels;
pub use self::numbers::{WORDS_HELP, search_table};

#[derive(Clone)]
pub struct Frame {
    pub columns: Columns,
    /// The cells' numbers, codes and checks. The last two are zero outside the columns that hold text.
    pub layers: [Tensor; 3],
    /// The sites that may have to be asked for the strings behind the frame's codes.
    pub holders: BTreeSet<SiteId>,
}

/// Makes a frame's three layers, each from its position.
pub fn layers<T, E>(mut layer: impl FnMut(usize) -> Result<T, E>) -> Result<[T; 3], E> {
    Ok([layer(0)?, layer(1)?, layer(2)?])
}

impl Frame {
    pub fn of_numbers(graph: &mut Graph, numbers: Tensor, kind: ColumnType) -> Result<Self> {
        let columns = Columns::of_matrix(numbers.names(), numbers.shape().cols, kind)?;
        let none = graph.filled(0.0, numbers.shape())?;
        Ok(Self {
            columns,
            layers: [numbers.with_names(None).into_plain(), none.clone(), none],
            holders: BTreeSet::new(),
        })
    }

    /// Makes a frame of cells, row by row, whose strings are in the job's dictionary.
    pub fn of_cells(graph: &mut Graph, columns: Columns, rows: usize, cells: &[Cell]) -> Result<Self> {
        let shape = Shape::new(rows, columns.len());
        let layers = layers(|at| {
            let layer = fedra_common::Dense::from_fn(shape, |row, col| cells[row * shape.cols + col].layers()[at])?;
            Ok(graph.constant(Matrix::from(layer)))
        })?;
        Ok(Self { columns, layers, holders: BTreeSet::new() })
    }

    pub fn shape(&self) -> Shape {
        self.layers[0].shape()
    }

    pub fn has_texts(&self) -> bool {
        self.columns.iter().any(|column| column.kind.holds_text())
    }

    /// A frame with the same columns, and each layer changed.
    pub fn map(&self, mut change: impl FnMut(usize, &Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(Self { layers: layers(|at| change(at, &self.layers[at]))?, ..self.clone() })
    }

    /// A frame of one row, repeated.
    pub fn repeated(&self, graph: &mut Graph, rows: usize) -> Result<Self> {
        let zeros = graph.filled(0.0, self.shape().with_rows(rows))?;
        self.map(|_, row| graph.zip(fedra_common::op::Binary::Add, vec![zeros.clone(), row.clone()]))
    }

    pub fn slice(&self, graph: &mut Graph, axis: Axis, range: Range<usize>) -> Result<Self> {
        let mut part = self.map(|_, layer| graph.slice(layer, axis, range.clone()))?;
        if axis == Axis::Cols {
            part.columns = self.columns.picked([range])?;
        }
        Ok(part)
    }

    /// Binds frames along an axis. There is at least one.
    pub fn bind(graph: &mut Graph, axis: Axis, frames: &[Self]) -> Result<Self> {
        frames[0].clone().followed_by(graph, axis, &frames[1..])
    }

    /// This frame with others below or beside it. Its columns are added to in place, if nothing else holds them.
    pub fn followed_by(mut self, graph: &mut Graph, axis: Axis, others: &[Self]) -> Result<Self> {
        let all = || [&self].into_iter().chain(others);
        let stacks_texts = axis == Axis::Rows && all().any(Self::has_texts);
        let layers = layers(|at| {
            let layer =
                |frame: &Self| if stacks_texts { frame.at_sites(graph, at) } else { Ok(frame.layers[at].clone()) };
            let parts = all().map(layer).collect::<Result<Vec<_>>>()?;
            graph.bind(axis, &parts)
        })?;
        for frame in others {
            match axis {
                Axis::Rows => self.columns.stack(&frame.columns)?,
                Axis::Cols => self.columns.append(&frame.columns)?,
            }
            self.holders.extend(&frame.holders);
        }
        Ok(Self { layers, ..self })
    }

    /// A layer, at the sites that hold the frame's numbers. Codes that are the same in every row may be the
    /// coordinator's, but no site takes those once they differ from row to row. This computes on no column.
    fn at_sites(&self, graph: &mut Graph, at: usize) -> Result<Tensor> {
        let (numbers, layer, cols) = (&self.layers[0], &self.layers[at], self.columns.len());
        if numbers.placement() != Placement::Rows || layer.placement() != Placement::Local {
            return Ok(layer.clone());
        }
        let both = graph.bind(Axis::Cols, &[numbers.clone(), layer.clone()])?;
        graph.slice(&both, Axis::Cols, cols..2 * cols)
    }

    /// Assigns a block at this row and column. The columns keep their names, and widen their types as far as the block
    /// needs.
    pub fn assign(mut self, graph: &mut Graph, row: usize, col: usize, block: &Self) -> Result<Self> {
        let replaces_all = block.shape().rows == self.shape().rows;
        if !replaces_all && (self.has_texts() || block.has_texts()) {
            self.layers = layers(|at| self.at_sites(graph, at))?;
        }
        let Self { mut columns, layers: [numbers, codes, checks], mut holders } = self;
        let mut targets = [numbers, codes, checks].into_iter();
        let layers = layers(|at| graph.assign(targets.next().expect("three layers"), row, col, &block.layers[at]))?;
        for at in 0..block.columns.len() {
            if replaces_all {
                columns.adopt(col + at, &block.columns, at)?;
            } else {
                columns.widen(col + at, &block.columns, at)?;
            }
        }
        holders.extend(&block.holders);
        Ok(Self { columns, layers, holders })
    }

    /// These cells, but those of `other` where `test` is not zero. A single row or column of any of them is broadcast.
    pub fn unless(&self, graph: &mut Graph, test: &Tensor, other: &Self) -> Result<Self> {
        let select = |graph: &mut Graph, at: usize| {
            Ok(graph.select(test.clone(), other.layers[at].clone(), self.layers[at].clone())?.with_names(None))
        };
        let numbers: Tensor = select(graph, 0)?;
        let (shape, has_texts) = (numbers.shape(), self.has_texts() || other.has_texts());
        let layers = layers(|at| match at {
            0 => Ok(numbers.clone()),
            _ if has_texts => select(graph, at),
            _ => graph.filled(0.0, shape),
        })?;
        let mut columns = match self.columns.len() == shape.cols {
            true => self.columns.clone(),
            false => self.columns.picked(std::iter::repeat_n(0..1, shape.cols))?,
        };
        for at in 0..shape.cols {
            columns.widen(at, &other.columns, at % other.columns.len())?;
        }
        Ok(Self { columns, layers, holders: &self.holders | &other.holders })
    }

    /// These cells, but missing in the rows where a column of tests is zero.
    pub fn blanked_unless(&self, graph: &mut Graph, test: &Tensor) -> Result<Self> {
        self.map(|at, layer| {
            let gap = graph.scalar(Cell::MISSING.layers()[at])?;
            if at > 0 && !self.has_texts() { Ok(layer.clone()) } else { graph.select(test.clone(), layer.clone(), gap) }
        })
    }

    pub fn named(self, names: Vec<String>) -> Result<Self> {
        let (given, cols) = (names.len(), self.columns.len());
        ensure!(given == cols, "a frame of {cols} columns needs as many names, not {given}");
        Ok(Self { columns: self.columns.renamed(names)?, ..self })
    }
}
