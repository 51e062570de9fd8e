//! Formats that list cells by position: DML's `text` and Matrix Market.

use std::fs::File;
use std::io::{self, Write};

use rayon::slice::ParallelSliceMut;

use super::confirm_size;
use super::input::for_each_line;
use super::output::Output;
use super::settings::{DataType, Settings};
use fedra_common::data::matrix::{MAX_DIMENSION, SparseBuilder};
use fedra_common::memory::Buffer;
use fedra_common::text::Double;
use fedra_common::{Error, Matrix, Result, Shape, bail, ensure};

/// Cells in any order, with positions counted from 0.
#[derive(Default)]
pub struct Entries(Buffer<(u32, u32, f64)>);

impl Entries {
    pub fn push(&mut self, row: usize, col: usize, value: f64) -> Result<()> {
        self.0.push((row as u32, col as u32, value))
    }

    /// Every entry must lie within `shape`.
    pub fn into_matrix(mut self, shape: Shape) -> Result<Matrix> {
        self.0.par_sort_unstable_by_key(|&(row, col, _)| (row, col));
        // Some programs add repeated cells and others keep the last, so neither is safe.
        if let Some(&[(row, col, _), _]) = self.0.array_windows().find(|[a, b]| (a.0, a.1) == (b.0, b.1)) {
            let cell = format!("row {}, column {}", row + 1, col + 1);
            return Err(Error::invalid("the file lists a cell more than once").with_private(cell));
        }
        let mut builder = SparseBuilder::new(shape, self.0.len())?;
        for &(row, col, value) in self.0.iter() {
            builder.skip_to(row as usize)?;
            builder.push(col as usize, value)?;
        }
        drop(self);
        Matrix::from(builder.finish()?).by_density()
    }
}

pub fn value(word: &[u8]) -> Result<f64> {
    fast_float2::parse(word).map_err(|_| Error::invalid("a value is not a number"))
}

fn count(word: &[u8]) -> Result<usize> {
    // Some programs write every number of a line alike, as in `1.0 2.0 0.5`.
    let count = value(word).ok().filter(|count| *count >= 0.0 && count.fract() == 0.0);
    count.map(|count| count as usize).ok_or_else(|| Error::invalid("an index or a size is not a whole number"))
}

/// Turns an index that counts from 1 into one that counts from 0.
pub fn index(word: &[u8], size: usize) -> Result<usize> {
    let index = count(word)?;
    ensure!(index >= 1, "an index is 0, but indices count from 1");
    ensure!(index <= size.min(MAX_DIMENSION), "an index lies outside the stated size");
    Ok(index - 1)
}

/// The words of a line that must have exactly `N`.
fn words<'a, const N: usize>(line: &'a [u8], form: &str) -> Result<[&'a [u8]; N]> {
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let found = std::array::from_fn(|_| words.next().unwrap_or_default());
    ensure!(!found[N - 1].is_empty() && words.next().is_none(), "a line is not of the form `{form}`");
    Ok(found)
}

/// What SystemDS writes for a matrix of zeros, since Hadoop cannot read an empty file.
const PLACEHOLDER: &[u8] = b"0 0 0";

pub fn read_text(file: &File, settings: &Settings) -> Result<Matrix> {
    let (Some(rows), Some(cols)) = (settings.rows, settings.cols) else {
        return Err(Error::invalid("the format \"text\", which is the default, needs `rows` and `cols`")
            .with_help("state them, or state another format, such as format=\"csv\""));
    };
    let has_types = settings.data_type == Some(DataType::Frame) && settings.schema.is_some();
    ensure!(!has_types, "a frame with a schema cannot be read from the format \"text\": write it as csv");
    let shape = Shape::new(rows, cols).checked()?;
    let mut entries = Entries::default();
    for_each_line(file, |line| {
        if line == PLACEHOLDER {
            return Ok(());
        }
        let [row, col, cell] = words(line, "row column value")?;
        entries.push(index(row, rows)?, index(col, cols)?, value(cell)?)
    })?;
    // Nothing else would show that such a file was cut short.
    let listed = entries.0.len();
    let cells = entries.into_matrix(shape)?;
    let is_complete = settings.non_zeros.is_none_or(|stated| stated == listed || stated == cells.non_zeros());
    ensure!(is_complete, "the file does not have the number of cells that `nnz` states");
    Ok(cells)
}

