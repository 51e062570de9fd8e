//! Keeps `docs/reference/functions.md` in step with the table of built-ins.

use std::collections::BTreeSet;

use fedra_dml::builtins::Builtin;

const PAGE: &str = include_str!("../../../docs/reference/functions.md");

/// The cells of each row that documents functions.
fn rows() -> impl Iterator<Item = Vec<&'static str>> {
    let rows = PAGE.lines().filter_map(|line| line.strip_prefix('|').filter(|row| row.starts_with(" `")));
    rows.map(|row| row.split('|').map(str::trim).collect())
}

fn quoted(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

/// A built-in's signature as the page shows it.
fn signature(builtin: Builtin) -> String {
    let mut parameters = Vec::new();
    for parameter in builtin.parameters() {
        let suffix = match (parameter.by_name, parameter.optional) {
            (true, _) => "=",
            (false, true) => "?",
            (false, false) => "",
        };
        parameters.push(format!("{}{suffix}", parameter.name));
    }
    if builtin.is_variadic() {
        parameters.push("...".into());
    }
    format!("{}({})", builtin.names()[0], parameters.join(", "))
}

#[test]
fn the_page_has_every_signature_and_alias_and_no_other() {
    assert_eq!(signature(Builtin::Seq), "seq(from, to, incr?)");
    let listed: BTreeSet<_> = rows().flat_map(|row| quoted(row[0])).map(String::from).collect();
    let aliases = |builtin: Builtin| builtin.names()[1..].iter().map(|alias| alias.to_string());
    let actual = Builtin::all().flat_map(|it| [signature(it)].into_iter().chain(aliases(it)));
    let actual: BTreeSet<_> = actual.collect();
    let (missing, stale): (Vec<_>, Vec<_>) =
        (actual.difference(&listed).collect(), listed.difference(&actual).collect());
    assert!(
        missing.is_empty() && stale.is_empty(),
        "docs/reference/functions.md lacks {missing:#?} and should lose {stale:#?}"
    );
}

#[test]
fn every_row_says_where_it_runs_and_what_leaves() {
    for row in rows() {
        let is_known =
            ["stays", "reduces", "fetches", "local"].iter().any(|word| row[2].starts_with(&format!("**{word}**")));
        assert!(row.len() == 4 && !row[1].is_empty() && is_known, "{row:?}");
    }
}
