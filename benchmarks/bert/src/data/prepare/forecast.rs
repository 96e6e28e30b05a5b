//! What `data prepare bert` will cost.

use std::fs::File;
use std::path::{Path, PathBuf};

use trainmark_harness::{Forecast, Refusal, SetFaults, Workers, open_text};

use super::SHARD_TEXT_BYTES;
use super::inputs::Texts;

/// How much larger than a compressed file its text is taken to be.
const COMPRESSION_RATIO: f64 = 3.0;

/// The memory for each byte of the text of a shard in the making: 0.9 GB for a whole one.
const MEMORY_PER_TEXT_BYTE: f64 = 27.0;

/// The output for each byte of text, with a tenth to spare.
const OUTPUT_PER_TEXT_BYTE: f64 = 20.0;

/// The text that one core turns into checked shards in a second. docs/performance.md has the method.
const TEXT_BYTES_PER_SECOND: f64 = 1.2e6;

pub fn forecast(texts: &Texts) -> Result<Forecast, Refusal> {
    let sizes = text_sizes(&texts.train)?;
    let total: f64 = sizes.iter().sum();
    let mut faults = SetFaults::of_equal_files(&texts.train, &texts.held_out)?;
    faults.find_gaps(&texts.train);

    let mut forecast = Forecast::default();
    let cores = rayon::current_num_threads() as f64;
    forecast.seconds = total / TEXT_BYTES_PER_SECOND / cores;
    forecast.memory_bytes = workers(texts)?.count() as f64 * bytes_per_worker(&sizes);
    forecast.disk_bytes = OUTPUT_PER_TEXT_BYTE * total;
    forecast.warnings = faults.sentences();
    if texts.examples_for_evaluation.is_none() {
        let warning = "the evaluation set will not be the official one, which a closed run needs; \
                       give --eval the published eval_10k";
        forecast.warnings.push(warning.to_owned());
    }
    Ok(forecast)
}

/// How many texts can be worked on at once.
pub fn workers(texts: &Texts) -> Result<Workers, Refusal> {
    Ok(Workers::fitting(texts.train.len(), bytes_per_worker(&text_sizes(&texts.train)?)))
}

fn bytes_per_worker(text_sizes: &[f64]) -> f64 {
    let largest = text_sizes.iter().copied().fold(1.0, f64::max);
    MEMORY_PER_TEXT_BYTE * largest.min(SHARD_TEXT_BYTES as f64)
}

fn text_sizes(paths: &[PathBuf]) -> Result<Vec<f64>, Refusal> {
    paths.iter().map(|path| text_bytes(path).map_err(Refusal::unreadable(path))).collect()
}

fn text_bytes(path: &Path) -> std::io::Result<f64> {
    let stored = path.metadata()?.len() as f64;
    let (_, wrapping) = open_text(File::open(path)?)?;
    Ok(if wrapping.is_some() { COMPRESSION_RATIO * stored } else { stored })
}
