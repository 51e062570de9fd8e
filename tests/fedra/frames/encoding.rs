//! What the `transform` functions compute.

use super::{AGGREGATES, ROWS, on_people, people};
use crate::support::Scratch;

/// Two texts with one code.
const TWINS: [&str; 2] = ["bjbrpkyu", "XtjZ3ywU"];

#[test]
fn sites_agree_on_one_sorted_dictionary() {
    let script = r#"
        [X, M] = transformencode(target=F, spec="{recode: [grade], dummycode: ['Region']}")
        print(M)
        print(toString(colSums(X), decimal=0))
        write(M, "meta.csv", format="csv", header=TRUE)
        again = transformapply(target=F, spec="{ids: true, recode: [2], dummycode: [1]}", meta=read("meta.csv"))
        print(sum(again != X))
        D = transformdecode(target=X, spec="{recode: [grade], dummycode: [region]}", meta=M)
        print(sum(as.matrix(D == F)))
    "#;
    let wanted = "# FRAME: nrow = 3, ncol = 3\n# region grade age\n# STRING STRING STRING\n\
        east·1 1·1 null\nnorth·2 2·2 null\nsouth·3 10·3 null\n\n5 10 5 35 590\n\n0.0\n60.0\n";
    for flags in [ROWS, AGGREGATES] {
        assert_eq!(on_people(&people(), script, flags).printed(), wanted);
    }
}

#[test]
fn each_treatment_gives_its_defined_values() {
    let scratch = Scratch::new();
    scratch.write("sites/a/t.csv", "id,town,x,y\n007,b,0,1\n7,,10,\n7.0,a,2.5,3\n");
    scratch
        .write("sites/b/t.csv", "id;town;x;y\n12345678901234567890;b;2,6;8\n12345678901234567891;c;;4\n7,0;b;7,5;4\n");
    let script = r#"
        F = federated("t", type="frame")
        show = function(Frame[Unknown] F, String spec) {
          [X, M] = transformencode(target=F, spec=spec)
          print(toString(t(X), decimal=1, linesep="|"))
        }
        show(F[, "id"], "{recode: [1]}")
        show(F[, "town"], "{recode: [1]}")
        show(F[, "town"], "{recode: [1], impute: [{id: 1, method: global_mode}]}")
        show(F[, "town"], "{dummycode: [1], impute: [{name: town, method: constant, value: 'aa, or so'}]}")
        show(F[, "x"], "{bin: [{id: 1, method: equi-width, numbins: 4}]}")
        show(F[, "x"], "{bin: [{id: 1, method: equi-height, numbins: 2}], impute: [{id: 1, method: constant, value: 99}]}")
        show(F[, "y"], "{impute: [{id: 1, method: global_mean}]}")
        show(F[, 2:4], "{recode: [town], omit: [town, x]}")

        [H, M] = transformencode(target=F[, 1:2], spec="{hash: [1, 2], K: 1000}")
        print(countDistinct(H[2:3, 1]) + " " + countDistinct(H[, 2]) + " " + (max(H[, 1]) <= 1000 & min(H[, 1]) >= 1))
        spec = "{recode: [1], bin: [{id: 2, method: equi-width, numbins: 4}]}"
        [X, M] = transformencode(target=F[, 2:3], spec=spec)
        New = frame(data=["c", 10, "unseen", -1, "a", 11], rows=3, cols=2)
        Codes = transformapply(target=New, spec=spec, meta=M)
        print(toString(Codes, decimal=0, linesep="|"))
        print(toString(transformdecode(target=Codes, spec=spec, meta=M), linesep="|"))
    "#;
    let wanted = [
        "2.0 1.0 1.0 3.0 4.0 1.0|",
        "2.0 NaN 1.0 2.0 3.0 2.0|",
        "2.0 2.0 1.0 2.0 3.0 2.0|",
        "0.0 0.0 1.0 0.0 0.0 0.0|0.0 1.0 0.0 0.0 0.0 0.0|1.0 0.0 0.0 1.0 0.0 1.0|0.0 0.0 0.0 0.0 1.0 0.0|",
        "1.0 4.0 1.0 2.0 NaN 3.0|",
        "1.0 2.0 1.0 1.0 2.0 2.0|",
        "1.0 4.0 3.0 8.0 4.0 4.0|",
        "2.0 1.0 2.0 2.0|0.0 2.5 2.6 7.5|1.0 3.0 8.0 4.0|",
        "1 4 TRUE",
        "3 4|NaN 1|1 4|",
        "# FRAME: nrow = 3, ncol = 2|# town x|# STRING FP64|c 8.750|null 1.250|a 8.750|",
    ];
    assert_eq!(scratch.run(script, ROWS).printed().lines().collect::<Vec<_>>(), wanted);
}

