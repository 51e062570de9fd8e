//! A data set with several rows for one person.

use fedra_common::op::Axis;
use fedra_common::protocol::udf::Source;

use super::*;

const CONFIG: &str = "[data_sets.labs]\nfile = 'labs.csv'\nperson = 'patient'\n";

/// Ann has the five rows of ward 1. Ward 2 has six people, one of whom is spelled in two ways. Ward 3 has four people and
/// two rows that name no one.
fn labs(ids: [&str; 13]) -> String {
    let mut file = String::from("patient,ward,value,test\n");
    for visit in 0..5 {
        file += &format!("{},1,{},rare\n", ids[0], 10 + visit);
    }
    for (at, id) in ids.iter().enumerate().skip(1) {
        let ward = if at < 8 { 2 } else { 3 };
        file += &format!("{id},{ward},{},usual\n", 10 * ward + at);
    }
    file + ",3,50,usual\n"
}

const NAMES: [&str; 13] = ["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "GUS", "Hal", "Ida", "Jo", "Kim", ""];
const NUMBERS: [&str; 13] = ["1", "2", "3", "4", "5", "6", "7", "007", "8", "9", "10", "11", "NA"];

fn site(config: &str, ids: [&str; 13]) -> Site {
    let site = Site::start(config);
    site.scratch.write("north/labs.csv", labs(ids));
    site
}

#[test]
fn thresholds_count_people() {
    let hidden = format!("{CONFIG}columns = ['ward', 'value', 'test']");
    for (config, ids) in [(CONFIG, NAMES), (CONFIG, NUMBERS), (&hidden, NAMES)] {
        let site = site(config, ids);
        let run = |statement: &str| {
            site.run(&format!(
                "L = federated('labs', columns=list('ward', 'value')); w = L[, 1]; v = L[, 2]\n{statement}"
            ))
        };
        assert_eq!(run("print(sum(v * (w == 2)) / sum(w == 2))").printed(), "24.0\n");
        for statement in [
            "print(sum(v * (w == 1)))",
            "print(mean(v[1:5, ]))",
            "print(sum(v * (w == 3)))",
            "print(sum(v[9:12, ]) + 0)",
            "print(sum(v[8:12, ]))",
            "print(nrow(removeEmpty(target=v, margin='rows', select=w == 1)))",
            "print(toString(table(w, 1, 3, 1)))",
            "print(toString(t(v) %*% (w == 1)))",
            "print(max(v[1:5, ]))",
            "print(median(v[1:5, ]))",
            "print(toString(unique(w)))",
            "print(sum(rbind(v[1:3, ], v[3:5, ])))",
        ] {
            run(statement).assert_fails(3, &["`min_rows`", "count as one (`person`)"]);
        }
        assert_eq!(run("print(sum(v[7:12, ]))").printed(), "147.0\n");
        assert_eq!(run("print(sum(is.nan(withheld(table(w, 1, 3, 1)))))").printed(), "3.0\n");
        let encode = "[X, M] = transformencode(target=federated('labs', columns=list('test'), type='frame'), spec='{recode: [test]}')\nprint(toString(M))";
        site.run(encode).assert_fails(3, &["`person`"]);
    }
    let by_rows = site("[data_sets.labs]\nfile = 'labs.csv'", NAMES);
    assert_eq!(by_rows.run("print(mean(federated('labs', columns=list('value'))[1:5, ]))").printed(), "12.0\n");
}

#[test]
fn one_person_in_two_data_sets_is_one_person() {
    let site = site(&format!("{CONFIG}[data_sets.more]\nfile = 'more.csv'\nperson = 'id'"), NAMES);
    site.scratch.write("north/more.csv", "id,value\nbo,1\ncy,2\ndi,3\nXia,4\nYan,5\nZoe,6\n");
    // A script's `rbind` is counted piece by piece, so only a client of the protocol can stack them at the site.
    let stacked = |rows| {
        let mut udf = Udf::default();
        let pieces = [("labs", 5..8), ("more", rows)].map(|(name, rows)| {
            let table = udf.open(name);
            udf.request.opens.last_mut().unwrap().source =
                Source::DataSet { name: name.into(), columns: vec!["value".into()] };
            udf.step(Op::Slice(Axis::Rows, rows), &[table])
        });
        let both = udf.step(Op::Bind(Axis::Rows), &pieces);
        let total = udf.step(Op::Reduce(Reduction::Sum, Over::All), &[both]);
        Raw::connect(&site.worker.address).fetch(&udf, total).map(|state| state.get(0, 0))
    };
    assert_has(&stacked(0..3).unwrap_err().message, &["`person`"]);
    assert_eq!(stacked(3..6), Ok(81.0));
}

#[test]
fn nothing_that_comes_from_the_column_leaves() {
    let site = site(&format!("{CONFIG}output = 'out'"), NUMBERS);
    let run =
        |statement: &str| site.run(&format!("L = federated('labs', columns=list('patient', 'value'))\n{statement}"));
    for statement in [
        "print(toString(colMeans(L)))",
        "print(max(L[, 1]))",
        "print(median(L[, 1]))",
        "print(sum(L[, 2] * (L[, 1] > 2)))",
        "F = federated('labs', type='frame'); print(sum(as.matrix(replace(target=F[, 1:3], pattern='7', replacement='z'))[, 3]))",
        "print(sum(t(L)[1, ]))",
        "print(sum(removeEmpty(target=L[, 2], margin='rows', select=L[, 1] != 3)))",
        "print(sum(L %*% matrix(1, 2, 1)))",
        "F = federated('labs', type='frame'); print(sum(as.matrix(F[, 1:3])[, 1]))",
    ] {
        run(statement).assert_fails(3, &["the column \"patient\"", "(`person`)"]);
    }
    assert_eq!(run("print(sum(L[, 2]))").printed(), "478.0\n");
    assert_eq!(run("F = federated('labs', type='frame'); print(sum(as.matrix(F[, 1:3])[, 3]))").printed(), "478.0\n");
    assert_has(&run("write(cbind(L[, 1], 2 * L[, 2]), 'risk.csv')").stderr, &["keeps its part in"]);
}

#[test]
fn the_check_counts_people_and_a_column_that_is_not_there_serves_nothing() {
    let site = site(CONFIG, NAMES);
    let checked = Ran::of(&mut worker(&site.scratch, &["--check", "--insecure"]));
    assert_has(checked.printed(), &["11 people, with up to 5 rows each", "2 rows name no person", "at least 5 people"]);

    site.reload(&CONFIG.replace("'patient'", "'patient_id'"));
    let ran = site.run("print(sum(federated('labs', columns=list('value'))))");
    ran.assert_fails(1, &["`person` does not fit its file"]);
    assert!(!ran.stderr.contains("patient_id"));
}
