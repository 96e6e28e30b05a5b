//! Whether every run has a full set of power logs.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use trainmark_compliance::{Finding, has_errors};
use trainmark_rules::{Code, Level};

use crate::load::{PowerLogs, RunSet, name_of};

#[derive(Default)]
pub(crate) struct PowerLayout {
    /// The runs that count as failed for want of power logs.
    pub faulty_runs: HashSet<PathBuf>,
    /// An error is something that the official checker crashes on.
    pub findings: Vec<Finding>,
}

impl PowerLayout {
    pub(super) fn of(set: &RunSet) -> Self {
        let mut layout = Self::default();
        if let Some(logs) = &set.power {
            layout.check_folders(logs);
            layout.check_files(logs, "node");
            layout.check_files(logs, "sw");
        }
        layout
    }

    pub(super) fn crashes(&self) -> bool {
        has_errors(&self.findings)
    }

    fn fault(&mut self, run: &Path, level: Level, problem: &str) {
        self.faulty_runs.insert(run.to_owned());
        let message = format!("{} {problem}", name_of(run));
        self.findings.push(Finding::new(Code::Power, message).level(level));
    }

    fn check_folders(&mut self, logs: &PowerLogs) {
        let none_has_one = logs.runs.iter().all(|power| power.files.is_none());
        let level = if none_has_one { Level::Error } else { Level::Warning };
        for power in logs.runs.iter().filter(|power| power.files.is_none()) {
            self.fault(&power.run, level, "has no power folder");
        }
    }

    /// Each run has as many files of a kind as most do, numbered from 0.
    fn check_files(&mut self, logs: &PowerLogs, kind: &str) {
        let mut counts = Vec::new();
        for power in &logs.runs {
            let Some(files) = &power.files else { continue };
            let of_kind = files.iter().filter(|file| name_of(file).starts_with(kind));
            let numbers: Vec<_> = of_kind.map(|file| number_of(file)).collect();
            let expected = 0..numbers.len() as i64;
            if numbers.contains(&None) {
                let problem = format!("has a {kind} file without a number");
                self.fault(&power.run, Level::Error, &problem);
            } else if numbers.iter().flatten().any(|number| !expected.contains(number)) {
                let problem = format!("has {kind} files that are not numbered from 0");
                self.fault(&power.run, Level::Warning, &problem);
            }
            counts.push((&power.run, numbers.len()));
        }
        let usual = most_frequent(counts.iter().map(|&(_, count)| count).collect());
        for (run, count) in counts {
            if count != usual {
                let problem = format!("has {count} {kind} files, where most runs have {usual}");
                self.fault(run, Level::Warning, &problem);
            }
        }
    }
}

fn number_of(file: &Path) -> Option<i64> {
    file.file_stem()?.to_str()?.rsplit('_').next()?.parse().ok()
}

/// Of several that are as frequent, the first.
fn most_frequent(counts: Vec<usize>) -> usize {
    let mut frequencies = HashMap::<usize, usize>::new();
    for &count in &counts {
        *frequencies.entry(count).or_default() += 1;
    }
    counts.into_iter().rev().max_by_key(|count| frequencies[count]).unwrap_or_default()
}
