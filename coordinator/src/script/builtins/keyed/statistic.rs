//! The statistics that `summarise` takes as strings, such as `"mean(value, na.rm=TRUE)"`.

use fedra_common::{Error, Result, bail, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Count,
    Sum,
    Mean,
    Min,
    Max,
    First,
    Last,
}

const FUNCTIONS: [(&str, Function); 8] = [
    ("count", Function::Count),
    ("n", Function::Count),
    ("sum", Function::Sum),
    ("mean", Function::Mean),
    ("min", Function::Min),
    ("max", Function::Max),
    ("first", Function::First),
    ("last", Function::Last),
];

#[derive(Debug, PartialEq, Eq)]
pub struct Statistic<'a> {
    pub function: Function,
    /// Only a count may have no column.
    pub column: Option<&'a str>,
    /// The column that says which row is first or last.
    pub order: Option<&'a str>,
    /// The value of `na.rm`, if it is stated.
    pub skips_missing: Option<bool>,
}

impl<'a> Statistic<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let with_examples = |error: Error| {
            error.with_help(
                "a statistic is like \"count()\", \"sum(cost)\", \"mean(value, na.rm=TRUE)\", \"min(day)\", \"max(day)\", \
                 \"first(value, by=day)\" or \"last(value, by=day)\"",
            )
        };
        Self::parse_call(text).map_err(|error| with_examples(error.within(format_args!("{text:?}"))))
    }

    fn parse_call(text: &'a str) -> Result<Self> {
        let Some((name, arguments)) = text.trim().strip_suffix(')').and_then(|call| call.split_once('(')) else {
            bail!("this is not a call of a statistic")
        };
        let Some(&(name, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name.trim()) else {
            bail!("there is no statistic `{}`", name.trim())
        };
        let is_pick = matches!(function, Function::First | Function::Last);
        let mut statistic = Self { function, column: None, order: None, skips_missing: None };
        for argument in split_outside_backticks(arguments, ',').filter(|_| !arguments.trim().is_empty()) {
            let unquoted =
                |name: &'a str| Some(name.strip_prefix('`').and_then(|it| it.strip_suffix('`')).unwrap_or(name));
            match Vec::from_iter(split_outside_backticks(argument, '='))[..] {
                [column] if statistic.column.is_none() => statistic.column = unquoted(column),
                [order] | ["by" | "order_by", order] if is_pick && statistic.order.is_none() => {
                    statistic.order = unquoted(order);
                }
                ["na.rm", flag @ ("TRUE" | "FALSE")] => statistic.skips_missing = Some(flag == "TRUE"),
                _ => bail!("`{name}` cannot take `{argument}`"),
            }
        }
        ensure!(statistic.column.is_some() || function == Function::Count, "`{name}` needs a column");
        Ok(statistic)
    }
}

/// The trimmed parts between marks. A column's name may hold such a mark if it stands in backticks.
fn split_outside_backticks(text: &str, mark: char) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let is_separator = move |character| {
        is_quoted ^= character == '`';
        character == mark && !is_quoted
    };
    text.split(is_separator).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statistic_is_a_call_with_a_column_and_its_options() {
        let last =
            Statistic { function: Function::Last, column: Some("a, b"), order: Some("day"), skips_missing: None };
        for text in ["last(`a, b`, day)", " last( `a, b` , by = day ) ", "last(order_by=`day`, `a, b`)"] {
            assert_eq!(Statistic::parse(text).unwrap(), last, "{text}");
        }
        let mean = Statistic::parse("mean(HDL (mg/dl), na.rm=TRUE)").unwrap();
        assert_eq!((mean.column, mean.skips_missing), (Some("HDL (mg/dl)"), Some(true)));
        assert_eq!(Statistic::parse("n( )").unwrap().column, None);
        for text in ["mean", "mean()", "median(x)", "sum(x, y)", "sum(x, na.rm=2)", "first(x, y, z)", "max(x, by=y)"] {
            assert!(Statistic::parse(text).is_err(), "{text}");
        }
    }
}
