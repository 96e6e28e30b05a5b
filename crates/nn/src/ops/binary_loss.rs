//! Binary cross-entropy from logits, as max(x, 0) − x·y + ln(1 + e^−|x|). candle's own is NaN at 20.

use crate::error::bail;
use crate::fused::{attach, with_values};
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
    let logits = logits.host()?;
    let Store::Fused(flat) = &params.store else {
        // candle gives both ReLU and |x| a slope of 1 at zero, which together make the right one.
        let softplus = (logits.relu()? + (logits.abs()?.neg()?.exp()? + 1.0)?.log()?)?;
        return Ok((softplus - (logits * params.input(labels, logits.shape())?.host()?)?)?
            .mean_all()?
            .into());
    };
    let count = labels.len() as f32;
    let term = |(&x, y): (&f32, &f32)| f64::from(x.max(0.0) - x * y + (-x.abs()).exp().ln_1p());
    let total: f64 = with_values(logits, |logits| logits.iter().zip(&labels).map(term).sum())?;
    attach(flat, logits, (vec![total as f32 / count], ()), move |pass| {
        let scale = pass.output_gradient[0] / count;
        pass.input.iter().zip(labels).map(|(x, y)| scale * (1.0 / (1.0 + (-x).exp()) - y)).collect()
    })
}
