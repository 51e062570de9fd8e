//! Traces graphs over sites that exist only as profiles, and looks at what is planned for them.

mod choice;
mod liveness;
mod placement;
mod rewrite;
mod search;

use fedra_common::policy::Release;
use fedra_common::{Matrix, Shape};
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::plan::{Batch, Speculation};
use fedra_planner::{Range, SiteProfile};

/// The coordinator's memory, in which all the tables here fit.
const MEMORY: usize = 1 << 32;

/// Two sites, 50 ms away at 5 MB/s.
fn hospitals(release: Release) -> Graph {
    let mut graph = Graph::new(MEMORY);
    let site = |name: &str| SiteProfile { name: name.into(), release, member: None, latency: 0.05, bandwidth: 5e6 };
    graph.sites.extend(["north", "south"].map(site));
    graph
}

/// A dense matrix with these rows at the two sites.
fn table(graph: &mut Graph, rows: [usize; 2], cols: usize) -> Tensor {
    let map = rows.into_iter().zip(1..).map(|(rows, site)| Range { site, rows }).collect();
    let (id, restricted_by) = (graph.reserve()(0), (graph.sites[1].release == Release::Aggregates).then_some(1));
    graph.source(id, map, cols, 1.0, Default::default(), (restricted_by, 0)).unwrap()
}

/// A matrix at the coordinator, whose cells count up from `first`.
fn local(graph: &mut Graph, rows: usize, cols: usize, first: f64) -> Tensor {
    let cells: Vec<f64> = (0..rows * cols).map(|position| first + position as f64).collect();
    graph.constant(Matrix::from_cells(Shape::new(rows, cols), &cells).unwrap())
}

/// The nodes that bring every live result to the coordinator.
fn live_batch(graph: &mut Graph) -> Batch {
    graph.batch([], Speculation::Within(u32::MAX))
}
