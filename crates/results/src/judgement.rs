//! Everything that one check found.

use std::collections::BTreeSet;

use trainmark_compliance::{Finding, has_errors};
use trainmark_rules::{Code, Level};

use crate::{CheckedRun, PackageReport, SetReport, System};

/// Everything that was found under some paths.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Judgement {
    /// Logs that were named one by one.
    pub logs: Vec<CheckedRun>,
    /// Run folders outside any package.
    pub sets: Vec<SetReport>,
    /// Organisations' folders.
    pub packages: Vec<PackageReport>,
    /// System descriptions that were named one by one.
    pub systems: Vec<System>,
    /// Folders that could not be looked into.
    pub findings: Vec<Finding>,
    /// Whether some path could not be judged at all.
    pub(crate) has_refusals: bool,
}

impl Judgement {
    /// The sets outside packages, and then those inside.
    pub fn all_sets(&self) -> impl Iterator<Item = &SetReport> {
        self.sets.iter().chain(self.packages.iter().flat_map(|package| &package.sets))
    }

    pub(crate) fn all_sets_mut(&mut self) -> impl Iterator<Item = &mut SetReport> {
        self.sets.iter_mut().chain(self.packages.iter_mut().flat_map(|package| &mut package.sets))
    }

    /// The logs that were named one by one, and then those of every set.
    pub fn all_logs(&self) -> impl Iterator<Item = &CheckedRun> {
        self.logs.iter().chain(self.all_sets().flat_map(|set| &set.runs))
    }

    /// The descriptions that were named one by one, and then those of every package.
    pub fn all_systems(&self) -> impl Iterator<Item = &System> {
        let in_packages = self.packages.iter().flat_map(|package| &package.systems);
        self.systems.iter().chain(in_packages.map(|system| system.as_ref()))
    }

    /// The answer of `check`: everything could be read, and all of it passes.
    pub fn passes(&self) -> bool {
        self.is_complete()
            && self.logs.iter().all(CheckedRun::passes)
            && self.sets.iter().all(SetReport::passes)
            && self.packages.iter().all(PackageReport::passes)
            && self.systems.iter().all(|system| !has_errors(&system.findings))
    }

    /// The answer of `summarize`: everything could be read, and each set has a score.
    pub fn is_scored(&self) -> bool {
        let mut sets = self.all_sets().filter(|set| !set.is_nested).peekable();
        self.is_complete() && sets.peek().is_some() && sets.all(|set| set.score.minutes.is_some())
    }

    fn is_complete(&self) -> bool {
        !self.has_refusals && self.findings.is_empty()
    }

    /// Makes every warning an error, so that whatever has one fails. Scores stay as they are.
    pub fn treat_warnings_as_errors(&mut self) {
        for set in self.all_sets_mut() {
            set.is_strict = true;
        }
        self.change_findings(|findings| {
            for finding in findings.iter_mut().filter(|finding| finding.level == Level::Warning) {
                finding.level = Level::Error;
            }
        });
    }

    /// Drops the warnings and notes with these codes, and returns the codes that errors have too.
    ///
    /// An error is never dropped, since verdicts and scores rest on it.
    pub fn ignore(&mut self, codes: &[Code]) -> BTreeSet<Code> {
        let mut kept = BTreeSet::new();
        self.change_findings(|findings| {
            findings.retain(|it| it.level == Level::Error || !codes.contains(&it.code));
            kept.extend(findings.iter().map(|it| it.code).filter(|code| codes.contains(code)));
        });
        kept
    }

    fn change_findings(&mut self, mut change: impl FnMut(&mut Vec<Finding>)) {
        for log in &mut self.logs {
            change(&mut log.findings);
        }
        for package in &mut self.packages {
            change(&mut package.findings);
        }
        for set in self.all_sets_mut() {
            change(&mut set.findings);
            for run in &mut set.runs {
                change(&mut run.findings);
            }
        }
    }
}
