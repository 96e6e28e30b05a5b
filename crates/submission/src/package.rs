//! From run folders to an organisation's checked tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use trainmark_results::{
    Options, PackageReport, SetReport, check_repository, judge, judge_package,
};
use trainmark_rules::{Division, Facts, Level, Ruleset};
use trainmark_trials::{Plan, Record};

use crate::tree::Tree;
use crate::{Description, Error, entry, implementation};

const CHECKER_OPTIONS: &str = "package_checker_params";
const MAX_NAME_BYTES: usize = 100;

/// What to package, and where.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// Run folders, or folders that hold them.
    pub runs: Vec<PathBuf>,
    /// The submitter, and the name of the package's folder.
    pub organisation: String,
    /// The system's name in file names.
    pub system: String,
    /// The folder that gets the organisation's.
    pub out: PathBuf,
    /// This machine is described where it is `None`.
    pub description: Option<Description>,
    /// The description's where it is `None`, and failing that the logs'.
    pub division: Option<Division>,
    /// Inferred from the logs where it is `None`.
    pub ruleset: Option<&'static Ruleset>,
    /// The name of the folder for the code.
    pub implementation: Option<String>,
    /// The trainer's source code.
    pub source: Option<PathBuf>,
}

impl Request {
    /// Refuses names that cannot be those of folders in the results repository.
    pub fn check_names(&self) -> Result<(), Error> {
        for name in [&self.organisation, &self.system].into_iter().chain(&self.implementation) {
            let is_fit = (1..=MAX_NAME_BYTES).contains(&name.len())
                && !name.starts_with(['.', '-'])
                && name.chars().all(|letter| letter.is_alphanumeric() || "-_.+".contains(letter));
            if !is_fit {
                return Err(Error::new(
                    format!("{name:?} cannot name a folder of a submission"),
                    "start with a letter or digit, and use up to 100 of those and - _ . +",
                ));
            }
        }
        Ok(())
    }

    /// Refuses, before a campaign's runs are made, what [`package`] would refuse after them.
    ///
    /// `division` is that of the runs, if it is known.
    pub fn check_plan(&self, plan: &Plan, division: Option<Division>) -> Result<(), Error> {
        let benchmark = &plan.benchmark;
        if plan.definition.is_some() {
            let cause =
                format!("{benchmark} is not an MLPerf benchmark, so it cannot be submitted");
            return Err(Error::new(cause, "leave out --package"));
        }
        let needed = Facts::of(benchmark).map_or(0, |facts| facts.runs);
        if plan.runs < needed {
            let cause = format!("a package needs {needed} runs of {benchmark}");
            return Err(Error::new(cause, "leave out --runs"));
        }
        if let Some(description) = &self.description
            && entry::described_division(description)? == Some(Division::Closed)
            && division == Some(Division::Open)
        {
            let cause =
                "these runs will be of the open division, but the system description says closed";
            return Err(Error::new(cause, "write `open` there"));
        }
        Ok(())
    }
}

/// A package that has been written.
#[derive(Debug)]
#[non_exhaustive]
pub struct Packaged {
    /// The verdicts on the folder as it now is.
    pub report: PackageReport,
    /// What the submitter still has to supply.
    pub remaining: Vec<String>,
}

/// Lays runs out as a submission, with their logs copied byte for byte.
///
/// It writes nothing unless the new files pass every check.
pub fn package(request: &Request) -> Result<Packaged, Error> {
    request.check_names()?;
    let mut options = Options::default();
    options.ruleset = request.ruleset;
    let sets = scored_sets(&request.runs, &options)?;
    options.ruleset = sets.iter().map(|set| set.ruleset).max_by_key(|ruleset| &ruleset.published);

    let mut tree = Tree::new(&request.out, &request.organisation)?;
    let description = entry::describe(request, &sets, options.ruleset)?;
    let description_path = Path::new("systems").join(format!("{}.json", request.system));
    tree.write(&description_path, &description.to_json())?;

    let system_folder = Path::new("results").join(&request.system);
    let mut remaining = BTreeSet::new();
    for set in &sets {
        copy_results(&mut tree, set, &system_folder)?;
        let plan = Record::read(&set.path)?.map(|record| record.plan);
        remaining.extend(implementation::write(&mut tree, set, plan.as_ref(), request)?);
    }
    if let Some(file) = sets.iter().find_map(options_of_system) {
        tree.copy(&file, &system_folder.join(CHECKER_OPTIONS))?;
    }

    check_staged(&tree.staged(), &options)?;
    let root = tree.commit()?;
    Ok(Packaged {
        report: judge_package(&root, &options),
        remaining: remaining.into_iter().collect(),
    })
}

