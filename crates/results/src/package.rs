//! One organisation's submission.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use trainmark_compliance::{Finding, Official, has_errors};
use trainmark_rules::{Code, Ruleset, nearest};

use crate::files::{entries, name_of, subfolders};
use crate::judge::unreadable;
use crate::set::{Place, check_set};
use crate::{Options, SetReport, System};

const SCALINGS: [&str; 2] = ["strong", "weak"];

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PackageReport {
    pub path: PathBuf,
    pub ruleset: &'static Ruleset,
    pub passes_officially: bool,
    /// About the layout and the system descriptions. Each set has its own.
    pub findings: Vec<Finding>,
    pub systems: Vec<Arc<System>>,
    pub sets: Vec<SetReport>,
}

impl PackageReport {
    pub fn passes(&self) -> bool {
        self.passes_officially
            && !has_errors(&self.findings)
            && self.sets.iter().all(SetReport::passes)
    }
}

fn benchmark_folders(system_folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for folder in subfolders(system_folder)? {
        if SCALINGS.contains(&&*name_of(&folder)) {
            folders.extend(subfolders(&folder)?);
        } else {
            folders.push(folder);
        }
    }
    Ok(folders)
}

pub(crate) fn run_folders(package: &Path) -> Vec<PathBuf> {
    let systems = subfolders(&package.join("results")).unwrap_or_default();
    systems.iter().flat_map(|system| benchmark_folders(system).unwrap_or_default()).collect()
}

fn description_path(package: &Path, system_folder: &Path) -> PathBuf {
    package.join("systems").join(format!("{}.json", name_of(system_folder)))
}

/// Where a run folder that was named by itself lies.
pub(crate) fn place_of(folder: &Path, ruleset: &Ruleset) -> Place {
    let in_package = || {
        let folder = folder.canonicalize().ok()?;
        let parent = folder.parent()?;
        let system_folder =
            if SCALINGS.contains(&&*name_of(parent)) { parent.parent()? } else { parent };
        let results = system_folder.parent().filter(|results| name_of(results) == "results")?;
        let description = Some(description_path(results.parent()?, system_folder))
            .filter(|path| path.is_file())?;
        Some(Place::Package {
            system: Some(Arc::new(System::read(&description, Some(ruleset)))),
            system_folder: system_folder.to_owned(),
            weak_scaling: name_of(parent) == "weak",
        })
    };
    in_package().unwrap_or(Place::Folder)
}

pub(crate) fn check(package: &Path, ruleset: &'static Ruleset, options: &Options) -> PackageReport {
    let mut report = PackageReport {
        path: package.to_owned(),
        ruleset,
        passes_officially: true,
        findings: vec![],
        systems: vec![],
        sets: vec![],
    };
    let is_description =
        |path: &PathBuf| name_of(path).ends_with(".json") && !name_of(path).starts_with('.');
    let described =
        entries(&package.join("systems")).unwrap_or_default().into_iter().filter(is_description);
    let systems: BTreeMap<_, _> = described
        .map(|path| (path.clone(), Arc::new(System::read(&path, Some(ruleset)))))
        .collect();
    for system in systems.values() {
        report.systems.push(Arc::clone(system));
        let is_binding = ruleset.checks_submission;
        report.passes_officially &= system.official == Official::Pass || !is_binding;
        report
            .findings
            .extend(system.findings.iter().map(|finding| finding.clone().warning_if(!is_binding)));
    }

    let mut folders = Vec::new();
    for system_folder in report.listing(&package.join("results"), subfolders) {
        let description = description_path(package, &system_folder);
        let system = systems.get(&description);
        let benchmarks = report.listing(&system_folder, benchmark_folders);
        let is_usable = system
            .is_some_and(|system| system.loads_officially && system.field("division").is_some());
        if !benchmarks.is_empty() && !is_usable && (system.is_none() || !ruleset.checks_submission)
        {
            let message = format!(
                "there is no usable description for the results of {}",
                name_of(&system_folder)
            );
            report.refuse(Finding::new(Code::SystemInvalid, message).path(&description));
        }
        for folder in benchmarks {
            let scaling = folder.parent().filter(|&parent| parent != system_folder).map(name_of);
            let is_read = report.check_layout(&folder, scaling.is_some());
            let (system, system_folder) = (system.cloned(), system_folder.clone());
            let weak_scaling = scaling.as_deref() == Some("weak");
            folders.push((folder, Place::Package { system, system_folder, weak_scaling }, is_read));
        }
    }
    let sets: Vec<_> = folders
        .par_iter()
        .map(|(folder, place, _)| check_set(folder, ruleset, place, options))
        .collect();
    for (set, (folder, _, is_read)) in sets.into_iter().zip(&folders) {
        report.passes_officially &= set.passes_officially || !is_read;
        if !is_read {
            report.findings.push(skipped(folder, ruleset).warning_if(set.runs.is_empty()));
        }
        report.sets.extend((*is_read || !set.runs.is_empty()).then_some(set));
    }
    if report.sets.is_empty() {
        report.findings.push(Finding::new(Code::PackageLayout, "the package holds no results"));
    }
    report.findings.sort_by_key(|finding| finding.level);
    report
}

fn skipped(folder: &Path, ruleset: &Ruleset) -> Finding {
    let name = name_of(folder);
    let similar = nearest(&name, ruleset.benchmarks.iter().map(String::as_str))
        .filter(|&similar| similar != name);
    let hint = similar.map_or(String::new(), |similar| format!("; did you mean `{similar}`?"));
    let message =
        format!("under ruleset {ruleset} the official tools skip the folder `{name}` here{hint}");
    Finding::new(Code::PackageLayout, message).path(folder)
}

impl PackageReport {
    fn refuse(&mut self, finding: Finding) {
        self.passes_officially = false;
        self.findings.push(finding);
    }

    fn listing(
        &mut self,
        folder: &Path,
        list: fn(&Path) -> io::Result<Vec<PathBuf>>,
    ) -> Vec<PathBuf> {
        list(folder).inspect_err(|error| self.refuse(unreadable(folder, error))).unwrap_or_default()
    }

    /// Whether the official package checker looks at the runs in this folder.
    fn check_layout(&mut self, folder: &Path, under_scaling: bool) -> bool {
        if self.ruleset.is_hpc()
            && !under_scaling
            && subfolders(folder).is_ok_and(|below| !below.is_empty())
        {
            self.refuse(
                Finding::new(Code::PackageLayout, "expected `strong` or `weak` here").path(folder),
            );
        }
        under_scaling == self.ruleset.is_hpc() && self.ruleset.lists(&name_of(folder))
    }
}
