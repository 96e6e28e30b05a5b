//! Estimates the peak memory of one rank, so that a run which cannot fit is refused at once.

use trainmark_harness::{Context, Workload};
use trainmark_nn::{Backend, Layout};

use crate::audio::FRAMES_PER_SECOND;
use crate::config::RnntConfig;
use crate::data::{BATCHES_AHEAD, FRAMES_PER_GENERATED_LABEL, Longest, Survey};
use crate::model::TIME_REDUCTION;

/// The arrays of the weights' size that are always held: LAMB's two moments and the moving average.
const STATE_ARRAYS: usize = 3;
/// The batches in memory: those that wait, the one being loaded and the one being trained on.
const BATCHES_HELD: usize = BATCHES_AHEAD + 2;
/// The most of a GPU's memory in which the joint keeps its logits for the backward pass.
const KEPT_BLOCKS_SHARE: f64 = 1.0 / 32.0;
/// The copies that the host has of a batch for a GPU: as loaded, as packed, and up to two pinned.
pub const HOST_COPIES: f64 = 4.0;
/// A low guess at the length of a word piece, so that the number of labels is guessed high.
const BYTES_PER_LABEL: f64 = 2.0;

/// The values allowed for each LSTM unit at each step: four gates, the states and their gradients.
const VALUES_PER_LSTM_UNIT: f64 = 8.0;
/// The values allowed for each cell of the transducer's lattice. The logits are not among them,
/// since the fused and CUDA forms compute those a block at a time.
const VALUES_PER_LATTICE_CELL: f64 = 8.0;
/// How many times more the LSTMs take in the plain form, which keeps every intermediate result.
const PLAIN_LSTM_FACTOR: f64 = 5.0;
/// The copies that the plain form keeps of the joint's hidden layer and logits, for every cell.
const PLAIN_JOINT_COPIES: f64 = 7.0;

/// The size of an utterance, as far as memory depends on it.
#[derive(Clone, Copy)]
struct UtteranceSize {
    stacked_frames: f64,
    labels: f64,
}

impl UtteranceSize {
    fn longest_train(config: &RnntConfig, survey: Option<&Survey>) -> Self {
        match survey {
            Some(survey) => Self::slowed(survey.longest_train, config),
            None => Self::longest_generated(config),
        }
    }

    /// The size of the longest generated utterance.
    fn longest_generated(config: &RnntConfig) -> Self {
        let frames = config.generated_lengths.iter().copied().max().unwrap_or(0);
        let labels = frames / FRAMES_PER_GENERATED_LABEL;
        Self { stacked_frames: f64::from(frames), labels: f64::from(labels) }
    }

    /// The size of the longest utterance of a set, at its slowest speed.
    fn slowed(longest: Longest, config: &RnntConfig) -> Self {
        let stacked_frames_per_second = FRAMES_PER_SECOND * (1.0 + config.speed_perturbation)
            / f64::from(config.stacked_frames);
        Self {
            stacked_frames: longest.seconds * stacked_frames_per_second,
            labels: longest.transcript_bytes as f64 / BYTES_PER_LABEL,
        }
    }
}

/// The bytes of the weights and their state, of the largest pass, and of the loaded batches.
pub fn peak_bytes(
    config: &RnntConfig,
    survey: Option<&Survey>,
    layout: &Layout,
    workload: &Workload,
    context: &Context,
) -> f64 {
    let backend = &context.backend;
    let longest_train = UtteranceSize::longest_train(config, survey);
    let longest_eval = match survey {
        Some(survey) => UtteranceSize::slowed(survey.longest_eval, config),
        None => UtteranceSize::longest_generated(config),
    };

    let weights = layout.bytes(backend, STATE_ARRAYS);

    let own_utterances = context.ranks.share(config.batch_size as usize).len();
    let train_at_once = config.utterances_per_pass().min(own_utterances);
    let eval_at_once = workload.eval_samples.min(u64::from(config.eval_batch_size));
    let training = train_at_once as f64 * activation_bytes(config, longest_train, backend);
    let evaluation = eval_at_once as f64 * activation_bytes(config, longest_eval, backend);

    let kept_blocks = backend.gpu().map_or(0.0, |gpu| gpu.total_bytes() as f64 * KEPT_BLOCKS_SHARE);
    weights + training.max(evaluation) + kept_blocks + batch_bytes(config, survey, context)
}

/// The bytes of this rank's part of the training batches that are in memory.
pub fn batch_bytes(config: &RnntConfig, survey: Option<&Survey>, context: &Context) -> f64 {
    let own_utterances = context.ranks.share(config.batch_size as usize).len();
    (BATCHES_HELD * size_of::<f32>()) as f64
        * own_utterances as f64
        * UtteranceSize::longest_train(config, survey).stacked_frames
        * config.input_width() as f64
}

/// The bytes that one utterance takes in a forward and backward pass.
fn activation_bytes(config: &RnntConfig, size: UtteranceSize, backend: &Backend) -> f64 {
    // The layers after the time reduction run for fewer steps. One more layer is added as margin.
    let time_reduction = TIME_REDUCTION as f64;
    let encoder_layers =
        f64::from(config.pre_layers) + f64::from(config.post_layers) / time_reduction + 1.0;
    let encoder_units = size.stacked_frames * encoder_layers * f64::from(config.encoder_width);
    let prediction_units =
        size.labels * f64::from(config.prediction_layers) * f64::from(config.prediction_width);
    let lstm_values = VALUES_PER_LSTM_UNIT * (encoder_units + prediction_units);

    let lattice_cells = size.stacked_frames / time_reduction * (size.labels + 1.0);
    let values = if backend.is_plain() {
        let values_per_cell = f64::from(config.joint_width) + f64::from(config.classes);
        PLAIN_LSTM_FACTOR * lstm_values + PLAIN_JOINT_COPIES * lattice_cells * values_per_cell
    } else {
        lstm_values + VALUES_PER_LATTICE_CELL * lattice_cells
    };
    backend.activation_bytes() * values
}
