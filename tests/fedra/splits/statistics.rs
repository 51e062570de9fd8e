//! Reductions, moments, quantiles and group statistics. A weight is a count, so the reference repeats rows.

use super::cells::{Cells, column, scalar, seq};
use super::operands::OFFSET;
use super::{Case, Operands, cases};

type Statistic = fn(&[f64]) -> f64;

pub fn sum(x: &[f64]) -> f64 {
    x.iter().sum()
}

pub fn min(x: &[f64]) -> f64 {
    x.iter().fold(f64::INFINITY, |least, &x| if x < least || x.is_nan() { x } else { least })
}

pub fn max(x: &[f64]) -> f64 {
    x.iter().fold(f64::NEG_INFINITY, |most, &x| if x > most || x.is_nan() { x } else { most })
}

fn mean(x: &[f64]) -> f64 {
    sum(x) / x.len() as f64
}

fn centred_sum(x: &[f64], order: i32) -> f64 {
    let mean = mean(x);
    x.iter().map(|x| (x - mean).powi(order)).sum()
}

fn moment(x: &[f64], order: i32) -> f64 {
    centred_sum(x, order) / x.len() as f64
}

/// One value has a variance of 0.
fn variance(x: &[f64]) -> f64 {
    centred_sum(x, 2) / (x.len() as f64 - 1.0).max(1.0)
}

fn covariance(x: &Cells, y: &Cells) -> Cells {
    let (mean_x, mean_y) = (mean(&x.values), mean(&y.values));
    let products = x.zip(y, |x, y| (x - mean_x) * (y - mean_y));
    scalar(if x.rows == 0 { f64::NAN } else { sum(&products.values) / (x.rows - 1) as f64 })
}

/// The last position of a value, from 1.
fn position_of(extreme: Statistic, x: &[f64]) -> f64 {
    let best = extreme(&x.iter().copied().filter(|x| !x.is_nan()).collect::<Vec<_>>());
    x.iter().rposition(|&x| x == best).map_or(f64::NAN, |at| (at + 1) as f64)
}

fn repeated(x: &Cells, w: &Cells) -> Cells {
    x.pick((0..x.rows).flat_map(|row| std::iter::repeat_n(row, w.at(row, 0) as usize)))
}

pub fn reductions(operands: &Operands) -> Vec<Case> {
    let Operands { x, y, .. } = operands;
    let near_one = x.map(|x| 1.0 + x / 64.0);
    let mut all = cases![
        "rowIndexMin(X)" => x.by_row(|row| position_of(min, row)),
        "rowIndexMax(X)" => x.by_row(|row| position_of(max, row)),
        "rowIndexMax(t(X))" => x.t().by_row(|row| position_of(max, row)),
        "sum(X * Y)" => x.zip(y, |x, y| x * y).all(sum),
        "sum(rowMaxs(X))" => x.by_row(max).all(sum),
        "colSums(t(X))" => x.by_row(sum).t(),
        "rowMeans(t(X))" => x.by_col(mean).t(),
        "X - colMeans(X)" => x.zip(&x.by_col(mean), |x, mean| x - mean),
        "X - rowMins(Y)" => x.zip(&y.by_row(min), |x, least| x - least),
    ];
    let statistics: [(_, _, Statistic); 7] = [
        (["sum", "rowSums", "colSums"], ("X", x), sum),
        (["prod", "rowProds", "colProds"], ("1 + X / 64", &near_one), |x| x.iter().product()),
        (["mean", "rowMeans", "colMeans"], ("X", x), mean),
        (["min", "rowMins", "colMins"], ("X", x), min),
        (["max", "rowMaxs", "colMaxs"], ("X", x), max),
        (["var", "rowVars", "colVars"], ("X", x), variance),
        (["sd", "rowSds", "colSds"], ("X", x), |x| variance(x).sqrt()),
    ];
    for (names, (argument, x), statistic) in statistics {
        let wanted = [x.all(statistic), x.by_row(statistic), x.by_col(statistic)];
        all.extend(names.map(|name| format!("{name}({argument})")).into_iter().zip(wanted));
    }
    all
}

pub fn moments(operands: &Operands) -> Vec<Case> {
    let Operands { z, v, u, w, .. } = operands;
    // This subtraction is exact, and changes no central moment.
    let z = z.map(|z| z - OFFSET);
    let (first, last) = (z.part(0..z.rows, 0..1), z.part(0..z.rows, z.cols - 1..z.cols));
    let mut all = cases![
        "mean(v, w)" => repeated(v, w).all(mean),
        "cov(v, u)" => covariance(v, u),
        "cov(v, u, w)" => covariance(&repeated(v, w), &repeated(u, w)),
        "mean(Z)" => scalar(mean(&z.values) + OFFSET),
        "var(Z)" => z.all(variance),
        "colVars(Z)" => z.by_col(variance),
        "rowVars(Z)" => z.by_row(variance),
        "cov(Z[, 1], Z[, m])" => covariance(&first, &last),
        "cov(Z[, 1], Z[, m], w)" => covariance(&repeated(&first, w), &repeated(&last, w)),
        "moment(v, 2 + (max(g) > 0))" => v.all(|v| moment(v, 3)),
    ];
    for (name, x) in [("v", v), ("Z[, 1]", &first)] {
        for order in 2..=4 {
            all.push((format!("moment({name}, {order})"), x.all(|x| moment(x, order))));
            all.push((format!("moment({name}, w, {order})"), repeated(x, w).all(|x| moment(x, order))));
        }
    }
    all
}

