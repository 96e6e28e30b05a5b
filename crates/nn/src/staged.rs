//! Inputs that a loader sends ahead to the device.

use candle_core::Shape;
use trainmark_cuda::Upload;

use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Backend, Params, Result, cuda};

/// An input that is on its way to the device, from [`Backend::stage`].
///
/// On a GPU the copying is done by the thread that staged it, and so costs the trainer no time.
pub struct Staged {
    pub(crate) values: StagedValues,
    pub(crate) shape: Shape,
}

pub(crate) enum StagedValues {
    Host(Vec<f32>),
    Gpu(Upload<f32>),
}

impl Backend {
    /// Starts to make an input of these parts, one after the other. Any thread may call it.
    pub fn stage(&self, mut parts: Vec<Vec<f32>>, shape: impl Into<Shape>) -> Result<Staged> {
        let shape = shape.into();
        let count: usize = parts.iter().map(Vec::len).sum();
        ensure_shape!(count == shape.elem_count(), "input", "{count} values do not fill {shape:?}");
        let values = if let Some(gpu) = self.gpu() {
            let slices: Vec<_> = parts.iter().map(Vec::as_slice).collect();
            StagedValues::Gpu(gpu.start_upload(&slices)?)
        } else if parts.len() == 1 {
            StagedValues::Host(parts.remove(0))
        } else {
            StagedValues::Host(parts.concat())
        };
        Ok(Staged { values, shape })
    }
}

impl Params {
    /// As [`input`](Self::input), for what was staged on the backend of these parameters.
    pub fn staged_input(&self, staged: Staged) -> Result<Activation> {
        let Staged { values, shape } = staged;
        match values {
            StagedValues::Host(values) => self.input(values, shape),
            StagedValues::Gpu(upload) => timed(Op::forward("input"), || {
                Ok(cuda::Value::constant(upload.into_array()?.to_real()?, shape).into())
            }),
        }
    }
}
