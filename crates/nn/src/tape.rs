//! Automatic differentiation for the two fast forms: each op records its backward pass here.
//!
//! candle's own would zero and add a copy of every gradient, on threads that spin beside ours.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{Device, Shape, Tensor};

use crate::layout::Storage;
use crate::ops::{CustomOp, Deferred, Recomputed};
use crate::profile::{Op, claim_backward_op, timed};
use crate::{Activation, Error, Loss, Objective, Param, Params, Result};

/// A form whose ops have hand-written backward passes.
pub(crate) trait Taped: Sized + 'static {
    /// The elements of an activation. Clones share them.
    type Array: Clone + From<Self::Gradient>;
    /// The elements of a gradient. It has one owner, who may overwrite it.
    type Gradient;

    fn add_gradient(sum: &mut Self::Gradient, term: Self::Gradient) -> Result<()>;
    fn value_of(activation: &Activation) -> Result<&Value<Self>>;
    fn terms_of(objective: Objective) -> Result<Vec<Term<Self>>>;
    fn to_host(gradient: &Self::Gradient) -> Result<Vec<f32>>;
    fn to_device(&self, values: &[f32]) -> Result<Self::Gradient>;
    /// Says that this backward pass adds nothing more to the dense gradients from this place on.
    fn gradients_are_final_from(&self, place: usize) -> Result<()>;
}

/// An op's backward pass. It owns what the forward pass saved. It is given the gradient of the
/// op's output, or the weight of a loss.
type Backward<F, Given> = Box<dyn FnOnce(&mut Pass<F>, Given) -> Result<()> + Send>;

/// The node of each input of an op. An input that needs no gradient has none.
type Inputs<F> = Vec<Option<Arc<Node<F>>>>;

static NEXT_ORDER: AtomicU64 = AtomicU64::new(0);

/// The op that made a value.
struct Node<F: Taped> {
    /// Counts up as ops run, so it is greater than that of any input.
    order: u64,
    inputs: Inputs<F>,
    /// The end of the last trained dense parameter that this op or any before it has used.
    reach: usize,
    /// What a profile counts the backward pass as.
    op: Op,
    /// `None` once it has run.
    backward: Mutex<Option<Backward<F, F::Gradient>>>,
}

/// An activation in a fast form.
pub(crate) struct Value<F: Taped> {
    pub array: F::Array,
    pub shape: Shape,
    /// `None` if no trained parameter has a part in this value.
    node: Option<Arc<Node<F>>>,
}

impl<F: Taped> Clone for Value<F> {
    fn clone(&self) -> Self {
        self.reshaped(self.shape.clone())
    }
}

fn nodes_of<F: Taped>(inputs: &[&Value<F>]) -> Inputs<F> {
    inputs.iter().map(|input| input.node.clone()).collect()
}

impl<F: Taped> Value<F> {
    /// A value that needs no gradient.
    pub fn constant(array: impl Into<F::Array>, shape: impl Into<Shape>) -> Self {
        Self { array: array.into(), shape: shape.into(), node: None }
    }

    /// Records that an op made this value from these inputs and parameters.
    ///
    /// If none of them needs a gradient, `backward` is dropped at once with all that it saved.
    pub fn recorded(
        self,
        inputs: &[&Self],
        params: &[Param],
        backward: impl FnOnce(&mut Pass<F>, F::Gradient) -> Result<()> + Send + 'static,
    ) -> Self {
        let needs_gradient = inputs.iter().any(|input| input.needs_gradient())
            || params.iter().any(|param| !param.is_frozen);
        if !needs_gradient {
            return self;
        }
        let trained = params.iter().filter(|param| param.storage == Storage::Trained);
        let own_ends = trained.map(|param| param.range().end);
        let reach = own_ends.chain(inputs.iter().map(|input| input.reach())).max().unwrap_or(0);
        self.with_node(nodes_of(inputs), reach, Box::new(backward))
    }

    fn reach(&self) -> usize {
        self.node.as_ref().map_or(0, |node| node.reach)
    }

