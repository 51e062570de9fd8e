//! Making lists, and making them longer or shorter.

use std::rc::Rc;

use fedra_common::op::Axis;
use fedra_common::{bail, ensure};

use super::Invocation;
use super::arrange::join;
use crate::script::value::{List, Text, Value};
use crate::script_error::ScriptResult;

pub(super) fn list(call: &mut Invocation) -> ScriptResult<Value> {
    Ok(List::value(call.rest())?)
}

/// Adds to a list, joins strings as lines, or is `cbind`.
pub(super) fn append(call: &mut Invocation) -> ScriptResult<Value> {
    let mut values = call.all::<Value>()?.into_iter();
    let first = values.next().expect("`x` is required");
    match first {
        Value::List(list) => {
            let mut list = list.owned()?;
            for value in values {
                list.push(value)?;
            }
            Ok(list.into())
        }
        _ if first.is_string() => values.try_fold(first, |lines, line| {
            let ended = lines.concatenate(call.cx, Value::string("\n")?)?;
            ended.concatenate(call.cx, line)
        }),
        _ => join(call, Axis::Cols, [first].into_iter().chain(values).collect()),
    }
}

/// The entries of several lists, with their names.
pub(super) fn concat(call: &mut Invocation) -> ScriptResult<Value> {
    let lists = call.all::<Rc<List>>()?;
    Ok(List::joined(&lists)?.into())
}

/// The list without an entry, and a list of that entry.
pub(super) fn remove(call: &mut Invocation) -> ScriptResult<Vec<Value>> {
    let (list, position): (Rc<List>, Value) = (call.get("list")?, call.get("position")?);
    let position = if position.is_string() {
        list.position(&call.convert::<Text>("position", position)?)?
    } else {
        let Some(position) = call.convert::<usize>("position", position)?.checked_sub(1) else {
            bail!("positions start at 1")
        };
        position
    };
    ensure!(position < list.len(), "cannot remove entry {} from a list of {}", position + 1, list.len());
    let mut list = list.owned()?;
    let taken = list.remove(position)?;
    Ok(vec![list.into(), List::value(vec![taken])?])
}

/// `names`: the name of each entry, or an empty text for one that has none.
pub(super) fn entry_names(call: &mut Invocation) -> ScriptResult<Value> {
    let list: Rc<List> = call.get("x")?;
    Ok(List::of_texts(&Vec::from_iter(list.entries().map(|(name, _)| name.as_deref().unwrap_or_default().into())))?)
}
