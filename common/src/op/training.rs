//! A fold of a graph over mini-batches: a site trains a model on its own rows, in one op.

use std::ops::Range;
use std::sync::Arc;

use super::{Number, Op, Trees};
use crate::{Error, ErrorKind, Result, Shape, bail, ensure};

/// The most steps in a body. A ResNet-50 with its gradients and Adam takes about 6,000.
pub const MAX_BODY_STEPS: usize = 16_384;

/// The most stages of a training: one for the full batches, and one for a last batch of another size. The members of a
/// cohort also get each other's, with no batches.
const MAX_STAGES: usize = 1024;

/// The most passes over a range's rows in one round.
const MAX_PASSES: f64 = 1e4;

/// Features and labels: the inputs that are cut into batches. They come first.
pub const BATCHED_INPUTS: usize = 2;

/// One worker's training in one round.
///
/// The inputs are features, labels, the values that are carried from batch to batch, and then each stage's constants.
/// The result is partial: one column with the cells of the reported values, times the weight.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Training {
    pub batching: Batching,
    pub stages: Vec<Stage>,
    /// How many of the carried values, from the first, make up the result.
    pub reported: usize,
    /// A number that goes into the seed of each generator, as does the batch's position. It also seeds a shuffle.
    pub seed: u64,
    pub precision: Precision,
}

/// Which rows make up the batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Batching {
    /// The stages' batches follow each other from this row on.
    InOrder { first_row: usize, weight: Number },
    /// The range's rows in a random order, so many times over, and the weight is their number. The one stage states no
    /// batches, so the op is the same for any number of rows.
    Shuffled { passes: Number },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    Double,
    Single,
}

/// Batches of one size, one after the other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    pub batches: usize,
    pub body: Arc<Body>,
}

/// What is done for one batch. Its values are numbered: the batch's features and labels, the carried values, the
/// constants, and then the steps. A body that exists has passed its shape rules.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Body {
    shapes: Vec<Shape>,
    steps: Vec<Instruction>,
    next: Vec<usize>,
}

/// An op on earlier values of a body. A reduction is finished at once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub op: Op,
    pub inputs: Vec<usize>,
}

impl Body {
    /// Checks the steps, and works out their shapes. `next` names, for each carried value, the one that takes its
    /// place.
    pub fn new(inputs: Vec<Shape>, steps: Vec<Instruction>, next: Vec<usize>) -> Result<Self> {
        Self::check_length(steps.len())?;
        ensure!(inputs.len() >= BATCHED_INPUTS + next.len(), "training lacks an input");
        ensure!(inputs[0].rows == inputs[1].rows && inputs[0].rows > 0, "a batch needs rows, each with its label");
        let mut shapes = inputs;
        for Instruction { op, inputs } in &steps {
            Self::check_op(op)?;
            let Some(inputs) = inputs.iter().map(|&input| shapes.get(input).copied()).collect::<Option<Vec<_>>>()
            else {
                bail!("a step of the training reads a later one");
            };
            shapes.push(op.shape(&inputs)?);
        }
        let keeps_shapes = next.iter().zip(&shapes[BATCHED_INPUTS..]).all(|(&next, was)| shapes.get(next) == Some(was));
        ensure!(keeps_shapes, "a value that is carried from batch to batch must keep its shape");
        Ok(Self { shapes, steps, next })
    }

    pub fn check_length(steps: usize) -> Result<()> {
        if steps <= MAX_BODY_STEPS {
            return Ok(());
        }
        Err(Error::new(ErrorKind::TooLarge, format!("a traced function may take at most {MAX_BODY_STEPS} ops"))
            .with_help("work on all rows at once, not row by row"))
    }

    /// Fails for an op that a body cannot contain: a nested training, or a step of a search that takes several rounds.
    pub fn check_op(op: &Op) -> Result<()> {
        if matches!(op, Op::Train(_) | Op::QuantileQuery { .. } | Op::Keyed(_) | Op::Trees(Trees::Histogram(_))) {
            Err(Self::unsupported_op(op))
        } else {
            Ok(())
        }
    }

    /// The error for an op that cannot be a step of a body.
    pub fn unsupported_op(op: &impl std::fmt::Display) -> Error {
        Error::invalid(format!("`{op}` cannot run within a batch of training or a gradient"))
    }

