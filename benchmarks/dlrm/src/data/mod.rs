//! The reference's binary files of samples: finding, batching, preparing and verifying them.

mod batch;
mod dataset;
mod generated;
mod json;
mod leak;
mod loader;
mod manifest;
mod mini;
mod prepare;
mod record;
mod source;
mod verify;

pub use batch::{Batch, StagedBatch, Stager};
pub use dataset::OFFICIAL_TABLE_ROWS;
pub use generated::write_generated;
pub use loader::{BATCHES_AHEAD, Loader};
pub use mini::MINI;
pub use prepare::{forecast, prepare};
pub use record::{CATEGORICAL_COLUMNS, DENSE_COLUMNS};
pub use source::{OFFICIAL_EVAL_SAMPLES, OFFICIAL_TRAIN_SAMPLES, Source};
pub use verify::verify;
