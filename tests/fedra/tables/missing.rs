//! In a named data set, missing stays missing.

use super::{ROWS, Study};
use crate::support::assert_close;

/// `a` and `b` run through the nine pairs of false, true and missing. `x` lacks every fourth value, and `y` only one.
fn study() -> Study {
    let logical = |value: usize| ["0", "1", ""][value % 3];
    let text = |value: Option<f64>| value.map(|it| it.to_string()).unwrap_or_default();
    Study::new().with("d", "a,b,x,y,ward", |row| {
        let ward = ["A", "B", "NA"][row % 3];
        format!("{},{},{},{},{ward}", logical(row), logical(row / 3), text(x(row)), text(y(row)))
    })
}

fn x(row: usize) -> Option<f64> {
    (!row.is_multiple_of(4)).then_some((row * 37 % 101) as f64 + 1.0)
}

fn y(row: usize) -> Option<f64> {
    (row != 7).then_some((row * 11 % 23) as f64 + 1.0)
}

const OPEN: &str =
    "D = federated('d', columns=list('a', 'b', 'x', 'y')); a = D[, 1]; b = D[, 2]; x = D[, 3]; y = D[, 4]\n";

#[test]
fn logic_is_three_valued() {
    // As R has them, for a = F, T, NA with b = F, then with b = T, then with b = NA.
    let tables = [
        ("a & b", "0 0 0 0 1 NaN 0 NaN NaN"),
        ("a | b", "0 1 NaN 1 1 1 NaN 1 NaN"),
        ("xor(a, b)", "0 1 NaN 1 0 NaN NaN NaN NaN"),
        ("!a", "1 0 NaN 1 0 NaN 1 0 NaN"),
        ("a < b", "0 0 NaN 1 0 NaN NaN NaN NaN"),
        ("a <= b", "1 0 NaN 1 1 NaN NaN NaN NaN"),
        ("a > b", "0 1 NaN 0 0 NaN NaN NaN NaN"),
        ("ppred(a, b, '>=')", "1 1 NaN 0 1 NaN NaN NaN NaN"),
        ("a == b", "1 0 NaN 0 1 NaN NaN NaN NaN"),
        ("a != 0", "0 1 NaN 0 1 NaN 0 1 NaN"),
        ("outer(a, matrix(1, 1, 1), '==')", "0 1 NaN 0 1 NaN 0 1 NaN"),
        ("ifelse(a, b, 7)", "7 0 NaN 7 1 NaN 7 NaN NaN"),
        ("(cbind(a, b) %*% matrix(1, 2, 1)) > 0", "0 1 NaN 1 1 NaN NaN NaN NaN"),
        ("rowIndexMax(cbind(a, b))", "2 1 NaN 2 2 NaN NaN NaN NaN"),
        ("pmax(a, b, na.rm=TRUE)", "0 1 0 1 1 1 0 1 NaN"),
        ("rowMeans(cbind(a, b), na.rm=TRUE) * 2", "0 1 0 1 2 2 0 2 NaN"),
        ("rowVars(cbind(a, b), na.rm=TRUE) * 2", "0 1 NaN 1 0 NaN NaN NaN NaN"),
        ("rowMedians(cbind(a, b)) * 2", "0 1 NaN 1 2 NaN NaN NaN NaN"),
        ("rowMedians(cbind(a, b), na.rm=TRUE) * 2", "0 1 0 1 2 2 0 2 NaN"),
        ("rowSds(a)", "NaN NaN NaN NaN NaN NaN NaN NaN NaN"),
        ("rowMins(cbind(a, b), na.rm=TRUE)", "0 0 0 0 1 1 0 1 NaN"),
        ("as.matrix(W == 'A')", "1 0 NaN 1 0 NaN 1 0 NaN"),
        ("as.matrix(W != 'A')", "0 1 NaN 0 1 NaN 0 1 NaN"),
        ("as.matrix(as.frame(a) > 0)", "0 1 NaN 0 1 NaN 0 1 NaN"),
        ("as.matrix(W == '') + is.na(W)", "0 0 2 0 0 2 0 0 2"),
        ("table(seq(1, 120), a + 1, 120, 2)[, 2]", "0 1 NaN 0 1 NaN 0 1 NaN"),
        ("table(seq(1, 120), a + 1, 120, 2) %*% matrix('3 4', 2, 1)", "3 4 0 3 4 0 3 4 0"),
        ("order(target=a[1:9, ], decreasing=TRUE)", "1 1 1 0 0 0 NaN NaN NaN"),
        ("E[, 'ward_B']", "0 1 NaN 0 1 NaN 0 1 NaN"),
    ];
    let encode = "W = federated('d', columns=list('ward'), type='frame')
                  [E, M] = transformencode(target=W, spec='{dummycode: [ward]}')\n";
    let show = |(expression, _): &(&str, &str)| format!("v = {expression}; print(toString(t(v[1:9, ]), decimal=0))\n");
    let script = format!("{OPEN}{encode}{}", tables.iter().map(show).collect::<String>());
    for planner in ["federated", "local"] {
        let ran = study().0.run(&script, &["--simulate", "sites", "--release", "rows", "--planner", planner]);
        let lines = ran.printed().lines().filter(|line| !line.is_empty());
        assert_eq!(Vec::from_iter(tables.iter().map(|(expression, _)| *expression).zip(lines)), tables);
    }
}

