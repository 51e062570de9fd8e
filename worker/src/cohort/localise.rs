//! Fits a step that every member is sent to this site's own rows.
//!
//! The coordinator does not know how many rows a filter, a summary or a join leaves at a site. So the site puts its own
//! number into each op that states one. Whether a step is accepted must not tell that number either, so rows are only
//! ever lined up by their [`Height`].
#![deny(clippy::wildcard_enum_match_arm)]

use fedra_common::data::{Selection, Stored};
use fedra_common::kernel::keyed;
use fedra_common::op::{Axis, BATCHED_INPUTS, Batching, Generator, Keyed, Number, Op, Side};
use fedra_common::policy::by_position;
use fedra_common::{Error, ErrorKind, Result, Shape, bail, ensure};
use fedra_masking::Hasher;

use super::recipe::{Height, Index, Recipe, Sides, digest_after, digest_on_own_rows};

/// The number of rows that stands in for a hidden one when shapes are checked.
const SOME_ROWS: usize = 2;

/// What is known of one of a step's inputs.
pub struct Input<'a> {
    pub recipe: &'a Recipe,
    pub shape: Shape,
    pub is_protected: bool,
    /// Its cells, unless a step of the same request makes them.
    pub cells: Option<&'a Stored>,
}

/// Gives the op the site's own numbers, and returns the recipe of its result. `place` is the site's in its cohort.
pub fn localise(op: &mut Op, inputs: &[Input], place: usize) -> Result<Recipe> {
    let recipes = Vec::from_iter(inputs.iter().map(|input| input.recipe));
    let Some(own) = inputs.iter().find(|input| input.is_protected) else {
        let rows = op.shape(&Vec::from_iter(inputs.iter().map(|input| input.shape)))?.rows;
        return Ok(Recipe::public(digest_after(op, &recipes)?, rows));
    };
    let (digest, name) = (digest_on_own_rows(op, &recipes)?, op.to_string());
    let reads_hidden_rows = recipes.iter().any(|input| input.hides_rows());
    let (height, index) = match op {
        Op::Generate { generator, shape, .. } => {
            ensure!(inputs.len() == 1, "`{name}` takes the rows of one input");
            match generator {
                Generator::Site => *generator = Generator::Fill(Number(place as f64 + 1.0)),
                Generator::Fill(_) | Generator::Random { .. } => {}
                Generator::Sequence { .. } | Generator::Permutation { .. } => return Err(by_position(&name)),
            }
            shape.rows = own.shape.rows;
            (own.recipe.height, None)
        }
        Op::Filter { axis: Axis::Rows, kept } => {
            check_shapes(&Op::Filter { axis: Axis::Rows, kept: 0 }, inputs, own, inputs.len())?;
            *kept = Selection::of(cells(&inputs[1])?)?.count();
            (hidden("filter", &inputs[1]), None)
        }
        Op::Bind(Axis::Rows) if inputs.len() == 1 => (own.recipe.height, None),
        Op::Bind(Axis::Rows) => {
            let (heights, rows) = (recipes.iter().map(|it| it.height), inputs.iter().map(|it| it.shape.rows).sum());
            ensure!(inputs.iter().all(|input| input.shape.cols == own.shape.cols), "`{name}` needs the same columns");
            (Height::derived(Hasher::new("stack"), heights, rows), None)
        }
        Op::Reshape(shape) if inputs.len() == 1 && fills_rows(own, shape.cols) => {
            shape.rows = own.shape.cells() / shape.cols;
            let rule = Hasher::new("reshape").with_number(own.shape.cols).with_number(shape.cols);
            (Height::derived(rule, [own.recipe.height].into_iter(), shape.rows), None)
        }
        Op::Keyed(keyed) => localise_keyed(keyed, inputs, own)?,
        Op::Train(training) => {
            if let Batching::InOrder { weight, .. } = training.batching {
                if reads_hidden_rows {
                    let reason = "it tells no one how many rows it has left after a filter or a join (`cohort`), and \
                                  the batches of `paramserv` depend on that";
                    let remedy =
                        "use `neuralNetwork`, or train on all rows with a weight of zero for those to leave out";
                    return Err(refusal(reason).with_help(remedy));
                }
                // With a weight of zero at the other sites, the total would be this site's update.
                let weights = [1.0, training.rows(own.shape.rows)];
                ensure!(weights.contains(&weight.0), "an update's weight is 1, or its number of rows");
            } else {
                check_shapes(op, inputs, own, BATCHED_INPUTS)?;
            }
            (own.recipe.height, None)
        }
        Op::Assign { row: 0, .. } if recipes.iter().all(|input| input.height == own.recipe.height) => {
            check_shapes(op, inputs, own, inputs.len())?;
            (own.recipe.height, None)
        }
        Op::Transpose | Op::Band { .. } | Op::Diagonal { .. } | Op::Assign { .. } | Op::Reshape(_) => {
            return Err(by_position(&name));
        }
        Op::Slice(Axis::Rows, _) | Op::Reverse(Axis::Rows) | Op::Scan(_, Axis::Rows) => return Err(by_position(&name)),
        Op::Numbers { columns: Axis::Rows, .. } => return Err(by_position(&name)),
        // The rest treat all rows alike.
        Op::Map(_)
        | Op::Zip(_)
        | Op::Select
        | Op::Probability(_)
        | Op::SearchSorted { .. }
        | Op::OneHot { .. }
        | Op::Slice(Axis::Cols, _)
        | Op::Reverse(Axis::Cols)
        | Op::Scan(_, Axis::Cols)
        | Op::Bind(Axis::Cols)
        | Op::Filter { axis: Axis::Cols, .. }
        | Op::Numbers { columns: Axis::Cols, .. }
        | Op::RowMedians { .. }
        | Op::Product
        | Op::Lookup
        | Op::ConvOrPool(..)
        | Op::Reduce(..)
        | Op::Grouped(_)
        | Op::Cross { .. }
        | Op::Table(_)
        | Op::Distinct
        | Op::Trees(_)
        | Op::PartialLikelihood(..)
        | Op::QuantileQuery { .. } => {
            check_shapes(op, inputs, own, op.properties().cut_inputs)?;
            (own.recipe.height, None)
        }
    };
    Ok(Recipe { digest, height, index, reads_hidden_rows })
}

