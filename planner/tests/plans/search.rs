//! The search against trying every choice of locations.

use fedra_common::op::{Axis, Binary, CoordinatorOp, Over, Reduction, Unary};
use fedra_common::policy::Release;
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::placement::Location;
use fedra_planner::plan::problem::{Item, Problem};
use fedra_planner::plan::{Planner, Strategy, search};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{MEMORY, hospitals, live_batch, local, table};

const MAX_NODES: usize = 12;
const GRAPHS: u64 = 1000;

fn price(problem: &Problem, locations: &[Location]) -> Option<f64> {
    problem.evaluate(locations, &mut Vec::new()).map(|cost| problem.total(cost))
}

/// The cheapest plan that starts with these locations.
fn exhaustive(problem: &Problem, locations: &mut Vec<Location>) -> Option<f64> {
    let Some(item) = problem.items.get(locations.len()) else { return price(problem, locations) };
    let totals = Location::BOTH.into_iter().filter(|&at| item.run(at).is_some()).filter_map(|at| {
        locations.push(at);
        let total = exhaustive(problem, locations);
        locations.pop();
        total
    });
    totals.reduce(f64::min)
}

fn check(kind: &str, problem_from: impl Fn(&mut ChaCha8Rng) -> Problem) {
    let (mut equal, mut close, mut beats_both) = (0, 0, 0);
    for seed in 0..GRAPHS {
        let problem = problem_from(&mut ChaCha8Rng::seed_from_u64(seed));
        assert!(problem.items.len() <= MAX_NODES);
        let (locations, total) = search::cheapest(&problem).unwrap();
        assert_eq!(price(&problem, &locations), Some(total), "seed {seed}");
        let baseline = Location::BOTH.map(|at| price(&problem, &problem.always(at)).unwrap());
        assert!(baseline.iter().all(|&baseline| total <= baseline), "seed {seed}");

        let best = exhaustive(&problem, &mut Vec::new()).unwrap();
        equal += u64::from(total <= best * (1.0 + 1e-9));
        close += u64::from(total <= best * 1.05);
        beats_both += u64::from(baseline.iter().all(|&baseline| best * 1.05 < baseline));
    }
    println!("of {GRAPHS} {kind}: {equal} optimal, {close} within 5%; in {beats_both} both baselines are not");
    assert!(100 * equal >= 95 * GRAPHS && 100 * close >= 99 * GRAPHS);
    assert!(100 * beats_both > GRAPHS, "a baseline alone would pass this test");
}

/// Between a tenth of a millisecond and a second.
fn seconds(random: &mut ChaCha8Rng) -> f64 {
    10f64.powf(random.random_range(-4.0..0.0))
}

/// Costs that have nothing to do with each other, which is harder than any script.
fn arbitrary(random: &mut ChaCha8Rng) -> Problem {
    let mut items: Vec<Item> = Vec::new();
    for node in 0..random.random_range(6..=MAX_NODES) {
        let mut item = Item { fetch: Some(seconds(random)), send: seconds(random), ..Item::default() };
        if node == 0 || random.random_bool(0.15) {
            let is_here = node > 0 && random.random_bool(0.4);
            *(if is_here { &mut item.run_here } else { &mut item.run_at_sites }) = Some(0.0);
            if !is_here && random.random_bool(0.15) {
                item.fetch = None;
            }
            item.is_one_time = random.random_bool(0.3);
        } else {
            item.inputs = (0..random.random_range(1..=3)).map(|_| random.random_range(0..node)).collect();
            item.inputs.sort_unstable();
            item.inputs.dedup();
            let is_restricted = item.inputs.iter().any(|&input| items[input].fetch.is_none());
            item.run_at_sites = (is_restricted || random.random_bool(0.85)).then(|| seconds(random));
            item.run_here = (!is_restricted).then(|| seconds(random));
            item.merges = item.run_at_sites.is_some() && random.random_bool(0.35);
            if is_restricted && !item.merges {
                item.fetch = None;
            }
        }
        items.push(item);
    }
    Problem { items, latency: seconds(random) }
}

/// An op on earlier values, if their shapes fit.
fn random_op(graph: &mut Graph, values: &[Tensor], random: &mut ChaCha8Rng) -> Option<Tensor> {
    let [a, b] = [(); 2].map(|()| values[random.random_range(0..values.len())].clone());
    let result = match random.random_range(0..8) {
        0 => graph.map(Unary::Exp, &a),
        1 | 2 => graph.zip(Binary::Subtract, vec![a, b]),
        3 => graph.reduce(Reduction::Sum, Over::Rows, &[a]),
        4 => graph.reduce(Reduction::Max, Over::Cols, &[a]),
        5 => graph.product(&a.t(), &b),
        6 => graph.slice(&a, Axis::Cols, 0..1),
        _ => graph.apply_at_coordinator(CoordinatorOp::Order { decreasing: false }, &[a]),
    };
    result.ok()
}

/// Real ops, with the cost model's prices for random tables and links.
fn traced(random: &mut ChaCha8Rng) -> Problem {
    let mut graph = hospitals(if random.random_bool(0.1) { Release::Aggregates } else { Release::Rows });
    for site in &mut graph.sites[1..] {
        (site.latency, site.bandwidth) = (seconds(random) / 10.0, 1e5 / seconds(random));
    }
    let (rows, cols) = ([(); 2].map(|()| 10 + (2e4 * seconds(random)) as usize), random.random_range(1..100));
    let mut values = vec![table(&mut graph, rows, cols), local(&mut graph, 1, cols, 1.0)];
    let mut problem = Problem::default();
    for _ in 0..40 {
        values.extend(random_op(&mut graph, &values, random));
        let batch = live_batch(&mut graph);
        if batch.len() > MAX_NODES {
            break;
        }
        problem = Planner::new(Strategy::Federated, MEMORY).plan(batch, &graph.sites).problem;
    }
    problem
}

#[test]
fn plans_for_arbitrary_costs_match_exhaustive_search() {
    check("graphs with arbitrary costs", arbitrary);
}

#[test]
fn plans_for_traced_ops_match_exhaustive_search() {
    check("traced graphs", traced);
}

fn data(fetch: Option<f64>) -> Item {
    Item { run_at_sites: Some(0.0), fetch, ..Item::default() }
}

fn op(input: usize, run_at_sites: Option<f64>, run_here: Option<f64>) -> Item {
    Item { inputs: vec![input], run_at_sites, run_here, fetch: Some(16.0), ..Item::default() }
}

#[test]
fn a_node_wanted_in_both_places_is_computed_once_and_moved_once() {
    let shared = op(0, Some(1.0), Some(1.0));
    let items = vec![data(Some(64.0)), shared, op(1, Some(2.0), None), op(1, None, Some(4.0)), op(1, None, Some(8.0))];
    let plan = search::cheapest(&Problem { items, latency: 0.5 });
    let locations =
        vec![Location::Sites, Location::Sites, Location::Sites, Location::Coordinator, Location::Coordinator];
    assert_eq!(plan, Some((locations, 1.0 + 2.0 + 16.0 + 4.0 + 8.0 + 0.5)));
}

#[test]
fn what_a_site_would_refuse_is_no_alternative() {
    let cheapest = |op| search::cheapest(&Problem { items: vec![data(None), op], latency: 1.0 });
    assert_eq!(cheapest(op(0, Some(1e9), Some(0.0))), Some((vec![Location::Sites; 2], 1e9 + 1.0)));
    assert_eq!(cheapest(op(0, None, Some(0.0))), None);
}
