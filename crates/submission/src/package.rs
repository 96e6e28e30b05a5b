//! From run folders to an organisation's checked tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use trainmark_results::{
    Options, PackageReport, SetReport, check_repository, judge, judge_package,
};
use trainmark_rules::{Code, Division, Level, Ruleset};
use trainmark_trials::Record;

use crate::tree::Tree;
use crate::{Description, Error, implementation};

const CHECKER_OPTIONS: &str = "package_checker_params";
const MAX_NAME_BYTES: usize = 100;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// Run folders, or folders that hold them.
    pub runs: Vec<PathBuf>,
    pub organisation: String,
    pub system: String,
    pub out: PathBuf,
    /// This machine is described where it is `None`.
    pub description: Option<Description>,
    /// The description's where it is `None`, and failing that the logs'.
    pub division: Option<Division>,
    pub ruleset: Option<&'static Ruleset>,
    pub implementation: Option<String>,
    /// The trainer's source code.
    pub source: Option<PathBuf>,
}

impl Request {
    /// Refuses names that cannot be those of folders in the results repository.
    pub fn check_names(&self) -> Result<(), Error> {
        let is_unfit = |name: &&String| {
            !(1..=MAX_NAME_BYTES).contains(&name.len())
                || name.starts_with(['.', '-'])
                || !name.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c))
        };
        match [&self.organisation, &self.system]
            .into_iter()
            .chain(&self.implementation)
            .find(is_unfit)
        {
            Some(name) => Err(Error::new(
                format!("{name:?} cannot name a folder of a submission"),
                "start with a letter or digit, and use up to 100 of those and - _ . +",
            )),
            None => Ok(()),
        }
    }
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Packaged {
    /// Of the folder as it now is.
    pub report: PackageReport,
    /// What the submitter still has to supply.
    pub remaining: Vec<String>,
}

/// Writes nothing unless the new files pass every check. Logs are copied byte for byte.
pub fn package(request: &Request) -> Result<Packaged, Error> {
    request.check_names()?;
    let mut options = Options::default();
    options.ruleset = request.ruleset;
    let sets = valid_sets(&request.runs, &options)?;
    options.ruleset = sets.iter().map(|set| set.ruleset).max_by_key(|ruleset| &ruleset.published);

    let (mut tree, mut remaining) =
        (Tree::new(&request.out, &request.organisation)?, BTreeSet::new());
    let description = describe(request, &sets, options.ruleset)?;
    tree.write(
        &Path::new("systems").join(format!("{}.json", request.system)),
        &description.to_json(),
    )?;
    for set in &sets {
        let scaling = if set.ruleset.is_hpc() { "strong" } else { "" };
        let folder = Path::new("results").join(&request.system).join(scaling).join(&set.benchmark);
        let extras = ["scaling.json", CHECKER_OPTIONS].map(|name| set.path.join(name));
        for file in
            set.runs.iter().map(|run| &run.path).chain(extras.iter().filter(|path| path.is_file()))
        {
            tree.copy(file, &folder.join(file.file_name().unwrap_or_default()))?;
        }
        if set.path.join("power").is_dir() {
            tree.copy_folder(&set.path.join("power"), &folder.join("power"))?;
        }
        let record = Record::read(&set.path)?;
        for run in set.runs.iter().filter(|run| run.minutes.is_ok()) {
            record.as_ref().map(|record| record.vouch_for(&run.path)).transpose()?;
        }
        remaining.extend(implementation::write(
            &mut tree,
            set,
            record.map(|record| record.plan),
            request,
        )?);
    }

    let mut of_systems = sets
        .iter()
        .filter(|set| set.system.is_some())
        .map(|set| set.path.with_file_name(CHECKER_OPTIONS));
    if let Some(file) = of_systems.find(|file| file.is_file()) {
        tree.copy(&file, &Path::new("results").join(&request.system).join(CHECKER_OPTIONS))?;
    }

    let staged = judge_package(&tree.staged(), &options);
    let unfit_files = check_repository(&tree.staged());
    let findings = staged.findings.iter().chain(staged.sets.iter().flat_map(|set| &set.findings));
    if let Some(error) = findings.chain(&unfit_files).find(|finding| finding.level == Level::Error)
    {
        let set = staged.sets.iter().find(|set| set.findings.contains(error));
        let file = error
            .path
            .as_ref()
            .or(set.map(|set| &set.path))
            .and_then(|path| path.strip_prefix(tree.staged()).ok());
        let place = file.map_or(String::new(), |file| format!("{}: ", file.display()));
        return Err(Error::new(
            format!("the package would fail: {place}{}", error.message),
            error.code.remedy(),
        ));
    }
    Ok(Packaged {
        report: judge_package(&tree.commit()?, &options),
        remaining: remaining.into_iter().collect(),
    })
}

