//! Sites whose data does not fit their memory.

mod spool;

use crate::support::site::{Site, run_at};
use crate::support::study::{patients, script, visits};
use crate::support::{Postgres, Ran, Scratch};

const TABLES: &str =
    "[data_sets.patients]\nmodel_updates = true\nfile = 'patients.csv'\n[data_sets.visits]\nfile = 'visits.csv'\n";

/// A folder with this many patients, and three visits for every two.
fn tables(first_id: usize, rows: usize) -> Scratch {
    let folder = Scratch::new();
    folder.write("patients.csv", patients(first_id, rows));
    folder.write("visits.csv", visits(first_id, rows, rows * 3 / 2));
    folder
}

fn in_memory(first_id: usize, rows: usize, settings: &str) -> Site {
    Site::start(tables(first_id, rows), settings, |_| ())
}

/// A site that streams everything, with a budget that makes its batches small.
fn streaming(first_id: usize, rows: usize, settings: &str) -> Site {
    Site::start(tables(first_id, rows), settings, |worker| {
        worker.env("FEDRA_STREAM", "always").args(["--memory", "24MB"]);
    })
}

const STUDIES: [&str; 7] = ["logistic", "aggregates", "moves", "frames", "joins", "survival", "training"];

#[test]
fn studies_print_the_same_bits_from_disk() {
    let with_people = TABLES.replace(".csv'", ".csv'\nperson = 'id'");
    let memory = [in_memory(1, 9_473, TABLES), in_memory(20_001, 1_300, &with_people)];
    let disk = [streaming(1, 9_473, TABLES), streaming(20_001, 1_300, &with_people)];
    for study in STUDIES {
        let [expected, found] = [&memory, &disk].map(|sites| run_at(&sites.each_ref(), &script(study), &[]));
        assert_eq!(found.printed(), expected.printed(), "{study}");
    }
    for (disk, memory) in disk.iter().zip(&memory) {
        assert!(disk.worker.log().contains("streamed=true") && !memory.worker.log().contains("streamed=true"));
    }
}

#[test]
fn a_spool_serves_the_jobs_after_the_one_that_wrote_it() {
    let site = streaming(1, 1_000, &format!("{TABLES}[data_sets.again]\nfile = 'patients.csv'"));
    let script = "P = federated('patients', type='frame'); print(toString(table(P[, 'sex'], P[, 'ward'])))
        print(sum(P[, 'age'] * federated('again', columns=list('dose'))))";
    let [first, second] = [(); 2].map(|()| site.run(script));
    assert!(first.printed().contains("female"));
    assert_eq!(second.printed(), first.printed());
}

/// The lists of all batches together would take 39 MB.
#[test]
fn distinct_values_take_memory_for_the_result_alone() {
    let folder = Scratch::new();
    folder.write(
        "codes.csv",
        String::from("code\n") + &String::from_iter((0..40_000).map(|code| format!("{code}\n"))).repeat(5),
    );
    let site = Site::start(folder, "[data_sets.codes]\nfile = 'codes.csv'", |worker| {
        worker.env("FEDRA_STREAM", "always").args(["--memory", "32MB"]);
    });
    let script =
        "W = federated('codes') %*% matrix(1, 1, 80); print(countDistinct((W + 500 * t(seq(1, 80))) %% 40000))";
    assert_eq!(site.run(script).printed().trim(), "40000");
}

/// The numbers alone take 14 MB, and the frame several times as much.
#[test]
fn a_site_streams_unasked_and_keeps_to_its_budget() {
    let large = in_memory(1, 150_000, TABLES);
    let small = Site::start(tables(1, 150_000), TABLES, |worker| {
        worker.args(["--memory", "6MB"]);
    });
    let idle = small.peak_megabytes();
    for study in STUDIES.into_iter().filter(|&study| study != "joins") {
        let [expected, found] = [&large, &small].map(|site| run_at(&[site], &script(study), &["--compress=off"]));
        assert_eq!(found.printed(), expected.printed(), "{study}");
    }
    let peaks = [&small, &large].map(Site::peak_megabytes);
    assert!(peaks[0] < idle + 75 && peaks[1] > idle + 100, "{peaks:?} MB, of which {idle} MB are needed anyway");
}

/// A hash table of the keys alone would take more than the budget.
#[test]
fn keys_that_are_too_many_for_memory_are_sorted_on_disk() {
    let settings = TABLES.replace(".csv'", ".csv'\nperson = 'id'");
    let small = Site::start(tables(1, 150_000), &settings, |worker| {
        worker.args(["--memory", "16MB"]);
    });
    assert_eq!(small.run(&script("joins")).printed(), in_memory(1, 150_000, &settings).run(&script("joins")).printed());
}

/// Each column's dictionary and page take about 0.7 MB, and the texts 24 MB in all.
#[test]
fn parquet_streams_however_many_its_columns_and_however_long_its_texts() {
    let folder = Scratch::new();
    let notes = (0..30_000).map(|row| format!("{row},{}{row}\n", "word ".repeat(160)));
    folder.write("notes.csv", String::from("id,note\n") + &String::from_iter(notes));
    let export = "write(rand(rows=30000, cols=100, seed=1), 'wide.parquet', format='parquet')
        write(read('notes.csv', data_type='frame', format='csv', header=TRUE), 'notes.parquet', format='parquet')";
    Ran::of(&mut folder.command(export)).printed();
    let data_sets =
        ["wide", "notes"].map(|it| format!("[data_sets.{it}]\nfile = {:?}\n", folder.path(&format!("{it}.parquet"))));
    let [large, small] = ["1GB", "16MB"].map(|memory| {
        Site::start(Scratch::new(), &data_sets.concat(), |worker| {
            worker.args(["--memory", memory]);
        })
    });
    let script = "W = federated('wide'); print(sum((W %*% seq(1, 100)) ^ 2))
        N = federated('notes', type='frame'); print(sum(N[N[, 'note'] != 'none', 'id']))";
    assert_eq!(small.run(script).printed(), large.run(script).printed());
    assert!(!small.worker.log().contains("cannot be read"), "{}", small.worker.log());
}

