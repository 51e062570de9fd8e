//! Tables of a few columns, which have kernels of their own for each width and are read several blocks at a time.

use crate::support::Scratch;

/// The first site has enough blocks to take several at a time, and ends in the middle of one.
const SITE_ROWS: [usize; 2] = [17_000, 300];

/// Small whole numbers, so that every sum is exact.
fn cell(row: usize, col: usize) -> i64 {
    ((row * row + 7 * row * col + 3 * col) % 23) as i64 - 11
}

#[test]
fn every_width_gives_the_sums_of_a_plain_loop() {
    let (scratch, rows) = (Scratch::new(), SITE_ROWS.iter().sum());
    for (site, rows) in [0..SITE_ROWS[0], SITE_ROWS[0]..rows].into_iter().enumerate() {
        let line = |row| Vec::from_iter((0..18).map(|col| cell(row, col).to_string())).join(",") + "\n";
        scratch.write(&format!("sites/s{site}/d.csv"), String::from_iter(rows.map(line)));
    }
    let script = "
        D = federated('d')
        for (width in 1:18) {
          X = D[, 1:width]
          v = seq(1, width)
          place = seq(1, nrow(X))
          kept = X[X[, 1] > 0, ]
          figures = list(
            colSums(X) %*% v, sum(rowMins(X) * place), sum(rowMaxs(X - t(v)) * place), sum((X %*% v) * place),
            colSums(X * X[, 1]) %*% v, t(v) %*% (t(X) %*% X) %*% v, colSums(kept) %*% v, sum(rev(X)[, width] * place),
            t(seq(1, 3)) %*% aggregate(target=X, groups=1 + place %% 3, fn='sum') %*% v)
          print(toString(t(as.matrix(figures)), decimal=0))
        }";
    let ran = scratch.run(script, &["--simulate", "sites", "--insecure", "--release", "rows"]);
    let expected = (1..=18).flat_map(|width| {
        let terms = |row: usize| {
            let (cells, place) = (|| (0..width).map(move |col| cell(row, col)).zip(1..), row as i64 + 1);
            let (score, first) = (cells().map(|(value, v)| value * v).sum::<i64>(), cell(row, 0));
            [
                score,
                cells().map(|(value, _)| value).min().unwrap() * place,
                cells().map(|(value, v)| value - v).max().unwrap() * place,
                score * place,
                score * first,
                score * score,
                score * i64::from(first > 0),
                cell(rows - 1 - row, width - 1) * place,
                score * (1 + place % 3),
            ]
        };
        (0..rows).map(terms).fold([0; 9], |sums, terms| std::array::from_fn(|at| sums[at] + terms[at]))
    });
    let found = ran.printed().split_whitespace().map(|number| number.parse::<i64>().unwrap());
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

#[test]
fn a_group_whose_first_value_is_far_from_the_rest_keeps_its_digits() {
    let scratch = Scratch::new();
    let rest = (0..3000).map(|row| format!("{},{}\n", 1 + row % 2, 1_000_000_000 + row % 4));
    scratch.write("sites/only/d.csv", "1,0\n".to_owned() + &String::from_iter(rest));
    let script = "D = federated('d')
        by = aggregate(target=D[, 2], groups=D[, 1], weights=D[, 2] > 0, fn='variance')
        print(toString(t(by) * 1499 / 1500, decimal=9))
        print(round(1e6 * as.scalar(aggregate(target=D[, 2], groups=D[, 1], fn='variance')[1, ]) / var(D[D[, 1] == 1, 2])))";
    assert_eq!(
        scratch.run(script, &["--simulate", "sites", "--insecure"]).printed(),
        "1.000000000 1.000000000\n\n1000000.0\n"
    );
}