fn valid_sets(folders: &[PathBuf], options: &Options) -> Result<Vec<SetReport>, Error> {
    let remedy = "name folders of result_<i>.txt, as `trainmark trials` leaves them";
    let (judgement, refusals) = judge(folders, options);
    let unreadable = judgement.findings.iter().map(|finding| finding.message.clone());
    let files = folders
        .iter()
        .filter(|path| !path.is_dir())
        .map(|path| format!("{} is no folder", path.display()));
    if let Some(cause) =
        refusals.iter().map(ToString::to_string).chain(unreadable).chain(files).next()
    {
        return Err(Error::new(cause, remedy));
    }
    let sets: Vec<_> = judgement.all_sets().cloned().collect();
    for (index, set) in sets.iter().enumerate() {
        let path = set.path.display();
        if set.ruleset.definition().is_some() {
            return Err(Error::new(
                format!("{path} holds runs of a custom benchmark, which MLPerf does not have"),
                "share them with `trainmark summarize --html`",
            ));
        }
        // Whether another fault counts depends on the package's division and bypasses.
        if !set.ruleset.lists(&set.benchmark) || set.score.minutes.is_none() {
            let error = set.findings.iter().find(|finding| finding.level == Level::Error);
            let cause = error.map_or(String::new(), |error| format!(": {}", error.message));
            return Err(Error::new(
                format!("{path} has no score{cause}"),
                format!("see `trainmark check {path}`"),
            ));
        }
        if let Some(other) = sets[..index].iter().find(|other| other.benchmark == set.benchmark) {
            let cause =
                format!("{} and {path} both hold {} runs", other.path.display(), set.benchmark);
            return Err(Error::new(cause, "a system has one set for each benchmark"));
        }
    }
    if sets.is_empty() { Err(Error::new("there are no runs", remedy)) } else { Ok(sets) }
}

/// Why the set may not be entered as closed.
fn bar_to_closed(set: &SetReport) -> Option<String> {
    let mut findings = set.runs.iter().flat_map(|run| &run.findings);
    match &set.non_mlperf_preset {
        Some(preset) => Some(format!("the {preset} preset is not an MLPerf benchmark")),
        None if set.division != Some(Division::Closed) => {
            Some("its logs are of the open division".to_owned())
        }
        None => findings
            .find(|finding| finding.code == Code::Irregular)
            .map(|finding| finding.message.clone()),
    }
}

fn describe(
    request: &Request,
    sets: &[SetReport],
    ruleset: Option<&Ruleset>,
) -> Result<Description, Error> {
    let mut description =
        request.description.clone().unwrap_or_else(|| Description::detect(&sets[0].path));
    let described = description.get("division").map(|name| {
        Division::named(&name.trim().to_lowercase()).ok_or_else(|| {
            Error::new(
                format!("the system description has the division {name:?}"),
                "write `closed` or `open`",
            )
        })
    });
    let logged = sets.iter().filter_map(|set| set.division).min();
    let division = request.division.or(described.transpose()?).or(logged).unwrap_or(Division::Open);
    let barred = sets.iter().find_map(|set| Some((set, bar_to_closed(set)?)));
    if let Some((set, reason)) = barred.filter(|_| division == Division::Closed) {
        let cause =
            format!("{} cannot be entered in the closed division: {reason}", set.path.display());
        return Err(Error::new(cause, "give --division open"));
    }
    description.set("division", division.name());

    let framework =
        implementation::own_version(&sets[0]).map(|version| format!("trainmark {version}"));
    for (field, value) in [
        ("submitter", Some(&request.organisation)),
        ("system_name", Some(&request.system)),
        ("framework", framework.as_ref()),
    ] {
        if let (None, Some(value)) = (description.get(field), value) {
            description.set(field, value);
        }
    }
    // The official result table shows the notes, and nothing else there would tell a mini score from a real one.
    let mut notes = Vec::new();
    if sets.iter().any(|set| set.non_mlperf_preset.is_some()) {
        notes.push("trainmark mini presets: not an MLPerf result".to_owned());
    }
    for set in sets {
        notes.extend(set.caveat().map(|caveat| format!("{}: {caveat}", set.benchmark)));
    }
    if !notes.is_empty() {
        notes.extend(description.get("sw_notes").map(str::to_owned));
        description.set("sw_notes", &notes.join(". "));
    }
    let wording = ruleset.iter().flat_map(|ruleset| &ruleset.availabilities).find(|wording| {
        description
            .logged_status()
            .is_some_and(|status| wording.to_lowercase().replace('-', "").contains(status))
    });
    wording.into_iter().for_each(|wording| description.set("status", wording));
    Ok(description)
}
