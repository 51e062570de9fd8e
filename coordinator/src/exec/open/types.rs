//! Gives a column one meaning where the sites have given it different types.

use fedra_common::data::frame::ColumnType;
use fedra_common::{Error, Result};
use fedra_planner::SiteProfile;

use super::Part;

/// One column, with its type at each site that has a value in it.
struct SharedColumn<'a> {
    position: usize,
    kinds: Vec<(&'a Part, ColumnType)>,
}

/// The columns to which the parts give more than one type.
fn disputed(parts: &[Part]) -> impl Iterator<Item = SharedColumn<'_>> {
    let width = parts.iter().map(|part| part.file.column_types.len()).max().unwrap_or(0);
    let column = move |position| {
        let filled = parts.iter().filter(|part| part.file.shape.rows > 0);
        let kinds = filled.map(|part| (part, part.kind(position))).filter(|(_, kind)| *kind != ColumnType::Unknown);
        SharedColumn { position, kinds: kinds.collect() }
    };
    (0..width).map(column).filter(|column| column.kinds.windows(2).any(|pair| pair[0].1 != pair[1].1))
}

impl SharedColumn<'_> {
    /// Says that the column has types of these two sorts, if it has.
    fn contrast(
        &self,
        sites: &[SiteProfile],
        is_one: fn(ColumnType) -> bool,
        is_other: fn(ColumnType) -> bool,
    ) -> Option<String> {
        let find = |test: fn(ColumnType) -> bool| self.kinds.iter().find(|(_, kind)| test(*kind));
        let ((here, one), (there, other)) = (find(is_one)?, find(is_other)?);
        let name = here.file.column_names.get(self.position);
        Some(format!(
            "column {} has the type {} at site {} but {} at site {}",
            name.map_or_else(|| (self.position + 1).to_string(), |name| format!("{name:?}")),
            one.noun(),
            sites[here.site].name,
            other.noun(),
            sites[there.site].name,
        ))
    }

    fn has(&self, test: fn(ColumnType) -> bool) -> bool {
        self.kinds.iter().any(|(_, kind)| test(*kind))
    }
}

/// The positions of the columns whose cells can only be compared across the sites as text. An untyped text that spells
/// a number or a boolean equals it, so those need no second look.
pub fn needed_as_text(parts: &[Part]) -> Vec<usize> {
    let is_needed = |column: &SharedColumn| match column.has(ColumnType::keeps_spelling) {
        // A duration has no spelling that another site's text would share.
        _ if column.has(|kind| kind == ColumnType::Duration) => false,
        true => column.has(|kind| !kind.keeps_spelling()),
        false => column.has(ColumnType::holds_text) && column.has(|kind| kind == ColumnType::Date),
    };
    disputed(parts).filter(is_needed).map(|column| column.position).collect()
}

/// A warning for each column that is text at only some sites, since the sites may not mean the same by it.
pub fn warnings(sites: &[SiteProfile], parts: &[Part]) -> Vec<String> {
    let contrasts =
        disputed(parts).filter_map(|column| column.contrast(sites, ColumnType::holds_text, |kind| !kind.holds_text()));
    let advice = "and a word equals no code; the stewards can make it agree with `missing` or `types`";
    contrasts.map(|contrast| format!("{contrast}, {advice}")).collect()
}

/// Fails if a column has categories at one site and numbers or booleans at another. Those are likely the codes of the
/// categories, and no spelling makes a code equal its label.
pub fn ensure_no_bare_codes(sites: &[SiteProfile], parts: &[Part]) -> Result<()> {
    let is_code = |kind: ColumnType| matches!(kind.noun(), "number" | "boolean");
    match disputed(parts).find_map(|column| column.contrast(sites, |kind| kind == ColumnType::Category, is_code)) {
        Some(contrast) => Err(Error::invalid(contrast).with_help(
            "ask the stewards to state one type in `types`, where \"number\" gives the codes of a labelled column, or \
             leave the column out with `columns`",
        )),
        None => Ok(()),
    }
}

/// Fails if a column's cells would mean different things at different sites.
pub fn ensure_agreement(sites: &[SiteProfile], parts: &[Part]) -> Result<()> {
    let conflict = |column: SharedColumn| {
        (column.contrast(sites, |kind| kind == ColumnType::Date, |kind| kind != ColumnType::Date))
            .or_else(|| column.contrast(sites, |kind| kind == ColumnType::Boolean, ColumnType::keeps_spelling))
            .or_else(|| {
                column.contrast(sites, |kind| kind == ColumnType::Duration, |kind| kind != ColumnType::Duration)
            })
    };
    match disputed(parts).find_map(conflict) {
        Some(contrast) => Err(Error::invalid(contrast)
            .with_help("ask the stewards to state one type in `types`, or leave the column out with `columns`")),
        None => Ok(()),
    }
}
