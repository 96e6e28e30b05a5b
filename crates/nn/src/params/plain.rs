//! Where the plain form keeps parameters and gradients: in candle's own variables.

use candle_core::{DType, Device, Result, Tensor, Var};

use super::{Layout, Param};
use crate::Seed;

pub(crate) struct Plain {
    pub variables: Vec<Var>,
    /// Summed over the backward passes since the last update.
    pub gradients: Vec<Option<Tensor>>,
}

impl Plain {
    /// Draws the same initial values as the fused form.
    pub(super) fn new(layout: &Layout, seed: Seed, dtype: DType) -> Result<Self> {
        let mut variables = Vec::new();
        for spec in &layout.specs {
            let mut values = vec![0.0; spec.param.range().len()];
            spec.init.fill(&mut values, seed.named(&spec.name));
            variables.push(Var::from_tensor(
                &Tensor::from_vec(values, &*spec.shape, &Device::Cpu)?.to_dtype(dtype)?,
            )?);
        }
        Ok(Self { gradients: vec![None; variables.len()], variables })
    }

    pub fn tensor(&self, param: Param) -> &Tensor {
        self.variables[param.index].as_tensor()
    }

    /// Returns which parameters got a gradient.
    pub(super) fn backward(&mut self, loss: &Tensor) -> Result<Vec<bool>> {
        let mut store = loss.backward()?;
        let add = |(variable, sum): (&Var, &mut Option<Tensor>)| {
            let Some(gradient) = store.remove(variable) else { return Ok(false) };
            *sum = Some(sum.take().map_or(Ok(gradient.clone()), |sum| sum + &gradient)?.detach());
            Ok(true)
        };
        self.variables.iter().zip(&mut self.gradients).map(add).collect()
    }
}
