//! Picking columns by name, and turning what a file holds into the matrix or frame that was asked for.

use std::collections::HashMap;
use std::sync::Arc;

use crate::Contents;
use crate::settings::DataType;
use crate::source::Projection;
use fedra_common::data::frame::{Column, ColumnType, Frame};
use fedra_common::text::folded;
use fedra_common::{Dense, Error, ErrorKind, Matrix, Result, Shape, bail, ensure};

/// The most columns of a table that keeps a name or a type for each. This bounds the memory that they take.
const MAX_COLUMNS: usize = 1 << 22;

pub fn check_width(width: usize) -> Result<()> {
    if width > MAX_COLUMNS {
        return Err(Error::new(ErrorKind::TooLarge, format!("the table is over the limit of {MAX_COLUMNS} columns")));
    }
    Ok(())
}

/// `C1`, `C2` and so on, for columns that have no names.
pub fn default_names(width: usize) -> Result<Vec<String>> {
    check_width(width)?;
    Ok((1..=width).map(|number| format!("C{number}")).collect())
}

/// The position among `names` of each wanted column.
pub fn pick(names: &[impl AsRef<str>], wanted: &[String]) -> Result<Vec<usize>> {
    let mut positions = HashMap::<_, Vec<_>>::new();
    for (position, name) in names.iter().enumerate() {
        positions.entry(folded(name.as_ref())).or_default().push(position);
    }
    let take = |name: &String| match positions.get_mut(&folded(name)).map(std::mem::take).as_deref() {
        Some(&[position]) => Ok(position),
        Some([]) => bail!("the column `{name}` is asked for twice"),
        Some(_) => bail!("more than one column is named `{name}`"),
        None => {
            let found: Vec<_> = names.iter().take(50).map(AsRef::as_ref).collect();
            Err(Error::invalid(format!("there is no column `{name}`")).with_private(format!("the file has {found:?}")))
        }
    };
    wanted.iter().map(take).collect()
}

/// Keeps the wanted columns of something that was read whole.
pub fn select(contents: Contents, wanted: Projection) -> Result<Contents> {
    let Some(wanted) = wanted else { return Ok(contents) };
    let keep = |matrix: &Matrix, picks: &[usize]| {
        let shape = Shape::new(matrix.shape().rows, picks.len());
        Matrix::from(Dense::from_fn(shape, |row, col| matrix.get(row, picks[col]))?).by_density()
    };
    Ok(match contents {
        Contents::Matrix { cells, names } => {
            let names = names.map_or_else(|| default_names(cells.shape().cols), Ok)?;
            let picks = pick(&names, wanted)?;
            let names = Some(picks.iter().map(|&at| names[at].clone()).collect());
            Contents::Matrix { cells: keep(&cells, &picks)?, names }
        }
        Contents::Frame(frame) => {
            let picks = pick(&frame.columns.iter().map(|column| &column.name).collect::<Vec<_>>(), wanted)?;
            Contents::Frame(Frame {
                columns: picks.iter().map(|&at| frame.columns[at].clone()).collect(),
                numbers: keep(&frame.numbers, &picks)?,
                texts: keep(&frame.texts, &picks)?,
                dictionary: frame.dictionary,
            })
        }
        scalar => scalar,
    })
}

/// Converts between a matrix and a frame, if the other data type is stated.
pub fn convert(contents: Contents, data_type: Option<DataType>) -> Result<Contents> {
    Ok(match (contents, data_type) {
        (Contents::Matrix { cells, names }, Some(DataType::Frame)) => Contents::Frame(to_frame(cells, names)?),
        (Contents::Frame(frame), Some(DataType::Matrix)) => to_matrix(frame)?,
        (contents, _) => contents,
    })
}

pub fn to_frame(numbers: Matrix, names: Option<Vec<String>>) -> Result<Frame> {
    let names = names.map_or_else(|| default_names(numbers.shape().cols), Ok)?;
    let columns = names.into_iter().map(|name| Column { name, kind: ColumnType::Fp64 }).collect();
    Ok(Frame { columns, texts: Matrix::zeros(numbers.shape())?, numbers, dictionary: Arc::default() })
}

pub fn to_matrix(frame: Frame) -> Result<Contents> {
    for row in 0..frame.texts.shape().rows {
        frame.texts.try_for_non_zeros(row, |col, _| {
            ensure!(
                !frame.numbers.get(row, col).is_nan(),
                "column {} holds text, so it can only be in a frame",
                col + 1
            );
            Ok::<_, Error>(())
        })?;
    }
    let names = frame.columns.into_iter().map(|column| column.name).collect();
    Ok(Contents::Matrix { cells: frame.numbers, names: Some(names) })
}
