//! The threshold on the people at all sites together.

use super::{MASKED, masked, sites_with};
use crate::support::Scratch;

/// Sites whose column `kind` has this many rows of each kind, with `flag` 1 for the kind `b`.
fn kinds(counts: [[usize; 4]; 3]) -> Scratch {
    let lines = |counts: [usize; 4]| {
        let kinds = ["a", "b", "c", "d"].into_iter().zip(counts).enumerate();
        kinds
            .map(|(at, (kind, rows))| format!("{kind},{},{},7\n", at + 1, u8::from(kind == "b")).repeat(rows))
            .collect()
    };
    sites_with("kind,code,flag,dose", &counts.map(lines))
}

const OPEN: &str = "P = federated('d', type='frame'); D = federated('d', columns=list('code', 'flag', 'dose'))\n";

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn a_cell_needs_enough_people_in_all_and_not_at_each_site() {
    let (enough, too_few) =
        (kinds([[9, 2, 0, 6], [9, 2, 0, 0], [9, 1, 0, 0]]), kinds([[9, 2, 0, 6], [9, 1, 0, 0], [9, 1, 0, 0]]));
    for (expression, answer) in [
        ("sum(D[, 'flag'])", "5.0"),
        ("nrow(D[D[, 'flag'] == 1, ])", "5"),
        ("mean(D[D[, 'flag'] == 1, 'dose'])", "7.0"),
        ("max(D[, 'flag'] * 3)", "3.0"),
        ("toString(t(table(D[, 'code'], 1, 4, 1)), decimal=0)", "27 5 0 6"),
        ("toString(t(D[, 'flag']) %*% D, decimal=0)", "10 5 35"),
        ("sum(t(D[, 'flag']) %*% D %*% matrix(1, 3, 90) + colSums(D[, 'flag'] %*% matrix(1, 1, 90)))", "4950.0"),
    ] {
        let script = format!("{OPEN}print({expression})");
        assert_eq!(words(masked(&enough, &script).printed()), answer);
        enough.run(&script, &MASKED[..2]).assert_fails(3, &["`min_rows`"]);
        let refused = masked(&too_few, &script);
        refused.assert_fails(3, &["the cohort refuses", "at least 5 people", "`min_rows`"]);
        assert!(refused.stdout.is_empty() && !refused.stderr.contains("site s"), "{refused:?}");
    }
}

#[test]
fn withheld_hides_only_what_is_small_when_pooled() {
    let script = format!("{OPEN}print(toString(t(withheld(table(D[, 'code'], 1, 4, 1))), decimal=0))");
    assert_eq!(words(masked(&kinds([[9, 2, 1, 6], [9, 2, 2, 0], [9, 1, 3, 0]]), &script).printed()), "27 5 6 6");
    // The small cell takes a neighbour with it.
    assert_eq!(words(masked(&kinds([[9, 2, 1, 2], [9, 2, 2, 0], [9, 1, 3, 0]]), &script).printed()), "27 5 NaN NaN");
}

#[test]
fn a_column_is_withheld_alone_if_it_is_small_when_pooled() {
    let scratch = kinds([[9, 2, 1, 2], [9, 2, 2, 0], [9, 1, 3, 0]]);
    let columns = "k = D[, 'code']; K = cbind(k == 1, k == 2, k == 3, k == 4)";
    for (call, answer) in [
        ("withheld(colSums(K), byColumn=TRUE)", "27 5 6 NaN"),
        ("withheld(quantile(K, 0.99))", "1 1 1 NaN"),
        ("t(withheld(table(k, 1, 4, 1), byColumn=TRUE))", "27 5 NaN NaN"),
    ] {
        let script = format!("{OPEN}{columns}\nprint(toString({call}, decimal=0))");
        assert_eq!(words(masked(&scratch, &script).printed()), answer);
    }
}

