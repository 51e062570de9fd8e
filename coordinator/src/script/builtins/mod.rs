//! DML's built-in functions, each lowered to the engine's few ops.

mod aggregate;
mod algebra;
mod arrange;
mod by_name;
mod casts;
mod cells;
mod distinct;
mod distributions;
mod files;
mod format;
mod frames;
mod generate;
mod groups;
mod images;
mod invocation;
mod lists;
mod output;
mod paramserv;
mod quantiles;
mod rows;
mod statistics;
mod study;
mod transform;

use fedra_common::op::{Algebra, Axis, Binary, ConvOrPool, Distribution, Over, Reduction, Scan, Unary};
use fedra_dml::builtins::Builtin;

pub use self::frames::compare_frames;
pub use self::generate::{filled, sequence_length};
pub use self::invocation::Invocation;
pub use self::paramserv::TrainingOptions;
pub use self::study::names_of;
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

impl Invocation<'_, '_> {
    /// All of the built-in's results.
    pub fn run(mut self) -> ScriptResult<Vec<Value>> {
        use Builtin as B;
        let none = |()| Vec::new();
        let result = match self.builtin {
            B::Print => return self.print().map(none),
            B::Stop => return self.stop().map(none),
            B::Assert => return self.assert().map(none),
            B::Warning => return self.warning().map(none),
            B::ToTable => self.tabulate(),
            B::ToString => self.stringify(),
            B::Time => self.engine.time().map(Value::Integer),
            B::Eval | B::EvalList | B::Paramserv => unreachable!("the interpreter makes the call"),

            B::Read => self.read(),
            B::Write => return self.write().map(none),
            B::Federated => self.federated(),

            B::AsScalar => self.as_scalar(),
            B::AsMatrix => self.as_matrix(),
            B::AsDouble => self.as_number(Numeric::Double),
            B::AsInteger => self.as_number(Numeric::Integer),
            B::AsBoolean => self.as_number(Numeric::Boolean),
            B::AsList => self.as_list(),

            B::Frame => self.frame(),
            B::AsFrame => self.as_frame(),
            B::ColumnNames => self.column_names(),
            B::SetNames => self.set_names(),
            B::DetectSchema => self.detect_schema(),
            B::TransformEncode => return self.transform_encode(),
            B::TransformApply => self.transform_apply(),
            B::TransformDecode => self.transform_decode(),
            B::Unique => self.unique(),
            B::CountDistinct => self.count_distinct(),

            B::List => self.list(),
            B::Append => self.append(),
            B::Remove => return self.remove(),

            B::Nrow => self.size(|shape| shape.rows),
            B::Ncol => self.size(|shape| shape.cols),
            B::Length => self.size(|shape| shape.cells()),

            B::Matrix => self.matrix(),
            B::Seq => self.seq(),
            B::Rand => self.rand(),
            B::Sample => self.sample(),

            B::Abs => self.map(Unary::Abs),
            B::Sign => self.map(Unary::Sign),
            B::Sqrt => self.map(Unary::Sqrt),
            B::Exp => self.map(Unary::Exp),
            B::Log => self.log(),
            B::Round => self.map(Unary::Round),
            B::Floor => self.map(Unary::Floor),
            B::Ceil => self.map(Unary::Ceil),
            B::Sin => self.map(Unary::Sin),
            B::Cos => self.map(Unary::Cos),
            B::Tan => self.map(Unary::Tan),
            B::Asin => self.map(Unary::Asin),
            B::Acos => self.map(Unary::Acos),
            B::Atan => self.map(Unary::Atan),
            B::Sinh => self.map(Unary::Sinh),
            B::Cosh => self.map(Unary::Cosh),
            B::Tanh => self.map(Unary::Tanh),
            B::IsNan => self.map(Unary::IsNan),
            B::IsInfinite => self.map(Unary::IsInfinite),
            B::Xor => self.zip(Binary::Xor),
            B::BitAnd => self.zip(Binary::BitAnd),
            B::BitOr => self.zip(Binary::BitOr),
            B::BitXor => self.zip(Binary::BitXor),
            B::ShiftLeft => self.zip(Binary::ShiftLeft),
            B::ShiftRight => self.zip(Binary::ShiftRight),
            B::Min => self.extreme(Reduction::Min, Binary::Min),
            B::Max => self.extreme(Reduction::Max, Binary::Max),
            B::IfElse => self.if_else(),
            B::Replace => self.replace(),
            B::Contains => self.contains(),
            B::Outer => self.outer(),
            B::Ppred => self.named_operator(),

            B::Sum => self.reduce(Reduction::Sum, Over::All),
            B::Prod => self.reduce(Reduction::Product, Over::All),
            B::Mean => self.mean(Over::All),
            B::Var => self.reduce(Reduction::Variance, Over::All),
            B::Sd => self.deviation(Over::All),
            B::Moment => self.moment(),
            B::Cov => self.covariance(),
            B::RowSums => self.reduce(Reduction::Sum, Over::Cols),
            B::RowProds => self.reduce(Reduction::Product, Over::Cols),
            B::RowMeans => self.mean(Over::Cols),
            B::RowMins => self.reduce(Reduction::Min, Over::Cols),
            B::RowMaxs => self.reduce(Reduction::Max, Over::Cols),
            B::RowVars => self.reduce(Reduction::Variance, Over::Cols),
            B::RowSds => self.deviation(Over::Cols),
            B::RowIndexMin => self.row_index(Reduction::IndexMin, Reduction::Min),
            B::RowIndexMax => self.row_index(Reduction::IndexMax, Reduction::Max),
            B::ColSums => self.reduce(Reduction::Sum, Over::Rows),
            B::ColProds => self.reduce(Reduction::Product, Over::Rows),
            B::ColMeans => self.mean(Over::Rows),
            B::ColMins => self.reduce(Reduction::Min, Over::Rows),
            B::ColMaxs => self.reduce(Reduction::Max, Over::Rows),
            B::ColVars => self.reduce(Reduction::Variance, Over::Rows),
            B::ColSds => self.deviation(Over::Rows),

            B::Quantile => self.quantile(),
            B::Median => self.median(),
            B::InterQuartileMean => self.interquartile_mean(),
            B::Table => self.table(),
            B::Aggregate => self.aggregate(),
            B::Withheld => self.withheld(),
            B::NameList => self.name_list(),
            B::SiteIndicator => self.site_indicator(),
            B::CoxLikelihood => self.cox_likelihood(),

            B::CumSum => self.scan(Scan::Sum),
            B::RowCumSum => self.row_scan(Scan::Sum),
            B::CumProd => self.scan(Scan::Product),
            B::CumMin => self.scan(Scan::Min),
            B::CumMax => self.scan(Scan::Max),
            B::CumSumProd => self.scan(Scan::Recurrence),
            B::Rev => self.reverse(),
            B::Roll => self.roll(),
            B::RemoveEmpty => self.remove_empty(),
            B::Order => self.order(),
            B::LowerTri => self.triangle(-1),
            B::UpperTri => self.triangle(1),

            B::Transpose => self.transpose(),
            B::Cbind => self.bind(Axis::Cols),
            B::Rbind => self.bind(Axis::Rows),
            B::Diag => self.diag(),
            B::Trace => self.trace(),

            B::Solve => self.algebra(Algebra::Solve),
            B::Inverse => self.algebra(Algebra::Inverse),
            B::Cholesky => self.algebra(Algebra::Cholesky),
            B::Det => self.determinant(),
            B::SqrtMatrix => self.algebra(Algebra::SquareRoot),
            B::Eigen => return self.decompose(Algebra::Eigen),
            B::Svd => return self.decompose(Algebra::Svd),
            B::Qr => return self.decompose(Algebra::Qr),
            B::Lu => return self.decompose(Algebra::Lu),

            B::Cdf => self.cdf(None),
            B::Icdf => self.icdf(None),
            B::Pnorm => self.cdf(Some(Distribution::Normal)),
            B::Qnorm => self.icdf(Some(Distribution::Normal)),
            B::Pt => self.cdf(Some(Distribution::Student)),
            B::Qt => self.icdf(Some(Distribution::Student)),
            B::Pchisq => self.cdf(Some(Distribution::ChiSquared)),
            B::Qchisq => self.icdf(Some(Distribution::ChiSquared)),
            B::Pf => self.cdf(Some(Distribution::Fisher)),
            B::Qf => self.icdf(Some(Distribution::Fisher)),
            B::Pexp => self.cdf(Some(Distribution::Exponential)),
            B::Qexp => self.icdf(Some(Distribution::Exponential)),

            B::Conv2d => self.sweep(ConvOrPool::Convolve),
            B::Conv2dBackwardFilter => self.sweep(ConvOrPool::FilterGradient),
            B::Conv2dBackwardData => self.sweep(ConvOrPool::DataGradient),
            B::MaxPool => self.sweep(ConvOrPool::MaxPool),
            B::AvgPool => self.sweep(ConvOrPool::MeanPool),
            B::MaxPoolBackward => self.sweep(ConvOrPool::MaxPoolGradient),
            B::AvgPoolBackward => self.sweep(ConvOrPool::MeanPoolGradient),
            B::BiasAdd => self.bias(Binary::Add),
            B::BiasMultiply => self.bias(Binary::Multiply),
        };
        Ok(vec![result?])
    }
}
