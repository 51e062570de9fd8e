//! The same step of a loop is planned differently as the facts change.

use fedra_common::op::Binary;
use fedra_common::policy::Release;
use fedra_dml::{Sources, Span};
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::plan::{Planner, Strategy};
use insta::assert_snapshot;

use crate::{MEMORY, hospitals, live_batch, local, table};

const SCRIPT: &str = r#"X = federated("visits")
w = matrix(1, rows=10, cols=1)
for (i in 1:200) {
  p = X %*% w
  w = w - t(X) %*% p
}
print(sum(w))
"#;

const SMALL: [usize; 2] = [600, 400];
const LARGE: [usize; 2] = [1_200_000, 800_000];

fn span(text: &str) -> Span {
    let start = SCRIPT.find(text).unwrap() as u32;
    Span { file: 0, start, end: start + text.len() as u32 }
}

/// The script, within its loop.
struct Run {
    graph: Graph,
    planner: Planner,
    x: Tensor,
    steps: u32,
}

impl Run {
    fn new(strategy: Strategy, release: Release, rows: [usize; 2], iterations: Option<u64>) -> Self {
        let (mut graph, mut planner) = (hospitals(release), Planner::new(strategy, MEMORY));
        let x = table(&mut graph, rows, 10);
        planner.loops.enter(graph.progress(), iterations);
        Self { graph, planner, x, steps: 0 }
    }

    /// Plans one more step. Nothing runs, so the table is at the sites still.
    fn step(&mut self) -> String {
        let Self { graph, planner, x, steps } = self;
        *steps += 1;
        let w = local(graph, 10, 1, f64::from(*steps));
        graph.span = span("X %*% w");
        let p = graph.product(x, &w).unwrap();
        graph.span = span("w - t(X) %*% p");
        let gradient = graph.product(&x.t(), &p).unwrap();
        let _live = graph.zip(Binary::Subtract, vec![w, gradient]).unwrap();

        let (batch, mut sources) = (live_batch(graph), Sources::default());
        fedra_dml::load_files(&[("script.dml", SCRIPT)], &mut sources).unwrap();
        let plan = planner.plan(batch, &graph.sites).explain(&graph.sites, &sources);
        planner.loops.end_iteration();
        plan
    }

    /// The first of this many steps whose plan fetches the table.
    fn fetching_step(&mut self, steps: u32) -> Option<u32> {
        (1..=steps).find(|_| self.step().contains("LOUT fetched"))
    }
}

#[test]
fn a_small_public_table_is_fetched() {
    assert_snapshot!(Run::new(Strategy::Cost, Release::Rows, SMALL, Some(200)).step());
}

#[test]
fn a_large_public_table_stays() {
    assert_snapshot!(Run::new(Strategy::Cost, Release::Rows, LARGE, Some(200)).step());
}

#[test]
fn a_small_table_stays_where_its_sites_release_only_aggregates() {
    assert_snapshot!(Run::new(Strategy::Cost, Release::Aggregates, SMALL, Some(200)).step());
}

#[test]
fn the_baselines_ignore_costs_but_not_policy() {
    assert_eq!(Run::new(Strategy::Federated, Release::Rows, SMALL, Some(200)).fetching_step(200), None);
    assert_eq!(Run::new(Strategy::Local, Release::Aggregates, SMALL, Some(200)).fetching_step(1), None);
    assert_snapshot!(Run::new(Strategy::Local, Release::Rows, LARGE, Some(200)).step());
}

/// Fetching it takes 1.62 s, a little over 32 round trips.
const MEDIUM: [usize; 2] = [101_000, 50_000];

#[test]
fn a_table_is_fetched_at_once_or_never_where_the_steps_are_counted() {
    let fetching_step =
        |steps| Run::new(Strategy::Cost, Release::Rows, MEDIUM, Some(steps)).fetching_step(steps as u32);
    assert_eq!([1, 32, 33, 36, 1000].map(fetching_step), [None, None, None, Some(1), Some(1)]);
}

#[test]
fn a_table_is_fetched_once_the_rounds_paid_exceed_the_transfer_where_they_are_not() {
    assert_eq!(Run::new(Strategy::Cost, Release::Rows, MEDIUM, None).fetching_step(100), Some(34));
    assert_eq!(Run::new(Strategy::Cost, Release::Aggregates, MEDIUM, None).fetching_step(100), None);
}

#[test]
fn the_steps_of_a_loop_share_a_few_plans() {
    let mut run = Run::new(Strategy::Cost, Release::Aggregates, SMALL, Some(200));
    run.fetching_step(200);
    assert!(run.planner.made <= 12 && run.planner.made + run.planner.reused == 200, "{}", run.planner.made);
}

#[test]
fn a_table_that_would_crowd_the_coordinators_memory_stays() {
    let fetching_step = |memory_limit| {
        let mut run = Run::new(Strategy::Cost, Release::Rows, SMALL, Some(200));
        run.planner = Planner::new(Strategy::Cost, memory_limit);
        run.planner.loops.enter(run.graph.progress(), Some(200));
        run.fetching_step(200)
    };
    // The table takes 80 kB.
    assert_eq!([320_000, 319_999].map(fetching_step), [Some(1), None]);
}