    /// The shape of each value.
    pub fn shapes(&self) -> &[Shape] {
        &self.shapes
    }

    pub fn inputs(&self) -> &[Shape] {
        &self.shapes[..self.shapes.len() - self.steps.len()]
    }

    pub fn steps(&self) -> &[Instruction] {
        &self.steps
    }

    pub fn next(&self) -> &[usize] {
        &self.next
    }

    pub fn batch_rows(&self) -> usize {
        self.shapes[0].rows
    }

    fn carried(&self) -> &[Shape] {
        &self.shapes[BATCHED_INPUTS..][..self.next.len()]
    }

    fn constants(&self) -> &[Shape] {
        &self.inputs()[BATCHED_INPUTS + self.next.len()..]
    }
}

impl Training {
    pub(super) fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        ensure!((1..=MAX_STAGES).contains(&self.stages.len()), "training takes 1 to {MAX_STAGES} sizes of batch");
        let (carried, mut length) = (self.stages[0].body.carried(), 0_usize);
        let constants = self.stages.iter().flat_map(|stage| stage.body.constants());
        let Some((&[features, labels], others)) = inputs.split_first_chunk() else { bail!("training lacks an input") };
        let mut fits = features.rows == labels.rows && others.iter().eq(carried.iter().chain(constants));
        for Stage { batches, body } in &self.stages {
            let batch = [features, labels].map(|shape| shape.with_rows(body.batch_rows()));
            fits &= body.shapes[..BATCHED_INPUTS] == batch && body.carried() == carried;
            length = length.saturating_add(batches.saturating_mul(body.batch_rows()));
        }
        match self.batching {
            Batching::InOrder { first_row, .. } => {
                fits &= (length > 0 || features.rows == 0) && first_row.saturating_add(length) <= features.rows;
            }
            Batching::Shuffled { passes: Number(passes) } => {
                ensure!(passes > 0.0 && passes <= MAX_PASSES, "a round takes above 0 and up to {MAX_PASSES} epochs");
                fits &= self.stages.len() == 1 && length == 0;
            }
        }
        ensure!(fits && self.reported <= carried.len(), "these inputs do not fit the training");
        Ok(Shape::new(carried[..self.reported].iter().map(|shape| shape.cells()).fold(0, usize::saturating_add), 1))
    }

    /// Where the carried values are among the inputs. This and the methods below rely on the shape rule.
    pub fn carried(&self) -> Range<usize> {
        BATCHED_INPUTS..BATCHED_INPUTS + self.stages[0].body.next.len()
    }

    /// Each stage's body, with its constants from among the inputs.
    pub fn bodies<'a, T>(&'a self, inputs: &'a [T]) -> impl Iterator<Item = (&'a Body, &'a [T])> {
        let mut rest = &inputs[self.carried().end..];
        self.stages.iter().map(move |Stage { body, .. }| {
            (&**body, rest.split_off(..body.constants().len()).expect("the shape rule has counted them"))
        })
    }

    /// For each stage, the rows in a batch and the number of batches, in a range of so many rows.
    pub fn batches(&self, range_rows: usize) -> impl Iterator<Item = (usize, usize)> {
        self.stages.iter().map(move |Stage { batches, body }| {
            let size = body.batch_rows();
            match self.batching {
                Batching::InOrder { .. } => (size, *batches),
                Batching::Shuffled { passes } => (size, (passes.0 * range_rows.div_ceil(size) as f64).ceil() as usize),
            }
        })
    }

    /// The rows in all its batches together.
    pub fn rows(&self, range_rows: usize) -> f64 {
        self.batches(range_rows).map(|(size, count)| size as f64 * count as f64).sum()
    }

    pub fn weight(&self, range_rows: usize) -> f64 {
        match self.batching {
            Batching::InOrder { weight, .. } => weight.0,
            Batching::Shuffled { .. } => range_rows as f64,
        }
    }

    /// Whether it draws random numbers, into whose seed a site may mix its secret.
    pub fn is_random(&self) -> bool {
        matches!(self.batching, Batching::Shuffled { .. }) || self.steps().any(|step| step.op.is_random())
    }

    /// The steps of all its stages.
    pub fn steps(&self) -> impl Iterator<Item = &Instruction> {
        self.stages.iter().flat_map(|stage| stage.body.steps())
    }
}
