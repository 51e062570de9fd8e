//! `--compress`, from the file to the explanation.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Scratch, Worker, assert_close};

const TRAINING: &str = r#"
X = federated("codes")
w = matrix(1, rows=ncol(X), cols=1)
for (i in 1:3) {
  w = t(X) %*% (X %*% w)
  w = w / sum(w)
}
print(sum(w * w) + " " + sum(colVars(X)) + " " + max(X) + " " + sum(t(X) %*% X))
"#;

/// Digits of a few values each, but for a last column that is 1 in three rows alone.
fn codes(rows: usize, cols: usize) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(rows as u64);
    let mut text: Vec<u8> = (1..=cols).flat_map(|col| format!("c{col},").into_bytes()).chain(*b"rare\n").collect();
    for row in 0..rows {
        for col in 0..cols {
            text.extend([b'0' + random.random_range(0..2 + col as u8 % 5), b',']);
        }
        text.extend([b'0' + u8::from(row % (rows / 3 + 1) == 7), b'\n']);
    }
    String::from_utf8(text).unwrap()
}

fn with_common_columns(script: &str, cols: usize) -> String {
    let names: Vec<String> = (1..=cols).map(|col| format!("\"c{col}\"")).collect();
    script.replace(r#""codes""#, &format!("\"codes\", columns=list({})", names.join(", ")))
}

#[test]
fn auto_compresses_where_the_planner_and_the_site_agree() {
    let scratch = Scratch::new();
    scratch.write("sites/large/codes.csv", codes(36_000, 60));
    scratch.write("sites/small/codes.csv", codes(500, 60));
    let script = with_common_columns(TRAINING, 60);
    let run = |script: &str, choice| {
        scratch.run_with_stats(script, &["--simulate", "sites", "--compress", choice, "--explain", "--stats"])
    };

    let (plain, stats) = run(&script, "off");
    assert_eq!(stats["compression"], serde_json::json!({}));
    let (auto, stats) = run(&script, "auto");
    assert_close(plain.printed(), auto.printed(), 1e-12);
    assert_eq!(stats["compression"]["codes"], serde_json::json!({"large": 30.0}));
    let decision = "script.dml:2:5: recommended; large holds it compressed, about 30 to 1; small holds it plain";
    assert!(auto.stderr.contains(decision), "{}", auto.stderr);
    assert!(auto.stderr.contains("compression of codes: about 30 to 1 at large"), "{}", auto.stderr);

    let (unsupported, stats) = run(&format!("{script}print(sum(rowSums(X) ^ 2))"), "auto");
    assert_eq!(stats["compression"], serde_json::json!({}));
    let words = unsupported.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    let conditions = "used in a loop yes script.dml:5:17 never updated conditionally yes every op is supported no \
                      script.dml:9:11 not ultra-sparse yes";
    assert!(words.contains("not recommended") && words.contains(conditions), "{}", unsupported.stderr);
}

#[test]
fn an_ultra_sparse_matrix_is_not_recommended() {
    let scratch = Scratch::new();
    let cells: String = (1..=6000).map(|row| format!("{row} {} 1\n", 1 + row % 600)).collect();
    scratch
        .write("sites/a/codes.mtx", format!("%%MatrixMarket matrix coordinate real general\n6000 600 6000\n{cells}"));
    let ran = scratch.run(TRAINING, &["--simulate", "sites", "--explain"]);
    let words = ran.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("not recommended; a holds it plain") && words.contains("not ultra-sparse no"), "{ran:?}");
}

#[test]
fn a_file_whose_dense_form_does_not_fit_is_compressed_as_it_loads() {
    let scratch = Scratch::new();
    scratch.write("site/codes.csv", codes(200_000, 24));
    // Dense, it takes 38 MB, and it may not stream.
    let worker = Worker::start(&scratch.path("site"), &["--memory", "24MB", "--spool-quota", "0"]);
    scratch.write("sites.toml", format!("sites.a.address = {:?}", worker.address));
    let script = with_common_columns(TRAINING, 24);
    let run = |choice| scratch.run(&script, &["--federation", "sites.toml", "--insecure", "--compress", choice]);
    run("off").assert_fails(3, &["not enough memory"]);
    assert!(run("auto").printed().contains(" 5.0 "));
}

#[test]
fn the_release_check_holds_on_compressed_data() {
    let scratch = Scratch::new();
    scratch.write("sites/a/codes.csv", codes(3000, 4));
    let run = |expression: &str| {
        let script = format!("X = federated('codes'); print(toString({expression}))");
        scratch.run(&script, &["--simulate", "sites", "--compress", "on"])
    };
    for rare in ["colSums(X)", "colMaxs(X * 2)", "t(X) %*% X", "t(X) %*% X[, 1]", "var(X[, 5])", "sum(X[1:4, 1:4] + 1)"]
    {
        run(rare).assert_fails(3, &["min_rows"]);
    }
    run("X[1:9, ]").assert_fails(3, &["aggregates"]);
    assert_eq!(run("colMaxs(X[, 1:4])").printed().trim(), "1.000 2.000 3.000 4.000");
}

#[test]
fn missing_codes_and_odd_values_survive() {
    let scratch = Scratch::new();
    scratch.write("sites/a/export.csv", format!("age;chol\n{}", "40;0\r\n-0,0;210\r\n;Inf\r\n\r\n".repeat(50)));
    let settings = "[data_sets.visits]\nfile = 'export.csv'\nrelease = 'rows'\nmissing = { chol = [0] }";
    scratch.write("sites/a/site.toml", settings);
    let script = "X = federated('visits'); print(toString(rbind(X[148:150, ], colSums(is.nan(X))), decimal=0))";
    let (ran, stats) = scratch.run_with_stats(script, &["--simulate", "sites", "--compress", "on"]);
    assert!(stats["compression"]["visits"]["a"].as_f64().unwrap() > 1.0);
    assert_eq!(ran.printed(), scratch.run(script, &["--simulate", "sites", "--compress", "off"]).printed());
    assert!(ran.printed().starts_with("40 NaN\n") && ran.printed().ends_with("NaN Infinity\n50 50\n\n"), "{ran:?}");
}
