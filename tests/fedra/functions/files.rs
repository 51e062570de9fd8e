//! `read` and `write` as scripts use them.

use super::{COLS, SITE_ROWS, assert_holds_in, study};
use crate::support::Worker;

const FORMATS: [&str; 6] = ["csv", "text", "mm", "libsvm", "parquet", "binary"];

#[test]
fn every_format_keeps_every_bit_and_can_be_served() {
    let scratch = study();
    std::fs::create_dir_all(scratch.path("served")).unwrap();
    let opening = "X = read('x.csv', format='csv'); Sparse = rbind(X * (X > 0.99), matrix(0, 1, ncol(X)))\n";
    let round_trips = FORMATS.map(|format| {
        format!(
            "write(federated('x'), 'dense_{format}', format='{format}')
             write(Sparse, 'served/{format}', format='{format}')
             ?near(read('dense_{format}'), X, 0) & near(read('served/{format}'), Sparse, 0)\n"
        )
    });
    assert_holds_in(
        &scratch,
        &(opening.to_owned() + &round_trips.concat()),
        &["--simulate", "sites", "--release", "rows"],
    );

    let worker = Worker::start(&scratch.path("served"), &["--release", "rows"]);
    let served = FORMATS.map(|format| {
        let address = format!("{}/{format}", worker.address);
        format!("?near(federated(addresses=list('{address}'), ranges=list(list(0, 0), list(301, 24))), Sparse, 0)\n")
    });
    assert_holds_in(&scratch, &(opening.to_owned() + &served.concat()), &["--insecure"]);
}

#[test]
fn a_federated_file_names_its_parts() {
    let scratch = study();
    let workers = ["a", "b", "c"].map(|site| Worker::start(&scratch.path("sites").join(site), &[]));
    let parts = workers.iter().enumerate().map(|(site, worker)| {
        let first: usize = SITE_ROWS[..site].iter().sum();
        serde_json::json!({
            "address": worker.address, "filepath": "x.csv", "dataType": "MATRIX",
            "begin": [first, 0], "end": [first + SITE_ROWS[site], COLS],
        })
    });
    scratch.write("parts.json", parts.rev().collect::<serde_json::Value>().to_string());
    scratch.write("parts.json.mtd", r#"{"data_type": "matrix", "format": "federated", "rows": 300, "cols": 24}"#);
    let script = "X = read('parts.json'); Pooled = read('x.csv', format='csv')
         ?near(t(X) %*% X, t(Pooled) %*% Pooled) & near(colSums(X[1:100, ]), colSums(Pooled[1:100, ]))";
    assert_holds_in(&scratch, script, &["--insecure"]);
}
