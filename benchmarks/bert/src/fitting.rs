//! How `probe --fit` shrinks BERT, and what it runs on.

use std::path::Path;

use trainmark_harness::{Context, Failure, Fitting, PublishedRate, Setting};

use crate::config::BertConfig;
use crate::data::{self, OFFICIAL_EVAL_EXAMPLES};
use crate::plan::evaluation_interval;

/// The tokens of every generated example, before its padding. NVIDIA's configurations pack two
/// official examples into 512 positions on average. One length makes all updates the same work.
const TYPICAL_LENGTH: u32 = 256;

/// With fewer examples in a pass, the optimiser would take far more of an update than in a run.
const PREFERRED_EXAMPLES: u32 = 4;

pub struct BertFitting;

fn example_length(config: &BertConfig) -> u32 {
    TYPICAL_LENGTH.min(config.positions)
}

impl Fitting<BertConfig> for BertFitting {
    fn settings(&self, config: &BertConfig, context: &Context) -> Vec<Setting> {
        let batch_size = config.batch_size.max(context.ranks.count() as u32);
        let mut settings = vec![Setting::new("batch_size", batch_size)];
        settings.extend(Setting::micro_batch_for_gpu(batch_size, context));
        if context.backend.gpu().is_some() {
            settings.push(Setting::new("eval_batch_size", 8 * config.eval_batch_size));
        }
        settings
    }

    fn reductions(&self, config: &BertConfig, ranks: u32) -> Vec<Option<Setting>> {
        vec![
            Setting::smaller_micro_batch(config.micro_batch_size, config.batch_size, ranks),
            Setting::halved("batch_size", config.batch_size, PREFERRED_EXAMPLES * ranks),
            Setting::halved("layers", config.layers, 1),
            Setting::halved("batch_size", config.batch_size, ranks),
        ]
    }

    fn sample_flops(&self, config: &BertConfig) -> f64 {
        const MASKED_SHARE: f64 = 0.15;
        let length = f64::from(example_length(config));
        let width = f64::from(config.width);
        let keys_and_values = 2.0 * width * width;
        let rest_of_layer = 2.0 * width * (width + f64::from(config.feed_forward) + length);
        let head = width * (width + f64::from(config.vocabulary));
        // The last layer and the head go on only from the masked positions.
        let of_token = f64::from(config.layers) * (keys_and_values + rest_of_layer)
            - (1.0 - MASKED_SHARE) * rest_of_layer
            + MASKED_SHARE * head;
        6.0 * length * of_token
    }

    fn write_files(
        &self,
        config: &BertConfig,
        context: &Context,
        folder: &Path,
    ) -> Result<f64, Failure> {
        let in_one_batch_each = config.eval_batch_size as usize * context.ranks.count();
        let eval_examples =
            in_one_batch_each.max(config.batch_size as usize).min(OFFICIAL_EVAL_EXAMPLES);
        data::write_generated(folder, config, example_length(config), eval_examples)?;
        Ok(eval_examples as f64 / OFFICIAL_EVAL_EXAMPLES as f64)
    }

    fn evaluations(&self, config: &BertConfig, samples: f64) -> f64 {
        samples / evaluation_interval(config) as f64
    }

    fn published_rate(&self) -> PublishedRate {
        PublishedRate::of_dgx_a100(267.0)
    }
}