#[test]
fn a_category_may_be_rare_at_some_sites_or_be_published() {
    let script = format!("{OPEN}print(table(P[, 'kind']))");
    let common_at_one = masked(&kinds([[9, 5, 0, 0], [9, 1, 0, 0], [9, 0, 0, 0]]), &script);
    assert!(words(common_at_one.printed()).ends_with("a 27 b 6"), "{}", common_at_one.stdout);

    let rare_at_each = kinds([[9, 2, 0, 0], [9, 2, 0, 0], [9, 1, 0, 0]]);
    masked(&rare_at_each, &script).assert_fails(3, &["too rare at each site", "`categories`"]);
    // Small whole numbers, and texts that the job has met, need no site to name them.
    for labels in ["P[, 'flag']", "ifelse(P[, 'flag'] == 1, 'yes', 'no')"] {
        let counted = masked(&rare_at_each, &format!("{OPEN}print(toString(as.matrix(table({labels})), decimal=0))"));
        assert_eq!(words(counted.printed()), "27 5");
    }
    let published = "[data_sets.d]\nfile = 'd.csv'\ncategories.kind = ['a', 'b', 'z']";
    rare_at_each.write("sites/s2/site.toml", published);
    assert!(words(masked(&rare_at_each, &script).printed()).ends_with("a 27 b 5"));

    let rare_in_all = kinds([[9, 2, 0, 0], [9, 1, 0, 0], [9, 1, 0, 0]]);
    rare_in_all.write("sites/s2/site.toml", published);
    masked(&rare_in_all, &script).assert_fails(3, &["a category only if at least 5 people hold it"]);
}

#[test]
fn a_figure_for_each_site_passes_the_same_threshold() {
    let scratch = kinds([[9, 5, 0, 0], [9, 6, 0, 0], [9, 2, 0, 0]]);
    let by_site = |column: &str| format!("{OPEN}print(toString(t(D[, '{column}']) %*% siteIndicator(D), decimal=0))");
    assert_eq!(words(masked(&scratch, &by_site("dose")).printed()), "98 105 77");
    masked(&scratch, &by_site("flag")).assert_fails(3, &["the cohort refuses"]);
}

#[test]
fn the_highest_threshold_holds_and_counts_people() {
    let scratch = kinds([[9, 3, 0, 0], [9, 3, 0, 0], [9, 2, 0, 0]]);
    let sum = "print(sum(federated('d', columns=list('flag'))))";
    for (settings, answer) in
        [("min_rows = 8", Some("8.0\n")), ("min_rows = 9", None), ("min_rows = 8\nperson = 'kind'", None)]
    {
        scratch.write("sites/s2/site.toml", format!("[data_sets.d]\nfile = 'd.csv'\n{settings}"));
        let ran = masked(&scratch, sum);
        assert_eq!((ran.status, &*ran.stdout), answer.map_or((Some(3), ""), |answer| (Some(0), answer)), "{ran:?}");
    }
}

#[test]
fn a_site_where_two_people_match_takes_part_in_a_join() {
    let scratch = sites_with("id,age", &[0, 1, 2].map(|site| (1..=9).map(|id| format!("{site}{id},{id}\n")).collect()));
    let script = "J = merge(federated('d', type='frame'), federated('e', type='frame'), by='id')
        print(nrow(J) + ' ' + sum(J[, 'age']))";
    for (matches, answer) in [([2, 2, 1], Some("5 7.0\n")), ([2, 0, 2], None), ([0, 0, 0], Some("0 0.0\n"))] {
        for (site, matches) in matches.into_iter().enumerate() {
            let ids = (1..=matches).chain(50..60).map(|id| format!("{site}{id},1\n"));
            scratch.write(&format!("sites/s{site}/e.csv"), "id,seen\n".to_owned() + &String::from_iter(ids));
        }
        let ran = masked(&scratch, script);
        assert_eq!((ran.status, &*ran.stdout), answer.map_or((Some(3), ""), |answer| (Some(0), answer)), "{ran:?}");
    }
}

#[test]
fn rows_that_count_as_no_one_do_not_add_up_to_people() {
    let common = String::from_iter((10..20).map(|id| format!("{id},0,1\n")));
    let scratch = sites_with(
        "id,x,kind",
        &["7,4242,2\n", ",1,2\n", ",1,2\n", ",1,2\n", ",1,2\n"].map(|row| common.clone() + row),
    );
    for site in 0..5 {
        scratch.write(&format!("sites/s{site}/site.toml"), "[data_sets.d]\nfile = 'd.csv'\nperson = 'id'");
    }
    let print = |expression: &str| masked(&scratch, &format!("D = federated('d'); x = D[, 'x']; print({expression})"));
    for expression in ["sum(x)", "nrow(x[x > 0, ])", "sum(x == 1)", "sum(colSums(x %*% matrix(1, 1, 50)))"] {
        print(expression).assert_fails(3, &["the cohort refuses"]);
    }
    assert_eq!(words(print("toString(withheld(table(D[, 'kind'], 1, 2, 1)))").printed()), "NaN NaN");
    assert_eq!(print("sum(x + 1)").printed(), "4301.0\n");
}
