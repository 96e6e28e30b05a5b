//! Checks the data before the clock starts. It keeps only counts and sentences.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use trainmark_harness::Refusal;

use super::Dataset;
use super::case::Case;
use crate::volume::voxel_count;

/// What one rank of each node finds out about the data. The default stands for generated inputs.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Survey {
    pub train_count: u64,
    pub eval_count: u64,
    /// The voxels of the largest evaluation case.
    pub largest_eval_voxels: usize,
    /// How the data differs from the official data.
    pub irregularities: Vec<String>,
    /// What is wrong with the files as a set.
    pub faults: Vec<String>,
}

impl Survey {
    /// Reads every label, so that an unknown one does not end the run hours later.
    pub fn of(dataset: &Dataset) -> Result<Self, Refusal> {
        let cases: Vec<&Case> = dataset.cases().collect();
        // All results are gathered first, so that the fault reported is always the earliest one.
        let results: Vec<_> =
            cases.par_iter().map(|case| case.read_all_labels().map(drop)).collect();
        if let Some(mut refusal) = results.into_iter().find_map(Result::err) {
            refusal.remedy = "mend the file, or raise `classes`".to_owned();
            return Err(refusal);
        }

        let eval_voxels = dataset.eval.iter().map(|case| voxel_count(case.sides()));
        Ok(Self {
            train_count: dataset.train.len() as u64,
            eval_count: dataset.eval.len() as u64,
            largest_eval_voxels: eval_voxels.max().unwrap_or(0),
            irregularities: dataset.irregularities(),
            faults: dataset.set_faults()?.sentences(),
        })
    }
}
