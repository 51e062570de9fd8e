//! The answers of `summarise` and `merge`.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Study;
use crate::support::{Ran, Scratch};

/// A key in two parts, a day and a value. The first part of the key is a word at some sites, and no two sites share one.
#[derive(Clone)]
struct Row {
    id: Option<String>,
    part: u8,
    day: Option<u8>,
    value: Option<i32>,
}

impl Row {
    fn draw(random: &mut ChaCha8Rng, site: usize, prefix: &str, keys: usize) -> Self {
        let id = format!("{prefix}{}", 1000 * site + random.random_range(1..=keys));
        let (day, value) = (random.random_range(1..6), random.random_range(-9..40));
        let [has_id, has_day, has_value] = [0.95, 0.9, 0.8].map(|chance| random.random_bool(chance));
        Self {
            id: has_id.then_some(id),
            part: random.random_range(0..2),
            day: has_day.then_some(day),
            value: has_value.then_some(value),
        }
    }

    fn key(&self) -> Option<String> {
        Some(format!("{},{}", self.id.as_ref()?, self.part))
    }

    fn rest(&self) -> String {
        format!("{},{}", shown(self.day), shown(self.value))
    }
}

fn shown(cell: Option<impl ToString>) -> String {
    cell.map(|cell| cell.to_string()).unwrap_or_default()
}

/// Writes a table over three sites, of which one may have no rows, and gives the pooled rows.
fn draw_table(scratch: &Scratch, random: &mut ChaCha8Rng, name: &str, prefix: &str, keys: usize) -> Vec<Row> {
    let mut pooled = Vec::new();
    for (site, most) in [700, 40, 3].into_iter().enumerate() {
        let count = random.random_range(most / 4..most);
        let rows = Vec::from_iter((0..count).map(|_| Row::draw(random, site, prefix, keys)));
        let lines: String =
            rows.iter().map(|it| format!("{},{},{}\n", shown(it.id.as_ref()), it.part, it.rest())).collect();
        scratch.write(&format!("sites/s{site}/{name}.csv"), format!("id,part,day,value\n{lines}"));
        pooled.extend(rows);
    }
    pooled
}

/// The lines of a CSV file that a script wrote, with each number in its plainest form.
fn written(scratch: &Scratch, name: &str) -> Vec<String> {
    let plain = |cell: &str| cell.parse::<f64>().map_or(cell.into(), |it| shown(Some(it).filter(|it| !it.is_nan())));
    let text = std::fs::read_to_string(scratch.path(name)).unwrap();
    text.lines().map(|line| Vec::from_iter(line.split(',').map(plain)).join(",")).collect()
}

fn joined(left: &[Row], right: &[Row], keeps_unmatched: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for row in left {
        let matches = right.iter().filter(|other| row.key().is_some() && other.key() == row.key());
        let mut rests = Vec::from_iter(matches.map(Row::rest));
        rests.extend((rests.is_empty() && keeps_unmatched).then(|| ",".into()));
        lines.extend(rests.iter().map(|rest| format!("{},{},{},{rest}", shown(row.id.as_ref()), row.part, row.rest())));
    }
    lines
}

fn summarised(rows: &[Row]) -> Vec<String> {
    let mut groups = BTreeMap::<usize, Vec<&Row>>::new();
    for row in rows.iter().filter(|row| row.key().is_some()) {
        groups.entry(rows.iter().position(|first| first.key() == row.key()).unwrap()).or_default().push(row);
    }
    let line = |group: &Vec<&Row>| {
        let values = Vec::from_iter(group.iter().filter_map(|row| row.value));
        let (sum, is_whole): (i32, _) = (values.iter().sum(), values.len() == group.len());
        let dated = || group.iter().filter(|row| row.day.is_some());
        let cells = [
            shown(Some(group.len())),
            shown(Some(values.len())),
            shown(is_whole.then_some(sum)),
            shown((!values.is_empty()).then(|| f64::from(sum) / values.len() as f64)),
            shown(values.iter().min()),
            shown(values.iter().max().filter(|_| is_whole)),
            shown(dated().min_by_key(|row| row.day).and_then(|row| row.value)),
            shown(dated().filter(|row| row.value.is_some()).max_by_key(|row| row.day).and_then(|row| row.value)),
        ];
        format!("{},{}", group[0].key().unwrap(), cells.join(","))
    };
    groups.values().map(line).collect()
}

