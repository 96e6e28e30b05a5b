//! The verdicts on one benchmark's runs on one system.

use std::path::PathBuf;
use std::sync::Arc;

use trainmark_compliance::Finding;
use trainmark_mllog::Value;
use trainmark_rules::{Code, Division, Level, Ruleset};

use crate::load::{Origin, RunSet};
use crate::{CheckedRun, Options, RcpReport, Score, System, audit, official};

/// The key under which trainmark logs that a run is not the task that it names.
pub(crate) const IRREGULARITY_KEY: &str = "trainmark_irregularity";

/// A set of runs, with its verdicts and its score.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SetReport {
    /// The run folder.
    pub path: PathBuf,
    /// In a package the folder's name, and elsewhere what the logs name.
    pub benchmark: String,
    /// The rules that it was judged by.
    pub ruleset: &'static Ruleset,
    /// The division that the logs name.
    pub division: Option<Division>,
    /// What the logs give as organisation and platform.
    pub submitter: [String; 2],
    /// The trainmark preset, if it is one whose figures are no MLPerf result. For a benchmark that
    /// a user defined, it is `custom`.
    pub non_mlperf_preset: Option<String>,
    /// The description of its system, if it lies in a package.
    pub system: Option<Arc<System>>,
    /// Whether its folder lies inside another run folder, and so is part of no submission.
    pub is_nested: bool,
    /// Its logs, in the order of their names.
    pub runs: Vec<CheckedRun>,
    /// Whether the official package checker finds no fault with this folder.
    pub passes_officially: bool,
    /// Why it does find one.
    pub official_failure: Option<String>,
    /// About the set as a whole, errors first. Each run has its own.
    pub findings: Vec<Finding>,
    /// Present where the official tools make the test, and for a whole set of a mini preset.
    pub rcp: Option<RcpReport>,
    /// Its time to train.
    pub score: Score,
    pub(crate) has_power_logs: bool,
    /// Under `--werror` a set tolerates no run with an error.
    pub(crate) is_strict: bool,
}

impl SetReport {
    pub(crate) fn judge(set: RunSet, options: &Options) -> Self {
        let official = official::judge(&set, options);
        let audit = audit::judge(&set, &official, options);
        let official_failure = official.failure;
        let logged = |key| set.logged(key).unwrap_or_default().to_owned();
        let non_mlperf_preset = match set.ruleset.definition() {
            Some(_) => Some(set.ruleset.name),
            None => set.runs.iter().find_map(|run| run.report.run.non_mlperf_preset()),
        };
        Self {
            benchmark: set.benchmark().to_owned(),
            ruleset: set.ruleset,
            division: set.division(),
            submitter: [logged("submission_org"), logged("submission_platform")],
            non_mlperf_preset: non_mlperf_preset.map(str::to_owned),
            is_nested: set.place.origin == Origin::Nested,
            passes_officially: official_failure.is_none(),
            official_failure,
            findings: audit.findings,
            rcp: audit.rcp,
            score: audit.score,
            has_power_logs: set.power.is_some(),
            is_strict: false,
            path: set.folder,
            system: set.place.system,
            runs: set.runs.into_iter().map(|run| CheckedRun::new(run, options)).collect(),
        }
    }

    /// Whether the set has no error. It may have as many failed runs as its score drops.
    pub fn passes(&self) -> bool {
        self.first_error().is_none()
    }

    /// The error that the set fails by, if it fails.
    pub fn first_error(&self) -> Option<&Finding> {
        let runs = if self.is_strict { self.runs.as_slice() } else { &[] };
        let mut findings = self.findings.iter().chain(runs.iter().flat_map(|run| &run.findings));
        findings.find(|finding| finding.level == Level::Error)
    }

    /// Whether there is a score, and no error but in the number of runs, which `trials` can be
    /// asked to make too small.
    pub fn has_sound_score(&self) -> bool {
        let mut errors = self.findings.iter().filter(|finding| finding.level == Level::Error);
        self.score.minutes.is_some() && errors.all(|error| error.code == Code::RunCount)
    }

    /// Whether nothing is wrong with the set's convergence, whatever else is.
    pub fn passes_rcp_test(&self) -> bool {
        self.findings.iter().all(|finding| finding.code != Code::RcpFailed)
    }

    /// The first run that converged, or failing that the first.
    pub fn typical_run(&self) -> Option<&CheckedRun> {
        self.runs.iter().find(|run| run.minutes.is_ok()).or(self.runs.first())
    }

    /// The value that the typical run logs under a key.
    pub fn setting(&self, key: &str) -> Option<&Value> {
        self.typical_run()?.settings.get(key)
    }

    /// Why the runs are not the task that they name, as the first log that says so puts it.
    pub fn irregularity(&self) -> Option<&str> {
        self.runs.iter().find_map(|run| run.settings.get(IRREGULARITY_KEY)?.as_str())
    }

    /// What an irregularity means for the score, in a few words that every view shows beside it.
    pub fn caveat(&self) -> Option<&'static str> {
        self.irregularity()?;
        Some(if self.ruleset.definition().is_some() {
            "its data has faults"
        } else if self.non_mlperf_preset.is_some() {
            "not the mini task"
        } else {
            "not fit for submission"
        })
    }
}
