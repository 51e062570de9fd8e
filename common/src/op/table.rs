//! The ops, and all that is declared about each: its properties, its shape rule and its dependence on position.
//!
//! No `match` here has a wildcard, and the rest of fedra decides by the properties. So a new op is an edit of this
//! file, of the kernel dispatch and of the wire form, and the compiler asks for each.
#![deny(clippy::wildcard_enum_match_arm)]

use std::ops::Range;
use std::sync::Arc;

use super::properties::{reducing, row_wise, whole};
use super::{
    Aggregate, Axis, BATCHED_INPUTS, Binary, ConvOrPool, Cost, CoxForm, Density, ElementWise, Flow, Generator, Grain,
    Keyed, MergeKind, Move, Over, Probability, Properties, QuantileQuery, Reduction, Scan, Summand, Ties, Training,
    Trees, Unary, Window,
};
use crate::data::matrix::MAX_DIMENSION;
use crate::{Result, Shape, ensure};

/// An op that sites and the coordinator both run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `shape.rows` rows of a generated matrix, from `first_row` on.
    Generate {
        generator: Generator,
        first_row: usize,
        shape: Shape,
    },
    Map(Unary),
    /// Folds two or more inputs from the left, element-wise. An axis of length 1 is broadcast.
    Zip(Binary),
    /// The second input where the first is not zero, else the third; broadcast as for `Zip`.
    Select,
    /// The inputs are the values (two for a covariance), then perhaps their weights, all of one shape. A value of
    /// weight zero is absent, even if it is NaN.
    Reduce(Reduction, Over),
    /// Reduces each column of the second input under each column of weights in the first, which has one for each group
    /// of rows. The result has the columns of one group after another, and zeros for a group with no weight.
    Grouped(Reduction),
    /// `A %*% B`. In all products a term with a zero factor is zero, even if the other is NaN.
    Product,
    /// `t(A) %*% B`. Only the lower triangle of a `symmetric` result is computed.
    Cross {
        symmetric: bool,
    },
    Transpose,
    Slice(Axis, Range<usize>),
    /// The first input, with the second written over it from this cell on.
    Assign {
        row: usize,
        col: usize,
    },
    /// Joins any number of inputs, so that the axis grows.
    Bind(Axis),
    /// The same cells, read and written row by row.
    Reshape(Shape),
    /// A column of each row's cell on the diagonal that starts in this column.
    Diagonal {
        first_col: usize,
    },
    /// Rows of zeros, but for the second input's value in the column that the first names, from 1.
    /// A label that is larger, or NaN, leaves its row empty.
    OneHot {
        cols: usize,
    },
    /// For each label of the first input, that row of the second: `OneHot` and `Product` in one step.
    Lookup,
    /// A column with the median of each row: its middle value, or the mean of its two middle values. That is NaN for a
    /// row with no values and, unless it `skips_nan`, for a row that holds a NaN.
    RowMedians {
        skips_nan: bool,
    },
    /// Adds the third input's weights to the cells that the first two inputs' labels name.
    Table(Shape),
    /// Running values along an axis. Down the rows, further inputs are what earlier ranges ended with: a row, or
    /// the rows of a [carry](super::CoordinatorOp::Carry) one by one.
    Scan(Scan, Axis),
    Reverse(Axis),
    /// The rows or columns at which the second input is not zero, of which there must be `kept`.
    Filter {
        axis: Axis,
        kept: usize,
    },
    /// Keeps the cells for which `col - row` is within `from..=to`; the others become zero.
    Band {
        from: i64,
        to: i64,
    },
    /// The [distinct values](crate::data::DistinctValues), each with the number of rows that hold it. They are no
    /// matrix, so their shape is 0 x 0 and no op can read them.
    Distinct,
    /// Looks each cell up in the second input, a row of rising keys above a row of their values. It takes the equal
    /// key or, unless `exact`, the next above it. Where there is none the result is NaN.
    SearchSorted {
        exact: bool,
    },
    /// A frame's numbers, unless its codes, the second input, show a text that is no number. The error names the
    /// frame's column, and those run along this axis from `first` on.
    Numbers {
        columns: Axis,
        first: usize,
    },
    /// Cox's partial likelihood with its derivatives. The input has the form's columns, and then features. Each range is
    /// sorted and scanned on its own, so it is a stratum too.
    PartialLikelihood(Ties, CoxForm),
    /// A site's step of a search for quantiles. If it `skips_nan`, a row whose value or weight is NaN is absent.
    QuantileQuery {
        query: QuantileQuery,
        skips_nan: bool,
    },
    /// The inputs are values or probabilities, then the distribution's parameters; broadcast as for `Zip`.
    Probability(Probability),
    /// Convolution, pooling or one of their gradients.
    ConvOrPool(ConvOrPool, Window),
    /// A graph, folded over the mini-batches of a range.
    Train(Arc<Training>),
    /// A step of a grouping or a join.
    Keyed(Keyed),
    /// A step of growing or applying decision trees.
    Trees(Trees),
}

