//! What `data prepare dlrm` will cost.

use trainmark_harness::{Forecast, Preparation, Refusal, SetFaults};

use super::days::{day_number, find_days, text_bytes};
use super::{BUCKET_TEXT_BYTES, refuse_prepared_folder};
use crate::data::dataset::OFFICIAL_TABLE_ROWS;
use crate::data::record::{CATEGORICAL_COLUMNS, RECORD_BYTES};

/// The days of the official data, which are numbered from 0.
const OFFICIAL_DAYS: u32 = 24;

/// The mean length of a line of Criteo's.
const LINE_BYTES: f64 = 250.0;

/// The memory for one row of a table in its dictionary, just after the hash map has grown.
const DICTIONARY_BYTES_PER_ROW: f64 = 21.0;

/// The text that is turned into checked records in a second. Much of that work is done by one
/// thread, so more cores change little. docs/performance.md has the method.
const TEXT_BYTES_PER_SECOND: f64 = 90e6;

/// Estimates the cost from the sizes of the day files, and judges them as a set.
pub fn forecast(request: &Preparation) -> Result<Forecast, Refusal> {
    request.allow_only(&[])?;
    refuse_prepared_folder(&request.out)?;
    let days = find_days(&request.inputs)?;
    let text_bytes = text_bytes(&days)? as f64;
    let record_bytes = text_bytes / LINE_BYTES * RECORD_BYTES as f64;

    let (train, eval) = days.split_at(days.len() - 1);
    let mut faults = SetFaults::of_equal_files(train, eval)?;
    faults.find_gaps(&days);
    let numbers: Vec<u32> = days.iter().filter_map(|day| day_number(day)).collect();
    if let (Some(&first), Some(&last)) = (numbers.first(), numbers.last())
        && (first, last) != (0, OFFICIAL_DAYS - 1)
    {
        faults.add_remark(format!(
            "the files run from day_{first} to day_{last}, and the official data from day_0 to day_{}",
            OFFICIAL_DAYS - 1
        ));
    }

    let most_rows: f64 = OFFICIAL_TABLE_ROWS.iter().copied().map(f64::from).sum();
    let rows = most_rows.min(text_bytes / LINE_BYTES * CATEGORICAL_COLUMNS as f64);
    let bucket_bytes = record_bytes * (BUCKET_TEXT_BYTES as f64 / text_bytes).min(1.0);
    let mut forecast = Forecast::default();
    forecast.seconds = text_bytes / TEXT_BYTES_PER_SECOND;
    forecast.memory_bytes = DICTIONARY_BYTES_PER_ROW * rows + bucket_bytes;
    // A bucket is on the disk twice while it is shuffled, and so is the evaluation set at the end.
    forecast.disk_bytes = record_bytes + bucket_bytes.max(record_bytes / days.len() as f64 / 2.0);
    forecast.warnings = faults.sentences();
    Ok(forecast)
}
