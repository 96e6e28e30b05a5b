//! Where the plain form keeps parameters and gradients: in candle's own variables.

use std::sync::{Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Device, Tensor, Var};

use crate::form::{Reached, State};
use crate::{Error, Layout, Param, Result, Seed};

pub(crate) struct Plain {
    pub(super) dtype: DType,
    /// The parameters that are not frozen.
    pub(super) trained: Vec<Param>,
    variables: Vec<Var>,
    /// Summed over the backward passes since the last update. `None` stands for zeros.
    gradients: Mutex<Vec<Option<Tensor>>>,
}

impl Plain {
    pub fn new(layout: &Layout, seed: Seed, dtype: DType) -> Result<Self> {
        if layout.ranks.count() > 1 {
            return Err(Error::Unsupported("several ranks need the fused kernels"));
        }
        let mut variables = Vec::new();
        for spec in &layout.specs {
            let values = Tensor::from_vec(spec.initial_values(seed), &*spec.shape, &Device::Cpu)?;
            variables.push(Var::from_tensor(&values.to_dtype(dtype)?)?);
        }
        Ok(Self {
            dtype,
            trained: layout.trained().map(|spec| spec.param).collect(),
            gradients: Mutex::new(vec![None; variables.len()]),
            variables,
        })
    }

    pub(super) fn variable(&self, param: Param) -> &Var {
        &self.variables[param.index]
    }

    /// A parameter, for use in a forward pass. A frozen one is no part of candle's graph.
    pub(super) fn tensor(&self, param: Param) -> Tensor {
        let variable = self.variable(param);
        if param.is_frozen { variable.as_detached_tensor() } else { variable.as_tensor().clone() }
    }

    pub(super) fn gradients(&self) -> MutexGuard<'_, Vec<Option<Tensor>>> {
        self.gradients.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn or_zeros(&self, tensor: Option<Tensor>, like: Param) -> Result<Tensor> {
        match tensor {
            Some(tensor) => Ok(tensor),
            None => Ok(self.variable(like).zeros_like()?),
        }
    }

    pub(super) fn tensors_of<'a>(&self, state: &'a mut State) -> Result<&'a mut [Option<Tensor>]> {
        match state {
            State::Plain(tensors) if tensors.len() == self.variables.len() => Ok(tensors),
            _ => Err(Error::OtherParams),
        }
    }

    pub(super) fn add_gradients_of(&self, loss: &Tensor) -> Result<Reached> {
        let mut store = loss.backward()?;
        let mut sums = self.gradients();
        let mut reached = Reached::default();
        for &param in &self.trained {
            let Some(gradient) = store.remove(self.variable(param)) else { continue };
            let sum = match sums[param.index].take() {
                Some(earlier) => (earlier + gradient)?,
                None => gradient,
            };
            sums[param.index] = Some(sum.detach());
            reached.insert(param);
        }
        Ok(reached)
    }
}
