//! The library that is written in DML and embedded in the binary. A file is parsed only for a script that calls one
//! of its exports. Its other functions are private: only library files can `source` it. The files under
//! `nn/` export nothing, and any script can `source` them.
//!
//! A function may have a second form that takes a formula. That is exported by another file, with a `~` after its name.

/// What the names of the library's files start with in messages.
pub(crate) const FOLDER: &str = "<library>/";

pub(crate) const FORMULA_MARK: char = '~';

pub(crate) struct File {
    pub name: &'static str,
    pub text: &'static str,
    exports: &'static str,
}

macro_rules! files {
    ($list:ident: $($name:literal $exports:literal)*) => {
        pub(crate) const $list: &[File] =
            &[$(File { name: $name, text: include_str!(concat!("../library/", $name)), exports: $exports }),*];
    };
}

files! { FILES:
    "linear.dml" "lm lmDS lmCG lmPredict"
    "glm.dml" "glm glmPredict"
    "multinomial.dml" "multiLogReg multiLogRegPredict"
    "svm.dml" "l2svm l2svmPredict msvm msvmPredict"
    "lasso.dml" "lasso"
    "bayes.dml" "naiveBayes naiveBayesPredict"
    "kmeans.dml" "kmeans kmeansPredict"
    "factors.dml" "pca pnmf alsCG"
    "scale.dml" "scale scaleApply normalize normalizeApply cor toOneHot"
    "impute.dml" "imputeByMean imputeByMeanApply imputeByMedian imputeByMedianApply imputeByMode imputeByModeApply"
    "outliers.dml" "winsorize winsorizeApply outlierBySd outlierBySdApply outlierByIQR outlierByIQRApply"
    "validate.dml" "split cvlm"
    "cross_validate.dml" "crossValidate"
    "score.dml" "confusionMatrix auc aucBinned"
    "describe.dml" "describe univar dropIncomplete"
    "tables.dml" "dropColumns renameColumns percentile groupSummary"
    "regression.dml" "regression"
    "models.dml" "regression~"
    "boosting.dml" "boostedTrees"
    "network.dml" "neuralNetwork"
    "network_formula.dml" "neuralNetwork~"
    "layers.dml" "denseLayer convolutionLayer poolingLayer dropoutLayer activationLayer embeddingLayer batchNormLayer layerNormLayer customLayer"
    "predict.dml" "predict exportOnnx"
    "evaluate.dml" "evaluate"
    "tune.dml" "tune"
    "model_tests.dml" "drop1 cox.zph"
    "site_estimates.dml" "siteEstimates"
    "curves.dml" "kaplanMeier~ logRankTest~"
    "histogram.dml" "histogram"
    "propensity.dml" "propensityWeights"
    "mice.dml" "mice"
    "compare.dml" "tTest chiSquaredTest"
    "survival.dml" "kaplanMeier logRankTest coxBySite"
    "private/baseline_grid.dml" ""
    "private/basis.dml" ""
    "private/bins.dml" ""
    "private/callback.dml" ""
    "private/chance_cells.dml" ""
    "private/check.dml" ""
    "private/columns.dml" ""
    "private/cox.dml" ""
    "private/design.dml" ""
    "private/discrimination.dml" ""
    "private/evaluation.dml" ""
    "private/family.dml" ""
    "private/gamma.dml" ""
    "private/generalised.dml" ""
    "private/groups.dml" ""
    "private/holdout.dml" ""
    "private/inference.dml" ""
    "private/labels.dml" ""
    "private/laplace.dml" ""
    "private/lattice.dml" ""
    "private/life_table.dml" ""
    "private/likelihood.dml" ""
    "private/link.dml" ""
    "private/log_rank.dml" ""
    "private/mixed.dml" ""
    "private/model.dml" ""
    "private/negative_binomial.dml" ""
    "private/network_build.dml" ""
    "private/network_forward.dml" ""
    "private/network_inputs.dml" ""
    "private/network_training.dml" ""
    "private/newton.dml" ""
    "private/optimiser.dml" ""
    "private/posterior.dml" ""
    "private/prediction.dml" ""
    "private/reml.dml" ""
    "private/rubin.dml" ""
    "private/scoring.dml" ""
    "private/shared_baseline.dml" ""
    "private/stopping.dml" ""
    "private/table_one.dml" ""
    "private/task.dml" ""
    "private/vectors.dml" ""
}

files! { NN_FILES:
    "nn/layers/affine.dml" ""
    "nn/layers/conv2d.dml" ""
    "nn/layers/cross_entropy_loss.dml" ""
    "nn/layers/dropout.dml" ""
    "nn/layers/l2_loss.dml" ""
    "nn/layers/max_pool2d.dml" ""
    "nn/layers/relu.dml" ""
    "nn/layers/sigmoid.dml" ""
    "nn/layers/softmax.dml" ""
    "nn/optim/adam.dml" ""
    "nn/optim/sgd.dml" ""
    "nn/optim/sgd_momentum.dml" ""
}

/// The layer or optimiser that SystemDS has at this path. SystemDS has convolution and pooling under two names each.
pub(crate) fn nn_file(path: &str) -> Option<&'static File> {
    let path = path.trim_start_matches("./").trim_start_matches("scripts/").replace("2d_builtin.", "2d.");
    NN_FILES.iter().find(|file| file.name == path)
}

/// Whether a source file of this name is the library's.
pub fn is_library_name(name: &str) -> bool {
    name.starts_with(FOLDER)
}

/// Whether this is a file of the library, exactly as this fedra has it.
pub fn has(name: &str, text: &str) -> bool {
    let name = name.strip_prefix(FOLDER);
    FILES.iter().chain(NN_FILES).any(|file| Some(file.name) == name && file.text == text)
}

impl File {
    pub fn exports(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.exports.split_whitespace()
    }
}

/// The functions that any script can call.
pub fn exports() -> impl Iterator<Item = &'static str> {
    FILES.iter().flat_map(File::exports).filter(|name| !name.ends_with(FORMULA_MARK))
}
