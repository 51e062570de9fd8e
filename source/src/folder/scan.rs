//! Reads a folder in batches, so that no more than one of its parts is dense at a time.

use fedra_common::{Dense, Result, Shape};

use super::stack::in_part;
use super::{Part, Stack};
use crate::source::{Batches, Projection, Sample, Scan};
use crate::typing::matrix::needs_whole_read;

pub struct StackScan<'a> {
    stack: &'a Stack,
    wanted: Option<Vec<String>>,
    width: usize,
    names: Option<Vec<String>>,
}

impl<'a> StackScan<'a> {
    /// `None` if the folder has keys, or if its first part gives no batches.
    pub fn new(stack: &'a Stack, wanted: Projection) -> Option<Self> {
        let first = stack.open(stack.folder.first_filled(), stack.settings.data_type).ok()?;
        let scan = first.scan(wanted).ok()?.filter(|_| stack.folder.keys.is_empty())?;
        Some(Self { stack, wanted: wanted.map(Vec::from), width: scan.width(), names: scan.names() })
    }

    /// Runs `read` on the scan of a part. Only a whole read can match up parts whose columns differ.
    fn with_scan<T>(&self, part: &Part, read: impl FnOnce(&dyn Scan) -> Result<T>) -> Result<T> {
        let source = self.stack.open(part, self.stack.settings.data_type)?;
        let scan = source.scan(self.wanted.as_deref()).ok().flatten();
        let scan = scan.filter(|scan| scan.width() == self.width && scan.names() == self.names);
        read(&*scan.ok_or_else(needs_whole_read)?)
            .map_err(|error| if error == needs_whole_read() { error } else { in_part(part)(error) })
    }
}

impl Scan for StackScan<'_> {
    fn width(&self) -> usize {
        self.width
    }

    fn names(&self) -> Option<Vec<String>> {
        self.names.clone()
    }

    fn sample(&self, min_rows: usize) -> Result<Option<Sample>> {
        let largest = self.stack.folder.parts.iter().max_by_key(|part| part.bytes).expect("a folder has a part");
        let factor = self.stack.file.bytes() as f64 / largest.bytes as f64;
        let sample = self.with_scan(largest, |scan| scan.sample(min_rows))?;
        Ok(sample.map(|sample| Sample { total_rows: (sample.total_rows as f64 * factor) as usize, ..sample }))
    }

    fn batches(&self, min_rows: usize) -> Result<Batches<'_>> {
        let (mut parts, mut max_rows) = (self.stack.folder.parts.iter(), 0usize);
        for part in parts.clone() {
            max_rows = max_rows.saturating_add(self.with_scan(part, |scan| Ok(scan.batches(min_rows)?.max_rows))?);
        }
        let (mut pending, mut rows) = (Vec::<Dense>::new().into_iter(), 0);
        let mut next_batch = move || loop {
            if let Some(batch) = pending.find(|batch| batch.shape().rows > 0) {
                rows += batch.shape().rows;
                return Ok(Some(batch));
            }
            let Some(part) = parts.next() else {
                // Each part has checked its own width.
                let settings = &self.stack.settings;
                return settings.confirm_size(Shape::new(rows, settings.cols.unwrap_or(self.width))).map(|_| None);
            };
            pending =
                self.with_scan(part, |scan| scan.batches(min_rows)?.iter.collect::<Result<Vec<_>>>())?.into_iter();
        };
        Ok(Batches { max_rows, iter: Box::new(std::iter::from_fn(move || next_batch().transpose())) })
    }
}
