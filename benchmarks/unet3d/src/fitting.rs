//! How `probe --fit` shrinks 3D U-Net, and what it runs on.

use std::path::Path;

use trainmark_harness::{Context, Failure, Fitting, PublishedRate, Setting};

use crate::config::UnetConfig;
use crate::data;
use crate::volume::voxel_count;

/// A patch shrinks by the network's total stride, and keeps at least two voxels in its bottleneck.
const PATCH_STEP: u32 = 32;
const SMALLEST_SIDE: u32 = 64;

/// The official evaluation set. The count of its windows is an estimate.
const OFFICIAL_CASES: usize = 42;
const OFFICIAL_WINDOWS: f64 = 2750.0;

/// A generated evaluation case is half as long again as a patch on each side, so it has 2³ windows.
const WINDOWS_IN_CASE: f64 = 8.0;

/// An epoch of generated cases is so short that the warm-up would reach the reference's rate at once.
const LEARNING_RATE: f64 = 0.01;

pub struct UnetFitting;

fn smaller_patch(config: &UnetConfig) -> Option<Setting> {
    let is_reducible = config.patch.iter().all(|&side| side >= SMALLEST_SIDE + PATCH_STEP);
    is_reducible.then(|| Setting::new("patch", config.patch.map(|side| side - PATCH_STEP).to_vec()))
}

impl Fitting<UnetConfig> for UnetFitting {
    fn settings(&self, config: &UnetConfig, context: &Context) -> Vec<Setting> {
        let batch_size = config.batch_size.max(context.ranks.count() as u32);
        let mut settings = vec![
            Setting::new("batch_size", batch_size),
            Setting::new("learning_rate", LEARNING_RATE),
        ];
        settings.extend(Setting::micro_batch_for_gpu(batch_size, context));
        settings
    }

    fn reductions(&self, config: &UnetConfig, ranks: u32) -> Vec<Option<Setting>> {
        vec![
            Setting::smaller_micro_batch(config.micro_batch_size, config.batch_size, ranks),
            Setting::halved("batch_size", config.batch_size, ranks),
            smaller_patch(config),
        ]
    }

    fn sample_flops(&self, config: &UnetConfig) -> f64 {
        const TAPS: f64 = 27.0;
        let widths: Vec<f64> = config.widths.iter().map(|&width| f64::from(width)).collect();
        let mut voxels = voxel_count(config.patch_sides()) as f64;
        let mut products = 0.0;
        let mut inputs = 1.0;
        for (level, &width) in widths.iter().enumerate() {
            products += voxels * TAPS * width * (inputs + width);
            if let Some(below) = widths.get(level + 1) {
                // On the way up: the upsampling, and a block on twice the channels.
                products += voxels * width * (below + TAPS * 3.0 * width);
            }
            inputs = width;
            voxels /= 8.0;
        }
        6.0 * products
    }

    fn write_files(
        &self,
        config: &UnetConfig,
        context: &Context,
        folder: &Path,
    ) -> Result<f64, Failure> {
        let eval_cases = context.ranks.count().min(OFFICIAL_CASES);
        data::write_generated(folder, config, eval_cases)?;
        Ok(eval_cases as f64 * WINDOWS_IN_CASE / OFFICIAL_WINDOWS)
    }

    fn evaluations(&self, config: &UnetConfig, samples: f64) -> f64 {
        let after_the_first = (samples - f64::from(config.first_eval_samples)).max(0.0);
        1.0 + after_the_first / f64::from(config.eval_every_samples)
    }

    fn published_rate(&self) -> PublishedRate {
        PublishedRate::of_dgx_a100(27.5)
    }
}
