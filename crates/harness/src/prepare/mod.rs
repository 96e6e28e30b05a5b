//! What the `data prepare` of every benchmark shares: the request, a forecast of its cost, and a
//! folder that can be resumed.

mod forecast;
mod output;
mod stamp;

use std::path::PathBuf;

pub use self::forecast::{Forecast, Workers};
pub use self::output::Output;
use crate::refusal::Refusal;

/// A callback that is given the current task, how much of it is done, and how much there is.
pub type DataProgress<'a> = &'a (dyn Fn(&str, u64, u64) + Sync);

/// What `data prepare` was asked for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Preparation {
    /// Raw files, or folders that hold them.
    pub inputs: Vec<PathBuf>,
    /// The folder to fill.
    pub out: PathBuf,
    /// The seed of shuffles and masks.
    pub seed: u64,
    /// `--eval`: the inputs that make the evaluation set.
    pub held_out: Vec<PathBuf>,
    /// `--vocab`: a file of word pieces.
    pub vocabulary: Option<PathBuf>,
    /// `--sequence-length`: the most tokens in an example.
    pub sequence_length: Option<usize>,
    /// `--spacing`: the size of a voxel, in millimetres.
    pub spacing: Option<[f64; 3]>,
    /// `--word-pieces`: how many word pieces to learn.
    pub word_pieces: Option<usize>,
}

impl Preparation {
    /// Refuses every option but those with these flags, so that none is ignored in silence.
    pub fn allow_only(&self, flags: &[&str]) -> Result<(), Refusal> {
        for (flag, is_given) in [
            ("--eval", !self.held_out.is_empty()),
            ("--vocab", self.vocabulary.is_some()),
            ("--sequence-length", self.sequence_length.is_some()),
            ("--spacing", self.spacing.is_some()),
            ("--word-pieces", self.word_pieces.is_some()),
        ] {
            if is_given && !flags.contains(&flag) {
                let cause = format!("{flag} does not apply to this benchmark");
                return Err(Refusal::bad_setting(cause, "leave it out"));
            }
        }
        Ok(())
    }
}