fn copy_results(tree: &mut Tree, set: &SetReport, system_folder: &Path) -> Result<(), Error> {
    let scaling = match set.score.weak_scaling {
        Some(_) => "weak",
        None if set.ruleset.is_hpc() => "strong",
        None => "",
    };
    let folder = system_folder.join(scaling).join(&set.benchmark);
    for run in &set.runs {
        tree.copy(&run.path, &folder.join(run.path.file_name().unwrap_or_default()))?;
    }
    for name in ["scaling.json", CHECKER_OPTIONS] {
        if set.path.join(name).is_file() {
            tree.copy(&set.path.join(name), &folder.join(name))?;
        }
    }
    if set.path.join("power").is_dir() {
        tree.copy_folder(&set.path.join("power"), &folder.join("power"))?;
    }
    Ok(())
}

/// The checker's options for a whole system, if the set comes from a package that has them.
fn options_of_system(set: &SetReport) -> Option<PathBuf> {
    let file = set.path.with_file_name(CHECKER_OPTIONS);
    (set.system.is_some() && file.is_file()).then_some(file)
}

/// Fails with the first error in the staged package.
fn check_staged(staged: &Path, options: &Options) -> Result<(), Error> {
    let report = judge_package(staged, options);
    let unfit_files = check_repository(staged);
    let mut subjects = vec![(staged, &report.findings)];
    subjects.extend(report.sets.iter().map(|set| (set.path.as_path(), &set.findings)));
    subjects.push((staged, &unfit_files));
    for (subject, findings) in subjects {
        if let Some(error) = findings.iter().find(|finding| finding.level == Level::Error) {
            let place = match error.path.as_deref().unwrap_or(subject).strip_prefix(staged) {
                Ok(file) if file != Path::new("") => format!("{}: ", file.display()),
                _ => String::new(),
            };
            let cause = format!("the package would fail: {place}{}", error.message);
            return Err(Error::new(cause, error.code.remedy()));
        }
    }
    Ok(())
}

/// The sets in the folders: at least one, and at most one for each benchmark. Runs that lie inside
/// another run folder are part of no submission.
fn scored_sets(folders: &[PathBuf], options: &Options) -> Result<Vec<SetReport>, Error> {
    let unusable = |cause: String| {
        Error::new(cause, "name folders of result_<i>.txt, as `trainmark trials` leaves them")
    };
    let (judgement, refusals) = judge(folders, options);
    if let Some(refusal) = refusals.first() {
        return Err(unusable(refusal.to_string()));
    }
    if let Some(finding) = judgement.findings.first() {
        return Err(unusable(finding.message.clone()));
    }
    if let Some(file) = folders.iter().find(|path| !path.is_dir()) {
        return Err(unusable(format!("{} is no folder", file.display())));
    }
    let mut sets: Vec<SetReport> = Vec::new();
    for set in judgement.all_sets().filter(|set| !set.is_nested) {
        check_scored(set)?;
        if let Some(other) = sets.iter().find(|other| other.benchmark == set.benchmark) {
            let cause = format!(
                "{} and {} both hold {} runs",
                other.path.display(),
                set.path.display(),
                set.benchmark
            );
            return Err(Error::new(cause, "a system has one set for each benchmark"));
        }
        sets.push(set.clone());
    }
    if sets.is_empty() { Err(unusable("there are no runs".to_owned())) } else { Ok(sets) }
}

/// Whether another fault counts depends on the package's division and bypasses, so that is left
/// to the check of the staged files.
fn check_scored(set: &SetReport) -> Result<(), Error> {
    let path = set.path.display();
    if set.ruleset.definition().is_some() {
        return Err(Error::new(
            format!("{path} holds runs of a custom benchmark, which MLPerf does not have"),
            "share them with `trainmark summarize --html`",
        ));
    }
    if set.ruleset.lists(&set.benchmark) && set.score.minutes.is_some() {
        return Ok(());
    }
    let cause = match set.first_error() {
        Some(error) => format!("{path} has no score: {}", error.message),
        None => format!("{path} has no score"),
    };
    Err(Error::new(cause, format!("see `trainmark check {path}`")))
}
