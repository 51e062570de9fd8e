//! CSV and TSV files.

mod fields;
mod layout;
pub mod number;
mod plan;
mod rows;
mod scan;
mod table;
#[cfg(test)]
mod tests;
mod totals;
mod write;

use std::sync::Arc;

use fedra_common::data::frame::{Column, Frame};
use fedra_common::{Dense, Matrix, Result};

use self::plan::ParsePlan;
use self::scan::CsvScan;
use super::{Format, Magic, Mtd};
use crate::output::unwritable;
use crate::settings::Settings;
use crate::source::{Projection, Scan, Source};
use crate::{Contents, SourceFile, Version};

pub static FORMAT: Format = Format {
    name: "csv",
    extensions: &["csv", "tsv"],
    magic: Magic::None,
    open: |file, settings| Box::new(Csv { file, settings }),
    write_matrix: Some(|out, cells, names, settings| {
        write::write_matrix(out, cells, names, settings).map_err(unwritable)
    }),
    write_frame: Some(|out, frame, settings| write::write_frame(out, frame, settings).map_err(unwritable)),
    mtd: Mtd::Extended(write::mtd_keys),
};

struct Csv {
    file: SourceFile,
    settings: Settings,
}

impl Source for Csv {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        Ok(ParsePlan::new(&self.file, &self.settings, None)?.matrix_names().unwrap_or_default())
    }

    fn read(&self, columns: Projection) -> Result<Contents> {
        read(&self.file, &self.settings, columns)
    }

    fn scan(&self, columns: Projection) -> Result<Option<Box<dyn Scan + '_>>> {
        Ok(Some(Box::new(CsvScan(ParsePlan::new(&self.file, &self.settings, columns)?))))
    }
}

fn read(file: &SourceFile, settings: &Settings, columns: Projection) -> Result<Contents> {
    let plan = ParsePlan::new(file, settings, columns)?;
    let extent = table::measure(&plan)?;
    let table = table::parse(plan.record_blocks()?, extent, &plan.parser, plan.kinds.is_some())?;
    let shape = plan.confirm_shape(table.rows)?;
    let matrix = |cells| Matrix::from(Dense::new(shape, cells)).by_density();
    let numbers = matrix(table.numbers)?;
    if let Some(last) = shape.rows.checked_sub(1) {
        let rows = |start: usize| Ok(numbers.slice_rows(start..last.min(start + totals::BLOCK_ROWS)));
        let above = (0..last).step_by(totals::BLOCK_ROWS).map(rows);
        totals::require_none(&plan, &numbers.slice_rows(last..shape.rows), above)?;
    }
    let Some(kinds) = plan.kinds else {
        return Ok(Contents::Matrix { cells: numbers, names: plan.matrix_names() });
    };
    let columns = plan.names.into_iter().zip(kinds).map(|(name, kind)| Column { name, kind }).collect();
    Ok(Contents::Frame(Frame { columns, numbers, texts: matrix(table.texts)?, dictionary: Arc::new(table.dictionary) }))
}
