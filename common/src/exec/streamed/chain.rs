//! Row-wise steps that are run again for each block that is read.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use super::{cost_of, depth_above};
use crate::data::streamed::RowSource;
use crate::data::{BLOCK_ROWS, Stored, spans};
use crate::exec::dispatch;
use crate::op::{Cost, Instruction};
use crate::{Matrix, Result, Shape, bail};

/// Steps over the same rows, with their inputs. The values are numbered: first the inputs, then the steps. As a source
/// of rows, it gives those of the last step.
#[derive(Clone)]
pub struct Chain {
    inputs: Vec<Stored>,
    steps: Vec<Instruction>,
    /// The shape of each value.
    shapes: Vec<Shape>,
}

impl Chain {
    /// Checks the steps, and works out their shapes.
    pub fn new(inputs: Vec<Stored>, steps: Vec<Instruction>) -> Result<Self> {
        let mut shapes = Vec::from_iter(inputs.iter().map(Stored::shape));
        for Instruction { op, inputs } in &steps {
            let Some(read) = inputs.iter().map(|&input| shapes.get(input).copied()).collect::<Option<Vec<_>>>() else {
                bail!("a step of a chain reads a later one");
            };
            shapes.push(op.shape(&read)?);
        }
        Ok(Self { inputs, steps, shapes })
    }

    pub fn inputs(&self) -> &[Stored] {
        &self.inputs
    }

    pub fn steps(&self) -> &[Instruction] {
        &self.steps
    }

    fn shape(&self) -> Shape {
        self.shapes[self.shapes.len() - 1]
    }

    fn block(&self, rows: Range<usize>) -> Result<Matrix> {
        let mut blocks: Vec<Option<Matrix>> = vec![None; self.shapes.len()];
        for (Instruction { op, inputs }, at) in self.steps.iter().zip(self.inputs.len()..) {
            let mut read = Vec::with_capacity(inputs.len());
            for (position, &input) in inputs.iter().enumerate() {
                read.push(match &mut blocks[input] {
                    _ if !op.cuts(position, self.shapes[input], self.shape().rows) => self.inputs[input].whole()?,
                    Some(block) => block.clone(),
                    unread => unread.insert(self.inputs[input].rows(rows.clone())?).clone(),
                });
            }
            let (op, shape) = (op.for_rows(rows.start, rows.len()), self.shapes[at].with_rows(rows.len()));
            blocks[at] =
                Some(dispatch::run(&op, &Vec::from_iter(&read), shape, &AtomicBool::new(false))?.into_matrix()?);
        }
        Ok(blocks.pop().flatten().expect("a chain has a step"))
    }
}

impl RowSource for Chain {
    /// The blocks are those of the pass that first ran the steps, since a kernel's rounding may depend on its block.
    fn rows(&self, rows: Range<usize>) -> Result<Matrix> {
        let covering =
            rows.start - rows.start % BLOCK_ROWS..rows.end.next_multiple_of(BLOCK_ROWS).min(self.shape().rows);
        let part = |block: Range<usize>| {
            let wanted = rows.start.max(block.start) - block.start..rows.end.min(block.end) - block.start;
            Ok(self.block(block)?.slice_rows(wanted))
        };
        let parts = spans(covering, BLOCK_ROWS).map(part).collect::<Result<Vec<_>>>()?;
        Matrix::stacked(&parts, self.shape().cols, parts.iter().all(Matrix::is_sparse))
    }

    fn cost(&self) -> f64 {
        /// Light arithmetic on a block in the cache is this many times as fast as reading the block.
        const CACHE_SPEED_UP: f64 = 8.0;
        let reading: f64 = self.inputs.iter().map(cost_of).sum();
        // A step on sparse rows takes time for their entries alone.
        let density = self.inputs.iter().filter(|it| it.spill().is_some()).map(Stored::density).reduce(f64::max);
        let computing = self.steps.iter().zip(&self.shapes[self.inputs.len()..]).map(|(step, shape)| {
            let bytes = shape.bytes(None) as f64 * density.unwrap_or(1.0);
            match step.op.cost() {
                Cost::Product => bytes * (1.0 + self.shapes[step.inputs[0]].cols as f64 / 4.0) / CACHE_SPEED_UP,
                cost if cost.is_light() => bytes / CACHE_SPEED_UP,
                _ => bytes * CACHE_SPEED_UP,
            }
        });
        reading + computing.sum::<f64>()
    }

    fn depth(&self) -> usize {
        depth_above(&self.inputs)
    }
}
