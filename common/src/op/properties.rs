//! The columns of the [table of ops](Op::properties), and what each of their values means.
#![deny(clippy::wildcard_enum_match_arm)]

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Axis, Binary, ConvOrPool, Generator, Keyed, MergeKind, Op, Over, Reduction, Training, Unary, Window};
use crate::Shape;

/// One op's entry in the table. An entry that leaves a default standing can make a job slow or have it refused, but
/// cannot let more leave a site.
#[derive(Clone, Copy)]
pub struct Properties<'a> {
    pub name: Name,
    pub form: Form,
    /// How many inputs, from the first, are cut into ranges along with the rows. Every range sees the others whole.
    /// By default all are cut, unless the form is [`Form::Whole`].
    pub cut_inputs: usize,
    /// How many rows its kernel takes at a time. By default a block, unless its form is [`Form::Whole`].
    pub grain: Grain,
    pub flow: Flow<'a>,
    /// What the op makes of the positions that its flow combines. With none, the default, a site that releases only
    /// aggregates refuses to let it combine rows.
    pub aggregate: Option<Aggregate<'a>>,
    /// How its partial results merge. An op has this exactly if its form is [`Form::Reducing`].
    pub merge: Option<MergeKind>,
    /// How to estimate the result's density. By default every cell is stored.
    pub density: Density,
    /// How the op's time grows with its inputs. By default [`Cost::Light`].
    pub cost: Cost<'a>,
}

/// An op's name in plans, statistics and the audit log, in one or two parts.
#[derive(Clone, Copy)]
pub struct Name(&'static str, Option<&'static str>);

/// How an op divides over ranges of rows. Blocks, threads and sites all divide by this one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Each range of the inputs' rows gives the same range of the result's.
    RowWise,
    /// Each range gives a [partial result](crate::exec::partial), and those merge.
    Reducing,
    /// The kernel takes its inputs whole.
    Whole,
}

/// How many of a range's rows an op's kernel takes at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// A block, so that the op is fused with its neighbours.
    Block,
    /// Many blocks, in a pass of its own, since each call costs as much as the result is large.
    Batch,
    /// All of them, since the result depends on their order, or its layout on all their values.
    Range,
}

