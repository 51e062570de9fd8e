//! Long random runs of assignments and binds give what they give on a plain table, however the matrix is split.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{AT_OPEN_SITES, cell, numbers, sites};

const SIDE: usize = 70;

type Table = Vec<Vec<f64>>;

struct Program {
    random: ChaCha8Rng,
    text: String,
    /// The values of `X`, and of `A` so far.
    x: Table,
    a: Table,
    expected: Vec<f64>,
}

impl Program {
    /// An expression of this shape, and its value.
    fn block(&mut self, rows: usize, cols: usize) -> (String, Table) {
        let kind = self.random.random_range(0..4);
        let (name, source) = if kind == 0 { ("X", &self.x) } else { ("A", &self.a) };
        if kind >= 2 || rows > source.len() || cols > source[0].len() {
            let (row, col) = (self.random.random_range(0..SIDE), self.random.random_range(0..SIDE));
            let value = self.x[row][col];
            let text = if kind == 2 { format!("sum(X[{}, {}])", row + 1, col + 1) } else { value.to_string() };
            return (format!("matrix({text}, {rows}, {cols})"), vec![vec![value; cols]; rows]);
        }
        let top = self.random.random_range(0..=source.len() - rows);
        let left = self.random.random_range(0..=source[0].len() - cols);
        let cells =
            source[top..top + rows].iter().map(|row| Vec::from_iter(row[left..left + cols].iter().map(|it| it + 1.0)));
        (format!("({name}[{}:{}, {}:{}] + 1)", top + 1, top + rows, left + 1, left + cols), cells.collect())
    }

    /// Edits of one kind, as a loop would make them: in order, or scattered.
    fn run_of_edits(&mut self) {
        let (kind, is_scattered) = (self.random.random_range(0..9), self.random.random());
        for step in 0..self.random.random_range(10..50) {
            let (height, width) = (self.a.len(), self.a[0].len());
            let thickness = if is_scattered { self.random.random_range(1..4) } else { 1 };
            let (rows, cols) = match kind {
                0 | 5 | 6 => (thickness, width),
                1 | 7 | 8 => (height, thickness),
                2 => (thickness, 9),
                3 => (9, thickness),
                _ => (1, 1),
            };
            let (text, block) = self.block(rows, cols);
            let mut place =
                |room: usize| if is_scattered { self.random.random_range(0..=room) } else { step % (room + 1) };
            let (top, left) = (place(height - rows), place(width - cols));
            let statement = match kind {
                ..=4 => {
                    self.a[top..]
                        .iter_mut()
                        .zip(block)
                        .for_each(|(row, new)| row[left..left + cols].copy_from_slice(&new));
                    format!("A[{}:{}, {}:{}] = {text}", top + 1, top + rows, left + 1, left + cols)
                }
                5 => {
                    self.a.extend(block);
                    format!("A = rbind(A, {text})")
                }
                6 => {
                    self.a.splice(..0, block);
                    format!("A = rbind({text}, A)")
                }
                7 => {
                    for (row, new) in self.a.iter_mut().zip(block) {
                        row.extend(new);
                    }
                    format!("A = cbind(A, {text})")
                }
                _ => {
                    for (row, new) in self.a.iter_mut().zip(block) {
                        row.splice(..0, new);
                    }
                    format!("A = cbind({text}, A)")
                }
            };
            self.text += &(statement + "\n");
        }
    }

    /// Keeps `A` as it is now, to be checked at the end, so that later edits must not show in it.
    fn keep_version(&mut self) {
        let weigh = |(at, cell): (usize, &f64)| (at % 1009 + 1) as f64 * cell;
        self.expected.push(self.a.iter().flatten().enumerate().map(weigh).sum());
        self.text += "versions = append(versions, A)\n";
    }
}

#[test]
fn long_runs_of_edits_agree_with_a_plain_table() {
    let scratch = sites(SIDE / 2, SIDE);
    let starts = ["X = D; A = X", "X = t(D); A = X", "X = D; A = matrix(0, nrow(X), ncol(X))"];
    for seed in 0..12 {
        let (start, table) = (seed % 3, |cell: fn(usize, usize) -> f64| {
            Table::from_iter((0..SIDE).map(|row| Vec::from_iter((0..SIDE).map(|col| cell(row, col)))))
        });
        let x = if start == 1 { table(|row, col| cell(col, row)) } else { table(cell) };
        let a = if start == 2 { table(|_, _| 0.0) } else { x.clone() };
        let text = format!("D = matrix(federated('d'), {SIDE}, {SIDE}); versions = list(); {}\n", starts[start]);
        let mut program = Program { random: ChaCha8Rng::seed_from_u64(seed as u64), text, x, a, expected: Vec::new() };
        for _ in 0..5 {
            program.run_of_edits();
            program.keep_version();
        }
        let script = program.text
            + "for (i in 1:length(versions)) {
                 V = as.matrix(versions[i])
                 print(sum(V * (matrix(seq(0, length(V) - 1), nrow(V), ncol(V)) %% 1009 + 1)))
               }";
        assert_eq!(numbers(scratch.run(&script, &AT_OPEN_SITES).printed()), program.expected, "{script}");
    }
}
