//! Workbooks of Excel and OpenDocument. A child process reads them, since a small file can unpack to more than memory
//! holds.

mod archive;
mod cell;
mod footer;
mod layout;
mod ods;
mod options;
mod rows;
mod sheet;
mod table;
#[cfg(test)]
mod tests;
mod text_numbers;
mod workbook;

use fedra_common::{Error, Result};

use self::options::SheetOptions;
use super::{Format, Magic, Mtd};
use crate::builder::FrameBuilder;
use crate::child::{Decoder, Request};
use crate::columns::{default_names, to_matrix};
use crate::settings::{DataType, Settings};
use crate::source::{Projection, Source};
use crate::{Contents, Options, SourceFile, Version};

pub static FORMAT: Format = Format {
    name: "excel",
    extensions: &["xlsx", "xlsm", "xlsb", "xls", "ods"],
    magic: Magic::Bytes(b"PK\x03\x04"),
    open: |file, settings| Box::new(Excel { file, settings }),
    write_matrix: None,
    write_frame: None,
    mtd: Mtd::None,
};

pub static DECODER: Decoder = Decoder { name: "Excel", decode: table::decode };

fn damaged(cause: impl ToString) -> Error {
    DECODER.damaged(cause)
}

struct Excel {
    file: SourceFile,
    settings: Settings,
}

impl Excel {
    /// The name of each column. All are empty if the table has no header.
    fn names(&self) -> Result<Vec<String>> {
        DECODER.column_names(&self.file.handle, SheetOptions::json(&self.settings))
    }
}

impl Source for Excel {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        let names = self.names()?;
        Ok(if names.iter().all(String::is_empty) { Vec::new() } else { names })
    }

    /// The sheet and the titles are not stated, since they are found anew in each export.
    fn layout(&self) -> Result<Options> {
        Ok(Options::from_iter([("header".into(), (!self.column_names()?.is_empty()).into())]))
    }

    fn read(&self, columns: Projection) -> Result<Contents> {
        let settings = &self.settings;
        let is_plain_matrix = !settings.is_data_set && settings.data_type != Some(DataType::Frame);
        // Even a matrix is built as a frame, since its numbers may be stored as text.
        let as_frame = Settings { data_type: Some(DataType::Frame), ..settings.clone() };
        let mut builder = FrameBuilder::new(&as_frame);
        if settings.cols.is_some() || settings.schema.is_some() {
            let names = self.names()?;
            let has_header = names.iter().any(|name| !name.is_empty());
            builder = builder.picking_from(if has_header { names } else { default_names(names.len())? });
        }
        let options = SheetOptions::json(settings);
        DECODER.run(
            &self.file.handle,
            &Request { columns: columns.map(Vec::from), names_only: false, options },
            &mut builder,
        )?;
        let Contents::Frame(mut frame) = builder.finish()? else { unreachable!("a frame was asked for") };
        text_numbers::parse(&mut frame, settings)?;
        if is_plain_matrix { to_matrix(frame) } else { Ok(Contents::Frame(frame)) }
    }
}
