//! Chooses one ruleset for several run folders.

use std::collections::HashMap;
use std::path::Path;

use rayon::prelude::*;
use trainmark_compliance::{Finding, Inference, infer_ruleset, ruleset_in_path};
use trainmark_rules::Ruleset;

use super::discover::run_files;
use super::files::{name_of, open_log};

/// A ruleset, and the note that says why, if it was inferred.
pub(crate) struct Choice {
    pub ruleset: &'static Ruleset,
    pub note: Option<Finding>,
}

/// How well a round suits a package. The fields are in the order in which they decide.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Support<'a> {
    folders_named_after_its_benchmarks: usize,
    votes: usize,
    /// Submitters carry results over, so a tie goes to the later round.
    published: Option<&'a str>,
}

/// Takes the stated ruleset, or else lets one log of each folder vote.
pub(crate) fn choose_ruleset(
    stated: Option<&'static Ruleset>,
    root: &Path,
    folders: &[&Path],
) -> Choice {
    if let Some(ruleset) = stated {
        return Choice { ruleset, note: None };
    }
    let from_path = ruleset_in_path(root);
    let votes: Vec<Inference> =
        folders.par_iter().filter_map(|folder| vote_of(folder, from_path.as_ref())).collect();
    let mut support = HashMap::new();
    for Inference { ruleset, .. } in &votes {
        let known = support.entry(ruleset.name).or_insert_with(|| Support {
            folders_named_after_its_benchmarks: folders
                .iter()
                .filter(|folder| ruleset.lists(&name_of(folder)))
                .count(),
            votes: 0,
            published: ruleset.published.as_deref(),
        });
        known.votes += 1;
    }
    let winner = votes.iter().max_by_key(|vote| support[vote.ruleset.name]);
    match winner.or(from_path.as_ref()) {
        Some(inferred) => Choice { ruleset: inferred.ruleset, note: Some(inferred.note()) },
        None => Choice { ruleset: Ruleset::latest(), note: None },
    }
}

/// The opinion of the first log that has one, or failing that the first log's guess.
fn vote_of(folder: &Path, from_path: Option<&Inference>) -> Option<Inference> {
    let mut first_guess = None;
    for path in run_files(folder).ok()? {
        match open_log(&path).and_then(|mut log| infer_ruleset(&mut log, from_path)) {
            Ok(inference) if !inference.is_guess() => return Some(inference),
            Ok(guess) => first_guess = first_guess.or(Some(guess)),
            Err(_) => {}
        }
    }
    first_guess
}
