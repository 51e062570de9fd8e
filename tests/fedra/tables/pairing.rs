//! Rows are paired by position only if they belong together.

use std::fs;

use super::{ROWS, SITES, Study};

/// `x` and `y` each lack ten values at each site, in other rows. `z` lacks those of `x`.
fn gaps() -> Study {
    Study::new().with("d", "x,y,z,full,other", |row| {
        let unless = |gap: usize| if row % 6 == gap { String::new() } else { (row % 7 + 1).to_string() };
        format!("{},{},{},{},2", unless(0), unless(1), unless(0), row % 5 + 1)
    })
}

const FILTERED: &str = "D = federated('d'); x = dropIncomplete(D[, 'x']); y = dropIncomplete(D[, 'y'])\n";

#[test]
fn no_op_pairs_values_that_were_filtered_apart() {
    let study = gaps();
    for pairing in [
        "sum(x * y)",
        "t(x) %*% y",
        "t(y - 1) %*% exp(x)",
        "colSums(cbind(x, y))",
        "cov(x, y)",
        "mean(x, y)",
        "median(x, y)",
        "sum(ifelse(x > 3, y, 0))",
        "sum(table(x, y))",
        "aggregate(target=x, groups=y, fn='sum')",
        "nrow(removeEmpty(target=x, margin='rows', select=y > 3))",
        "sum(x[1:40, ] * y[1:40, ])",
        "sum(x[1:40, ] * D[1:40, 'full'])",
        "sum(rbind(x, x) * rbind(y, y))",
        "sum(rbind(x, y) * rbind(y, x))",
        "lm(x, y)",
        "sum(assigned(cbind(x, x), y))",
    ] {
        let assigned =
            "assigned = function(Matrix[Double] A, Matrix[Double] b) return (Matrix[Double] A) { A[, 2] = b }";
        let ran = study.run(&format!("{FILTERED}{assigned}\nprint({pairing})"));
        assert!(
            ran.status == Some(1) && ran.stderr.contains("filtered apart") && ran.stdout.is_empty(),
            "{pairing}: {ran:?}"
        );
    }
}

#[test]
fn filters_that_keep_the_same_rows_can_be_paired() {
    let script = "z = dropIncomplete(federated('d', columns=list('z')))
                  print(sum(x == z))
                  print(sum(dropIncomplete(D[, 'full']) > 0 & D[, 'other'] == 2))
                  low = D[, 'full'] < 3
                  parts = function(Matrix[Double] v, Matrix[Double] low) return (Matrix[Double] r) {
                    r = rbind(removeEmpty(target=v, margin='rows', select=low), removeEmpty(target=v, margin='rows', select=!low))
                  }
                  print(sum(parts(D[, 'full'], low) * parts(D[, 'other'], low)))
                  print(sum(x[2:40, ] > x[1:39, ] - 10))";
    assert_eq!(gaps().printed(&format!("{FILTERED}{script}")), "100.0 120.0 720.0 39.0");
}

#[test]
fn a_long_run_of_filters_is_followed_to_its_end() {
    let study = Study::new().with("d", "id,x", |row| format!("{row},2"));
    let script = |last_for_x: usize| {
        format!(
            "D = federated('d'); id = D[, 'id']; x = D[, 'x']
             keep = function(Matrix[Double] v, Matrix[Double] id, Integer gone) return (Matrix[Double] v) {{
               v = removeEmpty(target=v, margin='rows', select=id != gone)
             }}
             for (i in 1:34) {{ x = keep(x, id, ifelse(i == 34, {last_for_x}, i)); id = keep(id, id, i) }}
             print(sum(x * (id >= 0)))"
        )
    };
    assert_eq!(study.run(&script(34)).printed(), "172.0\n");
    study.run(&script(35)).assert_fails(1, &["filtered apart"]);
}

/// The first two people of the second site change places.
fn swapped(row: usize) -> usize {
    if row / 2 == ROWS / 2 { row ^ 1 } else { row }
}

const PAIRED: &str = "print(sum(federated('before', columns=list('bp')) * federated('after', columns=list('score'))))";

