//! The files of the statistical packages Stata, SPSS and SAS. Each has a decoder, which runs in a child process. It
//! describes the file's columns as the `Variable`s of `table`, which gives their stored values a meaning.

pub mod sas;
pub mod spss;
pub mod stata;
mod table;
mod text;
mod time_unit;

use std::collections::BTreeMap;

use fedra_common::data::frame::ColumnType;
use fedra_common::text::folded;
use fedra_common::{Error, Result};
use serde::{Deserialize, Serialize};

use self::text::TextEncoding;
use crate::builder::{BatchBuilder, FrameBuilder};
use crate::child::{Decoder, Request};
use crate::missing::MissingCodes;
use crate::settings::Settings;
use crate::source::{BatchSink, Projection, Scratch, Source};
use crate::{Contents, SourceFile, Version};

struct PackageFile {
    decoder: &'static Decoder,
    file: SourceFile,
    settings: Settings,
}

impl Source for PackageFile {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        self.decoder.column_names(&self.file.handle, DecodeOptions::of(&self.settings).to_json())
    }

    fn read(&self, columns: Projection) -> Result<Contents> {
        let (request, mut builder) = self.prepare(columns)?;
        self.decoder.run(&self.file.handle, &request, &mut builder)?;
        builder.finish()
    }

    fn stream(&self, columns: Projection, _: Scratch, sink: &mut BatchSink) -> Result<bool> {
        let (request, builder) = self.prepare(columns)?;
        let mut batches = BatchBuilder::new(builder, sink);
        self.decoder.run(&self.file.handle, &request, &mut batches)?;
        batches.finish().map(|()| true)
    }
}

impl PackageFile {
    /// What to ask the decoder for, and the builder for its rows.
    fn prepare(&self, columns: Projection) -> Result<(Request, FrameBuilder<'_>)> {
        let mut builder = FrameBuilder::new(&self.settings);
        let mut options = DecodeOptions::of(&self.settings);
        if self.settings.cols.is_some() || self.settings.schema.is_some() {
            let names = self.column_names()?;
            for (position, name) in names.iter().enumerate() {
                let stated = self.settings.stated_type(name, position);
                options.types.extend(stated.map(|kind| (folded(name), kind.noun().into())));
            }
            builder = builder.picking_from(names);
        }
        Ok((Request { columns: columns.map(Vec::from), names_only: false, options: options.to_json() }, builder))
    }
}

/// The settings that a decoder needs.
#[derive(Serialize, Deserialize)]
struct DecodeOptions {
    encoding: Option<String>,
    /// The codes that a steward calls missing in every column, and in single ones.
    missing_everywhere: Vec<String>,
    missing_codes: MissingCodes,
    /// The nouns of the stated types, by the folded names of their columns.
    types: BTreeMap<String, String>,
}

impl DecodeOptions {
    fn of(settings: &Settings) -> Self {
        Self {
            encoding: settings.encoding.map(|encoding| encoding.name().into()),
            missing_everywhere: if settings.is_data_set { settings.na_strings.clone() } else { Vec::new() },
            missing_codes: settings.missing_codes.clone(),
            types: settings.types.iter().map(|(name, kind)| (name.clone(), kind.noun().into())).collect(),
        }
    }

    fn to_json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn from_request(request: &Request) -> Result<Self> {
        Self::deserialize(&request.options).map_err(|cause| Error::invalid(cause.to_string()))
    }

    /// The stated encoding, or else the file's own.
    fn encoding_or(&self, own: TextEncoding) -> TextEncoding {
        match &self.encoding {
            Some(stated) => TextEncoding::named(stated),
            None if own == TextEncoding::Known(encoding_rs::WINDOWS_1252) => TextEncoding::Western,
            None => own,
        }
    }

    fn states(&self, column: &str, kind: ColumnType) -> bool {
        self.types.get(&folded(column)).is_some_and(|noun| noun == kind.noun())
    }
}
