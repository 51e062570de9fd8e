//! Ops as protocol messages.

use fedra_proto::generate::{self, random};
use fedra_proto::op::Op as Wire;
use fedra_proto::{self as proto, Plain};

use super::{keyed, present, training, trees};
use crate::op::{
    Axis, Binary, ConvOrPool, CoxForm, Distribution, Generator, Number, Op, Over, Probability, QuantileQuery,
    RandomDistribution, Reduction, Scan, Ties, Unary, Window,
};
use crate::{Error, Result, Shape, bail};

/// An enum that travels as the number of the protocol's variant of the same name.
pub(super) trait Mirrored: Sized {
    fn number(self) -> i32;
    fn from_number(number: i32) -> Result<Self>;
}

macro_rules! mirror {
    ($ours:ident, $theirs:ty: $($variant:ident)*) => {
        impl Mirrored for $ours {
            fn number(self) -> i32 {
                match self { $(Self::$variant => <$theirs>::$variant.into()),* }
            }

            fn from_number(number: i32) -> Result<Self> {
                $(if number == i32::from(<$theirs>::$variant) { return Ok(Self::$variant) })*
                bail!("{number} is not a known {}", stringify!($ours))
            }
        }
    };
}
pub(super) use mirror;

mirror!(Axis, proto::Axis: Rows Cols);
mirror!(Scan, proto::scan::Kind: Sum Product Min Max Recurrence);
mirror!(Distribution, proto::probability::Distribution: Normal Student ChiSquared Fisher Exponential);
mirror!(ConvOrPool, proto::conv_or_pool::Kind:
    Convolve FilterGradient DataGradient MaxPool MeanPool MaxPoolGradient MeanPoolGradient);
mirror!(QuantileQuery, proto::QuantileQuery: Direct Bracket Count CoarseSample FineSample List);
mirror!(Ties, proto::Ties: Efron Breslow Hypergeometric);
mirror!(Over, proto::reduce::Over: Rows Cols All);
mirror!(Reduction, proto::reduce::Reduction: Sum Product Min Max IndexMin IndexMax Mean Variance Moments Covariance
    Deviation);

pub fn encode(op: &Op) -> Result<proto::Op> {
    let size = |shape: Shape| proto::Size { rows: shape.rows as u64, cols: shape.cols as u64 };
    let wire = match *op {
        Op::Generate { generator, first_row, shape } => Wire::Generate(proto::Generate {
            generator: Some(encode_generator(generator)),
            first_row: first_row as u64,
            size: Some(size(shape)),
        }),
        Op::Map(function) => Wire::Map(function.name().into()),
        Op::Zip(function) => Wire::Zip(function.name().into()),
        Op::Select => Wire::Select(Plain {}),
        Op::Reduce(reduction, over) => {
            Wire::Reduce(proto::Reduce { reduction: reduction.number(), over: over.number() })
        }
        Op::Grouped(reduction) => Wire::Grouped(reduction.number()),
        Op::Product => Wire::Product(Plain {}),
        Op::Cross { symmetric } => Wire::Cross(proto::Cross { symmetric }),
        Op::Transpose => Wire::Transpose(Plain {}),
        Op::Slice(axis, ref range) => {
            Wire::Slice(proto::Slice { axis: axis.number(), start: range.start as u64, end: range.end as u64 })
        }
        Op::Assign { row, col } => Wire::Assign(proto::Cell { row: row as u64, col: col as u64 }),
        Op::Bind(axis) => Wire::Bind(axis.number()),
        Op::Reshape(shape) => Wire::Reshape(size(shape)),
        Op::Diagonal { first_col } => Wire::Diagonal(first_col as u64),
        Op::OneHot { cols } => Wire::OneHot(cols as u64),
        Op::Lookup => Wire::Lookup(Plain {}),
        Op::RowMedians { skips_nan } => Wire::RowMedians(skips_nan),
        Op::Table(shape) => Wire::Table(size(shape)),
        Op::Scan(scan, axis) => Wire::Scan(proto::Scan { kind: scan.number(), axis: axis.number() }),
        Op::Reverse(axis) => Wire::Reverse(axis.number()),
        Op::Filter { axis, kept } => Wire::Filter(proto::Filter { axis: axis.number(), kept: kept as u64 }),
        Op::Distinct => Wire::Distinct(Plain {}),
        Op::SearchSorted { exact } => Wire::Search(proto::Search { exact }),
        Op::Numbers { columns, first } => {
            Wire::Numbers(proto::Numbers { columns: columns.number(), first: first as u64 })
        }
        Op::Band { from, to } => Wire::Band(proto::Band { from, to }),
        Op::PartialLikelihood(ties, CoxForm::Plain) => Wire::PartialLikelihood(ties.number()),
        Op::PartialLikelihood(ties, CoxForm::General) => Wire::GeneralLikelihood(ties.number()),
        Op::PartialLikelihood(ties, CoxForm::Residuals) => Wire::ScoreResiduals(ties.number()),
        Op::QuantileQuery { query, skips_nan: false } => Wire::QuantileQuery(query.number()),
        Op::QuantileQuery { query, skips_nan: true } => Wire::QuantileQuerySkippingNan(query.number()),
        Op::Probability(Probability { distribution, inverse, upper }) => {
            Wire::Probability(proto::Probability { distribution: distribution.number(), inverse, upper })
        }
        Op::ConvOrPool(kind, Window { channels, image, size, stride, padding }) => {
            let [image, window, stride, padding] = [image, size, stride, padding]
                .map(|[height, width]| Some(proto::conv_or_pool::Extent { height, width }));
            Wire::ConvOrPool(proto::ConvOrPool { kind: kind.number(), channels, image, window, stride, padding })
        }
        Op::Train(ref it) => Wire::Train(training::encode(it)?),
        Op::Keyed(ref it) => Wire::Keyed(keyed::encode(it)),
        Op::Trees(ref it) => Wire::Trees(trees::encode(it)),
    };
    Ok(proto::Op { op: Some(wire) })
}