#[test]
fn a_site_checks_the_columns_that_two_data_sets_share() {
    let before = || Study::new().with("before", "id,sex,bp", |row| format!("P{row},{},{}", row % 2, 2));
    let right = [
        before().with("after", "score,ID", |row| format!("3,P{row}")),
        before().with("after", "score,sex", |row| format!("3,{}.0", row % 2)),
        before().with("after", "id,bp,score", |row| format!("P{row},{},3", row % 9)),
        before().with("after", "score", |_| "3".into()),
    ];
    for study in right.iter() {
        assert_eq!(study.printed(PAIRED), "720.0");
    }

    let wrong = [
        ("id", before().with("after", "score,id", |row| format!("3,P{}", swapped(row)))),
        ("sex", before().with("after", "score,sex", |row| format!("3,{}", swapped(row) % 2))),
        ("id", before().with("after", "score,id,sex", |row| format!("3,P{},{}", row + row / ROWS, row % 2))),
    ];
    let numbered = Study::new().with("before", "row,id,bp", |row| format!("{row},{},2", row / 2));
    let numbered =
        numbered.with("after", "row,id,score", |row| format!("{row},{},3", row / 2 + usize::from(row == ROWS)));
    for (column, study) in wrong.into_iter().chain([("id", numbered)]) {
        study.run(PAIRED).assert_fails(1, &["site south", &format!("their column {column:?} does not agree")]);
        let by_one_mask = "odd = seq(1, 120) %% 2
            x = removeEmpty(target=federated('before', columns=list('bp')), margin='rows', select=odd)
            print(sum(x * removeEmpty(target=federated('after', columns=list('score')), margin='rows', select=odd)))";
        study.run(by_one_mask).assert_fails(1, &["does not agree"]);
        let apart =
            "print(sum(federated('before', columns=list('bp'))) + sum(federated('after', columns=list('score'))))";
        assert_eq!(study.printed(apart), "600.0");
    }
}

#[test]
fn a_site_checks_its_person_columns_and_does_not_name_a_hidden_one() {
    for (person, status) in [(std::convert::identity as fn(usize) -> usize, 0), (swapped, 1)] {
        let study = Study::new().with("before", "chart,day,bp", |row| format!("{row},{},2", 2 * row));
        let study = study.with("after", "patient,day,score", |row| format!("{},{},3", person(row), 3 * row));
        for site in SITES {
            let data_set = |name, person, column| {
                format!("[data_sets.{name}]\nfile = '{name}.csv'\nperson = '{person}'\ncolumns = ['{column}']\n")
            };
            let config = data_set("before", "chart", "bp") + &data_set("after", "patient", "score");
            study.0.write(&format!("sites/{site}/site.toml"), config);
        }
        let ran = study.run(PAIRED);
        assert_eq!((ran.status, ran.stdout.is_empty()), (Some(status), status == 1), "{ran:?}");
        assert_eq!(ran.stderr.contains("a column that both have does not agree"), status == 1, "{ran:?}");
    }
}

#[test]
fn data_sets_that_differ_in_length_at_a_site_are_not_paired() {
    let study = Study::new().with("before", "bp", |_| "2".into());
    study.0.write("sites/north/after.csv", format!("score\n{}", "3\n".repeat(50)));
    study.0.write("sites/south/after.csv", format!("score\n{}", "3\n".repeat(70)));
    let ran = study.0.run(PAIRED, &["--simulate", "sites", "--release", "rows"]);
    ran.assert_fails(1, &["site north", "they are 60 and 50 rows"]);

    study.0.write("sites/west/before.csv", format!("bp\n{}", "2\n".repeat(ROWS)));
    let shifted = "print(sum(federated('before', sites=list('north', 'south')) * federated('before', sites=list('south', 'west'))))";
    study.0.run(shifted, &["--simulate", "sites", "--release", "rows"]).assert_fails(1, &["come from different sites"]);
}

#[test]
fn a_site_is_never_left_out_in_silence() {
    let study = Study::new().with("visits", "x", |_| "1".into()).with("other", "x", |_| "1".into());
    let [lower, upper, mixed] =
        ["visits", "VISITS", "Visits"].map(|name| study.0.path(&format!("sites/south/{name}.csv")));
    let script = "for (i in 1:2) print(nrow(federated('visits')))";
    fs::rename(&lower, &upper).unwrap();
    let ran = study.run(script);
    assert_eq!((ran.printed(), ran.stderr.contains("warning")), ("120\n120\n", false));

    fs::copy(&upper, &mixed).unwrap();
    study.run(script).assert_fails(1, &["site south", "could be any of"]);

    for file in [upper, mixed].iter() {
        fs::remove_file(file).unwrap();
    }
    let ran = study.run(script);
    assert_eq!((ran.printed(), ran.stderr.matches("no data set \"visits\" at site south").count()), ("60\n60\n", 1));
    assert!(!study.run("print(nrow(federated('visits', sites=list('north'))))").stderr.contains("warning"));
}
