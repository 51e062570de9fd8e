//! Slices and joins of compressed matrices, which share the codes of their inputs.

use std::ops::Range;

use super::{Compressed, Group, Stored};
use crate::{Dense, Result, Shape};

impl Compressed {
    pub(crate) fn slice_rows(&self, rows: Range<usize>) -> Self {
        let groups = self.groups.iter().map(|group| match &group.codes {
            Some((codes, first)) => Group { codes: Some((codes.clone(), first + rows.start)), ..group.clone() },
            None => Group::plain(group.columns.clone(), group.dictionary.slice_rows(rows.clone())),
        });
        Self::new(self.shape.with_rows(rows.len()), groups.collect())
    }

    /// A slice of columns. A dictionary that loses columns may then have equal entries, which does no harm.
    pub(crate) fn slice_columns(&self, wanted: Range<usize>) -> Result<Self> {
        let groups = self.groups.iter().filter_map(|group| {
            let kept = group.columns.iter().enumerate().filter(|(_, col)| wanted.contains(col));
            let (places, columns): (Vec<usize>, Vec<usize>) = kept.map(|(at, col)| (at, col - wanted.start)).unzip();
            let dictionary = match places.len() {
                0 => return None,
                all if all == group.columns.len() => Ok(group.dictionary.clone()),
                some => Dense::from_fn(Shape::new(group.dictionary.shape().rows, some), |code, at| {
                    group.dictionary.row(code)[places[at]]
                }),
            };
            Some(dictionary.map(|dictionary| Group { columns, dictionary, codes: group.codes.clone() }))
        });
        Ok(Self::new(Shape::new(self.shape.rows, wanted.len()), groups.collect::<Result<_>>()?))
    }

    /// Joins the columns of the inputs. Each plain input becomes a group with no codes.
    pub(crate) fn side_by_side(inputs: &[&Stored], shape: Shape) -> Result<Self> {
        let (mut groups, mut first) = (Vec::new(), 0);
        for input in inputs.iter().filter(|input| input.shape().cols > 0) {
            let end = first + input.shape().cols;
            match input {
                Stored::Plain(_) | Stored::Streamed(_) => {
                    groups.push(Group::plain((first..end).collect(), input.whole()?.to_dense()?.into_owned()))
                }
                Stored::Compressed(x) => groups.extend(x.groups.iter().map(|group| Group {
                    columns: group.columns.iter().map(|col| first + col).collect(),
                    ..group.clone()
                })),
            }
            first = end;
        }
        Ok(Self::new(shape, groups))
    }
}
