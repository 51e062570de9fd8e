//! Each op that works within a row, in ONNX's operators.

use fedra_common::op::{Axis, ConvOrPool, Distribution, Instruction, Op, Over, Probability, Reduction, Trees, Window};
use fedra_common::{Error, Result, Shape};
use fedra_proto::onnx::Element;

use super::builder::{Name, Setting};
use super::{ROWS, Translator, trees};

impl Translator<'_> {
    pub(super) fn operator(&mut self, Instruction { op, inputs }: &Instruction, shape: Shape) -> Result<Name> {
        let unsupported = || {
            Error::invalid(format!("`{op}` cannot be exported to ONNX"))
                .with_help("a prediction may use arithmetic, products, convolutions and sums within a row")
        };
        let first = inputs[0];
        // These need only some of their inputs, or need them as constants.
        match *op {
            _ if !shape.rows.is_multiple_of(ROWS) => return Err(unsupported()),
            Op::Slice(Axis::Cols, ref range) => return self.columns(first, range.clone()),
            Op::Numbers { .. } => return self.value(first),
            Op::Bind(Axis::Cols) => {
                return self.side_by_side(&Vec::from_iter(inputs.iter().map(|&id| (id, 0..self.shapes[id].cols))));
            }
            Op::Assign { col, .. } if self.shapes[inputs[1]].rows == shape.rows => {
                let width = self.shapes[inputs[1]].cols;
                return self.side_by_side(&[(first, 0..col), (inputs[1], 0..width), (first, col + width..shape.cols)]);
            }
            Op::Lookup => return self.look_up(first, inputs[1]),
            Op::SearchSorted { exact } => return self.search(first, inputs[1], exact),
            Op::Trees(Trees::Descend { steps }) => {
                let Some(Instruction { op: Op::Trees(Trees::Bin), inputs: binned }) = self.step(first) else {
                    return Err(unsupported());
                };
                let tables = [self.constant(binned[1])?, self.constant(inputs[1])?, self.constant(inputs[2])?];
                let values = self.value(binned[0])?;
                return trees::ensemble(&mut self.builder, &values, tables.each_ref(), steps);
            }
            _ => {}
        }
        let names = inputs.iter().map(|&input| self.value(input)).collect::<Result<Vec<_>>>()?;
        let (builder, x) = (&mut self.builder, &names[0]);
        let translated = match (op, &names[1..]) {
            (&Op::Map(function), _) => builder.unary(function, x),
            (&Op::Zip(function), others) => others.iter().try_fold(x.clone(), |a, b| builder.binary(function, &a, b)),
            (Op::Select, [yes, no]) => {
                let test = builder.is_true(x);
                Some(builder.op("Where", &[&test, yes, no]))
            }
            (
                &Op::Probability(Probability { distribution: Distribution::Normal, inverse: false, upper }),
                [mean, sd],
            ) => Some(builder.normal([x, mean, sd], upper)),
            (Op::Product, [right]) => Some(builder.op("MatMul", &[x, right])),
            (Op::Reshape(_), _) => Some(builder.reshape(x, &[-1, shape.cols as i64])),
            (&Op::OneHot { cols }, [values]) => {
                let columns = builder.doubles(&[1, cols], &Vec::from_iter((1..=cols).map(|col| col as f64)));
                let (labels, zero) = (builder.op("Floor", &[x]), builder.number(0.0));
                let is_named = builder.op("Equal", &[&labels, &columns]);
                Some(builder.op("Where", &[&is_named, values, &zero]))
            }
            (&Op::Reduce(reduction, Over::Cols), []) => self.reduce(reduction, x),
            (&Op::ConvOrPool(kind, window), filters) => self.window(kind, window, x, filters.first(), shape),
            _ => None,
        };
        translated.ok_or_else(unsupported)
    }

    /// Binds some columns of each value. A constant, which has one row, is repeated for all.
    fn side_by_side(&mut self, parts: &[(usize, std::ops::Range<usize>)]) -> Result<Name> {
        let names =
            parts.iter().filter(|(_, range)| !range.is_empty()).map(|(id, range)| self.columns(*id, range.clone()));
        let names = names.collect::<Result<Vec<_>>>()?;
        let varying = parts.iter().find(|(id, _)| self.varies[*id]).expect("the result varies").0;
        let any = self.columns(varying, 0..1)?;
        let column = self.builder.op("Shape", &[&any]);
        let whole = Vec::from_iter(names.iter().map(|name| self.builder.op("Expand", &[name, &column])));
        Ok(self.builder.op_with("Concat", &Vec::from_iter(&whole), [("axis", Setting::Integer(1))]))
    }

    fn reduce(&mut self, reduction: Reduction, x: &Name) -> Option<Name> {
        let builder = &mut self.builder;
        let operator = match reduction {
            Reduction::Sum => "ReduceSum",
            Reduction::Mean => "ReduceMean",
            Reduction::Product => "ReduceProd",
            Reduction::Min => "ReduceMin",
            Reduction::Max => "ReduceMax",
            Reduction::IndexMin | Reduction::IndexMax => {
                let operator = if reduction == Reduction::IndexMin { "ArgMin" } else { "ArgMax" };
                let settings = [("axis", Setting::Integer(1)), ("select_last_index", Setting::Integer(1))];
                let index = builder.op_with(operator, &[x], settings);
                let index = builder.cast(&index, Element::Double);
                return Some(builder.with_number("Add", &index, 1.0));
            }
            Reduction::Variance | Reduction::Deviation | Reduction::Moments | Reduction::Covariance => return None,
        };
        let axes = builder.integers(&[1]);
        Some(builder.op(operator, &[x, &axes]))
    }

    fn window(
        &mut self,
        kind: ConvOrPool,
        window: Window,
        x: &Name,
        filters: Option<&Name>,
        shape: Shape,
    ) -> Option<Name> {
        let Window { channels, image, size, stride, padding } = window;
        let builder = &mut self.builder;
        let mut planes =
            |x, [height, width]: [u32; 2]| builder.reshape(x, &[-1, channels.into(), height.into(), width.into()]);
        let (images, filters) = (planes(x, image), filters.map(|filters| planes(filters, size)));
        let pair = |numbers: &[u32]| Setting::Integers(numbers.iter().map(|&number| number.into()).collect());
        let [size, stride, padding] =
            [("kernel_shape", pair(&size)), ("strides", pair(&stride)), ("pads", pair(&[padding, padding].concat()))];
        let result = match kind {
            ConvOrPool::Convolve => builder.in_floats("Conv", &[&images, &filters?], [size, stride, padding]),
            ConvOrPool::MaxPool => builder.op_with("MaxPool", &[&images], [size, stride, padding]),
            ConvOrPool::MeanPool => {
                let settings = [size, stride, padding, ("count_include_pad", Setting::Integer(1))];
                builder.in_floats("AveragePool", &[&images], settings)
            }
            _ => return None,
        };
        Some(builder.reshape(&result, &[-1, shape.cols as i64]))
    }

    /// The table gets a first row of zeros, for the labels that name none of its own.
    fn look_up(&mut self, labels: usize, table: usize) -> Result<Name> {
        let (labels, table) = (self.value(labels)?, self.constant(table)?);
        let (builder, Shape { rows, cols }) = (&mut self.builder, table.shape());
        let padded = builder.doubles(&[rows + 1, cols], &[&vec![0.0; cols], table.to_dense()?.cells()].concat());
        let is_label = builder.with_number("GreaterOrEqual", &labels, 1.0);
        let is_listed = builder.with_number("Less", &labels, rows as f64 + 1.0);
        let (is_found, zero) = (builder.op("And", &[&is_label, &is_listed]), builder.number(0.0));
        let positions = builder.op("Where", &[&is_found, &labels, &zero]);
        let positions = builder.cast(&positions, Element::Int64);
        let found = builder.op("Gather", &[&padded, &positions]);
        Ok(builder.reshape(&found, &[-1, cols as i64]))
    }

    /// A cell's place among the keys is the number of those below it.
    fn search(&mut self, x: usize, table: usize, exact: bool) -> Result<Name> {
        let (x, table) = (self.value(x)?, self.constant(table)?);
        let (builder, table) = (&mut self.builder, table.to_dense()?);
        let count = table.shape().cols + 1;
        let [keys, values] = [0, 1].map(|row| builder.doubles(&[count], &[table.row(row), &[f64::NAN]].concat()));
        let last_axis = builder.integers(&[2]);
        let deep = builder.op("Unsqueeze", &[&x, &last_axis]);
        let is_below = builder.truth("Less", &[&keys, &deep]);
        let place = builder.op_with("ReduceSum", &[&is_below, &last_axis], [("keepdims", Setting::Integer(0))]);
        let place = builder.cast(&place, Element::Int64);
        let [key, value] = [keys, values].map(|list| builder.op("Gather", &[&list, &place]));
        let is_found = builder.op(if exact { "Equal" } else { "GreaterOrEqual" }, &[&key, &x]);
        let is_lost = builder.op("Not", &[&is_found]);
        Ok(builder.number_where(&is_lost, f64::NAN, &value))
    }
}
