//! The verdicts on one organisation's submission.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use trainmark_compliance::{Finding, has_errors};
use trainmark_rules::{Code, Ruleset};

use crate::load::{Layout, Origin, Place, RunFolder, RunSet, choose_ruleset};
use crate::official::package::{judge_layout, skipped};
use crate::{Options, SetReport, System};

/// An organisation's folder, with its verdicts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PackageReport {
    /// The folder.
    pub path: PathBuf,
    /// The rules that all of it was judged by.
    pub ruleset: &'static Ruleset,
    /// Whether the official package checker passes it.
    pub passes_officially: bool,
    /// About the layout and the system descriptions. Each set has its own.
    pub findings: Vec<Finding>,
    /// Its system descriptions.
    pub systems: Vec<Arc<System>>,
    /// Its sets of runs.
    pub sets: Vec<SetReport>,
}

impl PackageReport {
    /// Whether it passes both the official package checker and the audit.
    pub fn passes(&self) -> bool {
        self.passes_officially
            && !has_errors(&self.findings)
            && self.sets.iter().all(SetReport::passes)
    }

    /// Judges each set by itself. What they have in common is for the caller to find.
    pub(crate) fn judge(package: &Path, options: &Options) -> Self {
        let layout = Layout::read(package);
        let folders: Vec<_> = layout.run_folders.iter().map(|it| it.path.as_path()).collect();
        let choice = choose_ruleset(options.ruleset, package, &folders);
        let ruleset = choice.ruleset;
        let systems = Layout::read_systems(package, ruleset);
        let verdict = judge_layout(&layout, &systems, ruleset);
        let mut report = Self {
            path: package.to_owned(),
            ruleset,
            passes_officially: verdict.passes,
            findings: verdict.findings,
            systems: systems.values().cloned().collect(),
            sets: Vec::new(),
        };

        let judge =
            |folder: &Path, place| SetReport::judge(RunSet::read(folder, ruleset, place), options);
        let judge_run_folder = |folder: &RunFolder| {
            judge(&folder.path, folder.place(systems.get(&folder.description).cloned()))
        };
        let sets: Vec<_> = layout.run_folders.par_iter().map(judge_run_folder).collect();
        for (folder, set) in layout.run_folders.iter().zip(sets) {
            report.add(folder, set);
            for nested in &folder.nested {
                report.sets.push(judge(nested, Place::outside_package(Origin::Nested)));
            }
        }
        if report.sets.iter().all(|set| set.is_nested) {
            report.findings.push(Finding::new(Code::PackageLayout, "the package holds no results"));
        }
        report.findings.sort_by_key(|finding| finding.level);
        report.findings.extend(choice.note);
        report
    }

    fn add(&mut self, folder: &RunFolder, set: SetReport) {
        let Some(finding) = skipped(folder, self.ruleset) else {
            self.passes_officially &= set.passes_officially;
            self.sets.push(set);
            return;
        };
        self.findings.push(finding.warning_if(set.runs.is_empty()));
        if !set.runs.is_empty() {
            self.sets.push(set);
        }
    }
}
