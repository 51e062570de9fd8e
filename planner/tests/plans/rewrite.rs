//! Each rewrite where it fires, and where it must not.

use fedra_common::op::{Binary, Generator, Number, Over, RandomDistribution, Reduction};
use fedra_common::policy::Release;
use fedra_common::{Result, Shape};
use fedra_planner::graph::{Graph, Rewrite, Tensor};
use fedra_planner::plan::Speculation;

use crate::{hospitals, local, table};

/// How often a rewrite fires in a trace, and the ops that are left. The trace gets a federated 100 x 4 matrix.
fn traced(rewrite: Rewrite, trace: impl FnOnce(&mut Graph, Tensor) -> Result<Tensor>) -> (u64, String) {
    let mut graph = hospitals(Release::Rows);
    let x = table(&mut graph, [60, 40], 4);
    let _live = trace(&mut graph, x).unwrap();
    let batch = graph.batch([], Speculation::All);
    let ops: Vec<String> = (0..batch.len()).filter_map(|position| batch.op_name(position)).collect();
    (graph.rewrites().get(&rewrite).copied().unwrap_or(0), ops.join(", "))
}

#[track_caller]
fn fires(rewrite: Rewrite, ops: &str, trace: impl FnOnce(&mut Graph, Tensor) -> Result<Tensor>) {
    assert_eq!(traced(rewrite, trace), (1, ops.into()));
}

#[track_caller]
fn holds_back(rewrite: Rewrite, ops: &str, trace: impl FnOnce(&mut Graph, Tensor) -> Result<Tensor>) {
    assert_eq!(traced(rewrite, trace), (0, ops.into()));
}

fn like(graph: &mut Graph, cols: usize) -> Tensor {
    table(graph, [60, 40], cols)
}

#[test]
fn gram_matrix() {
    let scaled = |graph: &mut Graph, x: Tensor, function, weights| {
        let scaled = graph.zip(function, vec![x.clone(), weights])?;
        graph.product(&x.t(), &scaled)
    };
    fires(Rewrite::Gram, "Gram matrix", |graph, x| graph.product(&x.t(), &x));
    fires(Rewrite::Gram, "*, Gram matrix", |graph, x| {
        let by_row = like(graph, 1);
        scaled(graph, x, Binary::Multiply, by_row)
    });

    holds_back(Rewrite::Gram, "t(A) %*% B", |graph, x| {
        let other = like(graph, 4);
        graph.product(&x.t(), &other)
    });
    holds_back(Rewrite::Gram, "*, t(A) %*% B", |graph, x| {
        let by_column = local(graph, 1, 4, 1.0);
        scaled(graph, x, Binary::Multiply, by_column)
    });
    holds_back(Rewrite::Gram, "*, t(A) %*% B", |graph, x| {
        let by_cell = like(graph, 4);
        scaled(graph, x, Binary::Multiply, by_cell)
    });
    holds_back(Rewrite::Gram, "+, t(A) %*% B", |graph, x| {
        let by_row = like(graph, 1);
        scaled(graph, x, Binary::Add, by_row)
    });
}

#[test]
fn transpose_pushed_through_a_product() {
    fires(Rewrite::PushedTranspose, "t(A) %*% B", |graph, x| {
        let y = like(graph, 1);
        graph.product(&x.t(), &y)
    });
    fires(Rewrite::PushedTranspose, "A %*% B", |graph, x| {
        let centres = local(graph, 3, 4, 1.0);
        let product = graph.product(&centres, &x.t())?;
        assert_eq!(product.shape(), Shape::new(3, 100));
        Ok(product)
    });
    fires(Rewrite::PushedTranspose, "", |graph, _| {
        let (a, b) = (local(graph, 3, 2, 1.0), local(graph, 1, 3, 1.0));
        let product = graph.product(&a.t(), &b.t())?;
        assert_eq!(graph.local(&product)?.1.unwrap().stored(), [22.0, 28.0]);
        Ok(product)
    });

    // Here it is the small side that is transposed, and that is simply done.
    holds_back(Rewrite::PushedTranspose, "A %*% B", |graph, x| {
        let centres = local(graph, 3, 4, 1.0);
        graph.product(&x, &centres.t())
    });
    holds_back(Rewrite::PushedTranspose, "A %*% B", |graph, x| {
        let w = local(graph, 4, 1, 1.0);
        graph.product(&x.t().t(), &w)
    });
}

#[test]
fn product_chain_reordered() {
    // As written, this would bring every row to the coordinator.
    fires(Rewrite::OrderedChain, "t(A) %*% B, A %*% B", |graph, x| {
        let y = like(graph, 1);
        graph.product_chain(&[x.clone(), x.t(), y])
    });
    fires(Rewrite::OrderedChain, "A %*% B", |graph, x| {
        let (wide, narrow) = (local(graph, 4, 50, 1.0), local(graph, 50, 1, 1.0));
        graph.product_chain(&[x, wide, narrow])
    });

    holds_back(Rewrite::OrderedChain, "t(A) %*% B, A %*% B", |graph, x| {
        let (y, w) = (like(graph, 1), local(graph, 4, 2, 1.0));
        graph.product_chain(&[y.t(), x, w])
    });
    // A small gain is not worth other last bits than the written order gives.
    holds_back(Rewrite::OrderedChain, "", |graph, _| {
        let factors = [(10, 10), (10, 10), (10, 9)].map(|(rows, cols)| local(graph, rows, cols, 1.0));
        graph.product_chain(&factors)
    });
}

