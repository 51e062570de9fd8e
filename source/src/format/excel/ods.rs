//! The merged cells of an OpenDocument sheet, which calamine does not report.

use std::fs::File;
use std::io::BufReader;

use calamine::Dimensions;
use fedra_common::Result;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::{archive, damaged};

pub fn merged_cells(file: &File, sheet: &str) -> Result<Vec<Dimensions>> {
    let mut archive = archive::open(file)?;
    let mut xml = Reader::from_reader(BufReader::new(archive.by_name("content.xml").map_err(damaged)?));
    let (mut merged, mut buffer, mut is_in_sheet) = (Vec::new(), Vec::new(), false);
    let (mut row, mut next_row, mut col) = (0u32, 0u32, 0u32);
    loop {
        buffer.clear();
        let tag = match xml.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::Eof => return Ok(merged),
            _ => continue,
        };
        let count = |name| Ok(attribute(&tag, name)?.map_or(Ok(1), |it| it.parse::<u32>()).map_err(damaged)?.max(1));
        match tag.name().as_ref() {
            "table:table" => is_in_sheet = attribute(&tag, "table:name")?.as_deref() == Some(sheet),
            "table:table-row" if is_in_sheet => {
                let repeats: Result<u32> = count("table:number-rows-repeated");
                (row, next_row, col) = (next_row, next_row.saturating_add(repeats?), 0);
            }
            "table:table-cell" | "table:covered-table-cell" if is_in_sheet => {
                let (rows, cols) = (count("table:number-rows-spanned")?, count("table:number-columns-spanned")?);
                if rows > 1 || cols > 1 {
                    let end = (row.saturating_add(rows - 1), col.saturating_add(cols - 1));
                    merged.push(Dimensions::new((row, col), end));
                }
                col = col.saturating_add(count("table:number-columns-repeated")?);
            }
            _ => {}
        }
    }
}

fn attribute(tag: &BytesStart, name: &str) -> Result<Option<String>> {
    let Some(attribute) = tag.try_get_attribute(name).map_err(damaged)? else { return Ok(None) };
    Ok(Some(attribute.normalized_value(XmlVersion::Implicit1_0).map_err(damaged)?.into()))
}
