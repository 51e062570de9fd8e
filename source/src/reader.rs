//! Opens a source, and does on top of it what is the same for every format.

use fedra_common::Result;
use fedra_common::data::compressed::CompressionMode;

use crate::settings::{DataType, Settings};
use crate::source::{Projection, Source};
use crate::{
    CompressedMatrix, Contents, Options, ReadOptions, SourceFile, Version, columns, compress, format, missing,
};

/// An open source of any format.
///
/// Its methods pick `columns` by name, ignoring case and outer spaces, in the order given. An empty list is all of
/// them.
pub struct Reader {
    source: Box<dyn Source>,
    settings: Settings,
}

impl Reader {
    /// Opens a file as DML's `read` does, with the options of its `.mtd` and these arguments.
    pub fn open(file: SourceFile, arguments: &Options) -> Result<Self> {
        let settings = Settings::new(file.mtd.as_deref(), arguments)?;
        Ok(Self { source: format::open(file, settings.clone())?, settings })
    }

    /// Opens a site's named data set. Unlike [`Self::open`], it finds the header, separator and decimal mark unless
    /// they are stated, and an empty cell, `NA`, `NaN` and `?` are missing, never 0.
    pub fn open_data_set(file: SourceFile, options: &ReadOptions, as_frame: bool) -> Result<Self> {
        let settings = options.settings(file.mtd.as_deref())?.for_data_set(as_frame);
        Ok(Self { source: format::open(file, settings.clone())?, settings })
    }

    /// The version that the data had when it was opened.
    pub fn version(&self) -> Version {
        self.source.version()
    }

    /// The names that the source gives its columns. Empty if it gives none.
    pub fn column_names(&self) -> Result<Vec<String>> {
        self.source.column_names()
    }

    pub fn read(&self, columns: &[String]) -> Result<Contents> {
        let mut contents = columns::convert(self.source.read(projection(columns))?, self.settings.data_type)?;
        if let Contents::Frame(frame) = &mut contents {
            frame.number_booleans()?;
        }
        missing::mask(&mut contents, &self.settings.missing_codes)?;
        Ok(contents)
    }

    /// Reads a matrix straight into the compressed form, so that its dense form never exists. `None` if `mode` prefers
    /// it plain, or if the source does not give batches of numbers.
    pub fn read_compressed(&self, columns: &[String], mode: CompressionMode) -> Result<Option<CompressedMatrix>> {
        if mode == CompressionMode::Plain || !matches!(self.settings.data_type, None | Some(DataType::Matrix)) {
            return Ok(None);
        }
        let Some(scan) = self.source.scan(projection(columns))? else { return Ok(None) };
        let Some(mut matrix) = compress::compress(&*scan, mode)? else { return Ok(None) };
        missing::mask_matrix(&mut matrix.cells, matrix.names.as_deref(), &self.settings.missing_codes)?;
        Ok(Some(matrix))
    }
}

fn projection(columns: &[String]) -> Projection<'_> {
    if columns.is_empty() { None } else { Some(columns) }
}