/// The height of a keyed op's result, and what that is an index of. Cells are read only from the right kind of index,
/// since a fault in reading any others would depend on how many there are.
fn localise_keyed(op: &mut Keyed, inputs: &[Input], own: &Input) -> Result<(Height, Option<Index>)> {
    let first = &inputs[0];
    let check = |op: Keyed| check_shapes(&Op::Keyed(op), inputs, own, inputs.len());
    Ok(match (op, first.recipe.index) {
        (op @ Keyed::Group(_), None) => (check(op.clone()).map(|()| first.recipe.height)?, Some(Index::Groups)),
        (op @ Keyed::CountGroups, Some(Index::Groups)) => (check(op.clone()).map(|()| first.recipe.height)?, None),
        (Keyed::Summarise { summary, groups }, Some(Index::Groups)) => {
            check(Keyed::Summarise { summary: *summary, groups: 0 })?;
            *groups = keyed::greatest(cells(first)?)?;
            (hidden("groups", first), None)
        }
        (Keyed::Match { join, .. }, None) => {
            let [left, right] = inputs else { bail!("a join has two sides") };
            join.left_rows = left.shape.rows;
            let sides = Sides { heights: [left.recipe.height, right.recipe.height], left_rows: join.left_rows };
            let rows = left.shape.rows + right.shape.rows;
            (Height::derived(Hasher::new("keys"), sides.heights.into_iter(), rows), Some(Index::Matches(sides)))
        }
        (Keyed::CountPairs(join), Some(Index::Matches(sides))) => {
            join.left_rows = sides.left_rows;
            (first.recipe.height, None)
        }
        (Keyed::Pair { join, rows }, Some(Index::Matches(sides))) => {
            join.left_rows = sides.left_rows;
            *rows = keyed::count_pairs(*join, cells(first)?)?.get(0, 0) as usize;
            let rule = if join.keeps_unmatched { "left join" } else { "join" };
            (hidden(rule, first), Some(Index::Pairs(sides)))
        }
        (Keyed::Take { side, .. }, Some(Index::Pairs(sides))) => match inputs {
            [_, table] if table.recipe.height == sides.heights[*side as usize] => (first.recipe.height, None),
            _ => return Err(misaligned()),
        },
        (Keyed::Take { side: Side::Left, .. }, Some(Index::Groups)) => match inputs {
            [_, table] if table.recipe.height == hidden("groups", first) => (first.recipe.height, None),
            _ => return Err(misaligned()),
        },
        (op, _) => bail!("`{}` does not take this as its index", Op::Keyed(op.clone())),
    })
}

/// Whether a value's cells are known to make whole rows of this width.
fn fills_rows(value: &Input, cols: usize) -> bool {
    let known_cells = if value.recipe.hides_rows() { value.shape.cols } else { value.shape.cells() };
    cols > 0 && known_cells.is_multiple_of(cols)
}

/// The height that this input's cells decide, by this rule.
fn hidden(rule: &str, input: &Input) -> Height {
    Height::Hidden(Hasher::new(rule).with(input.recipe.digest).finish())
}

fn cells<'a>(input: &Input<'a>) -> Result<&'a Stored> {
    input.cells.ok_or_else(|| Error::invalid("rows are counted only in a value that an earlier request has kept"))
}

/// Fails unless the op's shape rule would hold for any number of the site's rows. Each of the first `cut` inputs must
/// have the rows of `own`, or be one row from the coordinator.
fn check_shapes(op: &Op, inputs: &[Input], own: &Input, cut: usize) -> Result<()> {
    let height = own.recipe.height;
    let shape = |(at, input): (usize, &Input)| match (at < cut, input.is_protected, input.recipe.height) {
        (true, _, theirs) if theirs == height && height.is_hidden() => Ok(input.shape.with_rows(SOME_ROWS)),
        (true, _, theirs) if theirs == height => Ok(input.shape),
        (true, false, Height::Public(1)) | (false, false, _) => Ok(input.shape),
        _ => Err(misaligned()),
    };
    op.shape(&inputs.iter().enumerate().map(shape).collect::<Result<Vec<_>>>()?).map(drop)
}

fn refusal(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::Refused, reason)
}

fn misaligned() -> Error {
    refusal("it pairs only rows that have come through the same filters and joins (`cohort`)")
        .with_help("filter by one condition, or join the values with `cbind` before the filter")
}
