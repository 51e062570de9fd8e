//! The wire form of a data dictionary.

use fedra_proto as proto;

use super::shape;
use crate::protocol::dictionary::{ColumnEntry, DataDictionary, Description, PersonEntry, checked_range};
use crate::{Result, ensure};

pub fn encode(Description { rows, dictionary }: Description) -> proto::Description {
    let DataDictionary { width, columns, person, policy, has_output } = dictionary;
    let column = |ColumnEntry { name, kind, categories, description, unit, range }| proto::ColumnEntry {
        name,
        r#type: kind.noun().into(),
        categories,
        description,
        unit,
        range: range.map(|[low, high]| proto::PlausibleRange { low, high }),
    };
    proto::Description {
        rows: rows as u64,
        cols: width as u64,
        columns: columns.into_iter().map(column).collect(),
        person: person.map(|PersonEntry { column, has_one_row }| proto::PersonEntry { column, has_one_row }),
        policy: Some(policy.into()),
        has_output,
    }
}

pub fn decode(description: proto::Description) -> Result<Description> {
    let proto::Description { rows, cols, columns, person, policy, has_output } = description;
    let shape = shape(rows, cols)?;
    ensure!(columns.is_empty() || columns.len() == shape.cols, "a dictionary does not list each of its columns");
    let column = |proto::ColumnEntry { name, r#type, categories, description, unit, range }| {
        let range = range.map(|range| checked_range([range.low, range.high])).transpose()?;
        Ok(ColumnEntry { categories, description, unit, range, ..ColumnEntry::new(name, r#type.parse()?) })
    };
    let dictionary = DataDictionary {
        width: shape.cols,
        columns: columns.into_iter().map(column).collect::<Result<_>>()?,
        person: person.map(|proto::PersonEntry { column, has_one_row }| PersonEntry { column, has_one_row }),
        policy: policy.unwrap_or_default().into(),
        has_output,
    };
    Ok(Description { rows: shape.rows, dictionary })
}