#[test]
fn a_query_streams_too() {
    let Some(server) = Postgres::shared() else { return };
    let query = "SELECT id, sqrt(id) AS a, sin(id) AS b, 'note ' || id AS note FROM generate_series(1, 150000) AS id";
    let script = "P = federated('t', type='frame'); print(sum(P[P[, 'note'] != 'note 7' | P[, 'b'] > 0, 'a']))";
    let [large, small] = ["1GB", "6MB"].map(|memory| {
        Site::start(Scratch::new(), &server.table("t", query, "'id'"), |worker| {
            worker.args(["--memory", memory]);
        })
    });
    assert_eq!(small.run(script).printed(), large.run(script).printed());
}

#[test]
fn results_spill_although_their_table_fits() {
    let wide = "X = federated('patients', columns=list('age', 'dose'))
        W = exp(X %*% matrix(0.01, 2, 60)); print(sum(W)); W = W[X[, 1] > 30, ]; print(sum(W)); print(sum(cumsum(W)))";
    let small = Site::start(tables(1, 40_000), TABLES, |worker| {
        worker.args(["--memory", "12MB"]);
    });
    assert_eq!(small.run(wide).printed(), in_memory(1, 40_000, TABLES).run(wide).printed());
    assert!(!small.worker.log().contains("streamed=true"));
}

#[test]
fn the_same_results_are_refused_withheld_and_flagged() {
    let open = "P = federated('patients', columns=list('age', 'rare', 'ward', 'weight'))\n";
    // The last block has one row, which must not pass for a single weight that stands for all.
    let sites = [in_memory(1, 2_049, TABLES), streaming(1, 2_049, TABLES)];
    for (statement, status) in [
        ("print(sum(P[, 'rare']))", 3),
        ("print(toString(t(P) %*% P))", 3),
        ("print(toString(P[P[, 'rare'] == 1, ]))", 3),
        ("print(sum(cumsum(P[, 'rare'])))", 3),
        ("print(toString(unique(P[, 'rare'])))", 3),
        ("print(toString(table(P[, 'ward'], 1, P[, 'rare'], 6, 1)))", 3),
        ("print(toString(P[1:20, ]))", 3),
        ("print(toString(withheld(table(P[, 'ward'], P[, 'rare'] + 1, 6, 2))))", 0),
        ("print(median(P[, 'age']) + sum(P[, 'age'] * (1 - P[, 'rare'])) + sum(P[, 'age']) + max(P[, 'age']))", 0),
    ] {
        let [expected, found] = sites.each_ref().map(|site| site.run(&format!("{open}{statement}")));
        assert_eq!(expected.status, Some(status), "{statement}: {expected:?}");
        assert_eq!((found.status, found.stdout, found.stderr), (expected.status, expected.stdout, expected.stderr));
    }
    assert!(sites[0].flags().len() >= 3);
    assert_eq!(sites[1].flags(), sites[0].flags());
}

#[test]
fn the_plan_prices_a_pass_from_disk() {
    let sum = "print(sum(federated('patients', columns=list('age', 'dose'))))";
    let plan = |site: Site| run_at(&[&site], sum, &["--explain"]).stderr;
    let (memory, disk) = (plan(in_memory(1, 50_000, TABLES)), plan(streaming(1, 50_000, TABLES)));
    assert!(disk.contains("north streams it from disk") && !memory.contains("disk"), "{disk}{memory}");
    let row = disk.lines().find(|line| line.contains("round 1, from disk at north")).expect(&disk);
    // 800 kB take 800 µs at the assumed speed of a disk, and a sum of them in memory about 50.
    assert!((850..860).any(|time| row.contains(&format!(" {time} µs "))), "{row}");
}

#[test]
fn the_check_at_the_start_streams() {
    let settings = format!("{TABLES}[data_sets.patients.categories]\nsex = ['female', 'other']");
    let folder = tables(1, 60_000);
    Site::configure(&folder, &format!("spool.quota = '0 B'\n{settings}"));
    let [large, small] = ["1GB", "4MB"].map(|it| Ran::of(Site::command(&folder).args(["--check", "--memory", it])));
    assert_eq!(small.printed(), large.printed());
    for finding in ["patients: 60000 rows, 12 columns", "holds text: sex, note", "hold: \"other\"", "hold: \"male\""] {
        assert!(small.stdout.contains(finding), "{finding}: {}", small.stdout);
    }
}

#[test]
fn what_cannot_stream_says_so_by_name() {
    let folder = tables(1, 100_000);
    folder.write("clicks.libsvm", "1 1:1 2:1 3:1 4:1 5:1 6:1\n".repeat(100_000));
    let site = Site::start(folder, &format!("{TABLES}[data_sets.clicks]\nfile = 'clicks.libsvm'"), |worker| {
        worker.args(["--memory", "4MB"]);
    });
    site.run("print(sum(federated('clicks')))").assert_fails(3, &["a source of this kind cannot stream", "Parquet"]);
    let distinct =
        "print(countDistinct(federated('patients', columns=list('age', 'dose', 'weight', 'id', 'days', 'chol'))))";
    site.run(distinct).assert_fails(3, &["`distinct values` cannot stream these rows", "not enough memory"]);
    site.run("print(mean(federated('patients', columns=list('age'))) > 50)").printed();
}
