//! Estimates the peak memory of one rank, so that a run which cannot fit is refused at once.

use trainmark_harness::Context;
use trainmark_nn::{Backend, Layout};

use crate::config::UnetConfig;
use crate::data::{Survey, batches_ahead};
use crate::volume::voxel_count;

/// The arrays of the weights' size that the optimiser holds: Nesterov's velocity.
const STATE_ARRAYS: usize = 1;

/// How many times fewer voxels a level has than the one above it, since each side is halved.
const VOXEL_RATIO_OF_LEVELS: f64 = 8.0;
/// The arrays of a level's size that are allowed for its blocks' outputs and their gradients.
const ARRAYS_PER_LEVEL: f64 = 18.0;
/// As [`ARRAYS_PER_LEVEL`], for a CPU in bf16, whose convolutions make rounded copies of their operands.
const CPU_BF16_ARRAYS_PER_LEVEL: f64 = 24.0;
/// As [`ARRAYS_PER_LEVEL`], for the plain form, which keeps every intermediate result.
const PLAIN_ARRAYS_PER_LEVEL: f64 = 180.0;
/// The arrays of the logits' size that are allowed for the loss and its gradient.
const LOGIT_ARRAYS: f64 = 6.0;

/// The size of a loaded voxel: its intensity and its label.
const SCAN_BYTES_PER_VOXEL: usize = size_of::<f32>() + size_of::<u8>();
/// The bytes allowed for each voxel of a case in evaluation, beside its logits. They cover the
/// case, the sums of the window's weights, and the next case as it is loaded.
const EVALUATION_BYTES_PER_VOXEL: usize = 21;
/// The copies that the host has of what it sends to a GPU: one as loaded, and up to two pinned, as
/// those buffers come in powers of two.
const HOST_COPIES: f64 = 3.0;

/// The bytes of the weights and their state, of one pass, and of the loaded data.
pub fn peak_bytes(config: &UnetConfig, survey: &Survey, layout: &Layout, context: &Context) -> f64 {
    let own_patches = context.ranks.share(config.batch_size as usize).len();
    let patches_at_once = own_patches.min(config.micro_batch_size as usize);

    let weights = layout.bytes(&context.backend, STATE_ARRAYS);
    let activations = patches_at_once as f64 * activation_bytes(config, &context.backend);
    let data = batch_bytes(config, context) + evaluation_bytes(config, survey);
    weights + activations + data
}

/// What a rank with a GPU needs of the host's memory: the batches, and two whole cases.
pub fn host_bytes(config: &UnetConfig, survey: &Survey, context: &Context) -> f64 {
    let case_bytes = SCAN_BYTES_PER_VOXEL as f64 * survey.largest_eval_voxels as f64;
    HOST_COPIES * (batch_bytes(config, context) + 2.0 * case_bytes)
}

/// The bytes that one patch takes in a forward and backward pass.
fn activation_bytes(config: &UnetConfig, backend: &Backend) -> f64 {
    // The values in one array of each level together, for each voxel of the patch.
    let mut values_per_voxel = 0.0;
    for (level, &width) in config.widths.iter().enumerate() {
        values_per_voxel += f64::from(width) / VOXEL_RATIO_OF_LEVELS.powi(level as i32);
    }
    let arrays = match backend {
        Backend::Plain(_) => PLAIN_ARRAYS_PER_LEVEL,
        Backend::FusedBf16 => CPU_BF16_ARRAYS_PER_LEVEL,
        _ => ARRAYS_PER_LEVEL,
    };
    backend.activation_bytes()
        * voxel_count(config.patch_sides()) as f64
        * (arrays * values_per_voxel + LOGIT_ARRAYS * f64::from(config.classes))
}

/// The bytes of this rank's part of the training batches that are in memory.
fn batch_bytes(config: &UnetConfig, context: &Context) -> f64 {
    let own_patches = context.ranks.share(config.batch_size as usize).len();
    // Beside those ahead, one is being loaded and one trained on.
    let batches = batches_ahead(config, context) + 2;
    let patch_bytes = SCAN_BYTES_PER_VOXEL * voxel_count(config.patch_sides());
    patch_bytes as f64 * own_patches as f64 * batches as f64
}

/// The bytes of the largest case while it is evaluated. Its logits are summed in f64.
fn evaluation_bytes(config: &UnetConfig, survey: &Survey) -> f64 {
    let logit_bytes = size_of::<f64>() * config.classes as usize;
    survey.largest_eval_voxels as f64 * (EVALUATION_BYTES_PER_VOXEL + logit_bytes) as f64
}
