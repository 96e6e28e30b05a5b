//! Remembers how values came about, and walks back through that.
//!
//! candle's own would zero and add a copy of every gradient, on threads that spin beside ours.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::Shape;

use crate::error::bail;
use crate::{Loss, Result};

/// The parameters of a form whose ops have hand-written backward passes.
pub(crate) trait Form: Sized + 'static {
    /// Clones share their elements.
    type Array: Clone;
    type Gradient;

    fn add(sum: &mut Self::Gradient, term: Self::Gradient) -> Result<()>;
}

/// Owns what the forward pass saved, and returns the gradients of the inputs in their order.
/// Those at the end that lead nowhere may be left out.
type Backward<F, Seed> = Box<dyn FnOnce(&F, Seed) -> Result<Vec<<F as Form>::Gradient>> + Send>;

type Inputs<F> = Vec<Option<Arc<Origin<F>>>>;

pub(crate) struct Origin<F: Form> {
    /// Greater than that of any input.
    order: u64,
    inputs: Inputs<F>,
    /// Nothing else reads the gradient that it is given.
    backward: Mutex<Option<Backward<F, F::Gradient>>>,
}

pub(crate) struct Value<F: Form> {
    pub array: F::Array,
    pub shape: Shape,
    pub origin: Option<Arc<Origin<F>>>,
}

impl<F: Form> Clone for Value<F> {
    fn clone(&self) -> Self {
        self.reshaped(self.shape.clone())
    }
}

fn origins<F: Form>(inputs: &[&Value<F>]) -> Inputs<F> {
    inputs.iter().map(|input| input.origin.clone()).collect()
}

impl<F: Form> Value<F> {
    pub fn constant(array: impl Into<F::Array>, shape: impl Into<Shape>) -> Self {
        Self { array: array.into(), shape: shape.into(), origin: None }
    }

    pub fn derived(
        array: F::Array,
        shape: impl Into<Shape>,
        inputs: &[&Self],
        backward: impl FnOnce(&F, F::Gradient) -> Result<Vec<F::Gradient>> + Send + 'static,
    ) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let origin = Origin {
            order: MADE.fetch_add(1, Ordering::Relaxed),
            inputs: origins(inputs),
            backward: Mutex::new(Some(Box::new(backward))),
        };
        Self { array, shape: shape.into(), origin: Some(Arc::new(origin)) }
    }

    pub fn reshaped(&self, shape: Shape) -> Self {
        Self { array: self.array.clone(), shape, origin: self.origin.clone() }
    }

    pub fn detached(&self) -> Self {
        Self::constant(self.array.clone(), &self.shape)
    }

    /// As a matrix whose rows run along the last axis.
    pub fn rows_and_width(&self) -> (usize, usize) {
        let width = self.shape.dims().last().copied().unwrap_or(1);
        (self.shape.elem_count() / width, width)
    }

    pub fn shape_with_width(&self, width: usize) -> Vec<usize> {
        [&self.shape.dims()[..self.shape.rank() - 1], &[width]].concat()
    }
}

/// One loss in an objective. Its backward pass is told its weight.
pub(crate) struct Term<F: Form> {
    pub weight: f64,
    total: Loss,
    inputs: Inputs<F>,
    backward: Backward<F, f64>,
}

impl<F: Form> Term<F> {
    pub fn new(
        weight: f64,
        total: Loss,
        inputs: &[&Value<F>],
        backward: impl FnOnce(&F, f64) -> Result<Vec<F::Gradient>> + Send + 'static,
    ) -> Self {
        Self { weight, total, inputs: origins(inputs), backward: Box::new(backward) }
    }
}

/// Values with a part of their gradient. The latest has all of it.
struct Frontier<F: Form>(BTreeMap<u64, (Arc<Origin<F>>, F::Gradient)>);

impl<F: Form> Frontier<F> {
    fn add(&mut self, inputs: &Inputs<F>, gradients: Vec<F::Gradient>) -> Result<()> {
        for (origin, gradient) in inputs.iter().zip(gradients) {
            let Some(origin) = origin else { continue };
            match self.0.get_mut(&origin.order) {
                Some((_, sum)) => F::add(sum, gradient)?,
                None => drop(self.0.insert(origin.order, (Arc::clone(origin), gradient))),
            }
        }
        Ok(())
    }
}

pub(crate) fn backward<F: Form>(on: &F, terms: Vec<Term<F>>) -> Result<Loss> {
    let (mut loss, mut frontier) = (Loss::default(), Frontier(BTreeMap::new()));
    for Term { weight, total, inputs, backward } in terms {
        loss += total * weight;
        frontier.add(&inputs, backward(on, weight)?)?;
    }
    while let Some((_, (origin, gradient))) = frontier.0.pop_last() {
        let Some(backward) = origin.backward.lock().unwrap_or_else(PoisonError::into_inner).take()
        else {
            bail!("an op runs once in each direction")
        };
        frontier.add(&origin.inputs, backward(on, gradient)?)?;
    }
    Ok(loss)
}
