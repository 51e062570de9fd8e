//! What a rehearsal of a study did, in plain words. It is read from the audit log that the rehearsal wrote, so it says
//! of a rehearsal what the site's own log would say of a real job.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::path::Path;

use fedra_common::policy::Release;
use fedra_common::table::counted;

use super::{Scope, Study, escape_unprintable};
use crate::audit::{self, Event, RequestRecord};
use crate::config::Config;
use crate::release::flags::Flag;

/// The most lines in one section.
const MAX_LINES: usize = 40;

/// The number of released values and of the numbers in them, by source columns and kind of value.
type Released = BTreeMap<(Vec<String>, String), (usize, usize)>;

#[derive(Default)]
pub struct Preview {
    pub scope: Scope,
    row_sets: Vec<String>,
    released: Released,
    /// The values that leave only as masked shares.
    masked: Released,
    /// The opened data sets that have `release = "rows"`, and so let anything leave.
    open_data_sets: BTreeSet<String>,
    stored_files: usize,
    refused: BTreeSet<String>,
    flags: BTreeSet<Flag>,
    /// Whether some stand-in did not have the size of the site that it played.
    is_out_of_scale: bool,
}

impl Preview {
    /// Reads a rehearsal's audit log. A log that was cut short gives what it has.
    pub fn read(log: &Path, study: &Study, config: &Config) -> Self {
        let mut preview = Self::default();
        for event in audit::events(log) {
            let Event::Request { caller, record } = event else { continue };
            if caller.site == study.site_name() {
                preview.add(*record, config);
                continue;
            }
            let played = study.other_sites.iter().find(|site| site.name == caller.site);
            let real_rows = |data_set| played?.outline(data_set)?.rows;
            preview.is_out_of_scale |= record.opened.iter().any(|it| real_rows(&it.data_set) != Some(it.rows as u64));
        }
        preview
    }

    fn add(&mut self, record: RequestRecord, config: &Config) {
        for opened in &record.opened {
            self.scope.allow_opening(&opened.data_set, &opened.columns);
            // A plan may fetch such a data set whole, whatever the script does with it.
            if config.data_set(&opened.data_set).is_some_and(|it| it.policy.release == Release::Rows) {
                self.scope.allow_using(&opened.data_set, &opened.columns);
                self.open_data_sets.insert(opened.data_set.clone());
            }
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

    fn flag_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for same in Vec::from_iter(&self.flags).chunk_by(|a, b| a.kind == b.kind) {
            lines.push(same[0].kind.to_string());
            lines.extend(same.iter().filter_map(|flag| Some(format!("  in {}", flag.place()?))));
        }
        lines
    }
}

/// Each line is indented and escaped, since the analyst chose some of the words in it.
impl fmt::Display for Preview {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kept =
            (self.stored_files > 0).then(|| format!("{} in its output folder", counted(self.stored_files, "file")));
        let (masked, unmasked) = (Vec::from_iter(lines_by_columns(&self.masked)), self.release_lines());
        let if_no_unmasked = masked.is_empty().then_some("nothing");
        let sections = [
            ("Columns that it uses", self.scope.lines(), Some("none")),
            ("Sets of rows", self.row_sets.clone(), Some("none")),
            ("What would leave this site", unmasked, if_no_unmasked),
            ("What would leave masked, to show only in its cohort's total", masked, None),
            ("What would stay at this site", Vec::from_iter(kept), None),
            ("What the site's policy refuses", Vec::from_iter(self.refused.iter().cloned()), None),
            ("Flags", self.flag_lines(), Some("none")),
        ];
        for (heading, mut lines, if_empty) in sections {
            if lines.is_empty() {
                let Some(word) = if_empty else { continue };
                lines.push(word.into());
            }
            // No flag is left out. The monitor bounds their number.
            let shown = if heading == "Flags" { lines.len() } else { MAX_LINES };
            writeln!(out, "{heading}")?;
            for line in lines.iter().take(shown) {
                writeln!(out, "  {}", escape_unprintable(line))?;
            }
            if lines.len() > shown {
                writeln!(out, "  and {} more", lines.len() - shown)?;
            }
            out.write_char('\n')?;
        }
        if self.is_out_of_scale {
            writeln!(
                out,
                "Other sites were not played at their real sizes, so row numbers may fall elsewhere in the real job.\n"
            )?;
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
        "sample of values near a quantile" | "values next to a quantile" => "values near a quantile",
        other => other,
    }
}
