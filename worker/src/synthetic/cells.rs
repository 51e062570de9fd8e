//! The values that a made-up column takes. Columns are drawn independently, so a model finds nothing in them.

use fedra_common::data::frame::{ColumnType, date};
use fedra_common::protocol::dictionary::ColumnEntry;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::column_name::ColumnName;

/// The number of values of a column of words whose categories no site publishes.
pub const UNLISTED_CATEGORIES: usize = 3;

/// The years of a date, by how a word of its column's name starts. So within a person, and across tables, a birth comes
/// before a start, then the other dates, then an end, and a death last.
const PERIODS: [(&str, [i32; 2]); 4] = [
    ("birth born dob geb naiss", [1930, 1990]),
    ("death died dead dod deceas", [2024, 2025]),
    ("end exit stop last disch follow censor", [2021, 2024]),
    ("start begin entry enrol recruit random admi index baseline first onset diag", [2010, 2015]),
];
const OTHER_PERIOD: [i32; 2] = [2015, 2021];

pub enum Cells {
    /// Positions among these labels.
    Labels(Vec<String>),
    Choices(Vec<f64>),
    /// Numbers between two ends, most of them near the middle, rounded to multiples of `1 / scale`.
    Between {
        range: [f64; 2],
        scale: f64,
    },
}

impl Cells {
    pub fn of(entry: &ColumnEntry) -> Self {
        let ColumnEntry { kind, categories, range, .. } = entry;
        if kind.holds_text() {
            let unlisted = || (1..=UNLISTED_CATEGORIES).map(|number| format!("made up {number}")).collect();
            return Self::Labels(if categories.is_empty() { unlisted() } else { categories.clone() });
        }
        let choices = categories.iter().filter_map(|category| kind.fit(kind.parse(category)?));
        let choices: Vec<f64> = choices.filter(|choice| choice.is_finite()).collect();
        let name = ColumnName::new(&entry.name);
        let whole = |default| Self::Between { range: range.unwrap_or(default), scale: 1.0 };
        match (kind, range) {
            _ if !choices.is_empty() => Self::Choices(choices),
            (ColumnType::Boolean, _) => Self::Choices(vec![0.0, 1.0]),
            (ColumnType::Date, _) => whole(period(&name)),
            (_, &Some([low, high])) => {
                // A wide range between whole numbers is taken for one of whole numbers. Others get about three digits.
                let is_whole = low.fract() == 0.0 && high.fract() == 0.0 && high - low >= 20.0;
                let decimals = if is_whole { 0 } else { (2.0 - (high - low).log10().floor()).clamp(0.0, 15.0) as i32 };
                Self::Between { range: [low, high], scale: 10_f64.powi(decimals) }
            }
            (ColumnType::Duration, _) => whole([1.0, 2000.0]),
            _ if name.has("age") => whole([18.0, 90.0]),
            _ if name.has("year") => whole([1990.0, 2020.0]),
            _ => Self::Between { range: [1.0, 100.0], scale: 10.0 },
        }
    }

    /// One cell. Those that have a `turn` take the categories in turn, so that each is equally common.
    pub fn draw(&self, turn: Option<usize>, random: &mut ChaCha8Rng) -> f64 {
        let mut position = |count: usize| turn.unwrap_or_else(|| random.random::<u32>() as usize) % count;
        match *self {
            Self::Labels(ref labels) => position(labels.len()) as f64,
            Self::Choices(ref choices) => choices[position(choices.len())],
            Self::Between { range: [low, high], scale } => {
                let share = (random.random::<f64>() + random.random::<f64>()) / 2.0;
                (((low + share * (high - low)) * scale).round() / scale).clamp(low, high)
            }
        }
    }

    pub fn into_labels(self) -> Vec<String> {
        match self {
            Self::Labels(labels) => labels,
            Self::Choices(_) | Self::Between { .. } => Vec::new(),
        }
    }
}

/// The first and the last day for a column of dates.
fn period(name: &ColumnName) -> [f64; 2] {
    let years = PERIODS.iter().find(|(words, _)| name.has_prefix(words)).map_or(OTHER_PERIOD, |&(_, years)| years);
    let [first, next] = years.map(|year| date::parse(&format!("{year}-01-01")).expect("it is a date"));
    [first, next - 1.0]
}
