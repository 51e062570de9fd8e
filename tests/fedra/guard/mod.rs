//! What leaves a site: asked for by scripts, and by a peer that speaks gRPC itself.

mod direct;
mod draw;
mod graphs;
mod keyed;
mod keyed_programs;
mod naming;
mod protocol;
mod replies;
mod scripts;
mod training;
mod withheld;

use fedra_common::op::{Op, Over, Reduction};
use fedra_common::{Dense, Matrix, Shape};

use crate::support::{Ran, Scratch, Worker, assert_close};

const COLUMN_SUMS: Op = Op::Reduce(Reduction::Sum, Over::Rows);
const SUM: Op = Op::Reduce(Reduction::Sum, Over::All);

/// The people with these ids, as CSV. Every twentieth is `rare`.
fn people(ids: std::ops::RangeInclusive<usize>) -> String {
    let row =
        |id| format!("{id},{},{},{},{}\n", 20 + id * 7 % 50, 1.5 + (id % 9) as f64, 1 + id % 3, u8::from(id % 20 == 0));
    ids.map(row).fold("id,age,dose,group,rare\n".to_owned(), |text, row| text + &row)
}

fn matrix(rows: usize, cols: usize, cell: impl FnMut(usize, usize) -> f64) -> Matrix {
    Dense::from_fn(Shape::new(rows, cols), cell).unwrap().into()
}

/// A worker with one file, whose data set `x` has these lines in `site.toml`.
fn configured(scratch: &Scratch, site: &str, csv: &str, policy: &str) -> Worker {
    scratch.write(&format!("{site}/x.csv"), csv);
    let config = format!(
        "require_approval = false\nlisten = '127.0.0.1:0'\nmemory = '64 MB'\n[data_sets.x]\nfile = 'x.csv'\n{policy}\n"
    );
    let config = scratch.write(&format!("{site}/site.toml"), config);
    Worker::spawn(crate::support::fedra().env_remove("RUST_LOG").args(["worker", "--insecure", "--config"]).arg(config))
}

/// Sites `a`, `b` and so on, whose rows a script has as `X`.
struct Sites {
    scratch: Scratch,
    workers: Vec<Worker>,
    /// DML that follows the binding of `X`.
    prelude: &'static str,
}

impl Sites {
    /// Each file has a header.
    fn start(files: &[String], policy: &str, prelude: &'static str) -> Self {
        let (scratch, mut federation, mut workers) = (Scratch::new(), String::new(), Vec::new());
        for (name, csv) in ('a'..).zip(files) {
            let worker = configured(&scratch, &name.to_string(), csv, policy);
            federation += &format!("[sites.{name}]\naddress = '{}'\n", worker.address);
            workers.push(worker);
        }
        scratch.write("federation.toml", federation);
        scratch.write("pooled.csv", files.iter().map(|csv| csv.split_once('\n').unwrap().1).collect::<String>());
        Self { scratch, workers, prelude }
    }

    fn run(&self, script: &str) -> Ran {
        let script = format!("X = federated('x'); {}\n{script}", self.prelude);
        self.scratch.run(&script, &["--federation", "federation.toml", "--insecure"])
    }

    fn run_pooled(&self, script: &str) -> Ran {
        self.scratch.run(&format!("X = read('pooled.csv', format='csv'); {}\n{script}", self.prelude), &[])
    }

    /// Asserts that the sites give the pooled answer for each expression.
    #[track_caller]
    fn assert_answers(&self, expressions: &[&str]) {
        let script: String = expressions.iter().map(|expression| printing(expression)).collect();
        assert_close(self.run_pooled(&script).printed(), self.run(&script).printed(), 1e-6);
    }

    /// Asserts that a site refuses each expression, on its line and for this reason.
    #[track_caller]
    fn assert_refuses(&self, reason: &str, expressions: &[&str]) {
        for expression in expressions {
            let ran = self.run(&printing(expression));
            assert_eq!(ran.stdout, "", "{expression}");
            ran.assert_fails(3, &["site ", "script.dml:2:", reason, "help"]);
        }
    }
}

fn printing(expression: &str) -> String {
    format!("print(toString(matrix(0, rows=1, cols=1) + ({expression}), decimal=6))\n")
}