#[test]
fn shared_subexpression() {
    let both = |graph: &mut Graph, x: Tensor, operands: [Tensor; 2]| {
        let [a, b] = operands.map(|operand| graph.zip(Binary::Multiply, vec![x.clone(), operand]));
        graph.zip(Binary::Subtract, vec![a?, b?])
    };
    let rows = |graph: &mut Graph, firsts: [f64; 2]| firsts.map(|first| local(graph, 1, 4, first));
    fires(Rewrite::SharedSubexpression, "*, -", |graph, x| {
        let equal = rows(graph, [1.0, 1.0]);
        both(graph, x, equal)
    });

    holds_back(Rewrite::SharedSubexpression, "*, *, -", |graph, x| {
        let unequal = rows(graph, [1.0, 1.0 + f64::EPSILON]);
        both(graph, x, unequal)
    });
    holds_back(Rewrite::SharedSubexpression, "rand, *, rand, *, -", |graph, x| {
        let normal = |seed| Generator::Random { distribution: RandomDistribution::Normal, density: Number(1.0), seed };
        let draws = [1, 2].map(|seed| graph.generate(normal(seed), x.shape()).unwrap());
        both(graph, x, draws)
    });
}

#[test]
fn value_reused_through_its_lineage() {
    // Each step takes the sum of a multiple of the table, and lets go of it.
    let steps = |graph: &mut Graph, x: Tensor, factors: [f64; 2]| {
        for factor in factors {
            let factor = graph.scalar(factor)?;
            let multiple = graph.zip(Binary::Multiply, vec![x.clone(), factor])?;
            let sum = graph.reduce(Reduction::Sum, Over::All, &[multiple])?;
            let (sum, _) = graph.local(&sum)?;
            graph.store_value(&sum, 0, fedra_common::Matrix::scalar(7.0)?);
            for op in graph.pending() {
                graph.complete(&graph.handle(&op.node));
            }
        }
        Ok(x)
    };
    fires(Rewrite::ReusedValue, "", |graph, x| steps(graph, x, [2.0, 2.0]));
    holds_back(Rewrite::ReusedValue, "", |graph, x| steps(graph, x, [2.0, 3.0]));
}

#[test]
fn value_at_the_coordinator_reused_through_its_lineage() {
    let squares = |graph: &mut Graph, x: Tensor, size: usize, firsts: [f64; 3]| {
        for first in firsts {
            let a = local(graph, size, size, first);
            let square = graph.product(&a, &a)?;
            let corner: f64 = (0..size).map(|k| (first + k as f64) * (first + (k * size) as f64)).sum();
            assert_eq!(graph.local(&square)?.1.unwrap().get(0, 0), corner);
        }
        Ok(x)
    };
    fires(Rewrite::ReusedValue, "", |graph, x| squares(graph, x, 40, [1.0, 1.0, 1.0]));
    holds_back(Rewrite::ReusedValue, "", |graph, x| squares(graph, x, 40, [1.0, 2.0, 3.0]));
    // Finding this one would take longer than computing it.
    holds_back(Rewrite::ReusedValue, "", |graph, x| squares(graph, x, 4, [1.0, 1.0, 1.0]));
}

#[test]
fn chain_folded_to_one_op() {
    let chain = |graph: &mut Graph, x: Tensor, [inner, outer]: [Binary; 2]| {
        let (y, z) = (like(graph, 4), like(graph, 4));
        let first = graph.zip(inner, vec![x, y])?;
        graph.zip(outer, vec![first, z])
    };
    for (function, name) in [(Binary::Add, "+"), (Binary::Min, "min"), (Binary::Max, "max")] {
        fires(Rewrite::NaryFold, name, |graph, x| chain(graph, x, [function; 2]));
    }

    holds_back(Rewrite::NaryFold, "min, max", |graph, x| chain(graph, x, [Binary::Min, Binary::Max]));
    holds_back(Rewrite::NaryFold, "-, -", |graph, x| chain(graph, x, [Binary::Subtract; 2]));
    // The inner sum is needed again.
    holds_back(Rewrite::NaryFold, "+, +, *", |graph, x| {
        let inner = graph.zip(Binary::Add, vec![x.clone(), x.clone()])?;
        let outer = graph.zip(Binary::Add, vec![inner.clone(), x])?;
        graph.zip(Binary::Multiply, vec![inner, outer])
    });
    // It would change the order of the additions.
    holds_back(Rewrite::NaryFold, "+, +", |graph, x| {
        let inner = graph.zip(Binary::Add, vec![x.clone(), x.clone()])?;
        graph.zip(Binary::Add, vec![x, inner])
    });
    // It would add the two rows again for every row of the table.
    holds_back(Rewrite::NaryFold, "column sum, +, +", |graph, x| {
        let (sums, row) =
            (graph.reduce(Reduction::Sum, Over::Rows, std::slice::from_ref(&x))?, local(graph, 1, 4, 1.0));
        let inner = graph.zip(Binary::Add, vec![sums, row])?;
        graph.zip(Binary::Add, vec![inner, x])
    });
}

#[test]
fn product_with_a_diagonal_matrix_avoided() {
    fires(Rewrite::Selection, "term", |graph, x| {
        let weights = local(graph, 4, 1, 1.0);
        let diagonal = graph.diagonal_matrix(weights)?;
        graph.product_chain(&[x, diagonal])
    });
    holds_back(Rewrite::Selection, "A %*% B", |graph, x| {
        let square = local(graph, 4, 4, 1.0);
        graph.product_chain(&[x, square])
    });
}
