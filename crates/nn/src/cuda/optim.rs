//! The optimisers' rules. Norms stay on the GPU, so that no update waits for one.

use trainmark_cuda::Threads::{Each, Packs, Warps};
use trainmark_cuda::{Array, Gpu};

use super::weights::Cuda;
use crate::Result;
use crate::form::Extent;
use crate::optim::{AdamStep, NesterovStep, NormLimit, Scaling, TensorRule};
use crate::profile::{Op, timed};
use crate::shard::Shard;

/// What one warp takes of a tensor.
const PIECE_ELEMENTS: usize = 4096;

/// A piece's flags, as in `optimisers.cu`.
const IS_DECAYED: usize = 1;
const HAS_TRUST_RATIO: usize = 2;

pub(crate) fn squared_norm(values: &Array<f32>) -> Result<Array<f64>> {
    let total = values.gpu().zeros(1)?;
    let len = values.len();
    values.gpu().launch("squared_norm", Packs(len), &[&total, values, &len])?;
    Ok(total)
}

/// The arguments with which a kernel clips the gradients.
struct Clip {
    /// `None` if nothing is clipped.
    squared_norm: Option<Array<f64>>,
    limit: f64,
    margin: f64,
}

impl Clip {
    fn new(gradients: &Array<f32>, scaling: Scaling) -> Result<Self> {
        let Some(NormLimit { max_norm, margin }) = scaling.limit else {
            return Ok(Self { squared_norm: None, limit: 1.0, margin: 0.0 });
        };
        Ok(Self { squared_norm: Some(squared_norm(gradients)?), limit: max_norm, margin })
    }
}

/// Adds the scaled gradients to `sum`, and clears them.
pub(super) fn add_gradients_to(cuda: &Cuda, sum: &Array<f32>, scaling: Scaling) -> Result<()> {
    let Clip { squared_norm, limit, margin } = Clip::new(&cuda.gradients, scaling)?;
    let len = sum.len();
    Ok(cuda.gpu.launch(
        "accumulate",
        Packs(len),
        &[sum, &cuda.gradients, &len, &scaling.factor, &squared_norm, &limit, &margin],
    )?)
}

pub(super) fn sgd_update(cuda: &Cuda, scaling: Scaling, rate: f64) -> Result<()> {
    let factor = -rate * scaling.factor;
    add_gradients_to(cuda, &cuda.trained.master, Scaling { factor, ..scaling })?;
    for batch in cuda.pending().sparse.drain(..) {
        batch.add_to(&cuda.ranks, &cuda.sparse, factor)?;
    }
    cuda.trained.refresh()
}

pub(super) fn nesterov_update(cuda: &Cuda, scaling: Scaling, step: NesterovStep) -> Result<()> {
    let velocity: &Array<f32> = cuda.array_of(step.velocity, Extent::All)?;
    let clip = Clip::new(&cuda.gradients, scaling)?;
    let len = velocity.len();
    #[rustfmt::skip]
    cuda.gpu.launch("nesterov_update", Each(len), &[
        &cuda.trained.master, &cuda.gradients, velocity, &len, &scaling.factor, &clip.squared_norm,
        &clip.limit, &clip.margin, &step.rate, &step.momentum, &step.weight_decay,
    ])?;
    cuda.trained.refresh()
}

/// This rank's shard of the trained tensors, cut into the pieces that the Adam kernels deal out to warps.
pub(super) struct AdamPieces {
    /// What the table was made from.
    rules: Vec<TensorRule>,
    /// Each piece's start, end, tensor and flags.
    table: Array<u64>,
}

impl AdamPieces {
    fn new(gpu: &Gpu, shard: Shard, rules: &[TensorRule]) -> Result<Self> {
        let mut table = Vec::new();
        for (tensor, rule) in rules.iter().enumerate() {
            let flags = usize::from(rule.is_decayed) * IS_DECAYED
                + usize::from(rule.has_trust_ratio) * HAS_TRUST_RATIO;
            let Some(overlap) = shard.overlap(rule.param.range()) else { continue };
            let range = overlap.in_shard;
            for start in range.clone().step_by(PIECE_ELEMENTS) {
                let end = range.end.min(start + PIECE_ELEMENTS);
                table.extend([start, end, tensor, flags].map(|field| field as u64));
            }
        }
        Ok(Self { rules: rules.to_vec(), table: gpu.upload(&table)? })
    }
}

/// Turns sums over this rank's shard into sums over the whole model.
fn sum_over_shards(cuda: &Cuda, sums: &Array<f64>) -> Result<()> {
    if !cuda.trained.shard.is_whole() {
        timed(Op::communication("all_reduce"), || cuda.gpu.sum_doubles_over_ranks(sums))?;
    }
    Ok(())
}

pub(super) fn adam_update(cuda: &mut Cuda, scaling: Scaling, step: AdamStep) -> Result<()> {
    let shard = cuda.trained.shard;
    let pieces = match &mut cuda.adam_pieces {
        Some(pieces) if pieces.rules == step.rules => pieces.table.clone(),
        outdated => outdated.insert(AdamPieces::new(&cuda.gpu, shard, step.rules)?).table.clone(),
    };
    let count = pieces.len() / 4;
    let first: &Array<f32> = cuda.array_of(step.first_moment, Extent::OwnShard)?;
    let second: &Array<f32> = cuda.array_of(step.second_moment, Extent::OwnShard)?;
    let weights = &cuda.trained.master;
    let gradients = cuda.gradients.slice(shard.range());
    let clip = Clip::new(&gradients, scaling)?;
    if let Some(squared_norm) = &clip.squared_norm {
        sum_over_shards(cuda, squared_norm)?;
    }
    let [take_1, take_2] = step.betas.map(|beta| 1.0 - beta);
    let [unbias_1, unbias_2] = step.corrections.map(f64::recip);
    let norms = cuda.gpu.zeros::<f64>(2 * step.rules.len())?;
    // The first kernel replaces the gradient by the direction of the update.
    #[rustfmt::skip]
    cuda.gpu.launch("adam_directions", Warps(count), &[
        &gradients, first, second, &norms, weights, &pieces, &count, &scaling.factor,
        &clip.squared_norm, &clip.limit, &clip.margin, &take_1, &take_2, &unbias_1, &unbias_2,
        &step.epsilon, &step.weight_decay,
    ])?;
    if step.rules.iter().any(|rule| rule.has_trust_ratio) {
        sum_over_shards(cuda, &norms)?;
    }
    cuda.gpu.launch(
        "adam_update",
        Warps(count),
        &[weights, &gradients, &norms, &pieces, &count, &step.rate],
    )?;
    cuda.trained.refresh()
}

pub(super) fn update_ema(average: &Cuda, source: &Cuda, kept: f64) -> Result<()> {
    let len = average.trained.master.len();
    average.gpu.launch(
        "lerp_towards",
        Each(len),
        &[&average.trained.master, &source.trained.master, &len, &(1.0 - kept)],
    )?;
    average.trained.refresh()
}
