//! Texts, `cut`, and tables of categories. The pooled answers are pandas'.

use super::cohort::{Cohort, assert_prints};

#[test]
fn texts_are_compared_by_spelling_and_numbers_by_value() {
    assert_prints(&[
        (
            "icd = P[, 'icd']; print('%d %d %d', sum(icd == '345.10'), sum(icd == '345.1'), sum(icd != '1'))",
            "72 72 360",
        ),
        ("print('%d %d %d %d', sum(icd == 345.1), sum(icd == 1), sum(icd == TRUE), sum(icd == 7))", "144 72 72 72"),
        ("print('%d %d', sum(icd == as.frame('345.10')), sum(icd == ifelse(P[, 'stage'] >= 0, '1.0', '')))", "144 72"),
        ("print('%d', sum(P[, list('ward', 'born', 'icd', 'stage')] == 'E11'))", "72"),
        ("print('%d %d', sum(P[, 'smoker'] == 'true', na.rm=TRUE), sum(P[, 'sex'] == ''))", "108 30"),
        (
            "R = replace(target=P, pattern='345.10', replacement='345.1'); print(table(R[, 'icd']))",
            "count 345.1 144 007 72 1.0 72 E11 72",
        ),
        (
            "spec = '{recode: [icd, smoker]}'; [X, M] = transformencode(target=P[, list('icd', 'smoker')], spec=spec)
             print(M[1:2, ])",
            "# FRAME: nrow = 2, ncol = 2 # icd smoker # STRING STRING 345.1·1 FALSE·1 007·2 TRUE·2",
        ),
        (
            "D = transformdecode(target=X, spec=spec, meta=M)
             print('%d %d', sum(D[, 1] == '345.10'), sum(D[, 2], na.rm=TRUE))",
            "72 108",
        ),
        (
            "print(countDistinct(P[, 'ward']) + ' ' + countDistinct(icd)); U = unique(P[, 'sex']); print(U == 'Male')",
            "3 5 # FRAME: nrow = 3, ncol = 1 # C1 # BOOLEAN FALSE TRUE NaN",
        ),
        (
            "print(detectSchema(P[, list('icd', 'born', 'smoker', 'stage')]))",
            "# FRAME: nrow = 1, ncol = 4 # icd born smoker stage # STRING STRING STRING STRING TEXT DATE BOOLEAN INT32",
        ),
        ("print(contains(target=icd, pattern='345.10') + ' ' + contains(target=icd, pattern='345.100'))", "TRUE FALSE"),
    ]);
}

#[test]
fn tables_count_categories_under_their_names() {
    assert_prints(&[
        ("print(table(P[, 'ward']))", "count A 200 B 120 C 40"),
        ("T = table(P[, 'sex'], P[, 'ward']); print(T)", "A B C Female 100 60 20 Male 80 60 10"),
        ("print('%d %d %d', T['Male', 'C'], sum(T['female', ]), sum(t(T)[list('A', 'B'), 'Male']))", "10 180 140"),
        ("print(T / rowSums(T) > 0.5); print(as.matrix(T[, 'B']))", "A B C Female 1 0 0 Male 1 0 0 60.000 60.000"),
        ("print(table(P[, list('stage', 'smoker')]))", "FALSE TRUE 0 60 54 1 54 54 2 114 0"),
        ("print(table(P[, 'sex'], P[, 'weight'] / 2 > 40))", "FALSE TRUE Female 84 76 Male 67 63"),
        ("print(table(P[, 'ward'], weights=P[, 'stage'] + 1))", "count A 390 B 240 C 90"),
        ("print(table(P[, 'stage'] + 1, 1))", "120.000 120.000 120.000"),
        ("print(table(ifelse(P[, 'weight'] > 80, 'old', 'young')))", "count old 153 young 167"),
        ("print(table(ifelse(P[, 'stage'] == 0, P[, 'sex'], 'n/a')))", "count Female 60 Male 60 n/a 240"),
    ]);
}

