//! A traced prediction as an ONNX model. Each op becomes a few of ONNX's operators, so whatever a formula or a network
//! computes is exported, and no kind of model has code of its own.

mod builder;
mod element_wise;
mod operators;
mod trees;

use std::collections::HashMap;
use std::ops::Range;

use fedra_common::data::frame::{Cell, ColumnType};
use fedra_common::exec::pipeline::apply;
use fedra_common::memory::Buffer;
use fedra_common::op::{Axis, Instruction, Op};
use fedra_common::{Error, Matrix, Result, Shape, ensure};
use fedra_planner::graph::Subgraph;
use fedra_proto::onnx::{Element, Model, OperatorSet, Property};
use prost::Message;

use self::builder::{Builder, ML_DOMAIN, Name, Setting, port};

/// The number of rows that a prediction is traced on. It is a prime that no layer is likely to have for its size, so a
/// constant of this height stands for any number of rows.
pub const ROWS: usize = 10_007;

/// The versions of ONNX 1.16, the first whose trees take doubles and sets of categories.
const IR_VERSION: i64 = 10;
const OPERATOR_SETS: [(&str, i64); 2] = [("", 20), (ML_DOMAIN, 5)];

/// A text that the model does not know. It is a word, and equals no other.
const UNKNOWN_TEXT: Cell = Cell { number: f64::NAN, code: 1.0, check: 1.0 };

pub enum Input {
    Numbers {
        name: String,
        cols: usize,
    },
    /// A column of text, with all the texts that mean something to the model. It has a placeholder for each layer.
    Text {
        name: String,
        kind: ColumnType,
        texts: Vec<String>,
    },
}

/// The model's file. It has only the inputs that the result depends on. `columns` has the names of the result's.
pub fn model(subgraph: &Subgraph, inputs: &[Input], columns: &[String]) -> Result<Buffer<u8>> {
    let mut translator = Translator::new(subgraph, inputs)?;
    let output = subgraph.outputs[0];
    ensure!(translator.varies[output], "the model takes no column, so there is nothing to export");
    let result = translator.value(output)?;
    let Builder { mut graph } = translator.builder;
    let mut name = String::from("predicted");
    while graph.inputs.iter().any(|input| input.name == name) {
        name.push('_');
    }
    let (inputs, outputs) = (vec![result], vec![name.clone()]);
    graph.nodes.push(fedra_proto::onnx::Node { inputs, outputs, operator: "Identity".into(), ..Default::default() });
    graph.outputs.push(port(&name, Element::Double, columns.len()));
    graph.name = "fedra".into();
    let model = Model {
        ir_version: IR_VERSION,
        producer: "fedra".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph,
        operator_sets: OPERATOR_SETS.map(|(domain, version)| OperatorSet { domain: domain.into(), version }).into(),
        properties: vec![Property { key: "columns".into(), value: serde_json::json!(columns).to_string() }],
    };
    ensure!(i32::try_from(model.encoded_len()).is_ok(), "an ONNX file may take 2 GB");
    Buffer::copied(&model.encode_to_vec())
}

/// Translates a value when it is first needed, so that unused columns do not become inputs.
struct Translator<'a> {
    subgraph: &'a Subgraph,
    /// For each placeholder, its input and its layer of that.
    placeholders: Vec<(&'a Input, usize)>,
    shapes: Vec<Shape>,
    /// Whether each value depends on the inputs. Any other is a constant.
    varies: Vec<bool>,
    constants: HashMap<usize, Matrix>,
    names: HashMap<usize, Name>,
    builder: Builder,
}

impl<'a> Translator<'a> {
    fn new(subgraph: &'a Subgraph, inputs: &'a [Input]) -> Result<Self> {
        let layers = |input| (0..if matches!(input, &Input::Text { .. }) { 3 } else { 1 }).map(move |at| (input, at));
        let placeholders = Vec::from_iter(inputs.iter().flat_map(layers));
        let mut shapes = subgraph.inputs.clone();
        let mut varies = Vec::from_iter((0..shapes.len()).map(|id| id < placeholders.len()));
        for Instruction { op, inputs } in &subgraph.steps {
            shapes.push(op.shape(&Vec::from_iter(inputs.iter().map(|&input| shapes[input])))?);
            varies.push(shapes[shapes.len() - 1].cols > 0 && inputs.iter().any(|&input| varies[input]));
        }
        let constants = (placeholders.len()..).zip(subgraph.constants.iter().cloned()).collect();
        Ok(Self {
            subgraph,
            placeholders,
            shapes,
            varies,
            constants,
            names: HashMap::new(),
            builder: Builder::default(),
        })
    }