pub fn decode(op: proto::Op) -> Result<Op> {
    let shape = |size: proto::Size| super::shape(size.rows, size.cols);
    Ok(match present(op.op, "op")? {
        Wire::Generate(generate) => Op::Generate {
            generator: decode_generator(present(generate.generator, "generator")?)?,
            first_row: generate.first_row as usize,
            shape: shape(present(generate.size, "size")?)?,
        },
        Wire::Map(name) => Op::Map(named(Unary::ALL, Unary::name, &name)?),
        Wire::Zip(name) => Op::Zip(named(Binary::ALL, Binary::name, &name)?),
        Wire::Select(_) => Op::Select,
        Wire::Reduce(reduce) => Op::Reduce(Reduction::from_number(reduce.reduction)?, Over::from_number(reduce.over)?),
        Wire::Grouped(reduction) => Op::Grouped(Reduction::from_number(reduction)?),
        Wire::Product(_) => Op::Product,
        Wire::Cross(proto::Cross { symmetric }) => Op::Cross { symmetric },
        Wire::Transpose(_) => Op::Transpose,
        Wire::Slice(slice) => Op::Slice(Axis::from_number(slice.axis)?, slice.start as usize..slice.end as usize),
        Wire::Assign(cell) => Op::Assign { row: cell.row as usize, col: cell.col as usize },
        Wire::Bind(axis) => Op::Bind(Axis::from_number(axis)?),
        Wire::Reshape(size) => Op::Reshape(shape(size)?),
        Wire::Diagonal(first_col) => Op::Diagonal { first_col: first_col as usize },
        Wire::Lookup(_) => Op::Lookup,
        Wire::RowMedians(skips_nan) => Op::RowMedians { skips_nan },
        Wire::Table(size) => Op::Table(shape(size)?),
        Wire::Scan(scan) => Op::Scan(Scan::from_number(scan.kind)?, Axis::from_number(scan.axis)?),
        Wire::Reverse(axis) => Op::Reverse(Axis::from_number(axis)?),
        Wire::Filter(filter) => Op::Filter { axis: Axis::from_number(filter.axis)?, kept: filter.kept as usize },
        Wire::Distinct(_) => Op::Distinct,
        Wire::Search(proto::Search { exact }) => Op::SearchSorted { exact },
        Wire::Numbers(it) => Op::Numbers { columns: Axis::from_number(it.columns)?, first: it.first as usize },
        Wire::Band(proto::Band { from, to }) => Op::Band { from, to },
        Wire::Probability(proto::Probability { distribution, inverse, upper }) => {
            Op::Probability(Probability { distribution: Distribution::from_number(distribution)?, inverse, upper })
        }
        Wire::ConvOrPool(proto::ConvOrPool { kind, channels, image, window, stride, padding }) => {
            let [image, size, stride, padding] =
                [image, window, stride, padding].map(Option::unwrap_or_default).map(|it| [it.height, it.width]);
            Op::ConvOrPool(ConvOrPool::from_number(kind)?, Window { channels, image, size, stride, padding })
        }
        Wire::PartialLikelihood(ties) => Op::PartialLikelihood(Ties::from_number(ties)?, CoxForm::Plain),
        Wire::GeneralLikelihood(ties) => Op::PartialLikelihood(Ties::from_number(ties)?, CoxForm::General),
        Wire::ScoreResiduals(ties) => Op::PartialLikelihood(Ties::from_number(ties)?, CoxForm::Residuals),
        Wire::Train(it) => Op::Train(training::decode(it)?.into()),
        Wire::Keyed(it) => Op::Keyed(keyed::decode(it)?),
        Wire::Trees(it) => Op::Trees(trees::decode(it)?),
        Wire::QuantileQuery(query) => Op::QuantileQuery { query: QuantileQuery::from_number(query)?, skips_nan: false },
        Wire::QuantileQuerySkippingNan(query) => {
            Op::QuantileQuery { query: QuantileQuery::from_number(query)?, skips_nan: true }
        }
        Wire::OneHot(cols) => Op::OneHot { cols: cols as usize },
    })
}

