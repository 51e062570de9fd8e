"""Records what statsmodels, scipy and pandas give on the pooled rows, as the `.out` file of each case here.

    python tests/library/record.py [FOLDER WITH THE UCI HEART FILES]
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

HERE = Path(__file__).parent
FEATURES = ["age", "bmi", "smoker", "treated"]
families, links = sm.families, sm.families.links

Lines = Iterator[tuple[str, Any]]


def with_ones(features: pd.DataFrame) -> pd.DataFrame:
    return sm.add_constant(features, prepend=False)


def fit(outcome: Any, design: pd.DataFrame, family: Any, **options: Any) -> Any:
    """Fits twice, since statsmodels takes its errors from the weights before the last step."""
    model = sm.GLM(outcome, design, family, **options)
    use_t = isinstance(family, families.Gamma)
    return model.fit(start_params=model.fit(tol=1e-13, tol_criterion="params").params, tol=1e-13, use_t=use_t)


def summary(result: Any, level: float = 0.95) -> Any:
    columns = [result.params, np.log(result.bse), result.tvalues, np.log(result.pvalues)]
    return np.column_stack([*columns, result.conf_int(1 - level)])


def report(label: str, result: Any) -> Lines:
    yield label, summary(result)
    yield "fit", [result.deviance, result.null_deviance, result.scale, result.llf, result.aic]


def regression(data: pd.DataFrame) -> Lines:
    features, design = data[FEATURES], with_ones(data[FEATURES])
    linear = sm.OLS(data.pressure, design).fit()
    yield "linear", summary(linear)
    yield "fit", [linear.ssr, linear.centered_tss, linear.scale, linear.llf, linear.aic]
    yield "covariance", linear.cov_params()
    yield "through zero", summary(sm.OLS(data.pressure, features).fit(), 0.9)
    yield "large means", summary(linear)[:4]

    binomial = {"logit": links.Logit, "probit": links.Probit, "cloglog": links.CLogLog, "cauchit": links.Cauchy}
    for name, link in binomial.items():
        yield from report(name, fit(data.relapsed, design, families.Binomial(link())))
    yield from report("trials", fit(data[["visits", "stage"]], design, families.Binomial()))

    yield from report("counts", fit(data.visits, design, families.Poisson()))
    yield "rates", summary(fit(data.visits, design, families.Poisson(), offset=np.log(data.months)))
    yield "root", summary(fit(data.visits, design, families.Poisson(links.Sqrt())))
    yield from report("gamma", fit(data.cost, design, families.Gamma(links.Log())))
    yield "inverse", summary(fit(data.cost / 1e5, design, families.Gamma()))
    yield "inverse through zero", summary(fit(data.cost / 1e5, features, families.Gamma()))

    logistic = fit(data.relapsed, design, families.Binomial())
    standardised = fit(data.relapsed, with_ones((features - features.mean()) / features.std()), families.Binomial())
    yield "glm", np.column_stack([logistic.params, standardised.params])
    yield "glmPredict", features.T.to_numpy() @ np.column_stack([logistic.mu, 1 - logistic.mu])
    yield "tweedie", fit(data.visits, design, families.Tweedie(var_power=1.5)).params

    smokers, others = (data.pressure[data.smoker == group] for group in (1, 0))
    for name, equal in {"welch": False, "student": True}.items():
        test, lead = stats.ttest_ind(smokers, others, equal_var=equal), smokers.mean() - others.mean()
        error = lead / test.statistic
        yield name, [lead, np.log(error), test.statistic, np.log(test.pvalue), *test.confidence_interval()]
    test = stats.chi2_contingency(pd.crosstab(data.stage, data.relapsed), correction=False)
    yield "chi-squared", [test.statistic, np.log(test.pvalue), test.dof]


def survival(data: pd.DataFrame) -> Lines:
    for ties in ("efron", "breslow"):
        model = sm.PHReg(data.months, data[FEATURES], data.died, strata=data.hospital, ties=ties)
        result = model.fit()
        yield ties, summary(result)
        yield "likelihoods", [result.llf, model.loglike(np.zeros(len(FEATURES)))]
    first = data.assign(stratum=2 * data.hospital + data.female)
    twice = pd.concat([first, data.assign(stratum=2 * data.hospital, months=data.months + 0.5)], ignore_index=True)
    model = sm.PHReg(twice.months, twice[FEATURES], twice.died, strata=twice.stratum, ties="efron")
    yield "strata", summary(model.fit())

    years, treated = np.ceil(data.months / 12), data.treated == 1
    curve = sm.SurvfuncRight(years[treated], data.died[treated])
    times = stats.CensoredData.right_censored(years[treated], data.died[treated] == 0)
    bounds = [bound.probabilities for bound in stats.ecdf(times).sf.confidence_interval(method="log-log")]
    estimates = [curve.surv_times, curve.n_risk, curve.n_events, curve.surv_prob, curve.surv_prob_se]
    yield "kaplan-meier", np.column_stack([*estimates, *bounds])

    statistic, _ = sm.duration.survdiff(years, data.died, data.stage)
    yield "log-rank", [statistic, stats.chi2.logsf(statistic, 2), 2]


def fingerprint(frame: pd.DataFrame) -> list[float]:
    return [*frame.fillna(-1).mean(), *frame.fillna(-1).std()]


def quantile(frame: pd.DataFrame, share: float) -> pd.Series:
    return frame.apply(lambda column: np.quantile(column.dropna(), share, method="inverted_cdf"))


def univariate(scale: pd.Series, category: pd.Series) -> Any:
    n, sd = len(scale), scale.std()
    spread = [scale.min(), scale.max(), np.ptp(scale), scale.mean(), scale.var(), sd, scale.sem(), sd / scale.mean()]
    shape = [stats.moment(scale, 3) / sd**3, stats.moment(scale, 4) / sd**4 - 3]
    skew_variance = 6 * n * (n - 1) / ((n - 2) * (n + 1) * (n + 3))
    kurtosis_variance = 24 * n * (n - 1) ** 2 / ((n - 3) * (n - 2) * (n + 3) * (n + 5))
    rest = [skew_variance**0.5, kurtosis_variance**0.5, scale.median(), stats.trim_mean(scale, 0.25), 0, 0, 0]
    return np.column_stack([spread + shape + rest, [0] * 14 + [category.max(), category.mode().max(), 1]])


def preparation(data: pd.DataFrame) -> Lines:
    both = data[["cholesterol", "bmi"]]
    q1, q3 = quantile(both, 0.25), quantile(both, 0.75)
    yield "describe", np.column_stack([both.count(), both.isna().sum(), both.mean(), both.std(), q1, both.median(), q3])
    yield "dropIncomplete", both.dropna().sum()
    yield "univar", univariate(data.bmi, data.stage)
    yield "scale", fingerprint((both - both.mean()) / both.std())
    yield "uncentred", fingerprint(both / np.sqrt((both**2).sum() / (both.count() - 1)))
    yield "normalize", fingerprint((both - both.min()) / (both.max() - both.min()))
    yield "winsorize", fingerprint(both.clip(quantile(both, 0.1), quantile(both, 0.8), axis=1))

    stage = (data.stage - 1).where(data.age <= 70)
    stage = stage.fillna(stage.mode().max())
    for name, value in {"imputeByMean": data.cholesterol.mean(), "imputeByMedian": data.cholesterol.median()}.items():
        yield name, fingerprint(pd.concat([data.cholesterol.fillna(value), stage], axis=1))
    yield "imputeByMode", fingerprint(stage.to_frame() + 2)

    kept = both
    while (far := (kept - kept.mean()).abs() > 2.5 * kept.std()).any(axis=None):
        kept = kept.mask(far)
    yield "outlierBySd", fingerprint(kept) + fingerprint(both.mask((both - kept.mean()).abs() > kept.std(), 0))
    far, near = ((both < q1 - k * (q3 - q1)) | (both > q3 + k * (q3 - q1)) for k in (1, 0.5))
    yield "outlierByIQR", fingerprint(both[~far.any(axis=1)]) + fingerprint(both.mask(near))


def heart(folder: Path) -> Lines:
    files = [pd.read_csv(path, header=None, na_values="?") for path in sorted(folder.glob("processed.*.data"))]
    data = pd.concat(files, ignore_index=True).drop(columns=[10, 11, 12]).dropna()
    pain = pd.get_dummies(data[2], prefix="pain", drop_first=True, dtype=float)
    features = pd.concat([data[[0, 1]], pain, data[list(range(3, 10))]], axis=1)
    yield "heart", summary(fit(data[13] > 0, with_ones(features), families.Binomial()))


def record(name: str, lines: Lines) -> None:
    texts = (" ".join([label, *(f"{cell:.10f}" for cell in np.ravel(cells))]) for label, cells in lines)
    (HERE / f"{name}.out").write_text("\n".join(texts) + "\n")


def main() -> None:
    files = sorted(HERE.glob("../../examples/trial/sites/*/patients.csv"))
    data = pd.concat(map(pd.read_csv, files), ignore_index=True)
    for case in (regression, survival, preparation):
        record(case.__name__, case(data))
    for folder in sys.argv[1:]:
        record("heart", heart(Path(folder)))


if __name__ == "__main__":
    main()
