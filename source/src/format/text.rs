//! DML's format `text`: a line `row column value` for each cell that is not zero.

use fedra_common::{Error, Matrix, Result, Shape, ensure};

use super::{Format, Magic, Mtd, text_frame};
use crate::blocks::for_each_line;
use crate::columns::select;
use crate::entries::{self, Entries, PLACEHOLDER, index, value, words};
use crate::settings::{DataType, Settings};
use crate::source::{Projection, Source};
use crate::{Contents, SourceFile, Version};

pub static FORMAT: Format = Format {
    name: "text",
    extensions: &[],
    magic: Magic::None,
    open: |file, settings| Box::new(Text { file, settings }),
    write_matrix: Some(|out, cells, _, _| entries::write(out, cells)),
    write_frame: None,
    mtd: Mtd::Standard,
};

struct Text {
    file: SourceFile,
    settings: Settings,
}

impl Source for Text {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn read(&self, columns: Projection) -> Result<Contents> {
        let settings = &self.settings;
        let (Some(rows), Some(cols)) = (settings.rows, settings.cols) else {
            return Err(Error::invalid("the format \"text\", which is the default, needs `rows` and `cols`")
                .with_help("state them, or state another format, such as format=\"csv\""));
        };
        let shape = Shape::new(rows, cols).checked()?;
        let contents = match &settings.schema {
            Some(schema) if settings.is_data_set || settings.data_type == Some(DataType::Frame) => {
                Contents::Frame(text_frame::read(&self.file, shape, schema)?)
            }
            _ => Contents::unnamed(read(&self.file, shape, settings)?),
        };
        select(contents, columns)
    }

    fn spans_parts(&self) -> bool {
        true
    }
}

fn read(file: &SourceFile, shape: Shape, settings: &Settings) -> Result<Matrix> {
    let mut entries = Entries::default();
    for_each_line(file, |line| {
        if line == PLACEHOLDER {
            return Ok(());
        }
        let [row, col, cell] = words(line, "row column value")?;
        entries.push(index(row, shape.rows)?, index(col, shape.cols)?, value(cell)?)
    })?;
    // Only `nnz` can show that a file of this format was cut short.
    let listed = entries.len();
    let cells = entries.into_matrix(shape)?;
    let is_complete = settings.non_zeros.is_none_or(|stated| stated == listed || stated == cells.non_zeros());
    ensure!(is_complete, "the file does not have the number of cells that `nnz` states");
    Ok(cells)
}
