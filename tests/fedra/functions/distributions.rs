use super::{assert_errors, assert_holds, assert_stays_at_sites};

/// The distribution, a value, the parameters, whether the smaller tail is the lower one, and that tail, from mpmath at 60
/// digits.
const TAILS: &[(&str, &str, &str, &str, &str)] = &[
    ("norm", "-37", "", "TRUE", "5.725571222524577e-300"),
    ("norm", "-1", "", "TRUE", "0.15865525393145705"),
    ("norm", "5", "", "FALSE", "2.866515718791939e-07"),
    ("t", "-1e+150", ", 1", "TRUE", "3.183098861837907e-151"),
    ("t", "-30", ", 1e+12", "TRUE", "4.906714922964663e-198"),
    ("t", "-5", ", 7", "TRUE", "0.0007826389765864123"),
    ("t", "2.5", ", 0.5", "FALSE", "0.20048526452664658"),
    ("t", "-1.7", ", 1e+06", "TRUE", "0.04456561824517438"),
    ("t", "0.01", ", 30", "FALSE", "0.49604374628658887"),
    ("chisq", "1201", ", 1", "FALSE", "3.698037525501242e-263"),
    ("chisq", "1e-100", ", 5", "TRUE", "5.319230405352436e-252"),
    ("chisq", "0.01", ", 0.1", "FALSE", "0.21203421869192812"),
    ("chisq", "120", ", 200", "TRUE", "1.4815276326460468e-06"),
    ("chisq", "260", ", 200", "FALSE", "0.002750408367306526"),
    ("chisq", "190000", ", 190000", "FALSE", "0.4995685534169307"),
    ("chisq", "9865835.921350013", ", 1e+07", "TRUE", "8.414256754383063e-200"),
    ("chisq", "10013416.407864999", ", 1e+07", "FALSE", "0.0013551881922411464"),
    ("chisq", "31.5", ", 29", "FALSE", "0.34224237331573"),
    ("f", "1e+30", ", 4, 17", "FALSE", "2.0846325310161425e-249"),
    ("f", "1e-50", ", 2, 9", "TRUE", "1e-50"),
    ("f", "1.01", ", 1e+06, 1e+06", "FALSE", "3.2597907372698105e-07"),
    ("f", "0.9", ", 50, 60", "TRUE", "0.3525791321902932"),
    ("f", "100", ", 1e+08, 3", "FALSE", "0.001369605191095515"),
    ("chisq", "1.0000000000004244e+26", ", 1e+26", "FALSE", "0.0013474337923875224"),
    ("chisq", "9.999999999999888e+29", ", 1e+30", "TRUE", "8.51104939620004e-16"),
    ("chisq", "2.0", ", 1e-20", "FALSE", "1.0969196719776012e-21"),
    ("f", "1e+308", ", 10, 1", "FALSE", "7.78216767932062e-155"),
    ("f", "100.0", ", 1e-10, 5", "FALSE", "9.374873173539864e-10"),
    ("f", "1e-300", ", 1, 1e+300", "TRUE", "7.978845608028654e-151"),
    ("exp", "1e-30", ", 2", "TRUE", "2e-30"),
    ("exp", "50", ", 2", "FALSE", "3.720075976020836e-44"),
];

#[test]
fn far_tails_and_their_quantiles_keep_twelve_digits() {
    let checks = TAILS.iter().map(|(distribution, x, parameters, lower, tail)| {
        let rest = format!("{parameters}, lower.tail={lower}");
        format!(
            "?near(p{distribution}({x}{rest}), {tail}, 1e-12)
             ?near(p{distribution}({x}{parameters}, lower.tail=!{lower}), 1 - {tail}, 1e-12)
             ?near(q{distribution}({tail}{rest}), {x}, 1e-12)\n"
        )
    });
    assert_holds(&checks.collect::<String>());
}

#[test]
fn ends_of_the_range() {
    assert_holds(
        "?pnorm(Inf) == 1 & pt(-Inf, 3) == 0 & pchisq(Inf, 3) == 1 & pf(Inf, 2, 3) == 1 & pexp(Inf) == 1
         ?pchisq(-1, 3) == 0 & pf(0, 2, 3, lower.tail=FALSE) == 1 & pexp(-1) == 0 & pt(0, 4) == 0.5
         ?qnorm(0) == -Inf & qnorm(1) == Inf & qt(0, 2) == -Inf & qt(0, 2, lower.tail=FALSE) == Inf
         ?qchisq(0, 2) == 0 & qchisq(1, 2) == Inf & qf(1, 2, 3) == Inf & qexp(1) == Inf & qexp(0) == 0
         ?qt(0.5, 3) == 0 & qnorm(0.5) == 0
         ?is.nan(pnorm(NaN)) & is.nan(qt(NaN, 2)) & is.nan(pt(1, NaN)) & is.nan(pf(1, 2, NaN))
         ?near(pt(-3, Inf), pnorm(-3)) & near(qf(0.9, 4, Inf), qchisq(0.9, 4) / 4)
         ?near(pf(1.0001, 3e9, 1e15, lower.tail=FALSE), 5.3783462025108435e-05, 1e-9) & pf(1, Inf, Inf) == 0.5
         ?qchisq(0.5, Inf) == Inf & pchisq(1e308, Inf) == 0 & pchisq(1e308, 1e308) == 0.5
         ?near(qt(1e-300, 1), -1 / (pi * 1e-300))
         ?sum(is.nan(qnorm(matrix('-1 0.5 2', 3, 1)))) == 2 & sum(is.nan(pt(1, matrix('0 -1 2', 3, 1)))) == 2
         ?near(pt(matrix('1 2', 2, 1), df=matrix('1 2', 2, 1)), rbind(as.matrix(0.75), as.matrix(pt(2, 2))))",
    );
}

#[test]
fn mistakes_are_named() {
    assert_errors(&[
        ("x = qnorm(95)", "must be from 0 to 1, not 95"),
        ("x = pt(1, df=0)", "`df` of `pt` must be above 0"),
        ("x = pnorm(1, sd=-1)", "`sd` of `pnorm` must be above 0"),
        ("x = cdf(target=1, dist='t')", "needs `df`"),
        ("x = cdf(target=1, dist='normal', df=3)", "has no `df`"),
        ("x = icdf(target=0.5, dist='gamma')", "`dist` is one of"),
        ("x = pnorm(matrix(1, 2, 3), mean=matrix(1, 3, 3))", "cannot combine"),
    ]);
}

#[test]
fn cells_stay_at_their_sites() {
    assert_stays_at_sites(
        "",
        &[
            "colMeans(pnorm(X, mean=colMeans(X), sd=colSds(X)))",
            "rowSums(pt(t(X), df=4, lower.tail=FALSE))",
            "sum(qchisq(abs(X[, 1]), df=2 + X[, 2]))",
            "pf(var(X[, 1]) / var(X[, 2]), n - 1, n - 1)",
        ],
    );
}
