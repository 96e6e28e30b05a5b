//! The linear layer, and its parts for the blocks that hold one.

use trainmark_cuda::Threads::Stripes;
use trainmark_cuda::{Array, Real};

use super::elementwise::dropped;
use super::weights::{Cuda, Pass, Value};
use crate::Result;
use crate::ops::{Dropout, Epilogue, Linear};

/// The places of the inputs on the tape.
const X: usize = 0;
const SKIP: usize = 1;

/// In the order of `dense.cu`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Function {
    Identity,
    Relu,
    Gelu,
    Tanh,
}

/// An activation function, with what its slope follows from.
struct Activated {
    function: Function,
    /// GELU's input, or the output of the others. The identity needs nothing.
    saved: Option<Array<Real>>,
}

const NOT_ACTIVATED: Activated = Activated { function: Function::Identity, saved: None };

/// Works along the last axis.
pub(super) fn linear(cuda: &Cuda, layer: Linear, x: &Value, epilogue: Epilogue) -> Result<Value> {
    finish(cuda, layer, x, product(cuda, layer, &x.array)?, epilogue)
}

/// Layers of one shape that were declared in a row, such as those of query, key and value, make
/// their products in one call.
pub(super) fn linear_each(cuda: &Cuda, layers: &[Linear], x: &Value) -> Result<Vec<Value>> {
    let mut weights: Vec<_> = layers.iter().map(|layer| layer.weight).collect();
    weights.sort_by_key(|weight| weight.range().start);
    let Some((all_weights, stride)) = cuda.evenly_spaced(&weights) else {
        return layers.iter().map(|&layer| linear(cuda, layer, x, Epilogue::None)).collect();
    };
    let Linear { inputs, outputs, .. } = layers[0];
    let all_weights = all_weights.spaced_matrices(outputs, inputs, stride);
    let products = x.array.matrix(inputs).repeated(layers.len()).times(all_weights.transposed())?;
    let mut values = Vec::new();
    for &layer in layers {
        let index =
            weights.partition_point(|other| other.range().start < layer.weight.range().start);
        let own_product = products.rows(&(index..index + 1), x.rows() * outputs);
        values.push(finish(cuda, layer, x, own_product, Epilogue::None)?);
    }
    Ok(values)
}

/// `x · weightᵀ`
fn product(cuda: &Cuda, layer: Linear, x: &Array<Real>) -> Result<Array<Real>> {
    let weight = cuda.working(layer.weight);
    Ok(x.matrix(layer.inputs).times(weight.matrix(layer.inputs).transposed())?)
}

/// Turns the product into the layer's output, and puts the layer on the tape.
fn finish(
    cuda: &Cuda,
    layer: Linear,
    x: &Value,
    y: Array<Real>,
    epilogue: Epilogue,
) -> Result<Value> {
    let mut inputs = vec![x];
    let mut residual_dropout = None;
    if let Epilogue::Residual { skip, dropout } = epilogue {
        inputs.push(skip.cuda()?);
        residual_dropout = Some(dropout);
    }
    let input = x.array.clone();
    let activated = apply_epilogue(cuda, layer, &y, epilogue)?;
    let y = Value::constant(y, x.shape_with_width(layer.outputs));

    Ok(y.recorded(&inputs, &layer.params(), move |pass, dy| match residual_dropout {
        None => backward(pass, layer, &input, &activated, &dy),
        Some(dropout) if dropout.is_off() => {
            // The branch and the skip connection have the same gradient, so it needs no copy.
            backward(pass, layer, &input, &activated, &dy)?;
            pass.add(SKIP, dy)
        }
        Some(dropout) => {
            let d_branch = dropped(dropout, &dy)?;
            pass.add(SKIP, dy)?;
            backward(pass, layer, &input, &activated, &d_branch)
        }
    }))
}

/// `x · weightᵀ + bias`
pub(super) fn output(cuda: &Cuda, layer: Linear, x: &Array<Real>) -> Result<Array<Real>> {
    let y = product(cuda, layer, x)?;
    apply_epilogue(cuda, layer, &y, Epilogue::None)?;
    Ok(y)
}

