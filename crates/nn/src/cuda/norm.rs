//! Layer norm and RMS norm.

use trainmark_cuda::Real;
use trainmark_cuda::Threads::{Stripes, Warps};

use super::weights::{Cuda, Value};
use crate::Result;
use crate::ops::Norm;

pub(super) fn norm(cuda: &Cuda, layer: Norm, x: &Value) -> Result<Value> {
    let Norm { width, epsilon, .. } = layer;
    let rows = x.rows();
    let centres = u32::from(layer.centres());
    let gain = cuda.in_f32(layer.gain)?;
    let offset = layer.offset.map(|offset| cuda.in_f32(offset)).transpose()?;
    let y = cuda.gpu.uninit::<Real>(rows * width)?;
    let normalised = cuda.gpu.uninit::<Real>(rows * width)?;
    let scales = cuda.gpu.uninit::<f32>(rows)?;
    cuda.gpu.launch(
        "norm",
        Warps(rows),
        &[&y, &normalised, &scales, &x.array, &gain, &offset, &rows, &width, &epsilon, &centres],
    )?;

    Ok(Value::constant(y, &x.shape).recorded(&[x], &layer.params(), move |pass, dy| {
        let cuda = pass.form;
        // The gain and the offset were declared together, so both are frozen or neither is.
        if let Some(d_gain) = cuda.gradient_of(layer.gain) {
            let d_offset = layer.offset.and_then(|offset| cuda.gradient_of(offset));
            cuda.gpu.launch(
                "norm_parameter_gradients",
                Stripes { rows, width },
                &[&d_gain, &d_offset, &dy, &normalised, &rows, &width],
            )?;
        }
        cuda.gpu.launch(
            "norm_backward",
            Warps(rows),
            &[&dy, &normalised, &scales, &gain, &rows, &width, &centres],
        )?;
        pass.add(0, dy)
    }))
}
