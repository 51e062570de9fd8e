//! A file that holds one value as text. Its `data_type` selects it, whatever the `format`.

use fedra_common::Result;

use crate::settings::Settings;
use crate::source::{Projection, Source};
use crate::{Contents, SourceFile, Version};

pub struct Scalar {
    pub file: SourceFile,
    pub settings: Settings,
}

impl Source for Scalar {
    fn version(&self) -> Version {
        self.file.version
    }

    fn column_names(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn read(&self, _: Projection) -> Result<Contents> {
        let value_type = self.settings.value_type.clone().unwrap_or_else(|| "double".into());
        let text = fedra_disk::read_small(&self.file.handle)?;
        let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
        Ok(Contents::Scalar { text: if value_type == "string" { line } else { line.trim() }.into(), value_type })
    }
}
