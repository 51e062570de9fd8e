//! LIBSVM files at several sites, none of which need show how many features there are or how they are numbered.

use crate::support::{Ran, Scratch};

/// Prints the rows of a data set whose sites have these files and these lines in `site.toml`.
fn pooled(sites: &[(&str, &str)], arguments: &str) -> Ran {
    let scratch = Scratch::new();
    for (site, (rows, stated)) in ["a", "b", "c"].iter().zip(sites) {
        scratch.write(&format!("sites/{site}/d.svm"), rows);
        scratch.write(
            &format!("sites/{site}/site.toml"),
            format!("[data_sets.d]\nfile = 'd.svm'\nrelease = 'rows'\n{stated}"),
        );
    }
    scratch.run(&format!("print(toString(federated('d'{arguments}), decimal=0))"), &["--simulate", "sites"])
}

fn rows(ran: Ran) -> String {
    ran.printed().trim().replace('\n', " | ")
}

#[test]
fn a_site_may_lack_the_last_features() {
    let sites = [("7 1:1\n", ""), ("8 1:2 3:4\n", ""), ("9\n", "")];
    assert_eq!(rows(pooled(&sites, "")), "1 0 0 7 | 2 0 4 8 | 0 0 0 9");
    assert_eq!(rows(pooled(&[("7 0:1\n", ""), ("8 0:2 2:4\n", ""), ("", "")], "")), "1 0 0 7 | 2 0 4 8");
    assert_eq!(rows(pooled(&[sites[0], ("8 1:2\n", "read = { cols = 3 }")], "")), "1 0 0 7 | 2 0 0 8");
    // By itself, the first site would have its label in C2.
    assert_eq!(rows(pooled(&sites[..2], ", columns=list('C2')")), "0 | 0");
    pooled(&sites[..2], ", columns=list('C4')").assert_fails(1, &["site a", "`cols`"]);
}

#[test]
fn columns_that_a_steward_has_fixed_do_not_move() {
    for stated in ["read = { cols = 1 }", "missing = { C2 = [-1] }", "columns = ['C1', 'C2']"] {
        let sites = [("7 1:1\n", stated), ("8 1:2 3:4\n", "")];
        pooled(&sites, ", columns=list('C2')").assert_fails(1, &["site a has fewer features", "`cols`"]);
    }
}

#[test]
fn a_site_with_no_index_0_beside_one_that_has_it_must_state_its_first() {
    let sites = |stated| [("7 0:1 1:2\n", ""), ("8 1:3 2:4\n", stated)];
    pooled(&sites(""), "").assert_fails(1, &["from 0 at site a", "site b", "`first_index`"]);
    assert_eq!(rows(pooled(&sites("read = { first_index = 0 }"), "")), "1 2 0 7 | 0 3 4 8");
    assert_eq!(rows(pooled(&sites("read = { first_index = 1 }"), "")), "1 2 7 | 3 4 8");
}

#[test]
fn read_takes_what_scikit_learn_and_svmlight_write() {
    let scratch = Scratch::new();
    scratch.write("x.svmlight", "# Column indices are zero-based\n#\n1 qid:3 0:5 2:6 # a note\n-1 qid:4 1:7\n");
    let read = |arguments| scratch.run(&format!("print(toString(read('x.svmlight'{arguments}), decimal=0))"), &[]);
    assert_eq!(rows(read("")), "5 0 6 1 | 0 7 0 -1");
    assert_eq!(rows(read(", cols=4, first_index=0")), "5 0 6 0 1 | 0 7 0 0 -1");
    read(", cols=4").assert_fails(1, &["first_index=0"]);
    read(", first_index=1").assert_fails(1, &["an index is 0"]);
}
