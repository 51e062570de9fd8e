//! Numbers as people write them.

/// How the numbers of one file are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Notation {
    pub decimal_mark: u8,
    /// Whether thousands may be marked. Only a stated decimal mark makes `1,234` safe to read.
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

    /// Reads the forms that a spreadsheet displays: a true minus sign, non-breaking spaces and marked thousands.
    fn parse_typeset(self, text: &str) -> Option<f64> {
        let text = text.trim();
        let unsigned = text.strip_prefix(['-', '\u{2212}', '+']).unwrap_or(text);
        if !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
            return None;
        }
        let sign = if text.starts_with(['-', '\u{2212}']) { "-" } else { "" };
        let (whole, fraction) = unsigned.split_once(char::from(self.decimal_mark)).unwrap_or((unsigned, "0"));
        let groups: Vec<_> = whole.splitn(8, [',', '.', '\'', '\u{2019}', ' ', '\u{a0}', '\u{202f}']).collect();
        if let [first, others @ ..] = &groups[..]
            && !others.is_empty()
        {
            let are_thousands =
                first.len() <= 3 && !first.starts_with('0') && others.iter().all(|group| group.len() == 3);
            if !(self.allows_groups && are_thousands) {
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
pub fn is_number_somehow(text: &[u8]) -> bool {
    [Notation::POINT, Notation::COMMA]
        .iter()
        .any(|notation| notation.with_groups().parse(text).is_some_and(f64::is_finite))
}

pub fn boolean(text: &[u8]) -> Option<f64> {
    [(&b"true"[..], 1.0), (b"false", 0.0)].into_iter().find(|(word, _)| text.eq_ignore_ascii_case(word)).map(|(_, n)| n)
}
