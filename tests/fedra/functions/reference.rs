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

#[test]
fn the_page_has_every_signature_and_alias_and_no_other() {
    let listed: BTreeSet<_> = rows().flat_map(|row| quoted(row[0])).collect();
    let actual = Builtin::all().flat_map(|it| [it.signature()].into_iter().chain(it.names()[1..].iter().copied()));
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
