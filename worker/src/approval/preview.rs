//! What the jobs of a study did, in plain words. It is read from an audit log, so it says of a rehearsal what it would
//! say of a real job.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use fedra_common::policy::Release;
use fedra_common::table::counted;
use serde::{Deserialize, Serialize};

use super::{Scope, Study, escape_unprintable};
use crate::audit::{self, Caller, Event, RequestRecord};
use crate::config::Config;
use crate::release::flags::Flag;

/// The most lines of one section that a terminal is shown.
const MAX_LINES: usize = 40;

/// The number of released values and of the numbers in them, by source columns and kind of value.
type Released = BTreeMap<(Vec<String>, String), (usize, usize)>;

/// The headings of the sections, for a rehearsal and for jobs that have run.
const WOULD: [&str; 6] = [
    "Columns that it uses",
    "Sets of rows",
    "What would leave this site",
    "What would leave masked, to show only in its cohort's total",
    "What would stay at this site",
    "What the site's policy refuses",
];
const DID: [&str; 6] = [
    "Columns that it used",
    "Sets of rows",
    "What left this site",
    "What left masked, to show only in its cohort's total",
    "What stayed at this site",
    "What the site refused",
];

/// All its texts are escaped, since the analyst chose some of the words in them.
#[derive(Serialize, Deserialize)]
pub struct Preview {
    pub scope: Scope,
    pub sections: Vec<Section>,
    /// No flag is left out. The monitor bounds their number.
    pub flags: Vec<RaisedFlag>,
    /// Whether some stand-in did not have the size of the site that it played.
    pub is_out_of_scale: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Section {
    pub heading: String,
    pub lines: Vec<String>,
}

/// A kind of flag, with each place at which it was raised.
#[derive(Serialize, Deserialize)]
pub struct RaisedFlag {
    pub meaning: String,
    pub places: Vec<String>,
}

/// The sum of some requests' records.
#[derive(Default)]
struct Activity {
    scope: Scope,
    row_sets: Vec<String>,
    released: Released,
    /// The values that leave only as masked shares.
    masked: Released,
    /// The opened data sets that have `release = "rows"`, and so let anything leave.
    open_data_sets: BTreeSet<String>,
    stored_files: usize,
    refused: BTreeSet<String>,
    flags: BTreeSet<Flag>,
}

impl Preview {
    /// What a steward is told if it [`is_out_of_scale`](Self::is_out_of_scale).
    pub const OUT_OF_SCALE: &str =
        "Other sites were not played at their real sizes, so row numbers may fall elsewhere in the real job.";

    /// Reads a rehearsal's audit log. A log that was cut short gives what it has.
    pub fn read(log: &Path, study: &Study, config: &Config) -> Self {
        let (mut activity, mut is_out_of_scale) = (Activity::default(), false);
        for event in audit::events(log) {
            let Event::Request { caller, record } = event else { continue };
            if caller.site == study.site_name() {
                activity.add_open_data_sets(&record, config);
                activity.add(*record);
                continue;
            }
            let played = study.other_sites.iter().find(|site| site.name == caller.site);
            let real_rows = |data_set| played?.outline(data_set)?.rows;
            is_out_of_scale |= record.opened.iter().any(|it| real_rows(&it.data_set) != Some(it.rows as u64));
        }
        Self { is_out_of_scale, ..activity.in_words(WOULD) }
    }

    /// Reads from a site's own log what the chosen callers' jobs have done.
    pub(crate) fn of_real_jobs(logs: &[PathBuf], is_chosen: impl Fn(&Caller) -> bool) -> Self {
        let mut activity = Activity::default();
        for event in logs.iter().flat_map(|log| audit::events(log)) {
            match event {
                Event::Request { caller, record } if is_chosen(&caller) => activity.add(*record),
                Event::Denied { caller, reason } if is_chosen(&caller) => drop(activity.refused.insert(reason)),
                _ => {}
            }
        }
        // Each job names its sets of rows anew.
        let mut seen = BTreeSet::new();
        activity.row_sets.retain(|rows| seen.insert(rows.clone()));
        activity.in_words(DID)
    }
}

impl Activity {
    /// A plan may fetch a data set with `release = "rows"` whole, whatever the script does with it.
    fn add_open_data_sets(&mut self, record: &RequestRecord, config: &Config) {
        for opened in &record.opened {
            if config.data_set(&opened.data_set).is_some_and(|it| it.policy.release == Release::Rows) {
                self.scope.allow_using(&opened.data_set, &opened.columns);
                self.open_data_sets.insert(opened.data_set.clone());
            }
        }
    }

