//! What keeps a node alive, what is freed with it, and what the plan says of that.

use fedra_common::op::{Axis, Binary, Over, Reduction, Unary};
use fedra_common::policy::Release;
use fedra_common::{Error, Matrix, Shape};
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::plan::{Planner, Step, Strategy};

use crate::{MEMORY, hospitals, live_batch, local, table};

/// The steps that bring every live result to the coordinator.
fn steps(graph: &mut Graph) -> Vec<Step> {
    let planned = Planner::new(Strategy::Federated, MEMORY).plan(live_batch(graph), &graph.sites);
    planned.stages().into_iter().flat_map(|stage| stage.steps).collect()
}

fn step<'a>(steps: &'a [Step], name: &str) -> &'a Step {
    steps.iter().find(|step| step.name == name).unwrap()
}

fn column_sums(graph: &mut Graph, x: Tensor) -> Tensor {
    graph.reduce(Reduction::Sum, Over::Rows, &[x]).unwrap()
}

#[test]
fn the_sites_free_a_value_once_it_has_no_root_and_no_pending_consumer() {
    let mut graph = hospitals(Release::Rows);
    let x = table(&mut graph, [60, 40], 4);
    let ids = graph.stored_node(&x).map(|node| [node.value_id(0), node.value_id(1)]).unwrap();
    let sums = column_sums(&mut graph, x);
    assert!(graph.take_unneeded(1).is_empty());

    drop(sums);
    assert_eq!([graph.take_unneeded(1), graph.take_unneeded(2)], ids.map(|id| vec![id]));
    assert!(graph.pending().is_empty() && graph.take_unneeded(1).is_empty());
}

#[test]
fn a_failure_ends_its_consumers_and_frees_what_only_they_needed() {
    let mut graph = hospitals(Release::Rows);
    let [x, y] = [(); 2].map(|()| table(&mut graph, [60, 40], 4));
    let [failing, other] = [x, y].map(|table| column_sums(&mut graph, table));
    let difference = graph.zip(Binary::Subtract, vec![failing.clone(), other]).unwrap();
    let [failing, difference] = [failing, difference].map(|tensor| graph.stored_node(&tensor).unwrap());

    graph.fail(&failing, Error::invalid("no"));
    assert!(graph.pending().is_empty());
    assert_eq!(graph.failure(&difference).unwrap().serial, failing.serial);
    assert_eq!(graph.take_unneeded(1).len(), 2);
}

#[test]
fn a_long_chain_is_freed_without_recursion() {
    let mut graph = hospitals(Release::Rows);
    let mut x = table(&mut graph, [6, 4], 1);
    for _ in 0..50_000 {
        x = graph.map(Unary::Exp, &x).unwrap();
    }
    drop(x);
    assert_eq!(graph.take_unneeded(1).len(), 1);
}

#[test]
fn a_result_is_kept_only_if_something_needs_it_after_its_stage() {
    let mut graph = hospitals(Release::Rows);
    let x = table(&mut graph, [60, 40], 4);
    let powers = graph.map(Unary::Exp, &x).unwrap();
    let sums = column_sums(&mut graph, powers.clone());
    assert!(step(&steps(&mut graph), "exp").is_kept, "the script holds it");

    let shares = graph.zip(Binary::Divide, vec![powers, sums.clone()]).unwrap();
    assert!(step(&steps(&mut graph), "exp").is_kept, "an op outside the batch reads it");

    let totals = column_sums(&mut graph, shares);
    assert!(step(&steps(&mut graph), "exp").is_kept, "a later round reads it");

    drop(totals);
    assert!(!step(&steps(&mut graph), "exp").is_kept);
}

#[test]
fn only_the_final_reader_of_a_value_with_no_root_has_its_last_use() {
    let mut graph = hospitals(Release::Rows);
    let x = table(&mut graph, [60, 40], 4);
    let (sums, target) = (column_sums(&mut graph, x), local(&mut graph, 3, 4, 1.0));
    let _assigned = graph.assign(target.clone(), 0, 0, &sums).unwrap();
    assert_eq!(step(&steps(&mut graph), "assign").is_last_use, [false, false]);

    let later = graph.bind(Axis::Rows, &[target, sums.clone()]).unwrap();
    let both = steps(&mut graph);
    assert_eq!([&step(&both, "assign").is_last_use, &step(&both, "rbind").is_last_use], [&[false; 2], &[true, false]]);

    drop((later, sums));
    assert_eq!(step(&steps(&mut graph), "assign").is_last_use, [true, true]);
}

#[test]
fn an_assignment_is_made_in_place_at_its_targets_last_use() {
    let mut graph = Graph::new(MEMORY);
    let address = |graph: &mut Graph, x: &Tensor| graph.local(x).unwrap().1.unwrap().stored().as_ptr();
    let target = graph.constant(Matrix::from_cells(Shape::new(2, 2), &[1.0; 4]).unwrap());
    let (block, original) = (graph.scalar(2.0).unwrap(), address(&mut graph, &target));

    let copied = graph.assign(target.clone(), 0, 0, &block).unwrap();
    assert_ne!(address(&mut graph, &copied), original);
    let changed = graph.assign(target, 0, 0, &block).unwrap();
    assert_eq!(address(&mut graph, &changed), original);
}
