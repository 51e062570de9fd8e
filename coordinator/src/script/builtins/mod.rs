//! DML's built-in functions, each lowered to the graph's few ops. A lowering is a function of an [`Invocation`], and
//! [`run`] names the one for each line of the table in [`fedra_dml::builtins`].

mod aggregate;
mod algebra;
mod arrange;
mod by_name;
mod casts;
mod categories;
mod cut;
mod dates;
mod distinct;
mod distributions;
mod element_wise;
mod factors;
mod files;
mod format;
mod frames;
mod generate;
mod groups;
mod images;
mod invocation;
mod keyed;
mod lists;
mod model;
mod model_file;
mod named_results;
mod output;
mod paramserv;
mod quantiles;
mod reporting;
mod rows;
pub mod site_column;
mod statistics;
mod survival;
mod train_at_sites;
mod transform;
mod trees;
mod typed_json;

use fedra_common::op::{Algebra, Axis, Binary, ConvOrPool, Distribution, Over, Reduction, Scan, Unary};
use fedra_dml::builtins::Builtin;

pub use self::generate::{filled, sequence_length};
pub use self::invocation::Invocation;
pub use self::model::{Features, ModelInputs};
pub use self::paramserv::{TrainingOptions, training_options};
pub use self::reporting::names_of;
pub use self::train_at_sites::{RoundOptions, round_options};
use crate::script::value::{Groups, Numeric, Value};
use crate::script_error::ScriptResult;

