//! The utterances and word pieces of a run. As in the reference, they are listed, filtered and
//! sorted on the clock.

use std::path::Path;

use rayon::prelude::*;
use trainmark_harness::{Failure, Refusal};
use trainmark_nn::Ranks;

use super::Sets;
use super::listed::Listed;
use super::pieces::Pieces;
use super::search::{find_pieces, find_sets};
use crate::config::RnntConfig;

/// An utterance with its length.
pub struct Timed {
    pub utterance: Listed,
    pub seconds: f64,
}

/// The opened data of a run.
pub struct Corpus {
    /// Both sets, each from its shortest utterance to its longest. Training utterances that are too
    /// long have been dropped.
    pub sets: Sets<Timed>,
    /// The word pieces that turn transcripts into labels.
    pub pieces: Pieces,
}

impl Corpus {
    /// Lists the data of a folder that has passed preflight. Every rank must call it.
    pub fn open(config: &RnntConfig, folder: &Path, ranks: &Ranks) -> Result<Self, Failure> {
        let pieces = find_pieces(folder, &config.word_pieces)?;
        let listed = find_sets(folder, &config.train_files, &config.eval_files)?;
        let mut train = sorted_by_length(listed.train, ranks)?;
        train.retain(|timed| timed.seconds <= config.max_train_seconds);
        let eval = sorted_by_length(listed.eval, ranks)?;
        Ok(Self { sets: Sets { train, eval }, pieces })
    }
}

/// A manifest states each length, so no sound file is opened. Where a list does not, each rank reads
/// the headers of its share of the files.
fn sorted_by_length(listed: Vec<Listed>, ranks: &Ranks) -> Result<Vec<Timed>, Failure> {
    let unstated: Vec<&Listed> =
        listed.iter().filter(|utterance| utterance.stated_seconds.is_none()).collect();
    let own_lengths = unstated[ranks.share(unstated.len())]
        .par_iter()
        .map(|utterance| Ok(utterance.inspect()?.seconds()))
        .collect::<Result<Vec<f64>, Refusal>>()?;
    let mut measured = ranks.all_gather(&own_lengths)?.into_iter().flatten();

    let mut timed = Vec::with_capacity(listed.len());
    for utterance in listed {
        let seconds = utterance.stated_seconds.or_else(|| measured.next());
        timed.push(Timed { utterance, seconds: seconds.ok_or("the ranks list other utterances")? });
    }
    timed.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(timed)
}
