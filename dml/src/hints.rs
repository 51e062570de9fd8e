//! Hints for an author who wrote R or Python, or pasted from a word processor.

use crate::diagnostic::Diagnostic;

/// Explains a token that is not DML.
pub fn invalid_token(text: &str) -> Diagnostic {
    let instead = |help: &str| Diagnostic::new(format!("DML has no `{text}` operator")).with_help(help);
    match text {
        "**" => instead("write `^` for a power"),
        "//" => instead("write `%/%` for integer division, or `#` for a comment"),
        "%" => instead("write `%%` for a remainder, or `%*%` for a matrix product"),
        "@" => instead("write `%*%` for a matrix product"),
        "?" => instead("write `ifelse(test, yes, no)`"),
        "%in%" => instead("write `contains(target=X, pattern=value)`"),
        "%o%" => instead("write `outer(x, t(y), \"*\")`"),
        "<<-" => instead("a function changes nothing outside itself: return the value"),
        "-=" | "*=" | "/=" => instead(&format!("write `x = x {} y`", &text[..1])),
        _ if text.starts_with('%') => {
            Diagnostic::new("unknown operator").with_help("the operators that start with `%` are `%*%`, `%%` and `%/%`")
        }
        _ if text.starts_with("/*") => Diagnostic::new("this comment is never closed").with_help("end it with `*/`"),
        _ => invalid_start(text.chars().next().unwrap_or_default()),
    }
}

fn invalid_start(character: char) -> Diagnostic {
    let code = format!("U+{:04X}", u32::from(character));
    let (message, help) = match character {
        '"' | '\'' => ("this string is never closed".to_owned(), "end it with the quote that it starts with"),
        '0'..='9' => ("malformed number".to_owned(), "numbers look like `12`, `0.5` or `1e-3`"),
        '“' | '”' | '„' | '‘' | '’' => {
            (format!("curly quote `{character}` where DML needs a straight one"), "write `\"` or `'`")
        }
        '\u{a0}' | '\u{2007}' | '\u{202f}' => (format!("non-breaking space ({code})"), "replace it with a plain space"),
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {
            (format!("invisible character ({code})"), "delete it")
        }
        '\u{2010}'..='\u{2015}' | '\u{2212}' => (format!("typographic dash `{character}` ({code})"), "write `-`"),
        '\0' | char::REPLACEMENT_CHARACTER => ("these bytes are not UTF-8 text".to_owned(), "save the script as UTF-8"),
        '~' => ("unexpected character `~`".to_owned(), "a formula is a string: put it in quotes"),
        '$' => ("`$` needs a name after it".to_owned(), "`$name` and `$1` read the command line"),
        _ if character.is_whitespace() => (format!("unusual space ({code})"), "replace it with a plain space"),
        _ if character.is_control() => (format!("control character ({code})"), "delete it"),
        _ if character.is_alphabetic() || character == '_' => (
            format!("unexpected character `{character}`"),
            "a name is an ASCII letter, then ASCII letters, digits, `_` and `.`",
        ),
        _ => return Diagnostic::new(format!("unexpected character `{character}`")),
    };
    Diagnostic::new(message).with_help(help)
}

/// The hint for a `return` statement.
pub const RETURN: &str =
    "name the results in the header, as in `function(Double x) return (Double y)`, and assign them";
const LIBRARY: &str = "`source(\"file.dml\") as name` makes the functions of a file available as `name::f`";

/// The hint for a word that starts a statement in another language.
pub fn statement(word: &str) -> Option<&'static str> {
    Some(match word {
        "break" => "put the test into the condition of a `while` loop",
        "continue" | "next" => "put the rest of the loop's body under an `if`",
        "repeat" | "do" => "write `while (condition) { ... }`",
        "def" => "write `f = function(Double x) return (Double y) { ... }`",
        "import" => LIBRARY,
        "pass" => "write `{}` for an empty body",
        _ => return None,
    })
}

/// The hint for a word that is an operator in another language.
pub fn operator(word: &str) -> Option<&'static str> {
    Some(match word {
        "and" => "write `&`",
        "or" => "write `|`",
        "not" => "write `!`",
        _ => return None,
    })
}

/// The hint for a variable that the script never assigns.
pub fn variable(name: &str) -> Option<&'static str> {
    Some(match name {
        "NA" | "nan" | "NAN" | "np.nan" => "a missing value is `NaN`, and `is.na` tests for it",
        "NULL" | "null" | "None" => "DML has no null: use `NaN`, `list()` or `matrix(0, rows=0, cols=0)`",
        "true" | "True" | "T" => "write `TRUE`",
        "false" | "False" | "F" => "write `FALSE`",
        "inf" | "Infinity" | "np.inf" => "write `Inf`",
        "PI" | "Pi" | "np.pi" => "write `pi`",
        _ if name.ends_with(".T") => "write `t(X)` for a transpose",
        _ if name.ends_with(".shape") => "write `nrow(X)` and `ncol(X)`",
        _ => return None,
    })
}

/// The hint for a function that does not exist.
pub fn function(name: &str) -> Option<&'static str> {
    Some(match name {
        "c" => "write `matrix(\"1 2 3\", rows=3, cols=1)` for a column, or `list(1, 2, 3)` for a list",
        "rep" | "zeros" | "ones" | "np.zeros" | "np.ones" => "write `matrix(value, rows=n, cols=1)`",
        "paste" | "paste0" | "str" | "as.character" => "`+` joins a string and any scalar, as in `\"n = \" + n`",
        "cat" | "printf" | "println" => "write `print`",
        "len" => "write `length`, `nrow` or `ncol`",
        "dim" => "write `nrow(X)` and `ncol(X)`",
        "range" | "seq_len" => "write `seq(from, to)`",
        "as.numeric" | "float" => "write `as.double`",
        "read.csv" => "write `read(path, format=\"csv\")`",
        "runif" | "rnorm" => "write `rand(rows=n, cols=1)`, with `pdf=\"normal\"` for normal values",
        "crossprod" => "write `t(X) %*% Y`",
        "not" => "write `!`",
        "coxph" | "lmer" | "glmer" | "glm.nb" => "`regression` fits these too, from a formula in quotes",
        "survfit" => "write `kaplanMeier`",
        "survdiff" => "write `logRankTest`",
        "hist" => "write `histogram`",
        "library" | "require" => LIBRARY,
        _ => return None,
    })
}