pub fn read_market(file: &File, settings: &Settings) -> Result<Matrix> {
    let (mut banner, mut body) = (None, None::<MarketBody>);
    for_each_line(file, |line| {
        match (banner, &mut body) {
            (None, _) => banner = Some(Banner::parse(line)?),
            _ if line.starts_with(b"%") => {}
            (Some(banner), None) => body = Some(MarketBody::new(banner, line)?),
            (_, Some(body)) => body.add(line)?,
        }
        Ok(())
    })?;
    let Some(body) = body else { bail!("the Matrix Market file ends before its size line") };
    ensure!(body.left == 0, "the file has fewer entries than its size line states");
    body.entries.into_matrix(confirm_size(body.shape, settings)?)
}

#[derive(Clone, Copy)]
struct Banner {
    is_array: bool,
    is_pattern: bool,
    /// The factor that gives a cell's mirror image, if only one triangle is stored.
    mirror: Option<f64>,
}

impl Banner {
    fn parse(line: &[u8]) -> Result<Self> {
        const FORM: &str = "%%MatrixMarket matrix coordinate real general";
        let line = line[..line.len().min(200)].to_ascii_lowercase();
        let [b"%%matrixmarket", b"matrix", layout @ (b"coordinate" | b"array"), field, symmetry] = words(&line, FORM)?
        else {
            bail!("the first line is not of the form `{FORM}`");
        };
        let (is_array, is_pattern) = (layout == b"array", field == b"pattern");
        let is_real = matches!(field, b"real" | b"double" | b"integer");
        ensure!(is_real || (is_pattern && !is_array), "only real, integer and pattern Matrix Market files can be read");
        let mirror = match symmetry {
            b"general" => None,
            b"symmetric" => Some(1.0),
            b"skew-symmetric" => Some(-1.0),
            _ => bail!("only general, symmetric and skew-symmetric Matrix Market files can be read"),
        };
        Ok(Self { is_array, is_pattern, mirror })
    }

    /// The first row of a column that an array stores.
    fn first_row(self, col: usize) -> usize {
        self.mirror.map_or(0, |factor| col + usize::from(factor < 0.0))
    }
}

struct MarketBody {
    banner: Banner,
    shape: Shape,
    /// The number of entries still to come.
    left: usize,
    /// The position of an array's next value. It goes down the columns.
    next: (usize, usize),
    entries: Entries,
}

impl MarketBody {
    fn new(banner: Banner, size_line: &[u8]) -> Result<Self> {
        let (rows, cols, listed) = if banner.is_array {
            let [rows, cols] = words(size_line, "rows columns")?;
            (rows, cols, None)
        } else {
            let [rows, cols, listed] = words(size_line, "rows columns entries")?;
            (rows, cols, Some(count(listed)?))
        };
        let shape = Shape::new(count(rows)?, count(cols)?).checked()?;
        ensure!(banner.mirror.is_none() || shape.rows == shape.cols, "a symmetric matrix must be square");
        let side = shape.rows.saturating_sub(banner.first_row(0));
        let left = listed.unwrap_or(if banner.mirror.is_some() { side * (side + 1) / 2 } else { shape.cells() });
        Ok(Self { banner, shape, left, next: (banner.first_row(0), 0), entries: Entries::default() })
    }

    fn add(&mut self, line: &[u8]) -> Result<()> {
        if line == PLACEHOLDER {
            return Ok(());
        }
        ensure!(self.left > 0, "the file has more entries than its size line states");
        self.left -= 1;
        let Shape { rows, cols } = self.shape;
        let (row, col, cell) = if self.banner.is_array {
            let (row, col) = self.next;
            self.next = if row + 1 < rows { (row + 1, col) } else { (self.banner.first_row(col + 1), col + 1) };
            (row, col, value(line)?)
        } else if self.banner.is_pattern {
            let [row, col] = words(line, "row column")?;
            (index(row, rows)?, index(col, cols)?, 1.0)
        } else {
            let [row, col, cell] = words(line, "row column value")?;
            (index(row, rows)?, index(col, cols)?, value(cell)?)
        };
        if let Some(factor) = self.banner.mirror.filter(|_| row != col) {
            self.entries.push(col, row, factor * cell)?;
        }
        self.entries.push(row, col, cell)
    }
}

pub fn write_text(out: &mut Output, cells: &Matrix) -> io::Result<()> {
    (0..cells.shape().rows).try_for_each(|row| {
        cells.try_for_non_zeros(row, |col, value| writeln!(out, "{} {} {}", row + 1, col + 1, Double(value)))
    })
}

pub fn write_market(out: &mut Output, cells: &Matrix) -> io::Result<()> {
    let Shape { rows, cols } = cells.shape();
    writeln!(out, "%%MatrixMarket matrix coordinate real general\n{rows} {cols} {}", cells.non_zeros())?;
    write_text(out, cells)
}