const SCRIPT: &str = r#"
A = federated("a", type="frame")
B = federated("b", type="frame")
by = list("id", "part")
write(merge(A, B, by=by, relationship="many-to-many"), "inner.csv", header=FALSE)
write(merge(A, B, by=by, relationship="many-to-many", all.x=TRUE), "left.csv", header=FALSE)
S = summarise(A, by=by, n="count()", known="count(value)", total="sum(value)", mean="mean(value, na.rm=TRUE)",
              least="min(value, na.rm=TRUE)", most="max(value)", first="first(value, by=day)",
              last="last(value, day, na.rm=TRUE)")
write(S, "summary.csv", header=FALSE)
"#;

#[test]
fn random_tables_give_what_nested_loops_give_on_the_pooled_rows() {
    for seed in 0..9 {
        let (scratch, random) = (Scratch::new(), &mut ChaCha8Rng::seed_from_u64(seed));
        let (prefix, keys) = (["", "P"][seed as usize % 2], random.random_range(20..300));
        let [a, b] = ["a", "b"].map(|name| draw_table(&scratch, random, name, prefix, keys));
        let planner = ["cost", "federated", "local"][seed as usize % 3];
        scratch.run(SCRIPT, &["--simulate", "sites", "--release", "rows", "--planner", planner]).printed();
        assert_eq!(written(&scratch, "inner.csv"), joined(&a, &b, false), "seed {seed}");
        assert_eq!(written(&scratch, "left.csv"), joined(&a, &b, true), "seed {seed}");
        assert_eq!(written(&scratch, "summary.csv"), summarised(&a), "seed {seed}");
    }
}

/// 120 people. Each of the even ones has two visits, which cost its number and one more.
fn clinic() -> Study {
    let visit = |row: usize| format!("P{},2020-03-0{},{},w{}", row / 2 * 2, 2 - row % 2, row, row % 2);
    Study::new().with("people", "id,age,ward", |row| format!("P{row},{},w{}", 20 + row % 40, row % 3)).with(
        "visits",
        "id,day,cost,ward",
        visit,
    )
}

const OPEN: &str = "P = federated('people', type='frame'); V = federated('visits', type='frame')\n";

fn run(study: &Study, script: &str) -> Ran {
    study.run(&format!("{OPEN}{script}"))
}

fn printed(study: &Study, script: &str) -> String {
    study.printed(&format!("{OPEN}{script}"))
}

#[test]
fn a_join_has_the_keys_first_and_tells_equal_names_apart() {
    let study = clinic();
    let names =
        |call: &str| printed(&study, &format!("N = colnames({call}); for (i in 1:ncol(N)) print(as.scalar(N[1, i]))"));
    assert_eq!(names("merge(V, P, by='id')"), "id day cost ward.x age ward.y");
    assert_eq!(names("merge(P, V, by='ID', suffixes=list('', '_visit'))"), "id age ward day cost ward_visit");
    assert_eq!(names("merge(P, V)"), "id ward age day cost");
    assert_eq!(
        names("merge(P, setNames(V, list('who', 'a', 'b', 'id')), by.x='id', by.y='who')"),
        "id age ward a b id.y"
    );
    let sizes = "print(nrow(merge(P, V, by='id')) + ' ' + nrow(merge(P, V, by='id', all.x=TRUE)) + ' ' \
                 + nrow(merge(V, P, by='id', all.y=TRUE)))";
    assert_eq!(printed(&study, sizes), "120 180 180");
}

#[test]
fn texts_and_dates_keep_their_types_through_a_summary_and_a_join() {
    let script = "S = summarise(V, by='id', first='min(day)', at='first(ward, by=day)', n='count(id)')
        J = merge(P, S, by='id', all.x=TRUE)
        print(sum(J[, 'at'] == 'w1', na.rm=TRUE) + ' ' + sum(is.na(J[, 'at'])) + ' ' + mean(J[, 'n'], na.rm=TRUE))
        print(sum(J[, 'first'] == '2020-03-01', na.rm=TRUE))";
    assert_eq!(printed(&clinic(), script), "60.0 60.0 2.0 60.0");
}