/// Which rows and columns of an op's inputs lie behind each cell of its result. The disclosure rules, the provenance of
/// rows and columns, and the names of columns all follow from it.
#[derive(Clone, Copy)]
pub enum Flow<'a> {
    /// The op has no inputs.
    Generated(&'a Generator),
    /// Each cell comes from the inputs' cells in the same place. An axis of length 1 is broadcast.
    ElementWise(ElementWise),
    /// Cells keep their values and change their places.
    Move(Move<'a>),
    /// Each row comes, in any way, from the same row of the cut inputs and from all of the other inputs.
    WithinRows,
    /// Each row is the row of the second input that the first input's label names.
    Lookup,
    /// The first input's `inner` axis is paired with the second's rows and summed over. Their other axes remain.
    Product { inner: Axis },
    /// Each cell comes from the cells up to its own place along the axis.
    Scan(Axis),
    /// The inputs are paired element-wise, and one axis or both are collapsed.
    Reduce(Over),
    /// The rows of the cut inputs are collapsed. These axes of the result run over the inputs' columns.
    AcrossRows(&'static [Axis]),
    /// The inputs are paired element-wise, and each row goes to the cell that its labels name.
    Table,
    /// Batches of rows go through the training's own graph.
    Training(&'a Training),
    /// The rows' keys decide which go together, in a group or in a join.
    Keyed(&'a Keyed),
}

/// The kinds of [`Flow::ElementWise`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ElementWise {
    /// A function of the cells, after which each column still has its name and its provenance.
    Arithmetic,
    /// A function of the cells, after which the columns are no longer told apart.
    Opaque,
    /// The first input as it is, or an error that names one of its columns.
    Check,
    /// The cell's position decides what becomes of it.
    ByPosition,
    /// Each cell of the first input is looked up in all of the second.
    InTable,
}

/// The kinds of [`Flow::Move`], each as the [`Op`] of that name moves cells.
#[derive(Clone, Copy)]
pub enum Move<'a> {
    Transpose,
    Slice(Axis, &'a Range<usize>),
    Reverse(Axis),
    Filter(Axis),
    Bind(Axis),
    Assign { row: usize, col: usize },
    Reshape,
    Diagonal { first_col: usize },
}

/// What an op computes from the positions that it combines. Where those are a data set's rows, this tells the site how
/// to count the rows behind each cell, and what the result gives away.
#[derive(Clone, Copy)]
pub enum Aggregate<'a> {
    /// A reduction of the values, with weights if there is a further input.
    Reduce(Reduction, Over),
    /// A reduction of the first input's values up to each position.
    Running(Reduction),
    /// A reduction of each column of the second input, under each column of weights in the first.
    Grouped(Reduction),
    /// Sums of products of the two inputs. A `symmetric` result has each sum twice.
    Products { symmetric: bool },
    /// Any other sum over the rows that is linear in each input, with no negative coefficient.
    Multilinear,
    /// Sums of the third input's weights, by the labels in the first two.
    Table(Shape),
    /// A number of rows, which a shape tells: those at which a filter's mask is not zero, or those that an index gives.
    Count,
    /// The distinct values, with how often each occurs.
    Distinct,
    /// Quantiles of the first input under the weights in the second, or a step towards them.
    Quantiles,
    /// Cox's partial likelihood, with its derivatives.
    PartialLikelihood,
    /// A model that is trained on batches of the rows.
    Model(&'a Arc<Training>),
    /// Sums of gradients in bins, of which a bin may hold a single row.
    Histogram,
}

/// The kinds of result that are the very values of single rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SingleValues {
    /// Extremes, their positions, and quantiles.
    OrderStatistics,
    Categories,
}

/// How the planner estimates the share of a result's cells that are stored.
#[derive(Clone, Copy)]
pub enum Density {
    Fixed(f64),
    /// The density of the input at this position.
    OfInput(usize),
    /// The mean of the inputs' densities, weighted by their sizes.
    Mean,
    /// It depends on what this function makes of a zero.
    Map(Unary),
    /// It depends on what this function makes of zeros on either side.
    Zip(Binary),
    /// That of a matrix product whose factors have their zeros at random.
    Product,
    /// Each row of the input fills at most one cell.
    CellPerRow,
    /// Only a few cells are filled, although the result's width grows with the input's rows.
    FewValues,
}

/// How the time that an op takes grows with its inputs.
#[derive(Clone, Copy)]
pub enum Cost<'a> {
    /// The result shares its input's memory.
    View,
    /// It reads only the cells that it writes.
    Copy,
    /// It copies its inputs, unless there is only one.
    Join,
    /// It reads its inputs and writes its result, with a few instructions for each cell.
    Light,
    /// It reads and writes as much, but does enough for each cell that a result is worth keeping.
    Heavy,
    /// Each stored cell of the first input is multiplied once for each column of the result.
    Product,
    /// Half of a product: only one triangle is computed.
    Gram,
    /// Each cell of the filters is multiplied at each position of the window in each image.
    Convolution(ConvOrPool, &'a Window),
    /// The training's body runs once for each batch.
    Training(&'a Training),
    /// It grows with the cube of a side, as in a decomposition.
    Cubic,
}

pub(super) fn row_wise<'a>(name: impl Into<Name>, flow: Flow<'a>) -> Properties<'a> {
    Properties { form: Form::RowWise, cut_inputs: usize::MAX, grain: Grain::Block, ..whole(name, flow) }
}

pub(super) fn reducing<'a>(
    name: impl Into<Name>,
    flow: Flow<'a>,
    aggregate: Aggregate<'a>,
    merge: MergeKind,
) -> Properties<'a> {
    Properties { form: Form::Reducing, merge: Some(merge), ..row_wise(name, flow).aggregate(aggregate) }
}

pub(super) fn whole<'a>(name: impl Into<Name>, flow: Flow<'a>) -> Properties<'a> {
    Properties {
        name: name.into(),
        form: Form::Whole,
        cut_inputs: 0,
        grain: Grain::Range,
        flow,
        aggregate: None,
        merge: None,
        density: Density::Fixed(1.0),
        cost: Cost::Light,
    }
}

impl<'a> Properties<'a> {
    #[inline]
    pub(super) fn cuts_first(self, cut_inputs: usize) -> Self {
        Self { cut_inputs, ..self }
    }

    #[inline]
    pub(super) fn grain(self, grain: Grain) -> Self {
        Self { grain, ..self }
    }

