//! The settings that the child process needs to find the table on a sheet.

use std::collections::BTreeSet;

use fedra_common::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::missing::MissingCodes;
use crate::settings::{DataType, Settings, Sheet};

#[derive(Serialize, Deserialize)]
pub struct SheetOptions {
    sheet: Option<Sheet>,
    skip: Option<usize>,
    header: Option<bool>,
    footer: Option<bool>,
    rows: Option<usize>,
    cols: Option<usize>,
    /// What an empty cell of a matrix becomes, and whether it may be empty.
    default: Option<f64>,
    fill: Option<bool>,
    na_strings: Vec<String>,
    missing_codes: MissingCodes,
    declared_columns: BTreeSet<String>,
}

impl SheetOptions {
    pub fn json(settings: &Settings) -> Value {
        let Settings { sheet, skip, header, footer, rows, cols, na_strings, missing_codes, declared_columns, .. } =
            settings.clone();
        let is_matrix = settings.data_type != Some(DataType::Frame);
        let (default, fill) = if is_matrix { (settings.default, settings.fill) } else { (None, None) };
        json!(Self {
            sheet,
            skip,
            header,
            footer,
            rows,
            cols,
            default,
            fill,
            na_strings,
            missing_codes,
            declared_columns
        })
    }

    /// The settings are those of a named data set even for DML's `read`, since people lay sheets out, and SystemDS
    /// reads none.
    pub fn settings(json: &Value) -> Result<Settings> {
        let Self {
            sheet,
            skip,
            header,
            footer,
            rows,
            cols,
            default,
            fill,
            na_strings,
            missing_codes,
            declared_columns,
        } = Self::deserialize(json).map_err(|cause| Error::invalid(format!("bad options for a sheet: {cause}")))?;
        let stated = Settings {
            sheet,
            skip,
            header,
            footer,
            rows,
            cols,
            default,
            fill,
            na_strings,
            missing_codes,
            declared_columns,
            ..Settings::default()
        };
        Ok(stated.for_data_set(true))
    }
}
