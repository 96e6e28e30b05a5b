//! What is known of a run's data before the clock starts.

use std::path::{Path, PathBuf};

use trainmark_harness::Refusal;

use super::dataset::{Dataset, OFFICIAL_TABLE_ROWS};
use crate::config::DlrmConfig;

/// The size of the official training set: days 0 to 22.
pub const OFFICIAL_TRAIN_SAMPLES: u64 = 4_195_197_692;

/// The size of the official evaluation set: the first half of day 23.
pub const OFFICIAL_EVAL_SAMPLES: u64 = 89_137_319;

/// The number of batches that count as an epoch of generated inputs, which have no end.
const GENERATED_BATCHES: u64 = 20;

/// Where the samples will come from, and how they will be batched.
pub struct Source {
    /// The files, or `None` if the inputs are generated.
    pub(super) dataset: Option<Dataset>,
    /// The size of each embedding table that the model uses.
    pub(crate) table_rows: Vec<u32>,
    pub(super) batch_size: u64,
    pub(super) eval_batch_size: u64,
}

impl Source {
    /// Finds the files of a data folder. Without one, the inputs are generated.
    pub(crate) fn new(config: &DlrmConfig, folder: Option<&Path>) -> Result<Self, Refusal> {
        let dataset = folder.map(Dataset::find).transpose()?;
        let table_rows = choose_table_rows(&config.table_rows, dataset.as_ref())?;
        Ok(Self {
            dataset,
            table_rows,
            batch_size: config.batch_size.into(),
            eval_batch_size: config.eval_batch_size.into(),
        })
    }

    /// The number of samples in an epoch.
    pub(crate) fn train_samples(&self) -> u64 {
        match &self.dataset {
            Some(dataset) => dataset.train.records,
            None => GENERATED_BATCHES * self.batch_size,
        }
    }

    /// The size of the evaluation set. Generated inputs have none.
    pub(crate) fn eval_samples(&self) -> u64 {
        match &self.dataset {
            Some(dataset) => dataset.eval.records,
            None => 0,
        }
    }

    /// The paths of the files of records.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        match &self.dataset {
            Some(dataset) => vec![dataset.train.path.clone(), dataset.eval.path.clone()],
            None => Vec::new(),
        }
    }

    /// What is wrong with the two files as a set.
    pub(crate) fn faults(&self) -> Result<Vec<String>, Refusal> {
        match &self.dataset {
            Some(dataset) => Ok(dataset.set_faults()?.sentences()),
            None => Ok(Vec::new()),
        }
    }

    /// How the data and the tables differ from the official ones.
    pub(crate) fn irregularities(&self) -> Vec<String> {
        let mut found = Vec::new();
        let train = self.train_samples();
        if train != OFFICIAL_TRAIN_SAMPLES {
            found.push(format!(
                "the training set has {train} samples, not the official {OFFICIAL_TRAIN_SAMPLES}"
            ));
        }
        let eval = self.eval_samples();
        if eval != OFFICIAL_EVAL_SAMPLES {
            found.push(format!(
                "the evaluation set has {eval} samples, not the official {OFFICIAL_EVAL_SAMPLES}"
            ));
        }
        if self.table_rows != OFFICIAL_TABLE_ROWS {
            found.push("the tables do not have the official sizes".to_owned());
        }
        found
    }
}

/// The table sizes of the configuration if it has any, or else those of the data.
fn choose_table_rows(configured: &[u32], dataset: Option<&Dataset>) -> Result<Vec<u32>, Refusal> {
    if configured.is_empty() {
        return Ok(match dataset {
            Some(dataset) => dataset.table_rows().to_vec(),
            None => OFFICIAL_TABLE_ROWS.to_vec(),
        });
    }
    // Without a manifest, a table that is too small shows only when a record is read.
    if let Some(dataset) = dataset
        && let Some(manifest) = &dataset.manifest
    {
        for (table, (rows, needed)) in configured.iter().zip(&manifest.table_rows).enumerate() {
            if rows < needed {
                let cause = format!(
                    "`table_rows` gives table {table} {rows} rows, but the data has {needed}"
                );
                return Err(Refusal::bad_setting(cause, "leave `table_rows` empty"));
            }
        }
    }
    Ok(configured.to_vec())
}
