//! The entry points: from paths to verdicts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use trainmark_compliance::ruleset_in_path;
use trainmark_rules::Ruleset;

use crate::load::{
    Found, LoadedRun, NothingToCheck, Origin, Place, RunSet, choose_ruleset, discover,
    is_description, stated_ruleset, unreadable,
};
use crate::{CheckedRun, Judgement, LooseLogs, Options, PackageReport, SetReport, System, audit};

/// Judges logs (`-` is standard input), run folders, packages, and folders that hold any of these.
///
/// A path that cannot be judged at all is returned, and does not stop the others.
pub fn judge(paths: &[PathBuf], options: &Options) -> (Judgement, Vec<NothingToCheck>) {
    let mut judgement = Judgement::default();
    let mut refusals = Vec::new();
    let mut folders = Vec::new();
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let found = discover(path);
            if found.is_empty() {
                refusals.push(NothingToCheck::NoLogs(path.clone()));
            }
            folders.extend(found);
        } else if is_description(path) {
            let from_path = ruleset_in_path(path).map(|inferred| inferred.ruleset);
            judgement.systems.push(System::read(path, options.ruleset.or(from_path)));
        } else {
            files.push(path);
        }
    }

    let mut runs = Vec::new();
    let loaded: Vec<_> = files.par_iter().map(|path| read_log(path, options)).collect();
    for run in loaded {
        match run {
            Ok(run) => runs.push(run),
            Err(refusal) => refusals.push(refusal),
        }
    }
    add_loose_logs(&mut judgement, runs, options);
    for found in folders {
        if let Err(refusal) = add_folder(&mut judgement, found, options) {
            refusals.push(refusal);
        }
    }
    note_shared_logs(judgement.all_sets_mut().collect());
    judgement.has_refusals = !refusals.is_empty();
    (judgement, refusals)
}

/// Judges one log.
pub fn judge_log(path: &Path, options: &Options) -> Result<CheckedRun, NothingToCheck> {
    Ok(CheckedRun::new(read_log(path, options)?, options))
}

/// Judges one folder of runs. If it lies in a package, its system description is taken into account.
pub fn judge_folder(folder: &Path, options: &Options) -> SetReport {
    match stated_ruleset(folder, options) {
        Ok(stated) => judge_folder_under(folder, stated, Origin::Folder, options),
        Err(error) => {
            let latest = Some(Ruleset::latest());
            let mut set = judge_folder_under(folder, latest, Origin::Folder, options);
            set.findings.push(error.finding());
            set
        }
    }
}

/// Judges one organisation's folder.
pub fn judge_package(folder: &Path, options: &Options) -> PackageReport {
    let mut package = PackageReport::judge(folder, options);
    note_shared_logs(package.sets.iter_mut().collect());
    package
}

fn read_log(path: &Path, options: &Options) -> Result<LoadedRun, NothingToCheck> {
    let stated = match path.parent() {
        Some(folder) if path != Path::new("-") => stated_ruleset(folder, options)?,
        _ => options.ruleset,
    };
    LoadedRun::read(path, stated)
        .map_err(|source| NothingToCheck::Unreadable { path: path.to_owned(), source })
}

fn add_loose_logs(judgement: &mut Judgement, runs: Vec<LoadedRun>, options: &Options) {
    if options.loose_logs == LooseLogs::EachAlone {
        judgement.logs.extend(runs.into_iter().map(|run| CheckedRun::new(run, options)));
        return;
    }
    let mut by_task = BTreeMap::<_, Vec<_>>::new();
    for run in runs {
        // Two definitions of one name may be different tasks.
        let task = match run.report.ruleset.definition() {
            Some(definition) => Some(definition.to_string()),
            None => run.benchmark().map(str::to_owned),
        };
        by_task.entry(task).or_default().push(run);
    }
    for runs in by_task.into_values() {
        let parent = runs[0].path.parent().filter(|parent| parent.is_dir());
        let folder = parent.unwrap_or(Path::new(".")).to_owned();
        let place = Place::outside_package(Origin::Loose);
        let set = RunSet::of_runs(&folder, runs[0].report.ruleset, place, runs);
        judgement.sets.push(SetReport::judge(set, options));
    }
}

fn add_folder(
    judgement: &mut Judgement,
    found: Found,
    options: &Options,
) -> Result<(), NothingToCheck> {
    match found {
        Found::Package(folder) => judgement.packages.push(PackageReport::judge(&folder, options)),
        Found::Set(folder) => {
            let stated = stated_ruleset(&folder, options)?;
            judgement.sets.push(judge_folder_under(&folder, stated, Origin::Folder, options));
        }
        Found::NestedSet(folder) => {
            let stated = stated_ruleset(&folder, options)?;
            judgement.sets.push(judge_folder_under(&folder, stated, Origin::Nested, options));
        }
        Found::Unreadable(folder, error) => judgement.findings.push(unreadable(&folder, &error)),
    }
    Ok(())
}

/// Judges a folder under the stated ruleset, or else under the one that its logs point to.
fn judge_folder_under(
    folder: &Path,
    stated: Option<&'static Ruleset>,
    origin: Origin,
    options: &Options,
) -> SetReport {
    let choice = choose_ruleset(stated, folder, &[folder]);
    let place = match origin {
        Origin::Folder => Place::of_folder(folder, choice.ruleset),
        other => Place::outside_package(other),
    };
    let mut set = SetReport::judge(RunSet::read(folder, choice.ruleset, place), options);
    set.findings.extend(choice.note);
    set
}

fn note_shared_logs(sets: Vec<&mut SetReport>) {
    let findings = audit::find_shared_logs(&sets.iter().map(|set| &**set).collect::<Vec<_>>());
    for (set, finding) in sets.into_iter().zip(findings) {
        set.findings.extend(finding);
        set.findings.sort_by_key(|finding| finding.level);
    }
}
