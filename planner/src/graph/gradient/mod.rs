//! Reverse-mode differentiation. A [`Subgraph`] is traced again on the real values, with each op noted on a tape, and
//! the tape is then walked backwards. The gradient is made of ordinary ops, so it runs wherever the data is, under the
//! same release rules as any other.

mod compound;
mod element_wise;
mod rules;

use fedra_common::op::{Axis, Binary, Instruction, Number, Op, Over, Reduction, Unary};
use fedra_common::{Error, Result, Shape, ensure};

use super::{Graph, Subgraph, Tensor};

/// A value on the tape, by its position.
type Id = usize;

struct Entry {
    value: Tensor,
    /// Whether it depends on a variable, so that a gradient flows through it.
    varies: bool,
    /// How it was made, unless it is an input.
    step: Option<Instruction>,
}

struct Tape<'g> {
    graph: &'g mut Graph,
    entries: Vec<Entry>,
}

impl Graph {
    /// The subgraph's outputs for these values of its placeholders, and the gradient of the first output by each of the
    /// first `variables` of those.
    pub fn differentiate(
        &mut self,
        subgraph: &Subgraph,
        arguments: &[Tensor],
        variables: usize,
    ) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
        let constants = Vec::from_iter(subgraph.constants.iter().map(|cells| self.constant(cells.clone())));
        let inputs = arguments.iter().chain(&constants).enumerate().map(|(at, input)| Entry {
            value: Tensor { metadata: Default::default(), ..input.clone() },
            varies: at < variables,
            step: None,
        });
        let mut tape = Tape { graph: self, entries: inputs.collect() };
        let mut ids = Vec::from_iter(0..tape.entries.len());
        for Instruction { op, inputs } in &subgraph.steps {
            let id = tape.push(op.clone(), &Vec::from_iter(inputs.iter().map(|&input| ids[input])))?;
            ids.push(id);
        }
        let outputs = Vec::from_iter(subgraph.outputs.iter().map(|&output| tape.entries[ids[output]].value.clone()));
        let shape = outputs[0].shape();
        ensure!(shape == Shape::SCALAR, "a gradient is that of one number, and not of a {shape} matrix");
        Ok((outputs, tape.gradients(ids[subgraph.outputs[0]], variables)?))
    }

    /// An op as a script would trace it, so that a transpose stays a flag and the rewrites apply.
    fn retrace(&mut self, op: &Op, inputs: &[Tensor]) -> Result<Tensor> {
        match *op {
            Op::Map(function) => self.map(function, &inputs[0]),
            Op::Zip(_) | Op::Select => self.apply_either(op.clone(), op.clone(), inputs),
            Op::Reduce(reduction, over) => self.reduce(reduction, over, inputs),
            Op::Product => self.product(&inputs[0], &inputs[1]),
            Op::Cross { .. } => self.product(&inputs[0].t(), &inputs[1]),
            Op::Transpose => Ok(inputs[0].t()),
            Op::Slice(axis, ref range) => self.slice(&inputs[0], axis, range.clone()),
            Op::Bind(axis) => self.bind(axis, inputs),
            Op::Assign { row, col } => self.assign(inputs[0].clone(), row, col, &inputs[1]),
            Op::Reshape(shape) => self.reshape(&inputs[0], shape),
            Op::Reverse(Axis::Cols) => Ok(self.reverse(&inputs[0].t())?.t()),
            Op::Reverse(Axis::Rows) => self.reverse(&inputs[0]),
            Op::Scan(scan, Axis::Cols) => Ok(self.scan(scan, &inputs[0].t())?.t()),
            Op::Scan(scan, Axis::Rows) => self.scan(scan, &inputs[0]),
            Op::Band { from, to } => self.band(&inputs[0], from, to),
            _ => self.apply(op.clone(), inputs),
        }
    }
}

