//! The texts of a package's file, which are padded to a fixed width and in the encoding that the file names.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use fedra_common::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextEncoding {
    Known(&'static Encoding),
    /// The file names windows-1252, or is of a version that names none. Programs put UTF-8 in such files too, so a text
    /// that is valid in both is refused.
    Western,
    /// The file names one that fedra lacks, such as a DOS code page. Only ASCII can be read.
    Unsupported,
}

impl TextEncoding {
    pub fn named(name: &str) -> Self {
        let name = name.trim().to_ascii_lowercase();
        let label = match name.as_str() {
            "cp874" => "windows-874",
            "cp932" | "windows-932" | "shift_jisx0213" => "shift_jis",
            "cp936" | "windows-936" => "gbk",
            "cp949" => "euc-kr",
            "cp950" | "windows-950" | "big-5" => "big5",
            "macroman" => "macintosh",
            "maccyrillic" => "x-mac-cyrillic",
            other => other,
        };
        Encoding::for_label_no_replacement(label.as_bytes()).map_or(Self::Unsupported, Self::Known)
    }

    /// Decodes a text, without the blanks and zeros that pad it.
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let bytes = unpadded(bytes);
        let (text, problem) = match self {
            Self::Known(encoding) => (strictly(encoding, bytes), "a text is not in the encoding that is stated for it"),
            _ if bytes.is_ascii() => (strictly(UTF_8, bytes), ""),
            Self::Western if str::from_utf8(bytes).is_ok() => (None, "a text may be in UTF-8 or in windows-1252"),
            Self::Western => (strictly(WINDOWS_1252, bytes), ""),
            Self::Unsupported => (None, "the file names an encoding that fedra lacks"),
        };
        text.ok_or_else(|| {
            Error::invalid(problem)
                .with_help(
                    r#"state the option `encoding`, such as "utf-8" or "windows-1252", or save the file in UTF-8"#,
                )
                .with_private(bytes[..bytes.len().min(100)].escape_ascii().to_string())
        })
    }

    /// Decodes a field of fixed width. The packages cut a text that is too long for it at a byte, which may be inside
    /// a character.
    pub fn decode_field(self, field: &[u8]) -> Result<Cow<'_, str>> {
        let fills_field = self == Self::Known(UTF_8) && field.last().is_some_and(|last| !last.is_ascii());
        match fills_field.then(|| str::from_utf8(field)) {
            Some(Err(cut)) if cut.error_len().is_none() && cut.valid_up_to() > 0 => {
                self.decode(&field[..cut.valid_up_to()])
            }
            _ => self.decode(field),
        }
    }
}

fn strictly<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
    encoding.decode_without_bom_handling_and_without_replacement(bytes)
}

pub fn unpadded(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|byte| !b" \0".contains(byte)).map_or(0, |last| last + 1)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_decoded_exactly_or_the_error_names_the_option() {
        let (utf8, dos) = (TextEncoding::named("UTF-8"), TextEncoding::named("CP850"));
        assert_eq!(TextEncoding::Western.decode(b"Zo\xeb \0\0").unwrap(), "Zoë");
        assert_eq!(TextEncoding::named("CP932").decode(b"\x93\x8c").unwrap(), "東");
        assert_eq!(dos.decode(b" plain ").unwrap(), " plain");
        assert_eq!(utf8.decode_field(b"Zo\xc3").unwrap(), "Zo");
        for (encoding, field) in [(utf8, &b"Zo\xeb "[..]), (dos, b"Zo\x89"), (TextEncoding::Western, "Zoë".as_bytes())]
        {
            let error = encoding.decode_field(field).unwrap_err();
            assert!(error.help.unwrap().contains("`encoding`") && !error.message.contains("Zo"), "{encoding:?}");
        }
    }
}
