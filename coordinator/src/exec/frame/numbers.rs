//! From a frame's cells to a matrix of numbers, and from numbered categories back to cells.

use fedra_common::data::frame::{Cell, ColumnType};
use fedra_common::op::Axis;
use fedra_common::{Dense, Error, Matrix, Result, Shape};
use fedra_planner::graph::{Graph, Tensor};

use super::Frame;

/// What to do about words in a column that should hold numbers or dates.
pub const WORDS_HELP: &str = "compare text with `==`, count it with `table`, or encode it with `recode`, `dummycode` or \
    `hash`; if some words mean missing, the steward lists them in `missing`; if they are dates whose day and month could \
    be swapped, the steward states `dates`";

/// The most text columns that are checked one by one, which takes a few ops for each.
const MAX_SINGLE_CHECKS: usize = 64;

impl Frame {
    /// The cells as numbers, which fails if one is a text. `first` is the number of columns before these, so that the
    /// error counts to the right column.
    pub fn to_matrix(&self, graph: &mut Graph, first: usize) -> Result<Tensor> {
        let [numbers, codes, _] = self.layers.clone();
        let texts = self.columns.iter().filter(|column| column.kind.holds_text()).count();
        if texts == 0 {
            return Ok(numbers.boolean_if(self.columns.are_all(ColumnType::Boolean)));
        }
        // A check of one column can name it. The columns of a file with no types are all text, and go together.
        if self.columns.len() > 1 && texts <= MAX_SINGLE_CHECKS && numbers.keeps_missing() {
            let runs = self.columns.runs_by(|at| self.columns[at].kind.holds_text().then_some(at));
            let parts = runs
                .into_iter()
                .map(|run| self.slice(graph, Axis::Cols, run.clone())?.to_matrix(graph, first + run.start));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            return graph.bind(Axis::Cols, &parts);
        }
        let subject = match (&self.columns[..], self.columns.names()?) {
            ([only], Some(_)) => format!("the column {:?}", only.name),
            _ => "the frame".into(),
        };
        graph.numbers(
            numbers,
            codes,
            first,
            Error::invalid(format!("{subject} is taken as numbers")).with_help(WORDS_HELP),
        )
    }

    /// The frame that has, in place of each code, the cell that goes with it. The codes of `cells` must rise, and any
    /// other code gives a missing cell.
    pub fn of_codes(graph: &mut Graph, codes: &Tensor, kind: ColumnType, cells: &[(f64, Cell)]) -> Result<Self> {
        Self::of_numbers(graph, codes.clone(), kind)?.map(|at, zeros| {
            if at > 0 && !kind.holds_text() {
                return Ok(zeros.clone());
            }
            let pairs: Vec<_> = cells.iter().map(|&(code, cell)| (code, cell.layers()[at])).collect();
            let found = graph.search(codes, search_table(&pairs)?, true)?;
            if at == 0 { Ok(found) } else { graph.nan_as(&found, 0.0) }
        })
    }
}

/// The lookup table for `Graph::search`, from rising keys and their values.
pub fn search_table(pairs: &[(f64, f64)]) -> Result<Matrix> {
    Ok(Dense::from_fn(Shape::new(2, pairs.len()), |row, at| if row == 0 { pairs[at].0 } else { pairs[at].1 })?.into())
}
