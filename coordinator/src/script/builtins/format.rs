//! The format strings of `print`, which follow Java's formatter: `%[argument$][flags][width][.precision]conversion`.

use fedra_common::text::double;
use fedra_common::{Error, Result, bail, ensure};

use crate::script::Context;
use crate::script::value::{PendingText, Value, truncate};
use crate::script_error::ScriptResult;

const MAX_WIDTH: usize = 10_000;

#[derive(Clone)]
struct Specifier {
    argument: Option<usize>,
    flags: String,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

pub fn apply(cx: &mut Context, mut pattern: &str, arguments: &[Value]) -> ScriptResult<PendingText> {
    let (mut text, mut next) = (PendingText::default(), 0);
    while let Some((literal, rest)) = pattern.split_once('%') {
        text.append(PendingText::ready(literal)?);
        pattern = rest;
        let specifier = Specifier::parse(&mut pattern)?;
        text.append(match specifier.conversion {
            '%' => PendingText::ready("%")?,
            'n' => PendingText::ready("\n")?,
            _ => {
                next += usize::from(specifier.argument.is_none());
                let argument = arguments.get(specifier.argument.unwrap_or(next).wrapping_sub(1));
                let argument = argument.ok_or_else(|| {
                    Error::invalid(format!("the format needs more than its {} arguments", arguments.len()))
                })?;
                argument.clone().into_text_with(cx, move |value| specifier.show(&value))?
            }
        });
    }
    text.append(PendingText::ready(pattern)?);
    Ok(text)
}

fn take_while<'a>(text: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()));
    *text = rest;
    taken
}

fn take_number(text: &mut &str) -> Result<usize> {
    let digits = take_while(text, |c| c.is_ascii_digit());
    let number = if digits.is_empty() { Some(0) } else { digits.parse().ok().filter(|&number| number <= MAX_WIDTH) };
    number.ok_or_else(|| Error::invalid(format!("a width or precision may be at most {MAX_WIDTH}")))
}

impl Specifier {
    /// Takes what follows a `%` from the front of `text`.
    fn parse(text: &mut &str) -> Result<Self> {
        let numbered = text.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix('$');
        let argument = numbered.map(|rest| take_number(&mut std::mem::replace(text, rest))).transpose()?;
        let flags = take_while(text, |c| "-+ 0,".contains(c)).into();
        let width = take_number(text)?;
        let precision = text.strip_prefix('.').map(|rest| {
            *text = rest;
            take_number(text)
        });
        let Some(conversion) = text.chars().next().filter(|&c| "dxXofeEgGsSbB%n".contains(c)) else {
            return Err(Error::invalid("the format has a `%` with no known conversion")
                .with_help("use %d, %f, %e, %g, %x, %s or %b, and %% for a percent sign"));
        };
        *text = &text[1..];
        Ok(Self { argument, flags, width, precision: precision.transpose()?, conversion })
    }

