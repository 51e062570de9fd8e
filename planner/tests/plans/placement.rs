//! Holds the placement rules to their tables in the manual: each row there is run as a case.

use std::collections::HashSet;
use std::mem::discriminant;

use fedra_common::op::{Algebra, Axis, Binary, CoordinatorOp, Op, Over, Reduction, Scan};
use fedra_common::policy::Release;
use fedra_common::{Matrix, Shape};
use fedra_planner::graph::{Graph, Handle};
use fedra_planner::placement::{Location, Placement, rules};
use fedra_planner::{NodeOp, Range};

use crate::hospitals;

const MANUAL: &str = include_str!("../../../docs/internals/planner.md");

/// The cells of the table that follows a heading.
fn rows_under<const COLUMNS: usize>(heading: &str) -> Vec<[&'static str; COLUMNS]> {
    let lines = MANUAL.lines().skip_while(|line| *line != heading).skip_while(|line| !line.starts_with('|'));
    let rows = lines.take_while(|line| line.starts_with('|')).skip(2);
    rows.map(|row| Vec::from_iter(row.trim_matches('|').split('|').map(str::trim)).try_into().unwrap()).collect()
}

/// The placements that a cell names.
fn placements(cell: &str) -> Vec<Placement> {
    let all = [Placement::Local, Placement::Rows, Placement::Columns, Placement::Partial, Placement::Replicated];
    let named = |name: &str| *all.iter().find(|placement| placement.to_string() == name).unwrap();
    if cell == "any" { all.to_vec() } else { cell.split(" or ").map(named).collect() }
}

/// A matrix that the manual's examples name.
fn operand(graph: &mut Graph, name: char) -> Handle {
    let (rows, cols): (&[usize], usize) = match name {
        'X' => (&[6, 4], 2),
        'y' => (&[6, 4], 1),
        'S' => (&[10], 2),
        'F' => (&[1, 1], 2),
        _ => (&[], 2),
    };
    let tensor = if rows.is_empty() {
        graph.constant(Matrix::zeros(Shape::new(2, cols)).unwrap())
    } else {
        let (id, map) = (graph.reserve()(0), rows.iter().zip(1..).map(|(&rows, site)| Range { site, rows }).collect());
        graph.source(id, map, cols, 1.0, Default::default(), (None, 0)).unwrap()
    };
    graph.stored_node(&tensor).unwrap()
}

/// The op of one of the manual's examples, and its operands' names.
fn example(text: &str) -> (NodeOp, &'static str) {
    let (op, operands) = match text {
        "solve(F, A)" => return (CoordinatorOp::Algebra(Algebra::Solve).into(), "FA"),
        "A + A" => (Op::Zip(Binary::Add), "AA"),
        "X * y" => (Op::Zip(Binary::Multiply), "Xy"),
        "X %*% A" => (Op::Product, "XA"),
        "A %*% F" => (Op::Product, "AF"),
        "colSums(X)" => (Op::Reduce(Reduction::Sum, Over::Rows), "X"),
        "t(X) %*% y" => (Op::Cross { symmetric: false }, "Xy"),
        "X[5:8, ]" => (Op::Slice(Axis::Rows, 4..8), "X"),
        "rbind(A, X)" => (Op::Bind(Axis::Rows), "AX"),
        "X[6:7, ] = A" => (Op::Assign { row: 5, col: 0 }, "XA"),
        "matrix(X, 5, 4)" => (Op::Reshape(Shape::new(5, 4)), "X"),
        "matrix(X, 4, 5)" => (Op::Reshape(Shape::new(4, 5)), "X"),
        "cumsumprod(X)" => (Op::Scan(Scan::Recurrence, Axis::Rows), "X"),
        "cumsum(X)" => (Op::Scan(Scan::Sum, Axis::Rows), "X"),
        "rev(X)" => (Op::Reverse(Axis::Rows), "X"),
        "removeEmpty(X, \"rows\", y)" => (Op::Filter { axis: Axis::Rows, kept: 3 }, "Xy"),
        "t(S)" => (Op::Transpose, "S"),
        "t(X)" => (Op::Transpose, "X"),
        _ => panic!("the manual has an example that this test lacks: {text}"),
    };
    (op.into(), operands)
}

#[test]
fn ops_divide_as_the_manual_says() {
    let (mut graph, mut divisions) = (hospitals(Release::Rows), HashSet::new());
    for [_, examples, name, _, result] in rows_under("### Ops") {
        for text in examples.split('`').skip(1).step_by(2) {
            let (op, operands) = example(text);
            let inputs = Vec::from_iter(operands.chars().map(|name| operand(&mut graph, name)));
            let shape = op.shape(&Vec::from_iter(inputs.iter().map(|input| input.shape))).unwrap();
            let division = rules::divide(&op, &inputs, shape);
            let variant: String = format!("{division:?}").chars().take_while(char::is_ascii_alphabetic).collect();
            assert_eq!([format!("`{variant}`"), division.placement().to_string()], [name, result], "{text}");
            divisions.insert(discriminant(&division));
        }
    }
    assert_eq!(divisions.len(), 13, "every division has an example");
}

#[test]
fn products_lie_where_the_manual_says() {
    let rows = rows_under("### Products");
    for (left, right) in
        placements("any").into_iter().flat_map(|left| placements("any").into_iter().map(move |right| (left, right)))
    {
        let fits = |[a, b, ..]: &&[&str; 4]| placements(a).contains(&left) && placements(b).contains(&right);
        let [.., result] = rows.iter().find(fits).unwrap();
        assert_eq!(rules::product(left, right).to_string(), *result, "{left} times {right}");
    }
}

#[test]
fn results_are_delivered_as_the_manual_says() {
    let rows = rows_under("### FOUT and LOUT");
    assert_eq!(rows.len(), 7);
    for [placement, runs, moved, outputs] in rows {
        let location = if runs == "at the sites" { Location::Sites } else { Location::Coordinator };
        for placement in placements(placement) {
            let delivery = rules::delivery(placement, location, moved == "yes");
            assert!(outputs.contains(&format!("`{delivery}`")), "{placement} {runs}: {delivery}");
        }
    }
}
