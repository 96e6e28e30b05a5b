//! What is minimised, and its value.

use std::ops::{AddAssign, Mul};

use candle_core::Tensor;
use trainmark_cuda::{Array, Readback};

use crate::Result;
use crate::cuda::Resident;
use crate::error::bail;
use crate::params::flat::Flat;
use crate::tape::Term;

/// A number with the way back to the parameters, for [`Params::backward`](crate::Params::backward).
pub struct Objective(pub(crate) Terms);

pub(crate) enum Terms {
    Plain(Tensor),
    Fused(Vec<Term<Flat>>),
    Gpu(Vec<Term<Resident>>),
}

impl From<Tensor> for Objective {
    fn from(scalar: Tensor) -> Self {
        Self(Terms::Plain(scalar))
    }
}

impl From<Term<Flat>> for Objective {
    fn from(term: Term<Flat>) -> Self {
        Self(Terms::Fused(vec![term]))
    }
}

impl From<Term<Resident>> for Objective {
    fn from(term: Term<Resident>) -> Self {
        Self(Terms::Gpu(vec![term]))
    }
}

impl Objective {
    pub fn plus(self, other: Self) -> Result<Self> {
        match (self.0, other.0) {
            (Terms::Plain(a), Terms::Plain(b)) => Ok((a + b)?.into()),
            (Terms::Gpu(a), Terms::Gpu(b)) => {
                Ok(Self(Terms::Gpu(a.into_iter().chain(b).collect())))
            }
            (Terms::Fused(a), Terms::Fused(b)) => {
                Ok(Self(Terms::Fused(a.into_iter().chain(b).collect())))
            }
            _ => bail!("losses in different forms cannot be added"),
        }
    }

    pub fn times(mut self, factor: f64) -> Result<Self> {
        match &mut self.0 {
            // A tensor, since candle would cut a product with the number 0 from the graph.
            Terms::Plain(scalar) => {
                *scalar =
                    (&*scalar * Tensor::new(factor, scalar.device())?.to_dtype(scalar.dtype())?)?
            }
            Terms::Fused(terms) => terms.iter_mut().for_each(|term| term.weight *= factor),
            Terms::Gpu(terms) => terms.iter_mut().for_each(|term| term.weight *= factor),
        }
        Ok(self)
    }
}

/// A weighted sum of objectives' values, which a GPU may have yet to compute.
#[derive(Default)]
pub struct Loss {
    known: f64,
    pending: Vec<(f64, Readback<f64>)>,
}

impl Loss {
    pub(crate) fn known(value: f64) -> Self {
        Self { known: value, pending: Vec::new() }
    }

    pub(crate) fn awaited(value: &Array<f64>) -> Result<Self> {
        Ok(Self { known: 0.0, pending: vec![(1.0, value.read_later()?)] })
    }

    /// Waits for those values, but not for work that was queued after them.
    pub fn value(self) -> Result<f64> {
        self.pending
            .into_iter()
            .try_fold(self.known, |sum, (weight, value)| Ok(sum + weight * value.wait()?[0]))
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
        self.pending.iter_mut().for_each(|(weight, _)| *weight *= factor);
        self
    }
}
