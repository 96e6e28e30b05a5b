//! What is minimised, and its value.

use std::ops::{AddAssign, Mul};

use candle_core::Tensor;
use trainmark_cuda::{Array, Readback};

use crate::cpu::Cpu;
use crate::cuda::Cuda;
use crate::tape::{Taped, Term};
use crate::{Error, Result};

/// A weighted sum of losses, which [`Params::backward`](crate::Params::backward) differentiates.
pub struct Objective(pub(crate) Terms);

pub(crate) enum Terms {
    Plain(Tensor),
    Cpu(Vec<Term<Cpu>>),
    Cuda(Vec<Term<Cuda>>),
}

impl From<Tensor> for Objective {
    fn from(scalar: Tensor) -> Self {
        Self(Terms::Plain(scalar))
    }
}

impl From<Term<Cpu>> for Objective {
    fn from(term: Term<Cpu>) -> Self {
        Self(Terms::Cpu(vec![term]))
    }
}

impl From<Term<Cuda>> for Objective {
    fn from(term: Term<Cuda>) -> Self {
        Self(Terms::Cuda(vec![term]))
    }
}

impl Objective {
    /// The sum of two objectives.
    pub fn plus(mut self, other: Self) -> Result<Self> {
        match (&mut self.0, other.0) {
            (Terms::Plain(own), Terms::Plain(other)) => *own = (&*own + other)?,
            (Terms::Cpu(own), Terms::Cpu(other)) => own.extend(other),
            (Terms::Cuda(own), Terms::Cuda(other)) => own.extend(other),
            (Terms::Plain(_) | Terms::Cpu(_) | Terms::Cuda(_), _) => {
                return Err(Error::OtherParams);
            }
        }
        Ok(self)
    }

    /// This objective, multiplied by a number.
    pub fn times(mut self, factor: f64) -> Result<Self> {
        match &mut self.0 {
            Terms::Plain(scalar) => {
                // candle would cut a product with the number 0 from its graph, but not a tensor.
                let factor = Tensor::new(factor, scalar.device())?.to_dtype(scalar.dtype())?;
                *scalar = (&*scalar * factor)?;
            }
            Terms::Cpu(terms) => scale_weights(terms, factor),
            Terms::Cuda(terms) => scale_weights(terms, factor),
        }
        Ok(self)
    }
}

fn scale_weights<F: Taped>(terms: &mut [Term<F>], factor: f64) {
    for term in terms {
        term.weight *= factor;
    }
}

/// The value of an objective, or a weighted sum of such values.
///
/// On a GPU it may not be computed yet, and only [`value`](Self::value) waits for it. A model that
/// has its loss as a number makes one with `Loss::from`.
#[derive(Default)]
pub struct Loss {
    known: f64,
    pending: Vec<PendingLoss>,
}

/// A term that is on its way from the GPU.
struct PendingLoss {
    weight: f64,
    value: Readback<f64>,
}

impl From<f64> for Loss {
    fn from(value: f64) -> Self {
        Self { known: value, pending: Vec::new() }
    }
}

impl Loss {
    /// The single element of `total`, as it will be once the work queued so far is done.
    pub(crate) fn on_gpu(total: &Array<f64>) -> Result<Self> {
        let pending = PendingLoss { weight: 1.0, value: total.read_later()? };
        Ok(Self { known: 0.0, pending: vec![pending] })
    }

    /// The number. It waits for a GPU to compute it, but not for work that was queued later.
    pub fn value(self) -> Result<f64> {
        let mut sum = self.known;
        for term in self.pending {
            sum += term.weight * term.value.wait()?[0];
        }
        Ok(sum)
    }
}

impl AddAssign for Loss {
    fn add_assign(&mut self, other: Self) {
        self.known += other.known;
        self.pending.extend(other.pending);
    }
}

impl Mul<f64> for Loss {
    type Output = Self;

    fn mul(mut self, factor: f64) -> Self {
        self.known *= factor;
        for term in &mut self.pending {
            term.weight *= factor;
        }
        self
    }
}
