//! The ranges that a script gives for the parts of a federated matrix, and the check that they tile it.

use std::ops::Range;

use fedra_common::op::Axis;
use fedra_common::{Error, Result, Shape, bail, ensure};

/// The most tiles in one matrix, since overlaps are found by comparing all pairs.
const MAX_TILES: usize = 4096;

/// One file of a federated matrix, and the cells that it stands for.
#[derive(Clone, Debug)]
pub struct Tile {
    /// `SITE/PATH`
    pub address: String,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

impl Tile {
    pub fn shape(&self) -> Shape {
        Shape::new(self.rows.len(), self.cols.len())
    }

    pub fn span(&self, axis: Axis) -> &Range<usize> {
        match axis {
            Axis::Rows => &self.rows,
            Axis::Cols => &self.cols,
        }
    }

    /// Splits the address into the site and the path there.
    pub fn site_and_path(&self) -> Result<(&str, &str)> {
        let place = self.address.split_once('/').filter(|(site, path)| !site.is_empty() && !path.is_empty());
        place.ok_or_else(|| Error::invalid(format!("{:?} is not an address of the form HOST:PORT/PATH", self.address)))
    }
}

/// The shape of the matrix, if the tiles cover each of its cells once.
pub fn check(tiles: &[Tile]) -> Result<Shape> {
    ensure!((1..=MAX_TILES).contains(&tiles.len()), "a federated matrix needs between 1 and {MAX_TILES} addresses");
    let common = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start)..a.end.min(b.end);
    for (position, tile) in tiles.iter().enumerate() {
        ensure!(
            tile.rows.start <= tile.rows.end && tile.cols.start <= tile.cols.end,
            "the range of {:?} ends before it begins",
            tile.address
        );
        for earlier in &tiles[..position] {
            let (rows, cols) = (common(&earlier.rows, &tile.rows), common(&earlier.cols, &tile.cols));
            if !rows.is_empty() && !cols.is_empty() {
                return Err(mismatch(
                    format!("the ranges of {:?} and {:?} overlap", earlier.address, tile.address),
                    rows.start,
                    cols.start,
                ));
            }
        }
    }

    let end = |axis| tiles.iter().map(|tile| tile.span(axis).end).max().unwrap_or(0);
    let shape = Shape::new(end(Axis::Rows), end(Axis::Cols)).checked()?;
    // The first cell of a gap lies in the first row or just below a tile.
    let mut first_rows: Vec<usize> =
        tiles.iter().map(|tile| tile.rows.end).chain([0]).filter(|&row| row < shape.rows).collect();
    first_rows.sort_unstable();
    for row in first_rows {
        let mut spans: Vec<&Range<usize>> =
            tiles.iter().filter(|tile| tile.rows.contains(&row)).map(|tile| &tile.cols).collect();
        spans.sort_by_key(|span| span.start);
        let covered = spans
            .into_iter()
            .fold(0, |covered, span| if span.start <= covered { covered.max(span.end) } else { covered });
        if covered < shape.cols {
            return Err(mismatch("the ranges leave a gap".into(), row, covered));
        }
    }
    Ok(shape)
}

fn mismatch(problem: String, row: usize, col: usize) -> Error {
    Error::invalid(format!("{problem} at list({row}, {col})"))
        .with_help("each address has a begin and an end, counted from 0; the end is the first row and column after it")
}

/// Cuts tiles that are not empty into bands that follow one another along an axis. Each band is their positions.
pub fn bands(tiles: &[Tile], mut positions: Vec<usize>) -> Result<(Axis, Vec<Vec<usize>>)> {
    for axis in [Axis::Rows, Axis::Cols] {
        positions.sort_by_key(|&position| tiles[position].span(axis).start);
        let (mut bands, mut end) = (Vec::<Vec<usize>>::new(), 0);
        for &position in &positions {
            let span = tiles[position].span(axis);
            match bands.last_mut() {
                Some(band) if span.start < end => band.push(position),
                _ => bands.push(vec![position]),
            }
            end = end.max(span.end);
        }
        if bands.len() > 1 {
            return Ok((axis, bands));
        }
    }
    bail!("the ranges interlock; they must be separable by straight cuts between rows or columns")
}

/// The tiles for a rehearsal, in which a copy of the real site's file takes the place of each other site's rows.
pub fn with_stand_ins(mut tiles: Vec<Tile>, is_real: impl Fn(&str) -> bool) -> Result<Vec<Tile>> {
    let is_own = |tile: &Tile| tile.site_and_path().is_ok_and(|(site, _)| is_real(site));
    if tiles.iter().all(is_own) {
        return Ok(tiles);
    }
    let own = tiles.iter().find(|tile| is_own(tile)).cloned();
    let Some(own) = own.filter(|own| tiles.iter().all(|tile| tile.cols == own.cols)) else {
        return Err(Error::invalid("this needs columns that only other sites have"));
    };
    tiles.sort_by_key(|tile| tile.rows.start);
    let mut end = 0;
    for tile in &mut tiles {
        let rows = if is_own(tile) { tile.rows.len() } else { own.rows.len() };
        if !is_own(tile) {
            tile.address = format!("{}/{}", tile.site_and_path()?.0, own.site_and_path()?.1);
        }
        (tile.rows, end) = (end..end + rows, end + rows);
    }
    Ok(tiles)
}