    fn with_node(
        self,
        inputs: Inputs<F>,
        reach: usize,
        backward: Backward<F, F::Gradient>,
    ) -> Self {
        let order = NEXT_ORDER.fetch_add(1, Ordering::Relaxed);
        let op = claim_backward_op();
        let node = Node { order, inputs, reach, op, backward: Mutex::new(Some(backward)) };
        Self { node: Some(Arc::new(node)), ..self }
    }

    pub fn needs_gradient(&self) -> bool {
        self.node.is_some()
    }

    pub fn reshaped(&self, shape: Shape) -> Self {
        Self { array: self.array.clone(), shape, node: self.node.clone() }
    }

    pub fn detached(&self) -> Self {
        Self::constant(self.array.clone(), &self.shape)
    }

    /// The length of the last axis.
    pub fn width(&self) -> usize {
        self.shape.dims().last().copied().unwrap_or(1)
    }

    /// The product of all other axes.
    pub fn rows(&self) -> usize {
        self.shape.dims().iter().rev().skip(1).product()
    }

    /// This value's shape, with another length of the last axis.
    pub fn shape_with_width(&self, width: usize) -> Vec<usize> {
        let mut sides = self.shape.dims().to_vec();
        sides.pop();
        sides.push(width);
        sides
    }
}

/// One loss in an objective.
pub(crate) struct Term<F: Taped> {
    pub weight: f64,
    source: Source<F>,
}

enum Source<F: Taped> {
    Computed {
        /// The loss before it is weighed.
        total: Loss,
        inputs: Inputs<F>,
        op: Op,
        backward: Backward<F, f64>,
    },
    /// Its forward pass has not run yet.
    Deferred(Deferred),
}

impl<F: Taped> Term<F> {
    /// A loss of weight 1. Its backward pass is given the weight that it has by then.
    pub fn new(
        total: Loss,
        inputs: &[&Value<F>],
        backward: impl FnOnce(&mut Pass<F>, f64) -> Result<()> + Send + 'static,
    ) -> Self {
        let source = Source::Computed {
            total,
            inputs: nodes_of(inputs),
            op: claim_backward_op(),
            backward: Box::new(backward),
        };
        Self { weight: 1.0, source }
    }

    pub fn deferred(function: Deferred) -> Self {
        Self { weight: 1.0, source: Source::Deferred(function) }
    }
}

/// The weighted sum of the terms.
pub(crate) fn loss<F: Taped>(params: &Params, terms: Vec<Term<F>>) -> Result<Loss> {
    let mut loss = Loss::default();
    for Term { weight, source } in terms {
        let total = match source {
            Source::Computed { total, .. } => total,
            Source::Deferred(function) => params.loss(function(params)?)?,
        };
        loss += total * weight;
    }
    Ok(loss)
}

/// A node whose backward pass has yet to run, with the sum of the gradients that it has got so far.
struct Waiting<F: Taped> {
    node: Arc<Node<F>>,
    gradient: F::Gradient,
}

/// What an op's backward pass works with. It names its inputs by their place in its forward pass.
pub(crate) struct Pass<'a, F: Taped> {
    pub form: &'a F,
    params: &'a Params,
    /// Those of the op whose backward pass is running.
    inputs: Inputs<F>,
    /// By their order. The last has all of its gradient, since whatever used it came later.
    waiting: BTreeMap<u64, Waiting<F>>,
}

