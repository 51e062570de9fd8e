//! The one table of built-in functions: their classes and signatures.
//!
//! A new built-in takes a line here and its lowering, which the compiler then asks for in the coordinator's
//! `script::builtins::run`. A pass over the program matches on a built-in's [`Class`], and keeps no list of its own.

/// What a built-in does, as far as a pass can use that without running it. Shape inference and the analysis of
/// compression both match on this exhaustively.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Opens data: a file or a data set.
    Source,
    /// Acts outside the graph in some other way, as by printing.
    Effect,
    /// Makes a matrix of the size that its `rows` and `cols` arguments give.
    Generate,
    /// Makes a column that runs from its first argument to `to`.
    Sequence,
    /// Gives the number of rows, and looks at no cell.
    RowCount,
    /// Gives the number of columns, and looks at no cell.
    ColumnCount,
    /// Gives the number of cells, and looks at none.
    CellCount,
    /// Puts its arguments into a list or takes them out of one, unchanged.
    Container,
    /// Gives the only cell or entry of its argument, which may be a number or a string.
    Cell,
    /// Gives a string.
    Text,
    /// Works element-wise, and gives the shape of its first argument.
    Map,
    /// Works element-wise, and broadcasts its arguments against each other.
    Zip,
    /// Is a [`Total`](Self::Total) of one argument, and a [`Zip`](Self::Zip) of several.
    Extreme,
    /// Gives a number that follows from the distinct values and their counts, as sums, extremes and moments do. A
    /// compressed matrix stores those.
    Total,
    /// Is a [`Total`](Self::Total) of one argument, and a [`Number`](Self::Number) with more, such as weights.
    WeightedTotal,
    /// Gives a [`Total`](Self::Total) of each row.
    RowTotals,
    /// Gives a [`Total`](Self::Total) of each column.
    ColumnTotals,
    /// Gives a number that is computed in some other way.
    Number,
    /// Gives a [`Number`](Self::Number) for each row.
    NumberPerRow,
    /// Gives a [`Number`](Self::Number) for each column.
    NumberPerColumn,
    Transpose,
    /// Puts matrices side by side.
    BindColumns,
    /// Puts matrices one below the other.
    BindRows,
    /// Promises nothing. This is always safe for a built-in that has no effect: its result counts as unknown, and a
    /// matrix that it takes is not compressed.
    Other,
}

impl Class {
    /// Whether a call reaches outside the graph, so that it cannot be traced once and run many times.
    pub fn has_effect(self) -> bool {
        matches!(self, Self::Source | Self::Effect)
    }
}

/// A line of the table, as it is written.
pub(crate) struct Line {
    pub builtin: Builtin,
    pub class: Class,
    pub results: usize,
    pub names: &'static str,
    pub parameters: &'static str,
}

