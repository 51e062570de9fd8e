//! Matrix Market files of real numbers, as a list of cells or as an array.

use std::io::Write;

use fedra_common::{Matrix, Result, Shape, bail, ensure};

use super::{Format, Magic, Mtd};
use crate::blocks::for_each_line;
use crate::columns::select;
use crate::entries::{self, Entries, PLACEHOLDER, count, index, value, words};
use crate::output::{Output, unwritable};
use crate::settings::Settings;
use crate::source::{Projection, Source};
use crate::{Contents, SourceFile, Version};

pub static FORMAT: Format = Format {
    name: "mm",
    extensions: &["mtx"],
    magic: Magic::Text("%%MatrixMarket"),
    open: |file, settings| Box::new(MatrixMarket { file, settings }),
    write_matrix: Some(|out, cells, _, _| write(out, cells)),
    write_frame: None,
    mtd: Mtd::None,
};

struct MatrixMarket {
    file: SourceFile,
    settings: Settings,
}

impl Source for MatrixMarket {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn read(&self, columns: Projection) -> Result<Contents> {
        select(Contents::unnamed(read(&self.file, &self.settings)?), columns)
    }

    fn spans_parts(&self) -> bool {
        true
    }
}

fn read(file: &SourceFile, settings: &Settings) -> Result<Matrix> {
    let (mut banner, mut body) = (None, None::<Body>);
    for_each_line(file, |line| {
        match (banner, &mut body) {
            (None, _) => banner = Some(Banner::parse(line)?),
            _ if line.starts_with(b"%") => {}
            (Some(banner), None) => body = Some(Body::new(banner, line)?),
            (_, Some(body)) => body.add(line)?,
        }
        Ok(())
    })?;
    let Some(body) = body else { bail!("the Matrix Market file ends before its size line") };
    ensure!(body.left == 0, "the file has fewer entries than its size line states");
    body.entries.into_matrix(settings.confirm_size(body.shape)?)
}

/// What the first line says of the layout.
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

/// The size line, and the entries that have been read since.
struct Body {
    banner: Banner,
    shape: Shape,
    /// The number of entries still to come.
    left: usize,
    /// The position of an array's next value. It goes down the columns.
    next: (usize, usize),
    entries: Entries,
}

impl Body {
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

fn write(out: &mut Output, cells: &Matrix) -> Result<()> {
    let Shape { rows, cols } = cells.shape();
    writeln!(out, "%%MatrixMarket matrix coordinate real general\n{rows} {cols} {}", cells.non_zeros())
        .map_err(unwritable)?;
    entries::write(out, cells)
}