#[test]
fn read_and_addresses_keep_the_rules_of_systemds_beside_a_named_data_set() {
    let study = study();
    study.0.write("own.csv", "NaN\n");
    study.0.write("sites/north/plain.csv", "NaN\n".repeat(10));
    let script =
        "R = read('own.csv'); A = federated(addresses=list('north/plain.csv'), ranges=list(list(0, 0), list(10, 1)))
                  print(sum(R > 0) + ' ' + sum(ifelse(A, 2, 0)) + ' ' + sum(A != 1) + ' ' + sum(a > 0))";
    assert_eq!(study.printed(&format!("{OPEN}{script}")), "0.0 20.0 10.0 NaN");
}

#[test]
fn a_missing_aggregate_decides_nothing() {
    let study = study();
    assert_eq!(study.printed(&format!("{OPEN}print((mean(x) > 5) + ' ' + (mean(x) > 5 | TRUE))")), "NaN TRUE");
    for script in [
        "if (mean(x) > 5) print('high')",
        "m = mean(x); if (is.na(m)) m = 2 * m; if (!(m > 5)) print('low')",
        "print(ifelse(mean(x) > 5, 'high', 'low'))",
    ] {
        study.run(&format!("{OPEN}{script}")).assert_fails(1, &["found NaN", "na.rm=TRUE"]);
    }
    study.run(&format!("{OPEN}assert(mean(x) > 5)")).assert_fails(1, &["does not hold"]);
}

#[test]
fn a_filter_leaves_out_rows_whose_condition_is_missing_and_says_so_once() {
    let study = study();
    // One row is too few for a site to count.
    let script = "for (i in 1:3) print(nrow(removeEmpty(target=D, margin='rows', select=y > 0 - i)))
                  print(nrow(removeEmpty(target=federated('d', type='frame'), margin='rows', select=a)))
                  print(nrow(removeEmpty(target=D, margin='rows', select=!is.na(x) & x > 0)))
                  print(nrow(removeEmpty(target=D, margin='rows', select=is.infinite(x))))";
    let ran = study.run(&format!("{OPEN}{script}"));
    assert_eq!(ran.printed(), "119\n119\n119\n40\n90\n0\n");
    let warnings: Vec<&str> = ran.stderr.lines().filter(|line| line.contains("whose condition is missing")).collect();
    assert!(
        warnings.len() == 2 && warnings[0].contains("script.dml:2") && warnings[1].contains("script.dml:3"),
        "{ran:?}"
    );
}

#[test]
fn groups_say_that_they_leave_out_rows_with_no_label() {
    let ran = study()
        .run(&format!("{OPEN}print(sum(table(a + 1, 1)))\nprint(sum(aggregate(target=x, groups=a + 1, fn='count')))"));
    assert_eq!((ran.printed(), ran.stderr.matches("whose label is missing").count()), ("80.0\n80.0\n", 2));
}

