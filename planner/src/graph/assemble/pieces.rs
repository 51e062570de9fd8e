//! A matrix as a row or column of other matrices, in which a span can be read or replaced without touching the rest.

use std::collections::BTreeMap;
use std::ops::Range;

use fedra_common::op::Axis;

use crate::graph::Handle;

/// The number of neighbouring pieces of one level that are joined into a piece of the next. So a loop keeps few values
/// alive, here and at the sites, and copies each cell only once for each level.
const PIECES_PER_LEVEL: usize = 32;

#[derive(Clone)]
pub struct Piece {
    pub node: Handle,
    /// The rows or columns of the node that belong to the piece.
    pub span: Range<usize>,
    /// How often its cells have been joined. A remnant of a larger matrix has no level, and is not joined with others.
    level: Option<u8>,
}

#[derive(Clone)]
pub struct Pieces {
    pub axis: Axis,
    /// The key of position 0. It falls as pieces are put in front, so that the others keep their keys.
    origin: isize,
    by_start: BTreeMap<isize, Piece>,
}

impl Pieces {
    pub fn of(node: Handle, axis: Axis) -> Self {
        let piece = Piece { span: 0..axis.length(node.shape), node, level: None };
        Self { axis, origin: 0, by_start: [(0, piece)].into() }
    }

    /// Moves the pieces out, and leaves none behind.
    pub fn take(&mut self) -> Self {
        Self { by_start: std::mem::take(&mut self.by_start), ..*self }
    }

    fn key(&self, position: usize) -> isize {
        self.origin + position as isize
    }

    /// The pieces at these positions, cut to fit. There must be at least one position.
    pub fn within(&self, positions: Range<usize>) -> Vec<Piece> {
        let (from, to) = (self.key(positions.start), self.key(positions.end));
        let (&first, _) = self.by_start.range(..=from).next_back().expect("a piece starts at position 0");
        let cut = |(&start, piece): (&isize, &Piece)| {
            self.part(piece, (from - start).max(0) as usize..piece.span.len().min((to - start) as usize))
        };
        self.by_start.range(first..to).map(cut).collect()
    }

    /// A slice of a piece. It keeps its level only if it still covers more than half of its node.
    fn part(&self, piece: &Piece, positions: Range<usize>) -> Piece {
        let level = piece.level.filter(|_| 2 * positions.len() > self.axis.length(piece.node.shape));
        let span = piece.span.start + positions.start..piece.span.start + positions.end;
        Piece { node: piece.node.clone(), span, level }
    }

    /// Makes room for this many positions before the first.
    pub fn shift(&mut self, positions: usize) {
        self.origin -= positions as isize;
    }

    /// Puts a node in place of whatever lies at its positions.
    pub fn put(&mut self, position: usize, node: Handle, level: u8) {
        let length = self.axis.length(node.shape);
        let (from, to) = (self.key(position), self.key(position + length));
        self.cut_at(from);
        self.cut_at(to);
        while let Some((&covered, _)) = self.by_start.range(from..to).next() {
            self.by_start.remove(&covered);
        }
        self.by_start.insert(from, Piece { node, span: 0..length, level: Some(level) });
    }

    /// Splits the piece that lies across a key, so that a piece starts there.
    fn cut_at(&mut self, key: isize) {
        let Some((&start, piece)) = self.by_start.range(..key).next_back() else { return };
        let (offset, length) = ((key - start) as usize, piece.span.len());
        if offset < length {
            let parts = [(start, self.part(piece, 0..offset)), (key, self.part(piece, offset..length))];
            self.by_start.extend(parts);
        }
    }

    /// The positions of the pieces of this level around the one that starts at `position`, if they are enough to join.
    pub fn full_run(&self, position: usize, level: u8) -> Option<Range<usize>> {
        let (key, is_peer) = (self.key(position), |piece: &&Piece| piece.level == Some(level));
        let measure = |(count, length), piece: &Piece| (count + 1, length + piece.span.len());
        let before = self.by_start.range(..key).rev().map(|(_, piece)| piece).take_while(is_peer).fold((0, 0), measure);
        let after = self.by_start.range(key..).map(|(_, piece)| piece).take_while(is_peer).fold((0, 0), measure);
        (before.0 + after.0 >= PIECES_PER_LEVEL).then(|| position - before.1..position + after.1)
    }
}