/// Adds the bias to a product and applies the epilogue, in place.
fn apply_epilogue(
    cuda: &Cuda,
    layer: Linear,
    y: &Array<Real>,
    epilogue: Epilogue,
) -> Result<Activated> {
    if layer.bias.is_none() && matches!(epilogue, Epilogue::None) {
        return Ok(NOT_ACTIVATED);
    }

    let mut before = None;
    let mut skipped = None;
    let mut mask = Dropout::OFF.gpu_mask();
    let activated = match epilogue {
        Epilogue::None => NOT_ACTIVATED,
        Epilogue::Relu => Activated { function: Function::Relu, saved: Some(y.clone()) },
        Epilogue::Tanh => Activated { function: Function::Tanh, saved: Some(y.clone()) },
        Epilogue::Gelu => {
            before = Some(cuda.gpu.uninit::<Real>(y.len())?);
            Activated { function: Function::Gelu, saved: before.clone() }
        }
        Epilogue::Residual { skip, dropout } => {
            skipped = Some(skip.cuda()?.array.clone());
            mask = dropout.gpu_mask();
            NOT_ACTIVATED
        }
    };
    let rows = y.len() / layer.outputs;
    let width = layer.outputs;
    let bias = layer.bias.map(|bias| cuda.in_f32(bias)).transpose()?;
    cuda.gpu.launch(
        "linear_epilogue",
        Stripes { rows, width },
        &[y, &before, &bias, &skipped, &rows, &width, &(activated.function as u32), &mask],
    )?;
    Ok(activated)
}

fn backward(
    pass: &mut Pass,
    layer: Linear,
    x: &Array<Real>,
    activated: &Activated,
    dy: &Array<Real>,
) -> Result<()> {
    let cuda = pass.form;
    apply_slopes_and_add_bias_gradient(cuda, layer, activated, dy)?;
    add_weight_gradient(cuda, layer, x, dy)?;
    if !pass.wants(X) {
        return Ok(());
    }
    let Some(sum) = pass.take_partial_sum(X) else {
        return pass.add(X, input_gradient(cuda, layer, dy)?);
    };
    sum.add_product(dy.matrix(layer.outputs), cuda.working(layer.weight).matrix(layer.inputs))?;
    pass.add(X, sum)
}

/// Adds to the gradients of the weight and the bias of a layer without an epilogue.
pub(super) fn add_parameter_gradients(
    cuda: &Cuda,
    layer: Linear,
    x: &Array<Real>,
    dy: &Array<Real>,
) -> Result<()> {
    apply_slopes_and_add_bias_gradient(cuda, layer, &NOT_ACTIVATED, dy)?;
    add_weight_gradient(cuda, layer, x, dy)
}

pub(super) fn input_gradient(cuda: &Cuda, layer: Linear, dy: &Array<Real>) -> Result<Array<Real>> {
    Ok(dy.matrix(layer.outputs).times(cuda.working(layer.weight).matrix(layer.inputs))?)
}

/// Takes `dy` back through the activation function, in place, and sums its columns.
fn apply_slopes_and_add_bias_gradient(
    cuda: &Cuda,
    layer: Linear,
    activated: &Activated,
    dy: &Array<Real>,
) -> Result<()> {
    let d_bias = layer.bias.and_then(|bias| cuda.gradient_of(bias));
    if d_bias.is_none() && activated.function == Function::Identity {
        return Ok(());
    }
    let width = layer.outputs;
    let rows = dy.len() / width;
    Ok(cuda.gpu.launch(
        "activate_backward",
        Stripes { rows, width },
        &[dy, &d_bias, &activated.saved, &rows, &width, &(activated.function as u32)],
    )?)
}

fn add_weight_gradient(
    cuda: &Cuda,
    layer: Linear,
    x: &Array<Real>,
    dy: &Array<Real>,
) -> Result<()> {
    if let Some(gradient) = cuda.gradient_of(layer.weight) {
        gradient.add_product(dy.matrix(layer.outputs).transposed(), x.matrix(layer.inputs))?;
    }
    Ok(())
}