/// A statistic of sorted values, which is NaN if there are none or one is NaN.
fn of_sorted(x: &[f64], statistic: impl Fn(&[f64]) -> f64) -> f64 {
    let mut x = x.to_vec();
    x.sort_by(f64::total_cmp);
    if x.is_empty() || x.iter().any(|x| x.is_nan()) { f64::NAN } else { statistic(&x) }
}

fn quantile(x: &[f64], share: f64) -> f64 {
    of_sorted(x, |x| x[((share * x.len() as f64).ceil() as usize).max(1) - 1])
}

fn median(x: &[f64]) -> f64 {
    of_sorted(x, |x| (x[(x.len() - 1) / 2] + x[x.len() / 2]) / 2.0)
}

fn median_of_present(x: &[f64]) -> f64 {
    median(&Vec::from_iter(x.iter().copied().filter(|x| !x.is_nan())))
}

/// With each value four times, the quartiles fall between values.
fn interquartile_mean(x: &[f64]) -> f64 {
    of_sorted(&x.repeat(4), |x| mean(&x[x.len() / 4..3 * x.len() / 4]))
}

pub fn quantiles(operands: &Operands) -> Vec<Case> {
    let Operands { x, z, v, w, .. } = operands;
    let shares = column(vec![0.0, 0.25, 0.5, 0.75, 1.0]);
    let (weighted, last) = (repeated(v, w), z.part(0..z.rows, z.cols - 1..z.cols));
    let mut all = cases![
        "quantile(v, 0.3)" => v.all(|v| quantile(v, 0.3)),
        "quantile(v, w, seq(0, 1, 0.25))" => shares.map(|share| quantile(&weighted.values, share)),
        "quantile(Z[, m], 0.9) - 1e9" => last.all(|z| quantile(z, 0.9) - OFFSET),
        "median(v)" => v.all(median),
        "median(v, w)" => weighted.all(median),
        "rowMedians(X)" => x.by_row(median),
        "rowMedians(t(X))" => x.t().by_row(median),
        "rowMedians(X, na.rm=TRUE)" => x.by_row(median_of_present),
        "rowMedians(t(X), na.rm=TRUE)" => x.t().by_row(median_of_present),
        "sum(rowMedians(X * 2))" => x.by_row(median).map(|median| 2.0 * median).all(sum),
        "interQuartileMean(v)" => v.all(interquartile_mean),
        "interQuartileMean(v, w)" => weighted.all(interquartile_mean),
    ];
    if x.rows > 1 {
        all.extend(cases!["median(X)" => x.by_col(median),]);
    }
    all
}

pub fn groups(operands: &Operands) -> Vec<Case> {
    let Operands { x, z, v, w, g, h, .. } = operands;
    let (n, ones) = (x.rows, g.map(|_| 1.0));
    let [most_g, most_h] = [g, h].map(|labels| max(&labels.values) as usize);
    let table = |a: &Cells, b: &Cells, weights: &Cells, rows: usize, cols: usize| {
        let has =
            |at: usize, row: usize, col: usize| (a.at(at, 0), b.at(at, 0)) == ((row + 1) as f64, (col + 1) as f64);
        Cells::new(rows, cols, |row, col| sum(&weights.filter(|at| has(at, row, col)).values))
    };
    // An empty group gives zeros.
    let by_group = |x: &Cells, weights: &Cells, groups: usize, statistic: Statistic| {
        Cells::new(groups, x.cols, |group, col| {
            let members =
                repeated(&x.part(0..n, col..col + 1), &weights.zip(g, |w, g| w * f64::from(g == (group + 1) as f64)));
            if members.rows == 0 { 0.0 } else { statistic(&members.values) }
        })
    };
    let mut all = cases![
        "table(g, h)" => table(g, h, &ones, most_g, most_h),
        "table(g, 1)" => table(g, &ones, &ones, most_g, 1),
        "table(g, h, v)" => table(g, h, v, most_g, most_h),
        "table(g, h, 0.5, 3, 6)" => table(g, h, &g.map(|_| 0.5), 3, 6),
        "table(ifelse(w, g, NaN), h, 4, 4)" => table(&w.select(g, &scalar(f64::NAN)), h, &ones, 4, 4),
        "table(seq(1, n), g)" => table(&seq(n), g, &ones, n, most_g),
        "table(seq(1, n), g, v, n + 2, 3)" => table(&seq(n), g, v, n + 2, 3),
        "table(g, seq(1, n), 4, j)" => table(g, &seq(n), &ones, 4, operands.rows.end),
        "aggregate(target=Z, groups=g, fn=\"variance\")" => by_group(&z.map(|z| z - OFFSET), &ones, most_g, variance),
    ];
    let statistics: [(_, Statistic); 7] = [
        ("\"count\"", |x| x.len() as f64),
        ("\"sum\"", sum),
        ("\"mean\"", mean),
        ("\"min\"", min),
        ("\"max\"", max),
        ("\"variance\"", |x| if x.len() == 1 { 0.0 } else { variance(x) }),
        ("\"centralmoment\", order=\"3\"", |x| moment(x, 3)),
    ];
    for (function, statistic) in statistics {
        all.extend(cases![
            format!("aggregate(target=X, groups=g, fn={function}, ngroups=5)") => by_group(x, &ones, 5, statistic),
            format!("aggregate(target=v, groups=g, fn={function}, weights=w)") => by_group(v, w, most_g, statistic),
        ]);
    }
    all
}
