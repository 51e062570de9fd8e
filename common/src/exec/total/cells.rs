//! Totals whose terms are the partial results' own numbers: sums, means and sums of matrices.

use super::{Exact, Progress, Round, Terms};
use crate::data::Datum;
use crate::data::matrix::SparseBuilder;
use crate::exec::Partial;
use crate::kernel::sum;
use crate::kernel::wide;
use crate::memory::Buffer;
use crate::op::{Op, Reduction};
use crate::{Dense, Matrix, Result, Shape};

pub fn matrices(partials: &[Partial]) -> Result<Vec<&Matrix>> {
    partials.iter().map(Partial::cells).collect()
}

/// For each column its sum and, for a mean, then its weight.
pub fn sum_terms<'a>(round: Round, reduction: Reduction, partials: &'a [Partial]) -> Result<Terms<'a>> {
    round.check_hint(0)?;
    let (states, fields) = (matrices(partials)?, sum::fields(reduction));
    let per_column = fields / 2;
    Ok(Terms::of_numbers(per_column * round.result.cols, move |at| {
        let (col, first) = (at / per_column, 2 * (at % per_column));
        let both = |state| [first, first + 1].map(|field| wide::packed_cell(state, fields, field, col));
        states.iter().flat_map(|state| both(state)).map(Exact::from).sum()
    }))
}

pub fn finish_sums(round: Round, reduction: Reduction, total: &Terms) -> Result<Progress> {
    let fields = sum::fields(reduction);
    let sums = Buffer::collect((0..total.count).map(|at| (total.number)(at).round_with_rest()))?;
    let cells = wide::pack(round.result.with_rows(fields), |field, col| sums.as_flattened()[col * fields + field])?;
    round.done(&if reduction == Reduction::Mean { Partial::Mean(cells) } else { Partial::Sum(cells) })
}

/// The cells row by row, or only the lower triangle of a Gram matrix. NaN or an infinity can make that asymmetric. A
/// flag then says so, and a hint of one word asks for all cells.
pub fn matrix_terms<'a>(round: Round, is_gram: bool, partials: &'a [Partial]) -> Result<Terms<'a>> {
    round.check_hint(usize::from(is_gram))?;
    let (terms, shape) = (matrices(partials)?, round.result);
    let has_one_triangle = move |term: &Matrix| is_gram && term.shape() == shape;
    let is_asymmetric = terms.iter().any(|term| !has_one_triangle(term));
    let total = move |row: usize, col: usize| {
        let cell = |term: &&Matrix| match has_one_triangle(term) {
            true => term.get(row.max(col), row.min(col)).into(),
            false => Exact::from(wide::packed_cell(term, shape.rows, row, col)),
        };
        terms.iter().map(cell).sum()
    };
    if !is_gram || !round.hint.is_empty() {
        return Ok(Terms::of_numbers(shape.cells(), move |at| total(at / shape.cols, at % shape.cols)));
    }
    let in_triangle = move |at: usize| {
        let row = ((8 * at + 1).isqrt() - 1) / 2;
        total(row, at - triangle(row))
    };
    Ok(Terms { flags: Buffer::copied(&[is_asymmetric])?, ..Terms::of_numbers(triangle(shape.rows), in_triangle) })
}

/// The number of cells in the first rows of a lower triangle.
fn triangle(rows: usize) -> usize {
    rows * (rows + 1) / 2
}

pub fn finish_matrix(round: Round, is_gram: bool, total: &Terms) -> Result<Progress> {
    if total.flags.contains(&true) {
        return Ok(Progress::Again(vec![1]));
    }
    let (shape, sums) =
        (round.result, Buffer::collect((0..total.count).map(|at| (total.number)(at).round().to_f64()))?);
    let cells = if !is_gram {
        Dense::new(shape, sums)
    } else if round.hint.is_empty() {
        Dense::from_fn(shape, |row, col| sums[triangle(row.max(col)) + row.min(col)])?
    } else {
        // Finite cells differ from their mirror images by rounding alone.
        Dense::from_fn(shape, |row, col| match [sums[row * shape.cols + col], sums[col * shape.cols + row]] {
            [own, image] if row < col && own.is_finite() && image.is_finite() => image,
            [own, _] => own,
        })?
    };
    let cells = Matrix::from(cells);
    Ok(Progress::Done(Datum::Matrix(if matches!(round.op, Op::Table(_)) { cells.by_density()? } else { cells })))
}

/// Whether all are sparse matrices of doubles, whose total may be far too large to go through cell by cell.
pub fn are_sparse(result: Shape, partials: &[Partial]) -> bool {
    partials.iter().all(|partial| partial.cells().is_ok_and(|cells| cells.is_sparse() && cells.shape() == result))
}

/// The total of some [sparse](are_sparse) partial results, as one of the same kind.
pub fn sparse_total(result: Shape, partials: &[Partial]) -> Result<Partial> {
    let terms = matrices(partials)?;
    let (mut out, mut entries) = (SparseBuilder::new(result, 0)?, Buffer::new());
    for row in 0..result.rows {
        entries.truncate(0);
        terms.iter().try_for_each(|term| term.try_for_non_zeros(row, |col, value| entries.push((col, value))))?;
        entries.sort_unstable_by_key(|&(col, _)| col);
        for cell in entries.chunk_by(|a, b| a.0 == b.0) {
            let total = cell.iter().map(|&(_, value)| Exact::from(value)).sum::<Exact>().round();
            out.push(cell[0].0, total.to_f64())?;
        }
        out.end_row()?;
    }
    Partial::from_cells(partials[0].kind(), out.finish()?.into())
}
