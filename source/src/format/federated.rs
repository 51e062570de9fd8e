//! SystemDS's description of federated data: a JSON list of where its parts are.

use fedra_common::{Error, Result, bail, ensure};
use serde::{Deserialize, Deserializer};

use super::{Format, Magic, Mtd};
use crate::settings::Settings;
use crate::source::{Projection, Source};
use crate::{Contents, Options, SourceFile, Version};

pub static FORMAT: Format = Format {
    name: "federated",
    extensions: &[],
    magic: Magic::None,
    open: |file, _| Box::new(PartList { file }),
    write_matrix: None,
    write_frame: None,
    mtd: Mtd::None,
};

/// Only a coordinator can follow the list, with [`federated_parts`]. Reading it as a table is an error.
struct PartList {
    file: SourceFile,
}

impl Source for PartList {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn read(&self, _: Projection) -> Result<Contents> {
        bail!("the file lists the parts of federated data, and holds no data itself")
    }
}

/// A file at a site, and the rows and columns that it fills: from `begin`, counted from 0, up to but not including
/// `end`.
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

/// The parts that a file lists, if its format is stated to be `federated`.
pub fn federated_parts(file: &SourceFile, arguments: &Options) -> Result<Option<Vec<FederatedPart>>> {
    if Settings::new(file.mtd.as_deref(), arguments)?.format != Some(&FORMAT) {
        return Ok(None);
    }
    let parts: Vec<FederatedPart> = serde_json::from_str(&fedra_disk::read_small(&file.handle)?).map_err(|cause| {
        Error::invalid("the file is not a JSON list of parts, each with address, filepath, dataType, begin and end")
            .with_private(cause.to_string())
    })?;
    ensure!(!parts.is_empty(), "the list of federated parts is empty");
    for (number, FederatedPart { begin, end, .. }) in (1..).zip(&parts) {
        ensure!(begin[0] <= end[0] && begin[1] <= end[1], "federated part {number} ends before it begins");
    }
    Ok(Some(parts))
}
