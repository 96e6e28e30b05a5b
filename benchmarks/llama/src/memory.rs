//! An estimate of one rank's peak memory, from the sizes of what each op keeps.

use trainmark_harness::Context;
use trainmark_nn::Layout;

use crate::config::LlamaConfig;
use crate::model::{LOSS_PIECE_ROWS, attention_block};

/// The numbers that AdamW keeps for each weight: its two moments.
const MOMENTS: usize = 2;

/// The program itself, with its threads' scratch space. It was measured on the mini preset.
const PROCESS_BYTES: f64 = 20e6;

/// candle keeps the result of every small step, and a gradient of each. The factor was measured.
const PLAIN_FACTOR: f64 = 5.5;

/// The weights, their gradients, the optimiser's state and the activations of one micro-batch.
pub fn model_bytes(config: &LlamaConfig, layout: &Layout, context: &Context) -> f64 {
    let backend = &context.backend;
    let activations = backend.activation_bytes() * activation_elements(config, context);
    layout.bytes(backend, MOMENTS) + activations + PROCESS_BYTES
}

/// The sequences of the largest micro-batch of any rank.
pub fn micro_batch_size(config: &LlamaConfig, context: &Context) -> u32 {
    config.batch_size.div_ceil(context.ranks.count() as u32).min(config.micro_batch_size)
}

fn activation_elements(config: &LlamaConfig, context: &Context) -> f64 {
    let backend = &context.backend;
    let length = f64::from(config.sequence_length);
    let rows = f64::from(micro_batch_size(config, context)) * length;
    let layers = f64::from(config.layers);
    let heads = f64::from(config.heads);
    let hidden = rows * f64::from(config.width);
    let keys = rows * config.key_width() as f64;
    let inner = rows * f64::from(config.feed_forward);
    let vocabulary = f64::from(config.vocabulary);
    let probabilities = rows * length * heads;

    // Two norms keep two copies each. Attention keeps its query, key, value and output, and the
    // feed-forward block the two inputs and the output of its gate.
    let mut kept_by_layer = 6.0 * hidden + 2.0 * keys + 3.0 * inner;
    if backend.is_plain() {
        return PLAIN_FACTOR * (layers * (kept_by_layer + probabilities) + rows * vocabulary);
    }

    // The scores and their gradient. A CPU's thread has one head's, and a GPU has every head's.
    let block = attention_block(backend) as f64;
    let heads_at_once =
        if backend.gpu().is_some() { heads } else { rayon::current_num_threads() as f64 };
    let mut scores = 2.0 * heads_at_once * block.min(length) * length;
    if length <= block {
        kept_by_layer += probabilities;
        if backend.gpu().is_some() {
            scores = probabilities;
        }
    }

    let kept =
        if config.recompute { layers * hidden + kept_by_layer } else { layers * kept_by_layer };
    let gradients = 6.0 * hidden + 2.0 * inner;
    let logits = 2.0 * rows.min(LOSS_PIECE_ROWS as f64) * vocabulary;
    kept + gradients + scores + logits
}
