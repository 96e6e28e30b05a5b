//! What is minimised, and its value.

use std::ops::{AddAssign, Mul};

use candle_core::Tensor;
use trainmark_cuda::Readback;

use crate::Result;
use crate::cuda::Term;
use crate::error::bail;

/// A number with the way back to the parameters, for [`Params::backward`](crate::Params::backward).
pub struct Objective(pub(crate) Terms);

pub(crate) enum Terms {
    Host(Tensor),
    Gpu(Vec<Term>),
}

impl From<Tensor> for Objective {
    fn from(scalar: Tensor) -> Self {
        Self(Terms::Host(scalar))
    }
}

impl From<Term> for Objective {
    fn from(term: Term) -> Self {
        Self(Terms::Gpu(vec![term]))
    }
}

impl Objective {
    pub fn plus(self, other: Self) -> Result<Self> {
        match (self.0, other.0) {
            (Terms::Host(a), Terms::Host(b)) => Ok((a + b)?.into()),
            (Terms::Gpu(a), Terms::Gpu(b)) => {
                Ok(Self(Terms::Gpu(a.into_iter().chain(b).collect())))
            }
            _ => bail!("a loss on the CPU cannot be added to one on a GPU"),
        }
    }

    pub fn times(mut self, factor: f64) -> Result<Self> {
        match &mut self.0 {
            // A tensor, since candle would cut a product with the number 0 from the graph.
            Terms::Host(scalar) => {
                *scalar =
                    (&*scalar * Tensor::new(factor, scalar.device())?.to_dtype(scalar.dtype())?)?
            }
            Terms::Gpu(terms) => terms.iter_mut().for_each(|term| term.weight *= factor),
        }
        Ok(self)
    }
}

/// A weighted sum of objectives' values, which a GPU may have yet to compute.
#[derive(Default)]
pub struct Loss {
    pub(crate) known: f64,
    pub(crate) pending: Vec<(f64, Readback<f64>)>,
}

impl Loss {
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
