//! The zip archive that most workbooks are. calamine stops reading an entry before its checksum is compared, so damage
//! could change a digit unseen.

use std::fs::File;
use std::io::{BufReader, Read};

use fedra_common::{Error, ErrorKind, Result};
use fedra_disk::rewound;
use memchr::memmem;
use zip::ZipArchive;

use super::damaged;

const MAX_UNPACKED_BYTES: u64 = 8 << 30;
const CHUNK_BYTES: u64 = 1 << 16;
/// The bytes that one chunk shares with the next. No sign is longer.
const OVERLAP: usize = 32;

pub type Archive<'a> = ZipArchive<BufReader<&'a File>>;

pub fn open(file: &File) -> Result<Archive<'_>> {
    ZipArchive::new(BufReader::new(rewound(file)?)).map_err(damaged)
}

/// What the XML of a workbook mentions. Where it does not, a pass over the sheet is saved.
#[derive(Clone, Copy, Default)]
pub struct Signs {
    pub merged_cells: bool,
    pub formulas: bool,
    /// The writer asks for all formulas to be calculated when the workbook is opened, as one does that cannot do so.
    pub awaits_calculation: bool,
}

/// Unpacks every entry, which checks it against its checksum.
pub fn verify(archive: &mut Archive) -> Result<Signs> {
    let (mut signs, mut unpacked, mut chunk) = (Signs::default(), 0u64, Vec::new());
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let size = entry.size();
        unpacked = unpacked.saturating_add(size);
        if unpacked > MAX_UNPACKED_BYTES {
            let message = format!("the workbook is over the limit of {} GiB when unpacked", MAX_UNPACKED_BYTES >> 30);
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let mut entry = entry.take(size + 1);
        while entry.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(damaged)? > 0 {
            let has = |signs: &[&str]| signs.iter().any(|sign| memmem::find(&chunk, sign.as_bytes()).is_some());
            signs.merged_cells |= has(&["mergeCell", "-spanned"]);
            signs.formulas |= has(&["</f>", ":f>"]);
            signs.awaits_calculation |= has(&["fullCalcOnLoad=\"1\"", "fullCalcOnLoad=\"true\""]);
            chunk.drain(..chunk.len().saturating_sub(OVERLAP));
        }
        if entry.limit() == 0 {
            return Err(damaged("an entry is larger than the archive states"));
        }
    }
    Ok(signs)
}