    #[inline]
    pub(super) fn aggregate(self, aggregate: Aggregate<'a>) -> Self {
        Self { aggregate: Some(aggregate), ..self }
    }

    #[inline]
    pub(super) fn density(self, density: Density) -> Self {
        Self { density, ..self }
    }

    #[inline]
    pub(super) fn cost(self, cost: Cost<'a>) -> Self {
        Self { cost, ..self }
    }
}

impl Op {
    pub fn form(&self) -> Form {
        self.properties().form
    }

    pub fn flow(&self) -> Flow<'_> {
        self.properties().flow
    }

    pub fn aggregate(&self) -> Option<Aggregate<'_>> {
        self.properties().aggregate
    }

    #[inline]
    pub fn merge_kind(&self) -> Option<MergeKind> {
        self.properties().merge
    }

    pub fn cost(&self) -> Cost<'_> {
        self.properties().cost
    }

    pub fn grain(&self) -> Grain {
        self.properties().grain
    }

    /// The number of rows that a row-wise or reducing op runs over.
    pub fn rows_spanned(&self, inputs: &[Shape], output: Shape) -> usize {
        if self.form() == Form::Reducing { inputs[0].rows } else { output.rows }
    }

    /// Whether an input is cut into ranges along with those rows. One that is broadcast over them is not.
    pub fn cuts(&self, position: usize, input: Shape, rows_spanned: usize) -> bool {
        position < self.properties().cut_inputs && input.rows == rows_spanned
    }

    /// The position of the input whose cells decide how many rows the result has, if one does. A member of a cohort
    /// counts those itself before it runs a request, so an earlier request must have made that input.
    pub fn counted_input(&self) -> Option<usize> {
        if matches!(self, Self::Filter { axis: Axis::Rows, .. }) {
            return Some(1);
        }
        matches!(self, Self::Keyed(Keyed::Summarise { .. } | Keyed::Pair { .. })).then_some(0)
    }

    /// Whether this is `rand`, into whose seed a site may mix its secret.
    pub fn is_random(&self) -> bool {
        matches!(self, Self::Generate { generator: Generator::Random { .. }, .. })
    }

    /// Whether each cell of the result is a truth value.
    pub fn is_predicate(&self) -> bool {
        matches!(self, Self::Map(function) if function.is_predicate())
            || matches!(self, Self::Zip(function) if function.is_predicate())
    }
}

impl Aggregate<'_> {
    /// The values of single rows that the result holds, however many rows go into it.
    pub fn single_values(self) -> Option<SingleValues> {
        match self {
            Self::Reduce(reduction, _) | Self::Running(reduction) | Self::Grouped(reduction) => {
                reduction.gives_single_values().then_some(SingleValues::OrderStatistics)
            }
            Self::Quantiles => Some(SingleValues::OrderStatistics),
            Self::Distinct => Some(SingleValues::Categories),
            Self::Products { .. } | Self::Multilinear | Self::Table(_) | Self::Count => None,
            Self::PartialLikelihood | Self::Model(_) | Self::Histogram => None,
        }
    }

    /// Whether no threshold holds for its single cells, so that it leaves only under a site's `model_updates`.
    pub fn is_model_update(self) -> bool {
        match self {
            Self::Model(_) | Self::Histogram => true,
            Self::Reduce(..) | Self::Running(_) | Self::Grouped(_) | Self::Products { .. } | Self::Multilinear => false,
            Self::Table(_) | Self::Count | Self::Distinct | Self::Quantiles | Self::PartialLikelihood => false,
        }
    }
}

impl Cost<'_> {
    /// Whether it is cheaper to run the op again than to store or send its result.
    pub fn is_light(self) -> bool {
        match self {
            Self::View | Self::Copy | Self::Join | Self::Light => true,
            Self::Heavy | Self::Product | Self::Gram | Self::Convolution(..) | Self::Training(_) | Self::Cubic => false,
        }
    }
}

impl From<&'static str> for Name {
    #[inline]
    fn from(name: &'static str) -> Self {
        Self(name, None)
    }
}

impl From<[&'static str; 2]> for Name {
    #[inline]
    fn from([first, second]: [&'static str; 2]) -> Self {
        Self(first, Some(second))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self(name, None) => out.write_str(name),
            Self(first, Some(second)) => write!(out, "{first} {second}"),
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.properties().name.fmt(out)
    }
}