#[test]
fn a_list_of_codes_at_the_coordinator_joins_at_every_site() {
    let study = clinic();
    study.0.write("wards.csv", "ward,beds\nw0,10\nw2,30\nw9,90\n");
    let read = "W = read('wards.csv', data_type='frame', header=TRUE)\n";
    let script = "A = merge(P, W, by='ward'); B = merge(W, P, by='ward'); L = merge(P, W, by='ward', all.x=TRUE)
        print(sum(A[, 'beds']) + ' ' + sum(B[, 'beds']) + ' ' + nrow(L) + ' ' + sum(is.na(L[, 'beds'])))";
    assert_eq!(printed(&study, &format!("{read}{script}")), "1600.0 1600.0 120 40.0");
    run(&study, &format!("{read}print(nrow(merge(W, P, by='ward', all.x=TRUE)))"))
        .assert_fails(1, &["each site would add"]);
}

#[test]
fn a_site_where_one_table_has_no_rows_still_takes_part() {
    let script = "Late = V[V[, 'cost'] >= 60, ]; None = V[V[, 'cost'] < 0, ]
        print(nrow(merge(P, Late, by='id')) + ' ' + nrow(merge(P, Late, by='id', all.x=TRUE)))
        print(nrow(merge(P, None, by='id')) + ' ' + nrow(merge(None, P, by='id', all.x=TRUE)))
        J = merge(P, summarise(None, by='id', cost='sum(cost)'), by='id', all.x=TRUE)
        print(sum(is.na(J[, 'cost'])))";
    assert_eq!(printed(&clinic(), script), "60 150 0 0 120.0");
}

#[test]
fn stacked_tables_are_grouped_by_site_and_not_by_piece() {
    let script = "S = summarise(rbind(V, V), by='id', n='count()'); print(nrow(S) + ' ' + mean(S[, 'n']))";
    assert_eq!(printed(&clinic(), script), "60 4.0");
}

#[test]
fn a_key_matches_by_the_types_of_its_two_columns() {
    let study = Study::new()
        .with("numbers", "id,x", |row| format!("{row},1"))
        .with("padded", "id,y", |row| format!("{row:05},1"))
        .with("dates", "id,z", |row| format!("2020-01-{:02},1", 1 + row % 28));
    let open = |name| format!("federated('{name}', type='frame')");
    assert_eq!(study.printed(&format!("print(nrow(merge({}, {})))", open("numbers"), open("padded"))), "120");
    study.run(&format!("print(nrow(merge({}, {})))", open("numbers"), open("dates"))).assert_fails(1, &["type date"]);
}

#[test]
fn a_word_among_the_keys_does_not_stop_padded_identifiers_from_matching() {
    let id = |row: usize, id: String| if row == 100 { "unknown".into() } else { id };
    let study = Study::new().with("numbers", "id,x", |row| format!("{},1", id(row, row.to_string()))).with(
        "padded",
        "id,y",
        |row| format!("{},1", id(row, format!("{row:05}"))),
    );
    let script = "print(nrow(merge(federated('numbers', type='frame'), federated('padded', type='frame'))))";
    assert_eq!(study.printed(script), "120");
}

#[test]
fn codes_that_are_stated_to_be_text_match_by_their_spelling() {
    let scratch = Scratch::new();
    scratch.write("sites/a/a.csv", "icd,x\n345.1,1\n345.10,10\n250,100\n");
    scratch.write("sites/a/b.csv", "icd,y\n345.1,1\n250,1\n");
    let data_set =
        |name| format!("data_sets.{name} = {{ file = '{name}.csv', release = 'rows', types.icd = 'text' }}\n");
    scratch.write("sites/a/site.toml", ["a", "b"].map(data_set).concat());
    let script = "J = merge(federated('a', type='frame'), federated('b', type='frame')); print(sum(J[, 'x']))";
    assert_eq!(scratch.run(script, &["--simulate", "sites"]).printed(), "101.0\n");
}

