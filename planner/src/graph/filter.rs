//! Keeps the rows or columns that a mask picks.

use fedra_common::op::{Axis, Op, Over, Reduction};
use fedra_common::{Matrix, Result};

use super::divide::RangeTask;
use super::metadata::Metadata;
use super::rows::RowSet;
use super::{Graph, Handle, Tensor};
use crate::FederationMap;
use crate::placement::rules::{self, Division};

/// A filter that waits to learn how much it keeps, since a node's shape must be known when it is made.
pub struct Filter {
    x: Handle,
    mask: Handle,
    /// The axis that is filtered, as `x` is stored.
    axis: Axis,
    /// The ranges of `x` and the mask, if each is filtered on its own.
    ranges: Option<FederationMap>,
    transposed: bool,
    metadata: Metadata,
    /// The rows of `x` and the mask, before the filter.
    rows: Option<RowSet>,
    /// How many rows or columns pass: one cell for each range or cohort, or else one for the whole.
    pub counts: Vec<Handle>,
}

impl Graph {
    /// Starts a filter for the rows or columns of `x` at which `mask`, a column or row of zeros and ones, is one.
    pub fn filter(&mut self, x: &Tensor, axis: Axis, mask: &Tensor) -> Result<Filter> {
        Op::Filter { axis, kept: 0 }.shape(&[x.shape(), mask.shape()])?;
        let metadata = match axis {
            Axis::Rows => x.metadata.of_some_rows(),
            Axis::Cols => x.metadata.of_columns_at(self.cells(&mask.node, 0).filter(|_| !mask.node.is_federated()))?,
        };
        let (transposed, axis) = (x.transposed, if x.transposed { axis.other() } else { axis });
        let mask = self.oriented(mask, transposed)?;
        let (mut x, mut mask) = (self.resolved(x.node.clone())?, self.resolved(mask)?);
        let rows = if axis == Axis::Rows { self.pair([&x, &mask]) } else { None };

        let division = rules::divide(&Op::Filter { axis, kept: 0 }.into(), &[&*x, &*mask], axis.resize(x.shape, 0));
        let ranges = if let Division::Filter(map) = division { Some(map) } else { None };
        let leader = [&mask, &x].into_iter().find(|node| node.is_masked() && ranges.is_some()).cloned();
        if let Some(leader) = leader {
            (x, mask) = (self.align_with(&x, &leader)?, self.align_with(&mask, &leader)?);
            let counts = self.count_ranges(&mask, |_| Op::Reduce(Reduction::Sum, Over::All))?;
            return Ok(Filter { x, mask, axis, ranges: leader.map().cloned(), transposed, metadata, rows, counts });
        }
        let mut spans = vec![0..mask.shape.rows; 1];
        if let Some(map) = &ranges {
            (x, mask) = (self.align(&x, map)?, self.align(&mask, map)?);
            spans = map.spans().map(|(_, rows)| rows).collect();
        }
        let mut counts = Vec::new();
        for rows in spans {
            let part = self.slice(&mask.clone().into(), Axis::Rows, rows)?;
            counts.push(self.summarise_range(Reduction::Sum, Over::All, part)?.node);
        }
        Ok(Filter { x, mask, axis, ranges, transposed, metadata, rows, counts })
    }

    /// Finishes a filter. `kept` holds the values of its counts.
    pub fn filtered(&mut self, filter: Filter, kept: &[usize]) -> Result<Tensor> {
        let Filter { x, mask, axis, ranges, transposed, metadata, rows, .. } = filter;
        let op = Op::Filter { axis, kept: kept.iter().fold(0, |total, &count| count.saturating_add(total)) };
        let shape = op.shape(&[x.shape, mask.shape])?;
        let rows = rows.map(|rows| if shape == x.shape { rows } else { rows.filtered(&mask) });
        let node = match ranges {
            _ if shape.cells() == 0 => self.insert_value(Matrix::zeros(shape)?),
            // The number of each site's rows then stays public.
            Some(_) if shape == x.shape && x.is_masked() => x,
            Some(map) => {
                let ranges = map.ranges().iter().zip(self.rows_by_range(&mask, kept)).enumerate();
                let tasks = ranges.filter_map(|(at, (range, kept))| {
                    Some(RangeTask::new(range.site, kept?, Op::Filter { axis, kept: kept? }, [(0, at), (1, at)]))
                });
                self.add_ranges(op, tasks.collect(), vec![x, mask], shape)?
            }
            None => self.add_op(op, vec![x, mask])?,
        };
        self.record_rows(&node, rows);
        Ok(Tensor { node, transposed, metadata })
    }
}
