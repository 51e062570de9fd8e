//! What a fit keeps of its formula and its data, so that other rows get the same columns. A script holds it as a list.

use std::collections::BTreeMap;
use std::rc::Rc;

use fedra_common::Result;
use fedra_common::data::frame::ColumnType;

use crate::script::Context;
use crate::script::value::{FromValue, List, Value};
use crate::script_error::ScriptResult;

#[derive(Default)]
pub struct Design {
    pub formula: String,
    /// The table's columns, which a `.` stands for.
    pub columns: Vec<String>,
    pub types: Vec<ColumnType>,
    /// Whether each factor is one column of codes, and not a column for each level.
    pub is_coded: bool,
    /// The names of the columns of weights and of clusters. Empty if there is none.
    pub weights: String,
    pub cluster: String,
    /// What each variable has learned, by its text.
    pub levels: BTreeMap<String, Vec<String>>,
    pub parameters: BTreeMap<String, Vec<f64>>,
}

impl Design {
    pub fn to_value(&self) -> Result<Value> {
        let levels = self.levels.iter().map(|(variable, levels)| Ok((variable.as_str(), List::of_texts(levels)?)));
        let numbers = |numbers: &[f64]| List::value(numbers.iter().map(|&it| (None, Value::Double(it))).collect());
        let parameters = self.parameters.iter().map(|(variable, own)| Ok((variable.as_str(), numbers(own)?)));
        List::named([
            ("formula", Value::string(&self.formula)?),
            ("columns", List::of_texts(&self.columns)?),
            ("types", List::of_texts(&Vec::from_iter(self.types.iter().map(ColumnType::to_string)))?),
            ("isCoded", Value::Boolean(self.is_coded)),
            ("weights", Value::string(&self.weights)?),
            ("cluster", Value::string(&self.cluster)?),
            ("levels", List::named(levels.collect::<Result<Vec<_>>>()?)?),
            ("parameters", List::named(parameters.collect::<Result<Vec<_>>>()?)?),
        ])
    }
}

impl FromValue for Design {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self> {
        let list: Rc<List> = cx.get(value)?;
        let entry = |name| list.position(name).map(|at| list.entry(at).1.clone());
        Ok(Self {
            formula: cx.get(entry("formula")?)?,
            columns: cx.get(entry("columns")?)?,
            types: cx.get::<Vec<String>>(entry("types")?)?.iter().map(|name| name.parse()).collect::<Result<_>>()?,
            is_coded: cx.get(entry("isCoded")?)?,
            weights: cx.get(entry("weights")?)?,
            cluster: cx.get(entry("cluster")?)?,
            levels: by_name(cx, entry("levels")?)?,
            parameters: by_name(cx, entry("parameters")?)?,
        })
    }
}

fn by_name<T: FromValue>(cx: &mut Context, list: Value) -> ScriptResult<BTreeMap<String, T>> {
    let list: Rc<List> = cx.get(list)?;
    list.entries()
        .map(|(name, value)| Ok((name.as_deref().unwrap_or_default().into(), cx.get(value.clone())?)))
        .collect()
}
