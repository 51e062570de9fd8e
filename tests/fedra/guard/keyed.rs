//! Summaries and joins are still rows of people, and the thresholds count those people.

use fedra_common::op::{Axis, Gap, Join, KeyKind, Keyed, Op, Relationship, Side, Summary};

use super::{SUM, configured, matrix, people};
use crate::support::{Ran, Raw, Scratch, Udf};

/// One site with twelve people in three wards, who have ten laboratory values each. `settings` are for the two tables.
fn site([patients, labs]: [&str; 2]) -> Scratch {
    let scratch = Scratch::new();
    let rows: String = (1..=12).map(|id| format!("P{id},{},{}\n", 30 + id, id % 3)).collect();
    scratch.write("sites/a/patients.csv", format!("id,age,ward\n{rows}"));
    let rows: String = (0..120).map(|row| format!("P{},{}\n", 1 + row / 10, 1 + row)).collect();
    scratch.write("sites/a/labs.csv", format!("id,value\n{rows}"));
    scratch.write("sites/a/wards.csv", "ward,beds\n0,10\n1,20\n2,30\n");
    let config = format!(
        "[data_sets.patients]\nfile = 'patients.csv'\n{patients}\n[data_sets.labs]\nfile = 'labs.csv'\n{labs}\n\
         [data_sets.wards]\nfile = 'wards.csv'\n[data_sets.public]\nfile = 'wards.csv'\nrelease = 'rows'"
    );
    scratch.write("sites/a/site.toml", config);
    scratch
}

fn run(site: &Scratch, statement: &str) -> Ran {
    let script = format!(
        "P = federated('patients', type='frame'); L = federated('labs', type='frame')
         S = summarise(L, by='id', value='mean(value)'); J = merge(P, L, by='id'); K = merge(P, S, by='id')
         {statement}"
    );
    site.run(&script, &["--simulate", "sites"])
}

const PERSON: &str = "person = 'id'";

#[test]
fn five_people_are_enough_and_four_are_not_however_many_rows_they_have() {
    for settings in [["", ""], [PERSON, PERSON], ["", PERSON]] {
        let site = site(settings);
        let of_the_youngest = |table: &str, people: usize| {
            run(&site, &format!("print(sum({table}[, 'value'] * ({table}[, 'age'] <= {})))", 30 + people))
        };
        assert_eq!(of_the_youngest("J", 5).printed(), "1275.0\n", "{settings:?}");
        assert_eq!(of_the_youngest("K", 5).printed(), "127.5\n", "{settings:?}");
        assert_eq!(run(&site, "print(sum(S[1:5, 'value']))").printed(), "127.5\n");
        for refused in [
            of_the_youngest("J", 4),
            of_the_youngest("K", 4),
            run(&site, "print(sum(S[1:4, 'value']))"),
            run(&site, "print(nrow(J[J[, 'age'] < 35, ]))"),
            run(&site, "print(nrow(summarise(L[1:40, ], by='id')))"),
            run(&site, "print(nrow(merge(L, P[1:4, ], by='id')))"),
            run(&site, "print(nrow(merge(P[1:4, ], L, by='id', all.x=TRUE)))"),
            run(&site, "A = merge(L, P[1:4, ], by='id', all.x=TRUE); print(mean(A[, 'age'], na.rm=TRUE))"),
            run(&site, "print(nrow(summarise(P, by='ward', age='mean(age)')))"),
        ] {
            refused.assert_fails(3, &["`min_rows`"]);
        }
        for table in ["S", "J", "K", "K[1, 'value']"] {
            run(&site, &format!("print({table})")).assert_fails(3, &["a value for each of its rows"]);
        }
    }
}

#[test]
fn a_left_join_to_a_few_rows_goes_on_until_something_rests_on_them() {
    let script = "A = merge(P, S[1:2, ], by='id', all.x=TRUE); print(nrow(A) + ' ' + sum(A[, 'age']))";
    assert_eq!(run(&site([PERSON; 2]), script).printed(), "12 438.0\n");
}

#[test]
fn large_groups_that_share_a_person_count_as_one() {
    let scratch = Scratch::new();
    // Each month has 70 people of its own, and last the only one who costs anything.
    let row = |month: usize, at: usize| {
        if at < 70 { format!("{},{month},0\n", 100 * month + at) } else { format!("1,{month},1234\n") }
    };
    let rows: String = (1..=6).flat_map(|month| (0..=70).map(move |at| row(month, at))).collect();
    scratch.write("sites/a/visits.csv", format!("id,month,cost\n{rows}"));
    scratch.write("sites/a/site.toml", "data_sets.visits = { file = 'visits.csv', person = 'id' }");
    let script = "S = summarise(federated('visits'), by='month', cost='last(cost)'); print(mean(S[, 'cost']))";
    scratch.run(script, &["--simulate", "sites"]).assert_fails(3, &["`min_rows`"]);
}

