//! A frame as a script holds it: names and types, and a matrix for each of a [cell's](Cell) three numbers. Whatever
//! moves cells is the matrix op on each of them, so frames stay at the sites wherever matrices do.

pub mod columns;
mod compare;
mod fetched;

use std::collections::BTreeSet;
use std::ops::Range;

use fedra_common::data::frame::{Cell, Column, ColumnType};
use fedra_common::op::Axis;
use fedra_common::{Matrix, Result, Shape, ensure};
use fedra_planner::SiteId;
use fedra_planner::graph::{Graph, Tensor};

pub use self::columns::Columns;
pub use self::compare::with_scalar;
pub use self::fetched::FetchedFrame;

#[derive(Clone)]
pub struct Frame {
    pub columns: Columns,
    /// The cells' numbers, codes and checks. The last two are zero outside STRING columns.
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
        Ok(Self { columns, layers: [numbers.with_names(None), none.clone(), none], holders: BTreeSet::new() })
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
            part.columns = columns::side_by_side([(&self.columns[range.clone()], range.start)])?;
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
        let layers = layers(|at| graph.bind(axis, &Vec::from_iter(all().map(|frame| frame.layers[at].clone()))))?;
        match axis {
            Axis::Rows => self.columns = columns::stacked(all().map(|frame| &frame.columns[..]))?,
            Axis::Cols => {
                for frame in others {
                    self.columns.append(&frame.columns)?;
                }
            }
        }
        self.holders.extend(others.iter().flat_map(|frame| &frame.holders));
        Ok(Self { layers, ..self })
    }

    /// Assigns a block at this row and column. The columns keep their names, and widen their types as far as the block
    /// needs.
    pub fn assign(self, graph: &mut Graph, row: usize, col: usize, block: &Self) -> Result<Self> {
        let replaces_all = block.shape().rows == self.shape().rows;
        let Self { mut columns, layers: [numbers, codes, checks], mut holders } = self;
        let mut targets = [numbers, codes, checks].into_iter();
        let layers = layers(|at| graph.assign(targets.next().expect("three layers"), row, col, &block.layers[at]))?;
        for (at, new) in (col..).zip(block.columns.iter()) {
            columns.set_type(at, if replaces_all { new.kind } else { columns[at].kind.widened(new.kind)? })?;
        }
        holders.extend(&block.holders);
        Ok(Self { columns, layers, holders })
    }

    pub fn named(mut self, names: Vec<String>) -> Result<Self> {
        let (given, cols) = (names.len(), self.columns.len());
        ensure!(given == cols, "a frame of {cols} columns needs as many names, not {given}");
        self.columns =
            Columns::new(self.columns.iter().zip(names).map(|(column, name)| Column { name, kind: column.kind }))?;
        Ok(self)
    }

    /// The cells as numbers, which fails if one is a text. `first` is the number of columns before these, so that the
    /// error names the right column.
    pub fn to_matrix(&self, graph: &mut Graph, first: usize) -> Result<Tensor> {
        let [numbers, codes, _] = self.layers.clone();
        if self.has_texts() { graph.numbers(numbers, codes, first) } else { Ok(numbers) }
    }
}
