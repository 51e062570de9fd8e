//! An ONNX graph, put together node by node.

use fedra_proto::onnx::{self, Attribute, Element, Graph, Node, Port, Tensor, attribute, port};

pub const ML_DOMAIN: &str = "ai.onnx.ml";

/// The name of a value in the graph.
pub type Name = String;

pub enum Setting {
    Integer(i64),
    Integers(Vec<i64>),
    Texts(Vec<String>),
    Doubles(Vec<f64>),
    Bytes(Vec<u8>),
}

#[derive(Default)]
pub struct Builder {
    pub graph: Graph,
}

impl Builder {
    /// A name that no column has, since those hold no control characters.
    fn new_name(&self) -> Name {
        format!("\u{1f}{}", self.graph.nodes.len() + self.graph.constants.len())
    }

    pub fn op(&mut self, operator: &str, inputs: &[&Name]) -> Name {
        self.op_with(operator, inputs, [])
    }

    pub fn op_with<const N: usize>(
        &mut self,
        operator: &str,
        inputs: &[&Name],
        settings: [(&str, Setting); N],
    ) -> Name {
        let name = self.new_name();
        self.graph.nodes.push(Node {
            inputs: inputs.iter().map(|&input| input.clone()).collect(),
            outputs: vec![name.clone()],
            operator: operator.into(),
            attributes: settings.into_iter().filter_map(|(name, setting)| attribute(name, setting)).collect(),
            domain: if matches!(operator, "LabelEncoder" | "TreeEnsemble") { ML_DOMAIN } else { "" }.into(),
        });
        name
    }

    pub fn doubles(&mut self, sizes: &[usize], cells: &[f64]) -> Name {
        self.constant(of_doubles(sizes, cells))
    }

    pub fn number(&mut self, number: f64) -> Name {
        self.doubles(&[], &[number])
    }

    pub fn integers(&mut self, cells: &[i64]) -> Name {
        self.constant(tensor(Element::Int64, &[cells.len()], cells.iter().flat_map(|it| it.to_le_bytes()).collect()))
    }

    fn constant(&mut self, tensor: Tensor) -> Name {
        let name = self.new_name();
        self.graph.constants.push(Tensor { name: name.clone(), ..tensor });
        name
    }

    pub fn cast(&mut self, x: &Name, element: Element) -> Name {
        self.op_with("Cast", &[x], [("to", Setting::Integer(element as i64))])
    }

    pub fn with_number(&mut self, operator: &str, x: &Name, number: f64) -> Name {
        let number = self.number(number);
        self.op(operator, &[x, &number])
    }

    /// This number where `test` holds, and else `x`.
    pub fn number_where(&mut self, test: &Name, number: f64, x: &Name) -> Name {
        let number = self.number(number);
        self.op("Where", &[test, &number, x])
    }

    pub fn reshape(&mut self, x: &Name, sizes: &[i64]) -> Name {
        let sizes = self.integers(sizes);
        self.op("Reshape", &[x, &sizes])
    }

    /// Runs an operator on floats, for those that runtimes do not have for doubles.
    pub fn in_floats<const N: usize>(
        &mut self,
        operator: &str,
        inputs: &[&Name],
        settings: [(&str, Setting); N],
    ) -> Name {
        let floats = Vec::from_iter(inputs.iter().map(|input| self.cast(input, Element::Float)));
        let result = self.op_with(operator, &Vec::from_iter(&floats), settings);
        self.cast(&result, Element::Double)
    }
}

/// An input or output with any number of rows.
pub fn port(name: &str, element: Element, cols: usize) -> Port {
    let sizes = vec![
        port::Size { fixed: None, named: Some("rows".into()) },
        port::Size { fixed: Some(cols as i64), named: None },
    ];
    let tensor = port::TensorType { element: element.into(), shape: port::Shape { sizes } };
    Port { name: name.into(), r#type: port::Type { tensor } }
}

fn of_doubles(sizes: &[usize], cells: &[f64]) -> Tensor {
    tensor(Element::Double, sizes, cells.iter().flat_map(|cell| cell.to_le_bytes()).collect())
}

fn tensor(element: Element, sizes: &[usize], cells: Vec<u8>) -> Tensor {
    let sizes = sizes.iter().map(|&size| size as i64).collect();
    onnx::Tensor { sizes, element: element.into(), name: String::new(), cells: cells.into() }
}

/// None for a list of doubles that is empty, which runtimes take only by its absence.
fn attribute(name: &str, setting: Setting) -> Option<Attribute> {
    let of_kind = |kind: attribute::Kind| Attribute { name: name.into(), kind: kind.into(), ..Attribute::default() };
    let of_tensor = |tensor| Attribute { tensor: Some(tensor), ..of_kind(attribute::Kind::Tensor) };
    Some(match setting {
        Setting::Integer(integer) => Attribute { integer: Some(integer), ..of_kind(attribute::Kind::Integer) },
        Setting::Integers(integers) => Attribute { integers, ..of_kind(attribute::Kind::Integers) },
        Setting::Texts(texts) => Attribute { texts, ..of_kind(attribute::Kind::Texts) },
        Setting::Doubles(cells) if cells.is_empty() => return None,
        Setting::Doubles(cells) => of_tensor(of_doubles(&[cells.len()], &cells)),
        Setting::Bytes(cells) => of_tensor(tensor(Element::Uint8, &[cells.len()], cells)),
    })
}
