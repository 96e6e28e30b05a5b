//! The entry points: from paths to verdicts.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use trainmark_compliance::{
    Finding, Inference, LogReport, check_log, has_errors, infer_ruleset, ruleset_in_path,
};
use trainmark_mllog::{Log, Value};
use trainmark_rcp::{Point, Pruning};
use trainmark_rules::{Code, Definition, Ruleset};

use crate::definition::stated_ruleset;
use crate::discover::{Found, NothingToCheck, discover, run_files};
use crate::files::open_log;
use crate::set::{Place, check_set, judge_runs};
use crate::{CheckedRun, PackageReport, SetReport, System, package};

/// Where a BERT run's work is read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BertWork {
    /// From `train_samples` if `epoch_num` is always 1.
    #[default]
    Detect,
    EpochNum,
    TrainSamples,
}

/// What becomes of logs that are named one by one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LooseLogs {
    #[default]
    EachAlone,
    /// Those of one benchmark form a set.
    Together,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Where it is `None`, that of a definition in the run folder applies, or else it is inferred.
    pub ruleset: Option<&'static Ruleset>,
    pub loose_logs: LooseLogs,
    pub warnings_fail: bool,
    pub bypass_rcp: bool,
    pub bypass_seeds: bool,
    pub bert_work: BertWork,
    pub pruning: Pruning,
    /// Stands in for the published points.
    pub custom_rcps: Option<Vec<Point>>,
    /// Makes the RCP test in the open division too.
    pub always_rcp: bool,
}

/// Everything that was found under some paths.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Judgement {
    /// Logs that were named one by one.
    pub logs: Vec<CheckedRun>,
    /// Run folders outside any package.
    pub sets: Vec<SetReport>,
    pub packages: Vec<PackageReport>,
    /// System descriptions that were named one by one.
    pub systems: Vec<System>,
    /// Folders that could not be looked into.
    pub findings: Vec<Finding>,
}

impl Judgement {
    pub fn all_sets(&self) -> impl Iterator<Item = &SetReport> {
        self.sets.iter().chain(self.packages.iter().flat_map(|package| &package.sets))
    }

    pub fn all_logs(&self) -> impl Iterator<Item = &CheckedRun> {
        self.logs.iter().chain(self.all_sets().flat_map(|set| &set.runs))
    }

    pub fn all_systems(&self) -> impl Iterator<Item = &System> {
        self.systems.iter().chain(
            self.packages.iter().flat_map(|package| &package.systems).map(|system| &**system),
        )
    }

    pub fn passes(&self) -> bool {
        self.logs.iter().all(CheckedRun::passes)
            && self.sets.iter().all(SetReport::passes)
            && self.packages.iter().all(PackageReport::passes)
            && self.systems.iter().all(|system| !has_errors(&system.findings))
            && self.findings.is_empty()
    }
}

/// Judges logs (`-` is standard input), run folders, packages, and folders that hold any of these.
/// A path that cannot be judged at all is returned, and does not stop the others.
pub fn judge(paths: &[PathBuf], options: &Options) -> (Judgement, Vec<NothingToCheck>) {
    let (mut judgement, mut refusals, mut found, mut files) =
        (Judgement::default(), Vec::new(), Vec::new(), Vec::new());
    for path in paths {
        if path.is_dir() {
            match discover(path) {
                below if below.is_empty() => refusals.push(NothingToCheck::NoLogs(path.clone())),
                below => found.extend(below),
            }
        } else if path.extension().is_some_and(|end| end == "json")
            && path.is_file()
            && !is_log(path)
        {
            let ruleset =
                options.ruleset.or(ruleset_in_path(path).map(|inferred| inferred.ruleset));
            judgement.systems.push(System::read(path, ruleset));
        } else {
            files.push(path);
        }
    }
    let mut by_benchmark = BTreeMap::<_, Vec<_>>::new();
    for (path, report) in
        files.par_iter().map(|&path| (path, read_log(path, options))).collect::<Vec<_>>()
    {
        match report {
            Ok(report) if options.loose_logs == LooseLogs::Together => {
                // The logs of a user's own benchmark need not name it.
                let benchmark = match report.ruleset.definition() {
                    Some(definition) => Some(definition.to_string()),
                    None => report.run.benchmark().map(str::to_owned),
                };
                by_benchmark.entry(benchmark).or_default().push((path.clone(), report));
            }
            Ok(report) => judgement.logs.push(CheckedRun::new(path.clone(), report, options)),
            Err(refusal) => refusals.push(refusal),
        }
    }
    for runs in by_benchmark.into_values() {
        let folder = runs[0]
            .0
            .parent()
            .filter(|parent| parent.is_dir())
            .unwrap_or(Path::new("."))
            .to_owned();
        judgement.sets.push(judge_runs(&folder, runs[0].1.ruleset, runs, &Place::Loose, options));
    }
    for found in found {
        match found {
            Found::Package(path) => judgement.packages.push(judge_package(&path, options)),
            Found::Set(path) => match stated_ruleset(&path, options) {
                Ok(stated) => judgement.sets.push(judge_folder_under(&path, stated, options)),
                Err(error) => refusals.push(error.into()),
            },
            Found::Unreadable(path, error) => judgement.findings.push(unreadable(&path, &error)),
        }
    }
    (judgement, refusals)
}

