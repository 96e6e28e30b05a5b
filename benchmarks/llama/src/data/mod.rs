//! Tokens in Megatron's files, and the sequences that a run cuts from them.

mod documents;
mod generated;
mod index;
mod loader;
mod mini;
mod order;
mod prepare;
mod samples;
mod source;
mod survey;
#[cfg(test)]
mod tests;
mod token_set;
mod verify;

pub use self::generated::write_generated;
pub use self::loader::{Loader, MicroBatch};
pub use self::mini::MINI;
pub use self::prepare::{forecast, prepare};
pub use self::source::Source;
pub use self::survey::Survey;
pub use self::verify::verify;