#[test]
fn the_levels_of_a_cut_keep_their_order() {
    assert_prints(&[
        ("P[, 'band'] = cut(P[, 'weight'], list(0, 65, 90, Inf), labels=list('light', 'middle', 'heavy'), right=FALSE)
             print(table(P[, 'band']))", "count light 83 middle 128 heavy 109"),
        ("F = P[P[, 'sex'] == 'Female', list('band', 'stage')]; print(table(rbind(F, F)[, 'band']))", "count light 84 middle 126 heavy 110"),
        ("[X, M] = transformencode(target=F, spec='{dummycode: [band]}')
             print(toTable(colSums(X[, 1:3], na.rm=TRUE)))", "band_light band_middle band_heavy 42 63 55"),
        ("print(table(replace(target=P[, 'band'], pattern='light', replacement='middle')))", "count middle 211 heavy 109"),
        ("P[is.na(P[, 'band']), 'band'] = 'absent'; print(table(P[, 'band']))", "count light 83 middle 128 heavy 109 absent 40"),
        ("print(table(cut(P[, 'stage'], breaks=seq(0, 3))))", "count (0,1] 120 (1,2] 120 (2,3] 0"),
        ("print(table(cut(P[, 'stage'], breaks=list(2, 0, 1), include.lowest=TRUE)))", "count [0,1] 240 (1,2] 120"),
        ("print(table(cut(P[, 'stage'], breaks=list(-Inf, 1, 2), right=FALSE)))", "count [-Inf,1) 120 [1,2) 120"),
        ("print(table(cut(P[, 'weight'], 2)))", "count (49.9,80] 167 (80,110] 153"),
        ("print('%d', sum(cut(P[, 'weight'], list(60, 70, 80), labels=FALSE), na.rm=TRUE))", "158"),
    ]);
}

#[test]
fn a_table_is_printed_and_written_with_its_names() {
    let cohort = Cohort::new();
    let ran = cohort.run("T = table(P[, 'sex'], P[, 'stage']); print(T); write(T, 'counts.csv', header=TRUE)");
    assert_eq!(ran.printed(), "         0   1   2\nFemale  60  60  60\nMale    60  60  30\n\n");
    assert!(ran.stderr.contains("`table` leaves out the rows whose label is missing"));
    let written = std::fs::read_to_string(cohort.0.path("counts.csv")).unwrap();
    assert_eq!(written, "category,0,1,2\nFemale,60.0,60.0,60.0\nMale,60.0,60.0,30.0\n");
}

#[test]
fn a_small_cell_is_refused_or_withheld() {
    let cohort = Cohort::split(&[360], "");
    let table = "table(cut(P[, 'id'], list(0, 1001, 1100, Inf), list('a', 'b', 'c')))";
    cohort.run(&format!("print({table})")).assert_fails(3, &["min_rows"]);
    let withheld = cohort.run(&format!("print(withheld({table}))"));
    assert_eq!(withheld.printed(), "   count\na    NaN\nb    NaN\nc    259\n\n");
    assert_eq!(cohort.run("P[P[, 'id'] == 1000, 'ward'] = ''; print(countDistinct(P[, 'ward']))").printed(), "4\n");
    let ran = cohort.run("print(table(ifelse(P[, 'id'] < 1002, 'rare', P[, 'ward'])))");
    ran.assert_fails(3, &["a category or distinct value"]);
}

#[test]
fn mistakes_name_their_cause() {
    Cohort::new().assert_errors(&[
        ("print(sum(P[, 'weight'] == 'heavy'))", "the column \"weight\" is of type number"),
        ("print(sum(P[, 'smoker'] != 'yes'))", "the column \"smoker\" is of type boolean"),
        ("print(sum(P[, 'icd'] >= 'E10'))", "only numbers and dates have an order"),
        ("print(sum(cut(P[, 7], list(0, 80, 200)) == 'big'))", "its categories are [\"(0,80]\", \"(80,200]\"]"),
        ("print(cut(P[, 7], list(0, 80, 200), labels=list('one')))", "2 intervals"),
        ("print(cut(P[, 7], list(0, 80, 80)))", "two breaks"),
        ("print(cut(P[, 7], 80.5))", "counts the intervals"),
        ("print(table(P[, 2:4]))", "not by 3"),
        ("T = table(P[, 'ward']); print(T['D', ])", "no row \"D\""),
    ]);
}