/// Lowers a call of a built-in, and gives all of its results.
pub fn run(call: &mut Invocation) -> ScriptResult<Vec<Value>> {
    use Builtin as B;
    let none = |()| Vec::new();
    // A typical or extreme date is a date too, and so is one that is rounded to its day.
    let gives_dates = matches!(
        call.builtin,
        B::Min
            | B::Max
            | B::Mean
            | B::Median
            | B::Quantile
            | B::Unique
            | B::Floor
            | B::Ceil
            | B::Round
            | B::RowMins
            | B::RowMaxs
            | B::RowMeans
            | B::RowMedians
            | B::ColMins
            | B::ColMaxs
            | B::ColMeans
    ) && call.has_dates();
    let result = match call.builtin {
        B::Print => return output::print(call).map(none),
        B::Stop => return output::stop(call).map(none),
        B::Assert => return output::assert(call).map(none),
        B::Warning => return reporting::warning(call).map(none),
        B::ToTable => reporting::tabulate(call),
        B::Sprintf => output::formatted(call),
        B::ToString => output::stringify(call),
        B::Time => call.cx.executor.synchronise(&mut call.cx.graph).map(|time| Value::Integer(time.as_nanos() as i64)),
        B::Eval | B::EvalList | B::Paramserv | B::TrainAtSites | B::Gradient | B::WriteOnnx => {
            unreachable!("the interpreter makes the call")
        }

        B::Read => files::read(call),
        B::Write => return files::write(call).map(none),
        B::Output => return named_results::output(call).map(none),
        B::Federated => files::federated(call),

        B::AsScalar => casts::as_scalar(call),
        B::AsMatrix => casts::as_matrix(call),
        B::AsDouble => casts::as_number(call, Numeric::Double),
        B::AsInteger => casts::as_number(call, Numeric::Integer),
        B::AsBoolean => casts::as_number(call, Numeric::Boolean),
        B::AsList => casts::as_list(call),
        B::AsTable => reporting::as_table(call),
        B::IsList => call.get("x").map(|x| Value::Boolean(matches!(x, Value::List(_)))),
        B::IsScalar => call.get("x").map(|x: Value| Value::Boolean(x.numeric().is_some() || x.is_string())),

        B::AsDate => dates::as_date(call),
        B::Year => dates::part(call, dates::Part::Year),
        B::Month => dates::part(call, dates::Part::Month),
        B::Day => dates::part(call, dates::Part::Day),
        B::Cut => cut::cut(call),
        B::IsNumeric => frames::is_numeric(call),

        B::Frame => frames::frame(call),
        B::AsFrame => frames::as_frame(call),
        B::ColumnNames => frames::column_names(call),
        B::SetNames => frames::set_names(call),
        B::ColumnTypes => frames::column_types(call),
        B::DetectSchema => frames::detect_schema(call),
        B::TransformEncode => return transform::transform_encode(call),
        B::TransformApply => transform::transform_apply(call),
        B::TransformDecode => transform::transform_decode(call),
        B::Unique => distinct::unique(call),
        B::CountDistinct => distinct::count_distinct(call),

        B::Summarise => keyed::summarise(call),
        B::Merge => keyed::merge(call),

        B::ModelFrame => model::model_frame(call),
        B::ModelMatrix => return model::model_matrix(call),
        B::FactorCodes => return factors::factor_codes(call),
        B::GroupSums => groups::by_group(call, Groups::sums),
        B::GroupValues => groups::by_group(call, Groups::at_rows),

        B::FindCuts => trees::find_cuts(call),
        B::ApplyCuts => trees::apply_cuts(call),
        B::GrowTrees => return trees::grow_trees(call),
        B::SumTrees => trees::sum_trees(call),

        B::List => lists::list(call),
        B::Append => lists::append(call),
        B::EntryNames => lists::entry_names(call),
        B::Concat => lists::concat(call),
        B::Remove => return lists::remove(call),

        B::Nrow => casts::size(call, |shape| shape.rows),
        B::Ncol => casts::size(call, |shape| shape.cols),
        B::Length => casts::size(call, |shape| shape.cells()),

        B::Matrix => generate::matrix(call),
        B::Seq => generate::seq(call),
        B::Rand => generate::rand(call),
        B::Sample => generate::sample(call),

        B::Abs => element_wise::map(call, Unary::Abs),
        B::Sign => element_wise::map(call, Unary::Sign),
        B::Sqrt => element_wise::map(call, Unary::Sqrt),
        B::Exp => element_wise::map(call, Unary::Exp),
        B::Log => element_wise::log(call),
        B::Round => element_wise::map(call, Unary::Round),
        B::Floor => element_wise::map(call, Unary::Floor),
        B::Ceil => element_wise::map(call, Unary::Ceil),
        B::Sin => element_wise::map(call, Unary::Sin),
        B::Cos => element_wise::map(call, Unary::Cos),
        B::Tan => element_wise::map(call, Unary::Tan),
        B::Asin => element_wise::map(call, Unary::Asin),
        B::Acos => element_wise::map(call, Unary::Acos),
        B::Atan => element_wise::map(call, Unary::Atan),
        B::Sinh => element_wise::map(call, Unary::Sinh),
        B::Cosh => element_wise::map(call, Unary::Cosh),
        B::Tanh => element_wise::map(call, Unary::Tanh),
        B::IsNan => element_wise::map(call, Unary::IsNan),
        B::IsInfinite => element_wise::map(call, Unary::IsInfinite),
        B::Xor => element_wise::zip(call, Binary::Xor),
        B::BitAnd => element_wise::zip(call, Binary::BitAnd),
        B::BitOr => element_wise::zip(call, Binary::BitOr),
        B::BitXor => element_wise::zip(call, Binary::BitXor),
        B::ShiftLeft => element_wise::zip(call, Binary::ShiftLeft),
        B::ShiftRight => element_wise::zip(call, Binary::ShiftRight),
        B::Min => element_wise::extreme(call, Reduction::Min, Binary::Min),
        B::Max => element_wise::extreme(call, Reduction::Max, Binary::Max),
        B::IfElse => element_wise::if_else(call),
        B::Replace => element_wise::replace(call),
        B::Contains => element_wise::contains(call),
        B::Outer => element_wise::outer(call),
        B::Ppred => element_wise::named_operator(call),

        B::Sum => statistics::reduce(call, Reduction::Sum, Over::All),
        B::Prod => statistics::reduce(call, Reduction::Product, Over::All),
        B::Mean => statistics::mean(call, Over::All),
        B::Var => statistics::reduce(call, Reduction::Variance, Over::All),
        B::Sd => statistics::reduce(call, Reduction::Deviation, Over::All),
        B::Moment => statistics::moment(call),
        B::Cov => statistics::covariance(call),
        B::RowSums => statistics::reduce(call, Reduction::Sum, Over::Cols),
        B::RowProds => statistics::reduce(call, Reduction::Product, Over::Cols),
        B::RowMeans => statistics::mean(call, Over::Cols),
        B::RowMins => statistics::reduce(call, Reduction::Min, Over::Cols),
        B::RowMaxs => statistics::reduce(call, Reduction::Max, Over::Cols),
        B::RowVars => statistics::reduce(call, Reduction::Variance, Over::Cols),
        B::RowSds => statistics::reduce(call, Reduction::Deviation, Over::Cols),
        B::RowIndexMin => statistics::row_index(call, Reduction::IndexMin, Reduction::Min),
        B::RowIndexMax => statistics::row_index(call, Reduction::IndexMax, Reduction::Max),
        B::ColSums => statistics::reduce(call, Reduction::Sum, Over::Rows),
        B::ColProds => statistics::reduce(call, Reduction::Product, Over::Rows),
        B::ColMeans => statistics::mean(call, Over::Rows),
        B::ColMins => statistics::reduce(call, Reduction::Min, Over::Rows),
        B::ColMaxs => statistics::reduce(call, Reduction::Max, Over::Rows),
        B::ColVars => statistics::reduce(call, Reduction::Variance, Over::Rows),
        B::ColSds => statistics::reduce(call, Reduction::Deviation, Over::Rows),

        B::Quantile => quantiles::quantile(call),
        B::Median => quantiles::median(call),
        B::RowMedians => quantiles::row_medians(call),
        B::InterQuartileMean => quantiles::interquartile_mean(call),
        B::Table => groups::table(call),
        B::Aggregate => aggregate::aggregate(call),
        B::AllFinite => statistics::all_finite(call),
        B::Withheld => groups::withheld(call),
        B::NameList => reporting::name_list(call),
        B::SiteIndicator => reporting::site_indicator(call),
        B::CoxLikelihood => survival::cox_likelihood(call),
        B::CoxResiduals => survival::cox_residuals(call),

        B::CumSum => rows::scan(call, Scan::Sum),
        B::RowCumSum => rows::row_scan(call, Scan::Sum),
        B::CumProd => rows::scan(call, Scan::Product),
        B::CumMin => rows::scan(call, Scan::Min),
        B::CumMax => rows::scan(call, Scan::Max),
        B::CumSumProd => rows::scan(call, Scan::Recurrence),
        B::Rev => rows::reverse(call),
        B::Roll => rows::roll(call),
        B::RemoveEmpty => rows::remove_empty(call),
        B::Order => rows::order(call),
        B::LowerTri => rows::triangle(call, -1),
        B::UpperTri => rows::triangle(call, 1),

        B::Transpose => arrange::transpose(call),
        B::Cbind => arrange::bind(call, Axis::Cols),
        B::Rbind => arrange::bind(call, Axis::Rows),
        B::Diag => arrange::diag(call),
        B::Trace => arrange::trace(call),

        B::Solve => algebra::algebra(call, Algebra::Solve),
        B::Inverse => algebra::algebra(call, Algebra::Inverse),
        B::Cholesky => algebra::algebra(call, Algebra::Cholesky),
        B::Det => algebra::determinant(call),
        B::SqrtMatrix => algebra::algebra(call, Algebra::SquareRoot),
        B::Eigen => return algebra::decompose(call, Algebra::Eigen),
        B::Svd => return algebra::decompose(call, Algebra::Svd),
        B::Qr => return algebra::decompose(call, Algebra::Qr),
        B::Lu => return algebra::decompose(call, Algebra::Lu),

        B::Cdf => distributions::cdf(call, None),
        B::Icdf => distributions::icdf(call, None),
        B::Pnorm => distributions::cdf(call, Some(Distribution::Normal)),
        B::Qnorm => distributions::icdf(call, Some(Distribution::Normal)),
        B::Pt => distributions::cdf(call, Some(Distribution::Student)),
        B::Qt => distributions::icdf(call, Some(Distribution::Student)),
        B::Pchisq => distributions::cdf(call, Some(Distribution::ChiSquared)),
        B::Qchisq => distributions::icdf(call, Some(Distribution::ChiSquared)),
        B::Pf => distributions::cdf(call, Some(Distribution::Fisher)),
        B::Qf => distributions::icdf(call, Some(Distribution::Fisher)),
        B::Pexp => distributions::cdf(call, Some(Distribution::Exponential)),
        B::Qexp => distributions::icdf(call, Some(Distribution::Exponential)),

        B::Conv2d => images::conv_or_pool(call, ConvOrPool::Convolve),
        B::Conv2dBackwardFilter => images::conv_or_pool(call, ConvOrPool::FilterGradient),
        B::Conv2dBackwardData => images::conv_or_pool(call, ConvOrPool::DataGradient),
        B::MaxPool => images::conv_or_pool(call, ConvOrPool::MaxPool),
        B::AvgPool => images::conv_or_pool(call, ConvOrPool::MeanPool),
        B::MaxPoolBackward => images::conv_or_pool(call, ConvOrPool::MaxPoolGradient),
        B::AvgPoolBackward => images::conv_or_pool(call, ConvOrPool::MeanPoolGradient),
        B::BiasAdd => images::bias(call, Binary::Add),
        B::BiasMultiply => images::bias(call, Binary::Multiply),
    };
    Ok(vec![if gives_dates { result?.into_dates(call.cx)? } else { result? }])
}
