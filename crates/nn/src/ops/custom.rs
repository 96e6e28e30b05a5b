//! Ops that a benchmark writes itself, in plain candle.

use candle_core::{Tensor, Var};

use crate::profile::{Op, timed};
use crate::{Activation, Error, Param, Params, Result};

/// An op of your own. `function` computes it from stock candle ops, and candle differentiates it.
///
/// On the CPU it runs beside the fused ops, on copies of its inputs. On a GPU those copies go to
/// the host and back, so the result is right, but each call waits for the GPU.
///
/// The tensors are f32, or in the plain form of that form's type, which constants must have too.
/// Do not use candle-nn's `LayerNorm` with a bias, `layer_norm`, `rms_norm`, `softmax_last_dim`,
/// `rope` or `sdpa`: they have no backward pass. If an input would get no gradient at all, the
/// error names the op and the input.
///
/// ```
/// use trainmark_nn::ops::{custom, mean, parameter};
/// use trainmark_nn::{Backend, Init, Layout, Params, Seed};
///
/// # fn main() -> trainmark_nn::Result<()> {
/// let mut layout = Layout::default();
/// let curvature = layout.add("curvature", &[1], Init::Constant(2.0));
/// let mut params = Params::new(layout, &Backend::Fused, Seed::new(1))?;
///
/// let x = params.input(vec![1.0, 3.0], (2, 1))?;
/// let curvature = parameter(&params, curvature)?;
/// let y = custom(&params, "parabola", [&x, &curvature], |[x, curvature]| {
///     x.sqr()?.broadcast_mul(curvature)
/// })?;
/// assert_eq!(params.backward(mean(&params, &y)?)?.value()?, 10.0);
/// assert_eq!(params.gradient("curvature")?.to_vec1::<f32>()?, [5.0]);
/// # Ok(())
/// # }
/// ```
pub fn custom<const N: usize>(
    params: &Params,
    name: &'static str,
    inputs: [&Activation; N],
    function: impl Fn([&Tensor; N]) -> candle_core::Result<Tensor>,
) -> Result<Activation> {
    let on_slice = |tensors: &[Tensor]| function(std::array::from_fn(|index| &tensors[index]));
    timed(Op::forward(name), || params.form.custom(CustomOp { name, function: &on_slice }, &inputs))
}

/// A parameter as an activation, for a [`custom`] op. Its gradient flows back to the parameter.
pub fn parameter(params: &Params, param: Param) -> Result<Activation> {
    match params.layout.specs.get(param.index) {
        Some(spec) if spec.param == param => {
            timed(Op::forward("parameter"), || params.form.parameter(spec))
        }
        _ => Err(Error::OtherParams),
    }
}

/// A custom op, as a form is given it.
#[derive(Clone, Copy)]
pub(crate) struct CustomOp<'a> {
    name: &'static str,
    pub function: &'a dyn Fn(&[Tensor]) -> candle_core::Result<Tensor>,
}

/// One run of a custom op, with candle's graph from its inputs to its output.
pub(crate) struct Trace {
    pub output: Tensor,
    /// A variable for each input that needs a gradient.
    variables: Vec<Option<Var>>,
}

impl CustomOp<'_> {
    /// The op's name says where it failed, so a backtrace that candle has added is left out.
    fn failure(self, error: candle_core::Error) -> Error {
        let source = match error {
            candle_core::Error::WithBacktrace { inner, .. } => inner,
            other => Box::new(other),
        };
        Error::Custom { op: self.name, source }
    }

    /// Runs the op on copies of the inputs, and refuses it if it would drop a gradient.
    pub fn trace(self, inputs: &[Tensor], needs_gradient: &[bool]) -> Result<Trace> {
        let mut variables = Vec::new();
        let mut arguments = Vec::new();
        for (input, &needs_gradient) in inputs.iter().zip(needs_gradient) {
            if needs_gradient {
                let variable = Var::from_tensor(&input.detach())?;
                arguments.push(variable.as_tensor().clone());
                variables.push(Some(variable));
            } else {
                arguments.push(input.detach());
                variables.push(None);
            }
        }
        let output = (self.function)(&arguments).map_err(|error| self.failure(error))?;

        let differentiated = output.sorted_nodes();
        for (input, variable) in variables.iter().enumerate() {
            if let Some(variable) = variable
                && !differentiated.iter().any(|node| node.id() == variable.id())
            {
                return Err(Error::DroppedGradient { op: self.name, input });
            }
        }
        Ok(Trace { output, variables })
    }
}

impl Trace {
    /// From the output's gradient to the place and the gradient of each input that needs one.
    pub fn input_gradients(&self, dy: &Tensor) -> Result<Vec<(usize, Tensor)>> {
        // The gradient of Σ y·dy with respect to y is dy.
        let weighted_sum = (&self.output * dy.to_dtype(self.output.dtype())?)?.sum_all()?;
        let mut store = weighted_sum.backward()?;
        let mut gradients = Vec::new();
        for (input, variable) in self.variables.iter().enumerate() {
            if let Some(variable) = variable
                && let Some(gradient) = store.remove(variable)
            {
                gradients.push((input, gradient));
            }
        }
        Ok(gradients)
    }
}
