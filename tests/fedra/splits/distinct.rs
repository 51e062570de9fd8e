//! Distinct values, and the encodings that rest on them.

use super::cells::{Cells, cbind, column, scalar};
use super::{Case, Operands, cases};

/// Rising, with NaN last.
fn distinct(x: &Cells) -> Vec<f64> {
    let mut values: Vec<f64> = x.values.iter().map(|&cell| if cell.is_nan() { f64::NAN } else { cell + 0.0 }).collect();
    values.sort_by(f64::total_cmp);
    values.dedup_by_key(|value| value.to_bits());
    values
}

pub fn categories(operands: &Operands) -> Vec<Case> {
    let Operands { x, v, g, .. } = operands;
    let rank = |of: &Cells| {
        let all = distinct(of);
        of.map(|cell| all.iter().position(|&value| value == cell).map_or(f64::NAN, |at| (at + 1) as f64))
    };
    let (ranks, groups) = (rank(g), distinct(g).len());
    let dummies = Cells::new(g.rows, groups, |row, col| f64::from(ranks.at(row, 0) == (col + 1) as f64));
    let encode = r#"spec = "{dummycode: [1], recode: [2]}"; [E, M] = transformencode(as.frame(cbind(g, v, X)), spec)"#;
    cases![
        "unique(X)" => column(distinct(x)),
        "countDistinct(t(X))" => scalar(distinct(x).len() as f64),
        format!("{encode}; E") => cbind(&[&dummies, &rank(v), x]),
        format!("{encode}; as.matrix(transformdecode(E, spec, M))") => cbind(&[g, v, x]),
    ]
}
