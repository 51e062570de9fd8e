//! Made-up tables, and scripts that use them as ordinary studies do. Every number is printed with all its bits.

use std::fmt::Write;
use std::fs;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::repository;

/// A CSV file of people, whose `id` rises from `first_id`. Some lack `chol`, and each has a `note` of their own. Three
/// have `rare`: the first, the last and one between.
pub fn patients(first_id: usize, rows: usize) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(first_id as u64);
    let mut file = String::from("id,age,dose,weight,days,died,ward,rare,chol,sex,admitted,note\n");
    for row in 0..rows {
        let [age, dose, weight] = [random.random_range(20.0..90.0), random.random(), random.random_range(0.5..2.0_f64)];
        let died = u8::from(random.random_bool(0.1 + 0.3 * dose + age / 300.0));
        let (days, ward) = (random.random_range(1..400) + 100 * u32::from(died == 0), random.random_range(1..=6));
        let chol = if row % 17 == 3 { String::new() } else { format!("{:.1}", random.random_range(120.0..280.0)) };
        let (sex, rare) =
            (["female", "male"][random.random_range(0..2)], u8::from([0, rows / 2, rows - 1].contains(&row)));
        let (id, admitted) = (first_id + row, format!("20{}-0{}-1{}", 10 + row % 9, 1 + row % 7, row % 10));
        writeln!(file, "{id},{age},{dose},{weight},{days},{died},{ward},{rare},{chol},{sex},{admitted},seen by {id}")
            .unwrap();
    }
    file
}

/// A CSV file of visits by those people, in no order. The first column is its own number.
pub fn visits(first_id: usize, people: usize, rows: usize) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(1 + first_id as u64);
    let line = |visit| {
        let (id, day) = (first_id + random.random_range(0..people), random.random_range(0..900));
        format!("{visit},{id},{day},{}\n", random.random::<f64>())
    };
    (0..rows).map(line).fold("visit,id,day,cost\n".into(), |file, line| file + &line)
}

/// One of the scripts in `tests/studies`.
pub fn script(name: &str) -> String {
    with_prelude(&read(name))
}

/// These lines, after those that open the patients for each of the scripts.
pub fn with_prelude(lines: &str) -> String {
    read("prelude") + lines
}

fn read(name: &str) -> String {
    fs::read_to_string(repository().join(format!("tests/studies/{name}.dml"))).unwrap()
}
