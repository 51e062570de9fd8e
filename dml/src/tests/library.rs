//! The embedded library: it is sound, costs nothing until called, and has a true reference.

use super::checked;
use crate::ast::Parameter;
use crate::library::{FILES, File, exports};
use crate::{Builtin, Sources, load_files};

const LOADS_ALL: &str = "x = eval($name)";

#[test]
fn every_file_passes_the_checks() {
    assert_eq!(checked(LOADS_ALL), "");
    assert_eq!(
        load_files(&[("test.dml", LOADS_ALL)], &mut Sources::default()).unwrap().library_files.len(),
        FILES.len()
    );
    assert_eq!(exports().find(|name| Builtin::named(name).is_some()), None);
}

#[test]
fn only_the_files_that_a_script_needs_are_parsed() {
    let parsed = |script| load_files(&[("test.dml", script)], &mut Sources::default()).unwrap().library_files.len();
    assert_eq!(parsed("lm = 1; print(lm)"), 0);
    assert_eq!(parsed("lasso = function() {}; lasso()"), 0);
    // Its own file, and the five private ones that it draws on.
    assert_eq!(parsed("X = rand(); w = lasso(X, X)"), 6);
}

#[test]
fn the_reference_has_each_signature_and_no_other() {
    let mut sources = Sources::default();
    let program = load_files(&[("test.dml", LOADS_ALL)], &mut sources).unwrap();
    let listed = |parameters: &[Parameter]| {
        let word = |it: &Parameter| match &it.default {
            Some(default) => format!("{}={}", it.name, sources.text(default.span)),
            None => it.name.clone(),
        };
        parameters.iter().map(word).collect::<Vec<_>>().join(", ")
    };
    let mut wanted: Vec<String> = FILES
        .iter()
        .flat_map(File::exports)
        .map(|name| &program.functions[program.visible[0][name]])
        .map(|it| {
            format!("`{}({})` | `{}`", it.name, listed(&it.parameters), listed(&it.results)).replace("``", "none")
        })
        .collect();

    let rows =
        include_str!("../../../docs/reference/library.md").lines().map(|line| line.split('|').map(str::trim).collect());
    let mut found: Vec<String> = rows
        .filter(|cells: &Vec<&str>| cells.len() == 6 && cells[1].starts_with('`'))
        .map(|cells| cells[1..3].join(" | "))
        .collect();
    wanted.sort();
    found.sort();
    assert_eq!(found, wanted);
}
