//! Binary cross-entropy from logits, as max(x, 0) − x·y + ln(1 + e^−|x|). candle's own is NaN at 20.

use trainmark_kernels::Buffer;

use crate::error::bail;
use crate::fused::attach_loss;
use crate::params::Store;
use crate::{Activation, Objective, Params, Result, cuda};

/// The mean over the batch, with one label of 0 or 1 for each logit.
pub fn binary_cross_entropy(
    params: &Params,
    logits: &Activation,
    labels: Vec<f32>,
) -> Result<Objective> {
    if labels.len() != logits.shape().elem_count() {
        bail!("{} labels do not fit the logits {:?}", labels.len(), logits.shape());
    }
    if let Store::Cuda(_) = params.store {
        return Ok(cuda::binary_cross_entropy(logits.gpu()?, &labels)?.into());
    }
    let Store::Fused(_) = params.store else {
        let logits = logits.plain()?;
        // candle gives both ReLU and |x| a slope of 1 at zero, which together make the right one.
        let softplus = (logits.relu()? + (logits.abs()?.neg()?.exp()? + 1.0)?.log()?)?;
        return Ok((softplus - (logits * params.input(labels, logits.shape())?.plain()?)?)?
            .mean_all()?
            .into());
    };
    let (logits, mut gradient, mut total) = (logits.fused()?, Buffer::copy_of(&labels), 0.0);
    for (&x, slot) in logits.array.iter().zip(gradient.iter_mut()) {
        let small = (-x.abs()).exp();
        total += f64::from(x.max(0.0) - x * *slot + small.ln_1p());
        *slot = if x < 0.0 { small } else { 1.0 } / (1.0 + small) - *slot;
    }
    Ok(attach_loss(&[logits], (total, (labels.len() as f64).recip()), vec![gradient], |_, _| {}))
}