impl Tape<'_> {
    fn push(&mut self, op: Op, inputs: &[Id]) -> Result<Id> {
        let varies = inputs.iter().any(|&input| self.entries[input].varies);
        if let Some(id) = self.in_simpler_ops(&op, inputs, varies)? {
            return Ok(id);
        }
        let values = Vec::from_iter(inputs.iter().map(|&input| self.entries[input].value.clone()));
        let value = self.graph.retrace(&op, &values)?;
        let varies = varies && !rules::is_piecewise_constant(&op);
        self.entries.push(Entry { value, varies, step: Some(Instruction { op, inputs: inputs.to_vec() }) });
        Ok(self.entries.len() - 1)
    }

    fn constant(&mut self, number: f64) -> Result<Id> {
        let generator = fedra_common::op::Generator::Fill(Number(number));
        self.push(Op::Generate { generator, first_row: 0, shape: Shape::SCALAR }, &[])
    }

    fn gradients(self, output: Id, variables: usize) -> Result<Vec<Tensor>> {
        let (Self { graph, entries }, mut gradients) = (self, Vec::new());
        gradients.resize(entries.len(), None);
        gradients[output] = Some(graph.scalar(1.0)?);
        for (id, entry) in entries.iter().enumerate().rev().filter(|(_, entry)| entry.varies) {
            let Some(Instruction { op, inputs }) = &entry.step else { continue };
            let Some(gradient) = gradients[id].take() else { continue };
            let values = Vec::from_iter(inputs.iter().map(|&input| entries[input].value.clone()));
            let mut step = Backward { graph, op, inputs: &values, output: &entry.value, gradient };
            for (position, &input) in inputs.iter().enumerate().filter(|(_, input)| entries[**input].varies) {
                let Some(part) = step.by_input(position)? else { continue };
                let part = step.summed_to(part, values[position].shape())?;
                gradients[input] = Some(match gradients[input].take() {
                    Some(sum) => step.zip(Binary::Add, &sum, &part)?,
                    None => part,
                });
            }
        }
        let of_variables = gradients.into_iter().zip(entries).take(variables);
        of_variables
            .map(|(gradient, entry)| gradient.map_or_else(|| graph.filled(0.0, entry.value.shape()), Ok))
            .collect()
    }
}

/// One op on the way back, with the gradient by its output.
struct Backward<'a> {
    graph: &'a mut Graph,
    op: &'a Op,
    inputs: &'a [Tensor],
    output: &'a Tensor,
    gradient: Tensor,
}

impl Backward<'_> {
    fn map(&mut self, function: Unary, x: &Tensor) -> Result<Tensor> {
        self.graph.map(function, x)
    }

    fn zip(&mut self, function: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.graph.retrace(&Op::Zip(function), &[a.clone(), b.clone()])
    }

    fn with_number(&mut self, x: &Tensor, function: Binary, number: f64) -> Result<Tensor> {
        let number = self.graph.scalar(number)?;
        self.zip(function, x, &number)
    }

    /// The gradient times a slope. A gradient of zero stays zero, so a branch of `ifelse` that is not taken may be NaN.
    fn times(&mut self, slope: &Tensor) -> Result<Tensor> {
        self.zip(Binary::Term, &self.gradient.clone(), slope)
    }

    /// `x`, repeated to the shape of `like`. It is made from `like`, so that it lies at the same sites.
    fn spread(&mut self, x: &Tensor, like: &Tensor) -> Result<Tensor> {
        self.graph.select(like.clone(), x.clone(), x.clone())
    }

    /// Undoes a broadcast: the gradient of an input that was repeated is the sum over its repeats.
    fn summed_to(&mut self, gradient: Tensor, shape: Shape) -> Result<Tensor> {
        let over = match (gradient.shape().rows != shape.rows, gradient.shape().cols != shape.cols) {
            (false, false) => return Ok(gradient),
            (true, false) => Over::Rows,
            (false, true) => Over::Cols,
            (true, true) => Over::All,
        };
        self.graph.reduce(Reduction::Sum, over, &[gradient])
    }

    fn no_gradient(&self) -> Error {
        Error::invalid(format!("fedra has no gradient for `{}`", self.op))
            .with_help("write it with sums, products and element-wise functions")
    }
}
