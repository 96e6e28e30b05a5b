//! The optimisers' rules. Norms stay on the GPU, so that no update waits for one.

use trainmark_cuda::Threads::{Each, Packs, Warps};
use trainmark_cuda::{Array, Gpu};

use super::weights::Cuda;
use crate::Result;
use crate::optim::{AdamStep, NesterovStep, Scaling, TensorRule};

/// What one warp takes of a tensor.
const PIECE_ELEMENTS: usize = 4096;
/// 256 MiB. NCCL needs larger messages than MPI to reach its bandwidth.
const BUCKET_ELEMENTS: usize = 1 << 26;

/// A piece's flags, as in `optimisers.cu`.
const IS_DECAYED: usize = 1;
const HAS_TRUST_RATIO: usize = 2;

pub(crate) fn squared_norm(values: &Array<f32>) -> Result<Array<f64>> {
    let total = values.gpu().zeros(1)?;
    let len = values.len();
    values.gpu().launch("squared_norm", Packs(len), &[&total, values, &len])?;
    Ok(total)
}

/// The two arguments with which a kernel clips the gradients.
struct Clip {
    /// `None` if nothing is clipped.
    squared_norm: Option<Array<f64>>,
    limit: f64,
}

impl Clip {
    fn new(cuda: &Cuda, scaling: Scaling) -> Result<Self> {
        Ok(match scaling.max_norm {
            Some(limit) => Self { squared_norm: Some(squared_norm(&cuda.gradients)?), limit },
            None => Self { squared_norm: None, limit: 1.0 },
        })
    }
}

/// Adds the scaled gradients to `sum`, and clears them.
pub(super) fn add_gradients_to(cuda: &Cuda, sum: &Array<f32>, scaling: Scaling) -> Result<()> {
    let clip = Clip::new(cuda, scaling)?;
    let len = sum.len();
    Ok(cuda.gpu.launch(
        "accumulate",
        Packs(len),
        &[sum, &cuda.gradients, &len, &scaling.factor, &clip.squared_norm, &clip.limit],
    )?)
}

pub(super) fn all_reduce_gradients(cuda: &Cuda) -> Result<()> {
    if cuda.ranks.count() == 1 {
        return Ok(());
    }
    // A GPU would wait for ever for a rank that has failed.
    cuda.ranks.barrier()?;
    let len = cuda.gradients.len();
    for start in (0..len).step_by(BUCKET_ELEMENTS) {
        let end = len.min(start + BUCKET_ELEMENTS);
        cuda.gpu.sum_over_ranks(&cuda.gradients.slice(start..end))?;
    }
    Ok(())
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
    let velocity: &Array<f32> = cuda.array_of(step.velocity)?;
    let clip = Clip::new(cuda, scaling)?;
    let len = velocity.len();
    #[rustfmt::skip]
    cuda.gpu.launch("nesterov_update", Each(len), &[
        &cuda.trained.master, &cuda.gradients, velocity, &len, &scaling.factor, &clip.squared_norm,
        &clip.limit, &step.rate, &step.momentum, &step.weight_decay,
    ])?;
    cuda.trained.refresh()
}

/// The trained tensors, cut into the pieces that the Adam kernels deal out to warps.
pub(super) struct AdamPieces {
    /// What the table was made from.
    rules: Vec<TensorRule>,
    /// Each piece's start, end, tensor and flags.
    table: Array<u64>,
}

impl AdamPieces {
    fn new(gpu: &Gpu, rules: &[TensorRule]) -> Result<Self> {
        let mut table = Vec::new();
        for (tensor, rule) in rules.iter().enumerate() {
            let flags = usize::from(rule.is_decayed) * IS_DECAYED
                + usize::from(rule.has_trust_ratio) * HAS_TRUST_RATIO;
            let range = rule.param.range();
            for start in range.clone().step_by(PIECE_ELEMENTS) {
                let end = range.end.min(start + PIECE_ELEMENTS);
                table.extend([start, end, tensor, flags].map(|field| field as u64));
            }
        }
        Ok(Self { rules: rules.to_vec(), table: gpu.upload(&table)? })
    }
}

pub(super) fn adam_update(cuda: &mut Cuda, scaling: Scaling, step: AdamStep) -> Result<()> {
    let pieces = match &mut cuda.adam_pieces {
        Some(pieces) if pieces.rules == step.rules => pieces.table.clone(),
        outdated => outdated.insert(AdamPieces::new(&cuda.gpu, step.rules)?).table.clone(),
    };
    let count = pieces.len() / 4;
    let first: &Array<f32> = cuda.array_of(step.first_moment)?;
    let second: &Array<f32> = cuda.array_of(step.second_moment)?;
    let weights = &cuda.trained.master;
    let clip = Clip::new(cuda, scaling)?;
    let [take_1, take_2] = step.betas.map(|beta| 1.0 - beta);
    let [unbias_1, unbias_2] = step.corrections.map(f64::recip);
    let norms = cuda.gpu.zeros::<f64>(2 * step.rules.len())?;
    // The first kernel replaces the gradient by the direction of the update.
    #[rustfmt::skip]
    cuda.gpu.launch("adam_directions", Warps(count), &[
        &cuda.gradients, first, second, &norms, weights, &pieces, &count, &scaling.factor,
        &clip.squared_norm, &clip.limit, &take_1, &take_2, &unbias_1, &unbias_2, &step.epsilon,
        &step.weight_decay,
    ])?;
    cuda.gpu.launch(
        "adam_update",
        Warps(count),
        &[weights, &cuda.gradients, &norms, &pieces, &count, &step.rate],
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
