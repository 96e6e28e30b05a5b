//! How `probe --fit` shrinks DLRM, and what it runs on.

use std::path::Path;

use trainmark_harness::{Context, Failure, Fitting, PublishedRate, Setting};

use crate::config::DlrmConfig;
use crate::data::{
    self, DENSE_COLUMNS, OFFICIAL_EVAL_SAMPLES, OFFICIAL_TABLE_ROWS, OFFICIAL_TRAIN_SAMPLES,
};

/// Tables of fewer rows would lie in a cache, unlike the real ones.
const FEWEST_ROWS: u32 = 100_000;

/// A smaller part of a batch would not fill a core's products.
const FEWEST_SAMPLES: u32 = 256;

/// The reference's rate could make the loss on random labels overflow.
const LEARNING_RATE: f64 = 0.1;

pub struct DlrmFitting;

/// Halves the cap on the tables' rows.
fn smaller_tables(config: &DlrmConfig) -> Option<Setting> {
    let largest = config.table_rows.iter().copied().max().filter(|&rows| rows > FEWEST_ROWS)?;
    let cap = (largest / 2).max(FEWEST_ROWS);
    let capped: Vec<_> = config.table_rows.iter().map(|&rows| rows.min(cap)).collect();
    Some(Setting::new("table_rows", capped))
}

impl Fitting<DlrmConfig> for DlrmFitting {
    fn settings(&self, _: &DlrmConfig, _: &Context) -> Vec<Setting> {
        vec![
            Setting::new("table_rows", OFFICIAL_TABLE_ROWS.to_vec()),
            Setting::new("learning_rate", LEARNING_RATE),
        ]
    }

    fn reductions(&self, config: &DlrmConfig, ranks: u32) -> Vec<Option<Setting>> {
        vec![
            smaller_tables(config),
            Setting::halved("batch_size", config.batch_size, FEWEST_SAMPLES * ranks),
            Setting::halved("eval_batch_size", config.eval_batch_size, FEWEST_SAMPLES * ranks),
        ]
    }

    fn sample_flops(&self, config: &DlrmConfig) -> f64 {
        let weights_of = |inputs: f64, hidden: &[u32], outputs: f64| {
            let mut widths = vec![inputs];
            widths.extend(hidden.iter().map(|&width| f64::from(width)));
            widths.push(outputs);
            widths.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>()
        };
        let width = f64::from(config.embedding_width);
        let tables = table_rows(config).len() as f64;
        let pairs = tables * (tables + 1.0) / 2.0;
        let bottom = weights_of(DENSE_COLUMNS as f64, &config.bottom_mlp, width);
        let top = weights_of(width + pairs, &config.top_mlp, 1.0);
        6.0 * (bottom + pairs * width + top)
    }

    fn write_files(&self, config: &DlrmConfig, _: &Context, folder: &Path) -> Result<f64, Failure> {
        // The loader holds a few batches ready, and each should be read anew.
        let train_samples = 8 * u64::from(config.batch_size);
        let eval_samples = 2 * u64::from(config.batch_size.max(config.eval_batch_size));
        data::write_generated(folder, table_rows(config), train_samples, eval_samples)?;
        Ok(eval_samples as f64 / OFFICIAL_EVAL_SAMPLES as f64)
    }

    fn evaluations(&self, config: &DlrmConfig, samples: f64) -> f64 {
        samples / (config.eval_every_epochs * OFFICIAL_TRAIN_SAMPLES as f64)
    }

    fn published_rate(&self) -> PublishedRate {
        PublishedRate::of_dgx_a100(4.01e6)
    }
}

fn table_rows(config: &DlrmConfig) -> &[u32] {
    if config.table_rows.is_empty() { &OFFICIAL_TABLE_ROWS } else { &config.table_rows }
}