/// Declares [`Builtin`] from lines of `Variant Class results "name | alias" "parameters"`.
///
/// A parameter that ends in `?` is optional, and one that ends in `=` is optional and given by name. `...` takes any
/// further arguments, named or not.
macro_rules! builtins {
    ($($variant:ident $class:ident $results:literal $names:literal $parameters:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Builtin { $($variant),* }

        /// The lines in the order of the variants.
        pub(crate) const TABLE: &[Line] = &[$(Line {
            builtin: Builtin::$variant,
            class: Class::$class,
            results: $results,
            names: $names,
            parameters: $parameters,
        }),*];
    };
}

builtins! {
    Print                Effect          0 "print" "x, ..."
    Stop                 Other           0 "stop" "message, ..."
    Assert               Other           0 "assert" "condition, message?"
    Warning              Effect          0 "warning" "message"
    ToTable              Text            1 "toTable" "x, rowNames?, missing?, where?"
    Sprintf              Text            1 "sprintf" "format, ..."
    ToString             Text            1 "toString" "target, rows?, cols?, decimal?, sep?, linesep?, sparse?"
    Time                 Effect          1 "time" ""
    Eval                 Other           1 "eval" "name, ..."
    EvalList             Other           1 "evalList" "name, ..."

    Read                 Source          1 "read" "path, ..."
    Write                Effect          0 "write" "x, path, ..."
    Output               Effect          0 "output" "..."
    Federated            Source          1 "federated" "name?, columns?, sites?, type?, addresses?, ranges?"

    AsScalar             Cell            1 "as.scalar | castAsScalar" "x"
    AsMatrix             Container       1 "as.matrix" "x"
    AsDouble             Total           1 "as.double" "x"
    AsInteger            Total           1 "as.integer" "x"
    AsBoolean            Total           1 "as.logical | as.boolean" "x"
    AsList               Container       1 "as.list" "x"
    AsTable              Other           1 "as.table" "x, rowNames, heading?"
    IsList               Other           1 "is.list" "x"
    IsScalar             Other           1 "is.scalar" "x"

    AsDate               Other           1 "as.Date" "x, format?, origin="
    Year                 Map             1 "year" "x"
    Month                Map             1 "month" "x"
    Day                  Map             1 "day" "x"
    Cut                  Other           1 "cut" "x, breaks, labels?, include.lowest?, right?"
    IsNumeric            Other           1 "is.numeric" "x"

    Frame                Other           1 "frame" "data, rows, cols, schema?"
    AsFrame              Other           1 "as.frame" "x, colnames?"
    ColumnNames          Other           1 "colnames | getNames" "x"
    SetNames             Other           1 "setNames" "x, names"
    ColumnTypes          Other           1 "columnTypes" "x"
    DetectSchema         Other           1 "detectSchema" "x"
    TransformEncode      Other           2 "transformencode" "target, spec"
    TransformApply       Other           1 "transformapply" "target, spec, meta"
    TransformDecode      Other           1 "transformdecode" "target, spec, meta"
    Unique               Other           1 "unique" "data, dir?"
    CountDistinct        Number          1 "countDistinct" "data, dir?"

    Summarise            Other           1 "summarise | summarize" "data, by, na.rm=, ..."
    Merge                Other           1 "merge" "x, y, by?, by.x=, by.y=, all=, all.x=, all.y=, suffixes=, relationship="

    ModelFrame           Other           1 "modelFrame" "formula, data, reference=, weights=, cluster=, asClasses=, asCodes=, keepIncomplete=, factorOutcome="
    ModelMatrix          Other           3 "modelMatrix" "design, data, outcome="
    FactorCodes          Other           2 "factorCodes" "data, factors?"
    GroupSums            Other           1 "groupSums" "x, groups"
    GroupValues          Other           1 "groupValues" "x, groups"

    FindCuts             Other           1 "findCuts" "X, levels, bins?, minLeaf?"
    ApplyCuts            Other           1 "applyCuts" "X, cuts"
    GrowTrees            Other           2 "growTrees" "bins, cuts, levels, gradients, curvatures, bounds, depth, rate?, lambda?, minLeaf?, minCurvature?"
    SumTrees             Other           1 "sumTrees" "bins, nodes"

    List                 Container       1 "list" "..."
    Append               Container       1 "append" "x, y, ..."
    EntryNames           Other           1 "names" "x"
    Concat               Other           1 "concat" "x, ..."
    Remove               Container       2 "remove" "list, position"

    Nrow                 RowCount        1 "nrow" "x"
    Ncol                 ColumnCount     1 "ncol" "x"
    Length               CellCount       1 "length" "x"

    Matrix               Generate        1 "matrix" "data, rows, cols, byrow?, dimnames?"
    Seq                  Sequence        1 "seq" "from, to, incr?"
    Rand                 Generate        1 "rand | Rand" "rows?, cols?, min?, max?, sparsity?, pdf?, seed?, lambda?"
    Sample               Other           1 "sample" "range, size, replace?, seed?"

    Abs                  Map             1 "abs" "x"
    Sign                 Map             1 "sign" "x"
    Sqrt                 Map             1 "sqrt" "x"
    Exp                  Map             1 "exp" "x"
    Log                  Zip             1 "log" "x, base?"
    Round                Map             1 "round" "x"
    Floor                Map             1 "floor" "x"
    Ceil                 Map             1 "ceil | ceiling" "x"
    Sin                  Map             1 "sin" "x"
    Cos                  Map             1 "cos" "x"
    Tan                  Map             1 "tan" "x"
    Asin                 Map             1 "asin" "x"
    Acos                 Map             1 "acos" "x"
    Atan                 Map             1 "atan" "x"
    Sinh                 Map             1 "sinh" "x"
    Cosh                 Map             1 "cosh" "x"
    Tanh                 Map             1 "tanh" "x"
    IsNan                Map             1 "is.nan | is.na | isNaN | isNA" "x"
    IsInfinite           Map             1 "is.infinite | isInf" "x"
    Xor                  Zip             1 "xor" "x, y"
    BitAnd               Zip             1 "bitwAnd" "x, y"
    BitOr                Zip             1 "bitwOr" "x, y"
    BitXor               Zip             1 "bitwXor" "x, y"
    ShiftLeft            Zip             1 "bitwShiftL" "x, y"
    ShiftRight           Zip             1 "bitwShiftR" "x, y"
    Min                  Extreme         1 "min | pmin" "x, na.rm=, ..."
    Max                  Extreme         1 "max | pmax" "x, na.rm=, ..."
    IfElse               Zip             1 "ifelse" "test, yes, no"
    Replace              Map             1 "replace" "target, pattern, replacement"
    Contains             Total           1 "contains" "target, pattern"
    Outer                Other           1 "outer" "x, y, op"
    Ppred                Zip             1 "ppred" "x, y, op"

    Sum                  Total           1 "sum" "x, na.rm="
    Prod                 Number          1 "prod" "x, na.rm="
    Mean                 WeightedTotal   1 "mean | avg" "x, w?, na.rm="
    Var                  Total           1 "var" "x, na.rm="
    Sd                   Total           1 "sd" "x, na.rm="
    Moment               Total           1 "moment | centralMoment" "x, w?, k?, na.rm="
    Cov                  Number          1 "cov" "x, y, w?, na.rm="
    RowSums              RowTotals       1 "rowSums" "x, na.rm="
    RowProds             NumberPerRow    1 "rowProds" "x, na.rm="
    RowMeans             RowTotals       1 "rowMeans" "x, na.rm="
    RowMins              RowTotals       1 "rowMins" "x, na.rm="
    RowMaxs              RowTotals       1 "rowMaxs" "x, na.rm="
    RowVars              RowTotals       1 "rowVars" "x, na.rm="
    RowSds               RowTotals       1 "rowSds" "x, na.rm="
    RowMedians           NumberPerRow    1 "rowMedians" "x, na.rm="
    RowIndexMin          NumberPerRow    1 "rowIndexMin" "x"
    RowIndexMax          NumberPerRow    1 "rowIndexMax" "x"
    ColSums              ColumnTotals    1 "colSums" "x, na.rm="
    ColProds             NumberPerColumn 1 "colProds" "x, na.rm="
    ColMeans             ColumnTotals    1 "colMeans" "x, na.rm="
    ColMins              ColumnTotals    1 "colMins" "x, na.rm="
    ColMaxs              ColumnTotals    1 "colMaxs" "x, na.rm="
    ColVars              ColumnTotals    1 "colVars" "x, na.rm="
    ColSds               ColumnTotals    1 "colSds" "x, na.rm="

    Quantile             Other           1 "quantile" "x, w?, p?, na.rm="
    Median               Other           1 "median" "x, w?, na.rm="
    InterQuartileMean    Other           1 "interQuartileMean" "x, w?, na.rm="
    Table                Other           1 "table | ctable" "A, B?, weights?, odim1?, odim2?, outputEmpty?, rows?, cols?"
    Aggregate            Other           1 "aggregate | groupedAggregate" "target, groups, fn, weights?, ngroups?, order?, na.rm="
    AllFinite            Other           1 "allFinite" "x"
    Withheld             Other           1 "withheld" "x, byColumn="
    NameList             Other           1 "columnNames" "x"
    SiteIndicator        Other           1 "siteIndicator" "x, poolCohort?"
    CoxLikelihood        Other           1 "coxLikelihood" "X, score, time, event, strata, ties?, entry=, weights=, factor="
    CoxResiduals         Other           1 "coxResiduals" "X, score, time, event, strata, ties?, entry=, weights=, cluster="

    CumSum               Other           1 "cumsum" "x"
    RowCumSum            Other           1 "rowcumsum" "x"
    CumProd              Other           1 "cumprod" "x"
    CumMin               Other           1 "cummin" "x"
    CumMax               Other           1 "cummax" "x"
    CumSumProd           Other           1 "cumsumprod" "x"
    Rev                  Other           1 "rev" "x"
    Roll                 Other           1 "roll" "x, shift"
    RemoveEmpty          Other           1 "removeEmpty" "target, margin, select?, empty.return?"
    Order                Other           1 "order" "target, by?, decreasing?, index.return?"
    LowerTri             Other           1 "lower.tri" "target, diag?, values?"
    UpperTri             Other           1 "upper.tri" "target, diag?, values?"

    Transpose            Transpose       1 "t" "x"
    Cbind                BindColumns     1 "cbind" "x, ..."
    Rbind                BindRows        1 "rbind" "x, ..."
    Diag                 Other           1 "diag" "x"
    Trace                Number          1 "trace" "x"

    Solve                Other           1 "solve" "A, b"
    Inverse              Other           1 "inv | inverse" "A"
    Cholesky             Other           1 "cholesky" "A"
    Det                  Number          1 "det" "A"
    SqrtMatrix           Other           1 "sqrtMatrixJava" "A"
    Eigen                Other           2 "eigen" "A"
    Svd                  Other           3 "svd" "A"
    Qr                   Other           2 "qr" "A"
    Lu                   Other           3 "lu" "A"

    Cdf                  Other           1 "cdf" "target, dist, mean?, sd?, df?, df1?, df2?, rate?, lower.tail?"
    Icdf                 Other           1 "icdf" "target, dist, mean?, sd?, df?, df1?, df2?, rate?, lower.tail?"
    Pnorm                Other           1 "pnorm" "target, mean?, sd?, lower.tail?"
    Qnorm                Other           1 "qnorm" "target, mean?, sd?, lower.tail?"
    Pt                   Other           1 "pt" "target, df, lower.tail?"
    Qt                   Other           1 "qt" "target, df, lower.tail?"
    Pchisq               Other           1 "pchisq" "target, df, lower.tail?"
    Qchisq               Other           1 "qchisq" "target, df, lower.tail?"
    Pf                   Other           1 "pf" "target, df1, df2, lower.tail?"
    Qf                   Other           1 "qf" "target, df1, df2, lower.tail?"
    Pexp                 Other           1 "pexp" "target, rate?, lower.tail?"
    Qexp                 Other           1 "qexp" "target, rate?, lower.tail?"

    Conv2d               Other           1 "conv2d" "input, filter, input_shape, filter_shape, stride?, padding?"
    Conv2dBackwardFilter Other           1 "conv2d_backward_filter" "input, dout, input_shape, filter_shape, stride?, padding?"
    Conv2dBackwardData   Other           1 "conv2d_backward_data" "filter, dout, input_shape, filter_shape, stride?, padding?"
    MaxPool              Other           1 "max_pool" "input, input_shape, pool_size, stride?, padding?"
    AvgPool              Other           1 "avg_pool" "input, input_shape, pool_size, stride?, padding?"
    MaxPoolBackward      Other           1 "max_pool_backward" "input, dout, input_shape, pool_size, stride?, padding?"
    AvgPoolBackward      Other           1 "avg_pool_backward" "input, dout, input_shape, pool_size, stride?, padding?"
    BiasAdd              Other           1 "bias_add" "input, bias"
    BiasMultiply         Other           1 "bias_multiply" "input, bias"

    Gradient             Other           3 "gradient" "name, at, ..."
    TrainAtSites         Effect          1 "trainAtSites" "step, model, features, labels, state?, context?, batchSize?, epochs?, precision?, seed?"
    WriteOnnx            Effect          0 "writeOnnx" "name, fit, features, path"
    Paramserv            Effect          1 "paramserv" "model, features, labels, upd, agg, epochs, batchsize?, freq?, nbatches?, modelAvg?, weighting?, hyperparams?, val?, val_features?, val_labels?, seed?, k?, utype?, mode?, scheme?, runtime_balancing?, checkpointing?, he?, num_backup_workers?, precision?"
}
