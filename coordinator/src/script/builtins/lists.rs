//! Making lists, and making them longer or shorter.

use std::rc::Rc;

use fedra_common::op::Axis;
use fedra_common::{bail, ensure};

use super::Invocation;
use crate::script::value::{List, Text, Value};
use crate::script_error::ScriptResult;

impl Invocation<'_, '_> {
    pub(super) fn list(&mut self) -> ScriptResult<Value> {
        Ok(List::value(self.rest())?)
    }

    /// Adds to a list, joins strings as lines, or is `cbind`.
    pub(super) fn append(&mut self) -> ScriptResult<Value> {
        let mut values = self.all::<Value>()?.into_iter();
        let first = values.next().expect("`x` is required");
        match first {
            Value::List(list) => {
                let mut list = list.owned()?;
                values.try_for_each(|value| list.push(value))?;
                Ok(list.into())
            }
            _ if first.is_string() => values.try_fold(first, |lines, line| {
                let ended = self.engine.concatenate(lines, Value::string("\n")?)?;
                self.engine.concatenate(ended, line)
            }),
            _ => self.join(Axis::Cols, [first].into_iter().chain(values).collect()),
        }
    }

    /// The list without an entry, and a list of that entry.
    pub(super) fn remove(&mut self) -> ScriptResult<Vec<Value>> {
        let (list, position): (Rc<List>, Value) = (self.get("list")?, self.get("position")?);
        let position = if position.is_string() {
            list.position(&self.convert::<Text>("position", position)?)?
        } else {
            let Some(position) = self.convert::<usize>("position", position)?.checked_sub(1) else {
                bail!("positions start at 1")
            };
            position
        };
        ensure!(position < list.len(), "cannot remove entry {} from a list of {}", position + 1, list.len());
        let mut list = list.owned()?;
        let taken = list.remove(position)?;
        Ok(vec![list.into(), List::value(vec![taken])?])
    }
}
