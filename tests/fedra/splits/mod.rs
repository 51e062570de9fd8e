//! Every op gives the pooled answer, whatever the shapes, densities and splits.
//!
//! A table of cases is a function from the [operands](Operands) to pairs of DML and its naive result, so a new op is
//! one more line in one of them. `FEDRA_SEEDS=100..200` tries other seeds.

mod arrange;
mod cells;
mod cellwise;
mod distinct;
mod extremes;
mod narrow;
mod numeric;
mod operands;
mod placement;
mod products;
mod programs;
mod statistics;
mod unbounded;

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::cells::Cells;
use self::operands::{Filling, Operands};
use self::placement::{Placement, Sites, Split, draw_split};

/// An expression, perhaps after statements that each end in `;`, and its value.
type Case = (String, Cells);

/// `cases!["X + 1" => x.map(|x| x + 1.0), ...]`
macro_rules! cases {
    ($($dml:expr => $wanted:expr,)*) => { vec![$((String::from($dml), $wanted)),*] };
}
use cases;

/// The rows at each site in the first trials. Sites work in blocks of 256 rows.
const FIRST_SPLITS: [&[usize]; 6] = [&[1, 7, 92], &[12, 0, 18], &[40], &[1], &[257, 1, 530], &[2, 2, 2]];

/// Prints a value on one line, with all its digits.
const SHOW: &str = r#"show = function(Unknown value) {
  M = as.matrix(value)
  print(nrow(M) + " " + ncol(M) + " " + toString(M, rows=1e9, cols=1e9, decimal=20, linesep=" "))
}
"#;

fn seeds() -> Range<u64> {
    let parse = |text: String| text.split_once("..").map(|(from, to)| from.parse().unwrap()..to.parse().unwrap());
    std::env::var("FEDRA_SEEDS").ok().and_then(parse).unwrap_or(0..14)
}

struct Trial {
    operands: Operands,
    placements: Vec<Placement>,
    /// Statements that replace `X`, so that ops also meet the ranges that other ops leave.
    preamble: String,
    /// The operands after those.
    rearranged: Operands,
}

impl Trial {
    fn draw(seed: u64) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let listed = FIRST_SPLITS.get(seed as usize).map(|rows| rows.iter().copied().enumerate().collect::<Split>());
        let most = [3, 12, 40, 40, 40, 600][rng.random_range(0..6)];
        let n = listed.as_ref().map_or(rng.random_range(1..=most), |split| split.iter().map(|(_, rows)| rows).sum());
        let m = rng.random_range(1..=if n > 100 { 5 } else { 18 });
        let filling = Filling {
            density: [1.0, 0.1, 0.6, 1.0, 0.04, 0.0, 0.25][seed as usize % 7],
            non_finite: if seed % 3 == 2 { (2.0 / n as f64).min(0.1) } else { 0.0 },
        };
        let operands = Operands::draw(rng, n, m, filling);

        // In the usual study all operands with a row for each person are split alike. Later trials mix everything.
        let is_usual = listed.is_some() || seed.is_multiple_of(4);
        let common = match listed {
            None if seed.is_multiple_of(8) => None,
            _ => Some(listed.unwrap_or_else(|| draw_split(rng, n))),
        };
        let columns = draw_split(rng, m);
        let placements = operands.matrices().map(|(name, cells)| match (name, &common) {
            _ if !is_usual || name == "S" => Placement::draw(rng, cells.rows, cells.cols),
            ("r" | "B", _) => Placement::Local,
            ("w", _) if seed % 2 == 1 => Placement::Local,
            (_, Some(split)) => Placement::Rows(split.clone()),
            ("X" | "Y" | "Z", None) => Placement::Cols(columns.clone()),
            (_, None) => Placement::Rows(vec![(0, n)]),
        });

        let (mut preamble, mut rearranged) = (String::new(), operands.clone());
        for _ in 0..if is_usual { 0 } else { rng.random_range(0..3) } {
            let mut moves = arrange::moves(&rearranged);
            moves.retain(|(_, result)| (result.rows, result.cols) == (n, m));
            let (dml, result) = moves.swap_remove(rng.random_range(0..moves.len()));
            preamble += &around_result(&dml, |result| format!("X = {result}"));
            rearranged.x = result;
        }
        Self { operands, placements: placements.into(), preamble, rearranged }
    }

    fn opening(&self, sites: &mut Sites) -> String {
        let matrices = self.operands.matrices().into_iter().zip(&self.placements);
        let bindings = matrices.map(|((name, cells), place)| format!("{name} = {}\n", sites.place(cells, place)));
        SHOW.to_owned() + &bindings.collect::<String>() + &self.operands.scalars() + &self.preamble
    }
}

fn around_result(dml: &str, wrap: impl Fn(&str) -> String) -> String {
    let (statements, result) = dml.split_at(dml.rfind(';').map_or(0, |at| at + 1));
    format!("{statements}{}\n", wrap(result))
}