    fn add(&mut self, record: RequestRecord) {
        for opened in &record.opened {
            self.scope.allow_opening(&opened.data_set, &opened.columns);
        }
        for used in &record.used {
            self.scope.allow_using(&used.data_set, &used.columns);
        }
        for value in record.released {
            let released = if value.masked { &mut self.masked } else { &mut self.released };
            let (values, numbers) = released.entry((value.columns, in_plain_words(&value.kind).into())).or_default();
            (*values, *numbers) = (*values + 1, numbers.saturating_add(value.numbers));
        }
        self.row_sets.extend(record.row_sets);
        self.stored_files += record.stored.len();
        self.refused.extend(record.refused);
        self.flags.extend(record.flags);
    }

    fn release_lines(&self) -> Vec<String> {
        let open = self.open_data_sets.iter().map(|name| format!("any row of {name}, which has `release = \"rows\"`"));
        open.chain(lines_by_columns(&self.released)).collect()
    }

    fn raised_flags(&self) -> Vec<RaisedFlag> {
        let raised = |same: &[&Flag]| RaisedFlag {
            meaning: same[0].kind.to_string(),
            places: same.iter().filter_map(|flag| Some(escape_unprintable(&flag.place()?))).collect(),
        };
        Vec::from_iter(&self.flags).chunk_by(|a, b| a.kind == b.kind).map(raised).collect()
    }

    fn in_words(self, headings: [&str; 6]) -> Preview {
        let kept =
            (self.stored_files > 0).then(|| format!("{} in its output folder", counted(self.stored_files, "file")));
        let (masked, unmasked) = (Vec::from_iter(lines_by_columns(&self.masked)), self.release_lines());
        let (flags, if_no_unmasked) = (self.raised_flags(), masked.is_empty().then_some("nothing"));
        let contents = [
            (self.scope.lines(), Some("none")),
            (self.row_sets, Some("none")),
            (unmasked, if_no_unmasked),
            (masked, None),
            (Vec::from_iter(kept), None),
            (Vec::from_iter(self.refused), None),
        ];
        let mut sections = Vec::new();
        for (heading, (all, if_empty)) in headings.into_iter().zip(contents) {
            let mut lines = Vec::from_iter(all.iter().map(|line| escape_unprintable(line)));
            if lines.is_empty() {
                let Some(word) = if_empty else { continue };
                lines.push(word.into());
            }
            sections.push(Section { heading: heading.into(), lines });
        }
        Preview { scope: self.scope, sections, flags, is_out_of_scale: false }
    }
}

/// Each line is indented, so that none can pass for a heading.
impl fmt::Display for Preview {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Section { heading, lines } in &self.sections {
            writeln!(out, "{heading}")?;
            lines.iter().take(MAX_LINES).try_for_each(|line| writeln!(out, "  {line}"))?;
            if lines.len() > MAX_LINES {
                writeln!(out, "  and {} more", lines.len() - MAX_LINES)?;
            }
            out.write_char('\n')?;
        }
        writeln!(out, "Flags{}", if self.flags.is_empty() { "\n  none" } else { "" })?;
        for RaisedFlag { meaning, places } in &self.flags {
            writeln!(out, "  {meaning}")?;
            places.iter().try_for_each(|place| writeln!(out, "    in {place}"))?;
        }
        out.write_char('\n')?;
        if self.is_out_of_scale {
            writeln!(out, "{}\n", Self::OUT_OF_SCALE)?;
        }
        Ok(())
    }
}

fn lines_by_columns(released: &Released) -> impl Iterator<Item = String> {
    let mut by_columns = BTreeMap::<&[String], (Vec<String>, usize)>::new();
    for ((columns, kind), (values, numbers)) in released {
        let (kinds, total) = by_columns.entry(columns).or_default();
        kinds.push(if *values == 1 { kind.clone() } else { format!("{kind} ({values} times)") });
        *total = total.saturating_add(*numbers);
    }
    by_columns.into_iter().map(|(columns, (kinds, numbers))| {
        let source = if columns.is_empty() { "no column".into() } else { columns.join(", ") };
        format!("{} from {source}: {}", counted(numbers, "number"), kinds.join(", "))
    })
}

/// An op's name, for someone who does not write scripts.
fn in_plain_words(kind: &str) -> &str {
    match kind {
        "t(A) %*% B" | "Gram matrix" => "sums of products",
        "sum" | "column sum" => "sums",
        "moments" => "variance and higher moments",
        "mean" | "column mean" => "means",
        "variance" | "column variance" | "deviation" | "column deviation" => "means and variances",
        "group sum" => "counts or sums by group",
        "group mean" => "means by group",
        "group variance" | "group deviation" => "means and variances by group",
        "group moments" => "variance and higher moments by group",
        "column min" | "min" => "minimum",
        "column max" | "max" => "maximum",
        "table" => "counts or sums by group",
        "distinct values" | "texts" => "categories",
        "partial likelihood" => "terms of a Cox model",
        "data set" => "rows",
        "values next to a quantile" => "values near a quantile",
        other => other,
    }
}
