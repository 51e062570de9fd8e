//! Joins the files that sites have opened into one matrix or frame.

use std::rc::Rc;

use fedra_common::data::frame::{Column, ColumnType};
use fedra_common::op::{Axis, Op};
use fedra_common::policy::Release;
use fedra_common::protocol::udf::Opened;
use fedra_common::{Matrix, Result, Shape};
use fedra_planner::graph::{DataSet, Graph, Names, Tensor};
use fedra_planner::{Range, SiteId};

use super::tiling::{self, Tile};
use crate::exec::frame::{Frame, columns, layers};

/// Data that has been opened at the sites.
pub enum FederatedData {
    Matrix(Tensor),
    Frame(Rc<Frame>),
}

/// A file that a site has opened.
pub struct Part {
    pub site: SiteId,
    /// The file's first layer: a matrix, or a frame's numbers.
    pub file: Opened,
    /// A frame's codes and checks.
    texts: Vec<Opened>,
}

impl Part {
    /// Makes a part of a file's layers. None unless a frame's layers have one shape, and a type for each column.
    pub fn new(site: SiteId, mut layers: Vec<Opened>) -> Option<Self> {
        let file = layers.remove(0);
        let fits = |layer: &Opened| layer.shape == file.shape && file.column_types.len() == file.shape.cols;
        layers.iter().all(fits).then_some(Self { site, file, texts: layers })
    }

    fn layers(&self) -> impl Iterator<Item = &Opened> {
        [&self.file].into_iter().chain(&self.texts)
    }

    fn layer(&self, at: usize) -> &Opened {
        self.layers().nth(at).expect("all parts have the same layers")
    }

    pub fn is_frame(&self) -> bool {
        !self.texts.is_empty()
    }

    /// Whether its site releases it only as masked shares.
    pub fn is_masked(&self, graph: &Graph) -> bool {
        graph.is_member(self.site) && self.file.policy.release == Release::Aggregates
    }

    /// The type of a column. A matrix that gives no types has numbers.
    pub fn kind(&self, col: usize) -> ColumnType {
        self.file.column_types.get(col).copied().unwrap_or(ColumnType::Fp64)
    }

    /// Has the site drop the part.
    pub fn free(&self, graph: &mut Graph) {
        for layer in self.layers() {
            graph.free_at_site(self.site, layer.id);
        }
    }

    /// The part's columns. A file with no rows may give no names or types.
    fn columns(&self) -> Result<Vec<Column>> {
        let Opened { shape, column_names, column_types, .. } = &self.file;
        let kind = |col: usize| column_types.get(col).copied().unwrap_or(ColumnType::String);
        let mut columns = columns::unnamed(shape.cols, kind)?.to_vec();
        for (column, name) in columns.iter_mut().zip(column_names) {
            column.name = name.clone();
        }
        Ok(columns)
    }
}

/// Stacks parts that were opened together, one below the other. They have no `data_set` if they were opened by address.
pub fn stack(graph: &mut Graph, parts: &[Part], data_set: Option<&Rc<DataSet>>) -> Result<FederatedData> {
    if !parts[0].is_frame() {
        let header = parts.iter().find(|part| part.file.shape.rows > 0).map(|part| &part.file.column_names);
        let matrix = stack_layer(graph, parts, 0)?;
        let matrix = graph.opened_from(matrix, data_set.cloned());
        let header = header.filter(|header| !header.is_empty() && header.len() == matrix.shape().cols);
        return Ok(FederatedData::Matrix(matrix.with_names(header.map(|it| Names::of_header(it.iter())).transpose()?)));
    }
    let mut each = parts.iter().map(Part::columns).collect::<Result<Vec<_>>>()?;
    let layers = layers(|at| stack_layer(graph, parts, at).map(|layer| graph.opened_from(layer, data_set.cloned())))?;
    each.retain(|columns| columns.len() == layers[0].shape().cols);
    let columns = columns::stacked(each.iter().map(Vec::as_slice))?;
    Ok(FederatedData::Frame(Frame { columns, layers, holders: parts.iter().map(|part| part.site).collect() }.into()))
}

fn stack_layer(graph: &mut Graph, parts: &[Part], at: usize) -> Result<Tensor> {
    let map = parts.iter().map(|part| Range { site: part.site, rows: part.file.shape.rows }).collect();
    let cols = parts.iter().map(|part| part.file.shape.cols).max().unwrap_or(0);
    if parts.iter().all(|part| part.file.shape.rows == 0) {
        return Ok(graph.constant(Matrix::zeros(Shape::new(0, cols))?));
    }
    let density = parts.iter().map(|part| part.layer(at).density).fold(0.0, f64::max);
    let restricted = parts.iter().find(|part| part.file.policy.release == Release::Aggregates);
    let media = parts.iter().map(|part| (part.site, part.layer(at).medium)).collect();
    let masked = parts.iter().filter(|part| part.is_masked(graph));
    let pooled_min_rows = masked.map(|part| part.file.policy.min_rows.max(1)).max().unwrap_or(0);
    graph.source(parts[0].layer(at).id, map, cols, density, media, (restricted.map(|part| part.site), pooled_min_rows))
}

/// Joins the parts at these positions, which were opened one by one, as their tiles lie.
pub fn assemble(graph: &mut Graph, tiles: &[Tile], parts: &[Part], positions: Vec<usize>) -> Result<FederatedData> {
    if let [only] = positions[..] {
        return stack(graph, &parts[only..=only], None);
    }
    let (axis, bands) = tiling::bands(tiles, positions)?;
    // Files side by side are transposed where they lie, which makes them ranges of rows of the transpose.
    let is_split_by_columns = axis == Axis::Cols && bands.iter().all(|band| band.len() == 1);
    let (mut matrices, mut frames) = (Vec::new(), Vec::new());
    for band in bands {
        let piece = assemble(graph, tiles, parts, band)?;
        let mut stored = |cells: &Tensor| match is_split_by_columns {
            true => Ok(graph.apply(Op::Transpose, std::slice::from_ref(cells))?.t()),
            false => Ok(cells.clone()),
        };
        match piece {
            FederatedData::Frame(frame) => frames.push(frame.map(|_, layer| stored(layer))?),
            FederatedData::Matrix(matrix) => matrices.push(stored(&matrix)?),
        }
    }
    Ok(match frames.is_empty() {
        true => FederatedData::Matrix(graph.bind(axis, &matrices)?),
        false => FederatedData::Frame(Frame::bind(graph, axis, &frames)?.into()),
    })
}