/// What each of the expressions prints, or its error.
fn evaluate(sites: &Sites, opening: &str, expressions: &[&str], planner: &str) -> Vec<Result<String, String>> {
    let mut results = Vec::new();
    while results.len() < expressions.len() {
        let body =
            expressions[results.len()..].iter().map(|dml| around_result(dml, |result| format!("show({result})")));
        let script = opening.to_owned() + &body.collect::<String>();
        let ran = sites.scratch.run(&script, &["--insecure", "--planner", planner]);
        results.extend(ran.stdout.lines().map(|line| Ok(line.to_owned())));
        if ran.status != Some(0) || results.len() < expressions.len() {
            let report = ran.stderr.lines().skip_while(|line| !line.contains("error") && !line.contains("panicked"));
            results.push(Err(report.take(4).collect::<Vec<_>>().join("\n")));
            assert!(results.iter().flat_map(|result| result.as_ref().err()).count() < 10, "{}", ran.stderr);
        }
    }
    results
}

fn parse(line: &str) -> Cells {
    let numbers: Vec<f64> = line.split_whitespace().map(|word| word.parse().unwrap()).collect();
    Cells { rows: numbers[0] as usize, cols: numbers[1] as usize, values: numbers[2..].to_vec() }
}

/// Each case must give its value at the sites, and the same bits under another plan.
fn check(table: impl Fn(&Operands) -> Vec<Case>) {
    let (mut sites, mut failures) = (Sites::start(), Vec::new());
    for seed in seeds() {
        let trial = Trial::draw(seed);
        let (opening, cases) = (trial.opening(&mut sites), table(&trial.rearranged));
        let expressions: Vec<&str> = cases.iter().map(|(dml, _)| dml.as_str()).collect();
        let planners = ["federated", if seed % 3 == 1 { "local" } else { "cost" }];
        let [first, second] = planners.map(|planner| evaluate(&sites, &opening, &expressions, planner));

        let problems = cases.iter().zip(first.into_iter().zip(second)).filter_map(|((dml, wanted), results)| {
            let problem = match results {
                (Err(error), _) | (_, Err(error)) => Some(error),
                (Ok(first), Ok(second)) => (wanted.difference(&parse(&first)))
                    .or_else(|| (first != second).then(|| format!("the {} planner gives other bits", planners[1]))),
            };
            Some(format!("  {dml}: {}\n", problem?))
        });
        let problems: String = problems.collect();
        if !problems.is_empty() {
            let places: Vec<_> =
                trial.operands.matrices().map(|(name, _)| name).into_iter().zip(&trial.placements).collect();
            failures.push(format!("seed {seed}: {}{places:?}\n{}{problems}", trial.operands.scalars(), trial.preamble));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn cellwise() {
    check(cellwise::cases);
}

#[test]
fn reductions_and_moments() {
    check(|operands| [statistics::reductions(operands), statistics::moments(operands)].concat());
}

#[test]
fn quantiles_and_groups() {
    check(|operands| [statistics::quantiles(operands), statistics::groups(operands)].concat());
}

#[test]
fn categories() {
    check(distinct::categories);
}

#[test]
fn products() {
    check(products::cases);
}

#[test]
fn distributions_decompositions_and_images() {
    check(numeric::cases);
}

#[test]
fn rearranging() {
    check(|operands| [arrange::moves(operands), arrange::running(operands)].concat());
}

/// No naive reference can draw the same numbers, so the same script on pooled operands stands in.
#[test]
fn seeded_random_numbers_do_not_depend_on_the_split() {
    let expressions = [
        "X + rand(rows=n, cols=m, min=-1, max=3, seed=1)",
        "X + rand(rows=n, cols=m, pdf=\"normal\", seed=2)",
        "X + rand(rows=n, cols=m, pdf=\"poisson\", lambda=3, sparsity=0.3, seed=3)",
        "t(X) + rand(rows=m, cols=n, seed=4)",
        "X * (rand(rows=n, cols=1, seed=5) < 0.5) + rand(rows=1, cols=m, seed=6)",
        "cbind(X, sample(n, n, 7), sample(3, n, TRUE, 8))",
    ];
    let mut sites = Sites::start();
    for seed in seeds() {
        let split = Trial::draw(seed);
        let pooled = Trial { placements: vec![Placement::Local; split.placements.len()], ..Trial::draw(seed) };
        let [split, pooled] = [split, pooled].map(|trial| {
            let opening = trial.opening(&mut sites);
            evaluate(&sites, &opening, &expressions, "federated")
        });
        for (dml, (split, pooled)) in expressions.iter().zip(split.into_iter().zip(pooled)) {
            assert!(split.unwrap() == pooled.unwrap(), "seed {seed}: {dml}");
        }
    }
}
