//! How DML prints numbers and compares names.

use std::fmt;

/// The form in which column names are compared: without outer spaces, in lower case.
pub fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The shortest digits that read back as `value`, laid out as Java does: `1.0`, `1.0E7`, `9.9E-4`, `-Infinity`.
pub fn double(value: f64) -> String {
    Double(value).to_string()
}

/// Displays a number as [`double`] does, without making a string of it.
pub struct Double(pub f64);

impl fmt::Display for Double {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self(value) = self;
        if value.is_infinite() {
            return out.write_str(if value < 0.0 { "-Infinity" } else { "Infinity" });
        }
        if value == 0.0 || value.is_nan() || (1e-3..1e7).contains(&value.abs()) {
            return write!(out, "{value:?}");
        }
        let scientific = format!("{value:E}");
        if scientific.contains('.') {
            out.write_str(&scientific)
        } else {
            out.write_str(&scientific.replace('E', ".0E"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_print_as_in_dml() {
        for text in [
            "0.0",
            "-0.0",
            "1.0",
            "-2.5",
            "0.001",
            "9.9E-4",
            "9999999.0",
            "1.0E7",
            "-1.2345E300",
            "0.30000000000000004",
            "NaN",
            "Infinity",
            "-Infinity",
        ] {
            assert_eq!(double(text.parse().unwrap()), text);
        }
    }
}
