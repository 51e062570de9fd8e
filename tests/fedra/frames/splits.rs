//! However a frame is split, a script prints what it prints on the pooled file.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Scratch, Worker, assert_close};

const COLS: usize = 5;

const SCRIPT: &str = r#"
    n = nrow(F)
    print(rbind(F[2:(n - 1), 2:4], F[1, 2:4]))
    print(detectSchema(F))
    print(removeEmpty(target=F, margin="rows", select=as.matrix(F[, 1] != "b")))
    print(replace(target=F, pattern=1, replacement="one") == F)
    G = F
    G[2:(n - 1), 1:2] = F[3:n, 4:5]
    G[n, 3] = "last"
    print(G)
    print(unique(as.matrix(F[, 2:3])))
    specs = list(
      "{ids: true, recode: [1, 2], dummycode: [4, 5], impute: [{id: 3, method: global_mean}, {id: 4, method: global_mode}]}",
      "{ids: true, hash: [1, 4], K: 7, dummycode: [1, 3], recode: [5], omit: [2, 5], bin: [{id: 3, method: equi-height, numbins: 3}]}")
    for (i in 1:2) {
      spec = as.scalar(specs[i])
      [X, M] = transformencode(target=F, spec=spec)
      print(X)
      print(transformapply(target=F[3:n, ], spec=spec, meta=M))
      print(transformdecode(target=X, spec=spec, meta=M))
    }
"#;

#[test]
fn rows_columns_and_grids_give_the_pooled_output() {
    let scratch = Scratch::new();
    let workers = ["a", "b"].map(|site| Worker::start(&scratch.path(site), &["--release", "rows"]));
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    for (case, rows) in [9, 31, 300].into_iter().enumerate() {
        let (words, numbers) = (["a", "b", "Zoë", "1", "1.0", "01", ""], ["1", "1.0", "0", "-2.5", "30", "7", ""]);
        let mut cell = |col| if matches!(col, 1 | 2) { numbers } else { words }[rng.random_range(0..7)];
        let cells: Vec<Vec<&str>> = (0..rows).map(|_| (0..COLS).map(&mut cell).collect()).collect();
        let write = |path: &str, [top, bottom]: [usize; 2], [left, right]: [usize; 2]| {
            scratch.write(
                path,
                cells[top..bottom].iter().map(|row| row[left..right].join(",") + "\n").collect::<String>(),
            );
            let mtd = format!(r#"{{"data_type": "frame", "rows": {}, "cols": {}}}"#, bottom - top, right - left);
            scratch.write(&format!("{path}.mtd"), mtd);
        };
        write("pooled.csv", [0, rows], [0, COLS]);
        let pooled = scratch.run(&format!("F = read(\"pooled.csv\")\n{SCRIPT}"), &[]);

        let (row, col) = (rng.random_range(1..rows - 1), rng.random_range(1..COLS - 1));
        let layouts: [(&[usize], &[usize]); 3] = [
            (&[0, row, row + 1, rows], &[0, COLS]),
            (&[0, rows], &[0, col, col + 1, COLS]),
            (&[0, row, rows], &[0, col, COLS]),
        ];
        for (layout, (row_cuts, col_cuts)) in layouts.into_iter().enumerate() {
            let (mut addresses, mut ranges) = (Vec::new(), Vec::new());
            for (&down, &across) in
                row_cuts.array_windows().flat_map(|down| col_cuts.array_windows().map(move |it| (down, it)))
            {
                let (site, file) = (addresses.len() % 2, format!("{case}-{layout}-{}.csv", addresses.len()));
                write(&format!("{}/{file}", ["a", "b"][site]), down, across);
                addresses.push(format!("\"{}/{file}\"", workers[site].address));
                ranges.push(format!("list({}, {}), list({}, {})", down[0], across[0], down[1], across[1]));
            }
            let (addresses, ranges) = (addresses.join(", "), ranges.join(", "));
            let script =
                format!("F = federated(type=\"frame\", addresses=list({addresses}), ranges=list({ranges}))\n{SCRIPT}");
            let planner = ["federated", "cost", "federated"][case];
            assert_close(pooled.printed(), scratch.run(&script, &["--insecure", "--planner", planner]).printed(), 1e-9);
        }
    }
}
