//! Looks for evaluation records among the training records.

use std::fs::File;

use rustc_hash::FxHashMap;
use trainmark_harness::{Refusal, SetFaults};

use super::dataset::RecordFile;
use super::record::{self, Record};

/// The most evaluation records that are looked for. They are spread evenly over the file.
const SAMPLED_RECORDS: u64 = 4096;

/// The share of those that makes a leak, if each is in the training file just once.
///
/// Records also coincide by chance, but then their counts scatter: at most 37% come exactly once.
const LEAK_SHARE: f64 = 0.75;

/// With fewer distinct records than this, chance could reach that share.
const MIN_RECORDS: usize = 20;

/// Some evaluation records, and how often each has been seen in training.
pub struct LeakSearch(FxHashMap<Record, u64>);

impl LeakSearch {
    pub fn new(eval: &RecordFile) -> Result<Self, Refusal> {
        let file = File::open(&eval.path).map_err(Refusal::unreadable(&eval.path))?;
        let mut counts = FxHashMap::default();
        for index in (0..eval.records).step_by(eval.records.div_ceil(SAMPLED_RECORDS) as usize) {
            let records = record::read(&file, &eval.path, index..index + 1, &[])?;
            counts.insert(records[0], 0);
        }
        Ok(Self(counts))
    }

    pub fn see_training(&mut self, records: &[Record]) {
        for record in records {
            if let Some(count) = self.0.get_mut(record) {
                *count += 1;
            }
        }
    }

    pub fn report(self, train: &RecordFile, eval: &RecordFile, faults: &mut SetFaults) {
        let sampled = self.0.len();
        let leaked = self.0.values().filter(|&&count| count == 1).count();
        if sampled >= MIN_RECORDS && leaked as f64 >= LEAK_SHARE * sampled as f64 {
            faults.add_leak(&format!(
                "{leaked} of {sampled} records from {} are in {}",
                eval.path.display(),
                train.path.display()
            ));
        }
    }
}
