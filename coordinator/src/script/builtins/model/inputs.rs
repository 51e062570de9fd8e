//! A made-up table of placeholders, on which a model's predictions are traced for export.

use std::collections::BTreeSet;
use std::rc::Rc;

use fedra_common::data::frame::{Column, ColumnType};
use fedra_common::op::Axis;
use fedra_common::{Error, Shape, ensure};
use fedra_dml::formula::{Formula, Kind, Node, SITE, is_site};
use fedra_planner::graph::Tensor;

use super::design::Design;
use crate::exec::frame::{Columns, Frame};
use crate::script::Context;
use crate::script::onnx::Input;
use crate::script::value::{FromValue, List, Value};
use crate::script_error::ScriptResult;

/// What a model takes: the table of a formula, with further texts that it may hold, or a matrix of so many columns.
pub enum Features {
    Table(Design, Vec<String>),
    Matrix(usize),
}

impl FromValue for Features {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self> {
        if !matches!(value, Value::List(_)) {
            return cx.get(value).map(Self::Matrix);
        }
        let list: Rc<List> = cx.get(value.clone())?;
        let sites = list.position("sites").map_or(Ok(Vec::new()), |at| cx.get(list.entry(at).1.clone()))?;
        Ok(Self::Table(cx.get(value)?, sites))
    }
}

pub struct ModelInputs {
    pub value: Value,
    pub inputs: Vec<Input>,
    /// One for an input of numbers, and three for one of text.
    pub placeholders: Vec<Tensor>,
}

impl ModelInputs {
    pub fn new(cx: &mut Context, features: Features, rows: usize) -> ScriptResult<Self> {
        let (design, sites) = match features {
            Features::Table(design, sites) => (design, sites),
            Features::Matrix(cols) => {
                let matrix = cx.graph.placeholder(Shape::new(rows, cols));
                let inputs = vec![Input::Numbers { name: "X".into(), cols }];
                return Ok(Self { value: Value::Matrix(matrix.clone()), inputs, placeholders: vec![matrix] });
            }
        };
        let formula = Formula::parse(&design.formula, &design.columns).map_err(|it| Error::invalid(it.message))?;
        ensure!(design.types.len() == design.columns.len(), "the fit's design does not suit its formula");
        let mut texts = BTreeSet::from_iter(design.levels.values().flatten().cloned().chain(sites));
        formula.variables.iter().chain(&formula.offsets).for_each(|node| add_texts(node, &mut texts));

        let mut columns = Vec::from_iter(design.columns.iter().cloned().zip(design.types.iter().copied()));
        columns.extend((!design.columns.iter().any(|name| is_site(name))).then(|| (SITE.into(), ColumnType::Category)));
        let (mut parts, mut inputs, mut placeholders) = (Vec::new(), Vec::new(), Vec::new());
        for (name, kind) in columns {
            // A file with no types has text in every column, and the fit has found out which hold numbers.
            let stands_alone = |node: &&Node| matches!(&node.kind, Kind::Name(own) if own.eq_ignore_ascii_case(&name));
            let is_number = formula
                .variables
                .iter()
                .find(stands_alone)
                .is_some_and(|node| !design.levels.contains_key(&node.to_string()));
            let kind = if kind.holds_text() && is_number { ColumnType::Fp64 } else { kind };
            let numbers = cx.graph.placeholder(Shape::new(rows, 1));
            let mut part = Frame::of_numbers(&mut cx.graph, numbers, kind)?;
            if kind.holds_text() {
                part.layers[1..].fill_with(|| cx.graph.placeholder(Shape::new(rows, 1)));
                inputs.push(Input::Text { name: name.clone(), kind, texts: texts.iter().cloned().collect() });
            } else {
                inputs.push(Input::Numbers { name: name.clone(), cols: 1 });
            }
            placeholders.extend_from_slice(&part.layers[..if kind.holds_text() { 3 } else { 1 }]);
            let part = part.map(|_, layer| Ok(layer.clone().keeping_missing(true)))?;
            parts.push(Frame { columns: Columns::new([Column { name, kind }])?, ..part });
        }
        Ok(Self { value: Frame::bind(&mut cx.graph, Axis::Cols, &parts)?.into(), inputs, placeholders })
    }
}

/// Adds the texts that an expression compares with.
fn add_texts(node: &Node, texts: &mut BTreeSet<String>) {
    match &node.kind {
        Kind::Text(text) => drop(texts.insert(text.clone())),
        Kind::Number(_) | Kind::Name(_) => {}
        Kind::Parentheses(inner) | Kind::Unary(_, inner) => add_texts(inner, texts),
        Kind::Chain(first, rest) => {
            add_texts(first, texts);
            rest.iter().for_each(|(_, operand)| add_texts(operand, texts));
        }
        Kind::Call(_, arguments) => arguments.iter().for_each(|(_, argument)| add_texts(argument, texts)),
    }
}
