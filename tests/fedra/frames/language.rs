//! Frames as values of a script.

use super::{AGGREGATES, ROWS, on_people, people};
use crate::support::Scratch;

#[test]
fn cells_keep_their_meaning_through_each_operation() {
    let script = r#"
        show = function(Frame[Unknown] F) { print(toString(F, linesep="|", decimal=1)) }
        F = frame(data=["a", 1, TRUE, "", 0, FALSE, "007", 3, TRUE], rows=3, cols=3, schema=["STRING", "INT32", "BOOLEAN"])
        show(removeEmpty(target=F, margin="rows"))
        show(removeEmpty(target=setNames(F, list("x", "y", "z")), margin="cols", select=matrix("0 1 1", 1, 3)))
        show(replace(target=F, pattern="a", replacement="b"))
        show(replace(target=F[, 1:2], pattern=NaN, replacement=2.5))
        show(cbind(F[, 1] == 7, F[, 2] >= 1, F[, 3] != "true"))
        G = F[, 2:3]
        G[1, 1] = "many"
        G[2:3, 2] = matrix(0.5, 2, 1)
        show(G)
        show(detectSchema(frame(data=["1", "1.5", "3000000000", "true", "01"], rows=1, cols=5)))
        X = matrix("2 0 NaN 2 -1 NaN", 2, 3)
        print(toString(t(unique(X)), decimal=0, linesep="|") + countDistinct(X))
    "#;
    let wanted = [
        "# FRAME: nrow = 2, ncol = 3|# C1 C2 C3|# STRING INT32 BOOLEAN|a 1 TRUE|007 3 TRUE|",
        "# FRAME: nrow = 3, ncol = 2|# y z|# INT32 BOOLEAN|1 TRUE|0 FALSE|3 TRUE|",
        "# FRAME: nrow = 3, ncol = 3|# C1 C2 C3|# STRING INT32 BOOLEAN|b 1 TRUE|null 0 FALSE|007 3 TRUE|",
        "# FRAME: nrow = 3, ncol = 2|# C1 C2|# STRING FP64|a 1.0|2.5 0.0|007 3.0|",
        "# FRAME: nrow = 3, ncol = 3|# C1 C2 C3|# BOOLEAN BOOLEAN BOOLEAN|FALSE TRUE FALSE|FALSE FALSE TRUE|FALSE TRUE FALSE|",
        "# FRAME: nrow = 3, ncol = 2|# C1 C2|# STRING FP64|many 1.0|0 0.5|3 0.5|",
        "# FRAME: nrow = 1, ncol = 5|# C1 C2 C3 C4 C5|# STRING STRING STRING STRING STRING|INT32 FP64 INT64 BOOLEAN STRING|",
        "-1 0 2 NaN|4",
    ];
    assert_eq!(Scratch::new().run(script, &[]).printed().lines().collect::<Vec<_>>(), wanted);
}

#[test]
fn rows_are_chosen_and_merged_by_their_texts_at_guarded_sites() {
    let script = r#"
        North = removeEmpty(target=F, margin="rows", select=as.matrix(F[, "region"] == "north"))
        print(nrow(North) + " " + mean(as.matrix(North[, "age"])))
        G = cbind(replace(target=F, pattern="east", replacement="north"), frame("all", rows=nrow(F), cols=1))
        [X, M] = transformencode(target=G, spec="{dummycode: [region, 4]}")
        Types = detectSchema(F)
        print(toString(colSums(X), decimal=0) + as.scalar(Types[1, 3]))
    "#;
    assert_eq!(on_people(&people(), script, AGGREGATES).printed(), "10 29.5\n15 5 70 590 20\nINT32\n");
}

#[test]
fn sites_match_their_columns_by_name() {
    let scratch = people();
    scratch.write("sites/c/people.csv", "age,Region,grade\n50,west,3\n");
    scratch.write("sites/d/people.csv", "region,grade,age\n");
    let ran = on_people(&scratch, "write(F[20:21, ], \"out.csv\", format=\"csv\", header=TRUE)", ROWS);
    ran.printed();
    let written = std::fs::read_to_string(scratch.path("out.csv")).unwrap();
    assert_eq!(written, "region,grade,age\neast,2,39\nwest,3,50\n");
}

#[test]
fn mistakes_are_named() {
    let scratch = people();
    for (script, cause) in [
        ("print(sum(as.matrix(cbind(F[, 2:3], F))))", "column 3 of the frame holds text"),
        ("print(sum(F))", "the column \"region\" is taken as numbers"),
        ("print(F + 1)", "the column \"region\" is taken as numbers"),
        ("print(F[, \"regoin\"])", "did you mean \"region\""),
        ("print(rbind(F[, 2:3], F[, 1:2]))", "`rbind` goes by name"),
        ("print(frame(\"x\", rows=1, cols=1, schema=\"INT64\"))", "does not fit column 1"),
    ] {
        on_people(&scratch, script, ROWS).assert_fails(1, &[cause]);
    }
}