fn is_log(path: &Path) -> bool {
    crate::read_small_text(path).map_or(true, |(text, _)| text.contains(":::MLL"))
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Finding {
    Finding::new(Code::Unreadable, format!("cannot read {}: {error}", path.display())).path(path)
}

pub fn judge_log(path: &Path, options: &Options) -> Result<CheckedRun, NothingToCheck> {
    Ok(CheckedRun::new(path.to_owned(), read_log(path, options)?, options))
}

fn read_log(path: &Path, options: &Options) -> Result<LogReport, NothingToCheck> {
    let is_stdin = path == Path::new("-");
    let stated = match path.parent() {
        Some(folder) if !is_stdin => stated_ruleset(folder, options)?,
        _ => options.ruleset,
    };
    let read = || {
        let mut log =
            if is_stdin { Log::from_stream(io::stdin().lock())? } else { Log::open(path)? };
        if let Some(ruleset) = stated {
            return check_log(&mut log, ruleset);
        }
        let inferred =
            infer_ruleset(&mut log, ruleset_in_path(path).filter(|_| !is_stdin).as_ref())?;
        let mut report = check_log(&mut log, inferred.ruleset)?;
        let logged_ruleset = report.run.setting("trainmark_ruleset").and_then(Value::as_str);
        if logged_ruleset == Some(Definition::RULESET_NAME) {
            let cause = "it is of a benchmark of your own, so give its definition with --define";
            return Err(io::Error::other(cause));
        }
        report.findings.push(inferred.note());
        Ok(report)
    };
    read().map_err(|source| NothingToCheck::Unreadable { path: path.to_owned(), source })
}

/// Judges one folder of runs. If it lies in a package, its system description is taken into account.
pub fn judge_folder(folder: &Path, options: &Options) -> SetReport {
    match stated_ruleset(folder, options) {
        Ok(stated) => judge_folder_under(folder, stated, options),
        Err(error) => {
            let mut set = judge_folder_under(folder, Some(Ruleset::latest()), options);
            set.findings.push(error.finding());
            set
        }
    }
}

/// Judges a folder under the stated ruleset, or else under the one that its logs point to.
fn judge_folder_under(
    folder: &Path,
    stated: Option<&'static Ruleset>,
    options: &Options,
) -> SetReport {
    let (ruleset, note) = match stated {
        Some(ruleset) => (ruleset, None),
        None => choose_ruleset(folder, &[folder.to_owned()], options),
    };
    let mut set = check_set(folder, ruleset, &package::place_of(folder, ruleset), options);
    set.findings.extend(note);
    set
}

pub fn judge_package(folder: &Path, options: &Options) -> PackageReport {
    let (ruleset, note) = choose_ruleset(folder, &package::run_folders(folder), options);
    let mut report = package::check(folder, ruleset, options);
    report.findings.extend(note);
    report
}

/// One log of each folder has a vote. Submitters carry results over, so a tie goes to the later round.
fn choose_ruleset(
    root: &Path,
    folders: &[PathBuf],
    options: &Options,
) -> (&'static Ruleset, Option<Finding>) {
    if let Some(ruleset) = options.ruleset {
        return (ruleset, None);
    }
    let from_path = ruleset_in_path(root);
    let infer = |path: &PathBuf| infer_ruleset(&mut open_log(path).ok()?, from_path.as_ref()).ok();
    let vote = |folder: &PathBuf| {
        let files = run_files(folder).ok()?;
        let mut opinions = files.iter().filter_map(infer);
        let first = opinions.next()?;
        Some(if first.is_guess() {
            opinions.find(|opinion| !opinion.is_guess()).unwrap_or(first)
        } else {
            first
        })
    };
    let votes: Vec<Inference> = folders.par_iter().filter_map(vote).collect();
    let support = |vote: &&Inference| {
        let benchmarks =
            folders.iter().filter(|folder| vote.ruleset.lists(&crate::files::name_of(folder)));
        (
            benchmarks.count(),
            votes.iter().filter(|other| other.ruleset == vote.ruleset).count(),
            &vote.ruleset.published,
        )
    };
    match votes.iter().max_by_key(support).or(from_path.as_ref()) {
        Some(inferred) => (inferred.ruleset, Some(inferred.note())),
        None => (Ruleset::latest(), None),
    }
}