impl<F: Taped> Pass<'_, F> {
    /// Whether the gradient of an input is needed, and so worth computing.
    pub fn wants(&self, input: usize) -> bool {
        self.inputs[input].is_some()
    }

    /// Adds to the gradient of an input.
    pub fn add(&mut self, input: usize, gradient: F::Gradient) -> Result<()> {
        self.add_to_node(self.inputs[input].clone(), gradient)
    }

    /// Takes what other ops have added to an input's gradient so far. A matrix product can add to
    /// that at no cost, and then give the sum back through [`add`](Self::add).
    pub fn take_partial_sum(&mut self, input: usize) -> Option<F::Gradient> {
        let order = self.inputs[input].as_ref()?.order;
        Some(self.waiting.remove(&order)?.gradient)
    }

    fn add_to_node(&mut self, node: Option<Arc<Node<F>>>, gradient: F::Gradient) -> Result<()> {
        let Some(node) = node else { return Ok(()) };
        if let Some(waiting) = self.waiting.get_mut(&node.order) {
            return F::add_gradient(&mut waiting.gradient, gradient);
        }
        self.waiting.insert(node.order, Waiting { node, gradient });
        Ok(())
    }

    /// Runs the backward pass of each loss itself, and returns their weighted sum.
    fn run_terms(&mut self, objective: Objective) -> Result<Loss> {
        let mut loss = Loss::default();
        for Term { weight, source } in F::terms_of(objective)? {
            match source {
                Source::Computed { total, inputs, op, backward } => {
                    loss += total * weight;
                    self.inputs = inputs;
                    timed(op, || backward(self, weight))?;
                }
                Source::Deferred(function) => {
                    // The function's ops are the latest, and nothing else uses their outputs.
                    let first_order = NEXT_ORDER.load(Ordering::Relaxed);
                    loss += self.run_terms(function(self.params)?.times(weight)?)?;
                    self.run_ops_from(first_order)?;
                }
            }
        }
        Ok(loss)
    }

    /// Runs the backward pass of every waiting op of this order or later, the latest first.
    fn run_ops_from(&mut self, first_order: u64) -> Result<()> {
        while self.waiting.last_key_value().is_some_and(|(&order, _)| order >= first_order) {
            self.run_latest_op()?;
        }
        Ok(())
    }

    fn run_latest_op(&mut self) -> Result<()> {
        let Some((_, Waiting { node, gradient })) = self.waiting.pop_last() else { return Ok(()) };
        let backward = node.backward.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(backward) = backward else {
            return Err(Error::Unsupported("an activation can be part of only one backward pass"));
        };
        self.inputs.clone_from(&node.inputs);
        timed(node.op, || backward(self, gradient))
    }
}

/// Runs the backward pass of every op that the objective depends on, the latest first.
pub(crate) fn backward<F: Taped>(form: &F, params: &Params, objective: Objective) -> Result<Loss> {
    let mut pass = Pass { form, params, inputs: Vec::new(), waiting: BTreeMap::new() };
    let loss = pass.run_terms(objective)?;
    while let Some(reach) = pass.waiting.values().map(|waiting| waiting.node.reach).max() {
        form.gradients_are_final_from(reach)?;
        pass.run_latest_op()?;
    }
    Ok(loss)
}

/// Runs the function and forgets what its ops saved. The backward pass runs it again.
///
/// The ops of that second run are then the latest on the tape, so their backward passes come next.
/// Their gradients flow on into the activations that the function captured.
pub(crate) fn recompute<F: Taped>(params: &Params, function: Recomputed) -> Result<Value<F>> {
    let output = function(params)?;
    let output = F::value_of(&output)?;
    if !output.needs_gradient() {
        return Ok(output.clone());
    }
    let backward = move |pass: &mut Pass<F>, dy| {
        let again = function(pass.params)?;
        pass.add_to_node(F::value_of(&again)?.node.clone(), dy)
    };
    Ok(output.detached().with_node(Vec::new(), output.reach(), Box::new(backward)))
}

/// Runs a custom op in candle on the host, and puts candle's backward pass on the tape.
pub(crate) fn custom<F: Taped>(form: &F, op: CustomOp, inputs: &[&Activation]) -> Result<Value<F>> {
    let mut values = Vec::new();
    let mut tensors = Vec::new();
    for input in inputs {
        values.push(F::value_of(input)?);
        tensors.push(input.to_tensor()?);
    }
    let needs_gradient: Vec<_> = values.iter().map(|value| value.needs_gradient()).collect();
    let trace = op.trace(&tensors, &needs_gradient)?;

    let to_device = |form: &F, tensor: &Tensor| form.to_device(&crate::plain::to_f32_vec(tensor)?);
    let output = Value::constant(to_device(form, &trace.output)?, trace.output.shape());
    Ok(output.recorded(&values, &[], move |pass, dy| {
        let dy = Tensor::from_vec(F::to_host(&dy)?, trace.output.shape(), &Device::Cpu)?;
        for (input, gradient) in trace.input_gradients(&dy)? {
            pass.add(input, to_device(pass.form, &gradient)?)?;
        }
        Ok(())
    }))
}
