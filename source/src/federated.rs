//! SystemDS's description of federated data: a JSON list of where its parts are.

use std::fs::File;

use serde::{Deserialize, Deserializer};

use super::settings::{Format, Settings};
use super::{Options, input};
use fedra_common::{Error, Result, ensure};

/// A file at a site, and the rows and columns that it fills: from `begin`, counted from 0, up to but not including `end`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct FederatedPart {
    pub address: String,
    pub filepath: String,
    #[serde(rename = "dataType", deserialize_with = "is_frame")]
    pub is_frame: bool,
    pub begin: [usize; 2],
    pub end: [usize; 2],
}

fn is_frame<'de, D: Deserializer<'de>>(data_type: D) -> Result<bool, D::Error> {
    match String::deserialize(data_type)?.to_ascii_uppercase().as_str() {
        "FRAME" => Ok(true),
        "MATRIX" => Ok(false),
        other => Err(serde::de::Error::unknown_variant(other, &["MATRIX", "FRAME"])),
    }
}

/// False, too, if the options are wrong, which [`read`](super::read) then reports.
pub fn is_federated(mtd: Option<&str>, arguments: &Options) -> bool {
    Settings::new(mtd, arguments).is_ok_and(|settings| settings.format == Some(Format::Federated))
}

pub fn read_federated(file: File) -> Result<Vec<FederatedPart>> {
    let parts: Vec<FederatedPart> = serde_json::from_str(&input::read_small(&file)?).map_err(|cause| {
        Error::invalid("the file is not a JSON list of parts, each with address, filepath, dataType, begin and end")
            .with_private(cause.to_string())
    })?;
    ensure!(!parts.is_empty(), "the list of federated parts is empty");
    for (number, FederatedPart { begin, end, .. }) in (1..).zip(&parts) {
        ensure!(begin[0] <= end[0] && begin[1] <= end[1], "federated part {number} ends before it begins");
    }
    Ok(parts)
}
