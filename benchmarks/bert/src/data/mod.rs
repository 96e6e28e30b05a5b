//! Pre-training examples, and the ways to come by them.

mod example;
mod hdf5;
mod loader;
mod mini;
mod prepare;
mod shard;
mod source;
#[cfg(test)]
mod tests;
mod tfrecord;

pub use example::MicroBatch;
#[cfg(test)]
pub use example::{Limits, Padded};
pub use loader::Loader;
pub use mini::MINI;
pub use prepare::prepare;
pub use source::{Source, verify};
pub use tfrecord::masked_crc;