fn named<F: Copy>(all: &[F], name_of: fn(F) -> &'static str, name: &str) -> Result<F> {
    let function = all.iter().copied().find(|&function| name_of(function) == name);
    function.ok_or_else(|| {
        Error::invalid(format!("there is no cell function {:?}", name.chars().take(40).collect::<String>()))
    })
}

fn encode_generator(generator: Generator) -> generate::Generator {
    match generator {
        Generator::Fill(value) => generate::Generator::Fill(value.0),
        Generator::Site => generate::Generator::Site(Plain {}),
        Generator::Sequence { from, step } => {
            generate::Generator::Sequence(generate::Sequence { from: from.0, step: step.0 })
        }
        Generator::Permutation { range, seed } => {
            generate::Generator::Permutation(generate::Permutation { range, seed })
        }
        Generator::Random { distribution, density, seed } => {
            let distribution = match distribution {
                RandomDistribution::Uniform { min, max } => {
                    random::Distribution::Uniform(random::Uniform { min: min.0, max: max.0 })
                }
                RandomDistribution::Normal => random::Distribution::Normal(Plain {}),
                RandomDistribution::Poisson { mean } => random::Distribution::PoissonMean(mean.0),
            };
            generate::Generator::Random(generate::Random { distribution: Some(distribution), density: density.0, seed })
        }
    }
}

fn decode_generator(generator: generate::Generator) -> Result<Generator> {
    Ok(match generator {
        generate::Generator::Fill(value) => Generator::Fill(Number(value)),
        generate::Generator::Site(_) => Generator::Site,
        generate::Generator::Sequence(sequence) => {
            Generator::Sequence { from: Number(sequence.from), step: Number(sequence.step) }
        }
        generate::Generator::Permutation(generate::Permutation { range, seed }) => {
            Generator::Permutation { range, seed }
        }
        generate::Generator::Random(random) => {
            let distribution = match present(random.distribution, "distribution")? {
                random::Distribution::Uniform(range) => {
                    RandomDistribution::Uniform { min: Number(range.min), max: Number(range.max) }
                }
                random::Distribution::Normal(_) => RandomDistribution::Normal,
                random::Distribution::PoissonMean(mean) => RandomDistribution::Poisson { mean: Number(mean) },
            };
            Generator::Random { distribution, density: Number(random.density), seed: random.seed }
        }
    })
}
