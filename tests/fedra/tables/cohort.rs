//! One table of typed columns, split among sites in several ways, for the tests of preparation.

use fedra_common::data::frame::date;

use crate::support::{Ran, Scratch};

const ROWS: usize = 360;

/// The rows at each site. Ward C has only the last 120 rows, so most sites lack it.
const SPLITS: [&[usize]; 3] = [&[360], &[120, 0, 240], &[120, 120, 120]];

const OPEN: &str = "P = federated('patients', type='frame')\n";

fn line(row: usize) -> String {
    let unless = |is_missing: bool, cell: String| if is_missing { String::new() } else { cell };
    let seen = 18_000.0 + (row * 13 % 700) as f64 + (row % 4) as f64 * 0.25;
    let cells = [
        (1000 + row).to_string(),
        unless(row % 12 == 11, ["Female", "Male"][row % 2].into()),
        if row >= 240 && row % 3 == 2 { "C" } else { ["A", "B", "A"][row % 3] }.into(),
        ["345.10", "345.1", "1.0", "E11", "007"][row % 5].into(),
        date::format((row * 97 % 20_000) as f64 - 12_000.0),
        unless(row % 10 == 3, date::format(seen)),
        unless(row % 9 == 4, (50 + row * 7 % 61).to_string()),
        unless(row % 15 == 7, ["TRUE", "FALSE", "FALSE"][row / 2 % 3].into()),
        (row / 4 % 3).to_string(),
    ];
    cells.join(",") + "\n"
}

pub struct Cohort(pub Scratch);

impl Cohort {
    /// `settings` are further keys of the data set. Each site keeps an audit log.
    pub fn split(sizes: &[usize], settings: &str) -> Self {
        let (scratch, mut rows) = (Scratch::new(), 0..ROWS);
        for (site, &size) in sizes.iter().enumerate() {
            let lines: String = rows.by_ref().take(size).map(line).collect();
            let header = "id,sex,ward,icd,born,seen,weight,smoker,stage";
            scratch.write(&format!("sites/s{site}/patients.csv"), format!("{header}\n{lines}"));
            let data_set = format!("file = 'patients.csv'\ntypes = {{ icd = 'text' }}\n{settings}");
            scratch.write(
                &format!("sites/s{site}/site.toml"),
                format!("audit = 'audit.jsonl'\n[data_sets.patients]\n{data_set}"),
            );
        }
        Self(scratch)
    }

    pub fn new() -> Self {
        Self::split(SPLITS[2], "")
    }

    /// Runs a script in which `P` is the table.
    pub fn run(&self, script: &str) -> Ran {
        self.0.run(&format!("{OPEN}{script}"), &["--simulate", "sites"])
    }

    pub fn rounds(&self, script: &str) -> u64 {
        self.0.run_with_stats(&format!("{OPEN}{script}"), &["--simulate", "sites"]).1["rounds"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn assert_errors(&self, cases: &[(&str, &str)]) {
        for (script, cause) in cases {
            self.run(script).assert_fails(1, &[cause]);
        }
    }
}

/// Asserts that each statement prints its text, whatever the spaces: on every split, with and without a `person`
/// column, and where the rows may leave.
#[track_caller]
pub fn assert_prints(cases: &[(&str, &str)]) {
    let script: String = cases.iter().map(|(statement, _)| format!("{statement}\nprint('¶')\n")).collect();
    let settings = ["", "person = 'id'", "person = 'id'"];
    for (sizes, settings) in SPLITS.into_iter().zip(settings).chain([(SPLITS[1], "release = 'rows'")]) {
        let ran = Cohort::split(sizes, settings).run(&script);
        for ((statement, wanted), printed) in cases.iter().zip(ran.printed().split('¶')) {
            let printed = printed.split_whitespace().collect::<Vec<_>>().join(" ");
            assert_eq!(printed, *wanted, "{statement} on {sizes:?} with {settings:?}");
        }
    }
}