#[test]
fn aggregates_skip_missing_values_if_asked() {
    let present = |value: fn(usize) -> Option<f64>| (0..2 * ROWS).filter_map(value).collect::<Vec<_>>();
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let co_moment = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(p, q)| (p - mean(a)) * (q - mean(b))).sum::<f64>();
    let variance = |values: &[f64]| co_moment(values, values) / (values.len() - 1) as f64;
    let (mut xs, mut ys) = (present(x), present(y));
    let (paired_xs, paired_ys) = (present(|row| y(row).and(x(row))), present(|row| x(row).and(y(row))));
    let weighted = paired_xs.iter().zip(&paired_ys).map(|(x, w)| x * w).sum::<f64>() / paired_ys.iter().sum::<f64>();
    let in_second_group = present(|row| x(row).filter(|_| row % 3 == 1));
    xs.sort_by(f64::total_cmp);
    ys.sort_by(f64::total_cmp);
    let cases = [
        ("sum(x, na.rm=TRUE)", xs.iter().sum()),
        ("prod(x / 40, na.rm=TRUE)", xs.iter().map(|x| x / 40.0).product()),
        ("mean(x, na.rm=TRUE)", mean(&xs)),
        ("mean(x, y, na.rm=TRUE)", weighted),
        ("var(y, na.rm=TRUE)", variance(&ys)),
        ("sd(x, na.rm=TRUE)", variance(&xs).sqrt()),
        ("moment(x, 2, na.rm=TRUE)", co_moment(&xs, &xs) / 90.0),
        ("cov(x, y, na.rm=TRUE)", co_moment(&paired_xs, &paired_ys) / 88.0),
        ("min(x, na.rm=TRUE)", xs[0]),
        ("max(-x, na.rm=TRUE)", -xs[0]),
        ("median(x, na.rm=TRUE)", (xs[44] + xs[45]) / 2.0),
        ("quantile(y, 0.25, na.rm=TRUE)", ys[29]),
        ("sum(quantile(D[, 3:4], 0.1, na.rm=TRUE))", xs[8] + ys[11]),
        ("interQuartileMean(x, na.rm=TRUE)", (xs[23..67].iter().sum::<f64>() + (xs[22] + xs[67]) / 2.0) / 45.0),
        ("sum(colMeans(D[, 3:4], na.rm=TRUE))", mean(&xs) + mean(&ys)),
        ("sum(colSds(D[, 3:4], na.rm=TRUE))", variance(&xs).sqrt() + variance(&ys).sqrt()),
        ("sum(colMaxs(D[, 3:4], na.rm=TRUE))", xs[89] + ys[118]),
        ("sum(aggregate(target=x, groups=a + 1, fn='mean', na.rm=TRUE) * matrix('0 1', 2, 1))", mean(&in_second_group)),
        ("as.scalar(aggregate(target=y, groups=a + 1, fn='mean', ngroups=3, na.rm=TRUE)[3])", f64::NAN),
        ("mean(x, na.rm=FALSE)", f64::NAN),
        ("max(x * NaN, na.rm=TRUE)", f64::NAN),
    ];
    let study = study();
    let script: String = cases.iter().map(|(call, _)| format!("print({call})\n")).collect();
    let expected: String = cases.iter().map(|(_, value)| format!("{value:.15e}\n")).collect();
    assert_close(&expected, study.run(&format!("{OPEN}{script}")).printed(), 1e-12);
    study.run("print(sum(1, 2))").assert_fails(1, &["`sum` takes 1 argument", "sum(x, na.rm=)"]);
}

#[test]
fn skipping_missing_values_does_not_get_round_the_threshold() {
    let study = Study::new().with("d", "id,x", |row| format!("{row},{}", if row % ROWS < 2 { "5.5" } else { "" }));
    for function in ["sum", "mean", "sd", "max", "median", "colMeans"] {
        let ran = study.run(&format!("print({function}(federated('d', columns=list('x')), na.rm=TRUE))"));
        assert_eq!((ran.status, &ran.stdout[..]), (Some(3), ""), "{function}");
    }
}

#[test]
fn training_stops_on_missing_input_and_on_a_model_that_is_not_finite() {
    let script = |features: &str, rate: f64| {
        format!(
            "{OPEN}gradients = function(List[Unknown] model, List[Unknown] hyperparams, Matrix[Double] features,
                                        Matrix[Double] labels) return (List[Unknown] g) {{
               g = list(t(features) %*% (features %*% as.matrix(model[1]) - labels))
             }}
             step = function(List[Unknown] model, List[Unknown] gradients, List[Unknown] hyperparams)
               return (List[Unknown] m) {{
               m = list(as.matrix(model[1]) - {rate:e} * as.matrix(gradients[1]))
             }}
             full = replace(target=x, pattern=NaN, replacement=1)
             model = paramserv(model=list(matrix(0, 2, 1)), features={features}, labels=full, upd='gradients', agg='step',
                               epochs=5, batchsize=30)
             print(as.matrix(model[1]))"
        )
    };
    let study = study();
    study.run(&script("cbind(full, y)", 1e-9)).assert_fails(1, &["the column \"y\" of `features` has missing"]);
    study
        .run(&script("cbind(full, full)", 1e100))
        .assert_fails(1, &["in epoch 2, entry 1 of the model is no longer finite"]);
}