    fn show(&self, value: &Value) -> Result<String> {
        let text = match (self.conversion.to_ascii_lowercase(), value) {
            ('s' | 'b', Value::Boolean(boolean)) => boolean.to_string(),
            ('s', _) => {
                value.printed().unwrap_or_default().chars().take(self.precision.unwrap_or(usize::MAX)).collect()
            }
            ('d', _) => {
                let integer = self.integer(value)?;
                self.signed(integer < 0, integer.unsigned_abs().to_string())
            }
            ('x', _) => self.signed(false, format!("{:x}", self.integer(value)?)),
            ('o', _) => self.signed(false, format!("{:o}", self.integer(value)?)),
            ('f' | 'e' | 'g', Value::Double(number) | Value::Date(number)) if !number.is_finite() => double(*number),
            ('f' | 'e' | 'g', _) if let Some(number) = value.as_cell() => {
                self.signed(number.is_sign_negative(), self.decimal(number.abs()))
            }
            _ => bail!("`%{}` cannot show {}", self.conversion, value.describe()),
        };
        let (text, width) = (if self.conversion.is_uppercase() { text.to_uppercase() } else { text }, self.width);
        Ok(if self.flags.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") })
    }

    fn integer(&self, value: &Value) -> Result<i64> {
        match (value, value.as_cell()) {
            (Value::Integer(integer), _) => Ok(*integer),
            (_, Some(number)) => {
                ensure!(number.fract() == 0.0, "`%{}` needs a whole number, not {}", self.conversion, double(number));
                truncate(number)
            }
            (_, None) => bail!("`%{}` cannot show {}", self.conversion, value.describe()),
        }
    }

    /// Adds the sign, and the grouping and zeros that the flags ask for.
    fn signed(&self, is_negative: bool, mut digits: String) -> String {
        if self.flags.contains(',') {
            let whole = digits.find(|c: char| !c.is_ascii_digit()).unwrap_or(digits.len());
            for at in (1..whole.saturating_sub(2)).rev().step_by(3) {
                digits.insert(at, ',');
            }
        }
        let sign =
            if is_negative { "-" } else { ["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or("") };
        let width = if self.flags.contains('0') { self.width.saturating_sub(sign.len()) } else { 0 };
        format!("{sign}{digits:0>width$}")
    }

    fn decimal(&self, size: f64) -> String {
        let (digits, precision) = (Digits::of(size), self.precision.unwrap_or(6) as i32);
        match self.conversion.to_ascii_lowercase() {
            'f' => digits.fixed(precision),
            'e' => digits.scientific(precision),
            _ => match digits.rounded(precision.max(1)) {
                rounded if (-3..=precision.max(1)).contains(&rounded.point) => {
                    rounded.fixed(precision.max(1) - rounded.point)
                }
                rounded => rounded.scientific(precision.max(1) - 1),
            },
        }
    }
}

/// The shortest digits of a double, which Java rounds half up as they are written: 1.005 becomes 1.01.
struct Digits {
    digits: Vec<u8>,
    /// The number of digits before the decimal point.
    point: i32,
}

impl Digits {
    fn of(size: f64) -> Self {
        let text = format!("{size:e}");
        let (mantissa, exponent) = text.split_once('e').expect("there is an exponent");
        Self {
            digits: mantissa.bytes().filter(u8::is_ascii_digit).collect(),
            point: exponent.parse::<i32>().expect("it is a number") + 1,
        }
    }

    fn digit(&self, position: i32) -> char {
        usize::try_from(position).ok().and_then(|position| self.digits.get(position)).map_or('0', |&digit| digit.into())
    }

    fn rounded(&self, kept: i32) -> Self {
        let mut digits: Vec<u8> = self.digits.iter().copied().take(kept.max(0) as usize).collect();
        if self.digit(kept) < '5' {
            return Self { digits, point: self.point };
        }
        while digits.pop_if(|digit| *digit == b'9').is_some() {}
        match digits.last_mut() {
            Some(last) => *last += 1,
            None => return Self { digits: vec![b'1'], point: self.point + 1 },
        }
        Self { digits, point: self.point }
    }

    fn fixed(&self, decimals: i32) -> String {
        let rounded = self.rounded(self.point + decimals);
        let text =
            |positions: std::ops::Range<i32>| positions.map(|position| rounded.digit(position)).collect::<String>();
        let whole = text(rounded.point.min(1) - 1..rounded.point);
        if decimals == 0 { whole } else { format!("{whole}.{}", text(rounded.point..rounded.point + decimals)) }
    }

    fn scientific(&self, decimals: i32) -> String {
        let Self { digits, point } = self.rounded(decimals + 1);
        format!("{}e{:+03}", Self { digits, point: 1 }.fixed(decimals), point - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_show_as_in_java() {
        let cases = [
            (".2f", 1.005, "1.01"),
            (".0f", 0.5, "1"),
            (".1f", 0.004, "0.0"),
            (".2f", 0.005, "0.01"),
            (".1f", 99.96, "100.0"),
            (",.1f", -1234567.0, "-1,234,567.0"),
            (",d", 123456.0, "123,456"),
            ("08.2f", -3.5, "-0003.50"),
            (".1e", 9.96, "1.0e+01"),
            ("E", 0.0, "0.000000E+00"),
            ("g", 123.456, "123.456"),
            (".3g", 0.00001234, "1.23e-05"),
            ("6.1f", f64::NAN, "   NaN"),
        ];
        for (mut specifier, number, expected) in cases {
            assert_eq!(Specifier::parse(&mut specifier).unwrap().show(&Value::Double(number)).unwrap(), expected);
        }
    }
}
