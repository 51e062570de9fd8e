//! Imports run one way. The compiler holds that between crates, and these tests hold it between a crate's modules.

use std::path::Path;

use fedra_coordinator::folder::files_in;

/// The names that a file's code takes from `crate::` or `super::`. A group such as `crate::{a, b::c}` gives all its names.
fn imported_names(text: &str) -> Vec<String> {
    let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let mut names = Vec::new();
    for (at, prefix) in code.match_indices("crate::").chain(code.match_indices("super::")) {
        let rest = &code[at + prefix.len()..];
        let end = if rest.starts_with('{') { rest.find(';') } else { rest.find(is_separator) };
        let words = rest[..end.unwrap_or(rest.len())].split(is_separator);
        names.extend(words.filter(|word| !word.is_empty()).map(String::from));
    }
    names
}

/// Fails if a file under `root`, for whose relative path `applies` holds, imports a forbidden name.
#[track_caller]
fn assert_never_imported(root: &str, applies: impl Fn(&Path) -> bool, forbidden: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(root);
    let mut files = files_in(&root).unwrap();
    files.retain(|(file, _)| applies(file));
    assert!(!files.is_empty(), "{root:?} has no such files");
    for (file, _) in files {
        for name in imported_names(&std::fs::read_to_string(root.join(&file)).unwrap()) {
            assert!(!forbidden.contains(&name.as_str()), "{file:?} imports `{name}`, which is in a layer above it");
        }
    }
}

#[test]
fn every_form_of_import_is_seen() {
    let text = "use crate::a::b;\n// crate::c\nuse super::{d, e::f};\nfn g() { super::super::h::i() }";
    assert_eq!(imported_names(text), ["a", "d", "e", "f", "super", "h"]);
}

#[test]
fn the_coordinator_runs_from_script_to_exec_to_sites() {
    // Each layer's module, with what `lib.rs` exports of it, from the top.
    let job = ["job", "Job", "job_error", "JobError"];
    let script = ["script"];
    let exec = ["exec", "Compression"];
    let sites = ["sites"];
    let root = "coordinator/src";
    assert_never_imported(root, |file| file.starts_with("script"), &job);
    assert_never_imported(root, |file| file.starts_with("exec"), &[&job[..], &script].concat());
    assert_never_imported(root, |file| file.starts_with("sites"), &[&job[..], &script, &exec].concat());
    let is_leaf = |file: &Path| file.iter().count() == 1 && !["lib.rs", "job.rs"].iter().any(|top| file == *top);
    assert_never_imported(root, is_leaf, &[&job[..], &script, &exec, &sites].concat());
}

#[test]
fn sites_know_nothing_of_the_graph_or_its_plans() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("coordinator/src/sites");
    for (file, _) in files_in(&root).unwrap() {
        let text = std::fs::read_to_string(root.join(&file)).unwrap();
        for line in text.lines().filter(|line| line.contains("fedra_planner::")) {
            assert!(!line.contains("graph") && !line.contains("plan::"), "{file:?} has `{line}`");
        }
    }
}

#[test]
fn common_runs_from_protocol_to_exec_to_kernel_to_op_to_data() {
    let layers = ["data", "op", "kernel", "exec", "protocol"];
    for (at, layer) in layers.iter().enumerate() {
        assert_never_imported("common/src", |file| file.starts_with(layer), &layers[at + 1..]);
    }
}

#[test]
fn planning_and_placement_know_nothing_of_the_graph_that_holds_the_cells() {
    let is_outside = |file: &Path| !file.starts_with("graph") && file != Path::new("lib.rs");
    assert_never_imported("planner/src", is_outside, &["graph"]);
}
