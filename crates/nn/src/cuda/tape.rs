//! Remembers how values came about, and walks back through that.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::Shape;
use trainmark_cuda::{Array, Real, Threads};

use super::Resident;
use crate::error::bail;
use crate::{Loss, Result};

/// Gradients of an op's inputs, in their order. Those at the end that lead nowhere may be left out.
pub(super) type Gradients = Vec<Array<Real>>;

/// Owns what the forward pass saved. Nothing else reads the gradient that it is given.
type Backward<Seed> = Box<dyn FnOnce(&Resident, Seed) -> Result<Gradients> + Send>;

type Inputs = Vec<Option<Arc<Origin>>>;

pub(crate) struct Origin {
    /// Greater than that of any input.
    order: u64,
    inputs: Inputs,
    backward: Mutex<Option<Backward<Array<Real>>>>,
}

#[derive(Clone)]
pub(crate) struct Value {
    pub array: Array<Real>,
    pub shape: Shape,
    pub origin: Option<Arc<Origin>>,
}

fn origins(inputs: &[&Value]) -> Inputs {
    inputs.iter().map(|input| input.origin.clone()).collect()
}

impl Value {
    pub fn constant(array: Array<Real>, shape: impl Into<Shape>) -> Self {
        Self { array, shape: shape.into(), origin: None }
    }

    pub(super) fn derived(
        array: Array<Real>,
        shape: impl Into<Shape>,
        inputs: &[&Value],
        backward: impl FnOnce(&Resident, Array<Real>) -> Result<Gradients> + Send + 'static,
    ) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let origin = Origin {
            order: MADE.fetch_add(1, Ordering::Relaxed),
            inputs: origins(inputs),
            backward: Mutex::new(Some(Box::new(backward))),
        };
        Self { array, shape: shape.into(), origin: Some(Arc::new(origin)) }
    }

    /// As a matrix whose rows run along the last axis.
    pub(super) fn rows_and_width(&self) -> (usize, usize) {
        let width = self.shape.dims().last().copied().unwrap_or(1);
        (self.array.len() / width, width)
    }

    pub(super) fn shape_with_width(&self, width: usize) -> Vec<usize> {
        [&self.shape.dims()[..self.shape.rank() - 1], &[width]].concat()
    }
}

/// One loss in an objective. Its backward pass is told its weight.
pub(crate) struct Term {
    pub weight: f64,
    total: Array<f64>,
    inputs: Inputs,
    backward: Backward<f64>,
}

impl Term {
    pub(super) fn new(
        weight: f64,
        total: Array<f64>,
        inputs: &[&Value],
        backward: impl FnOnce(&Resident, f64) -> Result<Gradients> + Send + 'static,
    ) -> Self {
        Self { weight, total, inputs: origins(inputs), backward: Box::new(backward) }
    }
}

/// Values with a part of their gradient. The latest has all of it.
#[derive(Default)]
struct Frontier(BTreeMap<u64, (Arc<Origin>, Array<Real>)>);

impl Frontier {
    fn add(&mut self, inputs: &Inputs, gradients: Gradients) -> Result<()> {
        for (origin, gradient) in inputs.iter().zip(gradients) {
            let Some(origin) = origin else { continue };
            if let Some((_, sum)) = self.0.get(&origin.order) {
                let len = sum.len();
                sum.gpu().launch("add", Threads::Packs(len), &[sum, sum, &gradient, &len])?;
            } else {
                self.0.insert(origin.order, (Arc::clone(origin), gradient));
            }
        }
        Ok(())
    }
}

impl Resident {
    pub fn backward(&self, terms: Vec<Term>) -> Result<Loss> {
        let (mut loss, mut frontier) = (Loss::default(), Frontier::default());
        for Term { weight, total, inputs, backward } in terms {
            loss.pending.push((weight, total.read_later()?));
            frontier.add(&inputs, backward(self, weight)?)?;
        }
        while let Some((_, (origin, gradient))) = frontier.0.pop_last() {
            let Some(backward) =
                origin.backward.lock().unwrap_or_else(PoisonError::into_inner).take()
            else {
                bail!("an op runs once in each direction")
            };
            frontier.add(&origin.inputs, backward(self, gradient)?)?;
        }
        Ok(loss)
    }
}
