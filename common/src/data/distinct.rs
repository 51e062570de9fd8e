//! The distinct values of a matrix.

use std::sync::Arc;

use crate::memory::Buffer;
use crate::{Result, ensure};

/// Distinct values in rising order, each with the number of rows that hold it. NaN is never among them. Cloning shares
/// them.
///
/// This is not a matrix, because its size depends on the data, while the shape of an op's result must follow from the
/// shapes of its inputs.
#[derive(Clone, Debug)]
pub struct DistinctValues(Arc<(Buffer<f64>, Buffer<u64>)>);

impl DistinctValues {
    /// Checks that the values rise, and that each has a count of at least 1.
    pub fn new(values: Buffer<f64>, counts: Buffer<u64>) -> Result<Self> {
        let rise = values.is_sorted_by(|a, b| a < b) && !values.first().is_some_and(|first| first.is_nan());
        ensure!(rise, "distinct values must rise");
        ensure!(counts.len() == values.len() && !counts.contains(&0), "each distinct value must have a count");
        Ok(Self(Arc::new((values, counts))))
    }

    pub fn values(&self) -> &[f64] {
        &self.0.0
    }

    /// For each value, the number of rows that hold it.
    pub fn counts(&self) -> &[u64] {
        &self.0.1
    }

    /// Each value with its count.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (f64, u64)> {
        self.values().iter().copied().zip(self.counts().iter().copied())
    }
}
