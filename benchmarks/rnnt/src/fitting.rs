//! How `probe --fit` shrinks RNN-T, and what it runs on.

use std::path::Path;

use trainmark_harness::{Context, Failure, Fitting, PublishedRate, Setting};

use crate::audio::FRAMES_PER_SECOND;
use crate::config::RnntConfig;
use crate::data::{self, GeneratedSet, OFFICIAL_EVAL_COUNT, WORDS_PER_SECOND};
use crate::model::TIME_REDUCTION;

/// About the mean lengths of the official training set and of dev-clean. One length in each set
/// makes all updates nearly the same work.
const TRAIN_SECONDS: f64 = 12.3;
const EVAL_SECONDS: f64 = 7.2;

/// The utterances of an official epoch.
const EPOCH_SAMPLES: f64 = 278_528.0;

/// With fewer utterances, the recurrent layers would do little but read their weights.
const PREFERRED_UTTERANCES: u32 = 8;

pub struct RnntFitting;

impl Fitting<RnntConfig> for RnntFitting {
    fn settings(&self, config: &RnntConfig, context: &Context) -> Vec<Setting> {
        // Buckets sort the utterances by their lengths, and these have one.
        let mut settings = vec![Setting::new("buckets", 1)];
        settings.extend(Setting::micro_batch_for_gpu(config.batch_size, context));
        settings
    }

    fn reductions(&self, config: &RnntConfig, ranks: u32) -> Vec<Option<Setting>> {
        vec![
            Setting::smaller_micro_batch(config.micro_batch_size, config.batch_size, ranks),
            Setting::halved("batch_size", config.batch_size, PREFERRED_UTTERANCES * ranks),
            Setting::halved("post_layers", config.post_layers, 1),
            Setting::halved("pre_layers", config.pre_layers, 1),
            Setting::halved("batch_size", config.batch_size, ranks),
        ]
    }

    fn sample_flops(&self, config: &RnntConfig) -> f64 {
        let stack = |layers: u32, inputs: f64, width: u32| {
            let width = f64::from(width);
            4.0 * width * (inputs + width + f64::from(layers - 1) * 2.0 * width)
        };
        let frames = TRAIN_SECONDS * FRAMES_PER_SECOND / f64::from(config.stacked_frames);
        let reduced_frames = frames / TIME_REDUCTION as f64;
        let labels = TRAIN_SECONDS * WORDS_PER_SECOND;
        let encoder_width = config.encoder_width;
        let stacked_width = TIME_REDUCTION as f64 * f64::from(encoder_width);
        let prediction_width = config.prediction_width;

        let pre = frames * stack(config.pre_layers, config.input_width() as f64, encoder_width);
        let post = reduced_frames * stack(config.post_layers, stacked_width, encoder_width);
        let prediction =
            labels * stack(config.prediction_layers, prediction_width.into(), prediction_width);
        let joint =
            reduced_frames * labels * f64::from(config.joint_width) * f64::from(config.classes);
        6.0 * (pre + post + prediction + joint)
    }

    fn write_files(
        &self,
        config: &RnntConfig,
        context: &Context,
        folder: &Path,
    ) -> Result<f64, Failure> {
        let batch_size = config.batch_size as usize;
        let fewest_to_evaluate = 2 * PREFERRED_UTTERANCES as usize * context.ranks.count();
        let eval_count = batch_size.max(fewest_to_evaluate).min(OFFICIAL_EVAL_COUNT);
        let train_seconds = TRAIN_SECONDS.min(config.max_train_seconds);
        let train = GeneratedSet { utterances: 4 * batch_size, seconds: train_seconds };
        let eval = GeneratedSet { utterances: eval_count, seconds: EVAL_SECONDS };
        data::write_generated(folder, train, eval, config.classes)?;
        Ok(eval_count as f64 / OFFICIAL_EVAL_COUNT as f64)
    }

    fn evaluations(&self, _: &RnntConfig, samples: f64) -> f64 {
        samples / EPOCH_SAMPLES
    }

    fn published_rate(&self) -> PublishedRate {
        PublishedRate::of_dgx_a100(930.0)
    }
}
