//! Reads which runs a campaign's ledger chose, and which the folder has.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use trainmark_ledger::{ATTEMPTS_FOLDER, FILE_NAME, History, result_name, sha256};
use trainmark_mllog::open_text;

use super::files::{entries, is_compressed, name_of, require_file};
use super::{LoadedRun, Origin, RunSet};
use crate::Selection;

/// A ledger's account of a set, and the facts to hold against it.
pub(crate) struct Campaign {
    pub ledger: PathBuf,
    /// The runs that should be there by now, or why the ledger does not say.
    pub chosen: Result<Vec<Chosen>, String>,
    /// The hash of each of the set's logs, if it could be read.
    pub hashes: Vec<Option<String>>,
    /// Whether the results may be the choice after all. A package has its ledger but not the logs of
    /// the spare runs, which can rule out a window.
    pub is_choice_in_doubt: bool,
}

/// One `result_<i>.txt`, as the ledger has it.
pub(crate) struct Chosen {
    pub name: String,
    pub seed: u64,
    pub log_sha256: String,
    /// Why the run failed, if it did.
    pub failure: Option<String>,
}

impl Campaign {
    /// `None` if the runs are not the results of a campaign.
    pub(super) fn read(set: &RunSet) -> Option<Self> {
        let is_result = |run: &LoadedRun| {
            let is_beside_ledger =
                set.place.origin != Origin::Loose || is_in(&run.path, &set.folder);
            is_beside_ledger && run.name().starts_with("result_")
        };
        if !set.runs.iter().all(is_result) {
            return None;
        }
        let packaged = packaged_ledger_folder(set);
        let folder = packaged.as_deref().unwrap_or(&set.folder);
        let history = History::in_folder(folder);
        let chosen = match &history {
            Ok(Some(history)) if history.plan.is_none() => Err("the ledger is empty".to_owned()),
            Ok(Some(history)) => Ok(chosen_in(history, set)),
            Ok(None) if has_attempts(&set.folder) => {
                Err("the folder has a campaign's attempts, but its ledger is gone".to_owned())
            }
            Ok(None) => return None,
            Err(error) => Err(format!("the ledger cannot be read: {error}")),
        };
        let hashes: Vec<_> = set.runs.iter().map(|run| hash_of(&run.path).ok()).collect();
        let is_choice_in_doubt = packaged.is_some()
            && matches!(&history, Ok(Some(history)) if is_some_window(history, &hashes));
        Some(Self { ledger: folder.join(FILE_NAME), chosen, hashes, is_choice_in_doubt })
    }
}

/// Where `package` has put the set's ledger, unless one lies beside the runs.
fn packaged_ledger_folder(set: &RunSet) -> Option<PathBuf> {
    let Origin::Package { system_folder } = &set.place.origin else { return None };
    let benchmark = system_folder.parent()?.with_file_name("benchmarks").join(&set.folder_name);
    let folder = benchmark.join("implementations").join(system_folder.file_name()?);
    let has_ledger = |folder: &Path| folder.join(FILE_NAME).is_file();
    (has_ledger(&folder) && !has_ledger(&set.folder)).then_some(folder)
}

/// Whether these are the logs of consecutive runs, in a campaign with runs to spare.
fn is_some_window(history: &History, hashes: &[Option<String>]) -> bool {
    let recorded: Vec<_> =
        history.finished().map(|(_, end)| Some(end.log_sha256.clone())).collect();
    let has_spares = (1..recorded.len()).contains(&hashes.len());
    has_spares && recorded.windows(hashes.len()).any(|window| window == hashes)
}

fn is_in(file: &Path, folder: &Path) -> bool {
    file.parent() == Some(folder) || Path::new(".").join(file).parent() == Some(folder)
}

fn has_attempts(folder: &Path) -> bool {
    let attempts = entries(&folder.join(ATTEMPTS_FOLDER)).unwrap_or_default();
    attempts.iter().any(|path| name_of(path) == "attempt_0_run_0.log")
}

/// A result that has been compressed since is still the same log.
fn hash_of(path: &Path) -> io::Result<String> {
    require_file(path)?;
    let file = File::open(path)?;
    if is_compressed(path) { sha256(open_text(file)?.0) } else { sha256(file) }
}

fn chosen_in(history: &History, set: &RunSet) -> Vec<Chosen> {
    let benchmark = history.plan.as_ref().and_then(|plan| plan["benchmark"].as_str());
    let facts = benchmark.and_then(|name| set.ruleset.facts(name)).unwrap_or(set.facts());
    let mut selection = Selection::new(history.seeds.len(), facts);
    for (start, end) in history.finished() {
        // Only among spare runs do the logs bear on the choice.
        let path = start.log_in(&set.folder);
        let is_needed = selection.has_spares() && path.is_file();
        let log = is_needed.then(|| LoadedRun::in_folder(path, set.ruleset));
        selection.push(end.verdict.minutes().ok(), log);
    }
    let runs = selection.chosen();
    let mut chosen = Vec::new();
    for (start, end) in history.finished().skip(runs.start).take(runs.len()) {
        chosen.push(Chosen {
            name: result_name(chosen.len()),
            seed: start.seed,
            log_sha256: end.log_sha256.clone(),
            failure: end.verdict.minutes().err().map(str::to_owned),
        });
    }
    chosen
}
