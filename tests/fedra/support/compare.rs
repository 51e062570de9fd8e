//! Compares printed text, allowing for rounding in its numbers.

/// The first line that differs by more than the tolerance, which is both relative and absolute. Whole numbers must
/// match as text, so `3` is not `3.0`, and so must everything if the tolerance is 0.
pub fn difference(wanted: &str, found: &str, tolerance: f64) -> Option<String> {
    let [wanted, found] = [wanted, found].map(|text| text.trim_end_matches('\n').split('\n').collect::<Vec<_>>());
    let differs = |(_, (a, b)): &(usize, (&&str, &&str))| a != b && !(tolerance > 0.0 && is_close(a, b, tolerance));
    match (1..).zip(wanted.iter().zip(&found)).find(differs) {
        Some((line, (a, b))) => Some(format!("line {line}: wanted {a:?}, found {b:?}")),
        None => (wanted.len() != found.len()).then(|| format!("wanted {} lines, found {}", wanted.len(), found.len())),
    }
}

#[track_caller]
pub fn assert_close(wanted: &str, found: &str, tolerance: f64) {
    if let Some(difference) = difference(wanted, found, tolerance) {
        panic!("{difference}, in:\n{found}");
    }
}

fn is_close(a: &str, b: &str, tolerance: f64) -> bool {
    let fraction = |word: &str| word.parse::<f64>().ok().filter(|number| word.contains('.') && number.is_finite());
    let same = |(a, b): (&&str, &&str)| match (fraction(a), fraction(b)) {
        (Some(a), Some(b)) => (a - b).abs() <= tolerance * a.abs().max(b.abs()).max(1.0),
        _ => a == b,
    };
    let (a, b) = (pieces(a), pieces(b));
    a.len() == b.len() && a.iter().zip(&b).all(same)
}

/// The numerals of a line, and each character between them.
fn pieces(mut line: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while let Some(first) = line.chars().next() {
        let candidate = line.find(|c: char| !c.is_ascii_digit() && !"-+.eE".contains(c)).unwrap_or(line.len());
        let is_numeral = |text: &str| text.ends_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok();
        let numeral = (1..=candidate).rev().find(|&length| is_numeral(&line[..length]));
        let (piece, rest) = line.split_at(numeral.unwrap_or(first.len_utf8()));
        pieces.push(piece);
        line = rest;
    }
    pieces
}

#[test]
fn only_rounding_is_forgiven() {
    assert_eq!(difference("sd=1.5, -2.0E-4.\n", "sd=1.5000000001, -1.99999999E-4.", 1e-9), None);
    for (wanted, found) in [("1.5", "1.50001"), ("3", "3.0"), ("a 1.0", "b 1.0"), ("1.0", "-1.0"), ("1.0", "1.0\n2.0")]
    {
        assert!(difference(wanted, found, 1e-9).is_some(), "{found}");
    }
    assert!(difference("1.0", "1.00", 0.0).is_some());
}