impl Op {
    /// The table of ops. An entry starts with the op's form, name and flow, and goes on with the columns in which it
    /// differs from the cautious defaults that [`Properties`] lists.
    ///
    /// It is always inlined, so a caller that reads one column pays for only that one.
    #[inline(always)]
    #[rustfmt::skip]
    pub fn properties(&self) -> Properties<'_> {
        use Axis::{Cols, Rows};
        use ConvOrPool::{Convolve, DataGradient, FilterGradient, MaxPool, MaxPoolGradient, MeanPool, MeanPoolGradient};
        use MergeKind::MatrixSum;
        match *self {
            // Billions of rows with no cell in them take no memory, and are not worth a pass.
            Self::Generate { ref generator, shape, .. } => row_wise(generator.name(), Flow::Generated(generator))
                .grain(if shape.cols > 0 { Grain::Block } else { Grain::Range })
                .density(Density::Fixed(generator.density())),

            Self::Map(function) => row_wise(function.name(), Flow::ElementWise(ElementWise::Arithmetic))
                .density(Density::Map(function)),
            Self::Zip(function) => row_wise(function.name(), Flow::ElementWise(ElementWise::Arithmetic))
                .density(Density::Zip(function)),
            Self::Select => row_wise("ifelse", Flow::ElementWise(ElementWise::Arithmetic)),
            Self::Probability(function) => row_wise(function.name(), Flow::ElementWise(ElementWise::Opaque))
                .cost(Cost::Heavy),
            Self::Numbers { .. } => row_wise("as.matrix", Flow::ElementWise(ElementWise::Check))
                .density(Density::OfInput(0)),
            Self::Band { .. } => row_wise("triangle", Flow::ElementWise(ElementWise::ByPosition))
                .density(Density::OfInput(0)),
            Self::SearchSorted { .. } => row_wise("search", Flow::ElementWise(ElementWise::InTable))
                .cuts_first(1),

            Self::Transpose => whole("transpose", Flow::Move(Move::Transpose))
                .density(Density::OfInput(0)),
            Self::Slice(Rows, ref range) => whole("slice rows", Flow::Move(Move::Slice(Rows, range)))
                .density(Density::OfInput(0))
                .cost(Cost::View),
            Self::Slice(Cols, ref range) => row_wise("slice columns", Flow::Move(Move::Slice(Cols, range)))
                .density(Density::OfInput(0))
                .cost(Cost::Copy),
            Self::Reverse(Rows) => whole("reverse rows", Flow::Move(Move::Reverse(Rows)))
                .density(Density::OfInput(0)),
            Self::Reverse(Cols) => row_wise("reverse columns", Flow::Move(Move::Reverse(Cols)))
                .density(Density::OfInput(0)),
            Self::Filter { axis: Rows, .. } => whole("filter rows", Flow::Move(Move::Filter(Rows)))
                .aggregate(Aggregate::Count)
                .density(Density::OfInput(0)),
            Self::Filter { axis: Cols, .. } => row_wise("filter columns", Flow::Move(Move::Filter(Cols)))
                .aggregate(Aggregate::Count)
                .cuts_first(1)
                .density(Density::OfInput(0)),
            Self::Bind(Rows) => whole("rbind", Flow::Move(Move::Bind(Rows)))
                .density(Density::Mean)
                .cost(Cost::Join),
            Self::Bind(Cols) => row_wise("cbind", Flow::Move(Move::Bind(Cols)))
                .density(Density::Mean)
                .cost(Cost::Join),
            Self::Assign { row, col } => whole("assign", Flow::Move(Move::Assign { row, col }))
                .density(Density::Mean),
            Self::Reshape(_) => whole("reshape", Flow::Move(Move::Reshape))
                .density(Density::OfInput(0))
                .cost(Cost::View),
            Self::Diagonal { first_col } => row_wise("diagonal", Flow::Move(Move::Diagonal { first_col })),

            Self::OneHot { cols } => row_wise("one-hot", Flow::WithinRows)
                .density(Density::Fixed(1.0 / cols as f64)),
            Self::ConvOrPool(kind @ (Convolve | DataGradient), ref window) => row_wise(kind.name(), Flow::WithinRows)
                .cuts_first(1)
                .cost(Cost::Convolution(kind, window)),
            Self::ConvOrPool(kind @ (MaxPool | MeanPool | MaxPoolGradient | MeanPoolGradient), _) => {
                row_wise(kind.name(), Flow::WithinRows).cost(Cost::Heavy)
            }
            Self::RowMedians { .. } => row_wise("row median", Flow::WithinRows)
                .cost(Cost::Heavy),
            Self::Lookup => row_wise("look up rows", Flow::Lookup)
                .cuts_first(1)
                .grain(Grain::Range)
                .density(Density::OfInput(1)),

            Self::Product => row_wise("A %*% B", Flow::Product { inner: Cols })
                .aggregate(Aggregate::Products { symmetric: false })
                .cuts_first(1)
                .density(Density::Product)
                .cost(Cost::Product),
            Self::Cross { symmetric: false } => {
                let merge = MatrixSum(Summand::CrossProduct);
                reducing("t(A) %*% B", Flow::Product { inner: Rows }, Aggregate::Products { symmetric: false }, merge)
                    .cost(Cost::Product)
            }
            Self::Cross { symmetric: true } => {
                let merge = MatrixSum(Summand::Gram);
                reducing("Gram matrix", Flow::Product { inner: Rows }, Aggregate::Products { symmetric: true }, merge)
                    .cost(Cost::Gram)
            }

            Self::Scan(scan, Rows) => whole(["running", scan.name()], Flow::Scan(Rows))
                .aggregate(Aggregate::Running(scan.total())),
            Self::Scan(scan, Cols) => row_wise(["running", scan.name()], Flow::Scan(Cols))
                .aggregate(Aggregate::Running(scan.total())),
            Self::Reduce(reduction, over @ Over::Cols) => row_wise(["row", reduction.name()], Flow::Reduce(over))
                .aggregate(Aggregate::Reduce(reduction, over)),
            Self::Reduce(reduction, over @ Over::Rows) => {
                let merge = reduction.merge_kind();
                reducing(["column", reduction.name()], Flow::Reduce(over), Aggregate::Reduce(reduction, over), merge)
            }
            Self::Reduce(reduction, over @ Over::All) => {
                let merge = reduction.merge_kind();
                reducing(reduction.name(), Flow::Reduce(over), Aggregate::Reduce(reduction, over), merge)
            }

            Self::ConvOrPool(kind @ FilterGradient, ref window) => {
                reducing(kind.name(), Flow::AcrossRows(&[Rows]), Aggregate::Multilinear, MergeKind::FilterGradient)
                    .cost(Cost::Convolution(kind, window))
            }
            Self::Grouped(reduction) => {
                let merge = reduction.merge_kind();
                reducing(["group", reduction.name()], Flow::AcrossRows(&[Cols]), Aggregate::Grouped(reduction), merge)
                    .grain(Grain::Batch)
            }
            Self::Table(shape) => reducing("table", Flow::Table, Aggregate::Table(shape), MatrixSum(Summand::Table))
                .grain(Grain::Batch)
                .density(Density::CellPerRow),
            Self::Distinct => {
                reducing("distinct values", Flow::Reduce(Over::All), Aggregate::Distinct, MergeKind::Distinct)
                    .grain(Grain::Batch)
            }
            Self::PartialLikelihood(..) => {
                let merge = MatrixSum(Summand::Likelihood);
                reducing("partial likelihood", Flow::AcrossRows(&[Rows, Cols]), Aggregate::PartialLikelihood, merge)
                    .grain(Grain::Range)
            }
            Self::QuantileQuery { query, .. } => {
                reducing(query.name(), Flow::AcrossRows(&[Rows]), Aggregate::Quantiles, MergeKind::Quantiles(query))
                    .cuts_first(2)
                    .grain(Grain::Range)
                    .density(query.density())
            }
            Self::Train(ref training) => {
                let merge = MatrixSum(Summand::ModelUpdate);
                reducing("model update", Flow::Training(training), Aggregate::Model(training), merge)
                    .cuts_first(BATCHED_INPUTS)
                    .grain(Grain::Range)
                    .cost(Cost::Training(training))
            }

            Self::Keyed(ref keyed) => keyed.properties(),
            Self::Trees(ref trees) => trees.properties(),
        }
    }

    /// The shape of the result, or why the inputs do not fit. Kernels rely on these checks, which a site repeats for
    /// every request.
    pub fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        match self {
            Self::Generate { generator, first_row, shape } => {
                let [] = self.arity(inputs)?;
                ensure!(*first_row <= MAX_DIMENSION, "a generated range starts past the last possible row");
                generator.check(*first_row, *shape)?;
                *shape
            }
            Self::Map(_) => self.arity::<1>(inputs)?[0],
            Self::Zip(_) => {
                ensure!(inputs.len() >= 2, "`{self}` needs at least two inputs");
                self.broadcast(inputs)?
            }
            Self::Select => self.broadcast(&self.arity::<3>(inputs)?)?,
            Self::Reduce(reduction, over) => self.reduced(*reduction, *over, inputs)?,
            Self::Grouped(reduction) => {
                use Reduction::{Deviation, Mean, Moments, Sum, Variance};
                let [members, x] = self.arity(inputs)?;
                ensure!(matches!(reduction, Sum | Mean | Variance | Deviation | Moments), "there is no `{self}`");
                ensure!(members.rows == x.rows, "`{self}` needs weights for {} rows, not {}", x.rows, members.rows);
                Shape::new(if *reduction == Moments { 3 } else { 1 }, members.cols.saturating_mul(x.cols))
            }
            Self::Product => {
                let [a, b] = self.arity(inputs)?;
                ensure!(a.cols == b.rows, "cannot multiply a {a} matrix by a {b} matrix: the inner sizes differ");
                Shape::new(a.rows, b.cols)
            }
            Self::Cross { symmetric } => {
                let [a, b] = self.arity(inputs)?;
                ensure!(!symmetric || a == b, "a Gram matrix needs inputs of one shape, not {a} and {b}");
                Self::Product.shape(&[a.transposed(), b])?
            }
            Self::Transpose => self.arity::<1>(inputs)?[0].transposed(),
            Self::Slice(axis, range) => {
                let [x] = self.arity(inputs)?;
                let fits = range.start <= range.end && range.end <= axis.length(x);
                ensure!(fits, "{} {range:?} are not within a {x} matrix", axis.noun());
                axis.resize(x, range.len())
            }
            Self::Assign { row, col } => {
                let [target, block] = self.arity(inputs)?;
                let fits =
                    row.saturating_add(block.rows) <= target.rows && col.saturating_add(block.cols) <= target.cols;
                ensure!(fits, "a {block} block does not fit there in a {target} matrix");
                target
            }
            Self::Bind(axis) => self.bound(*axis, inputs)?,
            Self::Reshape(shape) => {
                let [x] = self.arity(inputs)?;
                let (had, wanted) = (x.cells(), shape.checked()?.cells());
                ensure!(had == wanted, "cannot reshape a {x} matrix to {shape}: it has {had} cells, not {wanted}");
                *shape
            }
            Self::Diagonal { first_col } => {
                let [x] = self.arity(inputs)?;
                ensure!(first_col.saturating_add(x.rows) <= x.cols, "the diagonal leaves a {x} matrix");
                Shape::new(x.rows, 1)
            }
            Self::OneHot { cols } => {
                let both = self.broadcast(&self.arity::<2>(inputs)?)?;
                ensure!(both.cols == 1, "labels and their values must be columns, not {both}");
                Shape::new(both.rows, *cols)
            }
            Self::Lookup => {
                let [labels, table] = self.arity(inputs)?;
                ensure!(labels.cols == 1, "labels must be a column, not {labels}");
                table.with_rows(labels.rows)
            }
            Self::RowMedians { .. } => Shape::new(self.arity::<1>(inputs)?[0].rows, 1),
            Self::Table(shape) => {
                let [a, b, weights] = self.arity(inputs)?;
                let fits = |other: Shape| other == a || other == Shape::SCALAR;
                ensure!(
                    a.cols == 1 && fits(b) && fits(weights),
                    "`table` needs columns of one length, not {a}, {b} and {weights}"
                );
                *shape
            }
            Self::Scan(scan, axis) => self.scanned(*scan, *axis, inputs)?,
            Self::Reverse(_) | Self::Band { .. } => self.arity::<1>(inputs)?[0],
            Self::Filter { axis, kept } => {
                let [x, mask] = self.arity(inputs)?;
                let fits = mask == axis.other().resize(x, 1) && *kept <= axis.length(x);
                ensure!(fits, "a {mask} selection does not fit the {} of a {x} matrix", axis.noun());
                axis.resize(x, *kept)
            }
            Self::Distinct => self.arity::<1>(inputs).map(|_| Shape::new(0, 0))?,
            Self::SearchSorted { .. } => {
                let [x, table] = self.arity(inputs)?;
                ensure!(table.rows == 2, "a search needs a row of keys and a row of values, not {table}");
                x
            }
            Self::Numbers { first, .. } => {
                let [numbers, codes] = self.arity(inputs)?;
                ensure!(numbers == codes && *first <= MAX_DIMENSION, "these are not a frame's numbers and codes");
                numbers
            }
            Self::PartialLikelihood(ties, form) => {
                let ([rows], is_log_rank) = (self.arity(inputs)?, *ties == Ties::Hypergeometric);
                ensure!(rows.cols > form.fields(), "a partial likelihood needs at least one feature");
                ensure!(!is_log_rank || *form == CoxForm::Plain, "hypergeometric ties take no entry times or weights");
                Shape::new(rows.cols - form.fields() + 1, rows.cols - form.fields() + 1)
            }
            Self::QuantileQuery { query, .. } => query.shape(self.arity(inputs)?)?,
            Self::Probability(function) => {
                let count = 1 + function.distribution.parameters().len();
                ensure!(inputs.len() == count, "`{self}` takes {count} inputs, not {}", inputs.len());
                self.broadcast(inputs)?
            }
            Self::ConvOrPool(kind, window) => kind.shape(*window, inputs)?,
            Self::Train(training) => training.shape(inputs)?,
            Self::Keyed(keyed) => keyed.shape(self, inputs)?,
            Self::Trees(trees) => trees.shape(self, inputs)?,
        }
        .checked()
    }

    /// The op that gives `rows` rows of this one's result, from row `first` on. That is another op only where the
    /// cells depend on their position.
    pub fn for_rows(&self, first: usize, rows: usize) -> Self {
        match *self {
            Self::Generate { generator, first_row, shape } => {
                Self::Generate { generator, first_row: first_row + first, shape: shape.with_rows(rows) }
            }
            Self::Diagonal { first_col } => Self::Diagonal { first_col: first_col + first },
            Self::Numbers { columns: Axis::Rows, first: before } => {
                Self::Numbers { columns: Axis::Rows, first: before + first }
            }
            Self::Band { from, to } => {
                Self::Band { from: from.saturating_add(first as i64), to: to.saturating_add(first as i64) }
            }
            Self::Map(_) | Self::Zip(_) | Self::Select | Self::Probability(_) => self.clone(),
            Self::Numbers { columns: Axis::Cols, .. } | Self::SearchSorted { .. } => self.clone(),
            Self::Transpose | Self::Slice(..) | Self::Reverse(_) | Self::Filter { .. } | Self::Bind(_) => self.clone(),
            Self::Assign { .. } | Self::Reshape(_) | Self::OneHot { .. } | Self::ConvOrPool(..) => self.clone(),
            Self::Lookup | Self::Product | Self::Cross { .. } | Self::Scan(..) | Self::Reduce(..) => self.clone(),
            Self::Grouped(_) | Self::Table(_) | Self::Distinct | Self::PartialLikelihood(..) => self.clone(),
            Self::QuantileQuery { .. } | Self::Train(_) | Self::RowMedians { .. } | Self::Keyed(_) => self.clone(),
            Self::Trees(_) => self.clone(),
        }
    }
}
