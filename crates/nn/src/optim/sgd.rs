//! Stochastic gradient descent, plain and with Nesterov momentum.

use super::{Accumulator, Gradient, Optimiser};
use crate::form::{Extent, State};
use crate::profile::{Op, timed};
use crate::{Params, Result};

/// Plain stochastic gradient descent.
///
/// It is the only optimiser for sparse tables, of which it touches just the rows that were read.
#[derive(Default)]
pub struct Sgd {
    accumulator: Accumulator,
}

impl Optimiser for Sgd {
    fn accumulator(&mut self) -> &mut Accumulator {
        &mut self.accumulator
    }

    fn apply(&mut self, gradient: Gradient<'_>, rate: f64) -> Result<()> {
        gradient.params.require_whole()?;
        timed(Op::optimiser("sgd"), || gradient.params.form.sgd_update(gradient.scaling, rate))
    }
}

/// Stochastic gradient descent with Nesterov momentum and weight decay, as in PyTorch.
pub struct Nesterov {
    momentum: f64,
    weight_decay: f64,
    velocity: State,
    accumulator: Accumulator,
}

/// One update of [`Nesterov`], as a form is given it.
pub(crate) struct NesterovStep<'a> {
    pub velocity: &'a mut State,
    pub rate: f64,
    pub momentum: f64,
    pub weight_decay: f64,
}

impl Nesterov {
    /// An optimiser for these parameters, which starts at rest.
    pub fn new(params: &Params, momentum: f64, weight_decay: f64) -> Result<Self> {
        params.require_dense()?;
        params.require_whole()?;
        let velocity = params.form.zero_state(Extent::All)?;
        Ok(Self { momentum, weight_decay, velocity, accumulator: Accumulator::default() })
    }
}

impl Optimiser for Nesterov {
    fn accumulator(&mut self) -> &mut Accumulator {
        &mut self.accumulator
    }

    fn apply(&mut self, gradient: Gradient<'_>, rate: f64) -> Result<()> {
        let step = NesterovStep {
            velocity: &mut self.velocity,
            rate,
            momentum: self.momentum,
            weight_decay: self.weight_decay,
        };
        timed(Op::optimiser("nesterov"), || {
            gradient.params.form.nesterov_update(gradient.scaling, step)
        })
    }
}