#[test]
fn rows_that_were_sorted_across_sites_are_not_grouped_or_joined() {
    let study = Study::new().with("d", "id,day", |row| format!("{},{}", row % 10, row * 7 % 50));
    for call in ["summarise(S, by='id', day='last(day)')", "merge(D, S[1:5, ], by='day')"] {
        let script = format!("D = federated('d'); S = order(target=D, by=2); print(nrow({call}))");
        study.0.run(&script, &["--simulate", "sites", "--release", "rows"]).assert_fails(1, &["sorting has mixed"]);
    }
}

#[test]
fn a_key_that_repeats_on_both_sides_is_an_error_unless_that_is_asked_for() {
    let study = clinic();
    run(&study, "print(nrow(merge(V, V, by='id')))").assert_fails(1, &["many-to-many", "`summarise`"]);
    assert_eq!(printed(&study, "print(nrow(merge(V, V, by='id', relationship='many-to-many')))"), "240");
    assert_eq!(printed(&study, "print(nrow(merge(P, V, by='id', relationship='one-to-many')))"), "120");
    for (call, stated) in [("P, V", "one-to-one"), ("P, V", "many-to-one"), ("V, P, all.y=TRUE", "one-to-many")] {
        let script = format!("print(nrow(merge({call}, by='id', relationship='{stated}')))");
        run(&study, &script).assert_fails(1, &["a key is in several rows"]);
    }
}

#[test]
fn the_rows_of_a_join_or_summary_pair_by_position_with_no_others() {
    let study = clinic();
    for other in ["merge(V, P, by='id')", "merge(P, V, by='id')"] {
        run(&study, &format!("J = {other}; print(sum(J[, 'cost'] * P[, 'age']))")).assert_fails(1, &["by position"]);
    }
}

#[test]
fn tables_at_different_sites_are_not_joined_to_nothing() {
    let script = "print(nrow(merge(federated('people', type='frame', sites=list('north')), \
                  federated('visits', type='frame', sites=list('south')), by='id')))";
    clinic().run(script).assert_fails(1, &["no site has both"]);
}

#[test]
fn mistakes_name_their_cause() {
    let study = clinic();
    for (call, cause) in [
        ("summarise(V, by='id', 'sum(cost)')", "needs a name"),
        ("summarise(V, by='id', id='sum(cost)')", "two columns named"),
        ("summarise(V, by='id', x='total(cost)')", "no statistic `total`"),
        ("summarise(V, by='id', x='sum(cots)')", "did you mean \"cost\""),
        ("summarise(V, by='id', x='sum(cost > 3)')", "make it a column first"),
        ("summarise(V, by='id', x='sum(day)')", "dates have no sum"),
        ("summarise(V, by=list('id', 'ID'))", "twice"),
        ("merge(P, V, by='age')", "`y` of `merge`"),
        ("merge(P, V, by='id', all=TRUE)", "one table only"),
    ] {
        run(&study, &format!("print(nrow({call}))")).assert_fails(1, &[cause]);
    }
    run(&study, "S = summarise(V, by='id', x='mean(ward)'); print(sum(S[, 'x']))").assert_fails(1, &["text"]);
}

#[test]
fn a_summary_warns_of_missing_keys_and_of_keys_that_sites_share() {
    let study = Study::new().with("d", "id,sex", |row| format!("{},{}", shown((row != 7).then_some(row)), row % 2));
    let rows = |by: &str| {
        let script = format!("print(nrow(summarise(federated('d'), by='{by}')))");
        study.0.run(&script, &["--simulate", "sites", "--release", "rows"])
    };
    let (by_id, by_sex) = (rows("id"), rows("sex"));
    assert!(by_id.printed() == "119\n" && by_id.stderr.contains("key is missing") && !by_id.stderr.contains("pool"));
    assert!(
        by_sex.printed() == "4\n" && by_sex.stderr.contains("pool the sites") && !by_sex.stderr.contains("missing")
    );
}
