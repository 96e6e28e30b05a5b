//! `data verify`: reads every token, and looks for evaluation documents among the training ones.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Refusal};
use xxhash_rust::xxh3::Xxh3Default;

use super::prepare::{TOKENIZER_FILE, Tokeniser};
use super::survey::Survey;
use super::token_set::{TokenReader, TokenSet};

/// Tokens are held to the reference's vocabulary, unless the folder has its own tokenizer.
const OFFICIAL_VOCABULARY: u32 = 128_256;

/// The documents of one parallel task.
const TASK_DOCUMENTS: usize = 4096;

/// A longer document is read in pieces.
const PIECE_TOKENS: u64 = 1 << 20;

/// A shorter document may well be in both sets by chance.
const SHORTEST_TELLING: u64 = 32;

/// Text from the web repeats itself a little. From this share on, the sets were mixed up.
const LEAK_SHARE: f64 = 0.1;

pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let survey = Survey::find(folder, "", "")?;
    let train = TokenSet::open(&survey.train)?;
    let eval = TokenSet::open(&survey.eval)?;
    let mut faults = survey.set_faults()?;
    let tokenizer = folder.join(TOKENIZER_FILE);
    let vocabulary =
        if tokenizer.exists() { Tokeniser::read(&tokenizer)?.size } else { OFFICIAL_VOCABULARY };

    let total = train.tokens() + eval.tokens();
    let scan = Scan { vocabulary, progress, done: AtomicU64::new(0), total };
    let held_out = scan.hashes(&eval, |_| true)?;
    let leaked = scan.hashes(&train, |hash| held_out.contains(&hash))?;
    if !leaked.is_empty() {
        let evidence =
            format!("{} of {} longer evaluation documents", leaked.len(), held_out.len());
        if leaked.len() as f64 >= LEAK_SHARE * held_out.len() as f64 {
            faults.add_leak(&evidence);
        } else {
            faults.add_remark(format!("{evidence} are trained on too"));
        }
    }
    faults.verdict(format!(
        "{} training tokens in {} documents and {} evaluation tokens in {}, all within a \
         vocabulary of {vocabulary}",
        train.tokens(),
        train.documents(),
        eval.tokens(),
        eval.documents()
    ))
}

struct Scan<'a> {
    vocabulary: u32,
    progress: DataProgress<'a>,
    done: AtomicU64,
    total: u64,
}

impl Scan<'_> {
    /// Reads all of a set, and returns those hashes of its longer documents that are wanted.
    fn hashes(
        &self,
        set: &TokenSet,
        is_wanted: impl Fn(u64) -> bool + Sync,
    ) -> Result<HashSet<u64>, Refusal> {
        let task = |first: usize| {
            let mut reader = TokenReader::new(self.vocabulary);
            let mut wanted = Vec::new();
            let mut tokens = 0;
            for document in first..set.documents().min(first + TASK_DOCUMENTS) {
                let hash = hash_of(set, document, &mut reader)?;
                if set.length_of(document) >= SHORTEST_TELLING && is_wanted(hash) {
                    wanted.push(hash);
                }
                tokens += set.length_of(document);
            }
            let done = self.done.fetch_add(tokens, Ordering::Relaxed) + tokens;
            (self.progress)("reading tokens", done, self.total);
            Ok(wanted)
        };
        let firsts = (0..set.documents()).into_par_iter().step_by(TASK_DOCUMENTS);
        let of_tasks: Vec<Vec<u64>> = firsts.map(task).collect::<Result<_, Refusal>>()?;
        Ok(of_tasks.into_iter().flatten().collect())
    }
}

fn hash_of(set: &TokenSet, document: usize, reader: &mut TokenReader) -> Result<u64, Refusal> {
    let length = set.length_of(document);
    let mut hasher = Xxh3Default::new();
    let mut tokens = Vec::new();
    for start in (0..length).step_by(PIECE_TOKENS as usize) {
        tokens.clear();
        reader.read(set, document, start..length.min(start + PIECE_TOKENS), &mut tokens)?;
        hasher.update(bytemuck::cast_slice(&tokens));
    }
    Ok(hasher.digest())
}