    fn step(&self, id: usize) -> Option<&'a Instruction> {
        self.subgraph.steps.get(id.checked_sub(self.subgraph.inputs.len())?)
    }

    fn constant(&mut self, id: usize) -> Result<Matrix> {
        if let Some(known) = self.constants.get(&id) {
            return Ok(known.clone());
        }
        if self.shapes[id].cols == 0 {
            return Matrix::zeros(self.shapes[id]);
        }
        let step = self.step(id).filter(|step| !self.varies[id] && !step.op.is_random());
        let step = step.ok_or_else(|| {
            Error::invalid("ONNX cannot hold a model whose weights are random, or depend on the rows")
        })?;
        let inputs = step.inputs.iter().map(|&input| self.constant(input)).collect::<Result<Vec<_>>>()?;
        let cells = apply(&step.op, &Vec::from_iter(&inputs))?;
        Ok(self.constants.entry(id).or_insert(cells).clone())
    }

    fn value(&mut self, id: usize) -> Result<Name> {
        if let Some(name) = self.names.get(&id) {
            return Ok(name.clone());
        }
        let name = match self.step(id) {
            _ if !self.varies[id] => self.constant(id).and_then(|cells| self.cells(&cells))?,
            Some(step) => self.operator(step, self.shapes[id])?,
            None => self.input(id),
        };
        Ok(self.names.entry(id).or_insert(name).clone())
    }

    /// A constant. One that has the same cells for each row of the table becomes a single row.
    fn cells(&mut self, cells: &Matrix) -> Result<Name> {
        let (all, rows) = (cells.to_dense()?, cells.shape().rows);
        let is_repeated =
            rows == ROWS && all.cells().iter().zip(all.row(0).iter().cycle()).all(|(a, b)| a.total_cmp(b).is_eq());
        let kept = if is_repeated { all.slice_rows(0..1) } else { all.into_owned() };
        Ok(self.builder.doubles(&[kept.shape().rows, kept.shape().cols], kept.cells()))
    }

    fn input(&mut self, id: usize) -> Name {
        let (input, layer) = self.placeholders[id];
        let (name, element, cols) = match input {
            Input::Numbers { name, cols } => (name, Element::Double, *cols),
            Input::Text { name, .. } => (name, Element::String, 1),
        };
        if self.builder.graph.inputs.iter().all(|known| known.name != *name) {
            self.builder.graph.inputs.push(port(name, element, cols));
        }
        let Input::Text { kind, texts, .. } = input else { return name.clone() };
        let texts = Vec::from_iter(texts.iter().filter(|text| !text.is_empty()).cloned().chain([String::new()]));
        let cells = texts.iter().map(|text| Cell::of_text_in(text, *kind).layers()[layer]).collect();
        let settings = [
            ("keys_strings", Setting::Texts(texts)),
            ("values_tensor", Setting::Doubles(cells)),
            ("default_tensor", Setting::Doubles(vec![UNKNOWN_TEXT.layers()[layer]])),
        ];
        self.builder.op_with("LabelEncoder", &[name], settings)
    }

    /// Some columns of a value. They are taken from the part that holds them, if it was bound from several.
    fn columns(&mut self, id: usize, range: Range<usize>) -> Result<Name> {
        if range.len() == self.shapes[id].cols {
            return self.value(id);
        }
        if let Some(Instruction { op: Op::Bind(Axis::Cols), inputs }) = self.step(id) {
            let mut first = 0;
            for &part in inputs {
                if first <= range.start && range.end <= first + self.shapes[part].cols {
                    return self.columns(part, range.start - first..range.end - first);
                }
                first += self.shapes[part].cols;
            }
        }
        let whole = self.value(id)?;
        let [start, end, axis] = [range.start, range.end, 1].map(|number| self.builder.integers(&[number as i64]));
        Ok(self.builder.op("Slice", &[&whole, &start, &end, &axis]))
    }
}
