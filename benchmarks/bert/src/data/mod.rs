//! Pre-training examples: finding, reading, batching, preparing and verifying them.

mod batch;
mod example;
mod files;
mod generated;
mod hdf5;
mod loader;
mod mini;
mod order;
mod prepare;
mod recipes;
mod shard;
mod source;
#[cfg(test)]
mod tests;
mod tfrecord;
mod tokens;
mod training;
mod verify;

pub use batch::MicroBatch;
#[cfg(test)]
pub use example::{Example, Limits, Padded};
pub use generated::{generated_batch, write_generated};
pub use loader::Loader;
pub use mini::MINI;
pub use prepare::{forecast, prepare};
pub use source::{OFFICIAL_EVAL_EXAMPLES, Source, Survey};
pub use tfrecord::masked_crc;
pub use tokens::Tokens;
pub use verify::verify;
