//! How `probe --fit` shrinks Llama, and what it runs on.

use std::path::Path;

use trainmark_harness::{Context, Failure, Fitting, PublishedRate, Setting};

use crate::config::LlamaConfig;
use crate::data;

const OFFICIAL_EVAL_SAMPLES: f64 = 1024.0;

/// The order of the documents is made for so many updates, which no probe reaches.
const TRAINING_STEPS: u32 = 100_000;

/// Beside one layer, an output matrix of so many rows still takes a fifth of the work.
const SMALLEST_VOCABULARY: u32 = 16_032;

/// With fewer tokens in an update, the optimiser would take most of it.
const SHORTEST_SEQUENCE: u32 = 512;

pub struct LlamaFitting;

impl Fitting<LlamaConfig> for LlamaFitting {
    fn settings(&self, config: &LlamaConfig, context: &Context) -> Vec<Setting> {
        vec![
            Setting::new("batch_size", config.batch_size.max(context.ranks.count() as u32)),
            Setting::new("training_steps", TRAINING_STEPS),
            // An evaluation is rounded up to a whole batch.
            Setting::new("eval_samples", 1),
        ]
    }

    fn reductions(&self, config: &LlamaConfig, ranks: u32) -> Vec<Option<Setting>> {
        vec![
            Setting::halved("batch_size", config.batch_size, ranks),
            Setting::halved("layers", config.layers, 1),
            Setting::halved("vocabulary", config.vocabulary, SMALLEST_VOCABULARY),
            Setting::halved("sequence_length", config.sequence_length, SHORTEST_SEQUENCE),
        ]
    }

    fn sample_flops(&self, config: &LlamaConfig) -> f64 {
        let length = f64::from(config.sequence_length);
        let width = f64::from(config.width);
        let projections = 2.0 * width * (width + config.key_width() as f64);
        let feed_forward = 3.0 * width * f64::from(config.feed_forward);
        // Two products, each with half of the positions on average.
        let attention = width * length;
        let passes = if config.recompute { 4.0 } else { 3.0 };
        let layers = passes * f64::from(config.layers) * (projections + feed_forward + attention);
        let head = 3.0 * width * f64::from(config.vocabulary);
        2.0 * length * (layers + head)
    }

    fn write_files(
        &self,
        config: &LlamaConfig,
        _: &Context,
        folder: &Path,
    ) -> Result<f64, Failure> {
        data::write_generated(folder, config)?;
        let scored = config.eval_samples.next_multiple_of(config.batch_size);
        Ok(f64::from(scored) / OFFICIAL_EVAL_SAMPLES)
    }

    fn evaluations(&self, config: &LlamaConfig, samples: f64) -> f64 {
        samples / f64::from(config.eval_every_samples)
    }

    fn published_rate(&self) -> PublishedRate {
        PublishedRate {
            accelerator: "B200",
            source: "Dell with 8 of them, MLPerf Training v5.1",
            samples_per_second: 4.3,
        }
    }
}
