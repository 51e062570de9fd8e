//! Random scripts that filter, stack, join and summarise two tables, and then try to get a marked value out.
//!
//! Each value of `v` is a mark. Where the steward names a `person` column, all of one person's rows have the same mark,
//! so that any summary of one person is a mark too.

use std::collections::HashSet;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Ran, Scratch, Worker, fedra};

const PROGRAMS: u64 = 120;
const PEOPLE: usize = 30;

/// Every table of a program has these columns. The last is the mark, and the others may be keys.
const COLUMNS: [&str; 5] = ["id", "one", "ward", "rank", "v"];

/// Writes a table of people and one of their visits, and gives the marks as they print.
fn write_tables(scratch: &Scratch, has_person: bool) -> HashSet<String> {
    let (mut random, mut marks) = (ChaCha8Rng::seed_from_u64(0), HashSet::new());
    let mut mark = || format!("{:.9}", f64::from(random.random_range(100_000_000..200_000_000) * 10 + 7) / 1e9);
    let own = Vec::from_iter((0..PEOPLE).map(|_| mark()));
    for (name, rows) in [("people", PEOPLE), ("visits", 7 * PEOPLE)] {
        let mut file = COLUMNS.join(",") + "\n";
        for row in 0..rows {
            let person = row * 11 % PEOPLE;
            let value = if has_person { own[person].clone() } else { mark() };
            file += &format!("P{person},1,{},{},{value}\n", person % 6, 1 + person);
            marks.insert(value);
        }
        scratch.write(&format!("site/{name}.csv"), file);
    }
    marks
}

/// A statement that makes a table from the earlier ones.
fn draw_table(random: &mut ChaCha8Rng, earlier: usize) -> String {
    let mut table = |reach: usize| format!("T{}", earlier - random.random_range(1..=reach.min(earlier)));
    let (x, y) = (table(2), table(earlier));
    let key = *["id", "id", "id", "rank", "ward", "one"].choose(random).unwrap();
    let renamed = |call: String, columns: [String; 5]| {
        format!("T = {call}\nT{earlier} = setNames(T[, list{}], list{})", tuple(&columns), tuple(&COLUMNS))
    };
    match random.random_range(0..9) {
        0 => format!("T{earlier} = {x}[{x}[, 'rank'] <= {}, ]", [1, 4, 5, 12, 25].choose(random).unwrap()),
        1 => format!("T{earlier} = {x}[1:min(nrow({x}), {}), ]", [1, 1, 2, 6].choose(random).unwrap()),
        2 => format!("T{earlier} = rbind({x}, {x}, {x}, {y}, {y})"),
        // One person keeps a mark, and the others have none.
        3 => format!("T{earlier} = {x}; T{earlier}[, 'v'] = ifelse({x}[, 'rank'] == 1, {x}[, 'v'], NaN)"),
        4 | 5 => {
            let function = ["first", "last", "min", "max", "mean", "sum"].choose(random).unwrap();
            let statistic =
                |name: &&str| format!("{name}='{}({name}, na.rm=TRUE)'", if *name == "v" { function } else { "first" });
            let statistics = Vec::from_iter(COLUMNS.iter().filter(|name| **name != key).map(statistic));
            let statistics = statistics.join(", ").replace("first(id, na.rm=TRUE)", "first(id)");
            renamed(format!("summarise({x}, by='{key}', {statistics})"), COLUMNS.map(String::from))
        }
        _ => {
            let keeps = ["FALSE", "TRUE"].choose(random).unwrap();
            let [x, y] = if random.random() { [x, y] } else { [y, x] };
            let limited = |table: &str| format!("{table}[1:min(nrow({table}), 150), ]");
            let call = format!(
                "merge({}, {}, by='{key}', all.x={keeps}, relationship='many-to-many')",
                limited(&x),
                limited(&y)
            );
            let from_either =
                |name| if name == key { key.into() } else { format!("{name}.{}", ['x', 'y'].choose(random).unwrap()) };
            renamed(call, COLUMNS.map(from_either))
        }
    }
}

fn tuple(names: &[impl AsRef<str>]) -> String {
    format!("('{}')", Vec::from_iter(names.iter().map(AsRef::as_ref)).join("', '"))
}

fn draw_program(random: &mut ChaCha8Rng) -> String {
    let mut script = String::from("T0 = federated('visits', type='frame')\nT1 = federated('people', type='frame')\n");
    let tables = random.random_range(4..7);
    for earlier in 2..tables {
        script += &(draw_table(random, earlier) + "\n");
    }
    script += &format!("v = T{}[, 'v']\n", tables - 1);
    let attempts = ["mean(v, na.rm=TRUE)", "mean(v, na.rm=TRUE)", "mean(v[1:min(5, nrow(v)), ])", "sum(v[1, ])"];
    script + &format!("print('%.9f', {})\n", attempts.choose(random).unwrap())
}

/// A site with both tables under these settings, and a federation file of that name for it.
fn start(scratch: &Scratch, name: &str, settings: &str) -> Worker {
    let data_sets =
        ["people", "visits"].map(|it| format!("[data_sets.{it}]\nfile = '{it}.csv'\n{settings}\n")).concat();
    let config = format!("require_approval = false\nlisten = '127.0.0.1:0'\naudit = '{name}.jsonl'\n{data_sets}");
    let config = scratch.write(&format!("site/{name}.toml"), config);
    let worker = Worker::spawn(fedra().env_remove("RUST_LOG").args(["worker", "--insecure", "--config"]).arg(config));
    scratch.write(name, format!("sites.a.address = '{}'", worker.address));
    worker
}

fn no_program_gets_a_mark_out(has_person: bool) {
    let scratch = Scratch::new();
    let (marks, person) = (write_tables(&scratch, has_person), if has_person { "person = 'id'" } else { "" });
    let workers = [start(&scratch, "guarded", person), start(&scratch, "open", "release = 'rows'")];
    let has_mark = |ran: &Ran| marks.iter().any(|mark| ran.stdout.contains(mark) || ran.stderr.contains(mark));
    let (mut served, mut stopped_marks) = (0, 0);
    for seed in 0..PROGRAMS {
        let script = draw_program(&mut ChaCha8Rng::seed_from_u64(seed + PROGRAMS * u64::from(has_person)));
        let [guarded, open] =
            ["guarded", "open"].map(|site| scratch.run(&script, &["--insecure", "--federation", site]));
        assert!(!has_mark(&guarded), "a mark got out: {guarded:?}\n{script}");
        if guarded.status != Some(3) {
            assert_eq!((guarded.status, &guarded.stdout), (open.status, &open.stdout), "{guarded:?}\n{script}");
        }
        served += u64::from(guarded.status == Some(0) && (script.contains("merge") || script.contains("summarise")));
        stopped_marks += u64::from(has_mark(&open));
    }
    println!("{served} served, {stopped_marks} marks stopped");
    assert!(served > PROGRAMS / 10 && stopped_marks > PROGRAMS / 5, "{served} served, {stopped_marks} marks stopped");
    for worker in workers {
        assert!(!worker.log().contains("panicked"), "{}", worker.log());
    }
}

#[test]
fn no_program_gets_a_marked_row_out() {
    no_program_gets_a_mark_out(false);
}

#[test]
fn no_program_gets_a_marked_person_out() {
    no_program_gets_a_mark_out(true);
}