#[test]
fn a_long_chain_of_joins_and_summaries_is_still_followed() {
    let chain = "for (i in 1:20) {
          W = merge(P, L, by='id')
          W = summarise(W[W[, 'value'] %% 10 <= i, ], by='id', n='count()')
          P = merge(P, setNames(W, list('id', 'n' + i)), by='id', all.x=TRUE)
        }";
    for settings in [["", ""], [PERSON, PERSON]] {
        let site = site(settings);
        assert_eq!(run(&site, &format!("{chain}\nprint(sum(P[, 'n3']) + sum(P[1:5, 'n20']))")).printed(), "98.0\n");
        run(&site, &format!("{chain}\nprint(sum(P[1:4, 'n20']))")).assert_fails(3, &["`min_rows`"]);
    }
}

#[test]
fn a_person_column_joins_to_a_table_with_no_rows() {
    let script = "None = L[L[, 'value'] < 0, ]
        print(nrow(merge(P, None, by='id')) + ' ' + nrow(merge(P, None, by='id', all.x=TRUE)))";
    assert_eq!(run(&site([PERSON; 2]), script).printed(), "0 12\n");
}

#[test]
fn people_who_share_a_protected_row_count_as_one_and_those_who_share_a_public_one_do_not() {
    let site = site(["", ""]);
    let beds =
        |name: &str| run(&site, &format!("W = merge(P, federated('{name}', type='frame')); print(sum(W[, 'beds']))"));
    assert_eq!(beds("public").printed(), "240.0\n");
    let public_first = "W = merge(federated('public', type='frame'), P); print(sum(W[, 'beds']))";
    assert_eq!(run(&site, public_first).printed(), "240.0\n");
    beds("wards").assert_fails(3, &["share no row", "list of codes"]);
}

#[test]
fn a_person_column_joins_and_groups_only_as_it_is() {
    let site = site([PERSON; 2]);
    let chosen = "frame(list('P1', 'P2', 'P3', 'P4', 'P5'), rows=5, cols=1)";
    for statement in [
        &format!("print(nrow(merge(P, setNames({chosen}, 'id'))))"),
        "L[1:10, 'id'] = 'P7'; print(nrow(merge(P, L, by='id')))",
        "print(nrow(merge(P, L, by.x='id', by.y='value')))",
        "print(nrow(merge(P, rbind(L[, 'id'], setNames(L[, 'value'], 'id')), by='id')))",
        "print(sum(S[, 'id'] == 'P7'))",
        "print(sum(is.na(J[, 'id'])))",
        "T = summarise(J, by='id', x='last(age, by=value)'); T[, 'x'] = T[, 'id'] == 'P7'; print(sum(T[, 'x']))",
    ] {
        run(&site, statement).assert_fails(3, &["`person`"]);
    }
    let again = "T = summarise(rbind(J, J[J[, 'age'] > 35, ]), by='id', n='count()')
        M = merge(T, K); print(sum(M[, 'n']))";
    assert_eq!(run(&site, again).printed(), "190.0\n");
}

#[test]
fn an_index_is_read_only_by_the_ops_that_it_was_checked_for() {
    let scratch = Scratch::new();
    let worker = configured(&scratch, "site", &people(1..=40), "");
    let (mut raw, mut udf, kinds) = (Raw::connect(&worker.address), Udf::default(), [KeyKind::Number]);
    let x = udf.open("x");
    let ids = udf.step(Op::Slice(Axis::Cols, 0..1), &[x]);
    let mut keyed = |op, inputs: &[u64]| udf.step(Op::Keyed(op), inputs);
    let (left, inner) = (Join { left_rows: 40, keeps_unmatched: true }, Join { left_rows: 40, keeps_unmatched: false });
    let groups = keyed(Keyed::Group(kinds.into()), &[ids]);
    let matches =
        keyed(Keyed::Match { keys: kinds.into(), join: left, relationship: Relationship::OneToOne }, &[ids, ids]);
    let pairs = keyed(Keyed::Pair { join: left, rows: 40 }, &[matches]);
    let summarise = |groups| Keyed::Summarise { summary: Summary::Sum { skips_nan: false }, groups };
    let take = Keyed::Take { side: Side::Right, gap: Gap::Nan };
    let served = [keyed(summarise(40), &[groups, ids]), keyed(take.clone(), &[pairs, ids])];
    let mut misused =
        vec![groups, matches, pairs, keyed(summarise(40), &[ids, ids]), keyed(take.clone(), &[pairs, groups])];
    let counted_otherwise = keyed(Keyed::CountPairs(inner), &[matches]);
    let by_position = udf.operand(matrix(40, 1, |row, _| row as f64));
    misused.push(udf.step(Op::Keyed(take), &[pairs, by_position]));
    misused.push(udf.step(Op::Keyed(summarise(40)), &[groups, by_position]));
    let mut total = |id| {
        let sum = udf.step(SUM, &[id]);
        Raw::connect(&worker.address).fetch(&udf, sum).map(|sum| sum.get(0, 0)).map_err(|error| error.kind)
    };
    assert_eq!(served.map(&mut total), [Ok(820.0); 2]);
    for id in misused {
        assert_eq!(total(id), Err(fedra_common::ErrorKind::Refused), "value {id}");
    }
    assert!(raw.fetch(&udf, counted_otherwise).unwrap_err().message.contains("index of keys"));
}
