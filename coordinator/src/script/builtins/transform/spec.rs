//! The specification of a transformation: JSON, in which quotes are optional.

use fedra_common::memory::Reservation;
use fedra_common::{Error, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::exec::frame::Columns;

const MAX_BINS: usize = 100_000;

/// What becomes of one column. By default it passes through.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnSpec {
    pub coding: Coding,
    /// Whether the code becomes a 1 in a column of its own.
    pub dummies: bool,
    pub missing: Missing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Coding {
    #[default]
    Number,
    Recode,
    Bin {
        equal_height: bool,
        count: usize,
    },
    Hash {
        buckets: usize,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Missing {
    #[default]
    Stays,
    Omit,
    Mean,
    Mode,
    Constant(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "keys in braces")]
struct Spec {
    ids: bool,
    recode: Vec<Json>,
    dummycode: Vec<Json>,
    bin: Vec<Bin>,
    hash: Vec<Json>,
    #[serde(rename = "K")]
    buckets: Option<u32>,
    impute: Vec<Impute>,
    omit: Vec<Json>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "{id: 1, method: equi-width, numbins: 4}")]
struct Bin {
    #[serde(alias = "name")]
    id: Json,
    method: String,
    numbins: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "{id: 1, method: global_mean}")]
struct Impute {
    #[serde(alias = "name")]
    id: Json,
    method: String,
    value: Option<Json>,
}

pub fn parse(text: &str, columns: &Columns) -> Result<Vec<ColumnSpec>> {
    // Reserve for the worst case: two bytes of text can make a JSON value, in a vector with twice the capacity that it
    // needs.
    let _reservation = Reservation::of::<Json>(text.len())?;
    let spec: Spec = serde_json::from_str(&quoted(text)?).map_err(|cause| {
        // Drop the error's position, which refers to the text after `quoted` and not to the script's.
        let cause = cause.to_string();
        Error::invalid(cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause)).with_help(
            "a spec looks like \"{ids: true, recode: [1, 2], bin: [{id: 3, method: equi-width, numbins: 4}]}\"",
        )
    })?;
    let mut specs = vec![ColumnSpec::default(); columns.len()];
    let find = |column: &Json| position(column, spec.ids, columns);

    let recoded = spec.recode.iter().map(|column| Ok((column, Coding::Recode)));
    let binned = spec.bin.iter().map(|bin| Ok((&bin.id, bin.coding()?)));
    let hashed = spec.hash.iter().map(|column| match spec.buckets {
        Some(buckets @ 1..) => Ok((column, Coding::Hash { buckets: buckets as usize })),
        _ => bail!("`hash` needs `K`, a number of buckets from 1"),
    });
    for entry in recoded.chain(binned).chain(hashed) {
        let (column, coding) = entry?;
        let before = std::mem::replace(&mut specs[find(column)?].coding, coding);
        ensure!(
            before == Coding::Number || before == coding,
            "column {column} can have only one of `recode`, `bin` and `hash`"
        );
    }
    for column in &spec.dummycode {
        let column_spec = &mut specs[find(column)?];
        column_spec.dummies = true;
        if column_spec.coding == Coding::Number {
            column_spec.coding = Coding::Recode;
        }
    }
    let imputed = spec.impute.iter().map(|impute| Ok::<_, Error>((&impute.id, impute.rule()?)));
    for entry in imputed.chain(spec.omit.iter().map(|column| Ok((column, Missing::Omit)))) {
        let (column, rule) = entry?;
        let column_spec = &mut specs[find(column)?];
        let is_first = column_spec.missing == Missing::Stays || column_spec.missing == rule;
        ensure!(is_first, "column {column} can have only one entry in `impute` and `omit`");
        ensure!(
            rule != Missing::Mean || column_spec.takes_numbers(),
            "column {column} holds categories, which have no mean"
        );
        column_spec.missing = rule;
    }
    Ok(specs)
}

impl ColumnSpec {
    /// Whether a text in the column is an error, and not a category.
    pub fn takes_numbers(&self) -> bool {
        matches!(self.coding, Coding::Number | Coding::Bin { .. })
    }
}

impl Bin {
    fn coding(&self) -> Result<Coding> {
        ensure!((1..=MAX_BINS).contains(&self.numbins), "`numbins` must be from 1 to {MAX_BINS}");
        let equal_height = match self.method.to_lowercase().as_str() {
            "equi-width" => false,
            "equi-height" | "equi-height-approx" => true,
            other => bail!("the `method` of a bin is equi-width or equi-height, not {other:?}"),
        };
        Ok(Coding::Bin { equal_height, count: self.numbins })
    }
}

impl Impute {
    fn rule(&self) -> Result<Missing> {
        Ok(match (self.method.to_lowercase().as_str(), self.value.as_ref().map(plain)) {
            ("global_mean", None) => Missing::Mean,
            ("global_mode", None) => Missing::Mode,
            ("constant", Some(value)) if !value.is_empty() => Missing::Constant(value),
            _ => bail!("the `method` of `impute` is global_mean, global_mode, or constant with a `value`"),
        })
    }
}

fn plain(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The position of a column that the spec names. Without `ids` a number is a position only if no column has it as its
/// name.
fn position(column: &Json, ids: bool, columns: &Columns) -> Result<usize> {
    let (name, count) = (plain(column), columns.len());
    match name.parse::<i64>() {
        Ok(number) if ids || columns.iter().all(|column| column.name != name) => {
            ensure!((1..=count as i64).contains(&number), "there is no column {number}: they run from 1 to {count}");
            Ok(number as usize - 1)
        }
        _ => columns.position(&name),
    }
}

/// Strict JSON, from a text in which strings may have single quotes or none.
fn quoted(text: &str) -> Result<String> {
    const PUNCTUATION: [char; 6] = ['{', '}', '[', ']', ',', ':'];
    let (mut json, mut rest) = (String::new(), text.trim());
    ensure!(rest.starts_with('{'), "it must begin with `{{`");
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' | '\'' => {
                let mut is_escaped = false;
                let closes = |next: char| {
                    let closes = next == first && !is_escaped;
                    is_escaped = next == '\\' && !is_escaped;
                    closes
                };
                2 + rest[1..].find(closes).ok_or_else(|| Error::invalid("a quote is never closed"))?
            }
            _ => rest.find(PUNCTUATION).unwrap_or(rest.len()).max(1),
        };
        let token = rest[..length].trim_end();
        match first {
            '\'' => json += &Json::from(token[1..length - 1].replace("\\'", "'")).to_string(),
            _ if first == '"' || PUNCTUATION.contains(&first) || token.parse::<serde_json::Number>().is_ok() => {
                json += token
            }
            // Elsewhere `TRUE` is a text, such as a category to impute.
            _ if json.ends_with(r#""ids":"#) => json += &token.to_lowercase(),
            _ => json += &Json::from(token).to_string(),
        }
        rest = rest[length..].trim_start();
    }
    Ok(json)
}