#[test]
fn the_rounds_do_not_grow_with_the_columns() {
    let script = |copies: usize| {
        let all = |first: usize| (0..copies).map(move |copy| 3 * copy + first);
        let recoded: Vec<_> = all(1).chain(all(2)).collect();
        let bins: Vec<_> = all(3).map(|id| format!("{{id: {id}, method: equi-width, numbins: 2}}")).collect();
        format!(
            "F = federated(\"people\", type=\"frame\")
            [X, M] = transformencode(target=cbind({}), spec=\"{{ids: true, dummycode: {recoded:?}, bin: [{}]}}\")
            print(sum(X))",
            vec!["F"; copies].join(", "),
            bins.join(", ")
        )
    };
    for (copies, sum) in [(1, "70.0\n"), (20, "1400.0\n")] {
        let (ran, stats) = people().run_with_stats(&script(copies), AGGREGATES);
        // Distinct values and extremes, their texts, and the sum.
        assert_eq!((ran.printed(), stats["rounds"].as_u64()), (sum, Some(3)));
    }
}

#[test]
fn texts_with_one_code_are_never_taken_for_each_other() {
    let [first, second] = TWINS;
    assert_eq!(fedra_common::data::frame::text_code(first), fedra_common::data::frame::text_code(second));
    let scratch = Scratch::new();
    for (site, word) in [("a", first), ("b", second)] {
        scratch.write(&format!("sites/{site}/people.csv"), format!("word,n\n{}", format!("{word},1\n").repeat(5)));
    }
    let told_apart = format!(
        r#"print(sum(as.matrix(F == "{first}")) + " " + sum(as.matrix(F[1:5, 1] == F[6:10, 1])))
        X = transformapply(target=F[, 1], spec="{{recode: [1]}}", meta=as.frame("{first}·1"))
        print(sum(is.nan(X)))"#
    );
    assert_eq!(on_people(&scratch, &told_apart, ROWS).printed(), "5.0 0.0\n5.0\n");
    let encode = r#"[X, M] = transformencode(target=F, spec="{recode: [1]}")"#;
    let one_by_one = "a = as.scalar(F[1, 1])\nprint(a + as.scalar(F[6, 1]))";
    for (script, flags) in [(encode, AGGREGATES), ("print(F)", ROWS), (one_by_one, ROWS)] {
        on_people(&scratch, script, flags).assert_fails(1, &["same hash"]);
    }
}

#[test]
fn a_wrong_spec_or_meta_is_explained() {
    let scratch = Scratch::new();
    let run = |call: &str| {
        let frame = r#"F = as.frame(frame(data=["a", 1, "b", 2], rows=2, cols=2), colnames=list("town", "age"))"#;
        scratch.run(&format!("{frame}\n{call}\nprint(X)"), &[])
    };
    for (spec, cause) in [
        ("recode: [1]", "must begin with `{`"),
        ("{recode: [1}", "expected `,` or `]`"),
        ("{recode: ['town]}", "quote is never closed"),
        ("{recod: [1]}", "unknown field `recod`"),
        ("{recode: [3]}", "there is no column 3"),
        ("{recode: [twon]}", "did you mean \"town\""),
        ("{recode: [1], hash: [1], K: 2}", "only one of"),
        ("{hash: [1]}", "needs `K`"),
        ("{recode: [1], bin: [{id: 2, method: equi-width}]}", "missing field `numbins`"),
        ("{recode: [1], bin: [{id: 2, method: equi-width, numbins: 0}]}", "`numbins` must be"),
        ("{recode: [1], impute: [{id: 1, method: global_mean}]}", "no mean"),
        ("{recode: [1], impute: [{id: 2, method: constant, value: old}]}", "cannot impute \"old\""),
        ("{recode: [2]}", "column 1 of the frame holds text"),
    ] {
        run(&format!("[X, M] = transformencode(target=F, spec=\"{spec}\")")).assert_fails(1, &[cause]);
    }
    for (meta, cause) in [
        ("F", "has \"a\" in place of `category·code`"),
        ("F[, 1]", "`meta` describes 1"),
        ("cbind(F[, 2], F[, 1])", "\"town\" is column 1 of one frame and column 2"),
        ("frame(data=[\"a·1\", \"\", \"a·2\", \"\"], rows=2, cols=2)", "lists \"a\" twice"),
    ] {
        run(&format!("X = transformapply(target=F, spec=\"{{recode: [1]}}\", meta={meta})")).assert_fails(1, &[cause]);
    }
}
