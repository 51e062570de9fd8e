//! The ways in which a script can come to hold a matrix.

use std::ops::Range;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::cells::Cells;
use crate::support::{Scratch, Worker};

/// Each piece is a site and how many rows or columns it holds.
pub type Split = Vec<(usize, usize)>;

#[derive(Clone, Debug)]
pub enum Placement {
    Local,
    /// At the coordinator, and stored as its transpose.
    Turned,
    /// At the coordinator, but waiting for a value from a site.
    Pending,
    Rows(Split),
    Cols(Split),
    /// Split both ways.
    Grid(Split, Split),
    /// So many rows are at the coordinator, and the rest at sites.
    Shared(usize, Split),
}

impl Placement {
    pub fn draw(rng: &mut ChaCha8Rng, rows: usize, cols: usize) -> Self {
        match rng.random_range(0..10) {
            0 => Self::Local,
            1 => Self::Turned,
            2 => Self::Pending,
            3 => Self::Grid(draw_split(rng, rows), draw_split(rng, cols)),
            4 if rows > 1 => Self::Shared(rows / 2, draw_split(rng, rows - rows / 2)),
            5 | 6 => Self::Cols(draw_split(rng, cols)),
            _ => Self::Rows(draw_split(rng, rows)),
        }
    }
}

/// Up to four pieces, so a site may hold several or none.
pub fn draw_split(rng: &mut ChaCha8Rng, length: usize) -> Split {
    let mut borders: Vec<usize> = (0..rng.random_range(0..4)).map(|_| rng.random_range(0..length)).collect();
    borders.extend([0, length]);
    borders.sort_unstable();
    borders.dedup();
    borders.windows(2).map(|pair| (rng.random_range(0..3), pair[1] - pair[0])).collect()
}

fn spans(split: &Split) -> Vec<(usize, Range<usize>)> {
    let mut end = 0;
    let span = |&(site, length): &(usize, usize)| {
        end += length;
        (site, end - length..end)
    };
    split.iter().map(span).collect()
}

/// Three sites that release anything, and the analyst's folder.
pub struct Sites {
    pub scratch: Scratch,
    workers: [Worker; 3],
    files: usize,
}

impl Sites {
    pub fn start() -> Self {
        let scratch = Scratch::new();
        let workers = ["0", "1", "2"].map(|site| Worker::start(&scratch.path(site), &["--release", "rows"]));
        Self { scratch, workers, files: 0 }
    }

    /// Writes the files, and gives the expression that reads them.
    pub fn place(&mut self, cells: &Cells, placement: &Placement) -> String {
        let (all_rows, all_cols) = (vec![(0, cells.rows)], vec![(0, cells.cols)]);
        match placement {
            Placement::Local => format!("read(\"0/{}\", format=\"csv\")", self.write(0, cells)),
            Placement::Turned => format!("t({})", self.place(&cells.t(), &Placement::Local)),
            Placement::Pending => {
                let one = self.place(&Cells::new(1, 1, |_, _| 1.0), &Placement::Rows(vec![(1, 1)]));
                format!("{} * sum({one})", self.place(cells, &Placement::Local))
            }
            Placement::Rows(split) => self.federate(cells, split, &all_cols),
            Placement::Cols(split) => self.federate(cells, &all_rows, split),
            Placement::Grid(rows, cols) => self.federate(cells, rows, cols),
            Placement::Shared(local, split) => {
                let (above, below) = (cells.pick(0..*local), cells.pick(*local..cells.rows));
                format!("rbind({}, {})", self.place(&above, &Placement::Local), self.federate(&below, split, &all_cols))
            }
        }
    }

    fn federate(&mut self, cells: &Cells, rows: &Split, cols: &Split) -> String {
        let (mut addresses, mut ranges) = (Vec::new(), Vec::new());
        for (row_site, rows) in spans(rows) {
            for (col_site, cols) in spans(cols) {
                let site = (row_site + col_site) % 3;
                ranges.push(format!("list({}, {}), list({}, {})", rows.start, cols.start, rows.end, cols.end));
                let file = self.write(site, &cells.part(rows.clone(), cols));
                addresses.push(format!("\"{}/{file}\"", self.workers[site].address));
            }
        }
        format!("federated(addresses=list({}), ranges=list({}))", addresses.join(", "), ranges.join(", "))
    }

    fn write(&mut self, site: usize, cells: &Cells) -> String {
        self.files += 1;
        let line = |row| cells.row(row).iter().map(f64::to_string).collect::<Vec<_>>().join(",") + "\n";
        let file = format!("{}.csv", self.files);
        self.scratch.write(&format!("{site}/{file}"), (0..cells.rows).map(line).collect::<String>());
        file
    }
}
