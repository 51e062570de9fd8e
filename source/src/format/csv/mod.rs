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

use fedra_common::Result;

use self::plan::ParsePlan;
use self::scan::CsvScan;
use self::table::Table;
use super::{Format, Magic, Mtd};
use crate::output::unwritable;
use crate::settings::Settings;
use crate::source::{BatchSink, Projection, Scan, Scratch, Source};
use crate::{Contents, Options, SourceFile, Version};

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

    fn layout(&self) -> Result<Options> {
        Ok(ParsePlan::new(&self.file, &self.settings, None)?.layout())
    }

    fn read(&self, columns: Projection) -> Result<Contents> {
        read(&self.file, &self.settings, columns)
    }

    fn stream(&self, columns: Projection, _: Scratch, sink: &mut BatchSink) -> Result<bool> {
        scan::stream(ParsePlan::new(&self.file, &self.settings, columns)?, sink).map(|()| true)
    }

    fn scan(&self, columns: Projection) -> Result<Option<Box<dyn Scan + '_>>> {
        let plan = ParsePlan::new(&self.file, &self.settings, columns)?;
        Ok(plan.frame_columns().is_none().then(|| Box::new(CsvScan(plan)) as _))
    }

    /// SystemDS cuts one text into parts, so only the first has a header. Its folders have a `.mtd` file with their
    /// rows, or parts with its own names.
    fn spans_parts(&self) -> bool {
        let mut paths = self.file.part_paths();
        (self.file.mtd.is_some() && self.settings.rows.is_some())
            || paths.all(|path| path.to_str().is_some_and(|name| name.starts_with("0-m-")))
    }
}

fn read(file: &SourceFile, settings: &Settings, columns: Projection) -> Result<Contents> {
    let mut plan = ParsePlan::new(file, settings, columns)?;
    let extent = table::measure(&plan)?;
    let mut table = table::parse(plan.record_blocks()?, extent, &plan.parser)?;
    // A column that began with plain numbers or dates has other cells further down, so all its texts are needed.
    if plan.parser.has_misfits() {
        drop(table);
        plan.parser.keep_texts_of_misfits();
        table = table::parse(plan.record_blocks()?, extent, &plan.parser)?;
    }
    let rows = plan.confirm_shape(table.rows)?.rows;
    let contents = Table { rows, ..table }.into_contents(&plan)?;
    if let Some((last, numbers)) = rows.checked_sub(1).zip(contents.numbers()) {
        let block = |start: usize| Ok(numbers.slice_rows(start..last.min(start + totals::BLOCK_ROWS)));
        let above = (0..last).step_by(totals::BLOCK_ROWS).map(block);
        totals::require_none(&plan, &numbers.slice_rows(last..rows), above)?;
    }
    Ok(contents)
}
