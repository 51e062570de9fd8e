//! Numbers as people write them.

use fedra_common::Error;

/// How the numbers of one file are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Notation {
    pub decimal_mark: u8,
    /// Whether thousands may be marked in a number with no decimals. Only a stated decimal mark makes `1,234` safe to read.
    pub allows_groups: bool,
}

impl Notation {
    pub const POINT: Self = Self { decimal_mark: b'.', allows_groups: false };
    pub const COMMA: Self = Self { decimal_mark: b',', allows_groups: false };

    pub fn with_groups(self) -> Self {
        Self { allows_groups: true, ..self }
    }

    #[inline]
    pub fn parse(self, text: &[u8]) -> Option<f64> {
        let plain = if self.decimal_mark == b'.' { fast_float2::parse(text).ok() } else { parse_with_comma(text) };
        plain.or_else(|| self.parse_typeset(str::from_utf8(text).ok()?))
    }

    /// The number at the start of `text`, and its length.
    #[inline]
    pub fn parse_start(self, text: &[u8]) -> Option<(f64, usize)> {
        self.parse_short(text).or_else(|| (self.decimal_mark == b'.').then(|| fast_float2::parse_partial(text).ok())?)
    }

    /// The fast path, for up to 15 digits and no exponent. The digits and the power of ten are exact, so dividing
    /// rounds once.
    #[inline]
    fn parse_short(self, text: &[u8]) -> Option<(f64, usize)> {
        const POWERS: [f64; 16] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
        let sign = usize::from(text.first() == Some(&b'-'));
        let mut digits = 0i64;
        let mut take_digits = |start: usize| {
            let run = text[start..].iter().take_while(|byte| byte.is_ascii_digit());
            run.map(|byte| digits = digits.wrapping_mul(10).wrapping_add(i64::from(byte - b'0'))).count()
        };
        let whole = take_digits(sign);
        let mark = usize::from(text.get(sign + whole) == Some(&self.decimal_mark));
        let fraction = take_digits(sign + whole + mark);
        let len = sign + whole + mark + fraction;
        let is_short = (1..POWERS.len()).contains(&(whole + fraction)) && !matches!(text.get(len), Some(b'e' | b'E'));
        is_short.then(|| (digits as f64 / POWERS[fraction] * [1.0, -1.0][sign], len))
    }

    /// Reads the forms that a spreadsheet displays: a true minus sign, non-breaking spaces and marked thousands.
    fn parse_typeset(self, text: &str) -> Option<f64> {
        let text = text.trim();
        let unsigned = text.strip_prefix(['-', '\u{2212}', '+']).unwrap_or(text);
        if !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
            return None;
        }
        let sign = if text.starts_with(['-', '\u{2212}']) { "-" } else { "" };
        let (whole, fraction) = unsigned.split_once(char::from(self.decimal_mark)).unwrap_or((unsigned, ""));
        let groups: Vec<_> = whole.splitn(8, [',', '.', '\'', '\u{2019}', ' ', '\u{a0}', '\u{202f}']).collect();
        if let [first, others @ ..] = &groups[..]
            && !others.is_empty()
        {
            let are_thousands =
                first.len() <= 3 && !first.starts_with('0') && others.iter().all(|group| group.len() == 3);
            if !are_thousands || (fraction.is_empty() && !self.allows_groups) {
                return None;
            }
        }
        fast_float2::parse(format!("{sign}{}.{fraction}", groups.concat())).ok()
    }
}

fn parse_with_comma(text: &[u8]) -> Option<f64> {
    let mut swapped = [0; 64];
    let swapped = swapped.get_mut(..text.len())?;
    for (to, &from) in swapped.iter_mut().zip(text) {
        *to = match from {
            b',' => b'.',
            b'.' => return None,
            other => other,
        };
    }
    fast_float2::parse(swapped).ok()
}

/// Whether the text is a number with either decimal mark, with thousands marked or not.
pub fn is_number_in_any_notation(text: &[u8]) -> bool {
    [Notation::POINT, Notation::COMMA]
        .iter()
        .any(|notation| notation.with_groups().parse(text).is_some_and(f64::is_finite))
}

/// Whether the text is a number that cannot be read in a file with this separator unless the decimal mark is known.
#[inline]
pub fn needs_notation(text: &[u8], separator: u8) -> bool {
    // Semicolons come from countries where a point marks thousands.
    (text.contains(&b',') && Notation::POINT.parse(text).is_none() && is_number_in_any_notation(text))
        || (separator == b';' && text.contains(&b'.') && Notation::COMMA.with_groups().parse(text).is_some())
}

pub fn boolean(text: &[u8]) -> Option<f64> {
    [(&b"true"[..], 1.0), (b"false", 0.0)].into_iter().find(|(word, _)| text.eq_ignore_ascii_case(word)).map(|(_, n)| n)
}

pub fn unclear_notation() -> Error {
    Error::invalid("it is unclear whether a mark in a number stands for decimals or for thousands")
        .with_help(r#"state the decimal mark, as dec="." or dec=",", and use only that one"#)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn every_path_rounds_as_the_standard_library_does() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..20_000 {
            let value = rng.random_range(-1.0..1.0) * 10f64.powi(rng.random_range(-3..18));
            let text = format!("{value:.*}", rng.random_range(0..18));
            let (expected, with_comma) = (text.parse::<f64>().unwrap(), text.replace('.', ","));
            assert_eq!(Notation::POINT.parse_start(text.as_bytes()), Some((expected, text.len())));
            assert_eq!(Notation::COMMA.parse(with_comma.as_bytes()), Some(expected));
            assert!(Notation::COMMA.parse_start(with_comma.as_bytes()).is_none_or(|(number, _)| number == expected));
        }
    }
}
