//! Natural cubic splines, in the basis that R's `ns` has: the B-splines but the first, turned so that their second
//! derivatives vanish at the boundary knots.

use fedra_common::op::{Binary, Op};
use fedra_common::{Dense, Result, Shape, ensure};
use fedra_planner::graph::{Graph, Tensor};

use crate::exec::frame::search_table;

/// The coefficients of 1, t, t² and t³, where t counts from the start of an interval.
type Cubic = [f64; 4];

/// A column for each knot but one. The knots include the two at the boundary, beyond which each column is a line.
pub fn basis(graph: &mut Graph, x: &Tensor, knots: &[f64]) -> Result<Tensor> {
    let are_sound = knots.len() >= 2 && knots.iter().all(|it| it.is_finite()) && knots.is_sorted_by(|a, b| a < b);
    ensure!(are_sound, "the knots must differ, and lie inside the boundary; with many tied values, give fewer `knots`");
    let pieces = pieces(knots);
    let ends = || knots.iter().copied().chain([f64::INFINITY]);
    let numbers = Vec::from_iter(ends().zip(1..).map(|(end, piece)| (end, f64::from(piece))));
    let starts = Vec::from_iter(ends().zip(knots[..1].iter().chain(knots).copied()));
    let (piece, start) =
        (graph.search(x, search_table(&numbers)?, false)?, graph.search(x, search_table(&starts)?, false)?);
    let (is_in, t) = (graph.one_hot(piece, None, pieces.len())?, graph.zip(Binary::Subtract, vec![x.clone(), start])?);

    let mut value = graph.scalar(0.0)?;
    for power in (0..4).rev() {
        let table = Dense::from_fn(Shape::new(pieces.len(), knots.len() - 1), |piece, col| pieces[piece][col][power])?;
        let table = graph.constant(table.into());
        let own = graph.product(&is_in, &table)?;
        let raised = graph.apply(Op::Zip(Binary::Multiply), &[value, t.clone()])?;
        value = graph.zip(Binary::Add, vec![raised, own])?;
    }
    Ok(value)
}

/// Each column's polynomial below the first knot, between each two, and above the last.
fn pieces(knots: &[f64]) -> Vec<Vec<Cubic>> {
    let mut pieces = Vec::from_iter((0..knots.len() - 1).map(|interval| b_splines(knots, interval).split_off(1)));
    let (last, width) = (pieces.len() - 1, knots[knots.len() - 1] - knots[knots.len() - 2]);
    let at_end = |[a, b, c, d]: Cubic| {
        [a + width * (b + width * (c + width * d)), b + width * (2.0 * c + 3.0 * width * d), c + 3.0 * width * d, d]
    };
    // Two reflections, as in a QR decomposition, leave all the bend at the two ends to the first two columns.
    for end in 0..2 {
        let bend = |cubic: &Cubic| if end == 0 { cubic[2] } else { at_end(*cubic)[2] };
        let mut normal = Vec::from_iter(pieces[end * last].iter().map(bend));
        let length = normal.iter().fold(0.0, |length: f64, cell| length.hypot(*cell));
        let length = if normal[0] < 0.0 { -length } else { length };
        normal.iter_mut().for_each(|cell| *cell /= length);
        normal[0] += 1.0;
        for columns in &mut pieces {
            for power in 0..4 {
                let along =
                    columns.iter().zip(&normal).map(|(cubic, cell)| cubic[power] * cell).sum::<f64>() / normal[0];
                columns.iter_mut().zip(&normal).for_each(|(cubic, cell)| cubic[power] -= along * cell);
            }
            columns.remove(0);
        }
    }
    let line = |[value, slope, ..]: Cubic| [value, slope, 0.0, 0.0];
    pieces.push(pieces[last].iter().map(|&cubic| line(at_end(cubic))).collect());
    pieces.insert(0, pieces[0].iter().copied().map(line).collect());
    pieces
}

/// All cubic B-splines on one interval, by the recurrence of de Boor (1972). The boundary knots count four times.
fn b_splines(knots: &[f64], interval: usize) -> Vec<Cubic> {
    let knot = |at: usize| knots[at.saturating_sub(3).min(knots.len() - 1)] - knots[interval];
    let mut splines = vec![[0.0; 4]; knots.len() + 5];
    splines[interval + 3][0] = 1.0;
    for degree in 1..=3 {
        // A spline times the line that is 0 at one knot and 1 at another.
        let ramped = |cubic: Cubic, zero: f64, one: f64| -> Cubic {
            let lower = |power: usize| if power > 0 { cubic[power - 1] } else { 0.0 };
            std::array::from_fn(
                |power| if zero == one { 0.0 } else { (lower(power) - zero * cubic[power]) / (one - zero) },
            )
        };
        let next = |at: usize| -> Cubic {
            let rising = ramped(splines[at], knot(at), knot(at + degree));
            let falling = ramped(splines[at + 1], knot(at + degree + 1), knot(at + 1));
            std::array::from_fn(|power| rising[power] + falling[power])
        };
        splines = (0..splines.len() - 1).map(next).collect();
    }
    splines
}
