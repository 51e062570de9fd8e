//! Convolution, pooling and biases, on matrices with one image in each row.

use fedra_common::op::{Binary, ConvOrPool, Op, Window};
use fedra_common::{Error, Shape, ensure};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

pub(super) fn conv_or_pool(call: &mut Invocation, kind: ConvOrPool) -> ScriptResult<Value> {
    let name = call.name;
    let [images, channels, height, width] = sizes(call, "input_shape", "images, channels, height, width", None)?;
    let (filters, size) = if kind.pools() {
        (None, sizes(call, "pool_size", "height, width", None)?)
    } else {
        let [filters, depth, height, width] = sizes(call, "filter_shape", "filters, channels, height, width", None)?;
        ensure!(depth == channels, "`{name}` has images of {channels} channels, and filters of {depth}");
        (Some(filters as usize), [height, width])
    };
    let stride = sizes(call, "stride", "down, across", Some([1, 1]))?;
    let padding = sizes(call, "padding", "height, width", Some([0, 0]))?;
    let op = Op::ConvOrPool(kind, Window { channels, image: [height, width], size, stride, padding });

    let mut inputs: Vec<Tensor> = call.all()?;
    if kind == ConvOrPool::DataGradient {
        inputs.reverse();
    }
    let (rows, result) = (inputs[0].shape().rows, call.cx.graph.apply(op, &inputs)?);
    ensure!(rows == images as usize, "`input_shape` of `{name}` says {images} images, and there are {rows} rows");
    if let Some(filters) = filters {
        let found = if kind.takes_filters() { &inputs[1] } else { &result }.shape().rows;
        ensure!(found == filters, "`filter_shape` of `{name}` says {filters} filters, and there are {found}");
    }
    Ok(Value::Matrix(result))
}

fn sizes<const N: usize>(
    call: &mut Invocation,
    parameter: &str,
    meaning: &str,
    default: Option<[u32; N]>,
) -> ScriptResult<[u32; N]> {
    let sizes = call.optional::<Vec<usize>>(parameter)?;
    let sizes = sizes.map_or(default, |sizes| Some(<[usize; N]>::try_from(sizes).ok()?.map(|size| size as u32)));
    Ok(sizes.ok_or_else(|| Error::invalid(format!("`{}` needs `{parameter}=[{meaning}]`", call.name)))?)
}

/// Each channel's bias, repeated over its cells, makes a row that is combined with every image.
pub(super) fn bias(call: &mut Invocation, function: Binary) -> ScriptResult<Value> {
    let (images, bias): (Tensor, Tensor) = (call.get("input")?, call.get("bias")?);
    let (cols, channels) = (images.shape().cols, bias.shape().rows);
    ensure!(
        bias.shape().cols == 1 && channels > 0 && cols.is_multiple_of(channels),
        "`{}` needs a column with a value for each channel, and {} does not fit images of {cols} cells",
        call.name,
        bias.shape()
    );
    let graph = &mut call.cx.graph;
    let ones = graph.filled(1.0, Shape::new(1, cols / channels))?;
    let planes = graph.zip(Binary::Multiply, vec![bias, ones])?;
    let row = graph.reshape(&planes, Shape::new(1, cols))?;
    Ok(Value::Matrix(graph.zip(function, vec![images, row])?))
}
