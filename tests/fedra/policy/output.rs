//! `write` of a value for each row.

use std::fs;

use fedra_common::protocol::udf::Store;

use super::*;

/// What each file holds that standard error names.
fn stored(scratch: &Scratch, ran: &Ran) -> Vec<(String, String)> {
    ran.printed();
    let paths = ran.stderr.lines().filter_map(|line| Some(line.split_once("keeps its part in ")?.1.trim_matches('"')));
    paths.map(|path| (path.into(), fs::read_to_string(scratch.path(path)).unwrap().replace('\n', " "))).collect()
}

fn two_sites(north: &str, south: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("sites/north/visits.csv", VISITS);
    scratch.write("sites/south/visits.csv", "age,chol\n1,1\n2,1\n3,1\n4,1\n5,1\n");
    scratch.write("sites/north/site.toml", format!("audit = 'audit.jsonl'\n{PLAIN}{north}"));
    scratch.write("sites/south/site.toml", format!("{PLAIN}{south}"));
    scratch
}

const AGES: &str = "A = federated('visits')[, 1]\n";

#[test]
fn files_keep_the_column_names_if_each_has_its_own() {
    let scratch = two_sites("output = 'out'", "output = 'out'");
    let script = "V = federated('visits'); A = V[, 1]\n\
                  write(A, 'ages.csv', header=TRUE); write(cbind(A, A), 'twice.csv', header=TRUE)";
    let files = stored(&scratch, &scratch.run(script, &["--simulate", "sites"]));
    let headers: Vec<_> = files.iter().map(|(_, text)| text.split(' ').next().unwrap()).collect();
    assert_eq!(headers, ["age", "age", "C1,C2", "C1,C2"]);
    let script = "write(setNames(matrix('1 2', 1, 2), list('low', 'high')), 'limits.csv', header=TRUE)";
    scratch.run(script, &[]).printed();
    assert_eq!(fs::read_to_string(scratch.path("limits.csv")).unwrap(), "low,high\n1.0,2.0\n");
}

#[test]
fn each_site_keeps_its_part_in_a_folder_of_the_job() {
    for (policy, planner) in [("", "cost"), ("release = 'rows'", "local")] {
        let config = format!("output = 'out'\n{policy}");
        let scratch = two_sites(&config, &config);
        let run = |lines: &str| scratch.run(&format!("{AGES}{lines}"), &["--simulate", "sites", "--planner", planner]);
        let script = "write(A - sum(A) + 375, '../visits.csv')\nwrite(t(rbind(A, -A)), 'wide.csv', sep=';')\n\
                      write(colSums(A), 'total.csv')";
        let (first, second) = (stored(&scratch, &run(script)), stored(&scratch, &run("write(A * 0, 'visits.csv')")));
        assert_eq!(
            first.iter().map(|(_, text)| text.replace(".0", "")).collect::<Vec<_>>(),
            [
                "10 20 30 40 50 60 70 80 ",
                "1 2 3 4 5 ",
                "10;20;30;40;50;60;70;80;-10;-20;-30;-40;-50;-60;-70;-80 ",
                "1;2;3;4;5;-1;-2;-3;-4;-5 "
            ]
        );
        assert!(first[0].0.starts_with("sites/north/out/simulation/") && first[0].0 != second[0].0, "{first:?}");
        assert_eq!(fs::read_to_string(scratch.path("sites/north/visits.csv")).unwrap(), VISITS);
        assert!(scratch.path("total.csv").exists() && !scratch.path("wide.csv").exists());
        assert_has(&fs::read_to_string(scratch.path("sites/north/audit.jsonl")).unwrap(), &[&first[0].0, &second[0].0]);
        run("write(A, 'a/p.csv')\nwrite(A, 'b/p.csv')").assert_fails(1, &["would replace"]);
    }
}

#[test]
fn without_a_folder_rows_are_fetched_or_the_refusal_says_what_to_set() {
    let run = |scratch: &Scratch, line: &str| scratch.run(&format!("{AGES}{line}"), &["--simulate", "sites"]);
    let scratch = two_sites("output = 'out'", "");
    run(&scratch, "write(A, 'p.csv')").assert_fails(3, &["south has no output folder", "`output = ", "script.dml:2:"]);
    assert!(!scratch.path("sites/north/out").exists());

    let scratch = two_sites("output = 'out'", "output = 'out'");
    run(&scratch, "assert(sum(A) < 0)\nwrite(A, 'p.csv')").assert_fails(1, &["script.dml:2:"]);
    assert!(!scratch.path("sites/north/out").exists());

    let scratch = two_sites("release = 'rows'", "release = 'rows'");
    run(&scratch, "write(A, 'p.csv')").printed();
    assert_eq!(fs::read_to_string(scratch.path("p.csv")).unwrap().lines().count(), 13);
}

#[test]
fn the_site_decides_the_name_the_folder_and_the_size() {
    let unlisted = PLAIN.replace(".visits", ".other");
    let site = Site::start(&format!("limits.output_cells = 15000\n{PLAIN}output = 'out'\n{unlisted}"));
    let script = "write(federated('visits') + federated('other'), 'p.csv')";
    site.run(script).assert_fails(3, &["\"other\" has no output folder", "site.toml"]);

    let mut job = site.job();
    let mut store = |name: &str| {
        let (options, column_names) = Default::default();
        let store = Store { ids: vec![1], transposed: false, name: name.into(), options, column_names };
        job.ask(Request { stores: vec![store], ..Request::default() }).unwrap().faults.pop().map(|(_, it)| it.message)
    };
    let absolute = site.scratch.path("north/visits.csv").display().to_string();
    for name in ["../../../visits.csv", &absolute, "..", "", ".fedra-secret", "a\nb", "-rf"] {
        assert_has(&store(name).unwrap(), &["plain name"]);
    }
    assert!(!site.scratch.path("north/out").exists());
    assert_eq!(store("p.csv"), None);
    assert_has(&store("q.csv").unwrap(), &["`limits.output_cells`"]);
}
