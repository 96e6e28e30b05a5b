//! Pre-training examples: finding, reading, batching, preparing and verifying them.

mod batch;
mod example;
mod files;
mod hdf5;
mod loader;
mod mini;
mod prepare;
mod shard;
mod source;
mod stream;
#[cfg(test)]
mod tests;
mod tfrecord;
mod tokens;
mod verify;

pub use batch::MicroBatch;
#[cfg(test)]
pub use example::{Example, Limits, Padded};
pub use loader::Loader;
pub use mini::MINI;
pub use prepare::prepare;
pub use source::Source;
pub use tfrecord::masked_crc;
pub use tokens::Tokens;
pub use verify::verify;
