//! Utterances with their transcripts, and the ways to come by them.

mod corpus;
mod listing;
mod loader;
mod mini;
mod pieces;
mod prepare;
mod sampler;
#[cfg(test)]
mod tests;

pub use corpus::{Corpus, verify};
pub use loader::{FRAMES_PER_LABEL, Loader, MicroBatch};
pub use mini::MINI;
pub use prepare::prepare;
